"""A frame or a photo, held in its own planes and depth, and edited a window at a time.

Frame coordinates are those of the picture as shown: upright, with square pixels.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import cv2
import numpy as np

from agetool.geometry import corners, scale_of, scaling, shift, transform, warp

ALIGN = 4  # pixels; windows start on this grid, so that every plane and reduction lines up
TURNS = {  # by EXIF orientation
    2: [[-1, 0], [0, 1]],
    3: [[-1, 0], [0, -1]],
    4: [[1, 0], [0, -1]],
    5: [[0, 1], [1, 0]],
    6: [[0, -1], [1, 0]],
    7: [[0, -1], [-1, 0]],
    8: [[0, 1], [-1, 0]],
}


def rgb_to_ycc(red: float = 0.299, blue: float = 0.114) -> np.ndarray:
    """Return the matrix from RGB in 0..1 to luma in 0..1 and two chromas in -0.5..0.5."""
    luma = np.array([red, 1 - red - blue, blue])
    return np.array([luma, ((0, 0, 1) - luma) / (2 - 2 * blue), ((1, 0, 0) - luma) / (2 - 2 * red)])


@dataclass(frozen=True)
class Grade:
    """From log, HDR or linear RGB to sRGB and back, on (..., 3) float32. Neither way clips."""

    forward: Callable[[np.ndarray], np.ndarray]
    back: Callable[[np.ndarray], np.ndarray]

    @property
    def fingerprint(self) -> bytes:
        return self.forward(np.linspace(0, 1, 48).reshape(3, -1).T).tobytes()


@dataclass(frozen=True)
class Plane:
    samples: np.ndarray  # (height, width) uint8, uint16 or float32, edited in place
    frame_to_plane: np.ndarray
    zero: float = 0  # the sample that means 0
    span: float = 1  # and how far above it 1 is
    highest: float = np.inf

    def part(self, ends: np.ndarray) -> "Plane":
        """Return a view of what lies between two frame points on the corners of pixels."""
        places = np.sort(transform(self.frame_to_plane, ends), axis=0) + 0.5
        (left, top), (right, bottom) = np.clip(places.round(), 0, self.samples.shape[::-1]).astype(
            int
        )
        to_part = shift(-left, -top) @ self.frame_to_plane
        return replace(self, samples=self.samples[top:bottom, left:right], frame_to_plane=to_part)

    def field(self, row: int) -> "Plane":
        """Return a view of every second row, from row 0 or 1."""
        to_field = np.diag([1, 0.5, 1]) @ shift(0, -row) @ self.frame_to_plane
        return replace(self, samples=self.samples[row::2], frame_to_plane=to_field)

    def read(self) -> np.ndarray:
        scale, offset = 1 / self.span, -self.zero / self.span
        return cv2.addWeighted(self.samples, scale, self.samples, 0, offset, dtype=cv2.CV_32F)

    def write(self, values: np.ndarray) -> None:
        depth = {1: cv2.CV_8U, 2: cv2.CV_16U, 4: cv2.CV_32F}[self.samples.itemsize]
        rounded = cv2.addWeighted(values, self.span, values, 0, self.zero, dtype=depth)
        saturates = self.highest in (255, 65535, np.inf)
        self.samples[:] = rounded if saturates else np.minimum(rounded, int(self.highest))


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
    grade: Grade | None = None  # None where the samples are as a screen shows them
    field_rows: tuple[int, ...] = ()  # if interlaced: each field's first row, in the order shown

    @classmethod
    def of_rgb(cls, rgb: np.ndarray) -> "Picture":
        """Copy a (height, width, 3) uint8 array."""
        planes = [Plane(channel, np.eye(3), 0, 255, 255) for channel in cv2.split(rgb)]
        return cls(planes, (rgb.shape[1], rgb.shape[0]), rgb_to_ycc(), is_rgb=True)

    def fields(self) -> list["Picture"]:
        """Return a view of each moment in the picture: two if it is interlaced, or else itself."""
        return [
            replace(self, planes=[plane.field(row) for plane in self.planes], field_rows=())
            for row in self.field_rows
        ] or [self]

    def blank(self) -> "Picture":
        """Return a black, grey-scale picture that is stored as this one is."""
        to_luma = self.planes[0].frame_to_plane
        ends = transform(to_luma, np.array([(0, 0), self.size]) - 0.5)  # a plane may hold only part
        samples = np.zeros(np.ptp(ends, axis=0).round().astype(int)[::-1], np.uint16)
        plane = Plane(samples, shift(*(-0.5 - ends.min(0)).round()) @ to_luma, 0, 65535, 65535)
        return Picture([plane], self.size, self.to_ycc, field_rows=self.field_rows)

    @property
    def _to_rgb(self) -> np.ndarray:
        if len(self.planes) == 1:
            return np.ones((3, 1))
        return np.eye(3) if self.is_rgb else np.linalg.inv(self.to_ycc)

    def rgb(self, crop_to_frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Return a (height, width, 3) uint8 crop, as a screen should show it."""
        crops = [warp(p.samples, p.frame_to_plane @ crop_to_frame, size) for p in self.planes]
        mix = self._to_rgb / [plane.span for plane in self.planes]
        mix = np.column_stack([mix, -mix @ [plane.zero for plane in self.planes]])
        if not self.grade:
            return cv2.convertScaleAbs(cv2.transform(cv2.merge(crops), 255 * mix))
        shown = self.grade.forward(cv2.transform(cv2.merge(crops).astype(np.float32), mix))
        return cv2.convertScaleAbs(np.maximum(shown, 0), alpha=255)

    def grey(self, crop_to_frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Return a (height, width) uint8 crop of the luma, or of the green."""
        if self.grade:
            return cv2.cvtColor(self.rgb(crop_to_frame, size), cv2.COLOR_RGB2GRAY)
        plane = self.planes[self.is_rgb]
        crop = warp(plane.samples, plane.frame_to_plane @ crop_to_frame, size)
        return cv2.convertScaleAbs(crop, alpha=255 / plane.highest)

    @contextmanager
    def graded(self, points: np.ndarray) -> Iterator["Picture"]:
        """Yield the area around these frame points as a screen should show it, to be edited.

        Only the change is carried back, so a sample that is not edited keeps its exact value.
        """
        if not self.grade or not (parts := self._around(points)):
            yield self
            return
        size = parts[0].samples.shape[::-1]
        stored = [part.read() for part in parts]
        rgb = cv2.transform(cv2.merge([cv2.resize(layer, size) for layer in stored]), self._to_rgb)
        before = cv2.transform(self.grade.forward(rgb), self.to_ycc)
        planes = [Plane(layer, parts[0].frame_to_plane) for layer in cv2.split(before)]
        yield Picture(planes, self.size, self.to_ycc)
        after = cv2.merge([plane.samples for plane in planes])
        edited = (cv2.transform(cv2.absdiff(after, before), np.ones((1, 3))) > 2e-4).nonzero()
        to_rgb = np.linalg.inv(self.to_ycc).T.astype(np.float32)
        was, now = (self.grade.back(ycc[edited] @ to_rgb) for ycc in (before, after))
        changes = np.zeros((len(parts), *size[::-1]), np.float32)
        changes[:, edited[0], edited[1]] = np.linalg.pinv(self._to_rgb) @ np.nan_to_num(now - was).T
        for part, layer, change in zip(parts, stored, changes, strict=True):
            change = cv2.resize(change, layer.shape[::-1], interpolation=cv2.INTER_AREA)
            if part.samples.dtype.kind == "f":  # which may hold infinities
                part.samples[:] += change
            else:
                part.write(layer + change)

    @contextmanager
    def editing(self, points: np.ndarray) -> Iterator[list[Window]]:
        """Yield the luma, then any chromas, around these frame points; store them on leaving.

        The list is empty where the points lie outside the picture.
        """
        if not (parts := self._around(points)):
            yield []
            return
        values = self._mixed([part.read() for part in parts], self.to_ycc)
        windows = [Window(v, part.frame_to_plane) for v, part in zip(values, parts, strict=True)]
        yield windows
        edited = self._mixed([window.values for window in windows], np.linalg.inv(self.to_ycc))
        for part, value in zip(parts, edited, strict=True):
            part.write(value)

    def _around(self, points: np.ndarray) -> list[Plane]:
        to_luma = self.planes[0].frame_to_plane
        places = transform(to_luma, points) / ALIGN
        box = np.array([np.floor(places.min(0)), np.ceil(places.max(0))]) * ALIGN - 0.5
        ends = transform(np.linalg.inv(to_luma), box)
        parts = [plane.part(ends) for plane in self.planes]
        return parts if min(min(part.samples.shape) for part in parts) >= ALIGN else []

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
