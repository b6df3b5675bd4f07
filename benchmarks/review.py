"""Time the review page in Chromium: its sliders on real footage, or its opening on many faces.

    python benchmarks/review.py sliders CLIP_OR_PHOTO
    python benchmarks/review.py faces FOLDER --count 100000

`faces` scans the folder, and fills its catalogue up to the count with made-up people, who are
random mixtures of the real ones. It also times the grouping of those.
"""

import argparse
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np
from playwright.sync_api import Page, sync_playwright

import agetool
from agetool.cast.archive_sheet import ArchiveSheet
from agetool.cast.catalogue import FoundFace, open_catalogue
from agetool.faces.similarity import Embeddings
from agetool.jobs.archive.people import group_new_faces

MOVES = {
    "Age": (50, 60, 70, 80, 90),
    "Strength": (0.5, 0.7, 1.2),
    "Eyes": (0, 0.5, 1.5),
    "Grey": (0.2, 0.6, 1),
}
# Moves a slider, and gives the milliseconds until its picture is shown.
MOVE = """(slider, value) => new Promise((resolve) => {
  const began = performance.now();
  document.querySelector("#after").onload = () => resolve(performance.now() - began);
  slider.value = value;
  for (const kind of ["input", "change"]) slider.dispatchEvent(new Event(kind));
})"""
LOADED = "[...document.querySelectorAll('#own img')].slice(0, 20).every((image) => image.complete)"


@contextmanager
def opened(sheet: Path) -> Iterator[Page]:
    """Yield the page once it shows its first faces, and print how long that took."""
    command = sys.executable, "-m", "agetool", "review", sheet, "--no-browser"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        began = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                address, ready = server.stdout.readline().strip(), time.perf_counter()
                page.goto(address)
                page.locator("#own img").first.wait_for()
                page.wait_for_function(LOADED)
                shown = time.perf_counter()
                print(f"The command starts in {ready - began:.2f} s.")
                print(f"The page opens in {shown - ready:.2f} s.")
                yield page
            finally:
                server.send_signal(signal.SIGINT)


def sliders(source: Path, sheet: Path) -> None:
    agetool.scan(source, sheet)
    with opened(sheet) as page:
        page.keyboard.press("2")
        page.locator("#stage[aria-busy=false]").wait_for()
        page.wait_for_timeout(1200)  # as long as it takes to reach for a slider
        for label, values in MOVES.items():
            times = []
            for value in values:
                times.append(page.get_by_label(label, exact=True).evaluate(MOVE, value) / 1000)
                page.wait_for_timeout(1200)
            print(f"{label}: median {median(times):.2f} s, slowest {max(times):.2f} s")


def faces(folder: Path, count: int, sheet: Path) -> None:
    agetool.scan(folder, sheet, models=(models := agetool.Models()), jobs="auto")
    rng = np.random.default_rng(0)
    with open_catalogue(sheet.with_suffix(".analysis"), writable=True) as catalogue:
        members = list(catalogue.members())
        vectors = np.vstack([member.identity.embeddings.vectors for member in members])
        spread = (vectors - vectors.mean(0)) / len(vectors) ** 0.5
        # Half of the faces are of a few people, and the rest of strangers.
        people = vectors.mean(0) + rng.normal(size=(count, len(vectors))).astype("f4") @ spread
        for number in range(len(members), count):
            real = members[number % len(members)]
            person = int(rng.zipf(1.5)) % count if number % 2 else number
            vector = 0.85 * people[person] + 0.5 * rng.normal(size=len(vectors)) @ spread
            own = real.identity.embeddings
            embeddings = Embeddings(vector[None], own.weights, own.commonness)
            face = replace(catalogue.face(real.id), id=f"{number:012}-1a", group=0)
            found = FoundFace(
                face, replace(real.identity, embeddings=embeddings), catalogue.picture(real.id)
            )
            catalogue.add_scan(str(number), "", None, 1, [found])
            catalogue.set_file(Path(f"{number}.jpg"), "", str(number))
        began = time.perf_counter()
        group_new_faces(catalogue, ArchiveSheet(sheet), models.face_models.recognise.thresholds)
        groups = len({group for _, group, _ in catalogue.listing()})
        print(f"{count:,} faces became {groups:,} groups in {time.perf_counter() - began:.1f} s.")
        catalogue.commit()
    with opened(sheet) as page:
        page.locator("#similar img").first.wait_for()
        page.keyboard.press("ArrowRight")
        began = time.perf_counter()
        page.keyboard.press("x")
        page.get_by_text("Saved").wait_for()
        print(f"A decision is saved and shown in {time.perf_counter() - began:.2f} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=("sliders", "faces"))
    parser.add_argument("source", type=Path)
    parser.add_argument("--count", type=int, default=100_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.work == "sliders":
            sliders(arguments.source, Path(folder, "cast.toml"))
        else:
            faces(arguments.source, arguments.count, Path(folder, "cast.toml"))


if __name__ == "__main__":
    main()
