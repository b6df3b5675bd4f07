"""Small conversions that the FFmpeg command does better than its libraries."""

import shutil
import subprocess
from pathlib import Path

import av
import ffmpeg
import imageio_ffmpeg

from agetool.media.video.clip import Clip, open_clip

KEEP_TIMES = {"mpegts": {"mpegts_copyts": "1"}, "vob": {"preload": "0"}}  # by muxer


def copy_with_continuous_times(clip: Clip, index: int, path: Path) -> Path:
    """Copy one stream of concatenated recordings to `path`, with its timestamps repaired."""
    source, _ = open_clip(clip.path)
    kind = {"mpeg": "vob", "mpegts": "mpegts"}.get(source.format.name, "matroska")
    stream, options = source.streams[index], KEEP_TIMES.get(kind, {})
    if stream.name == "pcm_bluray":
        options = options | {"mpegts_m2ts_mode": "1"}
    with source, av.open(str(path), "w", kind, container_options=options) as output:
        copy = output.add_stream_from_template(stream, opaque=True)
        for packet in clip.probe.offsets.restamped(source.demux(stream)):
            if packet.size:
                packet.stream = copy
                output.mux(packet)
    return path


def convert_stream(
    source: Path, stream: int, target: Path, bundled: bool = False, **options: object
) -> bool:
    """Write one stream of `source` to `target` with its timestamps. Say whether that worked.

    `options` are FFmpeg's output options. `bundled` passes over any FFmpeg on the PATH.
    """
    program = (not bundled and shutil.which("ffmpeg")) or imageio_ffmpeg.get_ffmpeg_exe()
    job = ffmpeg.input(str(source.absolute()))[str(stream)].output(
        str(target.absolute()), **options
    )
    # ffmpeg-python's own `run` can deadlock.
    command = [program, "-nostdin", "-y", "-v", "error", "-copyts", *job.get_args()]
    return subprocess.run(command, capture_output=True).returncode == 0
