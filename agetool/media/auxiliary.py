"""New pictures that go beside the result: the matte, and the comparison."""

from dataclasses import dataclass, replace

import numpy as np
from av import VideoFrame

from agetool.imaging.picture import Picture
from agetool.media.timeline import FrameClock
from agetool.media.video.clip import VideoFormat
from agetool.media.video.colour_tags import BT709, FULL, LIMITED

WIDEST = 4096  # of a comparison; H.264 players stop there


@dataclass(frozen=True)
class AuxiliaryFrame:
    pixels: np.ndarray  # (height, width) uint16, or (height, width, 3) uint8
    stamp: int

    def encodable(self, suffix: str) -> VideoFrame:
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

    def video(self, suffix: str, clock: FrameClock, source: VideoFormat | None) -> VideoFormat:
        """Describe a clip of such drawings. A matte is turned and stretched as its source is."""
        if self.pixels.ndim == 3:
            return VideoFormat(self.encodable(suffix), clock, "h264")
        video = VideoFormat(self.encodable(suffix), clock, matte_codec(suffix), "HQ")
        if not source:
            return video
        return replace(video, aspect=source.aspect, display_matrix=source.display_matrix)


def matte_codec(suffix: str) -> str:
    return {".mkv": "ffv1", ".avi": "ffv1", ".mov": "prores", ".mxf": "prores"}.get(suffix, "h264")


def as_shown(picture: Picture) -> np.ndarray:
    """Return one half of a comparison: upright uint8 RGB, with even sides."""
    zoom = min(WIDEST / 2 / picture.size[0], WIDEST / picture.size[1], 1)
    width, height = (max(int(side * zoom) // 2 * 2, 2) for side in picture.size)
    return picture.fields()[0].rgb(np.diag([1 / zoom, 1 / zoom, 1]), (width, height))
