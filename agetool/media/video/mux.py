"""Muxing new video with everything else in the source: sound, subtitles, chapters and tags."""

import heapq
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av import Packet, VideoStream
from av.container import InputContainer, OutputContainer
from av.stream import Discard, Disposition, Stream

from agetool.media import xmp
from agetool.media.alteration_notice import with_notice
from agetool.media.timeline import Timeline, fraction_of
from agetool.media.video.clip import Clip, open_clip, tag
from agetool.media.video.colour_tags import MATRICES
from agetool.media.video.discontinuities import TimestampOffsets
from agetool.media.video.encode import Encoder, segment_packets
from agetool.media.video.mp4_boxes import Mp4Metadata
from agetool.media.video.trim import TimeRange, chapters_within, packets_within

FORMATS = {
    ".avi": "avi",
    ".m4v": "mp4",
    ".mkv": "matroska",
    ".mov": "mov",
    ".mp4": "mp4",
    ".mxf": "mxf",
    ".webm": "webm",
}
CONSTANT_RATE_FORMATS = ("avi", "mxf")
# Tags that describe the old file or its old video packets.
STALE_TAGS = (
    "encoder",
    "duration",
    "major_brand",
    "minor_version",
    "compatible_brands",
    "alpha_mode",
)
STALE_VIDEO_TAGS = ("bps", "number_of_", "_statistics")
DOLBY = "DOVI_RPU_BUFFER"
MIME_SUBTYPES = {"mjpeg": "jpeg"}
QUICKTIME = ("mov", "mp4")
MAX_START_DELAY = 10  # seconds; a later start is taken for a clock time, and moved to zero
CAPTION_TRACK = 2**20  # the stream index that stands for a track made from embedded captions


@dataclass(frozen=True)
class KeptStream:
    """One of the source's other streams, and a file with its conversion if it needed one."""

    index: int
    converted: Path | None = None


