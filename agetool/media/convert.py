"""Small conversions that the FFmpeg command does better than its libraries."""

import shutil
import subprocess
from pathlib import Path

import ffmpeg
import imageio_ffmpeg


def convert(
    source: Path, stream: int, target: Path, bundled: bool = False, **options: object
) -> bool:
    """Write one stream of `source` to `target`, at its own times. Say whether that worked."""
    program = (not bundled and shutil.which("ffmpeg")) or imageio_ffmpeg.get_ffmpeg_exe()
    job = ffmpeg.input(str(source.absolute()))[str(stream)].output(
        str(target.absolute()), **options
    )
    # ffmpeg-python's own `run` can deadlock.
    command = [program, "-nostdin", "-y", "-v", "error", "-copyts", *job.get_args()]
    return subprocess.run(command, capture_output=True).returncode == 0
