"""Decoding a clip from any frame on, through damage, with exact timestamps."""

import hashlib
import math
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import chain, dropwhile, islice, takewhile
from pathlib import Path

import av
import numpy as np
from av import VideoFrame, VideoStream
from av.container import Container, InputContainer
from av.stream import Disposition, Stream

from agetool.errors import AgetoolError, UnsupportedFileError
from agetool.imaging.picture import Picture
from agetool.media.colour import grade_for, space_of_tags
from agetool.media.timeline import FrameClock, fraction_of
from agetool.media.video import planes
from agetool.media.video.decode import DecodedFrame, decode_frames
from agetool.media.video.discontinuities import TimestampOffsets, allows_discontinuities
from agetool.media.video.probe import Probe, probe

SUFFIXES = {
    *(".264", ".3gp", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg"),
    *(".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv", ".y4m"),
    *(".3g2", ".asf", ".divx", ".dv", ".m2t", ".mod", ".tod", ".vob"),
    *(".265", ".avc", ".h264", ".h265", ".hevc", ".ivf", ".m1v", ".m2v", ".mjpeg", ".mjpg", ".mpv"),
    *(".3gpp", ".amv", ".dav", ".dif", ".dvr-ms", ".evo", ".f4v", ".gxf", ".m2p", ".mk3d", ".mpe"),
    *(".mqv", ".nut", ".obu", ".ogm", ".qt", ".rm", ".rmvb", ".tp", ".trp", ".vc1", ".vro", ".wtv"),
}
# By H.273's numbers. Their planes are not luma and two colour differences.
UNSUPPORTED_MATRICES = {8: "YCgCo", 14: "ICtCp", 15: "Dolby's IPT", 16: "YCgCo", 17: "YCgCo"}
DOLBY_PROFILE, DOLBY_COMPATIBILITY = 2, 7  # byte offsets in its configuration record
# Each field's first row in display order, by FFmpeg's field order. Its muxers and tools take TB
# as top first, whatever its header says.
FIELD_ROWS = {2: (0, 1), 3: (1, 0), 4: (0, 1), 5: (1, 0)}
ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own leave alpha out
DEFAULT_RATE = Fraction(25)  # frames per second, where FFmpeg cannot guess one
MIN_SEEK = 5  # seconds; `frame_at` reaches an earlier frame by decoding from the start
SEEK_MARGINS = 0, 2, 20  # seconds before the wanted frame, tried in turn


def open_clip(path: Path) -> tuple[InputContainer, VideoStream]:
    """Open a file, and return it with its first video stream that is not cover art."""
    try:
        # An absolute path cannot be taken for a network address.
        container = av.open(str(path.absolute()))
    except av.FFmpegError as error:
        raise AgetoolError(
            f"{path} is not a video or photo that can be read ({error.strerror}). "
            "Check that it plays, and is whole."
        ) from error
    for stream in container.streams.video:
        if not stream.disposition & Disposition.attached_pic and stream.codec_context:
            return container, stream
    container.close()
    raise AgetoolError(f"{path} has no video that can be decoded. Choose a clip or a photo.")


def tag(name: str, *holders: Stream | Container) -> str | None:
    """Return the first of these holders' values for a tag, which Matroska writes in capitals."""
    values = (v for holder in holders for key, v in holder.metadata.items() if key.lower() == name)
    return next(values, None)


def _start_of(container: InputContainer) -> Fraction:
    """Return the time in seconds at which the first video or audio stream begins."""
    streams = (*container.streams.video, *container.streams.audio)
    timed = (s for s in streams if not s.disposition & Disposition.attached_pic)
    starts = (s.start_time * fraction_of(s.time_base) for s in timed if s.start_time is not None)
    return min(starts, default=Fraction(0))


def _check_colours(path: Path, first: VideoFrame, dolby: bytes | None) -> None:
    """Refuse colours that would be misread."""
    if dolby and len(dolby) > DOLBY_COMPATIBILITY:
        is_dolby_only = dolby[DOLBY_PROFILE] in (5, 10, 20) and not dolby[DOLBY_COMPATIBILITY]
    else:  # a stream without that record: only these profiles state no transfer
        is_dolby_only = bool(first.side_data.get("DOVI_RPU_BUFFER")) and first.color_trc == 2
    kind = "Dolby Vision profile 5" if is_dolby_only else UNSUPPORTED_MATRICES.get(first.colorspace)
    if kind:
        raise UnsupportedFileError(
            f"{path} is in {kind}, whose colours agetool cannot convert. Export it as HDR10, "
            "Dolby Vision profile 8 or ordinary video."
        )


@dataclass(frozen=True)
class VideoSpec:
    """The properties of a video stream that an encoder needs in order to match it."""

    first: VideoFrame  # for its size, format, colour tags and HDR metadata
    clock: FrameClock
    codec: str
    profile: str | None = None
    extradata: bytes | None = None
    aspect: Fraction = Fraction(0)  # a pixel's width over its height; 0 if not stated
    display_matrix: np.ndarray | None = None  # (9,) int32, FFmpeg's 3x3 rotation and flip
    field_order: int = 0  # FFmpeg's AVFieldOrder


class ClipFrame:
    """A `Frame` of a clip, scaled to the clip's largest size, with the packet it came from."""

    def __init__(self, clip: Clip, decoded: DecodedFrame) -> None:
        self._clip, self.frame, self.packet = clip, decoded.frame, decoded.packet
        self.stamp, self.duration = decoded.stamp, decoded.duration
        self.is_damaged, self.is_edited = decoded.is_damaged, False
        size = clip.video.first.width, clip.video.first.height
        if (self.frame.width, self.frame.height) != size:
            self.frame = planes.fit_to_size(self.frame, *size, stretch=clip.is_anamorphic)
            self.is_edited = True  # so its packet cannot be copied

    def picture(self) -> Picture:
        return self._clip.picture(self.frame, self._clip.video)

    def editable(self) -> Picture:
        self.frame.make_writable()  # the decoder may still predict from it
        self.is_edited = True
        return self.picture()


class Clip:
    """`Footage` from a video file.

    `initial_video` describes the stream by its first frame. `video` and `probe` take a pass over
    the file's packets when first used.
    """

    def __init__(self, path: Path, colorspace: str | None = None) -> None:
        self.path, self.notes = path, list[str]()
        self.span: range | None = None  # the frames of the file, if this is an `excerpt`
        self._stamps = range(0)  # and the timestamps that they may have
        container, stream = open_clip(path)
        with container:
            context = stream.codec_context
            holders: list[Stream | Container] = [stream, container, *container.streams]
            rate = fraction_of(stream.guessed_rate) or DEFAULT_RATE
            self.clock = FrameClock(rate, fraction_of(stream.time_base), tag("timecode", *holders))
            self.reel, self.stream_index = tag("reel_name", *holders), stream.index
            self.has_chapters = bool(container.chapters())
            self.is_quicktime = container.format.name.startswith("mov")
            self.allows_discontinuities, self.start = (
                allows_discontinuities(container),
                _start_of(container),
            )
            dolby = context.coded_side_data.get("dovi_conf")
            has_alpha = tag("alpha_mode", stream) == "1"
            self._decoder = ALPHA_DECODERS.get(context.name) if has_alpha else None
            properties = context.codec.canonical_name, stream.profile, context.extradata
            aspect, field_order = fraction_of(stream.sample_aspect_ratio), context.field_order
            if context.format and planes.depth(context.format) > 16:
                raise AgetoolError(f"{path} is floating-point video. Export it as an EXR sequence.")
        if not (first := next((item.frame for item in self._decoded(TimestampOffsets())), None)):
            raise AgetoolError(f"{path} holds no frames. Check that it plays, and is whole.")
        _check_colours(path, first, dolby)
        side_data = first.side_data.get("DISPLAYMATRIX")
        matrix = np.frombuffer(bytes(side_data), np.int32) if side_data else None
        self.is_anamorphic = aspect not in (0, 1)
        self.initial_video = VideoSpec(first, self.clock, *properties, aspect, matrix, field_order)
        self._rotation = (
            np.eye(2) if matrix is None else matrix.reshape(3, 3)[:2, :2].T.astype(float)
        )
        self._rotation /= np.maximum(np.linalg.norm(self._rotation, axis=0), 1)
        self._grade = grade_for(colorspace, space_of_tags(first.color_trc, first.color_primaries))

    @cached_property
    def probe(self) -> Probe:
        """What a pass over the packets finds. Raises for a truncated file."""
        container, stream = open_clip(self.path)
        with container:
            return probe(self.path, container, stream)

    @cached_property
    def video(self) -> VideoSpec:
        """As `initial_video`, but at the clip's largest frame size, to which all are scaled."""
        initial_video, first = self.initial_video, self.initial_video.first
        size = first.width, first.height
        width, height = max([size, *sorted(self.probe.sizes)], key=math.prod)
        if len(self.probe.sizes) > 1:
            self.notes.append(f"It changes size on the way, and was fitted into {width}x{height}.")
        if (width, height) == size:
            return initial_video
        stretch = Fraction(size[0] * height, size[1] * width) if self.is_anamorphic else 1
        first = planes.fit_to_size(first, width, height, self.is_anamorphic)
        return replace(initial_video, first=first, aspect=initial_video.aspect * stretch)

    def excerpt(self, span: range) -> Clip:
        """Return these frames as a clip of their own. The frame rate must be constant."""
        video, origin, excerpt = self.video, next(self.frames()).stamp, copy(self)
        step = 1 / (self.clock.rate * self.clock.time_base)
        ends = (math.ceil(origin + (at - Fraction(1, 2)) * step) for at in (span.start, span.stop))
        excerpt.span, excerpt._stamps = span, range(*ends)
        excerpt.clock = self.clock.starting_at(span.start)
        excerpt.video = replace(video, clock=excerpt.clock)
        return excerpt

    @property
    def digest(self) -> str:
        video, tags = self.video, [getattr(self.video.first, name) for name in planes.TAGS]
        properties = (
            self.probe.digest,
            tags,
            self._rotation.tolist(),
            video.aspect,
            video.field_order,
        )
        timing = self.clock.time_base, *filter(None, [self.span])
        return hashlib.sha256(repr((*properties, *timing)).encode()).hexdigest()

    @property
    def expected_frames(self) -> int:
        return len(self.span) if self.span else self.probe.packets

    def picture(self, frame: VideoFrame, video: VideoSpec) -> Picture:
        """Return a view of a decoded frame, with the clip's rotation, fields and colour space."""
        picture = planes.picture_of(frame, self._rotation, float(video.aspect or 1))
        rows = FIELD_ROWS.get(video.field_order, (0, 1) if frame.interlaced_frame else ())
        return replace(picture, grade=self._grade, field_rows=rows)

    def frames(self, start: int = 0, stamps: np.ndarray | None = None) -> Iterator[ClipFrame]:
        items = self._decoded_from(start, stamps, self.probe.offsets)
        if self.span:
            items = takewhile(lambda item: item.stamp < self._stamps.stop, items)
        return (ClipFrame(self, item) for item in items)

    def unedited(self) -> Clip:
        return self  # it keeps no frames

    def frame_at(self, seconds: float) -> Picture:
        """Return the frame that is displayed this many seconds after the first."""
        unit, shown = self.clock.time_base, next(self._decoded(TimestampOffsets()))
        # Finding discontinuities takes a pass over the file, which most files are spared.
        offsets = (
            self.probe.offsets if seconds and self.allows_discontinuities else TimestampOffsets()
        )
        origin = shown.stamp
        wanted = origin + round(seconds / unit)
        for item in (seconds > MIN_SEEK and self._seek_before(wanted, offsets)) or self._decoded(
            offsets
        ):
            if item.stamp > wanted:
                return self.picture(shown.frame, self.initial_video)
            shown = item
        if seconds > (length := float((shown.stamp + shown.duration - origin) * unit)):
            raise AgetoolError(f"{self.path} lasts {length:.2f} seconds. Choose an earlier --at.")
        return self.picture(shown.frame, self.initial_video)

    def _decoded_from(
        self, start: int, stamps: np.ndarray | None, offsets: TimestampOffsets
    ) -> Iterator[DecodedFrame]:
        if (
            start
            and stamps is not None
            and (frames := self._seek_before(wanted := int(stamps[start]), offsets))
        ):
            item = next(dropwhile(lambda item: item.stamp < wanted, frames), None)
            if item and item.stamp == wanted:
                return chain([item], frames)
        if not self.span:
            return islice(self._decoded(offsets), start, None)
        frames = self._seek_before(first := self._stamps.start, offsets) or self._decoded(offsets)
        return islice(dropwhile(lambda item: item.stamp < first, frames), start, None)

    def _seek_before(self, stamp: int, offsets: TimestampOffsets) -> Iterator[DecodedFrame] | None:
        """Decode from a keyframe at or before `stamp`. Return None if the file cannot seek."""
        # A seek can land late: on a keyframe that earlier frames follow, or by a poor index.
        for seconds in SEEK_MARGINS:
            frames = self._decoded(offsets, stamp - round(seconds / self.clock.time_base))
            item = next(frames, None)
            if item and item.is_timed and item.frame.key_frame and item.stamp <= stamp:
                return chain([item], frames)
        return None

    def _decoded(
        self, offsets: TimestampOffsets, seek: int | None = None
    ) -> Iterator[DecodedFrame]:
        container, stream = open_clip(self.path)
        with container:
            decoder = stream.codec_context
            if self._decoder:
                decoder = av.Codec(self._decoder).create("video")
                for name in planes.TAGS:
                    setattr(decoder, name, getattr(stream.codec_context, name))
            if seek is not None:
                if stream.start_time is None or seek < stream.start_time:  # raw, or too near
                    return
                try:
                    if offsets:  # the file's own timestamps repeat
                        times, positions = self.probe.keyframes.T
                        position = int(positions[times <= seek].max(initial=0))
                        container.seek(position, unsupported_byte_offset=True)
                    else:
                        container.seek(seek, stream=stream)
                except av.FFmpegError:
                    return
            try:
                yield from decode_frames(
                    offsets.restamped(container.demux(stream)), decoder, self.clock.step
                )
            except av.FFmpegError as error:
                raise AgetoolError(
                    f"{self.path} cannot be read ({error.strerror}). Copy or export it again."
                ) from error
