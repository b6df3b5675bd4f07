"""The face embedding, and the offset and weight networks that sit on it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from agetool.networks.blocks import Trunk, from_bytes
from agetool.networks.specs import EMBEDDING


class EmbeddingNetwork(nn.Module):
    """The face recognition network, for crops that are framed as `EMBEDDING`."""

    def __init__(self, widths: Sequence[int], depths: Sequence[int], length: int) -> None:
        super().__init__()
        self.trunk = Trunk(widths, depths)
        side = EMBEDDING.pixels // 2 ** len(widths)
        self.project = nn.Sequential(
            nn.Flatten(), nn.Linear(widths[-1] * side**2, length, False), nn.BatchNorm1d(length)
        )

    def forward(self, crops: Tensor) -> Tensor:
        """Take (batch, 64, 64, 3) uint8 RGB crops to (batch, length) embeddings.

        A clear face's has a norm near 1, and a hidden face's has less.
        """
        vectors = self.project(self.trunk(from_bytes(crops))[-1])
        return vectors * 0.7 / vectors.shape[1] ** 0.5


def _layers(length: int, hidden: int) -> nn.Sequential:
    last = nn.Linear(hidden, length)
    nn.init.zeros_(last.weight), nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(length, hidden), nn.ReLU(), nn.Dropout(0.2), last)


class MatcherNetwork(nn.Module):
    """Guo's offset and weight networks, which adjust embeddings before they are compared.

    The offset corrects for a turned head, and the weights turn down unreliable components. Both
    start by changing nothing. Either can be left out, as in the paper's ablation.
    """

    cohort: Tensor  # (faces, length): unit embeddings of unrelated people

    # A face's commonness is DISCOUNT times the amount by which its mean cosine to the NEAREST
    # share of the cohort is over USUAL.
    NEAREST, USUAL, DISCOUNT = 0.005, 0.35, 0.7

    def __init__(
        self, cohort: Tensor, hidden: int, offset: bool = True, weight: bool = True
    ) -> None:
        super().__init__()
        self.register_buffer("cohort", normalize(cohort))
        self.offset = _layers(cohort.shape[1], hidden) if offset else None
        self.weight = _layers(cohort.shape[1], hidden) if weight else None

    def forward(self, vectors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the vectors with their offsets added, their weights in 0..1, and their commonness.

        The embedding tells some groups, and blurred faces, apart less well. Taking a face's
        similarity to the cohort off its scores lets one threshold serve for all.
        """
        scale = vectors.shape[1] ** 0.5
        features = vectors * scale
        moved = vectors + self.offset(features) / scale if self.offset else vectors
        weights = self.weight(features).sigmoid() if self.weight else torch.ones_like(vectors)
        nearest = (normalize(vectors) @ self.cohort.T).topk(
            int(self.NEAREST * len(self.cohort)) + 1
        )
        return moved, weights, self.DISCOUNT * (nearest.values.mean(1, keepdim=True) - self.USUAL)
