"""What the user asks of a face, checked as it is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

from agetool.ageing.pigment import PIGMENTS
from agetool.ageing.plan import REGIONS
from agetool.errors import AgetoolError, nearest
from agetool.networks.specs import OLDEST, RACES, SEXES

MAX_STRENGTH, MAX_SEED, MAX_GUIDES = 2, 999_999, 8
HAIR_SHARES = {"salt-and-pepper": 0.45, "grey": 0.8, "white": 1.0}  # of grey, by name
HAIR_WORDS = ("auto", "keep", *HAIR_SHARES)
SPELLINGS = {"gray": "grey", "blonde": "blond", "ginger": "red"}


def usual_spelling(typed: str) -> str:
    word = "-".join(typed.lower().replace("_", " ").split())
    return SPELLINGS.get(word, word)


@dataclass(frozen=True)
class Change:
    """What to do to every chosen face. Give either `to`, an age, or `by`, years to add."""

    to: float | None = None
    by: float | None = None
    source_age: float | None = None  # estimated unless given, as are sex and race
    sex: str | None = None
    race: str | None = None
    strength: float = 1.0  # multiplies the edit, from 0 to 2
    hair: str | float = "auto"  # one of HAIR_WORDS, or the final share of grey, from 0 to 1
    seed: int = 0  # another number gives other wrinkles
    like: Sequence[str | Path] = ()  # photos or saved people that the result should take after
    regions: Mapping[str, float] | Sequence[tuple[str, float]] = ()  # amounts, from 0 to 2
    map: str | Path | None = None  # a painted picture from `unwrap`
    hair_colour: str | Path | None = None  # to de-age toward: one of PIGMENTS, or a photo

    def __post_init__(self) -> None:
        if (self.to is None) == (self.by is None):
            raise AgetoolError("Give one of --to AGE and --by YEARS.")
        regions = {usual_spelling(name): amount for name, amount in dict(self.regions).items()}
        if unknown := next((name for name in regions if name not in REGIONS), None):
            raise AgetoolError(
                f"--region cannot be {unknown}. Did you mean {nearest(unknown, REGIONS)}? "
                f"Choose {', '.join(REGIONS)}."
            )
        limits = {
            **{f"--region {name}": (amount, 0, MAX_STRENGTH) for name, amount in regions.items()},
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
        if isinstance(self.hair, str):
            if (word := usual_spelling(self.hair)) not in HAIR_WORDS:
                raise AgetoolError(
                    f"--hair cannot be {self.hair}. Choose {', '.join(HAIR_WORDS)}, or from 0 to 1."
                )
            self._set("hair", HAIR_SHARES.get(word, word))
        guides = [self.like] if isinstance(self.like, str | Path) else self.like
        if len(guides) > MAX_GUIDES:
            raise AgetoolError(f"--like takes up to {MAX_GUIDES} files. Give fewer.")
        self._set("like", tuple(map(_absolute, guides)))
        self._set("map", self.map and _absolute(self.map))
        self._set("hair_colour", self.hair_colour and _colour_or_photo(self.hair_colour))
        amounts = ((name, float(regions.get(name, 1))) for name in REGIONS)
        self._set("regions", tuple(pair for pair in amounts if pair[1] != 1))
        # Cached work is keyed by the text of its settings, in which 75 and 75.0 would differ.
        for name in ("to", "by", "source_age", "strength", "hair"):
            if isinstance(value := getattr(self, name), Real):
                self._set(name, float(value))

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    @property
    def files(self) -> list[Path]:
        """The files that it names."""
        photo = None if self.hair_colour in PIGMENTS else self.hair_colour
        return [Path(path) for path in (*self.like, self.map, photo) if path]

    @property
    def in_words(self) -> str:
        """The ages as text, such as "from 31 to 50"."""
        if self.to is None and not self.by and self.hair in ("auto", "keep"):
            return "no change of age is given, so it would stay as it is"
        source = "" if self.source_age is None else f"from {self.source_age:g} "
        return source + (f"by {self.by:+g} years" if self.to is None else f"to {self.to:g}")


def _absolute(path: str | Path) -> str:
    return str(Path(path).absolute())


def _colour_or_photo(given: str | Path) -> str:
    if Path(given).suffix:
        return _absolute(given)
    if (name := usual_spelling(str(given))) not in PIGMENTS:
        raise AgetoolError(
            f"The hair's colour cannot be {given}. Choose {', '.join(PIGMENTS)}, or give a photo."
            " For grey or white, set the hair itself."
        )
    return name
