"""The data of one run, and the digests by which checkpoints and weights identify it."""

import base64
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from agetool.files import file_digest
from agetool.networks.runtime import Network
from agetool.networks.weight_files import (
    OPEN_CAAE,
    Weights,
    built_in,
    built_in_estimator,
    origin_of,
)
from agetool.progress import Progress, silent
from agetool.training.data.packs import Pack
from agetool.training.engine.recipe import Recipe

UNLISTED = "?"  # in a list of pictures' digests: others were trained on too
# These tokens stand for the shipped models in `digest`, so that a checkpoint still resumes after an
# upgrade. They are the digests that version 1 checkpoints were first written with.
SHIPPED_TOKENS = {
    "detector": "69a6de224fddcf900324d3867931a42a2c9a984492b56f593ff3838c7e88dd07",
    "mesh": "13f1cd7062df5b0cde769d4ddda0c35e6204281ac5258cd34970464b0b3b0d6d",
    "estimator": "2b92188d893f238d290a83b0cde9c81e8b89144ba7734f7cdd3269545f2d196b",
    "parser": "2af5a028ee767ef2f9781e6453b908fd33ad0b7eda28441389f00740abb2ab19",
    "embedding": "1bd5e4d6a497179bdc76707e850f6e9cbdadd68e8cac38cffae1f304630c5922",
    "matcher": "5db1cea8158ebd5a3da51ba3404cf7bb249eee486ca41812e8d2d78f9803c312",
    "caae": "a6a9c82781345ba37fe193d641342c7dc7aea60d2feea0bd0d9e585464c198f0",
}
OPEN_CAAE_TOKEN = "41e442a398488c3e80267ea0610ea53da53fd046cb7e0f85fa92001c5b4bc9f9"


@dataclass(frozen=True)
class TrainingData:
    """The packs that a run trains on, and the other files and models that it may read."""

    packs: dict[Pack, float]  # and each one's share of the pictures drawn
    folder: Path  # of any other file that the recipe names
    weights: Weights = field(default_factory=Weights)  # whose small networks label the faces
    init: bool = False  # whether to fine-tune the model of `weights`
    deadline: float = float("inf")  # the monotonic time by which to stop unwrapping faces
    progress: Progress = silent

    @cached_property
    def backgrounds(self) -> Pack:
        return Pack.read(self.folder / "backgrounds.npz")

    def file(self, model: str) -> Path:
        return self.weights[model]

    def network(self, model: str) -> Network:
        return Network(model, self.file(model))

    @cached_property
    def seen(self) -> set[bytes]:
        """The short digests of the pictures that may be trained on."""
        return {
            p.short_digest(row) for p in self.packs for row in np.flatnonzero(~p.held_out).tolist()
        }

    def caae_facts(self, earlier: Mapping[str, str] | None = None) -> dict[str, str]:
        """Return a CAAE's metadata for `evaluate`: the pictures seen, and their labellers.

        `earlier` is the metadata of the weights that the run starts from.
        """
        facts = {"seen": digests_as_text(self.seen), "estimators": lineage(self.file("estimator"))}
        if earlier is None:
            return facts
        before = {
            "seen": earlier.get("seen", UNLISTED),
            "estimators": " ".join(labellers_of(earlier)),
        }
        return {key: " ".join(sorted({*f"{facts[key]} {before[key]}".split()})) for key in facts}

    def labelling_note(self) -> str:
        """Say, for the model card, which estimator and parser labelled the faces."""
        names = (
            f"{'the built-in' if self.file(model) == built_in(model) else 'your own'} {model}"
            for model in ("estimator", "parser")
        )
        return f"Faces are read by {' and '.join(names)}, whose labels are model-labelled."

    def digest(self, recipe: Recipe) -> str:
        """Return a hash of the pictures, their labels, and every other file that a run may read."""
        parts = [array for p in self.packs for array in (p.ages, p.sexes, p.races, p.held_out)]
        pictures = b"".join([*sorted(self.seen), *(part.tobytes() for part in parts)])
        names = (name for name in recipe.options.values() if isinstance(name, str))
        digests = [self._model_digest(model) for model in SHIPPED_TOKENS]
        others = repr((self.init, digests + [file_digest(self.folder / name) for name in names]))
        return hashlib.sha256(pictures + others.encode()).hexdigest()

    def _model_digest(self, model: str) -> str | None:
        if not origin_of(model, path := self.file(model)):
            return file_digest(path)
        return OPEN_CAAE_TOKEN if path.name == OPEN_CAAE else SHIPPED_TOKENS[model]


def digests_as_text(digests: set[bytes]) -> str:
    return " ".join(base64.b64encode(digest).decode() for digest in sorted(digests))


def digests_in(text: str) -> set[bytes]:
    return set(map(base64.b64decode, text.replace(UNLISTED, "").split()))


def lineage(estimator: Path) -> str:
    """Return the digest of the estimator whose features this one uses, which may be itself."""
    return Network("estimator", estimator).facts.get("features") or file_digest(estimator) or ""


def labellers_of(facts: Mapping[str, str]) -> list[str]:
    """Return the `lineage` of each estimator that labelled a CAAE's faces; by default the DSSAE."""
    return (facts.get("estimators") or lineage(built_in_estimator("dssae"))).split()
