"""Telling people apart, and editing only the one who was asked for."""

import json

import cv2
import numpy as np
import pytest
from clips import moved, read_clip, write_clip
from PIL import Image

import agetool
from agetool import Change, Encoding
from agetool.faces.landmarks import Placement
from agetool.imaging.geometry import grid

OLD, LOSSLESS = Change(to=80), Encoding(lossless=True)
FACE = np.s_[140:240, 120:210]


def beside(left, right):
    return np.hstack([left[:, 50:290], right[:, 50:290]])


def regraded(rgb):
    return (255 * (rgb[:, ::-1] / 255) ** 1.3 * (1, 0.92, 0.8)).astype("u1")


@pytest.fixture
def edits(tmp_path, photo, models):
    """Age frames losslessly. Return the summary, and how much each pixel changed."""

    def run(frames, **options):
        source, output = write_clip(tmp_path / "frames.mp4", frames), tmp_path / "aged.mkv"
        summary = agetool.age(source, output, OLD, encoding=LOSSLESS, models=models, **options)
        return summary.files[0], np.abs(read_clip(output) - read_clip(source)).mean(3)

    return run


def test_a_person_has_one_look_in_every_shot(edits, portrait, other):
    file, change = edits(
        [portrait] * 4 + [other] * 4 + [moved(portrait, 160)] * 4 + [regraded(portrait)] * 4
    )
    assert [face.name[-1] for face in file.people] == ["1", "2", "1", "1"]
    assert len({face.source_age for face in file.people}) == 2
    first, again = change[2][FACE], change[10][:, 160:][FACE]
    assert np.abs(first - again).mean() < 0.25 * first.mean()


def test_only_the_match_is_edited(edits, photo, portrait, other):
    file, change = edits(
        [other] * 4 + [beside(other, portrait)] * 4 + [regraded(portrait)] * 4, match=photo
    )
    assert [(face.name, face.edited) for face in file.people] == [
        ("person-1", False), ("person-1", False), ("portrait", True), ("portrait", True),
    ]  # fmt: skip
    assert not change[:4].any() and not change[4:8, :, :215].any()
    assert change[4:8, 150:240, 310:400].mean((1, 2)).min() > 3
    assert [(r.kind, r.start, r.end) for r in file.ranges] == [
        ("skipped", "00:00:00:00", "00:00:00:04"),
        ("skipped", "00:00:00:04", "00:00:00:08"),
    ]


def test_two_who_both_match_are_left_in_doubt(edits, photo, portrait):
    file, change = edits([beside(portrait, portrait)] * 3, match=photo)
    assert not change.any() and [r.kind for r in file.ranges] == ["doubtful"] * 2


def test_only_the_largest_is_edited(edits, portrait, other):
    small = cv2.copyMakeBorder(
        cv2.resize(other, None, fx=0.6, fy=0.6), 72, 72, 96, 96, cv2.BORDER_REPLICATE
    )
    _, change = edits([small] * 3 + [portrait] * 3 + [small[:, ::-1]] * 2, only="largest")
    assert [frame.any() for frame in change] == [False] * 3 + [True] * 3 + [False] * 2


def test_a_jump_cut_or_a_dissolve_does_not_hand_the_edit_on(edits, photo, portrait, other):
    inside = cv2.GaussianBlur(
        (Placement(165, 185, 150, 0).elliptical_distance(grid((480, 360))) < 0.55) * 1.0, (0, 0), 5
    )
    swapped = (portrait + inside[..., None] * (other - portrait.astype(float))).astype("u1")
    dissolve = [cv2.addWeighted(portrait, 1 - s, other, s, 0) for s in np.linspace(0, 1, 16)]
    file, change = edits([swapped] * 8 + [portrait] * 12 + dissolve + [other] * 8, match=photo)
    strength = change[:, *FACE].mean((1, 2))
    assert not strength[:8].any() and strength[8:20].min() > 3
    assert not strength[31:].any()
    assert [(r.first_frame, r.last_frame) for r in file.ranges if r.kind == "jump"] == [(7, 8)]
    assert np.abs(np.diff(strength[20:])).max() < 0.4 * strength.max()


