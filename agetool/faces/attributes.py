"""Reading a face's age, sex and race."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from agetool.faces.views import View
from agetool.networks.runtime import Network
from agetool.networks.specs import OLDEST


@dataclass(frozen=True)
class Attributes:
    """The probability of each year of age, each of `SEXES` and each of `RACES`."""

    years: np.ndarray
    sex: np.ndarray
    race: np.ndarray

    @property
    def age(self) -> float:
        return float(self.years @ np.arange(OLDEST + 1))

    def chance_under(self, age: int) -> float:
        return float(self.years[:age].sum())


def estimate_faces(estimator: Network, crops: np.ndarray) -> list[Attributes]:
    """Read each crop, together with its mirror image."""
    outputs = estimator(np.concatenate([crops, crops[:, :, ::-1]]))
    chances = [np.exp(output).reshape(2, len(crops), -1).mean(0) for output in outputs]
    return [Attributes(*row) for row in zip(*chances, strict=True)]


def estimate_person(estimator: Network, views: Sequence[View]) -> Attributes:
    readings = estimate_faces(estimator, np.stack([view.face for view in views]))
    return Attributes(*(np.mean(c, 0) for c in zip(*map(astuple, readings), strict=True)))
