"""Pairing inputs with outputs, and refusing any pair that could lose a file."""

import os
from pathlib import Path

from agetool.errors import AgetoolError
from agetool.media import clip, mux, photo


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in photo.FORMATS


def check_input(path: Path) -> None:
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


def check_output(source: Path, output: Path, overwrite: bool, as_photo: bool) -> None:
    suffixes = photo.FORMATS if as_photo else mux.SUFFIXES
    try:
        if output.exists() and source.exists() and output.samefile(source):
            raise AgetoolError(f"{output} is the input, which is never overwritten. Change -o.")
        if output.is_dir():
            raise AgetoolError(f"{output} is a folder, where a file has to go. Change -o.")
        if os.path.lexists(output) and not overwrite:
            raise AgetoolError(f"{output} exists. Choose another name, or pass --overwrite.")
    except OSError as error:
        raise AgetoolError(f"Cannot write {output}: {error.strerror}. Change -o.") from error
    if output.suffix.lower() not in suffixes:
        kind = "photo" if as_photo else "clip"
        raise AgetoolError(f"Cannot write a {kind} as {output}. End it in {', '.join(suffixes)}.")


def _name_for(source: Path, lossless: bool) -> str:
    """Keep the name, and add to it where it must change, so that two never become one."""
    suffix = source.suffix.lower()
    is_clip = suffix not in photo.FORMATS and suffix not in photo.UNSUPPORTED
    fits = suffix == ".mkv" if lossless else suffix in mux.SUFFIXES
    return f"{source.name}.mkv" if is_clip and not fits else source.name


def pair_up(source: Path, output: Path, overwrite: bool, lossless: bool) -> list[tuple[Path, Path]]:
    if not os.path.isdir(source):  # noqa: PTH112 - Path's own raises where it may not look
        check_input(source)
        if os.path.isdir(output):  # noqa: PTH112
            output /= _name_for(source, lossless)
        check_output(source, output, overwrite, is_photo(source))
        return [(source, output)]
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
        raise AgetoolError(f"{source} holds no clips or photos. Check the path.")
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
            check_output(path, target, overwrite, is_photo(path))
    return pairs
