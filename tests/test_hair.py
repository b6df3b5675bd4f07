"""What happens to hair, and the parser's view of the head."""

import shutil
from functools import partial

import cv2
import numpy as np
import pytest
from clips import moved, read_clip, write_clip
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sets import write_pack

import agetool
from agetool.ageing import strands
from agetool.faces.landmarks import Placement
from agetool.faces.magnify import MAGNIFICATIONS, WIDE_TO_HEAD, HeadCrops
from agetool.imaging.geometry import grid, shift, transform, warp
from agetool.networks.specs import HEAD, WIDE
from agetool.training.data.packs import Pack

HAIR = np.s_[45:85, 130:210]


def colour_of(pixels):
    return np.ptp(pixels[HAIR], axis=2).mean()


def with_dark_hair(aged, portrait):
    changed = (np.abs(aged(portrait, by=0, hair=1) - portrait).max(2) > 14).astype("f4")
    changed[125:250, 110:220] = 0
    alpha = cv2.GaussianBlur(cv2.erode(changed, np.ones((3, 3))), (0, 0), 2)[..., None]
    return (portrait * (1 - 0.6 * alpha)).astype("u1")


def test_hair_greys_as_asked(aged, portrait):
    colour = {h: colour_of(aged(portrait, to=75, hair=h)) for h in ("keep", 0.4, "auto")}
    assert colour["keep"] == pytest.approx(colour_of(portrait), rel=0.03)
    assert colour["auto"] < 0.7 * colour[0.4] and colour[0.4] < 0.8 * colour["keep"]


def test_greying_keeps_the_strands_and_the_surroundings(aged, portrait):
    result = aged(portrait, by=0, hair=1)
    before, after = (cv2.Laplacian(p[HAIR].mean(2), -1).ravel() for p in (portrait, result))
    assert np.corrcoef(before, after)[0, 1] > 0.85
    assert (result[:, 310:] == portrait[:, 310:]).all() and (result[290:] == portrait[290:]).all()


def test_only_grey_hair_is_darkened(aged, portrait):
    assert (aged(portrait, by=0, hair=0)[HAIR] == portrait[HAIR]).all()
    grey = aged(portrait, by=0, hair=1).astype(np.uint8)
    assert aged(grey, by=0, hair=0)[HAIR].mean() < 0.8 * grey[HAIR].mean()


