"""How a job reports its progress."""

from collections.abc import Callable

Progress = Callable[[str, int, int | None], None]
"""Called with a stage's name, the units done, and their total where that is known.

After a colon, the name may carry details that change, such as losses.
"""


def silent(stage: str, done: int, total: int | None) -> None:
    """Report nothing."""
