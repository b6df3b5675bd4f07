"""One person's resolved ages and options, as the ageing model takes them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from agetool.ageing.pigment import Pigment
from agetool.faces.views import View

ADULT = 18  # years; the age floor, below which nobody is de-aged
LEAST_CHANGE = 0.999  # years; less does not show, and would only cost a new encoding
REGIONS = ("forehead", "eyes", "cheeks", "mouth", "jaw", "neck", "brows", "beard", "shape")


@dataclass(frozen=True)
class Plan:
    """What to do to one person."""

    source_age: float  # years
    target_age: float
    strength: float  # scales the edit: 0 is none of it, and 1 is as the model gives it
    sex: np.ndarray  # shares of `SEXES`, which add up to 1
    race: np.ndarray  # likewise of `RACES`
    hair: str | float  # "auto", "keep", or the share of grey to end with, 0..1
    seed: int  # other seeds give other lines and spots
    held_back: str = ""  # how the age floor limited this edit, in words for the user
    guides: Sequence[View] = ()  # faces that the result should take after
    regions: Mapping[str, float] = field(default_factory=dict)  # each scales its part of the edit
    painted: np.ndarray | None = None  # scales the edit at each pixel of DETAIL_SIZE
    limit: float = math.inf  # the most that these may scale it together, under the age floor
    pigment: Pigment | None = None  # the colour that hair is de-aged toward, if one was chosen
    look: tuple[Sequence[View], float] | None = None  # the views and age of who lends the wrinkles

    def amount_of(self, region: str) -> float:
        return self.regions.get(region, 1)

    @property
    def peak(self) -> float:
        """An upper bound of what the strength, the regions and the map scale the edit by."""
        skin = max(self.amount_of(name) for name in REGIONS if name not in ("beard", "shape"))
        painted = 1 if self.painted is None else float(self.painted.max())
        return self.strength * skin * max(self.amount_of("shape"), 1) * painted

    @property
    def changes_age(self) -> bool:
        return abs(self.target_age - self.source_age) >= LEAST_CHANGE

    @property
    def changes_anything(self) -> bool:
        recolours_hair = not isinstance(self.hair, str)
        return self.strength > 0 and (self.changes_age or recolours_hair)
