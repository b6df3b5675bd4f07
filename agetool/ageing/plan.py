"""Settling each person's source and target age, and the floor that keeps adults adult."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Literal

import numpy as np

from agetool.errors import AgetoolError
from agetool.faces.estimate import Reading
from agetool.networks.contracts import OLDEST, RACES, SEXES

ADULT = 18
# A face is de-aged only if its chance of being under SURELY_ADULT is less than DOUBT.
# benchmarks/floor.py measures what other values would let through, and turn away.
SURELY_ADULT, DOUBT = 23, 0.05
MAY_BE_MINOR = f"left alone: may be under {ADULT}"
ALREADY_AT_FLOOR = f"left alone: already about {ADULT}, the youngest allowed"
LEAST_CHANGE = 0.999  # years; less does not show, and would only cost a new encoding
STRONGEST, LARGEST_SEED = 2, 999_999


@dataclass(frozen=True)
class Change:
    """What to do to every face. Give either `to` or `by`."""

    to: float | None = None
    by: float | None = None
    source_age: float | None = None  # estimated unless given, as are sex and race
    sex: str | None = None
    race: str | None = None
    strength: float = 1.0
    hair: Literal["auto", "keep"] | float = "auto"  # or the share of grey to end with
    seed: int = 0  # another number gives other wrinkles

    def __post_init__(self) -> None:
        if (self.to is None) == (self.by is None):
            raise AgetoolError("Give one of --to AGE and --by YEARS.")
        limits = {
            "--to": (self.to, 0, OLDEST),
            "--by": (self.by, -OLDEST, OLDEST),
            "--from": (self.source_age, 0, OLDEST),
            "--strength": (self.strength, 0, STRONGEST),
            "--hair": (None if isinstance(self.hair, str) else self.hair, 0, 1),
            "--seed": (self.seed, 0, LARGEST_SEED),
        }
        for option, (value, lowest, highest) in limits.items():
            if value is not None and not lowest <= value <= highest:
                raise AgetoolError(
                    f"{option} cannot be {value:g}. Choose from {lowest} to {highest}."
                )
        for option, word, words in (("--sex", self.sex, SEXES), ("--race", self.race, RACES)):
            if word is not None and word not in words:
                raise AgetoolError(f"{option} cannot be {word}. Choose auto, {', '.join(words)}.")
        if isinstance(self.hair, str) and self.hair not in ("auto", "keep"):
            raise AgetoolError(f"--hair cannot be {self.hair}. Choose auto, keep, or from 0 to 1.")
        # Stored work is found again by the text of its settings, in which 75 is not 75.0.
        for name in ("to", "by", "source_age", "strength", "hair"):
            if isinstance(value := getattr(self, name), Real):
                object.__setattr__(self, name, float(value))

    @property
    def in_words(self) -> str:
        """Say the ages, as in "from 31 to 50"."""
        source = "" if self.source_age is None else f"from {self.source_age:g} "
        return source + (f"by {self.by:+g} years" if self.to is None else f"to {self.to:g}")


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


def plan_without_floor(change: Change, reading: Reading) -> Plan:
    """Only for tight crops of a face. Whatever goes back into a frame takes `plan_for`."""
    source = reading.age if change.source_age is None else change.source_age
    target = change.to if change.to is not None else source + (change.by or 0)
    sex = np.eye(len(SEXES))[SEXES.index(change.sex)] if change.sex else reading.sex
    race = np.eye(len(RACES))[RACES.index(change.race)] if change.race else reading.race
    target = min(max(target, 0), OLDEST)
    return Plan(source, target, change.strength, sex, race, change.hair, change.seed)


def may_be_minor(reading: Reading) -> bool:
    """Go by the low end of the estimate: its mean takes nearly half of teenagers for adults."""
    return reading.chance_under(SURELY_ADULT) >= DOUBT


def plan_for(change: Change, reading: Reading, guard: Reading | None = None) -> Plan:
    """`guard` is the reading that the floor goes by, where that is not `reading`."""
    plan, guard = plan_without_floor(change, reading), guard or reading
    source, asked = plan.source_age, plan.source_age - plan.target_age
    if not plan.changes_age:
        return replace(plan, target_age=source)
    if asked < 0 or not plan.strength:
        return plan
    # The estimate counts even beside --from, which could otherwise call a child 60.
    room = min(source, guard.age) - ADULT
    if room < 0 or may_be_minor(guard):
        return replace(plan, target_age=source, strength=0, held_back=MAY_BE_MINOR)
    if room < LEAST_CHANGE:
        return replace(plan, target_age=source, strength=0, held_back=ALREADY_AT_FLOOR)
    years = min(asked, room)
    strength, held_back = min(plan.strength, room / years), []
    if years < asked:
        why = f", since the face looks {guard.age:.0f}" if guard.age < source - 1 else ""
        held_back.append(f"asked for {plan.target_age:.0f}, stopped at {source - years:.0f}{why}")
    if strength < plan.strength:
        held_back.append(f"strength {plan.strength:g} cut to {strength:.2g}, to stay over {ADULT}")
    return replace(
        plan, target_age=source - years, strength=strength, held_back="; ".join(held_back)
    )
