"""Training the age, sex and race estimator on exact ages, age bands and missing labels."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from agetool.imaging.geometry import warp
from agetool.networks.estimator import EstimatorNetwork
from agetool.networks.specs import ESTIMATOR, OLDEST
from agetool.training.data.augment import degraded, framed
from agetool.training.data.dataset import TrainingData
from agetool.training.data.packs import Pack, Sampler
from agetool.training.engine.export import export_onnx
from agetool.training.engine.recipe import Recipe
from agetool.training.models.teachers import DistillationTask, EstimatorTeacher, TeacherOptions

SIZE = (ESTIMATOR.pixels, ESTIMATOR.pixels)
YEARS = np.arange(OLDEST + 1, dtype=np.float32)
OUTPUTS = ["age", "sex", "race"]
BAND_EXPONENT = 0.6  # below 1, so that a band's target cannot collapse onto one year
RACE_WEIGHT = 0.6  # of its loss, since its labels are the least reliable
YEARS_WEIGHT = 0.1  # of the earth mover's distance in years, beside the cross-entropy
SIGMA_AT_BIRTH, SIGMA_A_YEAR = 0.6, 0.04  # years by which an age label is smoothed
JITTER, DEGRADATION = 0.025, 0.6  # the `amount` of `framed`, and of `degraded`
# Takes uint8 ESTIMATOR crops to the log probabilities of OUTPUTS.
Estimate = Callable[[np.ndarray], Sequence[np.ndarray]]


def age_target(lowest: float, highest: float) -> np.ndarray:
    """Return a distribution over YEARS: flat within the label, with Gaussian tails."""
    lowest, highest = min(lowest, OLDEST), min(highest, OLDEST)
    outside = np.maximum(np.maximum(lowest - YEARS, YEARS - highest), 0)
    target = np.exp(-0.5 * (outside / (SIGMA_AT_BIRTH + SIGMA_A_YEAR * lowest)) ** 2)
    return (target / target.sum()).astype(np.float32)


def labelled_loss(log_probabilities: Tensor, labels: Tensor) -> Tensor:
    """Return the mean negative log likelihood, to which a label of -1 adds nothing."""
    return -(log_probabilities.gather(1, labels.clamp(0)[:, None])[:, 0] * (labels >= 0)).mean()


def within_bands(ages: Tensor, log_probabilities: Tensor) -> Tensor:
    """Weight each band's target toward the years that the network already favours inside it.

    A flat target would teach that every face of 20 to 29 may be 20, and the rule against de-ageing
    below 18 would refuse them all. Both arguments are (batch, years).
    """
    is_band = (ages == ages.amax(1, keepdim=True)).sum(1, keepdim=True) > 2
    weighted = ages * (BAND_EXPONENT * log_probabilities.detach().float()).exp() + 1e-12
    return torch.where(is_band, weighted / weighted.sum(1, keepdim=True), ages)


def estimator_losses(
    outputs: Sequence[Tensor], ages: Tensor, sexes: Tensor, races: Tensor
) -> dict[str, Tensor]:
    age, sex, race = outputs
    ages = within_bands(ages, age)
    return age_losses(age, ages) | {
        "sex": labelled_loss(sex, sexes),
        "race": RACE_WEIGHT * labelled_loss(race, races),
    }


def distillation_losses(
    outputs: Sequence[Tensor], teacher_outputs: Sequence[Tensor]
) -> dict[str, Tensor]:
    (age, sex, race), (ages, sexes, races) = outputs, (part.exp() for part in teacher_outputs)
    return age_losses(age, ages) | {
        "sex": cross_entropy(sex, sexes),
        "race": RACE_WEIGHT * cross_entropy(race, races),
    }


def age_losses(log_probabilities: Tensor, target: Tensor) -> dict[str, Tensor]:
    """Return the cross-entropy and the earth mover's distance. Both take (batch, years)."""
    return {
        "age": -(target * log_probabilities).sum(1).mean(),
        "years": YEARS_WEIGHT * (log_probabilities.exp() - target).cumsum(1).abs().sum(1).mean(),
    }


