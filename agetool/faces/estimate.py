"""Reading a face's age, sex and race."""

from dataclasses import dataclass

import numpy as np

from agetool.faces.framings import OLDEST
from agetool.networks.runtime import Network


@dataclass(frozen=True)
class Reading:
    """The probability of each year of age, each of `SEXES` and each of `RACES`."""

    years: np.ndarray
    sex: np.ndarray
    race: np.ndarray

    @property
    def age(self) -> float:
        return float(self.years @ np.arange(OLDEST + 1))


def read_faces(estimator: Network, crops: np.ndarray) -> list[Reading]:
    """Read each crop, together with its mirror image."""
    outputs = estimator(np.concatenate([crops, crops[:, :, ::-1]]))
    chances = [np.exp(output).reshape(2, len(crops), -1).mean(0) for output in outputs]
    return [Reading(*row) for row in zip(*chances, strict=True)]


def blended(first: Reading, second: Reading, share: float) -> Reading:
    """Mix `share` of the second reading into the first."""
    pairs = zip(vars(first).values(), vars(second).values(), strict=True)
    return Reading(*(one + share * (other - one) for one, other in pairs))
