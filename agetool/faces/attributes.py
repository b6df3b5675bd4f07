"""Estimating a face's age, sex and race."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from agetool.faces.views import View
from agetool.networks.runtime import Network
from agetool.networks.specs import OLDEST


@dataclass(frozen=True)
class Attributes:
    """The estimator's probabilities for one face or one person. Each array adds up to 1."""

    years: np.ndarray  # (OLDEST + 1,), for each year of age from 0
    sex: np.ndarray  # in the order of `SEXES`
    race: np.ndarray  # in the order of `RACES`

    @property
    def age(self) -> float:
        """The expected age, in years."""
        return float(self.years @ np.arange(OLDEST + 1))

    def chance_under(self, age: int) -> float:
        return float(self.years[:age].sum())


def estimate_faces(estimator: Network, crops: np.ndarray) -> list[Attributes]:
    """Estimate each face, averaged with its mirror image.

    `crops` is (faces, 96, 96, 3) uint8 RGB, framed as `ESTIMATOR`.
    """
    outputs = estimator(np.concatenate([crops, crops[:, :, ::-1]]))
    probabilities = [np.exp(output).reshape(2, len(crops), -1).mean(0) for output in outputs]
    return [Attributes(*row) for row in zip(*probabilities, strict=True)]


def estimate_person(estimator: Network, views: Sequence[View]) -> Attributes:
    """Average the estimates of several views of one person."""
    estimates = estimate_faces(estimator, np.stack([view.face for view in views]))
    return Attributes(*(np.mean(c, 0) for c in zip(*map(astuple, estimates), strict=True)))
