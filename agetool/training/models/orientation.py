"""Training the network that says which way up a face is, in crops from badly fitted meshes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import nll_loss

from agetool.faces.landmarks import turn_of
from agetool.imaging.geometry import grid, ramp, transform, warp
from agetool.networks.orientation import OrientationNetwork
from agetool.networks.specs import ORIENTATION
from agetool.training.data.augment import degraded, framed
from agetool.training.data.dataset import TrainingData
from agetool.training.data.packs import Pack, Sampler
from agetool.training.engine.export import export_onnx
from agetool.training.engine.recipe import Recipe
from agetool.training.engine.task import Task, stacked

SIZE = (ORIENTATION.pixels, ORIENTATION.pixels)
JITTER = 0.04, 0.13  # the range, for a crop's placement, in face sizes
# A mesh that is fitted upside down takes the forehead for the chin, and sits this much too high.
WRONG_FIT_DROP = -0.5, -0.15
WRONG_FIT_CHANCE, BACKDROP_CHANCE, OCCLUDER_CHANCE = 0.45, 0.7, 0.3
DOUBLE_WEIGHT_TURN = 35  # degrees at which a face is drawn twice as often as a frontal one


def _turned_crop(pack: Pack, index: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Return a crop, and the quarter turns clockwise by which its face leans."""
    drop = rng.uniform(*WRONG_FIT_DROP) if rng.random() < WRONG_FIT_CHANCE else rng.normal(0, 0.15)
    framing = replace(ORIENTATION, drop=drop)
    matrix = framed(pack.meshes[index], framing, rng, rng.uniform(*JITTER))
    crop = warp(image := pack.image(index), matrix, SIZE)
    if rng.random() < BACKDROP_CHANCE:  # a plain backdrop, so the picture's edges are no clue
        (x, y, _), backdrop = (
            np.mean(pack.meshes[index], 0),
            rng.uniform(0, 255) + rng.normal(0, 25, 3),
        )
        reach = np.linalg.norm(transform(matrix, grid(SIZE)) - (x, y), axis=2) / len(image)
        beyond = ramp(reach - rng.uniform(0.42, 0.62), 0, 0.04)[..., None]
        crop = (crop + beyond * (backdrop.clip(0, 255) - crop)).astype(np.uint8)
    if rng.random() < OCCLUDER_CHANCE:  # a hand, a microphone or the edge of the frame
        x, y, width, height = rng.integers(ORIENTATION.pixels // 6, ORIENTATION.pixels * 2 // 3, 4)
        crop[y : y + height, x : x + width] = crop[tuple(rng.integers(ORIENTATION.pixels, size=2))]
    quarters = int(rng.integers(4))
    return np.ascontiguousarray(np.rot90(crop, -quarters)), np.array(quarters)


class OrientationTask(Task):
    """Trains a classifier of the four quarter turns. It needs no labels, only upright faces."""

    MODEL, TABLES, ACCEPTS_PHOTOS = "orientation", {"network": OrientationNetwork}, True

    def __init__(self, recipe: Recipe, data: TrainingData) -> None:
        self.packs = data.packs
        # Turned heads are rare in portraits, and the hardest to tell.
        weights = {
            p: np.nan_to_num(1 + (turn_of(p.meshes) / DOUBLE_WEIGHT_TURN) ** 2) for p in self.packs
        }
        self.sampler = Sampler(self.packs, weights)
        self.network = OrientationNetwork(**recipe.network)

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        crop, quarters = _turned_crop(*self.sampler.draw(rng), rng)
        return degraded(crop, rng, 0.8), quarters

    def losses(self, crops: Tensor, quarters: Tensor) -> dict[str, Tensor]:
        return {"way up": nll_loss(self.network(crops), quarters)}

    @torch.no_grad()
    def evaluate(self) -> dict[str, float]:
        rng, figures = np.random.default_rng(0), {}
        for pack in self.packs:
            if rows := np.flatnonzero(pack.held_out & pack.has_mesh)[:4000].tolist():
                crops, quarters = stacked([_turned_crop(pack, row, rng) for row in rows])
                is_right = self.network(crops).argmax(1) == quarters
                figures[f"{pack.name}: way up right, %"] = 100 * is_right.float().mean().item()
        return figures

    def export(self, path: Path, facts: dict[str, str]) -> None:
        example = torch.zeros(1, *SIZE, 3, dtype=torch.uint8)
        export_onnx(self.network, example, ["quarters"], path, facts)
