"""Decoding video into editable frames with rising timestamps, whatever is wrong with it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import av
from av import Packet, VideoCodecContext, VideoFrame

from agetool.media.video import planes

MOST_PENDING = 64  # packets; no decoder holds so many back


@dataclass
class DecodedFrame:
    frame: VideoFrame
    stamp: int
    duration: int
    packet: Packet | None = None  # that it came from
    is_damaged: bool = False
    is_timed: bool = True  # False where the file's timestamp was missing or out of order

    def standing_in(self, stamp: int) -> DecodedFrame:
        return DecodedFrame(planes.copied(self.frame), stamp, self.duration, is_damaged=True)


def decoded(
    packets: Iterable[Packet], decoder: VideoCodecContext, step: int
) -> Iterator[DecodedFrame]:
    """Yield each frame. Its neighbour stands in for one that is lost, which keeps the sync.

    `step` is a frame's usual duration.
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
            now = _timed(frame, last, step)
            now.packet = pending.pop(now.stamp, None)
            now.is_damaged, untimed_loss = now.is_damaged or untimed_loss, False
            lost = sorted(stamp for stamp in pending if stamp < now.stamp)
            # A second field, a hidden frame and the start of an open GOP have no frame either.
            expected = failed or (last and not frame.interlaced_frame)
            for stamp in lost:
                del pending[stamp]
                room = min(now.stamp - stamp, stamp - last.stamp if last else step)
                if expected and room > 0.6 * step:
                    held = (last or now).standing_in(stamp)
                    yield from filter(None, [last])
                    last = held
            yield from filter(None, [last])
            last = now
        if len(pending) > MOST_PENDING:  # keep the times of a long loss, and not its bytes
            pending[list(pending)[-MOST_PENDING]] = Packet()
    if last:
        for stamp in sorted(pending):
            if stamp - last.stamp > 0.6 * step and (failed or not last.frame.interlaced_frame):
                last, shown = last.standing_in(stamp), last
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
        planes.editable(frame), stamp, frame.duration or step, None, is_damaged, is_timed
    )
