"""Writing a file so that its name never holds half of it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agetool.errors import AgetoolError


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a name to write to, in a scratch folder beside `path`; rename it on success."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".agetool-", dir=path.parent) as scratch:
            draft = Path(scratch).absolute() / f"output{path.suffix.lower()}"
            yield draft
            draft.replace(path)
    except OSError as error:
        raise AgetoolError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Check the folder's permissions and free space."
        ) from error
