"""File-system helpers: shipped files, atomic writes, locks, and checks before overwriting."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from agetool.errors import AgetoolError

DRAFT_PREFIX = ".agetool-draft-"


def shipped(folder: str) -> Path:
    """Return a folder of the checkout, or the copy that an installed package holds."""
    package = Path(__file__).parent
    installed = package / Path(folder).name
    return installed if installed.is_dir() else package.parent / folder


def new_folder(parent: Path, prefix: str = "") -> Path:
    """Create a folder with a random name.

    `mkdtemp` is avoided: on Windows, files made there stay closed to other users when moved out.
    """
    (folder := parent / f"{prefix}{secrets.token_hex(6)}").mkdir()
    return folder


def read_only_uri(database: Path) -> str:
    """Return an SQLite URI. `Path.as_uri` would give a Windows share a host, which it refuses."""
    return f"file:{quote(os.fsencode(database.absolute()), safe='')}?mode=ro"


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Write `path` atomically: yield a draft's name beside it, and rename that on success."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = new_folder(path.parent.absolute(), DRAFT_PREFIX)
        try:
            yield (draft := scratch / f"output{path.suffix.lower()}")
            draft.replace(path)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise unwritable(path, error) from error


@contextmanager
def locked(lock: Path, output: Path) -> Iterator[None]:
    """Hold `lock` so that no other run writes `output`. Any `OSError` is reported as `output`'s."""
    from filelock import FileLock, Timeout  # slow to import, and `--help` needs none

    try:
        lock.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(lock, timeout=0):
            yield
    except Timeout as error:
        raise AgetoolError(
            f"Another run is writing {output}. Wait for it, or change -o."
        ) from error
    except OSError as error:
        raise unwritable(output, error) from error


def home() -> Path:
    """Return the folder for what agetool keeps between runs."""
    return Path(os.environ.get("AGETOOL_HOME") or Path.home() / ".agetool")


def unwritable(path: Path, error: Exception) -> AgetoolError:
    return AgetoolError(
        f"Cannot write {path}: {getattr(error, 'strerror', None) or error}. "
        "Check the folder's permissions and free space."
    )


def check_outputs(
    outputs: Sequence[Path], inputs: Sequence[Path], overwrite: bool, ours: Collection[Path] = ()
) -> None:
    """Raise unless every output may be written. An input is never overwritten.

    `ours` are files that a stopped run had already written, which need no `overwrite`.
    """
    input_ids = {file_id(path) for path in inputs if os.path.exists(path)}  # noqa: PTH110
    for output in outputs:
        try:
            if output.exists() and file_id(output) in input_ids:
                raise AgetoolError(f"{output} is the input, which is never overwritten. Change -o.")
            if output.is_dir():
                raise AgetoolError(f"{output} is a folder, where a file has to go. Change -o.")
            if os.path.lexists(output) and not overwrite and output.absolute() not in ours:
                raise AgetoolError(f"{output} exists. Choose another name, or pass --overwrite.")
        except OSError as error:
            raise AgetoolError(f"Cannot write {output}: {error.strerror}. Change -o.") from error


def relative_path(path: Path, folder: Path) -> str:
    """Return a path as a file in `folder` should give it. A link keeps its own name."""
    path = path.parent.resolve() / path.name if path.name not in ("", "..") else path.resolve()
    try:
        return Path(os.path.relpath(path, folder.resolve())).as_posix()
    except ValueError:  # on another drive
        return path.as_posix()


def file_id(path: Path) -> tuple[int, int]:
    """Return the device and inode, which are the same under every name of one file."""
    return (status := path.stat()).st_dev, status.st_ino


def file_digest(path: Path) -> str | None:
    """Return the SHA-256 in hex, or None if the file cannot be read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def copy_date(source: Path, copy: Path) -> None:
    status = source.stat()
    os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
