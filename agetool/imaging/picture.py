"""A frame or a photo, held in its own planes and bit depth, and edited a window at a time.

Frame coordinates are those of the picture as displayed: upright, with square pixels.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import cv2
import numpy as np

from agetool.imaging.geometry import corners, scaling, shift, transform, warp
from agetool.imaging.windows import (
    ALIGN,
    Rect,
    Region,
    Window,
    aligned_rect,
    enclosing,
    plane_slices,
)

CV_DEPTHS = {1: cv2.CV_8U, 2: cv2.CV_16U, 4: cv2.CV_32F}  # by the bytes in a sample
# Summed over luma and chroma, in 0..1. `Picture.graded` takes a smaller change for no edit.
MIN_EDIT = 2e-4
EXIF_TRANSFORMS = {  # by EXIF orientation: the rotation or flip from stored to displayed (x, y)
    2: [[-1, 0], [0, 1]],
    3: [[-1, 0], [0, -1]],
    4: [[1, 0], [0, -1]],
    5: [[0, 1], [1, 0]],
    6: [[0, -1], [1, 0]],
    7: [[0, -1], [-1, 0]],
    8: [[0, 1], [-1, 0]],
}


def _rescaled(samples: np.ndarray, scale: float, offset: float, depth: int) -> np.ndarray:
    """Return `samples * scale + offset` at an OpenCV depth, rounding and saturating."""
    return cv2.addWeighted(samples, scale, samples, 0, offset, dtype=depth)


def _mixed(layers: list[np.ndarray], matrix: np.ndarray) -> list[np.ndarray]:
    return list(cv2.split(cv2.transform(cv2.merge(layers), matrix)))


def rgb_to_ycc(red: float = 0.299, blue: float = 0.114) -> np.ndarray:
    """Return the 3x3 matrix from RGB in 0..1 to luma in 0..1 and two chromas in -0.5..0.5.

    `red` and `blue` are the luma coefficients, by default those of BT.601.
    """
    luma = np.array([red, 1 - red - blue, blue])
    return np.array([luma, ((0, 0, 1) - luma) / (2 - 2 * blue), ((1, 0, 0) - luma) / (2 - 2 * red)])


@dataclass(frozen=True)
class Grade:
    """A colour transform from log, HDR or linear RGB to sRGB (`forward`), and its inverse.

    Both take and return (..., 3) float32, and neither clips to 0..1.
    """

    forward: Callable[[np.ndarray], np.ndarray]
    back: Callable[[np.ndarray], np.ndarray]

    @property
    def fingerprint(self) -> bytes:
        """Its output for a few fixed colours, by which two transforms can be compared."""
        return self.forward(np.linspace(0, 1, 48).reshape(3, -1).T).tobytes()


@dataclass(frozen=True)
class Plane:
    """One channel of a picture as stored, with its position in the frame and its levels."""

    samples: np.ndarray  # (height, width) uint8, uint16 or float32, edited in place
    frame_to_plane: np.ndarray  # 3x3; includes any rotation, pixel aspect and chroma subsampling
    zero: float = 0  # the sample value that stands for 0, such as 16 in 8-bit video
    span: float = 1  # the value for 1, minus `zero`; negative for inverted samples
    highest: float = np.inf  # the largest value that can be stored

    def part(self, rect: Rect, to_plane: np.ndarray) -> Plane:
        """Return a view of a rectangle of the luma. `to_plane` maps the luma to this plane."""
        rows, columns = plane_slices(rect, to_plane, self.samples.shape)
        to_part = shift(-columns.start, -rows.start) @ self.frame_to_plane
        return Plane(self.samples[rows, columns], to_part, self.zero, self.span, self.highest)

    def field(self, row: int) -> Plane:
        """Return a view of every second row, from row 0 or 1."""
        to_field = np.diag([1, 0.5, 1]) @ shift(0, -row) @ self.frame_to_plane
        return replace(self, samples=self.samples[row::2], frame_to_plane=to_field)

    def read(self) -> np.ndarray:
        """Return a float32 copy of the samples, scaled so that `zero` is 0 and `span` is 1."""
        return _rescaled(self.samples, 1 / self.span, -self.zero / self.span, cv2.CV_32F)

    def write(self, values: np.ndarray) -> None:
        """Store values scaled as `read` returns them. Integer samples are rounded and clipped."""
        samples = _rescaled(values, self.span, self.zero, CV_DEPTHS[self.samples.itemsize])
        saturates = self.highest in (255, 65535, np.inf)
        self.samples[:] = samples if saturates else samples.clip(0, int(self.highest))


@dataclass(frozen=True)
class Picture:
    """The colour planes of one frame or photo, which can be cropped as RGB and edited in place."""

    planes: Sequence[Plane]  # grey; or luma, Cb and Cr; or red, green and blue
    size: tuple[float, float]  # width and height, in frame coordinates
    to_ycc: np.ndarray  # 3x3, from `rgb_to_ycc`
    is_rgb: bool = False
    grade: Grade | None = None  # None where the samples are ready for an ordinary display
    field_rows: tuple[int, ...] = ()  # if interlaced: each field's first row, in the order shown

    @classmethod
    def of_rgb(cls, rgb: np.ndarray) -> Picture:
        """Copy a (height, width, 3) uint8 array."""
        planes = [Plane(channel, np.eye(3), 0, 255, 255) for channel in cv2.split(rgb)]
        return cls(planes, (rgb.shape[1], rgb.shape[0]), rgb_to_ycc(), is_rgb=True)

    def fields(self) -> list[Picture]:
        """Return views of the two fields in display order, or only itself if progressive."""
        return [
            replace(self, planes=[plane.field(row) for plane in self.planes], field_rows=())
            for row in self.field_rows
        ] or [self]

    def blank(self) -> Picture:
        """Return a black uint16 grey picture with this one's stored size and orientation."""
        to_luma = self.planes[0].frame_to_plane
        ends = transform(to_luma, np.array([(0, 0), self.size]) - 0.5)  # a plane may hold only part
        samples = np.zeros(np.ptp(ends, axis=0).round().astype(int)[::-1], np.uint16)
        plane = Plane(samples, shift(*(-0.5 - ends.min(0)).round()) @ to_luma, 0, 65535, 65535)
        return Picture([plane], self.size, self.to_ycc, field_rows=self.field_rows)

    def copy(self) -> Picture:
        return replace(self, planes=[replace(p, samples=p.samples.copy()) for p in self.planes])

    @property
    def upright_grid(self) -> Region:
        """The stored pixels, turned as they are displayed. They need not be square."""
        counts = abs(self.planes[0].frame_to_plane[:2, :2]).sum(0) * self.size
        width, height = counts.round().astype(int).tolist()
        return scaling(self.size[0] / width, self.size[1] / height), (width, height)

    @property
    def pixel_aspect(self) -> Fraction:
        """The width over the height of a pixel of `upright_grid`."""
        to_frame, _ = self.upright_grid
        return Fraction(to_frame[0, 0] / to_frame[1, 1]).limit_denominator(1000)

    @property
    def _to_rgb(self) -> np.ndarray:
        if len(self.planes) == 1:
            return np.ones((3, 1))
        return np.eye(3) if self.is_rgb else np.linalg.inv(self.to_ycc)

    @cached_property
    def _samples_to_rgb(self) -> np.ndarray:
        """The (3, planes + 1) affine matrix from stored samples to RGB in 0..1."""
        mix = self._to_rgb / [plane.span for plane in self.planes]
        return np.column_stack([mix, -mix @ [plane.zero for plane in self.planes]])

    def rgb(self, crop_to_frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Return a (height, width, 3) uint8 RGB crop, converted for an ordinary display."""
        crops = [warp(p.samples, p.frame_to_plane @ crop_to_frame, size) for p in self.planes]
        mix = self._samples_to_rgb
        if not self.grade:
            return cv2.convertScaleAbs(cv2.transform(cv2.merge(crops), 255 * mix))
        shown = self.grade.forward(cv2.transform(cv2.merge(crops).astype(np.float32), mix))
        return cv2.convertScaleAbs(np.maximum(shown, 0), alpha=255)

    def values(self, crop_to_frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Return a (height, width, 3) float32 RGB crop in the picture's own colour space."""
        layers = []
        for part in self._planes_around(enclosing([(crop_to_frame, size)], 2)) or self.planes:
            layers.append(warp(part.read(), part.frame_to_plane @ crop_to_frame, size))
        return cv2.transform(cv2.merge(layers), self._to_rgb)

    def reduced(self, long_side: int) -> Picture:
        """Return an RGB copy of at most so many pixels across, with the same frame coordinates."""
        zoom = min(long_side / max(self.size), 1)
        width, height = (max(round(length * zoom), 1) for length in self.size)
        to_frame = scaling(self.size[0] / width, self.size[1] / height)
        small, to_small = self.of_rgb(self.rgb(to_frame, (width, height))), np.linalg.inv(to_frame)
        planes = [replace(plane, frame_to_plane=to_small) for plane in small.planes]
        return replace(small, planes=planes, size=self.size)

    def grey(self, crop_to_frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Return a (height, width) uint8 crop of the luma, or of the green of an RGB picture."""
        if self.grade:
            return cv2.cvtColor(self.rgb(crop_to_frame, size), cv2.COLOR_RGB2GRAY)
        plane = self.planes[self.is_rgb]
        crop = warp(plane.samples, plane.frame_to_plane @ crop_to_frame, size)
        return cv2.convertScaleAbs(crop, alpha=255 / plane.highest)

    @contextmanager
    def graded(self, area: Region) -> Iterator[Picture]:
        """Yield the area converted for an ordinary display, to be edited.

        Only the change is converted back, so a sample that is not edited keeps its exact value.
        """
        if not self.grade or not (parts := self._planes_around(area)):
            yield self
            return
        size = parts[0].samples.shape[::-1]
        stored = [part.read() for part in parts]
        rgb = cv2.transform(cv2.merge([cv2.resize(layer, size) for layer in stored]), self._to_rgb)
        before = cv2.transform(self.grade.forward(rgb), self.to_ycc)
        planes = [Plane(layer, parts[0].frame_to_plane) for layer in cv2.split(before)]
        yield Picture(planes, self.size, self.to_ycc)
        after = cv2.merge([plane.samples for plane in planes])
        edited = (cv2.transform(cv2.absdiff(after, before), np.ones((1, 3))) > MIN_EDIT).nonzero()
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
    def editing(self, area: Region) -> Iterator[list[Window]]:
        """Yield windows on the luma, then any chromas, of this area. Store them on leaving.

        The list is empty where the area lies outside the picture.
        """
        if not (parts := self._planes_around(area)):
            yield []
            return
        values = [part.read() for part in parts]
        values = _mixed(values, self.to_ycc) if self.is_rgb else values
        yield [Window(v, part.frame_to_plane) for v, part in zip(values, parts, strict=True)]
        values = _mixed(values, np.linalg.inv(self.to_ycc)) if self.is_rgb else values
        for part, value in zip(parts, values, strict=True):
            part.write(value)

    def _planes_around(self, area: Region) -> list[Plane]:
        to_luma = self.planes[0].frame_to_plane
        rect, to_frame = aligned_rect(to_luma, area), np.linalg.inv(to_luma)
        parts = [plane.part(rect, plane.frame_to_plane @ to_frame) for plane in self.planes]
        return parts if min(min(part.samples.shape) for part in parts) >= ALIGN else []


def orient(
    width: int, height: int, turn: np.ndarray, aspect: float = 1
) -> tuple[np.ndarray, tuple]:
    """Return the 3x3 map from frame to stored coordinates, and the frame's width and height.

    `width` and `height` are as stored. `turn` is the 2x2 rotation or flip from stored to displayed,
    and `aspect` is a stored pixel's width over its height.
    """
    to_frame = np.eye(3)
    to_frame[:2, :2] = turn @ np.diag([aspect, 1])
    shown = corners((width, height)) @ to_frame[:2, :2].T
    to_frame[:2, 2] = -shown.min(0) - 0.5
    return np.linalg.inv(to_frame), tuple(np.ptp(shown, axis=0).tolist())
