"""Time agetool's commands beside their baselines, and write the table in docs/figures.md."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil
from imageio_ffmpeg import get_ffmpeg_exe

from agetool.networks.weight_files import built_in

ROOT, RATE = Path(__file__).parents[1], 30
PYTHON = [sys.executable]
AGETOOL = [*PYTHON, "-m", "agetool"]
FFMPEG = [get_ffmpeg_exe(), "-nostdin", "-y", "-v", "error"]
SDR = "setparams=color_primaries=bt709:color_trc=bt709:colorspace=bt709"
X264 = ["-c:v", "libx264", "-preset", "veryfast", "-crf", 18]
OURS = ["--codec", "libx264", "--preset", "veryfast", "--crf", 18, "-q", "--overwrite"]
PILLOW = """import sys, pathlib, concurrent.futures, PIL.Image
def again(path): PIL.Image.open(path).save(pathlib.Path(sys.argv[2], path.name), quality="keep")
list(concurrent.futures.ThreadPoolExecutor().map(again, pathlib.Path(sys.argv[1]).glob("*.jpg")))"""
API = """import sys, agetool
encoding = agetool.Encoding("libx264", 18, "veryfast")
agetool.age(*sys.argv[1:], agetool.Change(to=75), encoding=encoding, overwrite=True)"""
Timing = tuple[float, float]  # seconds, and GB
# A row's name, and a function that returns its timing, its baseline's name and that one's seconds.
Row = tuple[str, Callable[[], tuple[Timing, str, float]]]


def measured(*command: object, status: int = 0) -> Timing:
    """Return a command's seconds, and the peak memory of all its processes."""
    start, peak = time.perf_counter(), 0
    errors = subprocess.DEVNULL if status else None
    process = psutil.Popen([*map(str, command)], stdout=subprocess.DEVNULL, stderr=errors)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = process, *process.children(recursive=True)
            peak = max(peak, sum(member.memory_info().rss for member in family))
            process.wait(0.25 if time.perf_counter() - start > 3 else 0.01)
    if process.returncode != status:
        sys.exit(f"{' '.join(map(str, command))} failed.")
    return time.perf_counter() - start, peak / 1e9


def quickest(*command: object, status: int = 0) -> Timing:
    return min(measured(*command, status=status) for _ in range(3))


def filling(width: int, height: int) -> str:
    return f"scale={width}:{height}:force_original_aspect_ratio=increase,crop={width}:{height}"


