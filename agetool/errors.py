"""The one error that callers need to catch."""

from collections.abc import Iterable
from difflib import SequenceMatcher


class AgetoolError(Exception):
    """A job cannot be done. The message is one line: the file, the cause and the remedy."""


class UnsupportedFileError(AgetoolError):
    """A file is whole, but of a kind that agetool does not edit."""


def nearest(typed: str, valid: Iterable[str]) -> str:
    """Return the valid word that was most likely meant."""
    return max(
        valid, key=lambda word: SequenceMatcher(None, typed.lower()[:80], word.lower()).ratio()
    )
