"""Affine maps between pixel grids, and resampling through them.

Every coordinate is (x, y) in pixels, with (0, 0) at the centre of the top left pixel. A matrix is
3x3 and is named for what it does: `crop_to_frame` takes crop coordinates to frame coordinates.
"""

import cv2
import numpy as np


def transform(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Map (..., 2) points, or (..., 3) points whose depth follows the matrix's scale."""
    mapped = points[..., :2] @ matrix[:2, :2].T + matrix[:2, 2]
    depth = points[..., 2:] * scale_of(matrix)
    return np.concatenate([mapped, depth], axis=-1).astype(np.float32)


def scale_of(matrix: np.ndarray) -> float:
    return float(abs(matrix[0, 0] * matrix[1, 1] - matrix[0, 1] * matrix[1, 0]) ** 0.5)


def scaling(x: float, y: float) -> np.ndarray:
    """Return the map from a picture to the same picture resized by these factors."""
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def shift(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def warp(
    image: np.ndarray,
    crop_to_image: np.ndarray,
    size: tuple[int, int],
    border: int = cv2.BORDER_REPLICATE,
) -> np.ndarray:
    """Cut a crop of `size` (width, height) from `image`, without aliasing when it shrinks."""
    step = float(np.linalg.norm(crop_to_image[:2, :2], axis=0).min())
    if step > 1.6:
        corners = transform(crop_to_image, np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * size)
        limit = np.array(image.shape[1::-1])
        left, top = np.clip(corners.min(0) - 2 * step, 0, limit - 1).astype(int)
        right, bottom = np.clip(corners.max(0) + 2 * step, 1, limit).astype(int)
        image, crop_to_image = image[top:bottom, left:right], shift(-left, -top) @ crop_to_image
    # Halving is several times faster than OpenCV's general area filter.
    while step > 1.6 and min(image.shape[:2]) > 1:
        height, width = image.shape[0] // 2, image.shape[1] // 2
        even = image[: 2 * height, : 2 * width]
        image = cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA)
        crop_to_image, step = scaling(0.5, 0.5) @ crop_to_image, step / 2
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, crop_to_image[:2], size, flags=flags, borderMode=border)


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    """Gaussian blur, at a cost that does not grow with `sigma`."""
    if sigma <= 4 or min(image.shape[:2]) < 16:
        return cv2.GaussianBlur(image, (0, 0), sigma)
    height, width = image.shape[:2]
    small = cv2.resize(image, (width // 2, height // 2), interpolation=cv2.INTER_AREA)
    return cv2.resize(blur(small, (sigma**2 - 1) ** 0.5 / 2), (width, height))


def mean_under(image: np.ndarray, weights: np.ndarray, sigma: float) -> np.ndarray:
    """Blur only what `weights` covers, and so spread it over what that leaves out."""
    cover = blur(weights, sigma) + 1e-9
    if image.ndim == 3:
        weights, cover = weights[..., None], cover[..., None]
    return blur(image * weights, sigma) / cover


def ramp(value: np.ndarray | float, zero: float, one: float) -> np.ndarray:
    """Rise smoothly from 0 where `value` is `zero` to 1 where it is `one`."""
    share = np.clip((value - zero) / (one - zero), 0, 1)
    return share * share * (3 - 2 * share)


def grid(size: tuple[int, int]) -> np.ndarray:
    """Return (height, width, 2): each pixel's own coordinates."""
    return np.dstack(np.meshgrid(*(np.arange(length, dtype=np.float32) for length in size)))


def corners(size: tuple[int, int]) -> np.ndarray:
    return np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * size - 0.5
