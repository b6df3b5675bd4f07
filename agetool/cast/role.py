"""One person in one piece of footage, and what is asked for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from agetool.cast.change import Change
from agetool.cast.keyframes import Keyframes
from agetool.cast.saved_person import SavedPerson
from agetool.tracking.track import Track


@dataclass(frozen=True)
class Role:
    """A person's tracks in one file, and the change that the user asked for them."""

    name: str
    tracks: Sequence[Track]
    change: Change | None = None  # None leaves them alone
    ages: Sequence[tuple[int, float]] = ()  # sorted (frame, age) keyframes; override the target
    during: Sequence[range] = ()  # the only frames to edit, if any are given
    keyframes: Mapping[str, Keyframes] = field(default_factory=dict)  # "strength", "hair", regions
    retouched: Sequence[tuple[int, Path]] = ()  # frames, each with an artist's copy of it
    saved: SavedPerson | None = None  # supplies the views and settings that fix the look
    doubts: dict[Track, str] = field(default_factory=dict)  # why a track may be someone else's
    note: str = ""  # why it has no change, if that is not just that none was given
    faces: Mapping[str, str] = field(default_factory=dict)  # by track: its id in an archive


def default_name(number: int) -> str:
    """Name a person by order of appearance, from 0, so that a rescan gives the same names."""
    return f"person-{number + 1}"
