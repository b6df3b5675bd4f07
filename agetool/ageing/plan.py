"""One person's resolved ages and options, as the ageing model takes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from agetool.faces.views import View

ADULT = 18  # years; the age floor, below which nobody is de-aged
LEAST_CHANGE = 0.999  # years; less does not show, and would only cost a new encoding


@dataclass(frozen=True)
class Plan:
    """What to do to one person."""

    source_age: float  # years
    target_age: float
    strength: float  # scales the edit: 0 is none of it, and 1 is as the model gives it
    sex: np.ndarray  # shares of `SEXES`, which add up to 1
    race: np.ndarray  # likewise of `RACES`
    hair: Literal["auto", "keep"] | float  # or the share of grey to end with, 0..1
    seed: int  # other seeds give other lines and spots
    held_back: str = ""  # how the age floor limited this edit, in words for the user
    guides: Sequence[View] = ()  # faces that the result should take after

    @property
    def changes_age(self) -> bool:
        return abs(self.target_age - self.source_age) >= LEAST_CHANGE

    @property
    def changes_anything(self) -> bool:
        recolours_hair = not isinstance(self.hair, str)
        return self.strength > 0 and (self.changes_age or recolours_hair)
