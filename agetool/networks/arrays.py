"""The few operations of the CAAE that NumPy and torch spell differently.

The CAAE is written once, with these and with arithmetic. On a CPU it runs on ndarrays, and torch is
never imported. On a GPU and in training it runs on tensors.
"""

import sys
from typing import Any

import numpy as np

from agetool.imaging.filters import Size, resize

Array = Any  # float32: an ndarray, or a Tensor


def library(array: Array) -> Any:
    """Return numpy or torch, for the functions that they share."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def to_device(array: np.ndarray, device: str | None) -> Array:
    """Copy an array to a torch device. Without one, it stays an ndarray."""
    if device is None:
        return array
    import torch

    return torch.from_numpy(np.array(array, order="C")).to(device)


def to_numpy(array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.detach().cpu().numpy()


def erf(values: Array, inverse: bool = False) -> Array:
    if not isinstance(values, np.ndarray):
        return values.erfinv() if inverse else values.erf()
    from scipy import special

    return special.erfinv(values) if inverse else special.erf(values)


def resized(image: Array, size: Size) -> Array:
    """Resize a (height, width) map bilinearly."""
    if isinstance(image, np.ndarray):
        return resize(image, size)
    interpolate = library(image).nn.functional.interpolate
    return interpolate(image[None, None], size[::-1], mode="bilinear")[0, 0]
