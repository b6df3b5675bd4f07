"""One person in one piece of footage, and what is asked for them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from agetool.cast.change import Change
from agetool.cast.saved_person import SavedPerson
from agetool.tracking.track import Track


@dataclass(frozen=True)
class Role:
    name: str
    tracks: Sequence[Track]
    change: Change | None = None  # None leaves them alone
    ages: Sequence[tuple[int, float]] = ()  # by frame, in order; these replace the change's target
    during: Sequence[range] = ()  # the only frames to edit, if any are given
    saved: SavedPerson | None = None  # whose look to use
    doubts: dict[Track, str] = field(default_factory=dict)  # why a track may be someone else's


def name_of(number: int) -> str:
    """People are numbered as they appear, so the same footage gives the same names."""
    return f"person-{number + 1}"