@dataclass(frozen=True)
class Muxer:
    """Writes the output file from encoded segments and the source's other streams."""

    encoder: Encoder
    suffix: str
    clip: Clip | None = None  # whose tags and streams to keep
    kept_streams: Sequence[KeptStream] = ()
    template: Path | None = None  # a clip in the new codec, whose container holds the HDR metadata
    metadata: Mp4Metadata = field(default_factory=Mp4Metadata)  # of an MP4 or MOV source

    def join(
        self, segments: Sequence[Path], timeline: Timeline, part: range, path: Path, altered: bool
    ) -> None:
        """Write `path` from the segments, which hold the frames whose numbers are in `part`.

        `altered` adds the notice to the tags. Raises FFmpeg's errors, and ValueError for a stream
        that the container cannot hold.
        """
        kind, unit = self._format, timeline.clock.time_base
        stamps, span = timeline.stamps[part.start : part.stop + 1], self.clip and self.clip.span
        time_range = TimeRange(
            start := int(stamps[0]) * unit,
            int(stamps[-1]) * unit,
            part.start > 0 or bool(span and span.start),
            part.stop < len(timeline) or bool(span),
            start if timeline.clock.is_numbered or kind in CONSTANT_RATE_FORMATS else self._origin,
        )
        stamps = stamps - round(time_range.shift / unit)
        if kind in CONSTANT_RATE_FORMATS:
            ticks, rising = (
                np.round(stamps * float(unit * timeline.clock.rate)),
                np.arange(len(stamps)),
            )
            stamps, unit = (
                np.maximum.accumulate(ticks.astype(int) - rising) + rising,
                1 / timeline.clock.rate,
            )
        with ExitStack() as stack:
            source, own = self._opened(stack, self.clip.path) if self.clip else (None, None)
            options = self._options(source, unit)
            output = stack.enter_context(av.open(str(path), "w", kind, container_options=options))
            packet_sources, targets = [], {}
            video_index = own.index if own and kind != "mxf" else -1
            for item in sorted(
                [KeptStream(video_index), *self.kept_streams], key=lambda item: item.index
            ):
                if item.index == video_index:
                    video = self._add_video(output, own, stack, segments[0])
                    video.time_base = unit
                    packet_sources.append(
                        _assigned_to(video, unit, segment_packets(segments, part.start, stamps))
                    )
                elif source and item.converted:
                    other = stack.enter_context(av.open(str(item.converted)))
                    original = (
                        other.streams[0]
                        if item.index == CAPTION_TRACK
                        else source.streams[item.index]
                    )
                    target = _add_stream(output, other.streams[0], original)
                    packet_sources.append(
                        packets_within(other, {0: target}, time_range, TimestampOffsets())
                    )
                elif source and (picture := _add_cover(output, source, item.index)) is not None:
                    packet_sources.append(iter(picture))
                elif source:
                    targets[item.index] = _add_stream(output, *[source.streams[item.index]] * 2)
            if source and self.clip:
                output.metadata.update(_without_stale(source.metadata))
                output.set_chapters(chapters_within(source.chapters(), time_range))
                packet_sources.append(
                    packets_within(source, targets, time_range, self.clip.probe.offsets)
                )
            own_xmp = self.metadata.xmp or (tag("xmp", output) or "").encode()
            new_xmp = xmp.marked(own_xmp) if altered else own_xmp
            self._write_tags(output, video, timeline, part.start, altered, new_xmp)
            for packet in heapq.merge(
                *packet_sources, key=lambda p: (p.dts or 0) * float(p.time_base)
            ):
                output.mux(packet)
        if kind in QUICKTIME:
            self.metadata.add_to(path, new_xmp)

    @property
    def _origin(self) -> Fraction:
        """The source time, in seconds, that becomes zero in the output.

        MP4 and MOV keep a late start between them. Matroska would count it in its length.
        """
        if not (clip := self.clip) or (clip.is_quicktime and self._format in QUICKTIME):
            return Fraction(0)
        return (
            clip.start
            if clip.allows_discontinuities or clip.start > MAX_START_DELAY
            else Fraction(0)
        )

    @property
    def _format(self) -> str:
        """FFmpeg's muxer. Only its MP4 one writes Dolby Vision's box, so a .mov may use it."""
        video = self.encoder.video
        is_dolby = self.encoder.choice.codec == "hevc" and video.first.side_data.get(DOLBY)
        return "mp4" if self.suffix == ".mov" and is_dolby else FORMATS[self.suffix]

    @staticmethod
    def _opened(stack: ExitStack, path: Path) -> tuple[InputContainer, VideoStream]:
        container, stream = open_clip(path)
        return stack.enter_context(container), stream

    def _options(self, source: InputContainer | None, unit: Fraction) -> dict[str, str]:
        kind = self._format
        options = {} if kind in CONSTANT_RATE_FORMATS else {"avoid_negative_ts": "disabled"}
        if kind in QUICKTIME:
            # "Unofficial" lets the Dolby Vision, stereo and spherical boxes through.
            options |= {"strict": "unofficial", "video_track_timescale": str(unit.denominator)}
            options |= {"brand": "qt  "} if self.suffix == ".mov" else {}
            flags = "+write_colr" * (self.encoder.choice.colour.matrix in MATRICES)
            if source:
                options |= _chapter_timescale(source, unit)
                kept = (
                    source.streams[c.index] for c in self.kept_streams if c.index != CAPTION_TRACK
                )
                # FFmpeg writes either makers' own tags or cover art. Apple's form is copied whole.
                has_own_tags = not self.metadata.has_keys and any("." in k for k in source.metadata)
                if has_own_tags and not any(map(is_cover, kept)):
                    flags += "+use_metadata_tags"
            options |= {"movflags": flags} if flags else {}
        return options

    def _add_video(
        self, output: OutputContainer, own: VideoStream | None, stack: ExitStack, segment: Path
    ) -> VideoStream:
        encoder, video = self.encoder, self.encoder.video
        template = own if encoder.choice.codec == video.codec else None
        if self.template:
            _, template = self._opened(stack, self.template)
        if template:  # only a template hands on the container's HDR, stereo and cropping metadata
            stream, headers = (
                output.add_stream_from_template(template, opaque=True),
                encoder.headers(segment),
            )
            context = stream.codec_context
            encoder.set_stream_properties(context)
            context.extradata, context.reorder_depth = headers.extradata, headers.reorder_depth
            context.bits_per_coded_sample = headers.bits_per_coded_sample
            if headers.codec_tag.strip("\0") and FORMATS[self.suffix] in ("mov", "matroska"):
                context.codec_tag = headers.codec_tag
        else:
            stream = output.add_stream(encoder.choice.encoder, video.clock.rate)  # type: ignore[assignment]
            encoder.configure(stream.codec_context)
        if video.display_matrix is not None:
            stream.set_display_matrix(video.display_matrix.tolist())
        if encoder.choice.codec == "hevc" and FORMATS[self.suffix] in QUICKTIME:
            stream.codec_context.codec_tag = "hvc1"  # the only tag that Apple's players open
        if own:
            tags = _without_stale(own.metadata).items()
            stream.metadata.update(
                {k: v for k, v in tags if not k.lower().startswith(STALE_VIDEO_TAGS)}
            )
            stream.disposition = own.disposition
        return stream

    def _write_tags(
        self,
        output: OutputContainer,
        video: Stream,
        timeline: Timeline,
        first: int,
        altered: bool,
        packet: bytes,
    ) -> None:
        is_mxf = FORMATS[self.suffix] == "mxf"
        timecode = timeline.timecode(first) if timeline.clock.timecode or first else None
        for name, value in (("timecode", timecode), ("reel_name", self.clip and self.clip.reel)):
            for holder in (video, output):
                if value and (holder is video or is_mxf or tag(name, holder)):
                    _set_tag(holder.metadata, name, value)
        if altered:
            name = "comment_agetool" if is_mxf else "comment"  # MXF keeps only named comments
            _set_tag(output.metadata, name, with_notice(tag(name, output) or ""))
        if self._format in ("matroska", "webm"):  # XMP has no place of its own there
            _set_tag(output.metadata, "xmp", packet.decode(errors="replace"))
        elif self._format in QUICKTIME:
            _set_tag(output.metadata, "xmp", "")


