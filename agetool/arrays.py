"""The few operations on maps that NumPy and torch spell differently.

The CAAE and the renderer are written once, with these and with arithmetic. Here they run in
OpenCV, which needs no torch and is several times quicker on a CPU. `tensors.py` adds torch's.
"""

import sys
from functools import singledispatch
from typing import Any

import cv2
import numpy as np

Array = Any  # float32: an ndarray, or a Tensor
Size = tuple[int, int]  # width and height
EDGE = cv2.BORDER_REPLICATE


def library(array: Array) -> Any:
    """Return numpy or torch, for the functions that they share."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def placed(array: np.ndarray, device: Any) -> Array:
    """Move an array to a torch device. Without one, it stays an ndarray."""
    if device is None:
        return array
    from agetool.tensors import uploaded

    return uploaded(array, device)


def device_of(array: Array) -> Any:
    return None if isinstance(array, np.ndarray) else array.device


def fetched(array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.detach().cpu().numpy()


def positive(values: Array) -> Array:
    return values.clip(0, np.inf)  # three times as quick as NumPy's maximum with a number


def least(first: Array, second: Array) -> Array:
    return library(first).minimum(first, second)


@singledispatch
def exp(values: Array) -> Array:
    return cv2.exp(values)


@singledispatch
def log(values: Array) -> Array:
    return cv2.log(values)


@singledispatch
def erf(values: Array, inverse: bool = False) -> Array:
    from scipy import special

    return special.erfinv(values) if inverse else special.erf(values)


@singledispatch
def rescaled(samples: Array, scale: float, offset: float) -> Array:
    """Return `samples * scale + offset` as float32."""
    return cv2.addWeighted(samples, scale, samples, 0, offset, dtype=cv2.CV_32F)


@singledispatch
def rounded(values: Array, scale: float, offset: float, like: np.ndarray) -> np.ndarray:
    """Return `values * scale + offset` as an ndarray of `like`'s type, saturating."""
    depth = {1: cv2.CV_8U, 2: cv2.CV_16U, 4: cv2.CV_32F}[like.itemsize]
    return cv2.addWeighted(values, scale, values, 0, offset, dtype=depth)


def mixed(layers: list[Array], matrix: np.ndarray) -> list[Array]:
    if isinstance(layers[0], np.ndarray):
        return list(cv2.split(cv2.transform(cv2.merge(layers), matrix)))
    return [a * layers[0] + b * layers[1] + c * layers[2] for a, b, c in matrix.tolist()]


@singledispatch
def resize(image: Array, size: Size, averaging: bool = False) -> Array:
    how = cv2.INTER_AREA if averaging else cv2.INTER_LINEAR
    return image if image.shape[1::-1] == size else cv2.resize(image, size, interpolation=how)


@singledispatch
def turned(image: Array, matrix: np.ndarray, size: Size) -> Array:
    """Resample through the affine `matrix`, which leads from `image` to the result."""
    return cv2.warpAffine(image, matrix[:2], size, borderMode=EDGE)


@singledispatch
def looked_up(image: Array, x: Array, y: Array) -> Array:
    return cv2.remap(image, x, y, cv2.INTER_LINEAR)


@singledispatch
def displaced(image: Array, x: Array, y: Array, sharp: bool) -> Array:
    """Take each pixel from this far away."""
    how = cv2.INTER_CUBIC if sharp else cv2.INTER_LINEAR
    return cv2.remap(image, x, y, how | cv2.WARP_RELATIVE_MAP, None, EDGE)


@singledispatch
def filtered(image: Array, across: np.ndarray, down: np.ndarray) -> Array:
    """Correlate with a separable kernel."""
    return cv2.sepFilter2D(image, -1, across, down)


@singledispatch
def gaussian(image: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(image, (0, 0), sigma)
