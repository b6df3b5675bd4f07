"""The interface that a clip, an image sequence and a photo share."""

from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

import numpy as np

from agetool.imaging.picture import Picture
from agetool.media.timeline import FrameClock


class Frame(Protocol):
    """One frame of footage."""

    stamp: int  # presentation timestamp, in units of the clock's time base
    duration: int  # in the same units

    @property
    def is_damaged(self) -> bool: ...

    def picture(self) -> Picture:
        """Return a view of the frame, which must not be edited."""

    def editable(self) -> Picture:
        """Return a view whose edits are written out with the frame."""


class Footage(Protocol):
    """A source of frames: a clip, an image sequence, or the pages of a photo."""

    path: Path
    notes: list[str]  # sentences about it for the summary

    @property
    def clock(self) -> FrameClock: ...

    @property
    def digest(self) -> str:
        """A hash that changes when the pictures or their timestamps do."""

    @property
    def expected_frames(self) -> int: ...

    def frames(self, start: int = 0, stamps: np.ndarray | None = None) -> Iterator[Frame]:
        """Yield each frame from number `start`, counted from 0.

        `stamps` holds every frame's timestamp from an earlier pass, and allows a seek.
        """

    def unedited(self) -> Footage:
        """Return the footage with frames whose edits are not seen in this one's."""

    def frame_at(self, seconds: float) -> Picture:
        """Return the frame that is displayed this many seconds after the first."""
