import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from clips import comment, facts, moved, read_clip, write_clip

import agetool
from agetool import Change, Encoding

OLD, LOSSLESS = Change(to=75), Encoding(lossless=True)


@pytest.fixture
def edits(tmp_path, models):
    """Age frames losslessly. Return the people, and each frame's change."""

    def run(frames):
        source, output = write_clip(tmp_path / "frames.mp4", frames), tmp_path / "aged.mkv"
        summary = agetool.age(source, output, OLD, encoding=LOSSLESS, models=models)
        return summary.files[0].people, read_clip(output) - read_clip(source)

    return run


def test_the_readme_command_runs_without_a_system_ffmpeg(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    example, output = Path(__file__).parents[1] / "examples/portrait.mp4", tmp_path / "older.mp4"
    command = [
        sys.executable,
        "-m",
        "agetool",
        "age",
        example,
        "-o",
        output,
        "--to",
        "75",
        "--json",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path)
    summary = json.loads(done.stdout)
    assert summary["detector"] == "built-in"
    assert [summary["files"][0][key] for key in ("frames", "frames_edited")] == [72, 72]
    assert "Rendering" in done.stderr and "edited 1 of 1 person" in done.stderr
    assert "race" not in done.stdout + done.stderr and "european" not in done.stdout + done.stderr
    assert facts(output) == facts(example)
    assert "agetool" in comment(output)
    assert [path.name for path in tmp_path.iterdir()] == ["older.mp4"]


def test_the_edit_rides_on_the_skin_and_leaves_the_rest(edits, portrait):
    _, changes = edits([moved(portrait, 4 * n) for n in range(12)])
    assert not changes[:, :, 420:].any()
    faces = np.array(
        [change[150:240, 115 + 4 * n : 215 + 4 * n] for n, change in enumerate(changes)]
    )
    strength = np.abs(faces).mean()
    assert strength > 3
    assert np.abs(np.diff(faces, axis=0)).mean() < 0.3 * strength


def test_tracks_end_at_cuts(edits, portrait, wall):
    people, changes = edits([portrait] * 5 + [wall] * 3 + [portrait[:, ::-1]] * 4)
    assert [(person.first_frame, person.last_frame) for person in people] == [(0, 4), (8, 11)]
    strength = np.abs(changes).mean((1, 2, 3))
    assert not strength[5:8].any()
    assert min(*strength[:5], *strength[8:]) > 0.7 * strength.max()


def test_a_flash_does_not_break_a_track(edits, portrait):
    flash = np.clip(portrait * 1.4 + 40, 0, 255).astype(np.uint8)
    people, _ = edits([portrait] * 5 + [flash] + [portrait] * 5)
    assert [(person.first_frame, person.last_frame) for person in people] == [(0, 10)]


def test_a_briefly_hidden_face_stays_one_person(edits, portrait):
    frames = [portrait.copy() for _ in range(24)]
    for frame, height in zip(
        frames[5:], [*range(20, 150, 25), 140, 140, 100, 60, 20], strict=False
    ):
        frame[265 - height : 265, 100:230] = (40, 90, 160)
    people, changes = edits(frames)
    assert [(person.first_frame, person.last_frame) for person in people] == [(0, 23)]
    assert np.abs(changes[11, 140:250, 115:215]).mean() < 0.5


@pytest.mark.filterwarnings("error")
def test_a_dip_to_black_stays_black(edits, portrait):
    levels = [1] * 9 + [0.8, 0.6, 0.4, 0.25, 0.12, 0.06, 0.03, 0.015, 0.007, 0, 0]
    _, changes = edits([(portrait * level).astype(np.uint8) for level in levels + levels[::-1]])
    assert np.abs(changes[18:22]).max() <= 2
    assert np.abs(changes[[0, -1]]).mean((1, 2, 3)).min() > 1


@pytest.mark.filterwarnings("error")
def test_a_face_can_leave_the_frame(edits, portrait):
    (person,), changes = edits([moved(portrait, -10 * n) for n in range(28)])
    assert 12 < person.last_frame < 20
    assert changes[person.last_frame + 1].any()  # the hair is still in the picture
    assert not changes[-1].any()


def test_a_clip_without_a_face_is_copied_and_says_so(tmp_path, wall, cli):
    source = write_clip(tmp_path / "wall.mp4", [wall] * 3)
    result = cli("age", source, "-o", tmp_path / "out.mp4", "--to", 70, "--quiet")
    assert result.code == 0 and result.err.startswith("No face was found")
    assert (tmp_path / "out.mp4").read_bytes() == source.read_bytes()


def test_encoder_options_take_effect(tmp_path, clip, cli):
    for name, crf in (("fine.mp4", 10), ("coarse.mp4", 40)):
        options = ["--codec", "libx265", "--preset", "ultrafast", "--crf", crf, "--quiet"]
        assert cli("age", clip, "-o", tmp_path / name, "--by", 30, *options).err == ""
    assert facts(tmp_path / "fine.mp4")["codec"] == "hevc"
    assert (tmp_path / "fine.mp4").stat().st_size > 3 * (tmp_path / "coarse.mp4").stat().st_size


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--lossless", "Name it .mkv"),
        ("--codec nonesuch", "no video encoder"),
        ("--codec aac", "does not encode video"),
        ("--codec mpeg4 --crf 20", "takes no --crf"),
        ("--preset hasty", "preset hasty"),
    ],
)
def test_bad_encoder_options_are_refused(tmp_path, clip, cli, options, words):
    cli("age", clip, "-o", tmp_path / "out.mp4", "--to", 70, *options.split()).refused(words)
    assert list(tmp_path.iterdir()) == [clip]
