"""Teaching the embedding a teacher's identity vectors, through masks, hands and poor pictures."""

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
from agetool.training.data.occluders import Backgrounds, masked, occlude
from agetool.training.data.packs import Pack, Sampler
from agetool.training.engine.export import export_onnx
from agetool.training.engine.recipe import Recipe
from agetool.training.engine.task import Task

SIZE = (EMBEDDING.pixels, EMBEDDING.pixels)


def augmented_crop(
    pack: Pack, index: int, backgrounds: Backgrounds, rng: np.random.Generator, hidden: float
) -> np.ndarray:
    """Return a face as footage might show it. `hidden` is the chance of something in front."""
    matrix = framed(pack.meshes[index], EMBEDDING, rng, 0.018)
    crop = warp(pack.image(index), matrix, SIZE)
    if rng.random() < hidden:
        mesh = transform(np.linalg.inv(matrix), pack.meshes[index])
        crop = (
            masked(crop, mesh, rng)
            if rng.random() < 0.5
            else occlude(crop, mesh, backgrounds, rng)[0]
        )
    return degraded(coloured_light(crop, rng) if rng.random() < 0.08 else crop, rng, 0.6)


def accuracy(scores: np.ndarray, same: np.ndarray) -> tuple[float, float]:
    """Return the best mean of the shares of true and of false pairs told right, and its bar."""
    order = np.argsort(scores)
    refused, missed = (np.cumsum(kind[order]) / kind.sum() for kind in (~same, same))
    best = int(np.argmax(refused - missed))
    return float(refused[best] + 1 - missed[best]) / 2, float(scores[order[best]])


def pair_figures(
    packs: Iterable[Pack], mark: Callable[[np.ndarray], Embeddings]
) -> dict[str, float]:
    """Tell every held-out pair of pictures apart, where a pack names its people."""
    figures = {}
    for pack in packs:
        rows = np.flatnonzero(pack.held_out & pack.meshed & (pack.people != ""))[:1500]
        if 1 < len(set(pack.people[rows])) < len(rows):
            marks = mark(np.stack([pack.crop(row, EMBEDDING) for row in rows.tolist()]))
            pairs = np.triu_indices(len(rows), 1)
            same = (pack.people[rows, None] == pack.people[rows])[pairs]
            right = accuracy(similarity(marks, marks)[pairs], same)[0]
            figures[f"{pack.name}: pairs right, %"] = 100 * right
    return figures


def _evened(vectors: dict[Pack, np.ndarray]) -> dict[Pack, np.ndarray]:
    """Centre the vectors and weaken their largest axes, which hold sex and race, not a person."""
    seen = np.concatenate([own[pack.meshed & ~pack.held_out] for pack, own in vectors.items()])
    variances, axes = np.linalg.eigh(np.cov(seen.T))
    axes = axes * (variances + variances.mean()) ** -0.5
    turned = {pack: (own - seen.mean(0)) @ axes for pack, own in vectors.items()}
    return {
        pack: (own / np.linalg.norm(own, axis=1, keepdims=True)).astype(np.float32)
        for pack, own in turned.items()
    }


class EmbeddingTask(Task):
    MODEL, TABLES = "embedding", {"network": EmbeddingNetwork}

    def __init__(self, recipe: Recipe, data: TrainingData) -> None:
        self.packs = data.packs
        turned = {p: np.nan_to_num(1 + (turn_of(p.meshes) / 60) ** 2) for p in self.packs}
        self.sampler = Sampler(self.packs, turned)
        self.backgrounds = Backgrounds.of(data.backgrounds)
        self.targets = _evened({pack: pack.vectors() for pack in self.packs})
        length = next(iter(self.targets.values())).shape[1]
        self.network = EmbeddingNetwork(**recipe.network, length=length)

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        pack, index = self.sampler.draw(rng)
        return augmented_crop(pack, index, self.backgrounds, rng, 0.16), self.targets[pack][index]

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
