"""What the user asks of a face, checked as it is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Literal

from agetool.errors import AgetoolError
from agetool.networks.specs import OLDEST, RACES, SEXES

MAX_STRENGTH, MAX_SEED, MAX_GUIDES = 2, 999_999, 8


@dataclass(frozen=True)
class Change:
    """What to do to every chosen face. Give either `to`, an age, or `by`, years to add."""

    to: float | None = None
    by: float | None = None
    source_age: float | None = None  # estimated unless given, as are sex and race
    sex: str | None = None
    race: str | None = None
    strength: float = 1.0  # multiplies the edit, from 0 to 2
    hair: Literal["auto", "keep"] | float = "auto"  # or the final share of grey, from 0 to 1
    seed: int = 0  # another number gives other wrinkles
    like: Sequence[str | Path] = ()  # photos or saved people that the result should take after

    def __post_init__(self) -> None:
        if (self.to is None) == (self.by is None):
            raise AgetoolError("Give one of --to AGE and --by YEARS.")
        limits = {
            "--to": (self.to, 0, OLDEST),
            "--by": (self.by, -OLDEST, OLDEST),
            "--from": (self.source_age, 0, OLDEST),
            "--strength": (self.strength, 0, MAX_STRENGTH),
            "--hair": (None if isinstance(self.hair, str) else self.hair, 0, 1),
            "--seed": (self.seed, 0, MAX_SEED),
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
        guides = [self.like] if isinstance(self.like, str | Path) else self.like
        if len(guides) > MAX_GUIDES:
            raise AgetoolError(f"--like takes up to {MAX_GUIDES} files. Give fewer.")
        object.__setattr__(self, "like", tuple(str(Path(path).absolute()) for path in guides))
        # Cached work is keyed by the text of its settings, in which 75 and 75.0 would differ.
        for name in ("to", "by", "source_age", "strength", "hair"):
            if isinstance(value := getattr(self, name), Real):
                object.__setattr__(self, name, float(value))

    @property
    def in_words(self) -> str:
        """The ages as text, such as "from 31 to 50"."""
        if self.to is None and not self.by and self.hair in ("auto", "keep"):
            return "no change of age is given, so it would stay as it is"
        source = "" if self.source_age is None else f"from {self.source_age:g} "
        return source + (f"by {self.by:+g} years" if self.to is None else f"to {self.to:g}")
