"""Recipes: the TOML files that say what a model is trained on, and for how long."""

import json
import math
import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from agetool.errors import AgetoolError, nearest
from agetool.files import shipped

MAX_CHARACTERS = 2**20  # of a recipe's file
MAX_DEPTH = 8  # recipes that are based on one another
# These are checked by hand because training must run on GPU servers that have no pydantic.
RANGES = {
    "steps": (int, 0, 10**9),
    "batch_size": (int, 2, 10**5),
    "seed": (int, 0, 2**63 - 1),
    "learning_rate": (int | float, 1e-12, 1e12),
    "minutes": (int | float, 1e-6, math.inf),
}
CHOICES = {
    "method": ("own", "paper"),
    "schedule": ("falling", "constant"),
    "precision": ("auto", "float32", "bfloat16", "float16"),
}


def built_in_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped("train/recipes").glob("*.toml"))}


@dataclass(frozen=True)
class Recipe:
    """The settings of one run. A checkpoint stores them, and resumes only with the same."""

    steps: int
    packs: dict[str, float] = field(default_factory=dict)  # each one's share of the pictures drawn
    batch_size: int = 32
    learning_rate: float = 0.004
    network: dict[str, Any] = field(default_factory=dict)  # arguments of the model's network
    options: dict[str, Any] = field(default_factory=dict)  # what only this model needs
    seed: int = 0
    minutes: float = math.inf  # a time budget, which may end the run before its steps do
    method: str = "own"  # or "paper", for the network as published
    schedule: str = "falling"  # of the learning rate
    precision: str = "auto"

    def __post_init__(self) -> None:
        for name, (kind, lowest, highest) in RANGES.items():
            if not isinstance(value := getattr(self, name), kind) or not lowest <= value <= highest:
                raise ValueError(f"{name} cannot be {value!r}; give {lowest:g} to {highest:g}")
        for name, choices in CHOICES.items():
            if (word := getattr(self, name)) not in choices:
                raise ValueError(f"{name} cannot be {word!r}; choose from {', '.join(choices)}")
        if not all(isinstance(table, dict) for table in (self.packs, self.network, self.options)):
            raise ValueError("packs, network and options are tables")
        if not all(isinstance(s, int | float) and 0 < s < math.inf for s in self.packs.values()):
            raise ValueError("[packs] needs a share above 0 for each pack")

    @classmethod
    def read(cls, name: str | Path, settings: Sequence[str] = (), base: str = "") -> Recipe:
        """Read the built-in recipe of this name, or else the file.

        Each setting is a line of TOML, such as `network.by_race = false`, that overrides that key.
        A file that describes no network is based on the recipe `base`.
        """
        try:
            table = _table(name)
            table.setdefault("based_on", "" if "network" in table else base)
            for _ in range(MAX_DEPTH):
                if base := table.pop("based_on", ""):
                    table = _merged(_table(base), table)
            for setting in settings:
                table = _merged(table, tomllib.loads(setting))
            keys = [key.name for key in fields(cls)]
            inner = [f"{t}.{key}" for t in ("network", "options") for key in table.get(t, ())]
            if unknown := next((key for key in table if key not in keys), None):
                raise ValueError(
                    f"it has no key {unknown!r}; the nearest is {nearest(unknown, keys + inner)}"
                )
            return cls(**table)
        except (OSError, ValueError, TypeError, RecursionError) as error:
            raise AgetoolError(
                f"Cannot read the recipe {' '.join(map(str, [name, *settings]))}: {error}. "
                f"Name or copy a built-in one: {', '.join(built_in_recipes())}."
            ) from error

    def text(self) -> str:
        """Return the recipe as TOML, with a dotted key on each line."""
        return "".join(
            _lines(asdict(self) | {"minutes": {} if self.minutes == math.inf else self.minutes})
        )

    def changed(self, **values: float | None) -> Recipe:
        """Return a copy with those of `values` that are not None."""
        try:
            return replace(self, **{k: v for k, v in values.items() if v is not None})  # type: ignore[arg-type]
        except ValueError as error:
            raise AgetoolError(f"{error}.") from error


def _table(name: str | Path) -> dict[str, Any]:
    with built_in_recipes().get(str(name).lower(), Path(name)).open(encoding="utf-8-sig") as file:
        if len(text := file.read(MAX_CHARACTERS)) == MAX_CHARACTERS:
            raise ValueError("it is over 1 MB")
    return tomllib.loads(text)


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Tables are merged key by key, except for the one that lists packs."""
    return base | {
        key: _merged(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict) and key != "packs"
        else value
        for key, value in changes.items()
    }


def _lines(table: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in table.items():
        name = prefix + (key if re.fullmatch(r"[\w-]+", key, re.ASCII) else json.dumps(key))
        if isinstance(value, dict):
            yield from _lines(value, f"{name}.")
        else:
            yield f"{name} = {json.dumps(value, default=str)}\n"
