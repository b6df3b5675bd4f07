"""Viewing a decoded frame's planes as a `Picture`, and comparing pixel formats."""

import re
from dataclasses import replace
from functools import lru_cache
from typing import Any

import av
import numpy as np
from av import VideoFormat, VideoFrame
from av.codec.codec import find_best_pix_fmt_of_list

from agetool.imaging.geometry import scaling, shift
from agetool.imaging.picture import Picture, Plane, orient, rgb_to_ycc
from agetool.media.video.colour_tags import ACCURATE_SCALING, FULL, ColourTags, convert_colours

LUMA_WEIGHTS = {1: (0.2126, 0.0722), 9: (0.2627, 0.0593)}  # of red and blue: BT.709, BT.2020
EDITABLE_FORMATS = sorted(  # a plane for each component
    name
    for name in av.video.format.names
    if re.fullmatch(r"(gray|gbra?p|yuv[ja]?4\d\dp)(1[0246]le)?", name)
)
MAX_STRETCH = 0.02  # share of a side; a picture that falls short by less is not letterboxed
LEFT_SITED = 0, 1, 3  # FFmpeg's chroma locations: not stated, left, and top left
TAGS = ("colorspace", "color_range", "color_trc", "color_primaries")


def picture_of(frame: VideoFrame, turn: np.ndarray, aspect: float) -> Picture:
    """Return a view of an editable frame. `turn` and `aspect` are as `orient` takes them."""
    tags = frame.format.name, frame.color_range, frame.colorspace
    empty, numbers = _layout(frame.width, frame.height, *tags, tuple(turn.flat), aspect)
    planes = [
        Plane(_samples(frame, n), plane.frame_to_plane, plane.zero, plane.span, plane.highest)
        for plane, n in zip(empty.planes, numbers, strict=True)
    ]
    return Picture(planes, empty.size, empty.to_ycc, empty.is_rgb)


@lru_cache(16)
def _layout(
    width: int, height: int, name: str, levels: int, space: int, turn: tuple, aspect: float
) -> tuple[Picture, list[int]]:
    """Return a picture without samples, and the index in a frame of each of its planes."""
    to_luma, size = orient(width, height, np.reshape(turn, (2, 2)), aspect)
    layout, planes = VideoFormat(name, width, height), []
    played = ColourTags(space, levels).as_played(layout, width, height)
    full = played.range == FULL
    components = [component for component in layout.components if not component.is_alpha]
    for component in components:
        is_chroma = component.index and not layout.is_rgb
        highest, unit = (1 << component.bits) - 1, 1 << (component.bits - 8)
        zero = unit * (128 if is_chroma else 0 if full else 16)
        span = highest if full else unit * (224 if is_chroma else 219)
        shrink = scaling(1 / round(width / component.width), 1 / round(height / component.height))
        planes.append(Plane(np.zeros((0, 0)), shrink @ to_luma, zero, span, highest))
    to_ycc = rgb_to_ycc(*LUMA_WEIGHTS.get(played.matrix, ()))
    return Picture(planes, size, to_ycc, layout.is_rgb), [c.plane for c in components]


def _samples(frame: VideoFrame, plane: int) -> np.ndarray:
    data, kind = frame.planes[plane], "u1" if depth(frame.format) == 8 else "<u2"
    samples = np.frombuffer(data, kind)
    return samples.reshape(data.height, -1)[:, : data.width]


def alpha_of(frame: VideoFrame) -> np.ndarray | None:
    """Return an editable frame's alpha as float32 in 0..1, if it has any."""
    alpha = next((component for component in frame.format.components if component.is_alpha), None)
    return alpha and _samples(frame, alpha.plane) / np.float32((1 << alpha.bits) - 1)


