"""Restoring what averaging blurs, and meshes understate, of what age does to each face."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor

from agetool.imaging.geometry import blur, ramp
from agetool.networks.specs import SEXES
from agetool.training.models.caae import lines
from agetool.training.models.caae.cohorts import YOUNG
from agetool.training.models.caae.unwrap import HALF


@dataclass(frozen=True)
class Gains:
    """Factors on the average change with age: a recipe's `network.gains`."""

    growth: float  # of everything, up to youth
    shading: float
    folds: float
    sag: float


def restored_tones(curves: Tensor, regions: Tensor, lined: np.ndarray, gains: Gains) -> Tensor:
    # Few pictures show a neck, so its average is mostly noise, and is not sharpened.
    neck = regions[lines.region_number("neck")].numpy()
    restore = partial(_restored_tone, lined=lined, neck=neck, gains=gains)
    return _from_youth(_shaven(curves, regions), gains.growth, restore)


def restored_shapes(curves: Tensor, gains: Gains) -> Tensor:
    mean = curves[:, :, YOUNG].mean((0, 1))
    nearness = np.exp(-cdist(mean, mean, "sqeuclidean") / 0.02)
    return _from_youth(
        curves, gains.growth, lambda change: _restored_shape(change, nearness, gains)
    )


def _from_youth(
    curves: Tensor, growth_gain: float, restore: Callable[[np.ndarray], np.ndarray]
) -> Tensor:
    """Scale each change up to youth, and apply `restore` to each change from there on."""
    young = curves[:, :, YOUNG : YOUNG + 1]
    growing, ageing = (curves - young).tensor_split([YOUNG], 2)
    restored = np.stack([restore(change) for change in ageing.flatten(0, 2).numpy()])
    ageing = torch.tensor(restored, dtype=torch.float32).view(ageing.shape)
    return young + torch.cat([growth_gain * growing, ageing], 2)


def _shaven(curves: Tensor, regions: Tensor) -> Tensor:
    """Where men have stubble, let them age mostly as women do, or its greying marks bare skin."""
    jaw = regions[[lines.region_number(name) for name in ("mouth", "chin")]].sum(0)[:, :HALF]
    changes = curves[:, :, YOUNG:] - curves[:, :, YOUNG : YOUNG + 1]
    shaven = curves.clone()
    shaven[:, :, YOUNG:] += 0.7 * jaw * (changes[SEXES.index("female")] - changes)
    return shaven


def _restored_tone(
    change: np.ndarray, lined: np.ndarray, neck: np.ndarray, gains: Gains
) -> np.ndarray:
    """Undo the blur of averaging: most for the finest folds, and least on lids, lips and nose."""
    luma, *chromas = np.concatenate([change, change[..., ::-1]], -1)
    middle, broad = blur(luma, 1.8), blur(luma, 5)
    folds = (0.9 * middle + 1.35 * (luma - middle) - 0.9 * broad) * gains.folds
    folds *= (0.5 + 0.5 * lined) * (1 - 0.7 * neck) * (1 - 0.3 * ramp(folds, -0.02, 0.06))
    limit = np.where(folds < 0, 0.32, 0.3 - 0.16 * lined)  # past this, a fold looks drawn on
    folds = (limit * np.tanh(folds / limit)).astype(np.float32)
    folds -= blur(folds, 8)  # or the cheeks would darken as a whole
    maps = [gains.shading * broad + folds, *(0.6 * blur(chroma, 1) for chroma in chromas)]
    return np.stack(maps)[..., :HALF]


def _restored_shape(change: np.ndarray, nearness: np.ndarray, gains: Gains) -> np.ndarray:
    """Strengthen what is local, such as lips, lids and jowls. The skull is the person's own."""
    broad = nearness @ change / nearness.sum(1, keepdims=True)
    return 0.3 * broad + gains.sag * (change - broad)
