"""Converting frames between clips and the formats of image sequences.

EXR holds linear light. Every other format takes the source's code values as they are.
"""

from dataclasses import dataclass

import numpy as np
from av import VideoFormat, VideoFrame

from agetool.imaging.picture import Picture
from agetool.media.colour import HALF_FLOAT_MAX, LINEAR, grade_for
from agetool.media.footage import Frame
from agetool.media.timeline import FrameClock
from agetool.media.video.clip import ClipFrame, VideoSpec
from agetool.media.video.codecs import Encoding
from agetool.media.video.colour_tags import BT709, UNSPECIFIED, convert_colours, tags_for
from agetool.media.video.planes import with_chroma_sited

MASTERING_SUFFIXES = (".mov", ".mxf")  # which get ProRes
PIXELS_FOR = {"libx264": "yuv420p", "libx265": "yuv420p10le", "libvpx-vp9": "yuv420p"}


def exact_picture(frame: Frame) -> Picture:
    """Return a view of a frame whose `values` are those that other programs decode."""
    picture = frame.picture()
    return with_chroma_sited(picture, frame.frame) if isinstance(frame, ClipFrame) else picture


@dataclass(frozen=True)
class Conversion:
    """How the frames of some footage become those of a file with this suffix."""

    first: Picture
    suffix: str  # in lower case

    @property
    def _is_from_linear(self) -> bool:
        return bool(self.first.grade) and self.first.planes[0].samples.dtype.kind == "f"

    @property
    def bits(self) -> int:
        """The depth of the samples, unless they are EXR's."""
        highest = self.first.planes[0].highest
        if self.suffix == ".dpx":
            return 10 if highest < 2**10 else 16
        return 8 if highest < 2**8 else 16

    @property
    def notes(self) -> list[str]:
        if self.suffix == ".exr":
            return ["The frames were converted to linear light, with Rec.709 primaries."]
        if self._is_from_linear:
            return ["Linear light was converted to sRGB, which clips what is brighter than white."]
        note = "Its log or HDR code values were kept, but the output does not name their space."
        return [note] * bool(self.first.grade)

    def pixels(self, frame: Frame) -> np.ndarray:
        """Return upright (height, width, 3) RGB: float32 for EXR, or else uint8 or uint16."""
        picture = exact_picture(frame)
        rgb = picture.values(*self.first.upright_grid)
        if picture.grade and (self.suffix == ".exr" or self._is_from_linear):
            rgb = picture.grade.forward(rgb)
        if self.suffix == ".exr":
            linear = grade_for(None, LINEAR)
            assert linear
            return linear.back(rgb).clip(-HALF_FLOAT_MAX, HALF_FLOAT_MAX)
        levels = np.rint(rgb.clip(0, 1) * (2**self.bits - 1)).astype(f"u{1 + (self.bits > 8)}")
        return levels << 6 | levels >> 4 if self.bits == 10 else levels

    def video_frame(self, frame: Frame) -> VideoFrame:
        pixels = self.pixels(frame)
        video = VideoFrame.from_ndarray(pixels, "rgb24" if self.bits == 8 else "rgb48le")
        is_log = self.first.grade and not self._is_from_linear
        video.color_primaries = video.color_trc = UNSPECIFIED if is_log else BT709
        return video

    def video_spec(self, frame: Frame, clock: FrameClock, encoding: Encoding) -> VideoSpec:
        """Describe the clip to encode: ProRes HQ in the containers for masters, or else H.264."""
        first, is_master = self.video_frame(frame), self.suffix in MASTERING_SUFFIXES
        name = encoding.codec or ("prores_ks" if is_master else "libx264")
        if encoding.lossless or name == "ffv1":
            pixels = "gbrp" if self.bits == 8 else "gbrp16le"
        elif first.width % 2 or first.height % 2:  # which subsampled chroma does not fit
            pixels = "yuv444p" if name == "libx264" else "yuv444p10le"
        else:
            pixels = PIXELS_FOR.get(name, "yuv422p10le")
        first = convert_colours(first, pixels, tags_for(first, "", VideoFormat(pixels)))
        codec, aspect = "prores" if "prores" in name else "h264", self.first.pixel_aspect
        return VideoSpec(first, clock, codec, "HQ", aspect=aspect)