def rows(clip: Path, scenery: Path | None, seconds: int, folder: Path) -> Iterator[Row]:
    out, shrunk = folder / "out.mp4", filling(480, 360)
    twelve = f"{shrunk},split=12{''.join(f'[a{n}]' for n in range(12))};"
    twelve += "".join(f"[a{n}]trim={n / 3},setpts=PTS-STARTPTS[b{n}];" for n in range(12))
    twelve += f"{''.join(f'[b{n}]' for n in range(12))}xstack=grid=4x3"
    empty = "" if scenery else "crop=iw:ih/8:0:0,"
    clips = {  # each one's source, filter and length
        "1080p, one face": (clip, filling(1920, 1080), seconds),
        "1080p, no face": (scenery or clip, empty + filling(1920, 1080), seconds),
        "1080p, twelve faces": (clip, twelve, seconds),
        "1080p, 10 bits": (clip, filling(1920, 1080), seconds // 2),
        "360p": (clip, filling(640, 360), seconds),
        "4K": (clip, filling(3840, 2160), seconds // 4),
    }

    @cache
    def video(name: str) -> Path:
        (source, graph, length), path = clips[name], folder / f"{re.sub(r'[ ,]', '', name)}.mp4"
        pixels = "yuv420p10le" if "bits" in name else "yuv420p"
        shape = "-filter_complex", f"fps={RATE},{graph},{SDR}", "-pix_fmt", pixels, "-t", length
        if not path.exists():
            measured(*FFMPEG, "-stream_loop", -1, "-i", source, "-an", *shape, *X264, path)
        return path

    @cache
    def transcode(name: str) -> tuple[str, float]:
        return "FFmpeg transcode", measured(*FFMPEG, "-i", video(name), *X264, out)[0]

    @cache
    def aged(name: str) -> Timing:
        return measured(*AGETOOL, "age", video(name), "-o", out, "--to", 75, *OURS)

    @cache
    def torch() -> tuple[str, float]:
        return "`import torch`", quickest(*PYTHON, "-c", "import torch")[0]

    @cache
    def photos(count: int, width: int, height: int) -> Path:
        path, graph = folder / f"photos-{count}", f"{filling(width, height)},noise=alls=5"
        if not path.exists():
            path.mkdir()
            shape = "-vf", graph, "-frames:v", count, "-q:v", 3
            measured(*FFMPEG, "-stream_loop", -1, "-i", clip, *shape, path / "%d.jpg")
        return path

    def pillow(source: Path) -> tuple[str, float]:
        (copies := folder / "copies").mkdir(exist_ok=True)
        return "Pillow open and save", measured(*PYTHON, "-c", PILLOW, source, copies)[0]

    def fresh(name: str) -> Path:
        shutil.rmtree(folder / name, ignore_errors=True)
        return folder / name

    def peers() -> tuple[str, float]:
        command = [*PYTHON, ROOT / "benchmarks/peers.py", built_in("detector")]
        frame = float(subprocess.check_output(command).split()[-1])
        return "Peers' method", frame * seconds * RATE

    @cache
    def scanned() -> Timing:
        timing = measured(*AGETOOL, "scan", video(one), "-o", sheet, "-q", "--overwrite")
        sheet.write_text(re.sub(r"(?m)^# ?to = .*", "to = 75", sheet.read_text()))
        return timing

    def aged_from_sheet() -> Timing:
        scanned()
        return measured(*AGETOOL, "age", video(one), "-o", out, "--cast", sheet, *OURS)

    @cache
    def large(command: str, *options: object) -> Timing:
        source, output = photos(1, 4000, 3000) / "1.jpg", folder / "out.jpg"
        return quickest(*AGETOOL, command, source, "-o", output, "-q", "--overwrite", *options)

    one, sheet = "1080p, one face", folder / "cast.toml"
    for name, (*_, length) in clips.items():
        yield f"`age`, {length} s of {name}", lambda name=name: (aged(name), *transcode(name))
    yield f"`age`, {seconds} s of {one}", lambda: (aged(one), *peers())
    yield (
        "The same through Python",
        lambda: (measured(*PYTHON, "-c", API, video(one), out), *transcode(one)),
    )
    yield "`scan` of the same", lambda: (scanned(), *transcode(one))
    yield "`age --cast` of the same", lambda: (aged_from_sheet(), *transcode(one))
    yield "`--help`", lambda: (quickest(*AGETOOL, "--help"), *torch())
    yield (
        "A wrong argument",
        lambda: (quickest(*AGETOOL, "age", "a.mp4", "-o", out, "--to", 200, status=1), *torch()),
    )
    yield (
        "`age`, one photo of 12 MP",
        lambda: (large("age", "--to", 75), *pillow(photos(1, 4000, 3000))),
    )
    yield "`preview` of that photo, ten ages", lambda: (large("preview"), *torch())
    yield (
        "`age`, 1,000 photos of 2 MP",
        lambda: (
            measured(
                *AGETOOL,
                "age",
                many := photos(1000, 1600, 1200),
                "-o",
                fresh("aged"),
                "--to",
                75,
                "-q",
            ),
            *pillow(many),
        ),
    )


def training_rows(faces: Path, folder: Path) -> Iterator[Row]:
    def run(command: str, *arguments: object) -> tuple[Timing, str, float]:
        (copies := folder / "copies").mkdir(exist_ok=True)
        timing = measured(*AGETOOL, command, *arguments, "-q", "--overwrite")
        return timing, "Pillow open and save", measured(*PYTHON, "-c", PILLOW, faces, copies)[0]

    count, weights = len(list(faces.glob("*.jpg"))), folder / "weights"
    yield f"`train caae`, {count:,} photos", lambda: run("train", "caae", faces, "-o", weights)
    yield "`evaluate`, 80 of them", lambda: run("evaluate", faces, "--weights", weights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", type=Path, nargs="?", default=ROOT / "examples/portrait.mp4")
    parser.add_argument("--scenery", type=Path, help="a clip without a face")
    parser.add_argument("--faces", type=Path, help="labelled JPEGs, to time train and evaluate")
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--only", default="", help="a pattern for the rows to run")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the inputs")
    parser.add_argument("--write", action="store_true", help="replace the table in the docs")
    args = parser.parse_args()
    lines = ["| Work | Seconds | Peak GB | Baseline | Its seconds | Ratio |", "|---" * 6 + "|"]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["AGETOOL_HOME"] = scratch  # so that no face is known from an earlier run
        (folder := args.keep or Path(scratch)).mkdir(exist_ok=True)
        work = [*rows(args.clip, args.scenery, args.seconds, folder)]
        work += training_rows(args.faces, folder) if args.faces else []
        for name, run in (row for row in work if re.search(args.only, row[0])):
            (seconds, memory), baseline, baseline_seconds = run()
            ratio = (
                f"{seconds / baseline_seconds:.2f}"
                if baseline_seconds < 20 * seconds
                else f"1/{baseline_seconds / seconds:.0f}"
            )
            lines.append(
                f"| {name} | {seconds:.3g} | {memory:.2f} | {baseline} | "
                f"{baseline_seconds:,.2f} | {ratio} |"
            )
            print(lines[-1], flush=True)
    if args.write:
        page, table = ROOT / "docs/figures.md", "\n".join(lines) + "\n"
        page.write_text(
            re.sub(r"(?m)^\| Work \|.*\n(\|.*\n)*", table, page.read_text("utf-8")), "utf-8"
        )


if __name__ == "__main__":
    main()
