"""Float32 windows on the part of a picture that is being edited, and resampling maps to them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from agetool.imaging.filters import Size, resize
from agetool.imaging.geometry import bounds, scale_of, scaling, shift

ALIGN = 4  # pixels; windows start on this grid, so that every plane and reduction lines up
Rect = tuple[int, int, int, int]  # left, top, width and height, in luma pixels
# An area of the frame: the 3x3 map from a pixel grid to frame coordinates, and that grid's size.
Region = tuple[np.ndarray, Size]
# Window pixels per detail of a map. Above these, it is warped at a half or a quarter of the size.
HALF_SIZE_ZOOM, QUARTER_SIZE_ZOOM = 1.7, 3.4


def aligned_rect(frame_to_luma: np.ndarray, area: Region) -> Rect:
    """Return the smallest rectangle on the `ALIGN` grid that contains the area."""
    left, top, right, bottom = (at / ALIGN for at in bounds(frame_to_luma @ area[0], area[1]))
    left, top = math.floor(left), math.floor(top)
    return (
        ALIGN * left,
        ALIGN * top,
        ALIGN * (math.ceil(right) - left),
        ALIGN * (math.ceil(bottom) - top),
    )


def enclosing(areas: Sequence[Region], margin: int = 0) -> Region:
    """Return an upright area that contains them all, and `margin` pixels more on each side."""
    sides = np.array([bounds(*area) for area in areas]) + margin * np.array([-1, -1, 1, 1])
    (left, top), (right, bottom) = np.floor(sides[:, :2].min(0)), np.ceil(sides[:, 2:].max(0))
    return shift(left + 0.5, top + 0.5), (int(right - left), int(bottom - top))


def plane_slices(
    rect: Rect, luma_to_plane: np.ndarray, shape: Sequence[int]
) -> tuple[slice, slice]:
    """Return the rows and columns that a rectangle covers in a plane of this shape."""
    left, top, right, bottom = bounds(luma_to_plane @ shift(*rect[:2]), rect[2:])
    return (
        slice(min(max(round(top + 0.5), 0), shape[0]), max(round(bottom + 0.5), 0)),
        slice(min(max(round(left + 0.5), 0), shape[1]), max(round(right + 0.5), 0)),
    )


@dataclass
class Window:
    """Part of a picture's luma or of one of its chromas, as float32. Edit `values` in place."""

    values: np.ndarray  # (height, width); nominally 0..1 for luma and -0.5..0.5 for chroma
    frame_to_window: np.ndarray  # 3x3

    @property
    def size(self) -> Size:
        return self.values.shape[1], self.values.shape[0]

    def resample(
        self, grid_to_frame: np.ndarray, *grids: np.ndarray, detail: int = 1
    ) -> list[np.ndarray]:
        """Resample coarse float32 maps to this window's pixels.

        `grain` is the size of their finest detail, in their own pixels. A larger one is quicker.
        """
        # Warping a map while it is small, and enlarging it after, is several times faster.
        zoom = detail * scale_of(self.frame_to_window @ grid_to_frame)
        size, to_small = self._reduced_geometry(
            ALIGN if zoom > QUARTER_SIZE_ZOOM else 2 if zoom > HALF_SIZE_ZOOM else 1
        )
        matrix, edge = (to_small @ grid_to_frame)[:2], cv2.BORDER_REPLICATE
        return [
            self.resize_to_fit(cv2.warpAffine(grid, matrix, size, borderMode=edge))
            for grid in grids
        ]

    def _reduced_geometry(self, step: int) -> tuple[Size, np.ndarray]:
        width, height = self.size
        size = -(-width // step), -(-height // step)
        return size, scaling(size[0] / width, size[1] / height) @ self.frame_to_window

    def resize_to_fit(self, values: np.ndarray) -> np.ndarray:
        """Resize a map that covers the same area as this window."""
        return resize(values, self.size)

    def reduced(self, step: int) -> Window:
        """Return a copy with pixels `step` times as wide."""
        size, matrix = self._reduced_geometry(step)
        return Window(resize(self.values, size, True) if step > 1 else 1 * self.values, matrix)


def sub_windows(windows: Sequence[Window], area: Region) -> list[Window]:
    """Return views of the windows around a smaller area, or none if it lies outside them."""
    to_luma = windows[0].frame_to_window
    rect, to_frame, views = aligned_rect(to_luma, area), np.linalg.inv(to_luma), []
    for window in windows:
        rows, columns = plane_slices(rect, window.frame_to_window @ to_frame, window.values.shape)
        to_view = shift(-columns.start, -rows.start) @ window.frame_to_window
        views.append(Window(window.values[rows, columns], to_view))
    return views if min(min(view.size) for view in views) >= ALIGN else []
