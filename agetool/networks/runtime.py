"""Running the small networks in ONNX Runtime, and splitting a batch when memory runs out."""

import os
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from agetool.errors import AgetoolError, is_lack_of_memory
from agetool.networks.devices import CUDA, ONNX_REMEDY
from agetool.networks.weight_files import built_in, check_stamp

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when the library loads
import onnxruntime

CPU = "CPUExecutionProvider"
# Classifiers tolerate float16. Landmarks, and embeddings that meet a threshold, do not.
HALF_IS_SAFE = ("parser", "estimator")
MAX_SESSIONS = 16  # input shapes for which a network keeps a session


def onnx_fault() -> str | None:
    """Say why ONNX Runtime cannot use a CUDA that torch can, whose libraries it borrows."""
    if CUDA not in onnxruntime.get_available_providers():
        return f"this ONNX Runtime is built without it. {ONNX_REMEDY}"
    try:  # where its libraries are missing, it may only warn, and run on the CPU
        session = session_of(built_in("estimator").read_bytes(), "cuda")
        session.run(None, {"input": np.zeros((1, 96, 96, 3), np.uint8)})
        starts = CUDA in session.get_providers()
    except Exception:  # ONNX Runtime's errors share no narrower base
        starts = False
    remedy = "Free the GPU's memory, or install the onnxruntime-gpu for torch's CUDA version."
    return None if starts else f"ONNX Runtime cannot start it. {remedy}"


def onnx_device(asked: str, gpu: str | None) -> str:
    """Return "cuda" or "cpu" for ONNX Runtime. `gpu` is what `gpu_for` made of `asked`."""
    if gpu and (fault := onnx_fault()):
        if asked == "cuda":
            raise AgetoolError(f"CUDA was asked for, but {fault} Or use --device auto.")
        return "cpu"
    return gpu or "cpu"


def session_of(
    model: bytes, device: str, is_exact: bool = True, tensors: dict[str, np.ndarray] | None = None
) -> Any:
    """Make a session from bytes, so that a model cannot name other files to read.

    `tensors` are those that the model marks as stored elsewhere.
    """
    options = onnxruntime.SessionOptions()
    if tensors:
        values = list(map(onnxruntime.OrtValue.ortvalue_from_numpy, tensors.values()))
        options.add_external_initializers(list(tensors), values)
    options.log_severity_level = 4
    # These networks are too small to gain from threads, and the codecs need the other cores.
    options.intra_op_num_threads = 1
    # TF32, the default, has no more digits than float16. A fallback would be to the CPU, unasked.
    cuda = CUDA, {"cudnn_conv_algo_search": "HEURISTIC", "use_tf32": "0" if is_exact else "1"}
    providers = [cuda, CPU] if device == "cuda" else [CPU]
    return onnxruntime.InferenceSession(model, options, providers, enable_fallback=0)


class SessionsByShape:
    """Acts as one session, but keeps one for each input shape.

    On CUDA a session plans its convolutions again whenever its input changes shape.
    """

    def __init__(self, make: Callable[[], Any]) -> None:
        self._first, self._for_shape = make(), lru_cache(MAX_SESSIONS)(lambda shape: make())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._first, name)

    def run(self, outputs: Any, inputs: dict[str, np.ndarray]) -> Any:
        return self._for_shape(next(iter(inputs.values())).shape).run(outputs, inputs)


def to_float16(model: bytes) -> bytes:
    """Return the model computing in float16, with the same inputs and outputs."""
    import onnx
    from onnxruntime.transformers.float16 import convert_float_to_float16

    whole = onnx.load_from_string(model)
    return convert_float_to_float16(whole, keep_io_types=True).SerializeToString()


def open_session(path: Path, device: str, half: bool = False) -> Any:
    """Load an ONNX file, in float16 if `half`. A bad file raises `AgetoolError`."""
    try:
        model = to_float16(path.read_bytes()) if half else path.read_bytes()
        make = partial(session_of, model, device, not half)
        return SessionsByShape(make) if device == "cuda" else make()
    except OSError as error:
        raise AgetoolError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        check_memory(error)
        raise AgetoolError(f"{path} is not a whole ONNX model. Get a new copy of it.") from error


def check_memory(error: Exception) -> None:
    """Raise a clear error if this one came from a lack of memory."""
    if is_lack_of_memory(error):
        raise AgetoolError("Memory ran out. Close other programs, or use --device cpu.") from error


def run_splitting_on_oom[Result](run: Callable[..., Result], *columns: Any) -> list[Result]:
    """Return a list of `run`'s results: one for the batch, or one for each half if memory ran out.

    `columns` are `run`'s arguments, each with a row for each item. A half may be halved again.
    """
    try:
        return [run(*columns)]
    except Exception as error:
        if len(columns[0]) < 2 or not is_lack_of_memory(error):
            check_memory(error)
            raise
    middle = len(columns[0]) // 2  # out here, what the failed run held has been freed
    halves = [c[:middle] for c in columns], [c[middle:] for c in columns]
    return [result for half in halves for result in run_splitting_on_oom(run, *half)]


class Network:
    """One of agetool's own ONNX networks."""

    def __init__(self, model: str, path: Path, device: str = "cpu") -> None:
        self._session = open_session(path, device, device == "cuda" and model in HALF_IS_SAFE)
        self.facts: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        check_stamp(self.facts, model, path)

    def __call__(self, crops: np.ndarray) -> Sequence[np.ndarray]:
        """Run a batch, and return each of the model's outputs."""
        parts = run_splitting_on_oom(lambda some: self._session.run(None, {"input": some}), crops)
        return parts[0] if len(parts) == 1 else list(map(np.concatenate, zip(*parts, strict=True)))
