"""Frames of the auxiliary outputs: the matte, the before-and-after comparison and the passes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from av import VideoFrame

from agetool.imaging.picture import Picture
from agetool.media.timeline import FrameClock
from agetool.media.video.clip import VideoSpec
from agetool.media.video.colour_tags import BT709, FULL, LIMITED

MAX_COMPARISON_SIDE = 4096  # pixels; H.264 players stop there


@dataclass(frozen=True)
class AuxiliaryFrame:
    """One frame of a matte, of a comparison or of the passes."""

    pixels: Any  # (height, width) uint16; (height, width, 3) uint8; or EXR channels by name
    stamp: int  # the source frame's timestamp

    def encodable(self, suffix: str) -> VideoFrame:
        """Return it in the pixel format that is encoded in a file with this suffix."""
        if self.pixels.ndim == 3:
            frame, pixels = VideoFrame.from_ndarray(self.pixels), "yuv420p"
        else:
            frame = VideoFrame.from_ndarray(self.pixels, "gray16le")
            frame.color_range = FULL
            if (codec := matte_codec(suffix)) == "ffv1":
                return frame
            pixels = "yuv422p10le" if codec == "prores" else "yuv420p"
        frame = frame.reformat(format=pixels, dst_colorspace="ITU709", dst_color_range=LIMITED)
        frame.colorspace = frame.color_primaries = frame.color_trc = BT709
        return frame

    def video_spec(self, suffix: str, clock: FrameClock, source: VideoSpec | None) -> VideoSpec:
        """Describe a clip of such frames. A matte takes its source's rotation and pixel aspect."""
        if self.pixels.ndim == 3:
            return VideoSpec(self.encodable(suffix), clock, "h264")
        video = VideoSpec(self.encodable(suffix), clock, matte_codec(suffix), "HQ")
        if not source:
            return video
        return replace(video, aspect=source.aspect, display_matrix=source.display_matrix)


def matte_codec(suffix: str) -> str:
    return {".mkv": "ffv1", ".avi": "ffv1", ".mov": "prores", ".mxf": "prores"}.get(suffix, "h264")


def comparison_half(picture: Picture) -> np.ndarray:
    """Return one half of a comparison: upright uint8 RGB, with even sides."""
    zoom = min(MAX_COMPARISON_SIDE / 2 / picture.size[0], MAX_COMPARISON_SIDE / picture.size[1], 1)
    width, height = (max(int(side * zoom) // 2 * 2, 2) for side in picture.size)
    return picture.fields()[0].rgb(np.diag([1 / zoom, 1 / zoom, 1]), (width, height))
