"""The models that a job runs, loaded once and owned by the caller."""

from pathlib import Path

from agetool.ageing.edit import Editor
from agetool.errors import AgetoolError
from agetool.faces.detect import Detector, Search
from agetool.faces.tracker import Tracker
from agetool.networks.caae import Caae
from agetool.networks.insightface_pack import chosen_detector
from agetool.networks.runtime import Network, onnx_device, torch_device
from agetool.networks.store import chosen
from agetool.spool import Spool


class Models:
    def __init__(
        self,
        weights: str | Path | None = None,
        detector: str | Path | None = None,
        device: str = "auto",
        batch_size: int = 8,
    ) -> None:
        """`weights` is a CAAE file, or a folder whose files stand in for the built-in ones."""
        if batch_size < 1:
            raise AgetoolError(f"--batch-size cannot be {batch_size}. Choose 1 or more.")
        large, small = torch_device(device), onnx_device(device)
        self.device = large if large == small else f"{large} for the CAAE, {small} for the rest"
        self.batch_size = batch_size
        self.editor = Editor(Caae.load(chosen("caae", weights)), large)
        self.mesh, self.estimator, self.parser = (
            Network(model, chosen(model, weights), small)
            for model in ("mesh", "estimator", "parser")
        )
        self.detector_name, path = chosen_detector(detector, weights)
        self._detector = Detector(path, small)

    def tracker(self, search: Search, spool: Spool, longest_gap: int = 0) -> Tracker:
        return Tracker(self._detector, search, self.mesh, self.estimator, spool, longest_gap)
