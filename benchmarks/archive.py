"""Time archives: large JPEGs beside Pillow, many small files, or one person among strangers."""

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from pathlib import Path

import psutil
from PIL import Image

CAMERA = (4032, 3024)  # pixels


def run(*arguments: object, job: str = "age") -> tuple[float, float]:
    """Return the command's seconds, and the peak GB of all its processes together."""
    command = [sys.executable, "-m", "agetool", job, *map(str, arguments), "--quiet"]
    began, peak = time.perf_counter(), 0
    process = psutil.Popen(command, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        try:
            peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children())))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.1)
    if process.returncode:
        sys.exit(f"The run ended with status {process.returncode}.")
    return time.perf_counter() - began, peak / 1e9


def resave(source: Path, output: Path) -> None:
    Image.open(source).save(output, quality="keep")


def make_large_photo(portrait: Path, scene: Path, path: Path) -> None:
    """Make a 12-megapixel photo, with the portrait a third of its height."""
    image = Image.open(scene).convert("RGB").resize(CAMERA, Image.Resampling.BICUBIC)
    image.paste(Image.open(portrait).resize((1000, 1000)), (1500, 1000))
    grain = Image.effect_noise((1008, 756), 40).convert("RGB")
    tiled = Image.new("RGB", CAMERA)
    for n in range(16):
        tiled.paste(grain, (1008 * (n % 4), 756 * (n // 4)))
    Image.blend(image, tiled, 0.08).save(path, quality=92)


def link_files(originals: list[Path], count: int, folder: Path) -> list[Path]:
    """Fill a tree with links to these files, a thousand to a folder."""
    paths = [folder / f"{n // 1000}/{n}.jpg" for n in range(count)]
    for path, original in zip(paths, cycle(originals)):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(original.resolve())
    return paths


def large(portraits: list[Path], scenes: list[Path], count: int, folder: Path) -> None:
    """Time `count` 12-megapixel photos, beside Pillow opening and saving them."""
    with ProcessPoolExecutor() as pool:
        originals = [folder / f"{n}.jpg" for n in range(20)]
        list(pool.map(make_large_photo, cycle(portraits), cycle(scenes), originals))
        paths, began = link_files(originals, count, folder / "in"), time.perf_counter()
        list(pool.map(resave, paths, [folder / f"plain-{path.name}" for path in paths]))
        plain = time.perf_counter() - began
    seconds, memory = run(folder / "in", "-o", folder / "out", "--to", 70)
    print(f"Pillow {plain:.1f} s; agetool {seconds:.1f} s, {seconds / plain:.1f}x, {memory:.2f} GB")


def many(portraits: list[Path], scenes: list[Path], count: int, folder: Path) -> None:
    """Time `count` tiny files, one in a hundred a portrait, and then a rerun."""
    originals = [folder / f"{n}.jpg" for n in range(100)]
    for path, source in zip(originals, [portraits[0], *islice(cycle(scenes), 99)], strict=True):
        Image.open(source).convert("RGB").resize(
            (96, 96) if source in portraits else (48, 36)
        ).save(path)
    for size in (count // 10, count):
        link_files(originals, size, folder / f"in{size}")
        command = folder / f"in{size}", "-o", folder / f"out{size}", "--to", 70
        (seconds, memory), (again, _) = run(*command), run(*command)
        print(f"{size} files: {seconds:.0f} s, {memory:.2f} GB; again in {again:.1f} s", flush=True)


def scan(portraits: list[Path], scenes: list[Path], count: int, folder: Path) -> None:
    """Time a scan of `count` tiny files that all differ, one in ten a portrait, and a rescan."""
    faces, scenery = (
        [Image.open(p).convert("RGB") for p in each[:50]] for each in (portraits, scenes)
    )
    faces, scenery = [f.resize((96, 96)) for f in faces], [s.resize((48, 36)) for s in scenery]
    for size in (count // 10, count):
        for n in range(size):
            (path := folder / f"in{size}/{n // 1000}/{n}.jpg").parent.mkdir(
                parents=True, exist_ok=True
            )
            pictures = scenery if n % 10 else faces
            pictures[n // 10 % len(pictures)].save(path, comment=str(n))
        command = folder / f"in{size}", "-o", folder / f"{size}.toml"
        (seconds, memory), (again, _) = run(*command, job="scan"), run(*command, job="scan")
        print(f"{size} files: {seconds:.0f} s, {memory:.2f} GB; again in {again:.1f} s", flush=True)


def strangers(references: list[Path], crowd: list[Path], count: int, folder: Path) -> None:
    """Count how many of other people's faces `--match` wrongly edits."""
    link_files(crowd, min(count, len(crowd)), folder / "in")
    matches = [word for path in references for word in ("--match", path)]
    run(folder / "in", "-o", folder / "out", "--by", 20, "--unchanged", "skip", *matches)
    with (folder / "out/agetool-manifest.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    faces, edited, doubtful = (
        sum(int(row[k]) for row in rows) for k in ("faces", "edited", "doubtful")
    )
    print(f"Of {faces} faces in {len(rows)} photos, {edited} were edited and {doubtful} doubted.")


def main() -> None:
    tests = {"large": large, "many": many, "scan": scan, "strangers": strangers}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test", choices=tests)
    parser.add_argument("portraits", type=Path, help="a folder of JPEG files: the faces to age")
    parser.add_argument("others", type=Path, help="likewise: scenery, or the strangers")
    parser.add_argument("count", type=int)
    args = parser.parse_args()
    listed = (
        sorted(p for p in f.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
        for f in (args.portraits, args.others)
    )
    with tempfile.TemporaryDirectory() as scratch:
        tests[args.test](*listed, args.count, Path(scratch))


if __name__ == "__main__":
    main()
