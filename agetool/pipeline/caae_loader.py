"""Loading the ageing network, a conditional adversarial autoencoder (CAAE), from its file."""

import json
from pathlib import Path

import numpy as np

from agetool.ageing.caae_edit import CaaeEditor
from agetool.ageing.edit import Editor
from agetool.ageing.relief import Donors
from agetool.networks.caae_file import Facts, damaged, read_tensors
from agetool.networks.caae_runtime import OnnxCaae, TorchCaae
from agetool.networks.runtime import check_memory


def load_editor(path: Path, device: str | None = None) -> tuple[Editor, Facts]:
    """Return the network and its file's metadata. With a torch `device`, the network runs there."""
    arrays, facts = (_in_checkpoint(path), {}) if path.suffix == ".pt" else read_tensors(path)
    try:
        return _editor(arrays, facts, device), facts
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        check_memory(error)
        raise damaged(path) from error


def _editor(arrays: dict[str, np.ndarray], facts: Facts, device: str | None) -> Editor:
    """The imports are late because torch and SciPy take long to load."""
    if "paper" in facts:
        from agetool.ageing.paper_edit import PaperEditor

        return PaperEditor.of(arrays, json.loads(facts["paper"]), device or "cpu")
    if "network" not in facts:
        from agetool.ageing.fitted_edit import FittedEditor

        return FittedEditor(arrays)
    donors = Donors.of(arrays)
    if not device:
        return CaaeEditor(OnnxCaae(arrays, json.loads(facts["graphs"])), donors)
    from agetool.networks.caae import Caae

    return CaaeEditor(TorchCaae(Caae.of(arrays, json.loads(facts["network"])).to(device)), donors)


def _in_checkpoint(path: Path) -> dict[str, np.ndarray]:
    """Return the version 1 weights in a checkpoint of the stage that refined them.

    It holds each trained tensor as its start, and a change in units of a fifth of its deviation.
    """
    import torch

    try:
        state = torch.load(path, map_location="cpu", weights_only=True)["network"]
        tensors = {key.removeprefix("0."): value for key, value in state.items()}
        for key in [key for key in tensors if key.endswith(".0.start")]:
            name, start = key.split(".")[1], tensors[key]
            tensors[name] = start + 0.2 * start.std() * tensors[f"parametrizations.{name}.original"]
    except Exception as error:  # torch documents no narrower type for a damaged file
        raise damaged(path) from error
    return {name: tensor.contiguous().numpy() for name, tensor in tensors.items()}
