"""How alike two faces are, by the weighted cosine of Guo's paper."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Embeddings:
    """Identity embeddings, with a row for each face."""

    vectors: np.ndarray  # (faces, length), with the matcher's offsets added
    weights: np.ndarray  # (faces, length), 0..1: how much each component counts
    # (faces, 1): how much more a face resembles unrelated people than most faces do. It is taken
    # off the face's similarities, as in cohort score normalisation.
    commonness: np.ndarray

    @classmethod
    def plain(cls, vectors: np.ndarray) -> Embeddings:
        """Return embeddings whose similarity is the plain cosine."""
        return cls(vectors, np.ones_like(vectors), np.zeros_like(vectors[:, :1]))

    @classmethod
    def of_table(cls, table: np.ndarray) -> Embeddings:
        """The inverse of `table`."""
        length = table.shape[1] // 2
        return cls(table[:, :length], table[:, length:-1], table[:, -1:])

    @cached_property
    def table(self) -> np.ndarray:
        """(faces, 2 * length + 1): the three arrays side by side, for storing and averaging."""
        return np.hstack([self.vectors, self.weights, self.commonness])

    def similarity_to(self, other: Embeddings) -> float:
        """Return the similarity of one face to another."""
        return float(similarity(self, other)[0, 0])


@dataclass(frozen=True)
class MeanEmbedding:
    """A weighted mean of one face's embeddings, in which clear frames count most. `+` merges."""

    embeddings: Embeddings  # one row
    weight: float  # a frame of clarity 1 adds about 1
    clarity: float  # of the clearest frame, 0..1

    @classmethod
    def of(cls, embeddings: Embeddings, clarity: float, frames: int = 1) -> MeanEmbedding:
        return cls(embeddings, frames * (clarity**2 + 1e-3), clarity)

    def __add__(self, other: MeanEmbedding) -> MeanEmbedding:
        share = other.weight / (self.weight + other.weight)
        embeddings = Embeddings.of_table(
            self.embeddings.table + share * (other.embeddings.table - self.embeddings.table)
        )
        return MeanEmbedding(
            embeddings, self.weight + other.weight, max(self.clarity, other.clarity)
        )

    def __sub__(self, other: MeanEmbedding) -> MeanEmbedding:
        """Take out a part that was added."""
        return self + MeanEmbedding(other.embeddings, -other.weight, self.clarity)

    def capped(self, weight: float) -> MeanEmbedding:
        """Limit the weight, so that whatever is added later counts for more."""
        return MeanEmbedding(self.embeddings, min(self.weight, weight), self.clarity)


def mean_embedding(identities: Iterable[MeanEmbedding]) -> MeanEmbedding:
    return reduce(add, identities)


def weighted_cosine(first: Any, second: Any, shared: Any) -> Any:
    """Compare arrays or tensors along their last axis. `shared` is the lesser of their weights."""
    first, second = first * shared, second * shared
    lengths = (first * first).sum(-1) * (second * second).sum(-1)
    return (first * second).sum(-1) / (lengths + 1e-12) ** 0.5


def similarity(first: Embeddings, second: Embeddings) -> np.ndarray:
    """Return (first's faces, second's faces): near 0 for unrelated faces, 1 for identical."""
    rows = zip(first.vectors, first.weights, strict=True)
    cosines = [weighted_cosine(v, second.vectors, np.minimum(w, second.weights)) for v, w in rows]
    return cosines - (first.commonness + second.commonness.T) / 2
