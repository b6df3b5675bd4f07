"""The folder in which a run keeps what it has done, so that the same command can carry on."""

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

KEPT = ("analysis", "render*")
SPARE = 2**24  # bytes, for the work's own small files


def folder_for(output: Path, work_dir: Path | None = None) -> Path:
    name = os.fsencode(output.resolve() if work_dir else output.name)
    return (
        work_dir or output.parent
    ).absolute() / f".agetool-{hashlib.sha256(name).hexdigest()[:12]}"


def delivered(output: Path, work_dir: Path | None) -> set[Path]:
    """Return the files that a stopped run had put in place, which the next may replace."""
    ours, log = set(), folder_for(output, work_dir) / "delivering"
    for line in log.read_text().splitlines() if os.path.exists(log) else ():  # noqa: PTH110
        with suppress(ValueError):  # a line that was cut short was not acted on
            marks = {Path(name): mark for name, mark in json.loads(line).items()}
            ours |= {path for path, mark in marks.items() if path.exists() and _mark(path) == mark}
    return ours


def _mark(path: Path) -> list[int]:
    return [path.stat().st_size, path.stat().st_mtime_ns]


def _flush(paths: Iterable[Path]) -> None:
    for path in paths:
        with path.open("rb+") as file:
            os.fsync(file.fileno())


def keep(draft: Path, folder: Path) -> None:
    """Move finished work to its kept folder, once even a power cut could not tear it."""
    _flush(path for path in draft.rglob("*") if path.is_file())
    if not folder.exists():  # a worker that was given up for dead may have got there first
        draft.rename(folder)


def _nearest_folder(path: Path) -> Path:
    return next(parent for parent in path.absolute().parents if parent.is_dir())


@cache
def _program() -> str:
    """Work done by another version of the code or the codecs would not match."""
    sources = sorted(Path(agetool.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest() + av.__version__


class WorkFolder:
    def __init__(self, folder: Path) -> None:
        self._folder, self.scratch = folder, folder / "scratch"
        self._passing = [self.scratch]  # of no use to a later run

    def kept(self, kind: str, *conditions: object) -> Path:
        """Return a folder for work that holds only under `conditions`. Any other's is deleted."""
        key = hashlib.sha256(repr((_program(), conditions)).encode()).hexdigest()[:24]
        folder = self._folder / f"{kind}-{key}"
        for other in set(self._folder.glob(f"{kind}-*")) - {folder}:
            shutil.rmtree(other)
        folder.mkdir(exist_ok=True)
        return folder

    def drafts(self, output: Path) -> Path:
        """Return an empty folder on the output's own disk, from which a rename is one step."""
        folder = folder_for(output) / "drafts"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        self._passing.append(folder)
        return folder

    @property
    def is_new(self) -> bool:
        return not any(self._folder.glob("render*-*/*"))

    def shares_disk(self, output: Path) -> bool:
        return _nearest_folder(output).stat().st_dev == self._folder.stat().st_dev

    def check_space(self, work: float, outputs: Sequence[tuple[Path, float]] = ()) -> None:
        """Refuse unless each disk has room for these bytes."""
        needs: dict[int, tuple[Path, float]] = {}
        for path, size in [(self._folder, work + SPARE), *outputs]:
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
        """Give each draft its final name."""
        _flush(draft for draft in drafts.values() if os.access(draft, os.W_OK))  # a link may not be
        marks = {str(path.absolute()): _mark(draft) for path, draft in drafts.items()}
        with (self._folder / "delivering").open("a") as file:  # beside any earlier run's
            print("", json.dumps(marks), sep="\n", file=file)
        for path, draft in drafts.items():
            draft.replace(path)

    def tidy(self, is_done: bool) -> None:
        for folder in self._passing:
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):
                folder.parent.rmdir()
        kept = [folder for kind in KEPT for folder in self._folder.glob(f"{kind}-*")]
        if is_done or not any(any(folder.iterdir()) for folder in kept):
            for folder in [*kept, self._folder]:
                shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def working(output: Path, work_dir: Path | None) -> Iterator[WorkFolder]:
    """The folder is deleted on success, and kept on failure if it holds anything of use."""
    folder = folder_for(output, work_dir)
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
