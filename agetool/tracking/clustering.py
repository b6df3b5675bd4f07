"""Merging groups of faces that are alike, whether they are a film's tracks or an archive's."""

from collections.abc import Sequence
from typing import Protocol, Self

import numpy as np

from agetool.faces.similarity import Embeddings, MeanEmbedding, similarity

UNCLEAR_PENALTY = 0.15  # taken off the similarity of a face whose clarity is 0
# Added to the threshold in each pass of merging. The strongest links come first, so that a weak one
# is judged against whole people.
PASS_MARGINS = (0.2, 0.1, 0, 0)
CANDIDATES = 16  # the groups that are nearest by plain cosine, which alone are scored in full
SLACK = 0.15  # by which such a cosine may fall short of the similarity
BLOCK = 256  # groups whose cosines are found in one product, which is many times quicker


class Group(Protocol):
    @property
    def identity(self) -> MeanEmbedding: ...

    def __add__(self, other: Self) -> Self:
        """Return the two as one. It may reuse `self`."""

    def excludes(self, other: Self) -> bool:
        """Say whether they must stay apart, however alike they are."""


def scores(face: MeanEmbedding, others: Sequence[MeanEmbedding]) -> np.ndarray:
    """Return the similarity to each of `others`, less a penalty, as unclear faces look alike."""
    if not others:
        return np.zeros(0)
    clarity = np.minimum([other.clarity for other in others], face.clarity)
    embeddings = Embeddings.of_table(np.vstack([other.embeddings.table for other in others]))
    return similarity(face.embeddings, embeddings)[0] - UNCLEAR_PENALTY * (1 - clarity)


def directions(embeddings: Embeddings) -> np.ndarray:
    """Return float32 unit vectors whose products are near the similarities, and far quicker."""
    weighted = np.multiply(embeddings.vectors, embeddings.weights, dtype=np.float32)
    return weighted / (np.linalg.norm(weighted, axis=1, keepdims=True) + 1e-9)


def clustered[Kind: Group](groups: Sequence[Kind], threshold: float) -> list[Kind]:
    """Merge each group into the most similar larger one that does not exclude it."""
    merged = list(groups)
    for margin in PASS_MARGINS if groups else ():
        merged = _pass(sorted(merged, key=lambda group: -group.identity.weight), threshold + margin)
    return merged


def _pass[Kind: Group](waiting: list[Kind], needed: float) -> list[Kind]:
    own = np.vstack([directions(group.identity.embeddings) for group in waiting])
    merged, units = list[Kind](), np.zeros_like(own)
    for start in range(0, len(waiting), BLOCK):
        known = len(merged)
        products = own[start : start + BLOCK] @ units[:known].T
        for number, earlier in enumerate(products, start):
            group = waiting[number]
            cosines = np.concatenate([earlier, units[known : len(merged)] @ own[number]])
            near = np.flatnonzero(cosines > needed - SLACK)
            if len(near) > CANDIDATES:
                near = near[np.argpartition(cosines[near], -CANDIDATES)[-CANDIDATES:]]
            similarities = scores(group.identity, [merged[n].identity for n in near])
            close = near[np.argsort(-similarities)[: (similarities >= needed).sum()]]
            best = next((n for n in close if not merged[n].excludes(group)), None)
            if best is None:
                units[len(merged)] = own[number]
                merged.append(group)
            else:
                merged[best] += group
                units[best] = directions(merged[best].identity.embeddings)
    return merged
