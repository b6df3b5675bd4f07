"""Recipes: the TOML files that say what a model is trained on, and for how long."""

import tomllib
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

from agetool.errors import AgetoolError
from agetool.training.packs import Pack


@dataclass(frozen=True)
class Recipe:
    steps: int
    batch_size: int
    learning_rate: float
    packs: dict[str, float]  # each pack's name, and its share of the pictures drawn
    network: dict[str, Any]  # arguments of the model's network
    options: dict[str, Any] = field(default_factory=dict)  # what only this model needs
    seed: int = 0

    @classmethod
    def read(cls, path: Path) -> "Recipe":
        try:
            return cls(**tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except (OSError, ValueError, TypeError) as error:
            raise AgetoolError(
                f"Cannot read the recipe {path}: {error}. Start from a copy of a built-in one."
            ) from error

    def load_packs(self, folder: Path) -> dict[Pack, float]:
        return {Pack(folder / f"{name}.npz"): share for name, share in self.packs.items()}


def built_in_recipe(model: str) -> Path:
    return Path(str(files("agetool.recipes") / f"{model}.toml"))
