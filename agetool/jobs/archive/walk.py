"""Finding the files that folders and patterns name, and each one's path under the output."""

import glob
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from agetool.errors import AgetoolError
from agetool.files import file_id
from agetool.jobs.archive.manifest import LISTING, MANIFEST_FOLDER
from agetool.media.photos import photo
from agetool.media.sequences.sequence import SequencePattern
from agetool.media.video import clip

MEDIA_SUFFIXES = {*photo.FORMATS, *photo.UNSUPPORTED, *clip.SUFFIXES}
SIDECAR_SUFFIXES = (".aae", ".dop", ".json", ".pp3", ".srt", ".xmp")
# Folders that operating systems and NAS devices create.
SYSTEM_FOLDERS = ("@eaDir", "__MACOSX", "$RECYCLE.BIN", "System Volume Information")


@dataclass(frozen=True)
class InputFile:
    """A file to age, or a path that cannot be used, with the reason in `problem`."""

    source: Path
    place: Path  # relative to the output folder
    sidecars: Sequence[str] = ()  # names, in the same folder
    problem: str | None = None


def is_pattern(path: Path) -> bool:
    """Say whether a path is a glob pattern. One that exists under that very name is not."""
    return (
        bool(set(str(path)) & set("*?["))
        and not os.path.lexists(path)
        and not SequencePattern.of(path)
    )


def root_of(path: Path) -> Path:
    """Return the part of an input before its first wildcard."""
    if not is_pattern(path):
        return path
    return Path(*takewhile(lambda part: not set(part) & set("*?["), path.parts))


def walk(
    inputs: Sequence[Path], avoid: Sequence[Path], others: Counter[str] | None = None
) -> Iterator[InputFile]:
    """Yield every photo and clip. With several inputs, each folder is placed under its own name.

    `avoid` holds the folders that this run writes to. `others` receives a count of the ignored
    files, by suffix.
    """
    others = Counter() if others is None else others
    seen, finder = {file_id(path) for path in avoid if path.is_dir()}, _SidecarFinder()
    for given in inputs:
        if os.path.isdir(given):  # noqa: PTH112 - Path's own raises where it may not look
            place = Path(given.resolve().name if len(inputs) > 1 else "")
            yield from _walk_folder(given, place, seen, others)
        elif is_pattern(given):
            yield from _walk_pattern(given, avoid, seen, finder, others)
        elif SequencePattern.of(given):
            raise AgetoolError(f"{given} is a numbered sequence. Give it a run of its own.")
        else:
            yield InputFile(given, Path(given.name), finder.sidecars(given))


def _walk_pattern(
    pattern: Path, avoid: Sequence[Path], seen: set, finder: _SidecarFinder, others: Counter[str]
) -> Iterator[InputFile]:
    root, written = root_of(pattern), [path.resolve() for path in avoid]
    names = sorted(glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True))  # noqa: PTH207
    if not names:
        yield InputFile(
            pattern, Path(pattern.name), problem=f"Nothing matches {pattern}. Check it."
        )
    for name in names:
        path = root / name
        if any(map(path.resolve().is_relative_to, written)):
            continue
        if path.is_dir():
            yield from _walk_folder(path, Path(name), seen, others)
        elif file_id(path.parent) in seen:
            continue
        elif path.suffix.lower() in MEDIA_SUFFIXES:
            yield InputFile(path, Path(name), finder.sidecars(path))
        elif path.suffix.lower() not in SIDECAR_SUFFIXES:
            others[path.suffix.lower()] += 1


def _walk_folder(
    top: Path, top_place: Path, seen: set[tuple[int, int]], others: Counter[str]
) -> Iterator[InputFile]:
    """Links are followed, but no folder is entered twice, so a loop ends."""
    waiting = [(top, top_place)]
    while waiting:
        folder, place = waiting.pop()
        try:
            if (folder_id := file_id(folder)) in seen:
                continue
            seen.add(folder_id)
            with os.scandir(folder) as entries:
                is_folder = {entry.name: _is_folder(entry) for entry in entries}
        except OSError as error:
            problem = f"Cannot read {folder}: {error.strerror}. Check its permissions."
            yield InputFile(folder, place, problem=problem)
            continue
        if MANIFEST_FOLDER in is_folder and folder != top:  # another run's results
            continue
        names = sorted(
            name for name in is_folder if not name.startswith(".") and name not in SYSTEM_FOLDERS
        )
        sidecars = _sidecars_by_stem(names)
        for name in (name for name in names if not is_folder[name]):
            if (suffix := _suffix(name)) in MEDIA_SUFFIXES:
                yield InputFile(folder / name, place / name, _sidecars_of(name, sidecars))
            elif not suffix and (kind := _photo_format(folder / name)):
                problem = f"{folder / name} is a {kind} photo without a suffix. Give it one."
                yield InputFile(folder / name, place / name, problem=problem)
            elif suffix not in SIDECAR_SUFFIXES and name != LISTING:
                others[suffix] += 1
        inner = [(folder / name, place / name) for name in names if is_folder[name]]
        waiting += sorted(inner, key=lambda pair: (pair[0].is_symlink(), pair[0]), reverse=True)


def _photo_format(path: Path) -> str | None:
    with suppress(OSError):
        return photo.format_of(path) if path.is_file() else None
    return None


def _is_folder(entry: os.DirEntry) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False


def _suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower()  # noqa: PTH122 - a Path for each file is slow


def _sidecars_by_stem(names: Sequence[str]) -> dict[str, list[str]]:
    """Group the sidecars among `names` by their lower-case name without its last suffix."""
    sidecars = defaultdict(list)
    for name in (name for name in names if _suffix(name) in SIDECAR_SUFFIXES):
        sidecars[name.rpartition(".")[0].lower()].append(name)
    return sidecars


def _sidecars_of(name: str, sidecars: dict[str, list[str]]) -> list[str]:
    """They are named as photo.xmp, or as photo.jpg.xmp."""
    return [*sidecars.get(name.lower(), ()), *sidecars.get(name.rpartition(".")[0].lower(), ())]


class _SidecarFinder:
    """Remembers one folder's sidecars, since named files come a folder at a time."""

    def __init__(self) -> None:
        self._last: tuple[Path, dict[str, list[str]]] | None = None

    def sidecars(self, path: Path) -> list[str]:
        if not self._last or self._last[0] != path.parent:
            names = [match.name for match in path.parent.glob("*")]
            self._last = path.parent, _sidecars_by_stem(sorted(names))
        return _sidecars_of(path.name, self._last[1])
