"""Recipes: the TOML files that say what a model is trained on, and for how long."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agetool.errors import AgetoolError
from agetool.files import shipped
from agetool.training.packs import Pack


@dataclass(frozen=True)
class Recipe:
    steps: int
    packs: dict[str, float]  # each pack's name, and its share of the pictures drawn
    batch_size: int = 32
    learning_rate: float = 0.004
    network: dict[str, Any] = field(default_factory=dict)  # arguments of the model's network
    options: dict[str, Any] = field(default_factory=dict)  # what only this model needs
    seed: int = 0

    def __post_init__(self) -> None:
        whole = all(isinstance(n, int) and n >= 0 for n in (self.steps, self.batch_size, self.seed))
        if not (whole and self.batch_size > 1 and self.learning_rate > 0):
            raise ValueError("steps, batch_size, learning_rate or seed is out of range")
        if min(dict(self.packs).values(), default=0) <= 0:
            raise ValueError("[packs] needs a share above 0 for each pack")

    @classmethod
    def read(cls, name: str | Path) -> "Recipe":
        """Read the built-in recipe of this name, or else the file."""
        built_in = {path.stem: path for path in shipped("train/recipes").glob("*.toml")}
        try:
            return cls(**tomllib.loads(built_in.get(str(name), Path(name)).read_text("utf-8-sig")))
        except (OSError, ValueError, TypeError) as error:
            raise AgetoolError(
                f"Cannot read the recipe {name}: {error}. "
                f"Name or copy a built-in one: {', '.join(sorted(built_in))}."
            ) from error

    def load_packs(self, folder: Path) -> dict[Pack, float]:
        return {Pack(folder / f"{name}.npz"): share for name, share in self.packs.items()}
