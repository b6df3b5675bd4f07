"""Where the weights are, and the versions of their files."""

from importlib.resources import files
from pathlib import Path

from agetool.errors import AgetoolError

WEIGHTS_VERSION = 1
FILES = {
    "detector": "detector.onnx",
    "mesh": "mesh.onnx",
    "estimator": "estimator.onnx",
    "parser": "parser.onnx",
    "caae": "caae.safetensors",
}


def built_in(model: str) -> Path:
    return Path(str(files("agetool.weights") / FILES[model]))


def stamp(model: str) -> dict[str, str]:
    """Return the metadata that marks a file as agetool's weights for `model`."""
    return {"agetool_model": model, "agetool_version": str(WEIGHTS_VERSION)}


def check_stamp(metadata: dict[str, str], model: str, path: Path) -> None:
    if metadata.get("agetool_model") != model:
        raise AgetoolError(
            f"{path} does not hold {model} weights. Make some with `agetool train {model}`."
        )
    if metadata.get("agetool_version") != str(WEIGHTS_VERSION):
        raise AgetoolError(f"{path} is from a newer agetool. Upgrade to use it.")
