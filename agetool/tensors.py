"""The operations of `arrays.py` in torch, for a GPU and for training."""

from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from agetool import arrays
from agetool.arrays import Size


def uploaded(array: np.ndarray, device: Any) -> Tensor:
    whole = array.astype(np.int32) if array.dtype == np.uint16 else np.array(array, order="C")
    return torch.from_numpy(whole).to(device)


arrays.exp.register(Tensor, torch.exp)
arrays.log.register(Tensor, torch.log)


@arrays.erf.register
def _erf(values: Tensor, inverse: bool = False) -> Tensor:
    return values.erfinv() if inverse else values.erf()


@arrays.rescaled.register
def _rescaled(samples: Tensor, scale: float, offset: float) -> Tensor:
    return samples.float() * scale + offset


@arrays.rounded.register
def _rounded(values: Tensor, scale: float, offset: float, like: np.ndarray) -> np.ndarray:
    values = values * scale + offset
    if like.dtype.kind != "f":
        kind = torch.uint8 if like.itemsize == 1 else torch.int32
        values = values.round().clip(0, np.iinfo(like.dtype).max).to(kind)
    return values.cpu().numpy().astype(like.dtype, copy=False)


@arrays.resize.register
def _resize(image: Tensor, size: Size, averaging: bool = False) -> Tensor:
    mode = "area" if averaging else "bilinear"
    return functional.interpolate(image[None, None], size[::-1], mode=mode)[0, 0]


def _sampled(image: Tensor, x: Tensor, y: Tensor, mode: str = "bilinear") -> Tensor:
    height, width = image.shape
    places = torch.stack([(2 * x + 1) / width - 1, (2 * y + 1) / height - 1], -1)
    return functional.grid_sample(image[None, None], places[None], mode, "border", False)[0, 0]


def _pixels(size: Size, like: Tensor) -> tuple[Tensor, Tensor]:
    x, y = (torch.arange(length, dtype=torch.float32, device=like.device) for length in size)
    return x, y[:, None]


@arrays.turned.register
def _turned(image: Tensor, matrix: np.ndarray, size: Size) -> Tensor:
    x, y = _pixels(size, image)
    across, down = (a * x + b * y + c for a, b, c in np.linalg.inv(matrix)[:2].tolist())
    return _sampled(image, across, down)


arrays.looked_up.register(Tensor, _sampled)


@arrays.displaced.register
def _displaced(image: Tensor, x: Tensor, y: Tensor, sharp: bool) -> Tensor:
    across, down = _pixels((image.shape[1], image.shape[0]), image)
    moved = _sampled(image, across + x, down + y, "bicubic" if sharp else "bilinear")
    # Its coordinates are rounded, and what does not move must keep its exact value.
    return torch.where((x == 0) & (y == 0), image, moved)


@arrays.filtered.register
def _filtered(image: Tensor, across: np.ndarray, down: np.ndarray) -> Tensor:
    """As a sum and not a convolution, which a GPU may run with 10 bits."""
    for axis, kernel in ((1, across), (0, down)):
        length, reach = image.shape[axis], len(kernel) // 2
        places = torch.arange(-reach, length + reach, device=image.device) % max(2 * length - 2, 1)
        mirrored = image.index_select(axis, torch.minimum(places, (2 * length - 2 - places).abs()))
        image = (mirrored.unfold(axis, len(kernel), 1) * image.new_tensor(kernel.ravel())).sum(-1)
    return image


@arrays.gaussian.register
def _gaussian(image: Tensor, sigma: float) -> Tensor:
    kernel = cv2.getGaussianKernel(round(8 * sigma + 1) | 1, sigma)
    return _filtered(image, kernel, kernel)
