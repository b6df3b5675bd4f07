"""Kill runs at random moments and compare their results; or time a long run beside a short one."""

import argparse
import hashlib
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from imageio_ffmpeg import get_ffmpeg_exe


def looped(clip: Path, seconds: float, path: Path) -> Path:
    options = ["-t", str(seconds), "-c:v", "libx264", "-preset", "veryfast", "-c:a", "aac"]
    command = [get_ffmpeg_exe(), "-v", "error", "-stream_loop", "-1", "-i", clip, *options, path]
    subprocess.run(command, check=True)
    return path


def start(source: Path, output: Path) -> subprocess.Popen:
    options = ["--to", "75", "--preset", "veryfast", "--quiet"]
    return subprocess.Popen(
        [sys.executable, "-m", "agetool", "age", source, "-o", output, *options]
    )


def timed(source: Path, output: Path) -> tuple[float, float, float]:
    """Return a whole run's seconds, its processor seconds, and its peak memory in GB."""
    began = time.perf_counter()
    _, status, usage = os.wait4(start(source, output).pid, 0)
    if status:
        sys.exit("The run failed.")
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6


def kills(source: Path, folder: Path, count: int) -> None:
    seconds, *_ = timed(source, whole := folder / "whole.mp4")
    wanted, rng = hashlib.sha256(whole.read_bytes()).digest(), random.Random(0)
    print(f"Unbroken: {seconds:.1f} s")
    for run in range(count):
        process, output = start(source, folder / f"{run}.mp4"), folder / f"{run}.mp4"
        time.sleep(moment := (run + rng.random()) / count * 0.97 * seconds)
        process.kill()
        process.wait()
        rest = 0.0 if output.exists() else timed(source, output)[0]
        is_same = hashlib.sha256(output.read_bytes()).digest() == wanted
        print(
            f"Killed at {moment:.1f} s, finished in {rest:.1f} s more, identical: {is_same}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test", choices=("kills", "length"))
    parser.add_argument("clip", type=Path, help="looped to the length that is needed")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if args.test == "kills":
            kills(looped(args.clip, 30, folder / "in.mp4"), folder, 10)
            return
        for minutes in (2, 20):
            source = looped(args.clip, 60 * minutes, folder / f"{minutes}.mp4")
            seconds, busy, memory = timed(source, folder / f"aged-{minutes}.mp4")
            print(
                f"{minutes} minutes: {seconds:.0f} s, {busy:.0f} s of processor, {memory:.2f} GB",
                flush=True,
            )


if __name__ == "__main__":
    main()