def _chapter_timescale(source: InputContainer, unit: Fraction) -> dict[str, str]:
    """A chapter's length must fit 31 bits. FFmpeg's own timescale may leave it three minutes."""
    lengths = [(c["end"] - c["start"]) * fraction_of(c["time_base"]) for c in source.chapters()]
    if not lengths:
        return {}
    fine = unit.denominator * max(48_000 // unit.denominator, 1)  # no coarser than the sound needs
    return {"movie_timescale": str(fine if max(lengths) * fine < 2**31 else 1000)}


def other_streams(container: InputContainer, own: Stream) -> list[Stream]:
    """Return the streams besides `own`. Timecode and chapter tracks are rebuilt from tags."""
    return [
        stream
        for stream in container.streams
        if stream.index != own.index
        and not (stream.type == "data" and "timecode" in stream.metadata)
        and not (stream.type == "data" and stream.discard == Discard.all)
    ]


def descriptive_tags(path: Path) -> set[str]:
    """Name a file's tags, except those that describe its coding or are checked separately."""
    container, _ = open_clip(path)
    with container:
        names = {name.lower() for name in _without_stale(container.metadata)}
        if container.format.name == "mxf":  # the rest describe the file and what wrote it
            names = {name for name in names if name.startswith("comment_")}
    return names - {"timecode", "reel_name", "xmp"}


def is_cover(stream: Stream) -> bool:
    return bool(stream.disposition & Disposition.attached_pic)


def _add_stream(output: OutputContainer, template: Stream, original: Stream) -> Stream:
    if template.type == "data" and not template.name:
        raise ValueError("FFmpeg would write a broken header for data that it does not know")
    stream = output.add_stream_from_template(template, opaque=True)
    stream.metadata.update(_without_stale(original.metadata))
    stream.disposition = original.disposition
    return stream


def _add_cover(output: OutputContainer, source: InputContainer, index: int) -> list[Packet] | None:
    """Return the packets to write, or None if this stream is no cover."""
    if not is_cover(stream := source.streams[index]):
        return None
    with av.open(source.name) as again:  # a cover is among the first packets
        data = bytes(next(again.demux(again.streams[index])))
    if output.format.name == "matroska":
        kind = MIME_SUBTYPES.get(stream.name or "", stream.name)
        name = tag("filename", stream) or f"cover.{'jpg' if kind == 'jpeg' else kind}"
        output.add_attachment(name, tag("mimetype", stream) or f"image/{kind}", data)
        return []
    if output.format.name != "mp4":
        raise ValueError("only MP4 and Matroska hold cover art")
    packet = Packet(data)
    packet.pts = packet.dts = 0
    return list(
        _assigned_to(_add_stream(output, stream, stream), Fraction(1, 90_000), iter([packet]))
    )


def _assigned_to(stream: Stream, unit: Fraction, packets: Iterator[Packet]) -> Iterator[Packet]:
    for packet in packets:
        packet.stream, packet.time_base = stream, unit
        yield packet


def _without_stale(tags: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in tags.items() if key.lower() not in STALE_TAGS}


def _set_tag(tags: dict[str, str], name: str, value: str) -> None:
    for key in [key for key in tags if key.lower() == name]:
        del tags[key]
    if value:
        tags[name] = value
