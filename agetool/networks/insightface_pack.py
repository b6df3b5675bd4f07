"""InsightFace's own detector, which is downloaded only when asked for."""

import os
import tempfile
import urllib.request
import zipfile
import zlib
from http.client import HTTPException
from pathlib import Path

from agetool.errors import AgetoolError
from agetool.files import staged
from agetool.networks.store import built_in, chosen
from agetool.progress import Progress, silent

URL = "https://github.com/deepinsight/insightface/releases/download/model-zoo/buffalo_sc.zip"
TERMS = (
    "InsightFace's pretrained models are for non-commercial research only. "
    "See https://github.com/deepinsight/insightface#license"
)
BUILT_IN = "built-in"
LARGEST = 2**30  # bytes; InsightFace's largest pack is about a third of this


def fetched_detector() -> Path:
    home = Path(os.environ.get("AGETOOL_HOME") or Path.home() / ".agetool")
    return home / "insightface" / "detector.onnx"


def chosen_detector(detector: str | Path | None, weights: str | Path | None) -> tuple[str, Path]:
    """Return a name for the detector to use, and its file."""
    if str(detector) == BUILT_IN:
        return BUILT_IN, built_in("detector")
    path = Path(detector) if detector else chosen("detector", weights)
    if path != built_in("detector"):
        return str(path), path
    if fetched_detector().exists():
        return "InsightFace's (non-commercial)", fetched_detector()
    return BUILT_IN, path


def fetch_pack(url: str = URL, progress: Progress = silent) -> Path:
    """Download a pack, and install its detector once that is seen to load."""
    from agetool.faces.detect import Detector

    with staged(fetched_detector()) as draft, tempfile.TemporaryFile(dir=draft.parent) as archive:
        try:
            with urllib.request.urlopen(url, timeout=60) as response:
                total = int(response.headers.get("Content-Length", 0)) or None
                while archive.tell() < LARGEST and (chunk := response.read(2**18)):
                    archive.write(chunk)
                    progress("Downloading", archive.tell(), total)
        except (OSError, ValueError, HTTPException) as error:
            raise AgetoolError(
                f"Cannot download {url}: {error}. Check the connection, or get the pack "
                "elsewhere and give its detector to --detector."
            ) from error
        try:
            with zipfile.ZipFile(archive) as pack:
                (member,) = (
                    entry
                    for entry in pack.infolist()
                    if Path(entry.filename).match("det_*.onnx") and entry.file_size < LARGEST
                )
                draft.write_bytes(pack.read(member))
            Detector(draft, "cpu")
        except (zipfile.BadZipFile, zlib.error, ValueError, AgetoolError) as error:
            raise AgetoolError(
                f"{url} is not a whole pack with one SCRFD detector. Try again, or check --url."
            ) from error
    return fetched_detector()
