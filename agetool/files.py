"""Finding the files that ship with agetool, and writing new ones whole or not at all."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agetool.errors import AgetoolError

DRAFTS = ".agetool-draft-"


def shipped(folder: str) -> Path:
    """Return a folder of the checkout, or the copy that an installed package holds."""
    package = Path(__file__).parent
    installed = package / Path(folder).name
    return installed if installed.is_dir() else package.parent / folder


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a name to write to, in a scratch folder beside `path`; rename it on success."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=DRAFTS, dir=path.parent) as scratch:
            draft = Path(scratch).absolute() / f"output{path.suffix.lower()}"
            yield draft
            draft.replace(path)
    except OSError as error:
        raise unwritable(path, error) from error


def unwritable(path: Path, error: Exception) -> AgetoolError:
    return AgetoolError(
        f"Cannot write {path}: {getattr(error, 'strerror', None) or error}. "
        "Check the folder's permissions and free space."
    )


def file_digest(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def copy_date(source: Path, copy: Path) -> None:
    status = source.stat()
    os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
