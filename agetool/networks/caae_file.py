"""Reading and writing a CAAE's safetensors file, which also holds its model card."""

import hashlib
import json
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from agetool.errors import AgetoolError
from agetool.files import atomic_write
from agetool.networks.weight_files import check_stamp, stamp

Facts = dict[str, str]  # a file's metadata
MAX_FULL_PRECISION = 20_000  # values; a larger tensor of floats is stored as float16


def _checksum(tensors: dict[str, np.ndarray]) -> str:
    return hashlib.sha256(save(tensors)).hexdigest()


def write_tensors(path: Path, tensors: dict[str, np.ndarray], facts: Facts) -> None:
    """Write a stamped file with a checksum. The same arguments give the same bytes."""
    stored = {
        name: t.astype(
            "f2" if t.size > MAX_FULL_PRECISION and t.dtype.kind == "f" else t.dtype, "C"
        )
        for name, t in tensors.items()
    }
    data = save(stored, facts | stamp("caae") | {"checksum": _checksum(stored)})
    # The library writes metadata in a random order, and one seed should give one file.
    end = 8 + int.from_bytes(data[:8], "little")
    header = json.dumps(json.loads(data[8:end]), sort_keys=True).encode()
    header += b" " * (-len(header) % 8)
    with atomic_write(path) as temporary:
        temporary.write_bytes(len(header).to_bytes(8, "little") + header + data[end:])


def read_tensors(path: Path) -> tuple[dict[str, np.ndarray], Facts]:
    """Return a checked file's tensors, with floats as float32, and its metadata."""
    try:
        with safe_open(path, "np") as stored:
            facts = stored.metadata() or {}
            check_stamp(facts, "caae", path)
            tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
    except (OSError, SafetensorError, TypeError) as error:
        raise damaged(path) from error
    if "checksum" in facts and facts["checksum"] != _checksum(tensors):
        raise damaged(path)
    return {k: t.astype("f4") if t.dtype.kind == "f" else t for k, t in tensors.items()}, facts


def damaged(path: Path) -> AgetoolError:
    return AgetoolError(
        f"{path} is missing or is not a whole weights file. "
        "Use the caae.safetensors that `agetool train caae` writes."
    )