def test_crushed_hair_is_held_back_and_reported(tmp_path, aged, portrait, photo, models):
    Image.fromarray(flat := with_dark_hair(aged, portrait) // 4).save(dark := tmp_path / "dark.png")
    plain, held = (
        agetool.age(
            path, tmp_path / f"old-{path.name}", agetool.Change(to=80, hair=0.7), models=models
        ).files[0]
        for path in (photo, dark)
    )
    assert not plain.ranges and [each.kind for each in held.ranges] == ["hair"]
    assert held.ranges[0].reason.startswith("greyed less")
    white = agetool.age(dark, tmp_path / "white.png", agetool.Change(to=80, hair=1), models=models)
    assert white.files[0].ranges[0].reason.startswith("may look painted")
    assert held.remarks == [f"person-1: hair {held.ranges[0].reason}."]
    assert np.array(Image.open(held.output))[HAIR].mean() > 1.1 * flat[HAIR].mean()


def test_dark_hair_is_given_strands(aged, portrait, monkeypatch):
    def contrast():
        hair = aged(flat, by=0, hair=1)[HAIR].mean(2)
        return np.abs(hair - cv2.GaussianBlur(hair, (0, 0), 3)).mean()

    flat = with_dark_hair(aged, portrait)
    drawn = contrast()
    monkeypatch.setattr(strands, "DEPTH", 0)
    assert drawn > 1.05 * contrast()


@given(st.floats(0, np.pi), st.integers(0, 200))
def test_strands_follow_their_flow_and_stay_on_the_head_as_its_box_moves(angle, left):
    flow = np.full((2, 48, 48), [[[np.cos(2 * angle)]], [[np.sin(2 * angle)]]], "f4")
    drawn, beside = (strands.strands(flow, (8, start), 1.0, 0) for start in (left, left + 8))
    assert (strands.flow_of(drawn, 20, 0) * flow[:, :1, :1]).sum(0).mean() > 0.75
    assert np.allclose(drawn[:, 8 * strands.ZOOM :], beside[:, : -8 * strands.ZOOM], atol=1e-6)


@pytest.fixture
def heads(tmp_path, packs, vgg, aged, portrait, monkeypatch):
    """A folder with a pack of one head, with dark hair and with grey."""
    monkeypatch.setattr("agetool.ageing.hair_colour.MIN_CERTAINTY", 0.5)
    pack = Pack.read(packs / "faces.npz")
    pictures = [with_dark_hair(aged, portrait), aged(portrait, by=0, hair=1).astype("u1")]
    (folder := tmp_path / "packs").mkdir()
    meshes, boxes = pack.meshes[:12] + np.array([40, 40, 0]), [np.zeros((0, 15))] * 12
    write_pack(folder / "heads.npz", pictures[::-1] * 6, meshes, [70, 30] * 6, boxes)
    shutil.copy(packs / "vgg16.safetensors", folder)
    return folder


def test_the_hair_network_learns_and_its_weights_are_used(
    tmp_path, heads, photo, aged, portrait, cli
):
    small = "packs={heads=1}", "network.widths=[4,4,4,4]", "options.vgg_share=0.1", "batch_size=2"
    settings = [*small, "learning_rate=0.01"]
    before, after = (
        agetool.train("hair", heads, tmp_path / str(n), steps=n, settings=settings) for n in (0, 25)
    )
    name = "error in restoring darkened hair"
    assert after.figures[name] < 0.95 * before.figures[name]
    options = "--by", 0, "--hair", 1, "--weights", after.weights
    assert cli("age", photo, "-o", tmp_path / "out.png", *options).code == 0
    result = np.array(Image.open(tmp_path / "out.png"))
    assert colour_of(result) < 0.5 * colour_of(portrait)
    assert np.abs(result - aged(portrait, by=0, hair=1))[HAIR].mean() > 1


def test_training_hair_needs_its_critic_and_both_colours(tmp_path, packs, vgg, cli):
    (tmp_path / "bare").mkdir()
    command = "-o", tmp_path / "run", "-q", "--set", "options.heads=3"
    alone = shutil.copy(packs / "faces.npz", tmp_path / "bare")
    cli("train", "hair", alone, *command).refused("agetool models fetch critic")
    cli("train", "hair", packs / "faces.npz", *command).refused("dark hair and of grey")


@pytest.mark.parametrize("version", MAGNIFICATIONS)
@pytest.mark.parametrize("framing", [HEAD, WIDE])
def test_magnifying_and_restoring_leave_each_point_in_its_place(version, framing):
    magnification, to_frame = MAGNIFICATIONS[version], shift(200, 100)
    crops = HeadCrops.of(partial(warp, grid((700, 700))), to_frame)
    restored = magnification.restore(
        magnification.magnify(crops, magnification.pixels // 2), framing
    )
    to_frame = to_frame @ WIDE_TO_HEAD if framing is WIDE else to_frame
    errors = np.abs(restored - transform(to_frame, grid((256, 256))))
    assert errors[magnification.in_view(framing) > 0.5].max() < 0.75


def seen_from_behind(portrait):
    """Cover the face with the hair from above it."""
    alpha = (Placement(165, 185, 150, 0).elliptical_distance(grid((480, 360))) < 0.75) * 1.0
    alpha = cv2.GaussianBlur(alpha, (0, 0), 4)[..., None]
    hair = np.rot90(portrait[45:85, 135:205]).copy()
    hair = cv2.copyMakeBorder(hair, 0, 290, 0, 440, cv2.BORDER_REFLECT)
    return (portrait + alpha * (hair - portrait.astype(float))).astype("u1")


def colours_kept(tmp_path, frames, models):
    """Age a clip that moves 1 px a frame. Return its summary, and each frame's hair colour kept."""
    frames = [moved(frame, n) for n, frame in enumerate(frames)]
    source, output = write_clip(tmp_path / "in.mkv", frames, codec="ffv1"), tmp_path / "out.mkv"
    (file,) = agetool.age(source, output, agetool.Change(to=80), models=models).files
    before, after = (
        np.array([colour_of(np.roll(frame, -n, 1)) for n, frame in enumerate(read_clip(path))])
        for path in (source, output)
    )
    return file, after / before


def test_hair_stays_grey_while_the_head_is_turned_away(tmp_path, portrait, models):
    away = seen_from_behind(portrait)
    turn = [cv2.addWeighted(away, 1 - s, portrait, s, 0) for s in np.linspace(0, 1, 5)]
    frames = [away] * 16 + turn + [portrait] * 26 + turn[::-1] + [away] * 45
    file, kept = colours_kept(tmp_path, frames, models)
    assert kept.max() < 0.75
    assert [(p.first_frame > 12, p.last_frame < 56) for p in file.people] == [(True, True)]
    assert [each.kind for each in file.ranges] == ["faded", "faded"]


def test_a_head_that_is_lost_in_mid_picture_is_reported(tmp_path, portrait, models):
    gone = portrait.copy()
    gone[10:290, 60:290] = cv2.GaussianBlur(portrait, (0, 0), 60)[10:290, 60:290]
    fade = [cv2.addWeighted(portrait, 1 - s, gone, s, 0) for s in np.linspace(0, 1, 8)]
    file, kept = colours_kept(tmp_path, [portrait] * 12 + fade + [gone] * 8, models)
    assert "person-1: hair changes colour where the head is lost." in file.remarks
    assert kept[:10].max() < 0.75 and (kept[-4:] == 1).all()
