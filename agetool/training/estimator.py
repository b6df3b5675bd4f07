"""Teaching the estimator from exact ages, age bands, and labels that may be missing."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from agetool.faces.framings import ESTIMATOR, OLDEST
from agetool.faces.landmarks import Placement
from agetool.geometry import warp
from agetool.networks.estimator import EstimatorNetwork
from agetool.training.augment import degraded, jittered, mirror
from agetool.training.export import export_onnx
from agetool.training.loop import stacked
from agetool.training.packs import Pack, Sampler
from agetool.training.recipe import Recipe

SIZE = (ESTIMATOR.pixels, ESTIMATOR.pixels)
YEARS = np.arange(OLDEST + 1, dtype=np.float32)


def age_target(lowest: float, highest: float) -> np.ndarray:
    """Spread a label over the years that the face could pass for."""
    lowest, highest = min(lowest, OLDEST), min(highest, OLDEST)
    outside = np.maximum(np.maximum(lowest - YEARS, YEARS - highest), 0)
    target = np.exp(-0.5 * (outside / (0.6 + 0.04 * lowest)) ** 2)
    return (target / target.sum()).astype(np.float32)


def labelled_loss(log_chances: Tensor, labels: Tensor) -> Tensor:
    return -(log_chances.gather(1, labels.clamp(0)[:, None])[:, 0] * (labels >= 0)).mean()


class EstimatorTask:
    def __init__(self, recipe: Recipe, data: Path) -> None:
        self.packs = recipe.load_packs(data)
        self.sampler = Sampler(self.packs, {pack: pack.age_balance() for pack in self.packs})
        self.network = EstimatorNetwork(**recipe.network)

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        pack, index = self.sampler.draw(rng)
        matrix = jittered(Placement.of(pack.meshes[index]), rng, 0.025).crop_to_frame(ESTIMATOR)
        if rng.random() < 0.5:
            matrix = matrix @ mirror(ESTIMATOR.pixels)
        crop = degraded(warp(pack.image(index), matrix, SIZE), rng, 0.6)
        return crop, age_target(*pack.ages[index]), pack.sexes[index], pack.races[index]

    def losses(
        self, crops: Tensor, ages: Tensor, sexes: Tensor, races: Tensor
    ) -> dict[str, Tensor]:
        age, sex, race = self.network(crops)
        return {
            "age": -(ages * age).sum(1).mean(),
            "years": 0.1 * (age.exp() - ages).cumsum(1).abs().sum(1).mean(),
            "sex": labelled_loss(sex, sexes),
            "race": 0.6 * labelled_loss(race, races),
        }

    @torch.no_grad()
    def evaluate(self) -> dict[str, float]:
        figures: dict[str, float] = {}
        for pack in self.packs:
            rows = np.flatnonzero(pack.held_out & pack.meshed)[:2000]
            if len(rows):
                figures |= {f"{pack.name}: {k}": v for k, v in self._score(pack, rows).items()}
        return figures

    def _score(self, pack: Pack, rows: np.ndarray) -> dict[str, float]:
        crops = [(pack.crop(row, ESTIMATOR),) for row in rows]
        age, sex, race = (output.numpy() for output in self.network(*stacked(crops)))
        known = pack.races[rows] >= 0
        return {
            "age error, years": float(np.abs(np.exp(age) @ YEARS - pack.ages[rows].mean(1)).mean()),
            "sex right, %": 100 * float((sex.argmax(1) == pack.sexes[rows]).mean()),
            "race right, %": 100 * float((race.argmax(1) == pack.races[rows])[known].mean()),
        }

    def export(self, folder: Path) -> Path:
        example = torch.zeros(1, *SIZE, 3, dtype=torch.uint8)
        return export_onnx(self.network, example, ["age", "sex", "race"], folder / "estimator.onnx")
