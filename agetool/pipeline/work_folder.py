"""The folder in which a run caches its work, so that the same command resumes it."""

import hashlib
import json
import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import av

import agetool
from agetool.errors import AgetoolError
from agetool.files import locked, unwritable

CACHE_KINDS = ("analysis*", "render*")  # the kinds of cache folder, as glob patterns
SPARE_BYTES = 2**24  # bytes, for the work's own small files


def work_folder_for(output: Path, work_dir: Path | None = None) -> Path:
    name = os.fsencode(output.resolve() if work_dir else output.name)
    return (
        work_dir or output.parent
    ).absolute() / f".agetool-{hashlib.sha256(name).hexdigest()[:12]}"


def delivered_outputs(output: Path, work_dir: Path | None) -> set[Path]:
    """Return the outputs that a stopped run wrote and nobody has changed, which may be replaced."""
    ours, log = set(), work_folder_for(output, work_dir) / "delivering"
    for line in log.read_text().splitlines() if os.path.exists(log) else ():  # noqa: PTH110
        with suppress(ValueError):  # a line that was cut short was not acted on
            signatures = {Path(name): signature for name, signature in json.loads(line).items()}
            ours |= {
                path
                for path, signature in signatures.items()
                if path.exists() and _size_and_time(path) == signature
            }
    return ours


def _size_and_time(path: Path) -> list[int]:
    return [path.stat().st_size, path.stat().st_mtime_ns]


def _flush(paths: Iterable[Path]) -> None:
    for path in paths:
        with path.open("rb+") as file:
            os.fsync(file.fileno())


def commit_to_cache(draft: Path, folder: Path) -> None:
    """Flush finished work to disk and then rename it, so a power cut cannot leave it partial."""
    _flush(path for path in draft.rglob("*") if path.is_file())
    if not folder.exists():  # a worker that was presumed dead may have finished it first
        draft.rename(folder)


def _nearest_folder(path: Path) -> Path:
    return next(parent for parent in path.absolute().parents if parent.is_dir())


@cache
def _code_version() -> str:
    """Identify this code and PyAV, since work cached by another version might not match."""
    sources = sorted(Path(agetool.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest() + av.__version__


class WorkFolder:
    """One output's cached analysis and segments, with scratch space and drafts of its results."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.scratch = folder, folder / "scratch"
        self._temporary = [self.scratch]  # deleted even after a failure

    def cache_folder(self, kind: str, *conditions: object) -> Path:
        """Return the cache folder for these conditions, and delete others of the same `kind`."""
        key = hashlib.sha256(repr((_code_version(), conditions)).encode()).hexdigest()[:24]
        folder = self._folder / f"{kind}-{key}"
        for other in set(self._folder.glob(f"{kind}-*")) - {folder}:
            shutil.rmtree(other)
        folder.mkdir(exist_ok=True)
        return folder

    def drafts(self, output: Path) -> Path:
        """Return an empty folder on the output's own disk, from which a rename is atomic."""
        folder = work_folder_for(output) / "drafts"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        self._temporary.append(folder)
        return folder

    @property
    def is_new(self) -> bool:
        """Whether no segment has been rendered yet."""
        return not any(self._folder.glob("render*-*/*"))

    def shares_disk(self, output: Path) -> bool:
        return _nearest_folder(output).stat().st_dev == self._folder.stat().st_dev

    def check_space(self, work: float, outputs: Sequence[tuple[Path, float]] = ()) -> None:
        """Raise unless there is room for `work` bytes here, and for each (output, bytes)."""
        needs: dict[int, tuple[Path, float]] = {}
        for path, size in [(self._folder, work + SPARE_BYTES), *outputs]:
            folder = _nearest_folder(path)
            first, total = needs.get(folder.stat().st_dev, (folder, 0))
            needs[folder.stat().st_dev] = first, total + size
        for folder, size in needs.values():
            if (free := shutil.disk_usage(folder).free) < size:
                raise AgetoolError(
                    f"{folder} has {free / 1e6:,.0f} MB free, and this needs about "
                    f"{size / 1e6:,.0f}. Make room, or put -o or --work-dir on another disk."
                )

    def deliver(self, drafts: dict[Path, Path]) -> None:
        """Rename drafts, given by final path, after logging them for `delivered_outputs`."""
        _flush(
            draft for draft in drafts.values() if os.access(draft, os.W_OK)
        )  # skip read-only links
        signatures = {str(path.absolute()): _size_and_time(draft) for path, draft in drafts.items()}
        with (self._folder / "delivering").open("a") as file:  # after any earlier run's entries
            print("", json.dumps(signatures), sep="\n", file=file)
        for path, draft in drafts.items():
            draft.replace(path)

    def tidy(self, is_done: bool) -> None:
        """Delete temporary folders, and the cache too if the job is done or nothing is cached."""
        for folder in self._temporary:
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):
                folder.parent.rmdir()
        caches = [folder for kind in CACHE_KINDS for folder in self._folder.glob(f"{kind}-*")]
        if is_done or not any(any(folder.iterdir()) for folder in caches):
            for folder in [*caches, self._folder]:
                shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def open_work_folder(output: Path, work_dir: Path | None) -> Iterator[WorkFolder]:
    """Lock and yield the work folder. It is deleted on success, and otherwise keeps its cache."""
    folder = work_folder_for(output, work_dir)
    try:
        with locked(folder / "lock", output):
            work, is_done = WorkFolder(folder), False
            try:
                shutil.rmtree(work.scratch, ignore_errors=True)
                work.scratch.mkdir()
                yield work
                is_done = True
            finally:
                work.tidy(is_done)
        if is_done:  # Windows cannot delete a lock that is held
            shutil.rmtree(folder, ignore_errors=True)
    except sqlite3.OperationalError as error:
        raise unwritable(output, error) from error
    except sqlite3.DatabaseError as error:
        raise AgetoolError(
            f"The analysis for {output} is damaged ({error}). Delete {folder}, and scan again "
            "if it came with a cast sheet."
        ) from error
