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
