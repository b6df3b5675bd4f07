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
    """Every network that a job needs, loaded on its device. Make one and pass it to each job.

    `gpu` is the torch device of the ageing network, or None on a CPU. `device` describes where the
    networks run, and `notes` holds warnings about the weights; both are for the user.
    """

    def __init__(
        self,
        weights: str | Path | None = None,
        detector: str | Path | None = None,
        device: str = "auto",
        batch_size: int = 8,
        recogniser: str | Path | None = None,
        estimator: str | Path | None = None,
    ) -> None:
        """`weights` is `open`, or a file or folder of replacements for the built-in models."""
        if batch_size < 1:
            raise AgetoolError(f"--batch-size cannot be {batch_size}. Choose 1 or more.")
        self.gpu, small_device = (gpu := gpu_for(device)), onnx_device(device, gpu)
        mixed = "cuda for the CAAE, cpu for the rest"
        self.device = mixed if gpu and small_device != gpu else small_device
        self.batch_size = batch_size
        self._arguments = weights, detector, device, batch_size, recogniser, estimator
        self._weights = Weights.of(weights)
        self._files = files = chosen_files(self._weights, detector, recogniser, estimator)
        self.notes = self._weights.notes(files)
        self._small_device = small_device
        self.detector_name = origin_of("detector", files["detector"]) or str(files["detector"])
        mesh, orientation, self.estimator, self.parser = (
            Network(model, files[model], small_device)
            for model in ("mesh", "orientation", "estimator", "parser")
        )
        hair = Network("hair", files["hair"])  # tiny, and of any size, so it stays on the CPU
        self.ageing_model = AgeingModel(
            load_editor(files["caae"], gpu)[0], self.parser, self.estimator, hair, batch_size
        )
        self.face_models = FaceModels(
            Detector(files["detector"], small_device),
            mesh,
            orientation,
            self._recogniser(small_device),
        )

    def _recogniser(self, device: str) -> Recogniser:
        path, matcher = self._files["embedding"], self._files["matcher"]
        if path != self._weights["embedding"]:
            return InsightFaceRecogniser(ArcFace(path, device))
        network = Network("matcher", matcher, device)
        # A matcher is valid only for the embedding network that it was trained with.
        is_paired = network.facts.get("embedding") == file_digest(path)
        return BuiltInRecogniser(Network("embedding", path, device), network if is_paired else None)

    @property
    def has_own_estimator(self) -> bool:
        return self._files["estimator"] != built_in("estimator")

    @cached_property
    def floor_estimator(self) -> Network:
        """The built-in estimator. The age floor always uses it, so that no other can bypass it."""
        if not self.has_own_estimator:
            return self.estimator
        return Network("estimator", built_in("estimator"), self._small_device)

    @cached_property
    def choices(self) -> dict[str, str | None]:
        """The models that are not the defaults: a user's own by digest, and others by file name.

        Upgrading agetool changes none of these values.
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
    def detection_digest(self) -> str:
        """A digest of the models that locate faces: detector, mesh and orientation."""
        return " ".join(
            file_digest(self._files[m]) or "" for m in ("detector", "mesh", "orientation")
        )

    @cached_property
    def recognition_digest(self) -> str:
        """A digest of the models that a folder's scan uses."""
        others = (file_digest(self._files[m]) or "" for m in ("embedding", "matcher", "estimator"))
        return " ".join([self.detection_digest, *others])

    @property
    def digest(self) -> str:
        """Changes with anything here that could change a result, if only by rounding."""
        return f"{self.weights_digest} {self.device} {self.batch_size}"

    def __getstate__(self) -> dict:
        """Pickle only the choice of models. The worker that receives it calls `load`."""
        return {"_arguments": self._arguments, "weights_digest": self.weights_digest}

    def load(self) -> None:
        """Load the networks after unpickling, once for each process. Otherwise do nothing."""
        if "ageing_model" not in vars(self):
            if (loaded := _loaded(*self._arguments)).weights_digest != self.weights_digest:
                raise AgetoolError("A worker has other models. Install the same ones everywhere.")
            vars(self).update(vars(loaded))


_loaded = lru_cache(1)(Models)
