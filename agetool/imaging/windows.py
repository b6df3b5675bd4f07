"""The parts of a picture that are being edited, and spreading coarse grids over them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from agetool.imaging.filters import Size, resize
from agetool.imaging.geometry import bounds, scale_of, scaling, shift

ALIGN = 4  # pixels; windows start on this grid, so that every plane and reduction lines up
Span = tuple[int, int, int, int]  # left, top, width and height, in pixels of the luma
Patch = tuple[np.ndarray, Size]  # a grid's way to the frame, and its size


def aligned(frame_to_luma: np.ndarray, area: Patch) -> Span:
    left, top, right, bottom = (at / ALIGN for at in bounds(frame_to_luma @ area[0], area[1]))
    left, top = math.floor(left), math.floor(top)
    return (
        ALIGN * left,
        ALIGN * top,
        ALIGN * (math.ceil(right) - left),
        ALIGN * (math.ceil(bottom) - top),
    )


def slices(box: Span, luma_to_plane: np.ndarray, shape: Sequence[int]) -> tuple[slice, slice]:
    """Return the rows and columns of a plane that a box covers."""
    left, top, right, bottom = bounds(luma_to_plane @ shift(*box[:2]), box[2:])
    return (
        slice(min(max(round(top + 0.5), 0), shape[0]), max(round(bottom + 0.5), 0)),
        slice(min(max(round(left + 0.5), 0), shape[1]), max(round(right + 0.5), 0)),
    )


@dataclass
class Window:
    """Part of a picture's luma or of one of its chromas, as float32. Edit `values` in place."""

    values: np.ndarray
    frame_to_window: np.ndarray

    @property
    def size(self) -> Size:
        return self.values.shape[1], self.values.shape[0]

    def spread(
        self, grid_to_frame: np.ndarray, *grids: np.ndarray, grain: int = 1
    ) -> list[np.ndarray]:
        """Resample coarse maps to this window's pixels. They hold no detail under `grain` cells."""
        # Turning a map while it is small, and enlarging it after, is several times faster.
        zoom = grain * scale_of(self.frame_to_window @ grid_to_frame)
        size, to_small = self._smaller(ALIGN if zoom > 3.4 else 2 if zoom > 1.7 else 1)
        matrix, edge = (to_small @ grid_to_frame)[:2], cv2.BORDER_REPLICATE
        return [self.fitted(cv2.warpAffine(grid, matrix, size, borderMode=edge)) for grid in grids]

    def _smaller(self, step: int) -> tuple[Size, np.ndarray]:
        width, height = self.size
        size = -(-width // step), -(-height // step)
        return size, scaling(size[0] / width, size[1] / height) @ self.frame_to_window

    def fitted(self, values: np.ndarray) -> np.ndarray:
        """Resize a map that covers the same area as this window."""
        return resize(values, self.size)

    def reduced(self, step: int) -> Window:
        """Return a copy with pixels `step` times as wide."""
        size, matrix = self._smaller(step)
        return Window(resize(self.values, size, True) if step > 1 else 1 * self.values, matrix)


def within(windows: Sequence[Window], area: Patch) -> list[Window]:
    """Return views of the windows around a smaller area, or none if it lies outside them."""
    to_luma = windows[0].frame_to_window
    box, to_frame, views = aligned(to_luma, area), np.linalg.inv(to_luma), []
    for window in windows:
        rows, columns = slices(box, window.frame_to_window @ to_frame, window.values.shape)
        to_view = shift(-columns.start, -rows.start) @ window.frame_to_window
        views.append(Window(window.values[rows, columns], to_view))
    return views if min(min(view.size) for view in views) >= ALIGN else []
