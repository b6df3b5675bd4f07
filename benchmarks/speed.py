"""Time `agetool age` on 1080p beside a plain transcode and a FRAN-size network, in one run."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from imageio_ffmpeg import get_ffmpeg_exe

RATE = 30
EXAMPLE = Path(__file__).parents[1] / "examples" / "portrait.mp4"
FFMPEG = [get_ffmpeg_exe(), "-nostdin", "-y", "-v", "error"]


def measured(*command: object) -> tuple[float, float]:
    """Return a command's seconds and its peak memory in GB (on Linux)."""
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen([*map(str, command)]).pid, 0)
    if status:
        sys.exit(f"{command[0]} failed.")
    return time.perf_counter() - start, usage.ru_maxrss / 2**20


def fran_seconds() -> float:
    """Time the convolutions of a 512 px U-Net, 64 to 1024 wide, with random weights."""
    import torch

    widths = [64, 128, 256, 512, 1024]
    layers = [(5, 64, 512), (64, 64, 512)]
    for level, (narrow, wide) in enumerate(pairwise(widths)):
        side = 512 >> level
        layers += [(narrow, wide, side // 2), (wide, wide, side // 2)]
        layers += [(wide, narrow, side), (narrow, narrow, side)]
    total = 0.0
    with torch.inference_mode():
        for inputs, outputs, side in layers:
            layer, picture = (
                torch.nn.Conv2d(inputs, outputs, 3, 1, 1),
                torch.rand(1, inputs, side, side),
            )
            layer(picture)
            start = time.perf_counter()
            layer(picture)
            total += time.perf_counter() - start
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", type=Path, nargs="?", default=EXAMPLE, help="looped and scaled")
    parser.add_argument("--seconds", type=int, default=30)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        source, plain, aged = (Path(scratch, f"{name}.mp4") for name in ("source", "plain", "aged"))
        fill = f"scale=1920:1080:force_original_aspect_ratio=increase,crop=1920:1080,fps={RATE}"
        x264 = ["-c:v", "libx264", "-preset", "veryfast", "-crf", "18"]
        looped = ["-stream_loop", "-1", "-i", args.clip, "-t", args.seconds]
        measured(*FFMPEG, *looped, "-an", "-vf", fill, *x264, source)
        transcode = measured(*FFMPEG, "-i", source, *x264, plain)
        options = ["--to", "75", "--codec", "libx264", "--preset", "veryfast", "--crf", "18", "-q"]
        ours = measured(sys.executable, "-m", "agetool", "age", source, "-o", aged, *options)
    fran = fran_seconds() * args.seconds * RATE
    print(f"Plain transcode: {transcode[0]:.1f} s, {transcode[1]:.2f} GB")
    print(f"agetool: {ours[0]:.1f} s, {ours[1]:.2f} GB, {ours[0] / transcode[0]:.2f} transcodes")
    print(f"FRAN-size network, from one frame: {fran:.0f} s, {fran / ours[0]:.0f} times agetool")


if __name__ == "__main__":
    main()
