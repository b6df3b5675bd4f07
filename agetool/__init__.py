"""Make the faces in film footage and photos older or younger. docs/python.md is the manual."""

from importlib import import_module
from typing import TYPE_CHECKING

from agetool.errors import AgetoolError

if TYPE_CHECKING:
    from agetool.cast.change import Change
    from agetool.jobs.age import age
    from agetool.jobs.preview import preview
    from agetool.jobs.scan import save_person, scan
    from agetool.jobs.unwrap import unwrap
    from agetool.media.video.codecs import Encoding
    from agetool.pipeline.models import Models
    from agetool.review.server import serve_review
    from agetool.training.evaluation import evaluate
    from agetool.training.run import train

__all__ = [
    "AgetoolError",
    "Change",
    "Encoding",
    "Models",
    "age",
    "evaluate",
    "preview",
    "save_person",
    "scan",
    "serve_review",
    "train",
    "unwrap",
]
# Imported on first use, so that `--help` is quick, and so that training on packed data needs
# neither PyAV nor InsightFace.
_MODULES = {
    "Change": "cast.change",
    "Encoding": "media.video.codecs",
    "Models": "pipeline.models",
    "age": "jobs.age",
    "preview": "jobs.preview",
    "save_person": "jobs.scan",
    "scan": "jobs.scan",
    "serve_review": "review.server",
    "unwrap": "jobs.unwrap",
    "evaluate": "training.evaluation",
    "train": "training.run",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'agetool' has no attribute {name!r}")
    return getattr(import_module(f"agetool.{_MODULES[name]}"), name)
