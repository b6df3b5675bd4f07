"""Decoding a clip, and seeing each frame's planes as a `Picture`."""

import re
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av import VideoFormat, VideoFrame, VideoStream
from av.codec.codec import find_best_pix_fmt_of_list
from av.container import InputContainer
from av.stream import Disposition

from agetool.errors import AgetoolError
from agetool.geometry import scaling
from agetool.picture import Picture, Plane, orient, rgb_to_ycc

SUFFIXES = {
    *(".264", ".3gp", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg"),
    *(".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv", ".y4m"),
}
FULL_RANGE = 2
LUMA_WEIGHTS = {1: (0.2126, 0.0722), 9: (0.2627, 0.0593)}  # BT.709 and BT.2020, by colour space
EDITABLE = sorted(  # a plane for each component
    name
    for name in av.video.format.names
    if re.fullmatch(r"(gray|gbra?p|yuv[ja]?4\d\dp)(1[0246]le)?", name)
)


def open_clip(path: Path) -> tuple[InputContainer, VideoStream]:
    try:
        # An absolute path cannot be taken for a network address.
        container = av.open(str(path.absolute()))
    except av.FFmpegError as error:
        raise AgetoolError(
            f"{path} is not a video or photo that can be read ({error.strerror}). "
            "Check that it plays, and is whole."
        ) from error
    for stream in container.streams.video:
        if not stream.disposition & Disposition.attached_pic and stream.codec_context:
            stream.codec_context.thread_type = "AUTO"
            return container, stream
    container.close()
    raise AgetoolError(f"{path} has no video that can be decoded. Choose a clip or a photo.")


class Clip:
    def __init__(self, path: Path) -> None:
        self.path = path
        container, stream = open_clip(path)
        with container:
            self.stream_index = stream.index
            self.codec = stream.codec_context.codec.canonical_name
            self.profile = stream.profile
            self.field_order = stream.codec_context.field_order
            self.rate = _fraction(stream.guessed_rate) or Fraction(25)
            self.time_base = _fraction(stream.time_base)
            self.aspect = _fraction(stream.sample_aspect_ratio)  # 0 where the file does not say
            self.comment = {k.lower(): v for k, v in container.metadata.items()}.get("comment", "")
            seconds = (container.duration or 0) / av.time_base
            self.expected_frames = stream.frames or round(seconds * self.rate) or None
        first = next(self.frames(), None)
        if first is None:
            raise AgetoolError(f"{path} holds no frames. Check that it plays, and is whole.")
        self.first = first
        side_data = first.side_data.get("DISPLAYMATRIX")
        self.display_matrix = np.frombuffer(bytes(side_data), np.int32) if side_data else None

    def frames(self, seek: float | None = None) -> Iterator[VideoFrame]:
        """Yield every frame, in a format that `picture` can edit, with rising timestamps."""
        container, stream = open_clip(self.path)
        step, last, count = max(round(1 / (self.rate * self.time_base)), 1), None, 0
        with container:
            try:
                if seek is not None and stream.start_time is not None:  # a raw stream cannot seek
                    container.seek(int((seek - 2) / self.time_base), stream=stream)
                for frame in container.decode(stream):
                    pts = frame.best_effort_timestamp
                    if pts is None:  # a raw stream has none
                        pts = 0 if last is None else last + step
                    frame.pts = last = pts if last is None else max(pts, last + 1)
                    frame.time_base = self.time_base
                    yield _editable(frame)
                    count += 1
            except av.FFmpegError as error:
                raise AgetoolError(
                    f"{self.path} is damaged after frame {count} ({error.strerror}). "
                    "Export it again, or cut the damage out."
                ) from error

    def frame_at(self, seconds: float) -> VideoFrame:
        """Return the frame on show this long after the first."""
        wanted, shown = (self.first.time or 0) + seconds, self.first
        for frame in self.frames(seek=wanted if seconds > 5 else None):
            if (frame.time or 0) > wanted + 1e-4:
                return shown
            shown = frame
        length = (shown.time or 0) - (self.first.time or 0) + 1 / self.rate
        if seconds > length:
            raise AgetoolError(f"{self.path} lasts {length:.2f} seconds. Choose an earlier --at.")
        return shown

    def picture(self, frame: VideoFrame) -> Picture:
        """Return a view of `frame`. Call `frame.make_writable` first if it is to be edited."""
        turn = np.eye(2)
        if self.display_matrix is not None:
            turn = self.display_matrix.reshape(3, 3)[:2, :2].T.astype(float)
            turn /= np.maximum(np.linalg.norm(turn, axis=0), 1)
        to_luma, size = orient(frame.width, frame.height, turn, float(self.aspect or 1))
        layout, planes = frame.format, []
        full = frame.color_range == FULL_RANGE or layout.name.startswith(("yuvj", "gbr"))
        for component in (c for c in layout.components if not c.is_alpha):
            data, is_chroma = frame.planes[component.plane], component.index and not layout.is_rgb
            kind = np.uint8 if component.bits == 8 else np.dtype("<u2")
            samples = np.frombuffer(data, kind)  # type: ignore[call-overload]
            samples = samples.reshape(data.height, -1)[:, : data.width]
            highest, unit = (1 << component.bits) - 1, 1 << (component.bits - 8)
            zero = unit * (128 if is_chroma else 0 if full else 16)
            span = highest if full else unit * (224 if is_chroma else 219)
            shrink = scaling(
                1 / round(frame.width / data.width), 1 / round(frame.height / data.height)
            )
            planes.append(Plane(samples, shrink @ to_luma, zero, span, highest))
        return Picture(
            planes, size, rgb_to_ycc(*LUMA_WEIGHTS.get(frame.colorspace, ())), layout.is_rgb
        )


def _fraction(ratio: av.AVRational) -> Fraction:
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(0)


def has_alpha(layout: VideoFormat) -> bool:
    return any(component.is_alpha for component in layout.components)


def nearest_format(choices: list[str], layout: VideoFormat) -> str:
    best, _ = find_best_pix_fmt_of_list(choices, layout, has_alpha(layout))
    return best.name if best else choices[0]


def _editable(frame: VideoFrame) -> VideoFrame:
    if frame.format.name in EDITABLE:
        return frame
    return frame.reformat(format=nearest_format(EDITABLE, frame.format))
