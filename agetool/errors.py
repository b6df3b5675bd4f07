"""The one error that callers need to catch."""


class AgetoolError(Exception):
    """A job cannot be done. The message is one line: the file, the cause and the remedy."""
