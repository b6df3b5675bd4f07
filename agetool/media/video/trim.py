"""Taking the sound, subtitles and chapters that belong to a part of a clip."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from av import AudioStream, Packet
from av.container import InputContainer
from av.stream import Discard, Stream

from agetool.media.timeline import fraction_of
from agetool.media.video.discontinuities import TimestampOffsets

MAX_INTERLEAVE = 30  # seconds; no file stores its streams further out of step


@dataclass(frozen=True)
class TimeRange:
    """The source times, in seconds, at which the output starts and ends."""

    start: Fraction
    end: Fraction
    cuts_start: bool  # whether the source has frames before `start`
    cuts_end: bool  # and after `end`
    origin: Fraction = Fraction(0)  # the time that becomes zero, unless the start is cut

    @property
    def shift(self) -> Fraction:
        """The seconds to subtract from a source time to get the output's."""
        return self.start if self.cuts_start else self.origin

    def overlap(self, start: int, end: int, unit: Fraction) -> tuple[int, int]:
        """Limit a span, in units of `unit` seconds, to this range at the ends that are cut."""
        return (
            max(start, round(self.start / unit)) if self.cuts_start else start,
            min(end, round(self.end / unit)) if self.cuts_end else end,
        )


def chapters_within(chapters: Sequence[Any], time_range: TimeRange) -> list[Any]:
    """Return PyAV's chapters that overlap the range, trimmed and shifted to the output's times."""
    kept = []
    for chapter in chapters:
        unit = fraction_of(chapter["time_base"])
        start, end = time_range.overlap(chapter["start"], chapter["end"], unit)
        if start < end or start == end == chapter["start"] == chapter["end"]:
            shift = round(time_range.shift / unit)
            kept.append(chapter | {"start": max(start - shift, 0), "end": max(end - shift, 0)})
    return kept


def packets_within(
    source: InputContainer,
    targets: dict[int, Stream],
    time_range: TimeRange,
    offsets: TimestampOffsets,
) -> Iterator[Packet]:
    """Yield the packets in the range, with the output's timestamps.

    `targets` maps the index of each source stream that is wanted to its output stream.
    """
    if not targets:
        return
    for stream in source.streams:
        if stream.index not in targets:
            stream.discard = Discard.all
    for packet in offsets.restamped(source.demux([source.streams[index] for index in targets])):
        if not packet.size:
            continue
        unit = fraction_of(packet.time_base)
        target, kept = targets[packet.stream_index], packet
        if packet.pts is not None and (time_range.cuts_start or time_range.cuts_end):
            if time_range.cuts_end and packet.pts * unit > time_range.end + MAX_INTERLEAVE:
                return
            start, end = time_range.overlap(packet.pts, packet.pts + (packet.duration or 1), unit)
            if start >= end:
                continue
            kept = _trimmed(packet, start, end)
        shift = round(time_range.shift / unit)
        kept.pts, kept.dts = (None if at is None else at - shift for at in (kept.pts, kept.dts))
        kept.stream, kept.time_base = target, unit
        yield kept


def _trimmed(packet: Packet, start: int, end: int) -> Packet:
    """Cut PCM to the sample, and shorten a subtitle. Other packets are kept whole."""
    stream, origin, length = packet.stream, packet.pts or 0, packet.duration or 1
    if isinstance(stream, AudioStream) and (
        bits := re.fullmatch(r"pcm_[suf](\d+)([lb]e)?", stream.name)
    ):
        width = stream.codec_context.layout.nb_channels * int(bits[1]) // 8
        cuts = (round((at - origin) / length * packet.size / width) * width for at in (start, end))
        packet = Packet(bytes(packet)[slice(*cuts)])
        packet.is_keyframe = True
    elif stream and stream.type != "subtitle":
        return packet
    packet.pts, packet.dts, packet.duration = start, start, end - start
    return packet
