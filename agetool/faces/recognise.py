"""Reading who a face is, with the built-in networks or with InsightFace's."""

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
    """What a likeness means."""

    apart: float  # below this, clear views show different people
    doubt: float  # from this, they may be one person
    same: float  # and from this they are taken to be
    match: float  # a reference is one against many strangers, so it needs more


class Recogniser(Protocol):
    thresholds: Thresholds

    def __call__(self, picture: Picture, mesh: np.ndarray) -> tuple[Embeddings, float]:
        """Return one face's marks, and how clear it is, from 0 to 1."""


class BuiltInRecogniser:
    thresholds = Thresholds(0.22, 0.38, 0.52, 0.58)
    CLEAR = 0.33, 0.58  # a vector's length where it says nothing, and where it is to be trusted

    def __init__(self, embedding: Network, matcher: Network | None) -> None:
        self._embedding, self._matcher = embedding, matcher

    def __call__(self, picture: Picture, mesh: np.ndarray) -> tuple[Embeddings, float]:
        crop = picture.rgb(Placement.of(mesh).crop_to_frame(EMBEDDING), (EMBEDDING.pixels,) * 2)
        vector = self._embedding(np.stack([crop, crop[:, ::-1]]))[0].mean(0, keepdims=True)
        embeddings = (
            Embeddings(*self._matcher(vector)) if self._matcher else Embeddings.plain(vector)
        )
        return embeddings, float(ramp(float(np.linalg.norm(vector)), *self.CLEAR))


class InsightFaceRecogniser:
    """The offset and weight networks know only the built-in embedding: this is a plain cosine."""

    thresholds = Thresholds(0.15, 0.28, 0.4, 0.45)

    def __init__(self, model: ArcFace) -> None:
        self._model = model

    def __call__(self, picture: Picture, mesh: np.ndarray) -> tuple[Embeddings, float]:
        vector = self._model(picture, mesh)[None]
        clarity = ramp(turn_of(mesh), 85, 45) * ramp(Placement.of(mesh).size, 16, 48)
        return Embeddings.plain(vector / (np.linalg.norm(vector) + 1e-9)), float(clarity)
