"""Small copies of a clip's frames, in any order, at little more than the cost of one decoding."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from agetool.imaging.picture import Picture
from agetool.media.footage import Footage, Frame

LONG_SIDE = 640  # pixels, at most
RUN, RUNS_HELD = 32, 5  # frames that are decoded together, and how many such runs are kept
MAX_SKIP = 128  # frames; to go further ahead, a seek is quicker than decoding on


class ReducedFrames:
    """Call it with a frame's number for that frame's first field, reduced."""

    def __init__(self, footage: Footage, stamps: np.ndarray) -> None:
        self._footage, self._stamps = footage, stamps
        self._frames: Iterator[Frame] | None = None
        self._next = 0  # the number of the frame that `_frames` gives next
        self._runs: dict[int, list[Picture]] = {}  # by first frame, the least recently used first

    def __call__(self, number: int) -> Picture:
        first = number - number % RUN
        self._runs[first] = run = self._runs.pop(first, None) or self._decoded(first)
        if len(self._runs) > RUNS_HELD:
            del self._runs[next(iter(self._runs))]
        return run[number - first]

    def _decoded(self, first: int) -> list[Picture]:
        if not self._frames or not 0 <= first - self._next <= MAX_SKIP:
            self._frames, self._next = self._footage.frames(first, self._stamps), first
        frames = islice(self._frames, first - self._next, first + RUN - self._next)
        self._next = first + RUN
        return [frame.picture().fields()[0].reduced(LONG_SIDE) for frame in frames]
