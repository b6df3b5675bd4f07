"""How a job reports its progress."""

from collections.abc import Callable

Progress = Callable[[str, int, int | None], None]
"""Called with a stage's name, the units done, and their total where that is known."""


def silent(stage: str, done: int, total: int | None) -> None:
    """Report nothing."""
