"""Choosing the device, and running the small networks in ONNX Runtime."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from agetool.errors import AgetoolError
from agetool.networks.store import check_stamp

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when the library loads
import onnxruntime

CUDA = "CUDAExecutionProvider"
GPU_REMEDY = (
    "Run `pip uninstall -y onnxruntime onnxruntime-gpu`, then `pip install onnxruntime-gpu`."
)


def torch_device(asked: str) -> str:
    """Settle `auto`, `cpu` or `cuda` for torch."""
    import torch

    if asked not in ("auto", "cpu", "cuda"):
        raise AgetoolError(f"--device cannot be {asked}. Choose auto, cpu or cuda.")
    usable = asked != "cpu" and torch.cuda.is_available()
    if asked == "cuda" and not usable:
        raise AgetoolError(
            "CUDA was asked for, but torch finds no CUDA device. "
            "Install the NVIDIA driver and a CUDA build of torch, or use --device cpu."
        )
    return "cuda" if usable else "cpu"


def onnx_device(asked: str) -> str:
    """Settle `auto`, `cpu` or `cuda` for ONNX Runtime, which borrows torch's CUDA libraries."""
    usable = asked != "cpu" and CUDA in onnxruntime.get_available_providers()
    if asked == "cuda" and torch_device(asked) and not usable:
        raise AgetoolError(f"CUDA was asked for, but this ONNX Runtime has none. {GPU_REMEDY}")
    return torch_device(asked) if usable else "cpu"


def session_of(model: bytes, device: str) -> Any:
    """From bytes, so that a model cannot name other files to read."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # These networks are too small to share out, and the codecs need the other cores.
    options.intra_op_num_threads = 1
    providers = [CUDA, "CPUExecutionProvider"] if device == "cuda" else ["CPUExecutionProvider"]
    return onnxruntime.InferenceSession(model, options, providers)


def open_session(path: Path, device: str) -> Any:
    try:
        session = session_of(path.read_bytes(), device)
    except OSError as error:
        raise AgetoolError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise AgetoolError(f"{path} is not a whole ONNX model. Get a new copy of it.") from error
    if device == "cuda" and CUDA not in session.get_providers():
        raise AgetoolError(
            "ONNX Runtime could not start CUDA. Install the onnxruntime-gpu that matches "
            "torch's CUDA version, or use --device cpu."
        )
    return session


class Network:
    """One of agetool's own ONNX networks."""

    def __init__(self, model: str, path: Path, device: str = "cpu") -> None:
        self._session = open_session(path, device)
        self.facts: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        check_stamp(self.facts, model, path)

    def __call__(self, crops: np.ndarray) -> list[np.ndarray]:
        return self._session.run(None, {"input": crops})
