"""Where the weights are, and the versions of their files."""

from pathlib import Path

from agetool.errors import AgetoolError
from agetool.files import home, shipped

WEIGHTS_VERSION = 1
FILES = {
    "detector": "detector.onnx",
    "mesh": "mesh.onnx",
    "estimator": "estimator.onnx",
    "parser": "parser.onnx",
    "embedding": "embedding.onnx",
    "matcher": "matcher.onnx",
    "caae": "caae.safetensors",
}
ESTIMATORS = {"dssae": "dssae.onnx", "plain": "estimator.onnx"}


def built_in(model: str) -> Path:
    return shipped("weights") / (ESTIMATORS["dssae"] if model == "estimator" else FILES[model])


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


def chosen(model: str, weights: str | Path | None) -> Path:
    """Return the file that `--weights` gives for `model`, or else the built-in one."""
    if weights in (None, "built-in", "open"):
        is_open = (model, weights) == ("caae", "open")
        return shipped("weights") / "caae-open.safetensors" if is_open else built_in(model)
    path = Path(str(weights))
    if not path.is_dir():
        if not path.exists():
            raise AgetoolError(f"{path} does not exist. Check the path given to --weights.")
        return path if model == "caae" else built_in(model)
    if not any((path / name).exists() for name in FILES.values()):
        raise AgetoolError(f"{path} holds no weights. Name a folder that `agetool train` finished.")
    return path / FILES[model] if (path / FILES[model]).exists() else built_in(model)


def chosen_estimator(given: str | Path | None, weights: str | Path | None) -> Path:
    """`given` is `dssae`, `plain`, a file, or a folder that `agetool train` wrote."""
    if given is None:
        return chosen("estimator", weights)
    if isinstance(given, str) and given in ESTIMATORS:
        return shipped("weights") / ESTIMATORS[given]
    return path / FILES["estimator"] if (path := Path(given)).is_dir() else path


def fetched(model: str) -> Path:
    return home() / "insightface" / FILES[model]


def chosen_files(
    weights: str | Path | None,
    detector: str | Path | None,
    recogniser: str | Path | None,
    estimator: str | Path | None,
) -> dict[str, Path]:
    """Return the file that these options give for each model. A fetched one beats a built-in."""
    files = {model: chosen(model, weights) for model in FILES}
    for model, given in (("detector", detector), ("embedding", recogniser)):
        if given:
            files[model] = built_in(model) if given == "built-in" else Path(given)
        elif files[model] == built_in(model) and fetched(model).exists():
            files[model] = fetched(model)
    return files | {"estimator": chosen_estimator(estimator, weights)}


def origin_of(model: str, path: Path) -> str | None:
    """Name where a file came from, unless it is the user's own."""
    if path.parent == shipped("weights"):
        return "built-in"
    return "InsightFace's (non-commercial)" if path == fetched(model) else None
