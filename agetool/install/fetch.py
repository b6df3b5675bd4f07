"""InsightFace's own detector and recognition model, which are downloaded only when asked for."""

import tempfile
import urllib.request
import zipfile
import zlib
from contextlib import ExitStack
from http.client import HTTPException
from pathlib import Path
from typing import IO

from agetool.errors import AgetoolError
from agetool.files import atomic_write
from agetool.networks.weight_files import fetched
from agetool.progress import Progress, silent

URL = "https://github.com/deepinsight/insightface/releases/download/model-zoo/buffalo_sc.zip"
TERMS = (
    "InsightFace's pretrained models are for non-commercial research only. "
    "See https://github.com/deepinsight/insightface#license"
)
MAX_BYTES = 2**30  # bytes; InsightFace's largest pack is about a third of this
# The file names of each model in a pack.
MEMBER_PATTERNS = {"detector": ("det_*.onnx",), "embedding": ("w600k_*.onnx", "glintr*.onnx")}


def download(url: str, file: IO[bytes], remedy: str, progress: Progress) -> None:
    """`remedy` says what to do with a copy from elsewhere."""
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            total = int(response.headers.get("Content-Length", 0)) or None
            while file.tell() < MAX_BYTES and (chunk := response.read(2**18)):
                file.write(chunk)
                progress("Downloading", file.tell(), total)
    except (OSError, ValueError, HTTPException) as error:
        raise AgetoolError(
            f"Cannot download {url}: {error}. Check the connection, or get it elsewhere "
            f"and {remedy}."
        ) from error


def fetch_pack(url: str = URL, progress: Progress = silent) -> list[Path]:
    """Download a zip of models, install them if they load, and return their paths."""
    from agetool.faces.arcface import ArcFace
    from agetool.faces.detect import Detector

    with ExitStack() as stack:
        drafts = {"detector": stack.enter_context(atomic_write(fetched("detector")))}
        archive = stack.enter_context(tempfile.TemporaryFile(dir=drafts["detector"].parent))
        download(url, archive, "give its detector to --detector", progress)
        try:
            with zipfile.ZipFile(archive) as pack:
                members = {model: _members(pack, model) for model in MEMBER_PATTERNS}
                if members["embedding"]:
                    drafts["embedding"] = stack.enter_context(atomic_write(fetched("embedding")))
                for model, draft in drafts.items():
                    (member,) = members[model]
                    draft.write_bytes(pack.read(member))
                    (Detector if model == "detector" else ArcFace)(draft, "cpu")
        except (zipfile.BadZipFile, zlib.error, ValueError, AgetoolError) as error:
            raise AgetoolError(
                f"{url} is not a whole pack with one SCRFD detector. Try again, or check --url."
            ) from error
    return [fetched(model) for model in drafts]


def _members(pack: zipfile.ZipFile, model: str) -> list[zipfile.ZipInfo]:
    return [
        entry
        for entry in pack.infolist()
        if any(map(Path(entry.filename).match, MEMBER_PATTERNS[model]))
        and entry.file_size < MAX_BYTES
    ]
