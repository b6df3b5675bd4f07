"""`AgetoolError`, the one error that callers need to catch, and helpers for wording it."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import SequenceMatcher
from functools import wraps
from inspect import signature

# Most libraries report a failed allocation only in the text of a generic exception.
OUT_OF_MEMORY = re.compile(
    r"out of memory|insufficient memory|(failed to|cannot|can't|unable to) allocate|alloc_failed"
    r"|bad_alloc|memory allocation|can't start new thread|failed to map segment",
    re.IGNORECASE,
)


class AgetoolError(Exception):
    """A job cannot be done. The message is one line: the file, the cause and the remedy."""


class UnsupportedFileError(AgetoolError):
    """A file is undamaged, but of a kind that agetool does not edit."""


def is_lack_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or bool(OUT_OF_MEMORY.search(str(error)))


@contextmanager
def explaining_limits(path: object) -> Iterator[None]:
    """Turn a lack of memory, or a name that the locale cannot encode, into an `AgetoolError`."""
    try:
        yield
    except AgetoolError:
        raise
    except UnicodeEncodeError as error:
        raise AgetoolError(
            f"A name used with {path} is not valid {error.encoding}. "
            + (
                "Rename the file."
                if sys.getfilesystemencoding() == "utf-8"
                else "Set PYTHONUTF8=1."
            )
        ) from error
    except Exception as error:
        if not is_lack_of_memory(error):
            raise
        raise AgetoolError(
            f"Memory ran out on {path}. Close other programs, use fewer --jobs, or scale it down."
        ) from error


def with_limits_explained[**Arguments, Result](
    job: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Decorate a job with `explaining_limits`, naming its `source` or `data` argument in errors."""

    @wraps(job)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        given = signature(job).bind(*args, **kwargs).arguments
        with explaining_limits(given.get("source") or given.get("data")):
            return job(*args, **kwargs)

    return wrapper


def nearest(typed: str, valid: Iterable[str]) -> str:
    """Return the valid word that is most similar to `typed`, for a "Did you mean" hint."""
    return max(
        valid, key=lambda word: SequenceMatcher(None, typed.lower()[:80], word.lower()).ratio()
    )
