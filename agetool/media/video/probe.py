"""One pass over a clip's packets, for its hash, frame sizes, discontinuities and truncation."""

import hashlib
import re
from array import array
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av import Packet, VideoStream
from av.container import InputContainer

from agetool.errors import AgetoolError
from agetool.media.timeline import fraction_of
from agetool.media.video.discontinuities import DiscontinuityFinder, TimestampOffsets

CAPTIONS = re.compile(rb"GA94\x03|\xb2CC\x01\xf8")  # as ATSC and DVDs put them in the picture
HOLD_CAPTIONS = ("av1", "h264", "hevc", "mpeg2video")
SIZE_CHECK_INTERVAL = 50  # frames, where all are keyframes and so decoding each would be slow
MAX_JITTER = 0.1  # of the median frame duration; a wider spread means a variable frame rate


@dataclass(frozen=True)
class Probe:
    """What a pass over a clip's packets finds."""

    digest: str  # of the video alone, so a new sound mix changes nothing
    packets: int  # of the video
    video_bytes: int
    all_keyframes: bool
    has_constant_rate: bool
    offsets: TimestampOffsets
    keyframes: np.ndarray  # (n, 2) timestamps and byte positions; empty without discontinuities
    sizes: frozenset[tuple[int, int]]  # the widths and heights of its keyframes
    has_captions: bool


class _Prober:
    """Builds a `Probe` from the video's packets, which are added in turn."""

    def __init__(self, stream: VideoStream) -> None:
        self._stream, context = stream, stream.codec_context
        self._digest = hashlib.sha256(context.extradata or b"")
        self._may_have_captions = context.codec.canonical_name in HOLD_CAPTIONS
        context.thread_count = 1  # or each flush waits for idle threads
        self.count = self._bytes = self._keyframes = 0
        self._was_key = self._has_captions = False
        self._rows = array("q")  # each timed packet's timestamp, position and whether it is a key
        self._sizes: set[tuple[int, int]] = set()

    def add(self, packet: Packet) -> None:
        self._digest.update(f"{packet.pts} {packet.is_discard}".encode())
        self._digest.update(packet)
        if packet.pts is not None:
            position = packet.pos or (self._rows[-2] if self._rows else 0)
            self._rows.extend((packet.pts, position, packet.is_keyframe))
        if self._may_have_captions and not self._has_captions:
            self._has_captions = bool(CAPTIONS.search(memoryview(packet)))
        if packet.is_keyframe and (not self._was_key or self.count % SIZE_CHECK_INTERVAL == 0):
            self._note_size(packet)
        self.count, self._bytes = self.count + 1, self._bytes + packet.size
        self._keyframes, self._was_key = self._keyframes + packet.is_keyframe, packet.is_keyframe

    def _note_size(self, keyframe: Packet) -> None:
        decoder = self._stream.codec_context
        with suppress(av.FFmpegError):  # damage is reported when the clip is decoded in full
            frames = decoder.decode(keyframe) + decoder.decode()
            self._sizes |= {(frame.width, frame.height) for frame in frames if not frame.is_corrupt}
        decoder.flush_buffers()

    @property
    def last(self) -> int:
        return max(self._rows[::3], default=self.count - 1)

    def result(self, offsets: TimestampOffsets) -> Probe:
        rows, stream = np.array(self._rows).reshape(-1, 3), self._stream
        if offsets:
            unit = fraction_of(stream.time_base)
            rows[:, 0] += [offsets.ticks(stream.index, at, unit) for at in rows[:, 1].tolist()]
            self._digest.update(rows[:, 0].tobytes())
        steps = np.diff(np.sort(rows[:, 0])) if len(rows) > 1 else np.zeros(1)
        has_constant_rate = (
            np.ptp(steps) <= MAX_JITTER * np.median(steps) or np.ptp(steps) <= 1 < steps.min()
        )
        return Probe(
            self._digest.hexdigest(),
            self.count,
            self._bytes,
            self._keyframes == self.count,
            bool(has_constant_rate),
            offsets,
            rows[(rows[:, 2] > 0) & bool(offsets), :2],
            frozenset(self._sizes),
            self._has_captions,
        )


def probe(path: Path, container: InputContainer, stream: VideoStream) -> Probe:
    """Read every packet. Raises `AgetoolError` if the file is unreadable or truncated."""
    prober, finder, cut_short = _Prober(stream), DiscontinuityFinder(container, stream), False
    try:
        for packet in (packet for packet in container.demux() if packet.size):
            cut_short = packet.is_corrupt
            finder.add(packet)
            if packet.stream_index == stream.index:
                prober.add(packet)
    except av.FFmpegError as error:
        raise AgetoolError(
            f"{path} cannot be read after frame {prober.count} ({error.strerror}). Copy it again."
        ) from error
    if cut_short or _is_truncated(path, container, stream, prober.last):
        raise AgetoolError(
            f"{path} is cut short: it ends after {prober.count} frames, before it says it does. "
            "Copy it again, or keep what is left with `ffmpeg -i INPUT -c copy OUTPUT`."
        )
    return prober.result(finder.offsets())


def _is_truncated(path: Path, container: InputContainer, stream: VideoStream, last: int) -> bool:
    """Say whether the file is shorter than its header says. Only some formats say reliably."""
    kind, size = container.format.name.partition(",")[0], path.stat().st_size
    if kind == "mov":
        entries = (own.index_entries for own in container.streams)
        return any(index[-1].pos + index[-1].size > size for index in entries if len(index))
    if kind == "matroska":
        return _matroska_length(path) > size
    if kind in ("avi", "mxf"):  # both count time in frames
        return last + 1 + stream.codec_context.reorder_depth < (
            stream.frames or stream.duration or 0
        )
    return False


def _matroska_length(path: Path) -> int:
    """Return where the file's header and segment say that they end. A live recording gives 0."""
    end = 0
    with path.open("rb") as file:
        for _ in range(2):
            file.seek(end + 4)  # past the element's name
            field = file.read(8).ljust(8, b"\xff")
            width = 9 - max(field[0].bit_length(), 1)
            unknown = (1 << 7 * width) - 1
            if (length := int.from_bytes(field[:width]) & unknown) == unknown:
                return 0
            end += 4 + width + length
    return end
