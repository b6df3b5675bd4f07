"""Pairing inputs with outputs, and refusing any pair that could lose a file."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from agetool.errors import AgetoolError
from agetool.jobs.request import Request
from agetool.jobs.work import delivered
from agetool.media import clip, mux, photo
from agetool.media.codecs import Encoding
from agetool.media.sequence import Pattern


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in photo.FORMATS and not Pattern.of(path)


def inputs_of(path: Path) -> list[Path]:
    """Return the files that a name stands for."""
    try:
        return list(pattern.files().values()) if (pattern := Pattern.of(path)) else [path]
    except OSError as error:
        raise AgetoolError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def check_input(path: Path) -> None:
    if Pattern.of(path):
        return
    try:
        if path.exists() and not path.is_file():
            raise AgetoolError(f"{path} is not a file. Name a clip or a photo.")
        with path.open("rb") as file:
            if not file.read(1):
                raise AgetoolError(f"{path} is empty. Check that it was copied whole.")
    except OSError as error:
        raise AgetoolError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if path.suffix.lower() in photo.UNSUPPORTED:
        raise AgetoolError(f"{path} is a kind of photo that agetool cannot read. Save it as PNG.")
    if path.suffix.lower() in (".dpx", ".exr"):  # FFmpeg would take it for a clip, and clip it
        raise AgetoolError(
            f"{path} is read only as part of a sequence. Put #### in place of its number."
        )


def check_free(
    outputs: Sequence[Path], inputs: Sequence[Path], overwrite: bool, ours: Collection[Path] = ()
) -> None:
    """`ours` are the files that a stopped run had put in place."""
    taken = {_identity(path) for path in inputs if os.path.exists(path)}  # noqa: PTH110
    for output in outputs:
        try:
            if output.exists() and _identity(output) in taken:
                raise AgetoolError(f"{output} is the input, which is never overwritten. Change -o.")
            if output.is_dir():
                raise AgetoolError(f"{output} is a folder, where a file has to go. Change -o.")
            if os.path.lexists(output) and not overwrite and output.absolute() not in ours:
                raise AgetoolError(f"{output} exists. Choose another name, or pass --overwrite.")
        except OSError as error:
            raise AgetoolError(f"Cannot write {output}: {error.strerror}. Change -o.") from error


def _identity(path: Path) -> tuple[int, int]:
    return path.stat().st_dev, path.stat().st_ino


def check_suffix(output: Path, as_photo: bool) -> None:
    suffixes = photo.FORMATS if as_photo else mux.FORMATS
    if output.suffix.lower() not in suffixes:
        kind = "photo" if as_photo else "clip"
        raise AgetoolError(f"Cannot write a {kind} as {output}. End it in {', '.join(suffixes)}.")


def _check_pair(source: Path, output: Path, request: Request, overwrite: bool) -> None:
    outputs, is_sequence = [output, *request.drawings.values()], bool(Pattern.of(source))
    named = (pattern.file(10**9) if (pattern := Pattern.of(path)) else path for path in outputs)
    if len({path.resolve() for path in named}) < len(outputs):
        raise AgetoolError("-o, --matte and --compare name the same file. Give each its own.")
    inputs = [*inputs_of(source), *request.match, *filter(None, [request.cast])]
    files = [file for path in outputs for file in ([path] if is_photo(source) else inputs_of(path))]
    check_free(files, inputs, overwrite, delivered(output, request.work_dir))
    if is_sequence and not (Pattern.of(output) and _kind(output) == _kind(source)):
        raise AgetoolError(
            f"A sequence keeps its format, so it cannot be written as {output}. "
            f"Give -o a folder, or a pattern such as aged.####{source.suffix}."
        )
    if is_sequence and request.encoding != Encoding():
        raise AgetoolError(f"{source} keeps its own compression. Leave out the codec's options.")
    if is_photo(source) and (request.start or request.end):
        raise AgetoolError(f"{source} is a photo. Leave out --start and --end.")
    for path in outputs[is_sequence:]:
        if is_photo(source) or path is output or not Pattern.of(path):
            check_suffix(path, is_photo(source))


def _kind(path: Path) -> str:
    return path.suffix.lower().replace(".tiff", ".tif")


def _name_for(source: Path, lossless: bool) -> str:
    """Keep the name, and add to it where it must change, so that two never become one."""
    suffix = source.suffix.lower()
    is_clip = suffix not in {*photo.FORMATS, *photo.UNSUPPORTED} and not Pattern.of(source)
    fits = suffix == ".mkv" if lossless else suffix in mux.FORMATS
    return f"{source.name}.mkv" if is_clip and not fits else source.name


def pair_up(
    source: Path, output: Path, request: Request, overwrite: bool
) -> list[tuple[Path, Path]]:
    lossless = request.encoding.lossless
    if not os.path.isdir(source):  # noqa: PTH112 - Path's own raises where it may not look
        check_input(source)
        if os.path.isdir(output) or (Pattern.of(source) and not output.suffix):  # noqa: PTH112
            output /= _name_for(source, lossless)
        _check_pair(source, output, request, overwrite)
        return [(source, output)]
    if request.cast or request.start or request.end or request.drawings:
        raise AgetoolError(
            f"{source} is a folder, and --cast, --start, --end, --matte and --compare are for one "
            "file. For a sequence, give a pattern such as plate.####.exr."
        )
    if output.resolve() == source.resolve():
        raise AgetoolError(f"{output} is the input, which is never overwritten. Change -o.")
    if output.is_file():
        raise AgetoolError(f"{output} is a file, and the input is a folder. Give -o a folder.")
    media = {*photo.FORMATS, *photo.UNSUPPORTED, *clip.SUFFIXES}
    inputs = [
        path
        for path in sorted(source.rglob("*"))
        if path.suffix.lower() in media
        and not path.is_dir()
        and not any(part.startswith(".") for part in path.relative_to(source).parts)
    ]
    if not inputs:
        raise AgetoolError(f"{source} holds no clips or photos. Name a sequence as plate.####.exr.")
    if output.resolve().is_relative_to(source.resolve()) and any(
        path.resolve().is_relative_to(output.resolve()) for path in inputs
    ):
        raise AgetoolError(f"{output} is inside the input and holds inputs. Put -o outside it.")
    pairs = [(p, output / p.parent.relative_to(source) / _name_for(p, lossless)) for p in inputs]
    taken = {path.resolve(): path for path in inputs}
    for path, target in pairs:
        if other := taken.get(target.resolve()):
            raise AgetoolError(f"{target} would overwrite {other} or its result. Change -o.")
        taken[target.resolve()] = path
        if path.suffix.lower() not in photo.UNSUPPORTED:
            _check_pair(path, target, request, overwrite)
    return pairs
