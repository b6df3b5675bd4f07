"""What the edit does to a picture, and what decides it."""

import cv2
import numpy as np
import pytest
from clips import moved, read_clip, write_clip
from PIL import Image
from skimage.data import chelsea

import agetool
from agetool import Change
from agetool.ageing.skin import Skin
from agetool.cast.age_floor import plan_without_floor
from agetool.faces.attributes import Attributes, estimate_person
from agetool.imaging.picture import Picture, rgb_to_ycc
from agetool.pipeline.analyse import analyse_pictures
from agetool.tracking.track import views_of

FACE, CHEEKS = np.s_[130:250, 115:215], np.s_[175:205, 115:215]
NECK, COLLAR = np.s_[365:400, 235:290], np.s_[415:, :]  # in `senior`
AGES = range(30, 91, 3)
BLANK = Skin(np.zeros((192, 144, 3), "f4"), np.ones((192, 144), "f4"))


def reading_of(pixels, models):
    (track,) = analyse_pictures([Picture.of_rgb(pixels.astype(np.uint8))], models).tracks
    return estimate_person(models.estimator, views_of([track]))


def test_the_source_age_changes_nothing(aged, portrait, models):
    assert (aged(portrait, to=40, source_age=40) == portrait).all()
    plan = plan_without_floor(Change(by=0), reading_of(portrait, models))
    (edit,) = models.ageing_model.editor.decode([BLANK], np.full((1, 32), 0.3), [plan])
    assert not any(part.any() for part in (edit.tone, edit.lines, edit.own_lines, edit.shape))


def test_an_older_target_reads_older(aged, portrait, models):
    pictures = portrait, aged(portrait, to=52), aged(portrait, to=85)
    ages = [reading_of(pixels, models).age for pixels in pictures]
    assert ages[0] + 5 < ages[1] < ages[2] - 5


def test_a_younger_target_reads_younger(aged, senior, models):
    pictures = senior, aged(senior, to=30)
    for reader, years in ((models, 3), (agetool.Models(estimator="dssae"), 10)):
        before, after = (reading_of(pixels, reader).age for pixels in pictures)
        assert after < before - years


def test_the_latent_code_changes_the_edit(portrait, models):
    plan = plan_without_floor(Change(to=75), reading_of(portrait, models))
    codes = np.random.default_rng(0).uniform(-1, 1, (2, 32))
    one, other = models.ageing_model.editor.decode([BLANK] * 2, codes, [plan] * 2)
    assert np.corrcoef(one.lines.ravel(), other.lines.ravel())[0, 1] < 0.7
    assert np.abs(one.tone - other.tone).max() > 0.005


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"race": "african"}, {"race": "indian"}),
        ({"sex": "male"}, {"sex": "female"}),
        ({}, {"seed": 1}),
    ],
)
def test_race_sex_and_seed_change_the_edit_but_not_the_skin_colour(aged, portrait, one, other):
    first, second = aged(portrait, to=75, **one), aged(portrait, to=75, **other)
    assert np.abs(first - second)[FACE].mean() > 1
    for result in (first, second):
        assert np.allclose(result[FACE].mean((0, 1)), portrait[FACE].mean((0, 1)), rtol=0.05)


def test_two_people_get_different_lines(portrait, other, models):
    plan = plan_without_floor(Change(to=75), reading_of(portrait, models))
    tracks = (analyse_pictures([Picture.of_rgb(p)], models).tracks for p in (portrait, other))
    first, second = models.ageing_model.edits([(views_of(own), plan) for own in tracks])
    assert np.corrcoef(first.lines.ravel(), second.lines.ravel())[0, 1] < 0.7


def test_an_edit_grows_smoothly_with_age(portrait, models):
    plans = [
        plan_without_floor(Change(to=age, source_age=30), reading_of(portrait, models))
        for age in AGES
    ]
    edits = models.ageing_model.editor.decode([BLANK] * len(AGES), np.ones((len(AGES), 32)), plans)
    for maps in ([edit.tone for edit in edits], [edit.lines for edit in edits]):
        assert np.abs(np.diff(maps, axis=0)).mean((1, 2)).max() < 0.25 * np.abs(maps[-1]).mean()


def test_a_run_repeats_exactly(aged, portrait):
    assert (aged(portrait, to=75) == aged(portrait, to=75)).all()


def test_strength_scales_the_edit(aged, portrait):
    half, whole = (
        np.abs(aged(portrait, to=75, strength=s) - portrait)[FACE].mean() for s in (0.5, 1)
    )
    assert 0.35 < half / whole < 0.7


@pytest.mark.parametrize("tint", [(1, 1, 1), (1, 0.88, 0.72)])
def test_a_toned_print_keeps_its_tone(aged, portrait, tint):
    toned = (portrait.mean(2, keepdims=True) * tint).round().astype(np.uint8)
    result = aged(toned, to=80)
    assert np.abs(result - toned)[FACE].mean() > 3
    assert np.quantile(np.abs(result - result[..., :1] * np.array(tint)), 0.999) < 4


def test_highlights_do_not_burn(aged, portrait):
    bright = np.clip(portrait * 1.12, 0, 255).astype(np.uint8)
    before, after = (pixels[FACE] @ rgb_to_ycc()[0] for pixels in (bright, aged(bright, to=85)))
    assert (after > 245).sum() <= (before > 245).sum() + 5


def test_a_soft_picture_gets_soft_lines(aged, portrait):
    def fine_change(pixels):
        change = (aged(pixels, to=80) - pixels)[CHEEKS].mean(2)
        return np.abs(change - cv2.GaussianBlur(change, (0, 0), 1)).mean()

    assert fine_change(cv2.GaussianBlur(portrait, (0, 0), 2.2)) < 0.5 * fine_change(portrait)