@pytest.mark.parametrize("in_front", ["match", "other"])
def test_people_who_cross_keep_their_own_faces(edits, photo, portrait, other, wall, in_front):
    def laid(frame, person, x):
        alpha = moved(
            (Placement(165, 175, 150, 0).elliptical_distance(grid((480, 360))) < 0.7) * 1.0, x
        )[..., None]
        return (frame + alpha * (moved(person, x) - frame.astype(float))).astype("u1")

    frames, steps = [], np.linspace(-80, 230, 40)
    for x, other_x in zip(steps, steps[::-1], strict=True):
        layers = [(portrait, x), (other, other_x)][:: -1 if in_front == "match" else 1]
        frames.append(laid(laid(wall // 2, *layers[0]), *layers[1]))
    _, change = edits(frames, match=photo)
    own, theirs = (
        np.array(
            [
                c[150:230, int(135 + x) : int(195 + x)].mean()
                for c, x in zip(change, xs, strict=True)
            ]
        )
        for xs in (steps, steps[::-1])
    )
    clear = np.abs(steps - steps[::-1]) > 170
    assert own[clear].min() > 2
    assert theirs[clear | (in_front == "other")].max() < 0.3


@pytest.mark.parametrize("quarters", [1, 2, 3])
def test_a_head_may_lie_any_way_up(edits, aged, portrait, quarters):
    _, change = edits([np.rot90(portrait, quarters)] * 3)
    wanted = np.abs(aged(portrait, to=80) - portrait).mean(2)
    found = np.rot90(change[1], -quarters)
    assert np.corrcoef(*(cv2.blur(c, (7, 7)).ravel() for c in (found, wanted)))[0, 1] > 0.9


def test_fast_motion_and_a_face_that_fills_the_frame(edits, portrait):
    close = cv2.resize(portrait[135:240, 95:235], (480, 360), interpolation=cv2.INTER_CUBIC)
    small = cv2.resize(portrait[40:300, 50:290], None, fx=0.45, fy=0.45)
    frames = [np.full_like(portrait, 110) for _ in range(12)]
    for frame, x in zip(
        frames, [0, 0, 40, 100, 165, 230, 290, 330, 280, 215, 150, 90], strict=True
    ):
        frame[100:217, x : x + 108] = small
    file, change = edits([*frames, close, close, close])
    assert file.frames_edited == 15
    strength = change[:12].mean((1, 2))
    assert strength.min() > 0.6 * strength.max() and change[12:].mean() > 3


def test_references_that_cannot_be_used(tmp_path, clip, portrait, other, wall, cli):
    command = "age", clip, "-o", tmp_path / "out.mp4", "--to", 70, "-q", "--match"
    Image.fromarray(wall).save(tmp_path / "wall.png")
    cli(*command, tmp_path / "wall.png").refused("No face was found in")
    Image.fromarray(beside(portrait, other)).save(tmp_path / "two.png")
    cli(*command, tmp_path / "two.png").refused("has 2 faces")
    (tmp_path / "x.person").write_text("hello")
    cli(*command, tmp_path / "x.person").refused("not a whole saved person")
    cli(*command, tmp_path / "two.png", "--only", "largest").refused("Give one")


def test_no_match_is_said_even_when_quiet(tmp_path, photo, other, cli):
    Image.fromarray(other).save(source := tmp_path / "other.png")
    result = cli(
        "age", source, "-o", tmp_path / "out.png", "--to", 90, "--match", photo, "-q", "--json"
    )
    assert "nobody surely matches --match" in result.err
    assert json.loads(result.out)["files"][0]["frames_edited"] == 0
    assert (tmp_path / "out.png").read_bytes() == source.read_bytes()


def test_two_references_to_one_person_do_not_share_a_track(tmp_path, clip, photo, models):
    (again := tmp_path / "again.png").write_bytes(photo.read_bytes())
    found = agetool.scan(clip, tmp_path / "cast.toml", match=[photo, again], models=models)
    assert [person.tracks for person in found.people] == [["1a"]]
