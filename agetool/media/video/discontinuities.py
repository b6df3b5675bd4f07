"""Repairing timestamps that restart or jump, as where recordings were concatenated."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import pairwise
from math import inf

from av import Packet, VideoStream
from av.container import InputContainer
from av.format import Flags

from agetool.media.timeline import fraction_of

# Seconds. A larger step between packets is a discontinuity, as in the FFmpeg command.
MAX_STEP_BACK, MAX_STEP_FORWARD = 0.1, 10
MAX_REORDERED = 17  # frames; where decoding times are only inferred, they may run back by fewer


def allows_discontinuities(container: InputContainer) -> bool:
    """Say whether the format's timestamps may jump, as those of TS and VOB may."""
    return bool(container.format.flags & Flags.ts_discont.value)


@dataclass(frozen=True)
class TimestampOffsets:
    """What to add to each stream's timestamps to make them continuous. False if nothing."""

    # The byte positions at which a stream's continuous runs start, and the seconds to add in each.
    by_stream: dict[int, tuple[list[int], list[float]]] = field(default_factory=dict)
    video: int = 0  # the stream whose runs subtitles and data follow

    def __bool__(self) -> bool:
        return bool(self.by_stream)

    def ticks(self, stream: int, position: int, unit: Fraction) -> int:
        """Return the offset for a packet at this byte position, in units of `unit` seconds."""
        starts, seconds = self.by_stream.get(stream) or self.by_stream[self.video]
        return round(seconds[max(bisect_right(starts, position) - 1, 0)] / unit)

    def restamped(self, packets: Iterable[Packet]) -> Iterator[Packet]:
        """Yield the packets, with their timestamps corrected in place."""
        positions = defaultdict[int, int](int)  # not every packet has one
        for packet in packets:
            if self and packet.size:
                stream = packet.stream_index
                positions[stream] = packet.pos or positions[stream]
                ticks = self.ticks(stream, positions[stream], fraction_of(packet.time_base))
                times = packet.pts, packet.dts
                packet.pts, packet.dts = (None if at is None else at + ticks for at in times)
            yield packet


@dataclass
class _Run:
    """Packets of one stream with no discontinuity. `start` and `end` are bytes, times seconds."""

    start: int
    end: int
    decoded: float = 0  # the last packet's decoding time
    first: float = inf
    last: float = -inf  # when its last packet ends

    @property
    def middle(self) -> float:
        return (self.start + self.end) / 2


class DiscontinuityFinder:
    """Finds the discontinuities of a file. `add` every packet in turn, then call `offsets`."""

    def __init__(self, container: InputContainer, video: VideoStream) -> None:
        self._video, self._step = video.index, 1 / float(video.guessed_rate or 25)
        may_jump = allows_discontinuities(container)
        self._back = MAX_STEP_BACK if may_jump else max(MAX_REORDERED * self._step, 1)
        self._forward = MAX_STEP_FORWARD if may_jump else inf
        streams = video, *container.streams.audio
        self._units = {stream.index: float(stream.time_base or 0) for stream in streams}
        self._runs: dict[int, list[_Run]] = {stream.index: [] for stream in streams}

    def add(self, packet: Packet) -> None:
        stream, pts, dts = packet.stream_index, packet.pts, packet.dts
        if stream not in self._runs or pts is None:
            return
        runs, unit = self._runs[stream], self._units[stream]
        position = packet.pos or (runs[-1].end if runs else 0)
        decoded, shown = (pts if dts is None else dts) * unit, pts * unit
        # Without a decoding time, a frame may be shown a few frames before the last one.
        back = self._back if dts is not None else max(self._back, MAX_REORDERED * self._step)
        if not runs or not -back < decoded - runs[-1].decoded < self._forward:
            runs.append(_Run(position, position))
        length = (packet.duration or 0) * unit or self._step * (stream == self._video)
        run = runs[-1]
        run.end, run.decoded = position, decoded
        run.first, run.last = min(run.first, shown), max(run.last, shown + length)

    def offsets(self) -> TimestampOffsets:
        """Place each recording as soon after the last as it can go with no stream overlapping.

        All streams of a recording get the same offset, so they stay in sync.
        """
        starts = self._part_starts()
        if len(starts) < 2:
            return TimestampOffsets()

        def part_of(run: _Run) -> int:
            return max(bisect_right(starts, run.middle) - 1, 0)

        parts = [defaultdict[int, list[_Run]](list) for _ in starts]
        for stream, runs in self._runs.items():
            for run in runs:
                parts[part_of(run)][stream].append(run)
        seconds = [0.0]
        for before, after in pairwise(parts):
            shared = before.keys() & after.keys()
            gaps = (before[stream][-1].last - after[stream][0].first for stream in shared)
            seconds.append(seconds[-1] + max(gaps, default=0))
        offsets = {
            stream: ([run.start for run in runs], [seconds[part_of(run)] for run in runs])
            for stream, runs in self._runs.items()
            if runs
        }
        return TimestampOffsets(offsets, self._video)

    def _part_starts(self) -> list[int]:
        """Return the byte position at which each recording starts.

        A jump in the video while the sound continues is a held frame, and not a new recording.
        """
        pictures = self._runs[self._video]
        sounds = [run for s, runs in self._runs.items() if s != self._video for run in runs]
        return [0] + [
            after.start
            for before, after in pairwise(pictures)
            if not any(
                run.start <= after.start <= run.end
                and run.first <= before.last < after.first <= run.last
                for run in sounds
            )
        ]
