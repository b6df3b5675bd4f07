"""The pretrained vision models that training builds on. Each is fetched only when asked."""

from pathlib import Path

from agetool.errors import AgetoolError
from agetool.files import atomic_write, file_digest, home
from agetool.install.fetch import download
from agetool.progress import Progress, silent

HUB = "https://huggingface.co"
TERMS = (
    "DINOv2 (88 MB) is under the Apache 2.0 licence. VGG-16 (553 MB) is under the BSD licence, and "
    "was trained on ImageNet, whose pictures are for non-commercial use."
)
SOURCES = {  # by the name that recipes use: its repository on the hub, and its SHA-256
    "dinov2-small.safetensors": (
        "facebook/dinov2-small",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    ),
    "vgg16.safetensors": (
        "timm/vgg16.tv_in1k",
        "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8",
    ),
}


def fetch_pretrained(hub: str = HUB, progress: Progress = silent) -> list[Path]:
    """Download any that is not there yet, and return their paths."""
    paths = [home() / "pretrained" / name for name in SOURCES]
    for path, (repository, digest) in zip(paths, SOURCES.values(), strict=True):
        if file_digest(path) == digest:
            continue
        url = f"{hub.rstrip('/')}/{repository}/resolve/main/model.safetensors"
        with atomic_write(path) as draft:
            with draft.open("wb") as file:
                download(url, file, f"save it as {path}", progress)
            if file_digest(draft) != digest:
                raise AgetoolError(f"{url} is not the expected file. Try again, or check --url.")
    return paths


def pretrained_file(folder: Path, name: str) -> Path:
    """Find a file that a recipe names: from the data's folder, or else among those fetched."""
    for path in (folder / name, home() / "pretrained" / name):
        if path.is_file():
            return path
    raise AgetoolError(
        f"Training needs the pretrained network {name}. Run `agetool models fetch critic`, or put "
        f"the file in {folder}."
    )
