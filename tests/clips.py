"""Making and reading small real clips."""

import shutil
import subprocess
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from imageio_ffmpeg import get_ffmpeg_exe

KEPT = (
    "MASTERING_DISPLAY_METADATA",
    "CONTENT_LIGHT_LEVEL",
    "DISPLAYMATRIX",
    "DOVI_RPU_BUFFER",
    "DYNAMIC_HDR_PLUS",
)
needs_exiftool = pytest.mark.skipif(not shutil.which("exiftool"), reason="needs ExifTool")


def ffmpeg(*arguments):
    subprocess.run([get_ffmpeg_exe(), "-v", "error", "-y", *map(str, arguments)], check=True)


def exiftool(*arguments):
    return subprocess.run(["exiftool", "-q", *arguments], check=True, capture_output=True).stdout


def moved(rgb, x, y=0):
    matrix = np.array([[1, 0, x], [0, 1, y]], float)
    return cv2.warpAffine(rgb, matrix, rgb.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)


def write_clip(path, frames, milliseconds=None, codec="libx264", pixels="yuv420p"):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 25, {"crf": "14"} if codec == "libx264" else {})
        context = stream.codec_context
        context.height, context.width = frames[0].shape[:2]
        context.pix_fmt, context.time_base = pixels, Fraction(1, 1000)
        for index, rgb in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb))
            frame.pts = milliseconds[index] if milliseconds else 40 * index
            frame.time_base = context.time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def read_clip(path):
    with av.open(path) as container:
        return np.array([f.to_ndarray(format="rgb24") for f in container.decode(video=0)], int)


def facts(path):
    with av.open(path) as container:
        stream = container.streams.video[0]
        frames = list(container.decode(stream))
        first = frames[0]
        return {
            "codec": stream.codec_context.codec.canonical_name,
            "profile": stream.profile,
            "times": [round(frame.time, 4) for frame in frames],
            "last_duration": round(float(frames[-1].duration * first.time_base), 2),
            "fields": (stream.codec_context.field_order, first.interlaced_frame),
            "side_data": [
                {
                    kind.name: bytes(data)[:80]
                    for kind, data in f.side_data.items()
                    if kind.name in KEPT
                }
                for f in frames
            ],
            "container_data": stream.codec_context.coded_side_data.keys() - {"cpb_properties"},
            "reel": {s.metadata.get("reel_name") for s in container.streams} - {None},
            "streams": [
                (s.type, s.name, s.language or "und", s.disposition)
                for s in container.streams
                if s.name or "timecode" in s.metadata
            ][1:],
            "size": (first.width, first.height),
            "format": first.format.name,
            "colour": (
                first.color_range == 2,
                first.colorspace,
                first.color_primaries,
                first.color_trc,
            ),
            "rotation": first.rotation,
            "aspect": float(stream.sample_aspect_ratio or 1),
            "timecode": tags(stream).get("timecode") or tags(container).get("timecode"),
            "chapters": [chapter["metadata"] for chapter in container.chapters()],
        }


def packets(path, kind):
    with av.open(path) as container:
        (stream,) = (stream for stream in container.streams if stream.type == kind)
        found = [p for p in container.demux(stream) if p.size]
        return stream.language, [(round(float(p.pts * p.time_base), 3), bytes(p)) for p in found]


def tags(holder):
    return {key.lower(): value for key, value in holder.metadata.items()}


def comment(path):
    with av.open(path) as container:
        return tags(container).get("comment", "")
