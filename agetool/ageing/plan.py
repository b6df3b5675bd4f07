"""Settling each person's source and target age, and the floor that keeps adults adult."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

ADULT = 18
LEAST_CHANGE = 0.999  # years; less does not show, and would only cost a new encoding


@dataclass(frozen=True)
class Plan:
    """What to do to one person."""

    source_age: float
    target_age: float
    strength: float
    sex: np.ndarray
    race: np.ndarray
    hair: Literal["auto", "keep"] | float
    seed: int
    held_back: str = ""  # how the floor held this edit back, in words for the user

    @property
    def changes_age(self) -> bool:
        return abs(self.target_age - self.source_age) >= LEAST_CHANGE

    @property
    def changes_anything(self) -> bool:
        dyed = not isinstance(self.hair, str)
        return self.strength > 0 and (self.changes_age or dyed)
