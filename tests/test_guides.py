"""`--like`: a face for the result to take after."""

import cv2
import numpy as np
import pytest
from PIL import Image

import agetool
from agetool import Change
from agetool.faces.attributes import Attributes
from agetool.imaging.geometry import blur

FACE, BROWS, LIPS = np.s_[130:250, 115:215], np.s_[135:150, 125:205], np.s_[212:228, 145:185]


@pytest.fixture
def guide(tmp_path):
    def save(pixels, name="guide.png"):
        Image.fromarray(pixels.clip(0, 255).astype("u1")).save(tmp_path / name)
        return tmp_path / name

    return save


def test_a_guides_brows_show_but_not_its_light_or_lipstick(aged, portrait, guide):
    def result(pixels, name):
        return aged(portrait, to=70, hair="keep", like=guide(pixels, name))

    brows = np.zeros(portrait.shape[:2], "f4")
    brows[BROWS] = 1
    plain = result(portrait, "plain.png")
    heavy = result(portrait * (1 - 0.5 * blur(brows, 2))[..., None], "brows.png")
    assert heavy[BROWS].mean() < plain[BROWS].mean() - 5

    painted = portrait * np.linspace(1.3, 0.1, 480)[:, None] * (1, 1, 0.8)
    painted[LIPS] *= 1, 0.5, 0.7
    shift = result(painted, "painted.png") - plain
    for part in (LIPS, np.s_[175:205, 115:150], np.s_[175:205, 180:215]):
        assert np.abs(shift[part].mean((0, 1))).max() < 5


def test_guides_work_from_the_command_line_and_a_cast_sheet(tmp_path, photo, other, guide, cli):
    guide(other), guide(cv2.flip(other, 1), "mirrored.png")
    like = "--like", tmp_path / "guide.png", "--like", tmp_path / "mirrored.png"
    assert cli("age", photo, "-o", tmp_path / "a.png", "--to", 70, *like).code == 0
    assert cli("age", photo, "-o", tmp_path / "plain.png", "--to", 70).code == 0
    assert cli("scan", photo, "-o", sheet := tmp_path / "cast.toml").code == 0
    lines = '[people.person-1]\nto = 70\nlike = ["guide.png", "mirrored.png"]'
    sheet.write_text(sheet.read_text().replace("\n[people.person-1]", f"\n{lines}"))
    assert cli("age", photo, "-o", tmp_path / "b.png", "--cast", sheet).code == 0
    a, b, plain = (np.array(Image.open(tmp_path / f"{n}.png"), int) for n in ("a", "b", "plain"))
    assert np.abs(a - b)[FACE].mean() < 0.3 * np.abs(a - plain)[FACE].mean()


def test_an_archive_notices_a_changed_guide(tmp_path, photo, portrait, other, guide, models):
    (tmp_path / "in").mkdir()
    photo.rename(tmp_path / "in/a.png")

    def is_redone(pixels):
        change = Change(to=70, like=guide(pixels))
        summary = agetool.age(
            tmp_path / "in", tmp_path / "out", change, models=models, overwrite=True
        )
        return not summary.files[0].done_before

    assert [is_redone(pixels) for pixels in (other, other, portrait)] == [True, False, True]


def test_the_floor_holds_whatever_the_guide(tmp_path, senior, other, guide, cli, monkeypatch):
    photo = guide(senior, "senior.png")
    command = "age", photo, "-o", tmp_path / "a.png", "--from", 40, "--to", 5, "--overwrite"
    assert "stopped at 18" in cli(*command, "--like", guide(other)).err
    child = Attributes(np.eye(101)[9], [1, 0], [1, 0, 0, 0])
    monkeypatch.setattr("agetool.pipeline.references.estimate_person", lambda *_: child)
    cli(*command, "--like", guide(other, "child.png"), "-q").refused("looks under 18")


def test_a_bad_guide_is_refused_and_none_is_overwritten(tmp_path, photo, other, wall, guide, cli):
    command = "age", photo, "--to", 70, "-q", "--overwrite", "-o"
    cli(*command, tmp_path / "a.png", "--like", guide(wall, "wall.png")).refused("No face")
    cli(*command, tmp_path / "a.png", "--like", tmp_path / "none.png").refused("none.png")
    before = (path := guide(other)).read_bytes()
    assert cli(*command, path, "--like", path).code == 1 and path.read_bytes() == before
