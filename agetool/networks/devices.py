"""Choosing where the networks run."""

import ctypes
import os
import sys

from agetool.errors import AgetoolError

CUDA = "CUDAExecutionProvider"
TORCH_REMEDY = "Install a CUDA build of torch that suits the driver (pytorch.org lists them)."
ONNX_REMEDY = (
    "Run `uv pip uninstall onnxruntime onnxruntime-gpu`, then `uv pip install onnxruntime-gpu`."
)


def has_driver() -> bool:
    """Without NVIDIA's driver there is no CUDA, and no need to wait for torch to load."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def torch_fault() -> str | None:
    """Say why torch cannot use CUDA and what to do, or return None if it can."""
    if not has_driver():
        return "no NVIDIA driver was found. Install it."
    import torch

    if not torch.version.cuda:
        return f"torch {torch.__version__} is built without it. {TORCH_REMEDY}"
    try:  # a card that this build has no code for passes `is_available`, and fails here
        (torch.ones(1, device=f"cuda:{os.environ.get('LOCAL_RANK', 0)}") + 1).item()
    except RuntimeError as error:
        return f"torch cannot start it ({str(error).splitlines()[0]}). {TORCH_REMEDY}"
    return None


def gpu_for(asked: str) -> str | None:
    """Resolve `auto`, `cpu` or `cuda`. Return torch's name for the GPU, if one is to be used."""
    if asked not in ("auto", "cpu", "cuda"):
        raise AgetoolError(f"--device cannot be {asked}. Choose auto, cpu or cuda.")
    if asked == "cpu":
        return None
    if (fault := torch_fault()) and asked == "cuda":
        raise AgetoolError(f"CUDA was asked for, but {fault} Or use --device cpu.")
    return None if fault else "cuda"
