"""Times as editors write them: seconds, clock times, timecodes and frame numbers."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from agetool.errors import AgetoolError

CLOCK_TIME = r"(\d{1,6}(:[0-5]?\d){0,2})(\.\d*)?|\.\d+"
TIMECODE = r"(\d{1,2})[:;]([0-5]\d)[:;]([0-5]\d)[:;](\d{2,3})"
FRAME_NUMBER = r"(\d{1,9})f"
ACCEPTED_FORMS = (
    "seconds, a time such as 1:02:03.5, a timecode such as 01:02:03:12, or a frame such as 86f"
)
TIME_TOLERANCE = 0.0011  # seconds; Matroska rounds its timestamps to thousandths


def fraction_of(ratio: Any) -> Fraction:
    """Convert one of PyAV's ratios. One that is missing or undefined gives 0."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(0)


def seconds_in(text: str, where: str = "--at") -> float:
    """Read seconds, M:SS or H:MM:SS, each with or without a fraction."""
    if not re.fullmatch(CLOCK_TIME, text.strip()):
        raise AgetoolError(f"{where} cannot be {text}. Give seconds, or a time such as 1:02:03.5.")
    return sum(float(part) * 60**place for place, part in enumerate(reversed(text.split(":"))))


def merged(spans: Iterable[range]) -> list[range]:
    """Return ranges of frames in order, with those that touch or overlap joined."""
    joined: list[range] = []
    for span in sorted(spans, key=lambda span: span.start):
        if joined and span.start <= joined[-1].stop:
            span = range(joined[-1].start, max(joined.pop().stop, span.stop))
        joined.append(span)
    return joined


@dataclass(frozen=True)
class Moment:
    """A time as the user typed it, which only a `Timeline` can turn into a frame."""

    text: str
    where: str  # the option or key, for errors

    @classmethod
    def of(cls, typed: str | float, where: str) -> Moment:
        text = (
            typed.strip().lower()
            if isinstance(typed, str)
            else f"{typed:f}".rstrip("0").rstrip(".")
        )
        if not re.fullmatch(f"({CLOCK_TIME})s?|{TIMECODE}|{FRAME_NUMBER}", text):
            raise AgetoolError(f"{where} cannot be {typed}. Give {ACCEPTED_FORMS}.")
        return cls(text, where)


