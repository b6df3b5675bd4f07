"""Teaching the offset and weight networks to tell one person's pictures from other people's."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor
from torch.nn.functional import cross_entropy

from agetool.errors import AgetoolError
from agetool.faces.similarity import Embeddings, weighted_cosine
from agetool.files import file_digest
from agetool.networks.embedding import MatcherNetwork
from agetool.networks.runtime import Network
from agetool.networks.specs import EMBEDDING
from agetool.networks.weight_files import built_in
from agetool.training.data.dataset import TrainingData
from agetool.training.data.occluders import Backgrounds
from agetool.training.data.packs import Pack
from agetool.training.data.statistics import DataStatistics
from agetool.training.engine.export import export_onnx
from agetool.training.engine.recipe import Recipe
from agetool.training.engine.task import FEWEST, Task
from agetool.training.models.embedding import augmented_crop, pair_figures

SHARPNESS = 12  # of the softmax over likenesses
RESTRAINT = 3  # on the offset's length


@dataclass(frozen=True)
class MatcherOptions:
    takes: Sequence[float]  # for each take of a picture, the chance of something in front
    strangers: int  # pictures to use from a pack that names nobody
    cohort: int  # faces that the network keeps, to say how common another is
    embedding: str | None = None  # a file in the data folder


class MatcherTask(Task):
    """The embedding is fixed, so each picture's takes are embedded once, beforehand."""

    MODEL, TABLES, TAKES_PHOTOS = (
        "matcher",
        {"network": MatcherNetwork, "options": MatcherOptions},
        True,
    )
    mixes_precision = False

    @classmethod
    def check_data(cls, recipe: Recipe, data: TrainingData, statistics: DataStatistics) -> None:
        if 0 < statistics.people < FEWEST:
            raise AgetoolError(
                f"Too few people: {data.folder} shows {statistics.people}. "
                f"Give {FEWEST} or more, with a folder for each."
            )
        super().check_data(recipe, data, statistics)

    def __init__(self, recipe: Recipe, data: TrainingData) -> None:
        self.packs, options = data.packs, MatcherOptions(**recipe.options)
        path = data.folder / options.embedding if options.embedding else data.file("embedding")
        self._embedding = Network("embedding", path)
        self.facts = {"embedding": file_digest(path) or ""}
        has_backgrounds = (data.folder / "backgrounds.npz").exists()
        backgrounds = (
            Backgrounds.of(data.backgrounds)
            if has_backgrounds
            else Backgrounds.of_corners(self.packs)
        )
        rng, chances = np.random.default_rng(recipe.seed), []
        self._people: list[np.ndarray] = []  # each one's (pictures, takes, length) vectors
        for pack, share in self.packs.items():
            people = _people_in(pack, options.strangers)
            chances += [share / len(people)] * len(people)
            for rows in people:
                takes = [(row, hidden) for row in rows for hidden in options.takes]
                crops = np.stack(
                    [augmented_crop(pack, row, backgrounds, rng, h) for row, h in takes]
                )
                self._people.append(self._vectors(crops).reshape(len(rows), len(options.takes), -1))
        self._cumulative = np.cumsum(chances)
        chosen = rng.permutation(len(self._people))[: options.cohort]
        drawn = [self._people[n][rng.integers(len(self._people[n])), 0] for n in chosen]
        views = [backgrounds.view(rng, EMBEDDING.pixels) for _ in range(options.cohort // 40 + 1)]
        cohort = np.vstack([drawn, self._vectors(np.stack(views))])
        if len(drawn) < options.cohort and path == built_in("embedding"):
            # A few people are no measure of how common a face is, least of all their own.
            cohort = _built_in_cohort()
            self.notes = ["The cohort of strangers is the built-in matcher's, with its terms."]
        self.network = MatcherNetwork(torch.from_numpy(cohort), **recipe.network)

    def _vectors(self, crops: np.ndarray) -> np.ndarray:
        return (self._embedding(crops)[0] + self._embedding(crops[:, :, ::-1].copy())[0]) / 2

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Return a person's number, a bare picture of them, and another that may be hidden."""
        person = np.searchsorted(self._cumulative, rng.random() * self._cumulative[-1])
        pictures = self._people[person]
        first, second = rng.choice(len(pictures), 2, replace=len(pictures) < 2)
        take = rng.integers(first == second, pictures.shape[1])
        return np.array(person), pictures[first, 0], pictures[second, take]

    def losses(self, people: Tensor, anchors: Tensor, others: Tensor) -> dict[str, Tensor]:
        """Every other person in the batch is a negative for each anchor: many triplets at once."""
        (first, first_weights, _), (second, second_weights, _) = map(
            self.network, (anchors, others)
        )
        shared = torch.minimum(first_weights[:, None], second_weights)
        scores = SHARPNESS * weighted_cosine(first[:, None], second, shared)
        own = torch.arange(len(people), device=people.device)
        scores = scores.masked_fill((people[:, None] == people) & (own[:, None] != own), -100)
        moves = torch.cat([first - anchors, second - others])
        return {
            "triplets": (cross_entropy(scores, own) + cross_entropy(scores.T, own)) / 2,
            "offset": RESTRAINT * moves.square().sum(1).mean(),
        }

    @torch.no_grad()
    def evaluate(self) -> dict[str, float]:
        def marks(crops: np.ndarray) -> Embeddings:
            return Embeddings(
                *(part.numpy() for part in self.network(torch.from_numpy(self._vectors(crops))))
            )

        alone = pair_figures(self.packs, lambda crops: Embeddings.plain(self._vectors(crops)))
        return pair_figures(self.packs, marks) | {
            f"{k}, embedding alone": v for k, v in alone.items()
        }

    def export(self, path: Path, facts: dict[str, str]) -> None:
        example = torch.zeros(1, self._people[0].shape[2])
        export_onnx(self.network, example, ["vector", "weight", "common"], path, facts)


def _built_in_cohort() -> np.ndarray:
    """It is the largest tensor in the file, stored with a column for each face."""
    tensors = map(numpy_helper.to_array, onnx.load(built_in("matcher")).graph.initializer)
    return max(tensors, key=np.size).T.astype(np.float32)


def _people_in(pack: Pack, strangers: int) -> list[np.ndarray]:
    """Return each person's rows. In a pack without names, each picture is a person."""
    rows = np.flatnonzero(pack.meshed & ~pack.held_out)
    if not len(rows):
        raise AgetoolError(f"The pack {pack.name} has no faces to train on. Take it out.")
    if not any(pack.people):
        return list(rows[:: max(len(rows) // strangers, 1), None])
    return [rows[pack.people[rows] == name] for name in np.unique(pack.people[rows])]
