"""Which encoder matches a source, and with what settings."""

from dataclasses import dataclass

import av

from agetool.errors import AgetoolError
from agetool.media.video import hdr, planes
from agetool.media.video.clip import VideoSpec
from agetool.media.video.colour_tags import ColourTags, tags_for

MATCHING_ENCODERS = {  # by the source's codec
    "h264": "libx264",
    "hevc": "libx265",
    "vp8": "libvpx-vp9",
    "vp9": "libvpx-vp9",
    "av1": "libsvtav1",
    "prores": "prores_ks",
    **{name: name for name in ("dnxhd", "ffv1", "mjpeg", "mpeg2video", "mpeg4", "png", "qtrle")},
    **dict.fromkeys(("ffvhuff", "huffyuv", "rawvideo", "utvideo", "v210"), "ffv1"),
}
FALLBACKS = {  # where the source's family does not fit the container, or cannot hold the pixels
    ".webm": ("libvpx-vp9",),
    ".mxf": ("dnxhd", "prores_ks", "ffv1"),
}
DEFAULT_FALLBACKS = ("libx264", "libx265", "prores_ks", "ffv1")
FINE_QUANTISER = {"flags": "+qscale", "global_quality": "236", "qmin": "2", "qmax": "2"}
# On AVX-512, x264's rate control otherwise gives other bytes for the same frames from run to run.
REPEATABLE = {"x264-params": "cpu-independent=1"}
VISUALLY_LOSSLESS = {
    **{name: {"crf": "16", "preset": "fast"} | REPEATABLE for name in ("libx264", "libx264rgb")},
    "libx265": {"crf": "16", "preset": "fast", "x265-params": "log-level=none"},
    "libvpx-vp9": {"crf": "15", "b": "0", "cpu-used": "4", "row-mt": "1"},
    "libsvtav1": {"crf": "18", "preset": "8"},
    "libaom-av1": {"crf": "18", "b": "0", "cpu-used": "6", "row-mt": "1"},
    **{f"{name}_nvenc": {"preset": "p6", "rc": "constqp", "qp": "16"} for name in ("h264", "hevc")},
    "ffv1": {"level": "3"},
    **dict.fromkeys(("mjpeg", "mpeg2video", "mpeg4"), FINE_QUANTISER),
}
NVENC = {"libx264": "h264_nvenc", "libx265": "hevc_nvenc"}
NVENC_PIXELS = {"h264_nvenc": ("yuv420p",), "hevc_nvenc": ("yuv420p", "yuv420p10le")}
PIPED = {"vp9": "libvpx-vp9", "av1": "libaom-av1"}  # encoders of the FFmpeg command, by codec
PRESETS = "ultrafast superfast veryfast faster fast medium slow slower veryslow placebo".split()  # noqa: SIM905
PROFILES = {  # by encoder: its option's value for each profile that a decoder reports
    "libx264": {"Baseline": "baseline", "Constrained Baseline": "baseline", "Main": "main"},
    "prores_ks": {name: name.lower() for name in ("Proxy", "LT", "Standard", "HQ", "4444")}
    | {"XQ": "4444xq"},
    "dnxhd": {
        f"DNXHR {name.upper()}": f"dnxhr_{name}" for name in ("lb", "sq", "hq", "hqx", "444")
    },
}
DNX_FORMATS = {
    "dnxhr_444": ["yuv444p10le", "gbrp10le"],
    "dnxhr_hqx": ["yuv422p10le"],
    "dnxhd": ["yuv422p", "yuv422p10le"],
}
INTERLACED_DNXHD = {(1920, 1080): "220M", (1440, 1080): "145M"}  # the highest bit rates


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


@dataclass(frozen=True)
class EncoderChoice:
    """An encoder with all of its settings."""

    encoder: str  # FFmpeg's name, such as libx264
    codec: str  # such as h264
    pixels: str  # the pixel format, such as yuv420p
    colour: ColourTags
    options: dict[str, str]
    holds_pixels: bool  # whether it has the source's depth, colour and alpha
    is_piped: bool = False  # run by the FFmpeg command, and not by PyAV


