"""Training the identity embedding on a teacher's vectors, through occluders and poor pictures."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from agetool.faces.landmarks import turn_of
from agetool.faces.similarity import Embeddings, similarity
from agetool.imaging.geometry import transform, warp
from agetool.networks.embedding import EmbeddingNetwork
from agetool.networks.specs import EMBEDDING
from agetool.training.data.augment import coloured_light, degraded, framed
from agetool.training.data.dataset import TrainingData
from agetool.training.data.occluders import Backgrounds, occlude, with_mask_or_glasses
from agetool.training.data.packs import Pack, Sampler
from agetool.training.engine.export import export_onnx
from agetool.training.engine.recipe import Recipe
from agetool.training.engine.task import Task

SIZE = (EMBEDDING.pixels, EMBEDDING.pixels)
JITTER, DEGRADATION = 0.018, 0.6  # the `amount` of `framed`, and of `degraded`
OCCLUDER_CHANCE, COLOURED_LIGHT_CHANCE = 0.16, 0.08
DOUBLE_WEIGHT_TURN = 60  # degrees at which a face is drawn twice as often as a frontal one


def augmented_crop(
    pack: Pack,
    index: int,
    backgrounds: Backgrounds,
    rng: np.random.Generator,
    occluder_chance: float,
) -> np.ndarray:
    """Return an EMBEDDING crop of uint8 RGB, as footage might show the face."""
    matrix = framed(pack.meshes[index], EMBEDDING, rng, JITTER)
    crop = warp(pack.image(index), matrix, SIZE)
    if rng.random() < occluder_chance:
        mesh = transform(np.linalg.inv(matrix), pack.meshes[index])
        crop = (
            with_mask_or_glasses(crop, mesh, rng)
            if rng.random() < 0.5
            else occlude(crop, mesh, backgrounds, rng)[0]
        )
    return degraded(
        coloured_light(crop, rng) if rng.random() < COLOURED_LIGHT_CHANCE else crop,
        rng,
        DEGRADATION,
    )


def accuracy(scores: np.ndarray, same: np.ndarray) -> tuple[float, float]:
    """Return the best balanced accuracy, 0..1, and the threshold on `scores` that gives it.

    Both arrays are (pairs,). `same` says which pairs show one person.
    """
    order = np.argsort(scores)
    true_negatives, false_negatives = (
        np.cumsum(kind[order]) / kind.sum() for kind in (~same, same)
    )
    best = int(np.argmax(true_negatives - false_negatives))
    return float(true_negatives[best] + 1 - false_negatives[best]) / 2, float(scores[order[best]])


def pair_figures(
    packs: Iterable[Pack], embed: Callable[[np.ndarray], Embeddings]
) -> dict[str, float]:
    """Return the verification accuracy on held-out pairs, for each pack that names its people."""
    figures = {}
    for pack in packs:
        rows = np.flatnonzero(pack.held_out & pack.has_mesh & (pack.people != ""))[:1500]
        if 1 < len(set(pack.people[rows])) < len(rows):
            embeddings = embed(np.stack([pack.crop(row, EMBEDDING) for row in rows.tolist()]))
            pairs = np.triu_indices(len(rows), 1)
            same = (pack.people[rows, None] == pack.people[rows])[pairs]
            right = accuracy(similarity(embeddings, embeddings)[pairs], same)[0]
            figures[f"{pack.name}: pairs right, %"] = 100 * right
    return figures


def _whitened(vectors: dict[Pack, np.ndarray]) -> dict[Pack, np.ndarray]:
    """Centre and partly whiten the vectors, whose largest axes hold sex and race, not identity."""
    seen = np.concatenate([own[pack.has_mesh & ~pack.held_out] for pack, own in vectors.items()])
    variances, axes = np.linalg.eigh(np.cov(seen.T))
    axes = axes * (variances + variances.mean()) ** -0.5
    projected = {pack: (own - seen.mean(0)) @ axes for pack, own in vectors.items()}
    return {
        pack: (own / np.linalg.norm(own, axis=1, keepdims=True)).astype(np.float32)
        for pack, own in projected.items()
    }


class EmbeddingTask(Task):
    """Trains the embedding to regress the teacher's whitened vectors from augmented crops."""

    MODEL, TABLES = "embedding", {"network": EmbeddingNetwork}

    def __init__(self, recipe: Recipe, data: TrainingData) -> None:
        self.packs = data.packs
        weights = {
            p: np.nan_to_num(1 + (turn_of(p.meshes) / DOUBLE_WEIGHT_TURN) ** 2) for p in self.packs
        }
        self.sampler = Sampler(self.packs, weights)
        self.backgrounds = Backgrounds.of(data.backgrounds)
        self.targets = _whitened({pack: pack.vectors() for pack in self.packs})
        length = next(iter(self.targets.values())).shape[1]
        self.network = EmbeddingNetwork(**recipe.network, length=length)

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        pack, index = self.sampler.draw(rng)
        return augmented_crop(pack, index, self.backgrounds, rng, OCCLUDER_CHANCE), self.targets[
            pack
        ][index]

    def losses(self, crops: Tensor, targets: Tensor) -> dict[str, Tensor]:
        # Least squares shortens the vector of a face that could be many people's.
        return {"vector": (self.network(crops) - targets).square().sum(1).mean()}

    @torch.no_grad()
    def evaluate(self) -> dict[str, float]:
        return pair_figures(
            self.packs,
            lambda crops: Embeddings.plain(self.network(torch.from_numpy(crops)).numpy()),
        )

    def export(self, path: Path, facts: dict[str, str]) -> None:
        example = torch.zeros(1, *SIZE, 3, dtype=torch.uint8)
        export_onnx(self.network, example, ["vector"], path, facts)
