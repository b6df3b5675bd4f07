"""Choosing an encoder that matches the source, and writing frames at their own timestamps."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import av
from av import VideoFrame, VideoStream
from av.video.frame import PictureType

from agetool.errors import AgetoolError
from agetool.media.clip import Clip, nearest_format

FAMILIES = {
    "h264": "libx264",
    "hevc": "libx265",
    "vp8": "libvpx-vp9",
    "vp9": "libvpx-vp9",
    "av1": "libsvtav1",
    "prores": "prores_ks",
    **{name: name for name in ("dnxhd", "ffv1", "mjpeg", "mpeg2video", "mpeg4", "png", "qtrle")},
    **dict.fromkeys(("ffvhuff", "huffyuv", "rawvideo", "utvideo", "v210"), "ffv1"),
}
FINE_STEPS = {"flags": "+qscale", "global_quality": "236", "qmin": "2", "qmax": "2"}
VISUALLY_LOSSLESS = {
    "libx264": {"crf": "16", "preset": "fast"},
    "libx265": {"crf": "16", "preset": "fast", "x265-params": "log-level=none"},
    "libvpx-vp9": {"crf": "15", "b": "0", "cpu-used": "4", "row-mt": "1"},
    "libsvtav1": {"crf": "18", "preset": "8"},
    "ffv1": {"level": "3"},
    **dict.fromkeys(("mjpeg", "mpeg2video", "mpeg4"), FINE_STEPS),
}
PRESETS = "ultrafast superfast veryfast faster fast medium slow slower veryslow placebo".split()  # noqa: SIM905
PROFILES = {
    "prores_ks": {name: name.lower() for name in ("Proxy", "LT", "Standard", "HQ", "4444")}
    | {"XQ": "4444xq"},
    "dnxhd": {
        f"DNXHR {name.upper()}": f"dnxhr_{name}" for name in ("lb", "sq", "hq", "hqx", "444")
    },
}


@dataclass(frozen=True)
class Encoding:
    """How to encode video. By default it is visually lossless, in the source's codec family."""

    codec: str | None = None  # an FFmpeg encoder, such as libx264
    crf: float | None = None
    preset: str | None = None
    lossless: bool = False  # FFV1, in .mkv

    def __post_init__(self) -> None:
        if self.lossless and (self.codec or self.preset or self.crf is not None):
            raise AgetoolError("--lossless sets the codec. Leave out --codec, --crf and --preset.")
        if self.crf is not None and not 0 <= self.crf <= 63:
            raise AgetoolError(f"--crf {self.crf:g} is out of range. Choose from 0 to 63.")


class Encoder:
    def __init__(self, clip: Clip, output: Path, encoding: Encoding) -> None:
        """Settle the codec and its options for `output`, which is not written here."""
        self._clip, self._output = clip, output
        suffix = output.suffix.lower()
        if encoding.lossless and suffix != ".mkv":
            raise AgetoolError(f"{output} cannot hold lossless FFV1 video. Name it .mkv.")
        family = FAMILIES.get(clip.codec, "libx264")
        if suffix == ".webm" and family != "libsvtav1":
            family = "libvpx-vp9"
        name = "ffv1" if encoding.lossless else encoding.codec or family
        try:
            context = av.Codec(name, "w").create("video")
        except ValueError as error:
            raise AgetoolError(
                f"There is no video encoder called {name}. Try libx264, libx265 or prores_ks."
            ) from error
        if context.type != "video":
            raise AgetoolError(f"{name} does not encode video. Try libx264, libx265 or prores_ks.")
        self.codec = context.codec
        self._options = dict(VISUALLY_LOSSLESS.get(self.codec.name, {}))
        if profiles := PROFILES.get(self.codec.name):
            deep = clip.first.format.components[0].bits > 8
            fallback = "auto" if name != "dnxhd" else "dnxhr_hqx" if deep else "dnxhr_hq"
            self._options["profile"] = profiles.get(clip.profile or "", fallback)
        if self.codec.name in ("libx264", "libx265") and encoding.preset not in (None, *PRESETS):
            raise AgetoolError(
                f"{name} has no preset {encoding.preset}. Choose {', '.join(PRESETS)}."
            )
        known = {option.name for option in context.supported_options.private}
        for option, value in (("crf", encoding.crf), ("preset", encoding.preset)):
            if value is not None and option not in known:
                raise AgetoolError(f"{name} takes no --{option}. Leave it out, or set --codec.")
            if value is not None:
                self._options[option] = value if isinstance(value, str) else f"{value:g}"

    def write(self, frames: Iterable[VideoFrame], path: Path) -> None:
        try:
            with av.open(str(path), "w", options={"avoid_negative_ts": "disabled"}) as container:
                stream = self._add_stream(container)
                durations = {}
                for frame in frames:
                    frame.pict_type = PictureType.NONE  # or the encoder copies the source's choice
                    durations[frame.pts] = frame.duration
                    self._mux(container, stream.encode(frame), durations)
                self._mux(container, stream.encode(), durations)
        except (av.FFmpegError, ValueError) as error:
            if isinstance(error, OSError):
                raise
            first = self._clip.first
            raise AgetoolError(
                f"Cannot write {self._output}: {self.codec.name} with {self._settings()} does not "
                f"take {first.width}x{first.height} {first.format.name} in this kind of file. "
                "Check --preset, choose another --codec, or name it .mkv."
            ) from error

    def _settings(self) -> str:
        chosen = [f"{k} {v}" for k, v in self._options.items() if k in ("crf", "preset", "profile")]
        return ", ".join(chosen) or "its defaults"

    def _add_stream(self, container: av.container.OutputContainer) -> VideoStream:
        clip, first = self._clip, self._clip.first
        stream = container.add_stream(self.codec.name, clip.rate, self._options)
        assert isinstance(stream, VideoStream)
        context = stream.codec_context
        context.width, context.height = first.width, first.height
        choices = [layout.name for layout in self.codec.video_formats or [first.format]]
        context.pix_fmt = pixels = nearest_format(choices, first.format)
        # MPEG-2 can only count in frames, and MPEG-4 in 16 bits.
        counts_frames = self.codec.name in ("mpeg2video", "mpeg4") or self._output.suffix == ".avi"
        context.time_base = stream.time_base = 1 / clip.rate if counts_frames else clip.time_base
        context.color_range, context.color_trc = first.color_range, first.color_trc
        context.color_primaries = first.color_primaries
        if av.VideoFormat(pixels).is_rgb == first.format.is_rgb:
            context.colorspace = first.colorspace
        context.chroma_sample_location = first.chroma_location
        context.field_order, context.thread_type = clip.field_order, "AUTO"
        if first.interlaced_frame:
            context.flags |= av.codec.context.Flags.interlaced_dct
        if clip.aspect:
            context.sample_aspect_ratio = clip.aspect
        if clip.display_matrix is not None:
            stream.set_display_matrix(clip.display_matrix.tolist())
        return stream

    def _mux(self, container: av.container.OutputContainer, packets: list, durations: dict) -> None:
        for packet in packets:
            # Encoders forget durations, and without one the last frame is dropped or cut short.
            if packet.time_base == self._clip.time_base:
                packet.duration = durations.pop(packet.pts, 0)
            container.mux(packet)