def with_chroma_sited(picture: Picture, frame: VideoFrame) -> Picture:
    """Return a frame's picture with its chroma where the codec put it, for an exact conversion.

    An edit takes each chroma sample to lie in the middle of its pixels, but most lie at the left.
    """
    luma, *chromas = picture.planes
    if not chromas or frame.chroma_location not in LEFT_SITED or "yuvj" in frame.format.name:
        return picture
    down, across = (1 - np.divide(chromas[0].samples.shape, luma.samples.shape)) / 2
    move = shift(across, down * (frame.chroma_location == LEFT_SITED[-1]))
    moved = [replace(plane, frame_to_plane=move @ plane.frame_to_plane) for plane in chromas]
    return replace(picture, planes=[luma, *moved])


def in_editable_format(frame: VideoFrame) -> VideoFrame:
    """Return the frame itself, or a copy in the nearest of `EDITABLE_FORMATS`."""
    if frame.format.name in EDITABLE_FORMATS:
        return frame
    return convert_colours(
        frame, nearest_format(EDITABLE_FORMATS, frame.format), ColourTags.of(frame)
    )


def copied(frame: VideoFrame) -> VideoFrame:
    """Copy an editable frame's samples and colour tags."""
    copy = VideoFrame(frame.width, frame.height, frame.format.name)
    for plane in range(len(frame.planes)):
        _samples(copy, plane)[:] = _samples(frame, plane)
    for tag in TAGS:
        setattr(copy, tag, getattr(frame, tag))
    return copy


def fit_to_size(frame: VideoFrame, width: int, height: int, stretch: bool) -> VideoFrame:
    """Scale an editable frame to this size. Unless `stretch`, black bars keep its shape."""
    zoom = min(width / frame.width, height / frame.height)
    inner = [round(side * zoom / 4) * 4 for side in (frame.width, frame.height)]
    nearly_fills = (
        width - inner[0] < MAX_STRETCH * width and height - inner[1] < MAX_STRETCH * height
    )
    levels: dict[str, Any] = dict.fromkeys(
        ("src_color_range", "dst_color_range"), frame.color_range
    )
    whole = frame.reformat(width, height, interpolation=ACCURATE_SCALING, **levels)
    if stretch or nearly_fills:
        return whole
    small = frame.reformat(
        min(inner[0], width), min(inner[1], height), interpolation=ACCURATE_SCALING, **levels
    )
    black = convert_colours(
        VideoFrame.solid(8, 8, format="gbrp"), frame.format.name, ColourTags.of(frame)
    )
    whole = copied(whole) if whole is frame else whole
    for plane in range(len(frame.planes)):
        canvas, picture = _samples(whole, plane), _samples(small, plane)
        top, left = np.subtract(canvas.shape, picture.shape) // 2
        canvas[:] = _samples(black, plane)[0, 0]
        canvas[top : top + picture.shape[0], left : left + picture.shape[1]] = picture
    return whole


def raw_bytes(frame: VideoFrame) -> bytes:
    """Return an editable frame's planes end to end, without row padding."""
    return b"".join(_samples(frame, plane).tobytes() for plane in range(len(frame.planes)))


def depth(layout: VideoFormat) -> int:
    """Return the bits in a sample."""
    return layout.components[0].bits


def has_alpha(layout: VideoFormat) -> bool:
    return any(component.is_alpha for component in layout.components)


def nearest_format(choices: list[str], layout: VideoFormat) -> str:
    """Name the pixel format among `choices` that loses the least of `layout`."""
    best, _ = find_best_pix_fmt_of_list(choices, layout, has_alpha(layout))
    return best.name if best else choices[0]


def can_hold(target: VideoFormat, source: VideoFormat, bits: int) -> bool:
    """Say whether `target`, at `bits` a sample, keeps the source's depth, chroma and alpha."""
    is_grey = len(source.components) < 3
    sizes = [(f.chroma_width(16), f.chroma_height(16)) for f in (target, source)]
    has_colour = len(target.components) > 2 and bool(np.greater_equal(sizes[0], sizes[1]).all())
    return (
        bits >= depth(source) and (is_grey or has_colour) and has_alpha(target) >= has_alpha(source)
    )
