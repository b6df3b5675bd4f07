"""Reading a clip's packets without decoding them: its fingerprint, and whether it is whole."""

import hashlib
from array import array
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av import VideoStream
from av.container import InputContainer

from agetool.errors import AgetoolError


@dataclass(frozen=True)
class Survey:
    digest: str  # of the video alone, so a new sound mix changes nothing
    packets: int
    video_bytes: int
    all_keyframes: bool
    is_steady: bool  # whether the frame rate is constant


def survey(path: Path, container: InputContainer, stream: VideoStream) -> Survey:
    digest, stamps = hashlib.sha256(stream.codec_context.extradata or b""), array("q")
    count = size = keyframes = 0
    cut_short = False
    try:
        for packet in container.demux():
            if packet.size:
                cut_short = packet.is_corrupt
            if packet.size and packet.stream_index == stream.index:
                digest.update(f"{packet.pts} {packet.is_discard}".encode())
                digest.update(packet)
                count, size, keyframes = (
                    count + 1,
                    size + packet.size,
                    keyframes + packet.is_keyframe,
                )
                if packet.pts is not None:
                    stamps.append(packet.pts)
    except av.FFmpegError as error:
        raise AgetoolError(
            f"{path} cannot be read after frame {count} ({error.strerror}). Copy it again."
        ) from error
    if cut_short or _promises_more(path, container, stream, max(stamps, default=count - 1)):
        raise AgetoolError(
            f"{path} is cut short: it ends after {count} frames, before it says it does. Copy it "
            "again, or keep what is left with `ffmpeg -i INPUT -c copy OUTPUT`."
        )
    steps = np.diff(np.sort(stamps)) if len(stamps) > 1 else np.zeros(1)
    is_steady = np.ptp(steps) <= 0.1 * np.median(steps) or np.ptp(steps) <= 1 < steps.min()
    return Survey(digest.hexdigest(), count, size, keyframes == count, bool(is_steady))


def _promises_more(path: Path, container: InputContainer, stream: VideoStream, last: int) -> bool:
    """Other formats say nothing of their length that can be relied on."""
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