@dataclass(frozen=True)
class FrameClock:
    """A file's frame rate, time base and start timecode."""

    rate: Fraction  # frames per second
    time_base: Fraction  # the unit of its timestamps, in seconds
    timecode: str | None = None  # of the first frame; a semicolon in it means drop-frame
    is_numbered: bool = False  # a sequence's timestamps are its files' numbers

    @property
    def step(self) -> int:
        """A frame's nominal duration, in units of the time base."""
        return max(round(1 / (self.rate * self.time_base)), 1)

    def starting_at(self, frame: int) -> FrameClock:
        """Return the clock of an excerpt that starts at this frame, counted from 0."""
        start = self.count_of(self.timecode or "")
        if start is None and (self.is_numbered or not frame):
            return self
        return replace(self, timecode=self.label((start or 0) + frame))

    def at_rate(self, rate: Fraction | None) -> FrameClock:
        """Return a sequence's clock at another frame rate, if one is given."""
        return replace(self, rate=rate, time_base=1 / rate) if rate else self

    @property
    def _timecode_base(self) -> tuple[int, int]:
        """The frame labels in a second, and those that drop-frame skips in nine minutes of ten."""
        base = max(round(self.rate), 1)
        drops = ";" in (self.timecode or "") and base % 30 == 0
        return base, base // 15 * drops

    # Not the `timecode` package, which truncates the rate and so runs 148 s an hour fast at
    # 24.99 fps, fails under 1 fps, and has no drop-frame for a file that states exactly 30 fps.
    def count_of(self, timecode: str) -> int | None:
        """Return the frames since midnight, or None if this is no timecode at this rate."""
        base, skipped = self._timecode_base
        if not (fields := re.fullmatch(TIMECODE, timecode)) or int(fields[4]) >= base:
            return None
        minutes = 60 * int(fields[1]) + int(fields[2])
        labels = (60 * minutes + int(fields[3])) * base + int(fields[4])
        return labels - skipped * (minutes - minutes // 10)

    def label(self, count: int) -> str:
        """Return the timecode of the frame `count` frames after midnight. It wraps at 24 h."""
        base, skipped = self._timecode_base
        tens, rest = divmod(count, 600 * base - 9 * skipped)
        count += skipped * (9 * tens + max(rest - skipped, 0) // (60 * base - skipped))
        seconds, frames = divmod(count, base)
        clock = f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
        return f"{clock}{';' if skipped else ':'}{frames:02}"


STILL = FrameClock(Fraction(1), Fraction(1))  # the clock of a photo that is not animated


class Timeline:
    """The time of every frame of some footage. It converts between times and frames from 0."""

    def __init__(self, clock: FrameClock, stamps: np.ndarray) -> None:
        """`stamps` is (frames + 1,) integers: each frame's timestamp, then the last one's end."""
        self.clock, self.stamps = clock, stamps
        self.seconds = (stamps - stamps[0]) * float(clock.time_base)
        start = clock.count_of(clock.timecode or "")
        self._start = int(stamps[0]) * clock.is_numbered if start is None else start

    def __len__(self) -> int:
        return len(self.stamps) - 1

    def timecode(self, frame: int) -> str:
        return self.clock.label(self._start + round(self.seconds[frame] * float(self.clock.rate)))

    def name_of(self, frame: int) -> str:
        """Return a frame as the user would give it, such as "frame 86f"."""
        return f"frame {self.stamps[frame] if self.clock.is_numbered else frame}f"

    def frame_at(self, moment: Moment) -> int:
        """Return the first frame that starts at or after `moment`, which must be in the file."""
        frame = self._index_of(moment, is_end=False)
        if frame >= len(self):
            raise self._outside_error(moment)
        return frame

    def last_frame_by(self, moment: Moment) -> int:
        """As `frame_at`, but the file's very end counts as its last frame."""
        if (frame := self._index_of(moment, is_end=False)) > len(self):
            raise self._outside_error(moment)
        return min(frame, len(self) - 1)

    def span(self, start: Moment | None, end: Moment | None) -> range:
        """Return the frames from `start` to `end`.

        An end given as a time is exclusive, like an out point. A frame number is inclusive.
        """
        frames = range(
            self.frame_at(start) if start else 0,
            min(self._index_of(end, is_end=True), len(self)) if end else len(self),
        )
        if end and not frames:
            raise AgetoolError(
                f"{end.where} is {end.text}, which is too early. Put it after the start."
            )
        return frames

    def _index_of(self, moment: Moment, is_end: bool) -> int:
        clock, text, tolerance = self.clock, moment.text, TIME_TOLERANCE
        seconds: float | Fraction
        if number := re.fullmatch(FRAME_NUMBER, text):
            if not clock.is_numbered:
                return int(number[1]) + is_end
            seconds = (int(number[1]) + is_end - int(self.stamps[0])) / clock.rate
        elif re.fullmatch(TIMECODE, text):
            if (count := clock.count_of(text)) is None:
                raise self._outside_error(moment)
            count -= self._start
            if count < 0 and self.timecode(len(self)) < self.timecode(0):  # it runs past midnight
                count += clock.count_of("24:00:00:00") or 0
            seconds, tolerance = count / clock.rate, 0.5 / float(clock.rate)
        elif clock.is_numbered and text.isdigit():
            raise AgetoolError(
                f"{moment.where} is {text}, which could be a frame or seconds. "
                f"Write {text}f or {text}s."
            )
        else:
            seconds = seconds_in(text.rstrip("s"))
        if seconds < 0:
            raise self._outside_error(moment)
        return int(np.searchsorted(self.seconds, float(seconds) - tolerance))

    def _outside_error(self, moment: Moment) -> AgetoolError:
        first, last = self.stamps[[0, -2]] if self.clock.is_numbered else (0, len(self) - 1)
        unit = f" seconds (a frame is {moment.text}f)" * moment.text.isdigit()
        return AgetoolError(
            f"{moment.where} is {moment.text}{unit}, which is not in the footage. Choose from "
            f"{self.timecode(0)} to {self.timecode(len(self) - 1)}, from {first}f to {last}f, "
            f"or under {self.seconds[-1]:.2f} seconds."
        )
