"""Training the matcher, whose offsets and weights adapt embeddings to tell people apart."""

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
from agetool.training.engine.task import Task
from agetool.training.models.embedding import augmented_crop, pair_figures

LOGIT_SCALE = 12  # of the cosine similarities, in the softmax
OFFSET_WEIGHT = 3  # of the penalty on the offset's squared length
FACES_A_BACKGROUND = 40  # the cohort has one view without a face for so many faces
MIN_PEOPLE = 8  # to train on, where the data names people


@dataclass(frozen=True)
class MatcherOptions:
    """The `[options]` table of a matcher's recipe."""

    takes: Sequence[float]  # the chance of an occluder, in each augmented variant of a picture
    strangers: int  # pictures to use from a pack that names nobody
    cohort: int  # reference faces that the network stores, to normalise scores
    embedding: str | None = None  # a file in the data folder


class MatcherTask(Task):
    """Trains the matcher with a contrastive loss on pairs of one person's pictures.

    The embedding is fixed, so each picture's augmented variants are embedded once, beforehand.
    """

    MODEL, TABLES, ACCEPTS_PHOTOS = (
        "matcher",
        {"network": MatcherNetwork, "options": MatcherOptions},
        True,
    )
    mixes_precision = False

    @classmethod
    def check_data(cls, recipe: Recipe, data: TrainingData, statistics: DataStatistics) -> None:
        if 0 < statistics.people < MIN_PEOPLE:
            raise AgetoolError(
                f"Too few people: {data.folder} shows {statistics.people}. "
                f"Give {MIN_PEOPLE} or more, with a folder for each."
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
        self._people: list[np.ndarray] = []  # each one's (pictures, variants, length) vectors
        for pack, share in self.packs.items():
            people = _people_in(pack, options.strangers)
            chances += [share / len(people)] * len(people)
            for rows in people:
                variants = [(row, chance) for row in rows for chance in options.takes]
                crops = np.stack(
                    [augmented_crop(pack, row, backgrounds, rng, p) for row, p in variants]
                )
                self._people.append(self._vectors(crops).reshape(len(rows), len(options.takes), -1))
        self._cumulative = np.cumsum(chances)
        chosen = rng.permutation(len(self._people))[: options.cohort]
        drawn = [self._people[n][rng.integers(len(self._people[n])), 0] for n in chosen]
        views = [
            backgrounds.view(rng, EMBEDDING.pixels)
            for _ in range(options.cohort // FACES_A_BACKGROUND + 1)
        ]
        cohort = np.vstack([drawn, self._vectors(np.stack(views))])
        if len(drawn) < options.cohort and path == built_in("embedding"):
            # A few people are no measure of how common a face is, least of all their own.
            cohort = _built_in_cohort()
            self.notes = ["The cohort of strangers is the built-in matcher's, with its terms."]
        self.network = MatcherNetwork(torch.from_numpy(cohort), **recipe.network)

    def _vectors(self, crops: np.ndarray) -> np.ndarray:
        """Return (crops, length): the mean embedding of each crop and its mirror image."""
        return (self._embedding(crops)[0] + self._embedding(crops[:, :, ::-1].copy())[0]) / 2

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Return a person's number, a first variant's vector, and another that may be occluded."""
        person = np.searchsorted(self._cumulative, rng.random() * self._cumulative[-1])
        pictures = self._people[person]
        first, second = rng.choice(len(pictures), 2, replace=len(pictures) < 2)
        variant = rng.integers(first == second, pictures.shape[1])
        return np.array(person), pictures[first, 0], pictures[second, variant]

    def losses(self, people: Tensor, anchors: Tensor, others: Tensor) -> dict[str, Tensor]:
        """Every other person in the batch is a negative for each anchor: many triplets at once."""
        (first, first_weights, _), (second, second_weights, _) = map(
            self.network, (anchors, others)
        )
        shared = torch.minimum(first_weights[:, None], second_weights)
        scores = LOGIT_SCALE * weighted_cosine(first[:, None], second, shared)
        own = torch.arange(len(people), device=people.device)
        scores = scores.masked_fill((people[:, None] == people) & (own[:, None] != own), -100)
        offsets = torch.cat([first - anchors, second - others])
        return {
            "triplets": (cross_entropy(scores, own) + cross_entropy(scores.T, own)) / 2,
            "offset": OFFSET_WEIGHT * offsets.square().sum(1).mean(),
        }

    @torch.no_grad()
    def evaluate(self) -> dict[str, float]:
        def embed(crops: np.ndarray) -> Embeddings:
            return Embeddings(
                *(part.numpy() for part in self.network(torch.from_numpy(self._vectors(crops))))
            )

        alone = pair_figures(self.packs, lambda crops: Embeddings.plain(self._vectors(crops)))
        return pair_figures(self.packs, embed) | {
            f"{k}, embedding alone": v for k, v in alone.items()
        }

    def export(self, path: Path, facts: dict[str, str]) -> None:
        example = torch.zeros(1, self._people[0].shape[2])
        export_onnx(self.network, example, ["vector", "weight", "common"], path, facts)


def _built_in_cohort() -> np.ndarray:
    """It is the largest tensor in the file, stored with a column for each face."""
    tensors = map(numpy_helper.to_array, onnx.load(built_in("matcher")).graph.initializer)
    return max(tensors, key=np.size).T.astype(np.float32)


def _people_in(pack: Pack, unnamed: int) -> list[np.ndarray]:
    """Return each person's rows. In a pack without names, each picture is a person."""
    rows = np.flatnonzero(pack.has_mesh & ~pack.held_out)
    if not len(rows):
        raise AgetoolError(f"The pack {pack.name} has no faces to train on. Take it out.")
    if not any(pack.people):
        return list(rows[:: max(len(rows) // unnamed, 1), None])
    return [rows[pack.people[rows] == name] for name in np.unique(pack.people[rows])]
