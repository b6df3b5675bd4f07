"""The models that a job runs, loaded once and owned by the caller."""

import hashlib
from functools import cached_property, lru_cache
from pathlib import Path

from agetool.ageing.model import AgeingModel
from agetool.errors import AgetoolError
from agetool.faces.arcface import ArcFace
from agetool.faces.detect import Detector
from agetool.faces.recognise import BuiltInRecogniser, InsightFaceRecogniser, Recogniser
from agetool.files import file_digest
from agetool.networks.devices import gpu_for
from agetool.networks.runtime import Network, onnx_device
from agetool.networks.weight_files import Weights, built_in, chosen_files, fetched, origin_of
from agetool.pipeline.caae_loader import load_editor
from agetool.tracking.tracker import FaceModels


class Models:
    def __init__(
        self,
        weights: str | Path | None = None,
        detector: str | Path | None = None,
        device: str = "auto",
        batch_size: int = 8,
        recogniser: str | Path | None = None,
        estimator: str | Path | None = None,
    ) -> None:
        """`weights` is `open`, or a file or a folder of stand-ins for the built-in models."""
        if batch_size < 1:
            raise AgetoolError(f"--batch-size cannot be {batch_size}. Choose 1 or more.")
        self.gpu, small = (gpu := gpu_for(device)), onnx_device(device, gpu)
        mixed = "cuda for the CAAE, cpu for the rest"
        self.device = mixed if gpu and small != gpu else small
        self.batch_size = batch_size
        self._arguments = weights, detector, device, batch_size, recogniser, estimator
        self._weights = Weights.of(weights)
        self._files = files = chosen_files(self._weights, detector, recogniser, estimator)
        self.notes = self._weights.notes(files)
        self._small_device = small
        self.detector_name = origin_of("detector", files["detector"]) or str(files["detector"])
        mesh, orientation, self.estimator, self.parser = (
            Network(model, files[model], small)
            for model in ("mesh", "orientation", "estimator", "parser")
        )
        self.ageing_model = AgeingModel(
            load_editor(files["caae"], gpu)[0], self.parser, self.estimator, batch_size
        )
        self.face_models = FaceModels(
            Detector(files["detector"], small), mesh, orientation, self._recogniser(small)
        )

    def _recogniser(self, device: str) -> Recogniser:
        path, matcher = self._files["embedding"], self._files["matcher"]
        if path != self._weights["embedding"]:
            return InsightFaceRecogniser(ArcFace(path, device))
        network = Network("matcher", matcher, device)
        # A matcher knows only the embedding that it was trained on.
        fits = network.facts.get("embedding") == file_digest(path)
        return BuiltInRecogniser(Network("embedding", path, device), network if fits else None)

    @property
    def has_own_estimator(self) -> bool:
        return self._files["estimator"] != built_in("estimator")

    @cached_property
    def floor_estimator(self) -> Network:
        """The floor of 18 goes by the built-in estimator, or another could be used to lift it."""
        if not self.has_own_estimator:
            return self.estimator
        return Network("estimator", built_in("estimator"), self._small_device)

    @cached_property
    def choices(self) -> dict[str, str | None]:
        """The user's own models by their digests, and any other that is not the default by name.

        An upgrade changes none of these.
        """
        return {
            model: path.name if origin_of(model, path) else file_digest(path)
            for model, path in self._files.items()
            if path not in (built_in(model), fetched(model))
        }

    @cached_property
    def weights_digest(self) -> str:
        files = b"".join(path.read_bytes() for path in self._files.values())
        return hashlib.sha256(files).hexdigest()

    @cached_property
    def finders_digest(self) -> str:
        """Changes with what decides where faces are."""
        return " ".join(
            file_digest(self._files[m]) or "" for m in ("detector", "mesh", "orientation")
        )

    @property
    def digest(self) -> str:
        """Changes with anything here that could change a result, if only by rounding."""
        return f"{self.weights_digest} {self.device} {self.batch_size}"

    def __getstate__(self) -> dict:
        """A worker is sent only the choice of models, and calls `load`."""
        return {"_arguments": self._arguments, "weights_digest": self.weights_digest}

    def load(self) -> None:
        if "ageing_model" not in vars(self):
            if (loaded := _loaded(*self._arguments)).weights_digest != self.weights_digest:
                raise AgetoolError("A worker has other models. Install the same ones everywhere.")
            vars(self).update(vars(loaded))


_loaded = lru_cache(1)(Models)
