"""What one run learns from."""

import base64
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from agetool.files import file_digest
from agetool.networks.runtime import Network
from agetool.networks.store import FILES, built_in, chosen
from agetool.progress import Progress, silent
from agetool.training.packs import Pack
from agetool.training.recipe import Recipe

UNLISTED = "?"  # among marks: there were other pictures too


@dataclass(frozen=True)
class Data:
    packs: dict[Pack, float]  # and each one's share of the pictures drawn
    folder: Path  # of any other file that the recipe names
    weights: str | Path | None = None  # whose small networks label the faces
    init: bool = False  # whether to fine-tune the CAAE of `weights`
    deadline: float = float("inf")  # the monotonic time by which to stop unwrapping faces
    progress: Progress = silent

    @cached_property
    def backgrounds(self) -> Pack:
        return Pack.read(self.folder / "backgrounds.npz")

    def file(self, model: str) -> Path:
        return chosen(model, self.weights)

    def network(self, model: str) -> Network:
        return Network(model, self.file(model))

    @cached_property
    def seen(self) -> set[bytes]:
        """The marks of the pictures that may be trained on."""
        return {p.mark(row) for p in self.packs for row in np.flatnonzero(~p.held_out).tolist()}

    def caae_facts(self, earlier: Mapping[str, str] | None = None) -> dict[str, str]:
        """For `evaluate`: the pictures seen, and the estimators that labelled them."""
        facts = {"seen": marks_as_text(self.seen), "estimators": lineage(self.file("estimator"))}
        if earlier is None:
            return facts
        before = {
            "seen": earlier.get("seen", UNLISTED),
            "estimators": " ".join(labellers_of(earlier)),
        }
        return {key: " ".join(sorted({*f"{facts[key]} {before[key]}".split()})) for key in facts}

    def labellers(self) -> str:
        whose = (
            f"{'the built-in' if self.file(model) == built_in(model) else 'your own'} {model}"
            for model in ("estimator", "parser")
        )
        return f"Faces are read by {' and '.join(whose)}, whose labels are model-labelled."

    def digest(self, recipe: Recipe) -> str:
        """Changes with the pictures, their labels, and every other file that a run may read."""
        parts = [array for p in self.packs for array in (p.ages, p.sexes, p.races, p.held_out)]
        marks = b"".join([*sorted(self.seen), *(part.tobytes() for part in parts)])
        files = [self.file(model) for model in FILES]
        files += [self.folder / name for name in recipe.options.values() if isinstance(name, str)]
        others = repr((self.init, list(map(file_digest, files))))
        return hashlib.sha256(marks + others.encode()).hexdigest()


def marks_as_text(marks: set[bytes]) -> str:
    return " ".join(base64.b64encode(mark).decode() for mark in sorted(marks))


def marks_in(text: str) -> set[bytes]:
    return set(map(base64.b64decode, text.replace(UNLISTED, "").split()))


def lineage(estimator: Path) -> str:
    """Return the digest of the estimator whose features this one uses, which may be itself."""
    return Network("estimator", estimator).facts.get("features") or file_digest(estimator) or ""


def labellers_of(facts: Mapping[str, str]) -> list[str]:
    """Return the lineages of the estimators behind a CAAE. One that lists none had the built-in."""
    return (facts.get("estimators") or lineage(built_in("estimator"))).split()
