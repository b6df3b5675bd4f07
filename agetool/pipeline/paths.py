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
    if path.suffix.lower() in (".edl", ".otio", ".xml"):
        raise AgetoolError(f"{path} is a timeline. Give it with --timeline.")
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
        more = "" if as_photo else " Or name frames, such as aged.####.exr."
        raise AgetoolError(
            f"Cannot write a {kind} as {output}. End it in {', '.join(suffixes)}.{more}"
        )


def _check_pair(
    source: Path, target: Target, request: Request, overwrite: bool, ours: set[Path]
) -> None:
    output = target.output
    outputs = [output, *request.extra_outputs]
    named = (
        pattern.file(10**9) if (pattern := SequencePattern.of(path)) else path for path in outputs
    )
    if len({path.resolve() for path in named}) < len(outputs):
        raise AgetoolError("-o and another output name the same file. Give each its own.")
    given = (source, *request.files, *target.change.files)
    files = [file for path in outputs for file in ([path] if is_photo(source) else inputs_of(path))]
    check_outputs(files, [file for path in given for file in inputs_of(path)], overwrite, ours)
    _check_kinds(source, output, request)


def _check_kinds(source: Path, output: Path, request: Request) -> None:
    """Raise unless the outputs and options suit this kind of source."""
    is_still = is_photo(source)
    for path in filter(None, (output, request.matte, request.compare)):
        if is_still or not SequencePattern.of(path):
            check_suffix(path, is_still)
    if not is_still and SequencePattern.of(output) and request.encoding != Encoding():
        raise AgetoolError(f"{output} is a sequence, with no codec. Leave out the codec's options.")
    if is_still and (request.start or request.end):
        raise AgetoolError(f"{source} is a photo. Leave out --start and --end.")
    if request.fps and not SequencePattern.of(source):
        raise AgetoolError(f"{source} is not a sequence, so it keeps its rate. Leave out --fps.")
    if (passes := request.passes) and not (
        passes.suffix.lower() == ".exr" and is_still != bool(SequencePattern.of(passes))
    ):
        example = "passes.exr" if is_still else "passes.####.exr"
        raise AgetoolError(f"Cannot write the passes as {passes}. Give a name such as {example}.")
    if request.mesh and request.mesh.suffix.lower() != ".usda":
        raise AgetoolError(f"Cannot write the mesh as {request.mesh}. End it in .usda.")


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
    if len(changes) > 1 and SequencePattern.of(output):  # the number has to stay last in a name
        targets = [Target(output.parent / label_of(c) / output.name, c) for c in changes]
    elif len(changes) > 1:
        targets = [Target(output.with_stem(f"{output.stem}-{label_of(c)}"), c) for c in changes]
    ours = delivered_outputs(targets[0].output, request.work_dir)
    for target in targets:
        _check_pair(source, target, request, overwrite, ours)
    return targets
