"""Face recognition: embedding a face with the built-in networks or with InsightFace's."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from agetool.faces.arcface import ArcFace
from agetool.faces.landmarks import Placement, turn_of
from agetool.faces.similarity import Embeddings
from agetool.imaging.geometry import ramp
from agetool.imaging.picture import Picture
from agetool.networks.runtime import Network
from agetool.networks.specs import EMBEDDING


@dataclass(frozen=True)
class Thresholds:
    """Levels of `similarity` for one recogniser, in rising order."""

    apart: float  # below this, clear views show different people
    doubt: float  # from this, they may be one person
    same: float  # and from this they are taken to be
    match: float  # for a reference photo, which is compared with many people, so needs more


class Recogniser(Protocol):
    """Embeds faces, and knows what their similarities mean."""

    thresholds: Thresholds

    def __call__(self, picture: Picture, mesh: np.ndarray) -> tuple[Embeddings, float]:
        """Return one face's embedding and its clarity. `mesh` is in frame coordinates.

        Clarity is the face's quality for recognition: 0 where it cannot be recognised, to 1.
        """


class BuiltInRecogniser:
    """agetool's embedding network, with or without the matcher's offsets and weights."""

    thresholds = Thresholds(0.22, 0.38, 0.52, 0.58)
    CLEAR_LENGTHS = 0.33, 0.58  # an embedding's length at a clarity of 0, and of 1

    def __init__(self, embedding: Network, matcher: Network | None) -> None:
        self._embedding, self._matcher = embedding, matcher

    def __call__(self, picture: Picture, mesh: np.ndarray) -> tuple[Embeddings, float]:
        crop = picture.rgb(Placement.of(mesh).crop_to_frame(EMBEDDING), (EMBEDDING.pixels,) * 2)
        vector = self._embedding(np.stack([crop, crop[:, ::-1]]))[0].mean(0, keepdims=True)
        embeddings = (
            Embeddings(*self._matcher(vector)) if self._matcher else Embeddings.plain(vector)
        )
        return embeddings, float(ramp(float(np.linalg.norm(vector)), *self.CLEAR_LENGTHS))


class InsightFaceRecogniser:
    """An ArcFace model with plain cosine similarity, as the matcher fits no other embedding."""

    thresholds = Thresholds(0.15, 0.28, 0.4, 0.45)
    CLEAR_TURNS = 85, 45  # degrees from the camera at a clarity of 0, and of 1
    CLEAR_SIZES = 16, 48  # likewise the face's size, in pixels

    def __init__(self, model: ArcFace) -> None:
        self._model = model

    def __call__(self, picture: Picture, mesh: np.ndarray) -> tuple[Embeddings, float]:
        vector = self._model(picture, mesh)[None]
        clarity = ramp(turn_of(mesh), *self.CLEAR_TURNS) * ramp(
            Placement.of(mesh).size, *self.CLEAR_SIZES
        )
        return Embeddings.plain(vector / (np.linalg.norm(vector) + 1e-9)), float(clarity)
