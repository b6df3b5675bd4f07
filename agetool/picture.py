"""A frame or a photo, held in its own planes and depth, and edited a window at a time.

Frame coordinates are those of the picture as shown: upright, with square pixels.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import cv2
import numpy as np

from agetool.geometry import corners, scale_of, scaling, shift, transform, warp

ALIGN = 4  # pixels; windows start on this grid, so that every plane and reduction lines up


def rgb_to_ycc(red: float = 0.299, blue: float = 0.114) -> np.ndarray:
    """Return the matrix from RGB in 0..1 to luma in 0..1 and two chromas in -0.5..0.5."""
    luma = np.array([red, 1 - red - blue, blue])
    return np.array([luma, ((0, 0, 1) - luma) / (2 - 2 * blue), ((1, 0, 0) - luma) / (2 - 2 * red)])


@dataclass(frozen=True)
class Plane:
    samples: np.ndarray  # (height, width) whole numbers, edited in place
    frame_to_plane: np.ndarray
    zero: float  # the sample that means 0
    span: float  # and how far above it 1 is
    highest: int

    def bounds(self, ends: np.ndarray) -> tuple[slice, slice]:
        """Take two frame points on the corners of pixels to the rows and columns between them."""
        places = np.sort(transform(self.frame_to_plane, ends), axis=0) + 0.5
        (left, top), (right, bottom) = np.clip(places.round(), 0, self.samples.shape[::-1]).astype(
            int
        )
        return slice(top, bottom), slice(left, right)


@dataclass
class Window:
    """Part of a picture's luma or of one of its chromas, as float32."""

    values: np.ndarray
    frame_to_window: np.ndarray

    def spread(self, grid: np.ndarray, grid_to_frame: np.ndarray) -> np.ndarray:
        """Resample a coarse map to this window's pixels."""
        matrix, (height, width) = self.frame_to_window @ grid_to_frame, self.values.shape
        # Turning the map while it is small, and enlarging it after, is several times faster.
        step = ALIGN if (zoom := scale_of(matrix)) > 3.4 else 2 if zoom > 1.7 else 1
        size = -(-width // step), -(-height // step)
        matrix = scaling(size[0] / width, size[1] / height) @ matrix
        return self.fitted(cv2.warpAffine(grid, matrix[:2], size, borderMode=cv2.BORDER_REPLICATE))

    def fitted(self, values: np.ndarray) -> np.ndarray:
        """Resize a map that covers the same area as this window."""
        return (
            values
            if values.shape == self.values.shape
            else cv2.resize(values, self.values.shape[::-1])
        )

    def reduced(self, step: int) -> "Window":
        """Return a copy with pixels `step` times as wide."""
        height, width = self.values.shape
        size = -(-width // step), -(-height // step)
        matrix = scaling(size[0] / width, size[1] / height) @ self.frame_to_window
        return Window(cv2.resize(self.values, size, interpolation=cv2.INTER_AREA), matrix)


@dataclass(frozen=True)
class Picture:
    planes: Sequence[Plane]  # grey; or luma, Cb and Cr; or red, green and blue
    size: tuple[float, float]  # width and height as shown
    to_ycc: np.ndarray
    is_rgb: bool = False

    @classmethod
    def of_rgb(cls, rgb: np.ndarray) -> "Picture":
        """Copy a (height, width, 3) uint8 array."""
        planes = [Plane(channel, np.eye(3), 0, 255, 255) for channel in cv2.split(rgb)]
        return cls(planes, (rgb.shape[1], rgb.shape[0]), rgb_to_ycc(), is_rgb=True)

    def rgb(self, crop_to_frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Return a (height, width, 3) uint8 crop."""
        crops = [warp(p.samples, p.frame_to_plane @ crop_to_frame, size) for p in self.planes]
        if len(crops) == 1:
            planes, crops, mix = [self.planes[0]] * 3, crops * 3, np.eye(3)
        else:
            planes, mix = (
                list(self.planes),
                np.eye(3) if self.is_rgb else np.linalg.inv(self.to_ycc),
            )
        mix = 255 * mix / [plane.span for plane in planes]
        offset = -mix @ [plane.zero for plane in planes]
        rgb = cv2.transform(cv2.merge(crops), np.column_stack([mix, offset]))
        return cv2.convertScaleAbs(rgb)

    def grey(self, crop_to_frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Return a (height, width) uint8 crop of the luma, or of the green."""
        plane = self.planes[self.is_rgb]
        crop = warp(plane.samples, plane.frame_to_plane @ crop_to_frame, size)
        return cv2.convertScaleAbs(crop, alpha=255 / plane.highest)

    @contextmanager
    def editing(self, points: np.ndarray) -> Iterator[list[Window]]:
        """Yield the luma, then any chromas, around these frame points; store them on leaving.

        The list is empty where the points lie outside the picture.
        """
        to_luma = self.planes[0].frame_to_plane
        places = transform(to_luma, points) / ALIGN
        box = np.array([np.floor(places.min(0)), np.ceil(places.max(0))]) * ALIGN - 0.5
        ends = transform(np.linalg.inv(to_luma), box)
        bounds = [plane.bounds(ends) for plane in self.planes]
        parts = [plane.samples[bound] for plane, bound in zip(self.planes, bounds, strict=True)]
        if min(min(part.shape) for part in parts) < ALIGN:
            yield []
            return
        values = [
            cv2.addWeighted(
                part, 1 / plane.span, part, 0, -plane.zero / plane.span, dtype=cv2.CV_32F
            )
            for part, plane in zip(parts, self.planes, strict=True)
        ]
        windows = [
            Window(value, shift(-columns.start, -rows.start) @ plane.frame_to_plane)
            for value, plane, (rows, columns) in zip(
                self._mixed(values, self.to_ycc), self.planes, bounds, strict=True
            )
        ]
        yield windows
        edited = self._mixed([window.values for window in windows], np.linalg.inv(self.to_ycc))
        for part, value, plane in zip(parts, edited, self.planes, strict=True):
            depth = cv2.CV_8U if part.itemsize == 1 else cv2.CV_16U
            rounded = cv2.addWeighted(value, plane.span, value, 0, plane.zero, dtype=depth)
            part[:] = (
                rounded if plane.highest in (255, 65535) else np.minimum(rounded, plane.highest)
            )

    def _mixed(self, values: list[np.ndarray], matrix: np.ndarray) -> Sequence[np.ndarray]:
        return cv2.split(cv2.transform(cv2.merge(values), matrix)) if self.is_rgb else values


def orient(
    width: int, height: int, turn: np.ndarray, aspect: float = 1
) -> tuple[np.ndarray, tuple]:
    """Return the map from frame to stored coordinates, and the frame's size.

    `turn` is the 2x2 rotation or flip from stored to shown, and `aspect` a pixel's width.
    """
    to_frame = np.eye(3)
    to_frame[:2, :2] = turn @ np.diag([aspect, 1])
    shown = corners((width, height)) @ to_frame[:2, :2].T
    to_frame[:2, 2] = -shown.min(0) - 0.5
    return np.linalg.inv(to_frame), tuple(np.ptp(shown, axis=0).tolist())