def test_a_moving_face_gets_lines_that_are_blurred_along_its_motion(tmp_path, portrait, models):
    def roughness_across(step):
        frames = [moved(portrait, step * (n - 2)) for n in range(5)]
        source = write_clip(tmp_path / f"{step}.mkv", frames, codec="ffv1")
        agetool.age(source, out := tmp_path / f"old-{step}.mkv", Change(to=80), models=models)
        change = (read_clip(out) - read_clip(source))[2][CHEEKS].mean(2)
        return np.abs(np.diff(change, axis=1)).mean()

    assert roughness_across(14) < 0.85 * roughness_across(0)


def test_an_animal_is_not_edited(aged):
    assert (aged(chelsea(), to=80) == chelsea()).all()


def test_a_close_up_from_brows_to_chin_is_edited(aged, portrait):
    close = cv2.resize(portrait[138:250, 105:225], None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC)
    assert np.abs(aged(close, to=80) - close).mean() > 2


def test_what_covers_a_face_is_left_alone(aged, portrait):
    covered = portrait.copy()
    covered[195:300, 150:205] = np.tile(np.repeat([[30, 60, 200], [220, 220, 230]], 4, 0), (7, 1))[
        :55
    ]
    change = np.abs(aged(covered, to=80) - covered)
    assert change[200:260, 155:200].mean() < 0.1 * change[140:190, 115:215].mean()


def test_a_letterbox_edge_stays_straight_and_black(aged, portrait):
    boxed = portrait.copy()
    boxed[245:] = 0
    result = aged(boxed, to=80)
    assert result[245:].max() <= 2
    assert result[244, 130:200].min() > 0.5 * boxed[244, 130:200].min()


def test_the_floor_is_applied_and_reported(tmp_path, senior, cli):
    Image.fromarray(senior).save(photo := tmp_path / "senior.png")
    result = cli("age", photo, "-o", tmp_path / "a.png", "--from", 24, "--to", 5, "--quiet")
    assert "asked for 5, stopped at 18" in result.err
    result = cli("age", photo, "-o", tmp_path / "b.png", "--from", 15, "--by", -5)
    assert "left alone: may be under 18" in result.err
    assert (tmp_path / "b.png").read_bytes() == photo.read_bytes()


def test_no_estimator_lifts_the_floor(tmp_path, photo, monkeypatch):
    """The user's estimator reads 60. The built-in one reads 26, and allows for 19."""
    models = agetool.Models(estimator="dssae")

    def read(estimator, views):
        years = np.eye(101)
        is_own = estimator is models.estimator
        return Attributes(
            years[60] if is_own else (years[19] + 7 * years[27]) / 8, [1, 0], [1, 0, 0, 0]
        )

    monkeypatch.setattr("agetool.pipeline.person_plan.estimate_person", read)
    summary = agetool.age(photo, tmp_path / "a.png", agetool.Change(by=-5), models=models)
    assert summary.files[0].people[0].note == "left alone: may be under 18"
    assert "went by the built-in estimator" in summary.notes[0]


def test_the_age_that_a_face_has_already_is_no_edit(tmp_path, photo, cli):
    result = cli("age", photo, "-o", tmp_path / "a.png", "--from", 69.8, "--to", 70)
    assert "edited 0 of 1" in result.err and "already about 70" in result.err
    assert (tmp_path / "a.png").read_bytes() == photo.read_bytes()


def test_preview_shows_ten_groups_by_default(tmp_path, photo, cli):
    assert cli("preview", photo, "-o", tmp_path / "sheet.png").code == 0
    tiles = np.hsplit(np.array(Image.open(tmp_path / "sheet.png"), int)[30:], 11)
    assert tiles[0].shape == (320, 320, 3)
    distances = [np.abs(tile - tiles[0]).mean() for tile in tiles[1:]]
    assert min(distances[0], distances[-1]) > 2 * min(distances)


def test_preview_takes_a_moment_of_a_clip(tmp_path, portrait, models, cli):
    pair = np.hstack([portrait[:, 40:280]] * 2)
    clip = write_clip(tmp_path / "clip.mp4", [portrait, portrait, pair], [0, 3000, 7000])
    sheet = tmp_path / "sheet.jpg"
    assert agetool.preview(clip, sheet, [10, 70], at=6.9, models=models) == 1
    assert (
        cli("preview", clip, "-o", sheet, "--ages", "10, 70", "--at", "0:07", "--overwrite").code
        == 0
    )
    assert Image.open(sheet).size == (960, 700)
    cli("preview", clip, "-o", sheet, "--at", "1:00", "--overwrite").refused("earlier --at")
    cli("preview", clip, "-o", sheet, "--ages", "ten", "--overwrite").refused("--ages")


def test_the_neck_ages_and_the_collar_does_not(aged, senior):
    change = np.abs(aged(senior, source_age=30, to=80, hair="keep") - senior).mean(2)
    assert change[NECK].mean() > 2
    assert not change[COLLAR].any()


def test_a_face_that_hardly_changes_is_reported(tmp_path, portrait, models):
    def kinds(pixels):
        Image.fromarray(pixels).save(photo := tmp_path / "in.png")
        change = Change(source_age=20, to=85, hair="keep")
        summary = agetool.age(photo, tmp_path / "out.png", change, models=models, overwrite=True)
        return [each.kind for each in summary.files[0].ranges]

    assert kinds(portrait) == []
    assert kinds(cv2.convertScaleAbs(portrait, alpha=1.6)) == [
        "weak"
    ]  # burnt-out skin takes no edit
