"""Encoding through the FFmpeg command, for the high-bit-depth VP9 and AV1 that PyAV lacks."""

import subprocess
from pathlib import Path

import av
import ffmpeg
import imageio_ffmpeg
from av import Packet, VideoFrame

from agetool.media.video.clip import VideoSpec
from agetool.media.video.codecs import EncoderChoice
from agetool.media.video.planes import raw_bytes


class PipedEncoder:
    """An FFmpeg process with a codec context's `encode`. All packets come when it is flushed."""

    def __init__(self, video: VideoSpec, choice: EncoderChoice, path: Path) -> None:
        first, self._path = video.first, path.absolute()
        self._numbers: list[int | None] = []
        tags = {
            "color_range": choice.colour.range,
            "colorspace": choice.colour.matrix,
            "color_primaries": first.color_primaries,
            "color_trc": first.color_trc,
        }
        raw = {
            "pix_fmt": choice.pixels,
            "s": f"{first.width}x{first.height}",
            "r": video.clock.rate,
        }
        options = {"c:v": choice.encoder, "fps_mode": "passthrough", **tags, **choice.options}
        job = ffmpeg.input("pipe:", f="rawvideo", **raw, **tags).output(str(self._path), **options)
        self._process = subprocess.Popen(
            [imageio_ffmpeg.get_ffmpeg_exe(), "-y", "-v", "quiet", *job.get_args()],
            stdin=subprocess.PIPE,
        )

    def encode(self, frame: VideoFrame | None = None) -> list[Packet]:
        assert self._process.stdin
        try:
            if frame:
                self._numbers.append(frame.pts)
                self._process.stdin.write(raw_bytes(frame))
                return []
            self._process.stdin.close()
        except OSError:
            pass
        if self._process.wait() or frame:
            raise av.error.ExternalError(-1, "the encoder stopped")
        with av.open(str(self._path)) as container:
            packets = [packet for packet in container.demux() if packet.size]
        if len(packets) != len(self._numbers):
            raise av.error.ExternalError(-1, "the encoder dropped frames")
        for packet, number in zip(packets, self._numbers, strict=True):
            packet.pts = number
        return packets

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
