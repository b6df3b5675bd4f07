import shutil
import sys
from dataclasses import dataclass

import cv2
import numpy as np
import pytest
import torch
from clips import moved, write_clip
from hypothesis import settings
from matplotlib.cbook import get_sample_data
from PIL import Image
from sets import dinov2, packs, photo_dataset, shared_cache, snapshot, vgg  # noqa: F401 - fixtures
from skimage.data import astronaut, brick

import agetool
from agetool.cli import main

torch.set_num_threads(1)  # each core has tests of its own
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("AGETOOL_HOME", str(tmp_path / "home"))


@pytest.fixture(scope="session")
def models():
    return agetool.Models(detector="built-in", device="cpu")


@pytest.fixture(scope="session")
def portrait():
    """480 by 360, with a face of about 150 px centred near (165, 185)."""
    return cv2.resize(astronaut()[:240, 112:432], (480, 360), interpolation=cv2.INTER_CUBIC)


@pytest.fixture(scope="session")
def senior():
    return np.array(Image.open(get_sample_data("grace_hopper.jpg")))


@pytest.fixture(scope="session")
def other(senior):
    """Another person, framed as `portrait` is."""
    matrix = np.array([[0.8, 0, -45], [0, 0.8, 15]])
    return cv2.warpAffine(senior, matrix, (480, 360), borderMode=cv2.BORDER_REPLICATE)


@pytest.fixture
def photo(tmp_path, portrait):
    Image.fromarray(portrait).save(path := tmp_path / "portrait.png")
    return path


@pytest.fixture
def clip(tmp_path, portrait):
    return write_clip(tmp_path / "clip.mp4", [moved(portrait, 2 * n) for n in range(6)])


@pytest.fixture(scope="session")
def wall():
    return np.dstack([brick()[:360, :480]] * 3)


@pytest.fixture
def aged(tmp_path, models):
    """Age an array through a PNG file, and return the result as signed numbers."""

    def run(pixels, **change):
        source, output = tmp_path / "before.png", tmp_path / "after.png"
        Image.fromarray(pixels).save(source)
        agetool.age(source, output, agetool.Change(**change), models=models, overwrite=True)
        return np.array(Image.open(output)).astype(int)

    return run


@dataclass
class Result:
    code: int
    out: str
    err: str

    def refused(self, words):
        assert self.code == 1
        assert self.err.startswith("Error: ") and self.err.count("\n") == 1
        assert words in self.err


@pytest.fixture
def cli(monkeypatch, capfd):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["agetool", *map(str, arguments)])
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        return Result(stop.value.code, *capfd.readouterr())

    return run


@pytest.fixture
def page():
    """A page in Chromium, which may ask only this computer for anything."""
    from playwright.sync_api import sync_playwright

    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    offline = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser, args=offline).new_page()
        page.asked, errors = [], []
        page.on("request", lambda request: page.asked.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        local = "file:", "http://127.0.0.1:", "blob:http://127.0.0.1:"
        assert not errors and all(url.startswith(local) for url in page.asked)


@pytest.fixture(scope="session")
def scanned_family(tmp_path_factory, portrait, other, wall, models):
    folder = tmp_path_factory.mktemp("family")
    (scans := folder / "scans/1952").mkdir(parents=True)
    for number in range(3):
        Image.fromarray(moved(portrait, 40 * number)).save(scans / f"anna{number}.png")
    Image.fromarray(other).save(scans.parent / "grace.png")
    Image.fromarray(np.hstack([portrait[:, :300], other[:, :300]])).save(scans.parent / "both.png")
    Image.fromarray(wall).save(scans.parent / "wall.png")
    write_clip(scans.parent / "grace.mp4", [moved(other, n) for n in range(4)])
    agetool.scan(scans.parent, folder / "cast.toml", models=models)
    return folder


class Family:
    """A scanned folder, in which person-1 is Anna and person-2 is Grace."""

    def __init__(self, folder, models):
        self.scans, self.sheet, self.out = folder / "scans", folder / "cast.toml", folder / "out"
        self.models = models

    def write(self, old, new):
        assert old in (text := self.sheet.read_text("utf-8"))
        self.sheet.write_text(text.replace(old, new), "utf-8")

    def scan(self, **options):
        return agetool.scan(self.scans, self.sheet, models=self.models, **options)

    def run(self, **options):
        """Return each file's summary by its name."""
        summary = agetool.age(self.scans, self.out, cast=self.sheet, models=self.models, **options)
        return {file.input.name: file for file in summary.files}

    def edits(self, **options):
        """Return the name and target age of the edited faces in each file that has any."""
        files = self.run(**options).items()
        found = {n: [(p.name, p.target_age) for p in f.people if p.edited] for n, f in files}
        return {name: faces for name, faces in found.items() if faces}


@pytest.fixture
def family(scanned_family, tmp_path, models):
    return Family(shutil.copytree(scanned_family, tmp_path / "family"), models)
