"""Decoding video, even if damaged, into editable frames with strictly rising timestamps."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import av
from av import Packet, VideoCodecContext, VideoFrame

from agetool.media.video import planes

MAX_PENDING = 64  # packets; no decoder holds so many back
# In frame durations. A packet that gave no frame counts as a lost frame only if its timestamp is
# further than this from its neighbours'.
MIN_LOST_GAP = 0.6


@dataclass
class DecodedFrame:
    """A frame in an editable pixel format, with its timing."""

    frame: VideoFrame
    stamp: int  # presentation timestamp, in units of the stream's time base
    duration: int  # in the same units
    packet: Packet | None = None  # that it came from
    is_damaged: bool = False
    is_timed: bool = True  # False where the file's timestamp was missing or out of order

    def repeated_at(self, stamp: int) -> DecodedFrame:
        """Return a copy, marked as damaged, to replace a lost frame at `stamp`."""
        return DecodedFrame(planes.copied(self.frame), stamp, self.duration, is_damaged=True)


def decode_frames(
    packets: Iterable[Packet], decoder: VideoCodecContext, step: int
) -> Iterator[DecodedFrame]:
    """Yield each frame. A lost one is replaced by a copy of its neighbour, to keep sync.

    `step` is a frame's nominal duration, in units of the time base.
    """
    decoder.thread_type = "AUTO"
    pending: dict[int, Packet] = {}
    last: DecodedFrame | None = None  # held back, since the caller may edit it before it is copied
    failed = untimed_loss = False
    for packet in packets:
        if packet.size and packet.pts is not None and not packet.is_discard:
            pending[packet.pts] = packet
        try:
            frames = decoder.decode(packet)
        except av.FFmpegError:
            frames, failed, untimed_loss = [], True, packet.pts is None
        for frame in frames:
            current = _timed(frame, last, step)
            current.packet = pending.pop(current.stamp, None)
            current.is_damaged, untimed_loss = current.is_damaged or untimed_loss, False
            lost = sorted(stamp for stamp in pending if stamp < current.stamp)
            # A second field, a hidden frame and the start of an open GOP have no frame either.
            expected = failed or (last and not frame.interlaced_frame)
            for stamp in lost:
                del pending[stamp]
                gap = min(current.stamp - stamp, stamp - last.stamp if last else step)
                if expected and gap > MIN_LOST_GAP * step:
                    repeat = (last or current).repeated_at(stamp)
                    yield from filter(None, [last])
                    last = repeat
            yield from filter(None, [last])
            last = current
        if len(pending) > MAX_PENDING:  # keep the times of a long loss, and not its bytes
            pending[list(pending)[-MAX_PENDING]] = Packet()
    if last:
        for stamp in sorted(pending):
            if stamp - last.stamp > MIN_LOST_GAP * step and (
                failed or not last.frame.interlaced_frame
            ):
                last, shown = last.repeated_at(stamp), last
                yield shown
        last.is_damaged |= untimed_loss
        yield last


def _timed(frame: VideoFrame, last: DecodedFrame | None, step: int) -> DecodedFrame:
    stamp = frame.best_effort_timestamp
    if stamp is None:  # a raw stream has none
        stamp = last.stamp + step if last else 0
    if last:
        stamp = max(stamp, last.stamp + 1)
    is_damaged = frame.is_corrupt or bool(frame.decode_error_flags)
    is_timed = stamp == frame.best_effort_timestamp
    return DecodedFrame(
        planes.in_editable_format(frame), stamp, frame.duration or step, None, is_damaged, is_timed
    )