def mixup(crops: Tensor) -> Tensor:
    """Mix each crop with the next. Aligned faces mix into new ones, which a teacher can label."""
    shares = torch.rand(len(crops), 1, 1, 1, device=crops.device)
    return crops.float().lerp(crops.roll(1, 0).float(), shares).round().byte()


def varied_crop(pack: Pack, index: int, rng: np.random.Generator, amount: float = 1) -> np.ndarray:
    """Return an augmented ESTIMATOR crop of uint8 RGB."""
    matrix = framed(pack.meshes[index], ESTIMATOR, rng, JITTER * amount)
    return degraded(warp(pack.image(index), matrix, SIZE), rng, DEGRADATION * amount)


def scores_for(pack: Pack, rows: np.ndarray, estimate: Estimate) -> dict[str, np.ndarray]:
    """Return each figure's (rows,) scores. A face without that label scores NaN."""
    batches = np.array_split(rows, len(rows) // 100 + 1)
    outputs = (estimate(np.stack([pack.crop(row, ESTIMATOR) for row in own])) for own in batches)
    age, sex, race = map(np.concatenate, zip(*outputs, strict=True))
    sexes, races = pack.sexes[rows], pack.races[rows]
    return {
        "age error, years": np.abs(np.exp(age) @ YEARS - pack.ages[rows].mean(1)),
        "sex right, %": np.where(sexes < 0, np.nan, 100 * (sex.argmax(1) == sexes)),
        "race right, %": np.where(races < 0, np.nan, 100 * (race.argmax(1) == races)),
    }


def held_out_figures(packs: Iterable[Pack], estimate: Estimate) -> dict[str, float]:
    return {
        f"{pack.name}: {name}": float(np.nanmean(scores))
        for pack in packs
        if len(rows := pack.held_out_rows(pack.has_mesh))
        for name, scores in scores_for(pack, rows, estimate).items()
        if not np.isnan(scores).all()
    }


class EstimatorTask(DistillationTask):
    """Trains the estimator from labels or by distillation, or trains its teacher."""

    MODEL, ACCEPTS_PHOTOS = "estimator", True
    TABLES: ClassVar = {"network": EstimatorNetwork, "options": TeacherOptions}

    def __init__(self, recipe: Recipe, data: TrainingData) -> None:
        self.packs = data.packs
        self.build(recipe, data.folder, EstimatorNetwork, EstimatorTeacher)
        weights = {pack: pack.age_balance() for pack in self.packs}
        if self.teacher:  # which labels any face
            weights |= {pack: pack.has_mesh for pack, own in weights.items() if not own.any()}
        self.sampler = Sampler(self.packs, weights)

    def prepare_for_workers(self) -> bool:
        return True

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        pack, index = self.sampler.draw(rng)
        if self.teacher:
            return (varied_crop(pack, index, rng),)
        labels = age_target(*pack.ages[index]), pack.sexes[index], pack.races[index]
        return varied_crop(pack, index, rng), *labels

    def losses(self, crops: Tensor, *labels: Tensor) -> dict[str, Tensor]:
        if not self.teacher:
            return estimator_losses(self.network(crops), *labels)
        crops = torch.cat([crops, mixup(crops)])
        return distillation_losses(self.network(crops), self.teacher.to(crops.device)(crops))

    @torch.no_grad()
    def evaluate(self) -> dict[str, float]:
        return held_out_figures(
            self.packs, lambda crops: [p.numpy() for p in self.network(torch.from_numpy(crops))]
        )

    def export(self, path: Path, facts: dict[str, str]) -> None:
        export_onnx(self.network, torch.zeros(1, *SIZE, 3, dtype=torch.uint8), OUTPUTS, path, facts)
