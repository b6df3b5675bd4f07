"""Resampling the picture around a head for the parser, with the face magnified.

Hair that reaches the waist fits in the parser's input this way, yet the face gets 40% of its width.
The parser's output is half the size of its input.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from agetool.faces.landmarks import Placement
from agetool.imaging.geometry import ramp, scaling, transform
from agetool.networks.specs import HEAD, PARSER_PIXELS, WIDE, Framing

KNEE = 0.55  # face sizes from the face's centre, beyond which the magnification falls quickly
EDGE_FADE = 0.12  # of the way from the edge of the parser's view to its middle
_FACE = Placement(0, 0, 1, 0)  # its frame coordinates are face sizes from the face's centre
WIDE_TO_HEAD = np.linalg.inv(_FACE.crop_to_frame(HEAD)) @ _FACE.crop_to_frame(WIDE)
_SHARES = np.linspace(0, 1, 1001)  # of the way across the parser's input, and down it
# Takes a crop-to-frame matrix and a size to that crop, as `Picture.rgb` does.
Cropper = Callable[[np.ndarray, tuple[int, int]], np.ndarray]


class HeadCrops(NamedTuple):
    """The HEAD and WIDE crops of one head, at their own sizes or smaller."""

    head: np.ndarray
    wide: np.ndarray

    @classmethod
    def of(
        cls, crop: Cropper, head_to_frame: np.ndarray, shrink: tuple[int, int] = (1, 1)
    ) -> HeadCrops:
        """`shrink` divides the side of each crop."""
        matrices = head_to_frame, head_to_frame @ WIDE_TO_HEAD
        return cls(
            *(
                crop(matrix @ scaling(by, by), (framing.pixels // by,) * 2)
                for matrix, framing, by in zip(matrices, (HEAD, WIDE), shrink, strict=True)
            )
        )


def _centres(pixels: int) -> np.ndarray:
    return (np.arange(pixels) + 0.5) / pixels


def _corner(framing: Framing) -> np.ndarray:
    """Return (2, 1): a crop's left and top edges, in face sizes."""
    return np.array([[0], [framing.drop]]) - framing.span / 2


def _grid(lines: np.ndarray) -> np.ndarray:
    return np.dstack(np.meshgrid(*lines)).astype(np.float32)


class Magnification:
    """Where the pixels of a parser's square input and output lie around the face."""

    def __init__(self, pixels: int, offsets: np.ndarray) -> None:
        """`offsets` are x and y at each of _SHARES, in face sizes from the face's centre."""
        self.pixels, self._offsets = pixels, offsets
        self.places, self._shares = cache(self._places), cache(self._shares_in)
        self._restoring = cache(lambda framing: _grid(self._shares(framing) * pixels / 2 - 0.5))

    def _places(self, pixels: int, framing: Framing = HEAD, crop_pixels: int = 0) -> np.ndarray:
        """Return (pixels, pixels, 2): where a magnified picture's pixels lie in a crop."""
        lines = np.array([np.interp(_centres(pixels), _SHARES, axis) for axis in self._offsets])
        scale = (crop_pixels or framing.pixels) / framing.span
        return _grid((lines - _corner(framing)) * scale - 0.5)

    def _shares_in(self, framing: Framing) -> np.ndarray:
        """Return how far across the parser's input each column of a crop is, and each row."""
        lines = _corner(framing) + _centres(framing.pixels) * framing.span
        pairs = zip(lines, self._offsets, strict=True)
        return np.array([np.interp(line, axis, _SHARES) for line, axis in pairs])

    def magnify(self, crops: HeadCrops, pixels: int = 0) -> np.ndarray:
        """Resample a head's crops to the parser's input, or to the same view at `pixels`."""
        near, far = (
            self.places(pixels or self.pixels, framing, len(crop))
            for framing, crop in zip((HEAD, WIDE), crops, strict=True)
        )
        magnified = cv2.remap(crops.wide, far, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        return cv2.remap(
            crops.head, near, None, cv2.INTER_LINEAR, magnified, cv2.BORDER_TRANSPARENT
        )

    def magnify_points(self, points: np.ndarray) -> np.ndarray:
        """Take (n, 3) points from the head crop to the parser's input. Depth is left as it is."""
        pairs = zip(transform(_FACE.crop_to_frame(HEAD), points).T, self._offsets, strict=False)
        x, y = (np.interp(line, axis, _SHARES) * self.pixels - 0.5 for line, axis in pairs)
        return np.column_stack([x, y, points[:, 2]]).astype(np.float32)

    def restore(self, parsed: np.ndarray, framing: Framing) -> np.ndarray:
        """Resample a map from the parser's output to a crop."""
        places = self._restoring(framing)
        return cv2.remap(parsed, places, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)

    def in_view(self, framing: Framing) -> np.ndarray:
        """Return a grid over a crop that falls from 1 to 0 toward the edge of the parser's view."""
        across, down = ramp(1 - np.abs(2 * self._shares(framing) - 1), 0.01, EDGE_FADE)
        return np.outer(down, across).astype(np.float32)


def _over_wide_crop() -> np.ndarray:
    first, last = (np.arcsinh((_corner(WIDE) + edge) / KNEE) for edge in (0, WIDE.span))
    return KNEE * np.sinh(first + _SHARES * (last - first))


def _over_head_crop() -> np.ndarray:
    centred = 2 * _SHARES - 1
    return _corner(HEAD) + (0.62 * centred + 0.38 * centred**3 + 1) * HEAD.span / 2


# By the version of a parser's file. Version 1 sees no more than the head crop.
MAGNIFICATIONS = {
    1: Magnification(160, _over_head_crop()),
    2: Magnification(PARSER_PIXELS, _over_wide_crop()),
}
MAGNIFICATION = MAGNIFICATIONS[2]  # of any parser that is trained now
