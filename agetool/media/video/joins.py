"""Recordings that were joined end to end, whose timestamps start again or leap at each join."""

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

# The seconds back and forward from which a step is a join. FFmpeg's command uses the same.
BACK, FORWARD = 0.1, 10
REORDERED = 17  # frames; where decoding times are only inferred, they may run back by fewer


def has_free_clock(container: InputContainer) -> bool:
    """Say whether timestamps come from a recorder's clock, as in TS and VOB, which may leap."""
    return bool(container.format.flags & Flags.ts_discont.value)


@dataclass(frozen=True)
class Joins:
    """What to add to each stream's timestamps, so that they run on."""

    # By stream: the bytes at which its unbroken runs start, and the seconds to add in each.
    offsets: dict[int, tuple[list[int], list[float]]] = field(default_factory=dict)
    video: int = 0  # the stream whose runs subtitles and data follow

    def __bool__(self) -> bool:
        return bool(self.offsets)

    def ticks(self, stream: int, position: int, unit: Fraction) -> int:
        starts, seconds = self.offsets.get(stream) or self.offsets[self.video]
        return round(seconds[max(bisect_right(starts, position) - 1, 0)] / unit)

    def restamped(self, packets: Iterable[Packet]) -> Iterator[Packet]:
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
    """Packets of one stream with no leap between them. Places are in bytes, times in seconds."""

    start: int
    end: int
    decoded: float = 0  # the last packet's decoding time
    first: float = inf
    last: float = -inf  # when its last packet ends

    @property
    def middle(self) -> float:
        return (self.start + self.end) / 2


class JoinFinder:
    """Is shown every packet of a file in turn."""

    def __init__(self, container: InputContainer, video: VideoStream) -> None:
        self._video, self._step = video.index, 1 / float(video.guessed_rate or 25)
        is_free = has_free_clock(container)
        self._back = BACK if is_free else max(REORDERED * self._step, 1)
        self._forward = FORWARD if is_free else inf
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
        back = self._back if dts is not None else max(self._back, REORDERED * self._step)
        if not runs or not -back < decoded - runs[-1].decoded < self._forward:
            runs.append(_Run(position, position))
        length = (packet.duration or 0) * unit or self._step * (stream == self._video)
        run = runs[-1]
        run.end, run.decoded = position, decoded
        run.first, run.last = min(run.first, shown), max(run.last, shown + length)

    def joins(self) -> Joins:
        """Each part follows the last as closely as none of its streams overlap, so sync holds."""
        starts = self._part_starts()
        if len(starts) < 2:
            return Joins()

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
        return Joins(offsets, self._video)

    def _part_starts(self) -> list[int]:
        """A leap of the picture through which the sound runs on is a held frame, and no join."""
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
