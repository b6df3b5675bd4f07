"""Filters and resampling of float32 maps, as thin wrappers over OpenCV."""

import cv2
import numpy as np

Size = tuple[int, int]  # width and height, in pixels


def positive(values: np.ndarray) -> np.ndarray:
    """Return `values` with every negative one set to 0."""
    return values.clip(0, np.inf)  # three times as quick as NumPy's maximum with a number


def resize(image: np.ndarray, size: Size, averaging: bool = False) -> np.ndarray:
    """Resize bilinearly, or by area. An image of that size already is returned, not copied."""
    how = cv2.INTER_AREA if averaging else cv2.INTER_LINEAR
    return image if image.shape[1::-1] == size else cv2.resize(image, size, interpolation=how)


def displaced(image: np.ndarray, x: np.ndarray, y: np.ndarray, sharp: bool) -> np.ndarray:
    """Resample so that each pixel is read from `x` and `y` pixels away.

    `x` and `y` are float32 (height, width) offsets. Interpolation is bicubic if `sharp`, else
    bilinear.
    """
    how = cv2.INTER_CUBIC if sharp else cv2.INTER_LINEAR
    return cv2.remap(image, x, y, how | cv2.WARP_RELATIVE_MAP, None, cv2.BORDER_REPLICATE)


def filtered(image: np.ndarray, across: np.ndarray, down: np.ndarray) -> np.ndarray:
    """Correlate with a separable kernel, given as its horizontal and vertical 1-D taps."""
    return cv2.sepFilter2D(image, -1, across, down)


def gaussian(image: np.ndarray, sigma: float) -> np.ndarray:
    """Blur exactly, by `sigma` pixels. `geometry.blur` is quicker for a large `sigma`."""
    return cv2.GaussianBlur(image, (0, 0), sigma)
