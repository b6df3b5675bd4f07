"""Affine maps between pixel grids, and resampling through them.

Every coordinate is (x, y) in pixels, with (0, 0) at the centre of the top left pixel. A matrix is
3x3 and is named for what it does: `crop_to_frame` takes crop coordinates to frame coordinates.
"""

import math
from typing import overload

import cv2
import numpy as np

from agetool.imaging.filters import gaussian, resize

# Source pixels per output pixel. Above this, `warp` halves the source first, to avoid aliasing.
MAX_BILINEAR_STEP = 1.6
# Pixels. `blur` works at half size if sigma is over the first and no side is under the second.
MAX_EXACT_SIGMA, MIN_HALVED_SIDE = 4, 16


def transform(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Map (..., 2) points to float32. Of (..., 3) points, depth follows the matrix's scale."""
    (a, b, x), (c, d, y) = matrix[:2].tolist()
    if points.shape[-1] == 2:
        return (points @ np.array([[a, c], [b, d]]) + (x, y)).astype(np.float32)
    axes = np.array([[a, c, 0], [b, d, 0], [0, 0, abs(a * d - b * c) ** 0.5]])
    return (points @ axes + (x, y, 0)).astype(np.float32)


def bounds(matrix: np.ndarray, size: tuple[int, int]) -> tuple[float, float, float, float]:
    """Return the bounding box (left, top, right, bottom) of a `size` picture once mapped."""
    (a, b, x), (c, d, y) = matrix[:2].tolist()
    width, height = size[0] / 2, size[1] / 2
    x, y = x + a * (width - 0.5) + b * (height - 0.5), y + c * (width - 0.5) + d * (height - 0.5)
    across, down = abs(a) * width + abs(b) * height, abs(c) * width + abs(d) * height
    return x - across, y - down, x + across, y + down


def cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Cross product of (..., 3) vectors. On few vectors it takes a fifth of NumPy's time."""
    one, two = (1, 2, 0), (2, 0, 1)
    return first.take(one, -1) * second.take(two, -1) - first.take(two, -1) * second.take(one, -1)


def scale_of(matrix: np.ndarray) -> float:
    """Return the factor by which the map scales lengths: the square root of its area scale."""
    (a, b, _), (c, d, _) = matrix[:2].tolist()
    return abs(a * d - b * c) ** 0.5


def scaling(x: float, y: float) -> np.ndarray:
    """Return the map from a picture to the same picture resized by these factors."""
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def shift(x: float, y: float) -> np.ndarray:
    """Return the map that translates by (x, y)."""
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def warp(
    image: np.ndarray,
    crop_to_image: np.ndarray,
    size: tuple[int, int],
    border: int = cv2.BORDER_REPLICATE,
) -> np.ndarray:
    """Cut a crop of `size` (width, height) from `image`, without aliasing when it shrinks."""
    (a, b, x), (c, d, y) = crop_to_image[:2].tolist()
    if (step := min(math.hypot(a, c), math.hypot(b, d))) > MAX_BILINEAR_STEP:
        left, top, right, bottom = bounds(crop_to_image, size)
        height, width = image.shape[:2]
        left, top = (
            int(min(max(at - 2 * step, 0), end - 1)) for at, end in ((left, width), (top, height))
        )
        image = image[top : max(int(bottom + 3 * step), 1), left : max(int(right + 3 * step), 1)]
        x, y = x - left, y - top
    # Halving is several times faster than OpenCV's general area filter.
    while step > MAX_BILINEAR_STEP and min(image.shape[:2]) > 1:
        height, width = image.shape[0] // 2, image.shape[1] // 2
        image = resize(image[: 2 * height, : 2 * width], (width, height), True)
        a, b, c, d, x, y, step = a / 2, b / 2, c / 2, d / 2, x / 2 - 0.25, y / 2 - 0.25, step / 2
    matrix, flags = np.array([[a, b, x], [c, d, y]]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, matrix, size, flags=flags, borderMode=border)


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    """Gaussian blur by `sigma` pixels, approximated at a cost that does not grow with `sigma`."""
    if sigma <= MAX_EXACT_SIGMA or min(image.shape[:2]) < MIN_HALVED_SIDE:
        return gaussian(image, sigma)
    height, width = image.shape[:2]
    small = resize(image, (width // 2, height // 2), True)
    return resize(blur(small, (sigma**2 - 1) ** 0.5 / 2), (width, height))


def mean_under(image: np.ndarray, weights: np.ndarray, sigma: float) -> np.ndarray:
    """Return the local mean of `image`, weighted by (height, width) `weights`.

    This is a normalised Gaussian convolution of `sigma` pixels, so it also fills in the areas where
    the weight is 0.
    """
    cover = blur(weights, sigma) + 1e-9
    if image.ndim == 3:
        weights, cover = weights[..., None], cover[..., None]
    return blur(image * weights, sigma) / cover


@overload
def ramp(value: np.ndarray, zero: float, one: float) -> np.ndarray: ...
@overload
def ramp(value: float, zero: float, one: float) -> float: ...
def ramp(value: np.ndarray | float, zero: float, one: float) -> np.ndarray | float:
    """Smoothstep: go from 0 where `value` is `zero` to 1 where it is `one`, in either direction."""
    share = (value - zero) / (one - zero)
    share = min(max(share, 0.0), 1.0) if isinstance(share, float) else share.clip(0, 1)
    return share * share * (3 - 2 * share)


def grid(size: tuple[int, int]) -> np.ndarray:
    """Return (height, width, 2) float32: each pixel's own (x, y)."""
    return np.dstack(np.meshgrid(*(np.arange(length, dtype=np.float32) for length in size)))


def corners(size: tuple[float, float]) -> np.ndarray:
    """Return (4, 2): the outer corners of a picture of this size, clockwise from top left."""
    return np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * size - 0.5
