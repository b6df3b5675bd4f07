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
from agetool.media.video.joins import Joins

LOOK_PAST = 30  # seconds; no file stores its streams further out of step


@dataclass(frozen=True)
class TimeRange:
    """When the pictures start and end, in seconds, and whether the clip goes on beyond each."""

    start: Fraction
    end: Fraction
    cuts_start: bool
    cuts_end: bool
    origin: Fraction = Fraction(0)  # the time that becomes zero, unless the start is cut

    @property
    def shift(self) -> Fraction:
        return self.start if self.cuts_start else self.origin

    def overlap(self, start: int, end: int, unit: Fraction) -> tuple[int, int]:
        """Clip a span, given in `unit`."""
        return (
            max(start, round(self.start / unit)) if self.cuts_start else start,
            min(end, round(self.end / unit)) if self.cuts_end else end,
        )


def chapters_within(chapters: Sequence[Any], window: TimeRange) -> list[Any]:
    kept = []
    for chapter in chapters:
        unit = fraction_of(chapter["time_base"])
        start, end = window.overlap(chapter["start"], chapter["end"], unit)
        if start < end or start == end == chapter["start"] == chapter["end"]:
            shift = round(window.shift / unit)
            kept.append(chapter | {"start": max(start - shift, 0), "end": max(end - shift, 0)})
    return kept


def packets_within(
    source: InputContainer, targets: dict[int, Stream], window: TimeRange, joins: Joins
) -> Iterator[Packet]:
    """Yield the packets of the source's streams in `targets`, bound for the streams given there."""
    if not targets:
        return
    for stream in source.streams:
        if stream.index not in targets:
            stream.discard = Discard.all
    for packet in joins.restamped(source.demux([source.streams[index] for index in targets])):
        if not packet.size:
            continue
        unit = fraction_of(packet.time_base)
        target, kept = targets[packet.stream_index], packet
        if packet.pts is not None and (window.cuts_start or window.cuts_end):
            if window.cuts_end and packet.pts * unit > window.end + LOOK_PAST:
                return
            start, end = window.overlap(packet.pts, packet.pts + (packet.duration or 1), unit)
            if start >= end:
                continue
            kept = _trimmed(packet, start, end)
        shift = round(window.shift / unit)
        kept.pts, kept.dts = (None if at is None else at - shift for at in (kept.pts, kept.dts))
        kept.stream, kept.time_base = target, unit
        yield kept


def _trimmed(packet: Packet, start: int, end: int) -> Packet:
    """Uncompressed sound is cut to the sample. A compressed packet can only hang over the edge."""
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
