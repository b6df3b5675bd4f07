"""The one error that callers need to catch."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import SequenceMatcher
from functools import wraps
from inspect import signature

# Most libraries say so only in words.
OUT_OF_MEMORY = re.compile(
    r"out of memory|insufficient memory|(failed to|cannot|can't|unable to) allocate|alloc_failed"
    r"|bad_alloc|memory allocation|can't start new thread|failed to map segment",
    re.IGNORECASE,
)


class AgetoolError(Exception):
    """A job cannot be done. The message is one line: the file, the cause and the remedy."""


class UnsupportedFileError(AgetoolError):
    """A file is whole, but of a kind that agetool does not edit."""


def is_lack_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or bool(OUT_OF_MEMORY.search(str(error)))


@contextmanager
def explaining_limits(path: object) -> Iterator[None]:
    """Turn a lack of memory, and a name that the locale cannot spell, into an `AgetoolError`."""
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
    """Run a job under `explaining_limits`, for its `source` or `data`."""

    @wraps(job)
    def explained(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        given = signature(job).bind(*args, **kwargs).arguments
        with explaining_limits(given.get("source") or given.get("data")):
            return job(*args, **kwargs)

    return explained


def nearest(typed: str, valid: Iterable[str]) -> str:
    """Return the valid word that was most likely meant."""
    return max(
        valid, key=lambda word: SequenceMatcher(None, typed.lower()[:80], word.lower()).ratio()
    )
