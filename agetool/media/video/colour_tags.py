"""A frame's matrix and range: what players take them to be, and converting between them."""

from dataclasses import dataclass

from av import VideoFormat, VideoFrame
from av.video.reformatter import Interpolation

# H.273's numbers for matrices, and FFmpeg's for ranges.
RGB, BT709, UNSPECIFIED, BT601, BT2020 = 0, 1, 2, 5, 9
LIMITED, FULL = 1, 2
# The matrices that can be converted, each with the one that stands for its coefficients.
MATRICES = {1: BT709, 4: 4, 5: BT601, 6: BT601, 7: 7, 9: BT2020, 10: BT2020}
LARGEST_SD = 1279, 576  # players take an untagged picture that is wider or taller for BT.709
ALWAYS_LIMITED = ("dnxhd", "mpeg1video", "mpeg2video", "mpeg4", "prores")
ACCURATE_SCALING = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


@dataclass(frozen=True)
class ColourTags:
    """A YCbCr matrix, as an H.273 code point, and a range, as FFmpeg numbers it."""

    matrix: int
    range: int

    @classmethod
    def of(cls, frame: VideoFrame) -> ColourTags:
        return cls(frame.colorspace, frame.color_range)

    def as_played(self, layout: VideoFormat, width: int, height: int) -> ColourTags:
        """Fill in what is not stated, as players do."""
        if layout.is_rgb:
            return ColourTags(RGB, FULL)
        is_hd = width > LARGEST_SD[0] or height > LARGEST_SD[1]
        is_grey = len(layout.components) < 3
        is_full = self.range == FULL or layout.name.startswith("yuvj")
        is_full = is_full or (is_grey and self.range != LIMITED)
        matrix = MATRICES.get(self.matrix, BT709 if is_hd else BT601)
        return ColourTags(matrix, FULL if is_full else LIMITED)


def played_tags(frame: VideoFrame) -> ColourTags:
    """Return the matrix and range with which a player would show this frame."""
    return ColourTags.of(frame).as_played(frame.format, frame.width, frame.height)


def tags_for(source: VideoFrame, codec: str, layout: VideoFormat) -> ColourTags:
    """Return the tags to encode with: the source's, unless the codec or format needs others."""
    if layout.is_rgb:
        return ColourTags.of(source) if source.format.is_rgb else ColourTags(RGB, FULL)
    if codec == "mjpeg":
        return ColourTags(BT601, FULL)
    if source.format.is_rgb:
        matrix = BT2020 if source.color_primaries == BT2020 else BT709
        return ColourTags(matrix, FULL if layout.name.startswith("yuvj") else LIMITED)
    if played_tags(source).range == FULL and layout.name != source.format.name:
        return ColourTags(source.colorspace, LIMITED if codec in ALWAYS_LIMITED else FULL)
    if played_tags(source).range == FULL and codec in ALWAYS_LIMITED:
        return ColourTags(source.colorspace, LIMITED)
    return ColourTags.of(source)


def convert_colours(frame: VideoFrame, pixels: str, tags: ColourTags) -> VideoFrame:
    """Return the frame in this pixel format, to show the same colours under these tags."""
    before, after = (
        played_tags(frame),
        tags.as_played(VideoFormat(pixels), frame.width, frame.height),
    )
    if before != after or pixels != frame.format.name:
        frame = frame.reformat(
            format=pixels,
            # swscale wants a matrix on the RGB side too, and ignores it.
            src_colorspace=before.matrix or after.matrix or BT709,
            dst_colorspace=after.matrix or before.matrix or BT709,
            src_color_range=before.range,
            dst_color_range=after.range,
            interpolation=ACCURATE_SCALING,
        )
    frame.colorspace, frame.color_range = tags.matrix, tags.range
    return frame
