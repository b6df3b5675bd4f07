"""Moving closed captions from the video stream to a track, for encoders that cannot embed them."""

from pathlib import Path

import av
from av import Packet

from agetool.media.video.clip import Clip

# The encoders that embed a frame's captions themselves.
ENCODERS = ("libx264", "libx264rgb", "libx265", "mpeg2video", "h264_nvenc", "hevc_nvenc")


def write_caption_track(clip: Clip, path: Path) -> bool:
    """Write the clip's captions as a QuickTime CEA-608 track. Say whether there were any."""
    with av.open(str(path), "w", "mov") as output:
        track, count = output.add_mux_stream("eia_608"), 0
        track.time_base = clip.clock.time_base
        for frame in clip.frames():
            if captions := frame.frame.side_data.get("A53_CC"):
                packet = Packet(bytes(captions))
                packet.stream, packet.time_base = track, clip.clock.time_base
                packet.pts, packet.dts, packet.duration = frame.stamp, frame.stamp, frame.duration
                packet.is_keyframe, count = True, count + 1
                output.mux(packet)
    return count > 0