def choices(
    video: VideoSpec, suffix: str, encoding: Encoding, has_gpu: bool = False
) -> list[EncoderChoice]:
    """Return the encoders to try, the best first. Not every GPU can encode."""
    if encoding.lossless or encoding.codec:
        return [_choice(encoding.codec or "ffv1", video, encoding)]
    family = MATCHING_ENCODERS.get(video.codec, "libx264")
    if family == "libx264" and video.first.format.name == "gbrp":
        family = "libx264rgb"
    found, refusals = [], []
    for name in dict.fromkeys([family, *FALLBACKS.get(suffix, DEFAULT_FALLBACKS)]):
        try:
            found.append(_choice(name, video, encoding))
        except AgetoolError as refusal:
            refusals.append(refusal)
            if name == family and suffix not in FALLBACKS:
                raise
    if video.codec in PIPED and not encoding.preset:
        name = PIPED[video.codec]
        crf = {} if encoding.crf is None else {"crf": f"{encoding.crf:g}"}
        options, pixels = VISUALLY_LOSSLESS[name] | crf, video.first.format.name
        found.insert(
            1,
            EncoderChoice(
                name, video.codec, pixels, ColourTags.of(video.first), options, True, is_piped=True
            ),
        )
    if not found:
        raise refusals[0]
    if has_gpu and encoding == Encoding() and _suits_nvenc(video, name := NVENC.get(family, "")):
        found.insert(0, _choice(name, video, encoding))
    return sorted(found, key=lambda choice: not choice.holds_pixels)


def _suits_nvenc(video: VideoSpec, name: str) -> bool:
    """Leave interlacing, HDR metadata and H.264 Baseline and Main to the software encoders."""
    first = video.first
    is_plain = not first.interlaced_frame and not any(map(first.side_data.get, hdr.NAMES))
    suits_profile = video.profile not in PROFILES["libx264"] or video.codec == "hevc"
    fits = name in av.codecs_available and first.format.name in NVENC_PIXELS[name]
    return fits and is_plain and suits_profile


def _choice(name: str, video: VideoSpec, encoding: Encoding) -> EncoderChoice:
    try:
        context = av.Codec(name, "w").create("video")
    except ValueError as error:
        raise AgetoolError(
            f"There is no video encoder called {name}. Try libx264, libx265 or prores_ks."
        ) from error
    if context.type != "video":
        raise AgetoolError(f"{name} does not encode video. Try libx264, libx265 or prores_ks.")
    codec, layout = context.codec, video.first.format
    options = hdr.with_static_metadata(
        VISUALLY_LOSSLESS.get(codec.name, {}), codec.name, video.first
    )
    options = options | _profile(codec, video, encoding)
    if codec.name == "libx265" and video.codec != "hevc":  # from HEVC they are copied as they are
        options["a53cc"] = "1"
    if codec.name in ("libx264", "libx265") and encoding.preset not in (None, *PRESETS):
        raise AgetoolError(f"{name} has no preset {encoding.preset}. Choose {', '.join(PRESETS)}.")
    known = {option.name for option in context.supported_options.private}
    for option, value in (("crf", encoding.crf), ("preset", encoding.preset)):
        if value is not None and option not in known:
            raise AgetoolError(f"{name} takes no --{option}. Leave it out, or set --codec.")
        if value is not None:
            options[option] = value if isinstance(value, str) else f"{value:g}"
    formats = [each.name for each in codec.video_formats or [layout]]
    if codec.name == "dnxhd":
        formats = DNX_FORMATS.get(options["profile"], ["yuv422p"])
    if codec.name == "mjpeg":  # JPEG is full range
        formats = [name for name in formats if name.startswith("yuvj")]
    pixels = av.VideoFormat(planes.nearest_format(formats, layout))
    # A decoder gives 12 bits for any ProRes 4444, though this encoder takes 10.
    bits = 12 if video.codec == codec.canonical_name == "prores" else planes.depth(pixels)
    colour, holds_pixels = (
        tags_for(video.first, codec.canonical_name, pixels),
        planes.can_hold(pixels, layout, bits),
    )
    return EncoderChoice(
        codec.name, codec.canonical_name, pixels.name, colour, options, holds_pixels
    )


def _profile(codec: av.Codec, video: VideoSpec, encoding: Encoding) -> dict[str, str]:
    layout, is_same = video.first.format, codec.canonical_name == video.codec
    profile = PROFILES.get(codec.name, {}).get(video.profile or "") if is_same else None
    if codec.name == "libx264" and encoding != Encoding():  # a profile would limit what was asked
        return {}
    if codec.name == "dnxhd" and not profile:
        has_full_colour = len(layout.components) > 2 and layout.chroma_width(2) == 2
        deep = "dnxhr_hqx" if planes.depth(layout) > 8 else "dnxhr_hq"
        profile = "dnxhr_444" if has_full_colour else deep
        rate = INTERLACED_DNXHD.get((video.first.width, video.first.height))
        if is_same and rate and video.first.interlaced_frame:  # DNxHR has no fields
            return {"profile": "dnxhd", "b": rate}
    return {"profile": profile} if profile else {}
