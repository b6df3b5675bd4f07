"""A setting that changes over time."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

type Value = float | str


@dataclass(frozen=True)
class Keyframes:
    """A setting's values at some frames, and over some ranges of frames."""

    points: Sequence[tuple[int, Value]]  # sorted. Numbers change evenly between two, and words hold
    spans: Sequence[tuple[range, Value]] = ()  # sorted and apart. They override the points

    @property
    def values(self) -> list[Value]:
        return [value for _, value in (*self.points, *self.spans)]

    def at(self, frame: int, seconds: np.ndarray) -> Value:
        """`seconds` holds each frame's time."""
        span = bisect_right(self.spans, frame, key=lambda span: span[0].start) - 1
        if span >= 0 and frame in self.spans[span][0]:
            return self.spans[span][1]
        after = bisect_right(self.points, frame, key=lambda point: point[0])
        if after in (0, len(self.points)):
            return self.points[max(after - 1, 0)][1]
        (start, first), (end, second) = self.points[after - 1 : after + 1]
        if isinstance(first, str) or isinstance(second, str):
            return first
        return float(np.interp(seconds[frame], seconds[[start, end]], (first, second)))
