"""Reading and writing a CAAE's safetensors file, which also holds its model card."""

import hashlib
import json
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from agetool.errors import AgetoolError
from agetool.files import staged
from agetool.networks.store import check_stamp, stamp

Facts = dict[str, str]
HALVED_FROM = 20_000  # values


def _checksum(tensors: dict[str, Tensor]) -> str:
    return hashlib.sha256(save(tensors)).hexdigest()


def write_tensors(path: Path, tensors: dict[str, Tensor], facts: Facts) -> None:
    stored = {
        name: (t.half() if t.numel() > HALVED_FROM and t.is_floating_point() else t).contiguous()
        for name, t in tensors.items()
    }
    data = save(stored, facts | stamp("caae") | {"checksum": _checksum(stored)})
    # The library writes metadata in a random order, and one seed should give one file.
    end = 8 + int.from_bytes(data[:8], "little")
    header = json.dumps(json.loads(data[8:end]), sort_keys=True).encode()
    header += b" " * (-len(header) % 8)
    with staged(path) as draft:
        draft.write_bytes(len(header).to_bytes(8, "little") + header + data[end:])


def read_tensors(path: Path) -> tuple[dict[str, Tensor], Facts]:
    try:
        with safe_open(path, "pt") as stored:
            facts = stored.metadata() or {}
            check_stamp(facts, "caae", path)
            tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
    except (OSError, SafetensorError) as error:
        raise damaged(path) from error
    if "checksum" in facts and facts["checksum"] != _checksum(tensors):
        raise damaged(path)
    return tensors, facts


def damaged(path: Path) -> AgetoolError:
    return AgetoolError(
        f"{path} is missing or is not a whole weights file. "
        "Use the caae.safetensors that `agetool train caae` writes."
    )
