"""Where the weights are, and the versions of their files."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from agetool.errors import AgetoolError
from agetool.files import home, shipped

VERSIONS = {"parser": 2, "caae": 2}  # of the files that are written now; 1 for any other model
FILES = {
    "detector": "detector.onnx",
    "mesh": "mesh.onnx",
    "orientation": "orientation.onnx",
    "estimator": "estimator.onnx",
    "parser": "parser.onnx",
    "hair": "hair.onnx",
    "embedding": "embedding.onnx",
    "matcher": "matcher.onnx",
    "caae": "caae.safetensors",
}
ESTIMATORS = {"dssae": "dssae.onnx", "plain": "estimator.onnx"}
OPEN_CAAE = "caae-open.safetensors"
OPEN_FILES = (OPEN_CAAE, FILES["orientation"])  # whose training pictures allow commercial use
SUFFIXES = (".onnx", ".safetensors")
MAX_ONNX_BYTES = 2**30  # of a file that is read to see which model it holds


def built_in(model: str) -> Path:
    return shipped("weights") / FILES[model]


def built_in_estimator(name: str) -> Path:
    return shipped("weights") / ESTIMATORS[name]


def fetched(model: str) -> Path:
    """Return where a downloaded InsightFace model is kept, whether or not it is there."""
    return home() / "insightface" / FILES[model]


def stamp(model: str) -> dict[str, str]:
    """Return the metadata that marks a file as agetool's weights for `model`."""
    return {"agetool_model": model, "agetool_version": str(VERSIONS.get(model, 1))}


def check_stamp(metadata: dict[str, str], model: str, path: Path) -> None:
    """Raise `AgetoolError` unless `metadata` marks weights for `model`, of a known version."""
    if metadata.get("agetool_model") != model:
        raise AgetoolError(
            f"{path} does not hold {model} weights. Make some with `agetool train {model}`."
        )
    if metadata.get("agetool_version", "") not in map(str, range(1, VERSIONS.get(model, 1) + 1)):
        raise AgetoolError(f"{path} is from a newer agetool. Upgrade to use it.")


def model_in(path: Path) -> str | None:
    """Name the model that a file's metadata says it holds.

    Returns "" for weights that are not agetool's, and None for any other file, or a damaged one.
    """
    import onnx
    from google.protobuf.message import DecodeError
    from safetensors import SafetensorError, safe_open

    try:
        with path.open("rb") as file:
            start = file.read(9)
        if start[8:] == b"{":
            with safe_open(path, "np") as stored:
                return (stored.metadata() or {}).get("agetool_model", "")
        if start.startswith(b"\x08") and path.stat().st_size < MAX_ONNX_BYTES:  # ONNX's first field
            facts = onnx.load_from_string(path.read_bytes()).metadata_props
            return next((fact.value for fact in facts if fact.key == "agetool_model"), "")
    except OSError, SafetensorError, DecodeError:
        pass
    return None


@dataclass(frozen=True)
class Weights:
    """The files that `--weights` names. Indexing by a model gives its file, or the built-in one."""

    files: dict[str, Path] = field(default_factory=dict)  # by model
    unused: list[str] = field(default_factory=list)  # a sentence for each other weights file

    @classmethod
    def of(cls, given: str | Path | None) -> Weights:
        """`given` is `open`, `built-in`, a file or a folder."""
        if given in (None, "built-in"):
            return cls()
        if given == "open":
            return cls({"caae": shipped("weights") / OPEN_CAAE})
        if (path := Path(str(given))).is_dir():
            return cls._of_folder(path)
        if not path.exists():
            raise AgetoolError(f"{path} does not exist. Check the path given to --weights.")
        # Loading it as a CAAE says what is wrong with a file that holds no model.
        model = model_in(path) if path.is_file() else None
        return cls({model if model and model in FILES else "caae": path})

    @classmethod
    def _of_folder(cls, folder: Path) -> Weights:
        usual = {name: model for model, name in FILES.items()}
        found, unused = defaultdict[str, list[Path]](list), []
        for path in sorted(path for path in folder.glob("[!.]*") if path.is_file()):
            # InsightFace's detector has no metadata of ours, and is known by its name alone.
            model = model_in(path)
            if (held := model or usual.get(path.name, "")) in FILES:
                found[held].append(path)
            elif model is not None:
                unused.append(f"{path} was not used: it holds none of agetool's models.")
            elif path.suffix.lower() in SUFFIXES:
                raise AgetoolError(
                    f"{path} is not a whole weights file. Copy it again, or move it."
                )
        if not found:
            raise AgetoolError(
                f"{folder} holds no weights. Name a folder that `agetool train` finished."
            )
        files = {}
        for model, paths in found.items():
            first, *rest = sorted(paths, key=lambda path: path.name != FILES[model])
            if rest and first.name != FILES[model]:
                raise AgetoolError(
                    f"{first} and {rest[0]} both hold {model} weights. Move one, or call the one "
                    f"to use {FILES[model]}."
                )
            files[model] = first
            unused += [f"{path} was not used: {first.name} is the {model}." for path in rest]
        return cls(files, unused)

    def __getitem__(self, model: str) -> Path:
        return self.files.get(model) or built_in(model)

    def notes(self, used: dict[str, Path]) -> list[str]:
        """Name the files that were not used, and the non-commercial models that fill the gaps."""
        gaps = [
            model
            for model, path in used.items()
            if self.files
            and model not in self.files
            and origin_of(model, path)
            and path.name not in OPEN_FILES
        ]
        fallback = (
            f"--weights has none of these models, so non-commercial ones stand in: "
            f"{', '.join(gaps)}."
        )
        return self.unused + [fallback] * bool(gaps)


def chosen_estimator(given: str | Path) -> Path:
    """`given` is `dssae`, `plain`, a file, or a folder that `agetool train` wrote."""
    if isinstance(given, str) and given in ESTIMATORS:
        return built_in_estimator(given)
    if (path := Path(given)).is_dir():
        return Weights.of(path).files.get("estimator", path / FILES["estimator"])
    return path


def chosen_files(
    weights: Weights,
    detector: str | Path | None,
    recogniser: str | Path | None,
    estimator: str | Path | None,
) -> dict[str, Path]:
    """Return the file that these options give for each model. A fetched one beats a built-in."""
    files = {model: weights[model] for model in FILES}
    for model, given in (("detector", detector), ("embedding", recogniser)):
        if given:
            files[model] = built_in(model) if given == "built-in" else Path(given)
        elif files[model] == built_in(model) and fetched(model).exists():
            files[model] = fetched(model)
    return files | ({"estimator": chosen_estimator(estimator)} if estimator else {})


def origin_of(model: str, path: Path) -> str | None:
    """Name where a file came from, unless it is the user's own."""
    if path.parent == shipped("weights"):
        return "built-in"
    return "InsightFace's (non-commercial)" if path == fetched(model) else None
