"""Pairing inputs with outputs, and refusing any pair that could lose a file."""

import os
from collections.abc import Sequence
from pathlib import Path

from agetool.cast.change import Change
from agetool.errors import AgetoolError, UnsupportedFileError
from agetool.files import check_outputs
from agetool.media.photos import photo
from agetool.media.sequences.sequence import SequencePattern
from agetool.media.video import mux
from agetool.media.video.codecs import Encoding
from agetool.pipeline.request import Request, Target
from agetool.pipeline.work_folder import delivered_outputs

Paths = str | Path | Sequence[str | Path]


def as_paths(given: Paths) -> tuple[Path, ...]:
    return tuple(map(Path, [given] if isinstance(given, str | Path) else given))


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in photo.FORMATS and not SequencePattern.of(path)


def inputs_of(path: Path) -> list[Path]:
    """Return a sequence's files, or else the path itself."""
    try:
        return list(pattern.files().values()) if (pattern := SequencePattern.of(path)) else [path]
    except OSError as error:
        raise AgetoolError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def check_input(path: Path) -> None:
    """Raise if a file is unreadable or empty, or if its suffix is of an unsupported kind."""
    if SequencePattern.of(path):
        return
    try:
        if path.exists() and not path.is_file():
            raise AgetoolError(f"{path} is not a file. Name a clip or a photo.")
        with path.open("rb") as file:
            if not file.read(1):
                raise AgetoolError(f"{path} is empty. Check that it was copied whole.")
    except OSError as error:
        raise AgetoolError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if path.suffix.lower() in photo.RAW:
        raise UnsupportedFileError(
            f"{path} is camera RAW, which agetool does not develop. Export it as TIFF."
        )
    if path.suffix.lower() in photo.UNSUPPORTED:
        raise UnsupportedFileError(
            f"{path} is a kind of photo that agetool cannot read. Save it as PNG."
        )
    if path.suffix.lower() in (".dpx", ".exr"):  # FFmpeg would read it as video, clipping levels
        raise AgetoolError(
            f"{path} is read only as part of a sequence. Put #### in place of its number."
        )


def check_suffix(output: Path, as_photo: bool) -> None:
    suffixes = photo.FORMATS if as_photo else mux.FORMATS
    if output.suffix.lower() not in suffixes:
        kind = "photo" if as_photo else "clip"
        more = (
            "" if as_photo else " A matte or a comparison may also be frames, such as m.####.png."
        )
        raise AgetoolError(
            f"Cannot write a {kind} as {output}. End it in {', '.join(suffixes)}.{more}"
        )


def _check_pair(
    source: Path, target: Target, request: Request, overwrite: bool, ours: set[Path]
) -> None:
    output = target.output
    outputs, is_sequence = [output, *request.auxiliaries.values()], bool(SequencePattern.of(source))
    named = (
        pattern.file(10**9) if (pattern := SequencePattern.of(path)) else path for path in outputs
    )
    if len({path.resolve() for path in named}) < len(outputs):
        raise AgetoolError("-o, --matte and --compare name the same file. Give each its own.")
    inputs = [*inputs_of(source), *request.match, *request.exclude, *filter(None, [request.cast])]
    inputs += map(Path, target.change.like)
    files = [file for path in outputs for file in ([path] if is_photo(source) else inputs_of(path))]
    check_outputs(files, inputs, overwrite, ours)
    if is_sequence and not (
        SequencePattern.of(output) and _normal_suffix(output) == _normal_suffix(source)
    ):
        raise AgetoolError(
            f"A sequence keeps its format, so it cannot be written as {output}. "
            f"Give -o a folder, or a pattern such as aged.####{source.suffix}."
        )
    if is_sequence and request.encoding != Encoding():
        raise AgetoolError(f"{source} keeps its own compression. Leave out the codec's options.")
    if is_photo(source) and (request.start or request.end):
        raise AgetoolError(f"{source} is a photo. Leave out --start and --end.")
    for path in outputs[is_sequence:]:
        if is_photo(source) or path is output or not SequencePattern.of(path):
            check_suffix(path, is_photo(source))


def _normal_suffix(path: Path) -> str:
    return path.suffix.lower().replace(".tiff", ".tif")


def output_name_for(source: Path, lossless: bool) -> str:
    """Return a source's name in an output folder.

    Where the container must change, .mkv is appended, so that a.mpg and a.vob do not collide.
    """
    suffix = source.suffix.lower()
    is_clip = suffix not in {*photo.FORMATS, *photo.UNSUPPORTED} and not SequencePattern.of(source)
    fits = suffix == ".mkv" if lossless else suffix in mux.FORMATS
    return f"{source.name}.mkv" if is_clip and not fits else source.name


def label_of(change: Change) -> str:
    """Return the label, such as "70" or "by+20", that sets one of several outputs apart."""
    return f"{change.to:g}" if change.to is not None else f"by{change.by:+g}"


def targets_for(
    source: Path, output: Path, changes: Sequence[Change], request: Request, overwrite: bool
) -> list[Target]:
    """Name the outputs of one piece of footage. Each of several ages adds its own to the name."""
    check_input(source)
    if os.path.isdir(output) or (SequencePattern.of(source) and not output.suffix):  # noqa: PTH112 - Path's own raises where it may not look
        output /= output_name_for(source, request.encoding.lossless)
    targets = [Target(output, change) for change in changes]
    if len(changes) > 1 and SequencePattern.of(source):  # the number has to stay last in a name
        targets = [Target(output.parent / label_of(c) / output.name, c) for c in changes]
    elif len(changes) > 1:
        targets = [Target(output.with_stem(f"{output.stem}-{label_of(c)}"), c) for c in changes]
    ours = delivered_outputs(targets[0].output, request.work_dir)
    for target in targets:
        _check_pair(source, target, request, overwrite, ours)
    return targets
