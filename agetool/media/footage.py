"""What a clip, a numbered sequence and a photo have in common."""

from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

import numpy as np

from agetool.imaging.picture import Picture
from agetool.media.timeline import FrameClock


class Frame(Protocol):
    stamp: int  # when it is shown, in the clock's time base
    duration: int

    @property
    def is_damaged(self) -> bool: ...

    def picture(self) -> Picture:
        """Return a view of the frame, which must not be edited."""

    def editable(self) -> Picture:
        """Return a view whose edits are written out with the frame."""


class Footage(Protocol):
    path: Path
    notes: list[str]  # what the user should know of it

    @property
    def clock(self) -> FrameClock: ...

    @property
    def digest(self) -> str:
        """Changes when the pictures or their times do."""

    @property
    def expected_frames(self) -> int: ...

    def frames(self, start: int = 0, stamps: np.ndarray | None = None) -> Iterator[Frame]:
        """Yield each frame from number `start`. `stamps`, from an earlier pass, allows a seek."""

    def frame_at(self, seconds: float) -> Picture:
        """Return the frame on show this long after the first."""
