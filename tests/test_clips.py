import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from clips import comment, facts, ffmpeg, moved, packets, read_clip, write_clip
from skimage.data import brick

import agetool
from agetool import AgetoolError, Change, Encoding

OLD, LOSSLESS = Change(to=75), Encoding(lossless=True)


@pytest.fixture
def clip(tmp_path, portrait):
    return write_clip(tmp_path / "clip.mp4", [moved(portrait, 2 * n) for n in range(6)])


@pytest.fixture
def wall():
    return np.dstack([brick()[:360, :480]] * 3)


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
    assert not changes[person.last_frame + 1 :].any()


def test_uneven_timestamps_survive(tmp_path, portrait, models):
    source = write_clip(tmp_path / "uneven.mp4", [portrait] * 6, [500, 520, 610, 615, 900, 940])
    agetool.age(source, tmp_path / "out.mp4", OLD, models=models)
    assert facts(tmp_path / "out.mp4") == facts(source)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("deep.mkv", "-c:v libx264 -pix_fmt yuv422p10le"),
        (
            "full.mp4",
            "-vf scale=out_range=pc:out_color_matrix=bt709 -color_range pc -colorspace bt709",
        ),
        ("hevc.mp4", "-c:v libx265 -x265-params log-level=none"),
        ("prores.mov", "-c:v prores_ks -profile:v 3 -timecode 01:00:00:00"),
        ("anamorphic.mp4", "-vf scale=240:360,setsar=2"),
        ("anamorphic.mkv", "-vf scale=240:360,setsar=2 -c:v ffv1"),
        ("odd.mkv", "-vf scale=479:359 -c:v ffv1"),
        ("rgb.mov", "-c:v png -pix_fmt rgba"),
        ("grey.mkv", "-c:v ffv1 -pix_fmt gray"),
        ("vp9.webm", "-c:v libvpx-vp9 -cpu-used 5"),
        ("old.avi", "-c:v mpeg4 -q:v 2"),
    ],
)
def test_the_format_survives(tmp_path, clip, models, name, options):
    source, output = tmp_path / name, tmp_path / f"aged-{name}"
    ffmpeg("-i", clip, *options.split(), source)
    (file,) = agetool.age(source, output, OLD, models=models).files
    assert file.frames_edited == 6
    assert facts(output) == facts(source)
    change = np.abs(read_clip(output) - read_clip(source))
    assert change.mean() > 1 and change[:, :, -30:].mean() < 2


@pytest.mark.parametrize(
    ("stored", "degrees"), [("transpose=1", 90), ("transpose=2", -90), ("hflip,vflip", 180)]
)
def test_a_rotated_clip_is_read_upright(tmp_path, clip, models, stored, degrees):
    ffmpeg("-i", clip, "-vf", stored, tmp_path / "lying.mp4")
    source = tmp_path / "phone.mp4"
    ffmpeg("-display_rotation", degrees, "-i", tmp_path / "lying.mp4", "-c", "copy", source)
    (file,) = agetool.age(source, tmp_path / "out.mp4", OLD, models=models).files
    assert file.frames_edited == 6
    assert facts(tmp_path / "out.mp4") == facts(source)


@pytest.fixture
def film(tmp_path, clip):
    (tmp_path / "words.srt").write_text("1\n00:00:00,040 --> 00:00:00,200\nHello\n")
    (tmp_path / "tags.txt").write_text(
        ";FFMETADATA1\ncomment=Take 3\n[CHAPTER]\nTIMEBASE=1/1000\nSTART=0\nEND=200\ntitle=One\n"
    )
    inputs = ["-i", clip, "-f", "lavfi", "-i", "sine=d=0.3", "-i", tmp_path / "words.srt"]
    options = [
        "-map_metadata",
        "3",
        "-c:v",
        "copy",
        "-c:a",
        "flac",
        "-metadata:s:a",
        "language=fra",
    ]
    ffmpeg(*inputs, "-i", tmp_path / "tags.txt", *options, path := tmp_path / "film: 'a'.mkv")
    return path


def test_sound_subtitles_and_chapters_are_copied(tmp_path, film, models):
    agetool.age(film, output := tmp_path / "-out.mkv", OLD, models=models)
    assert facts(output) == facts(film)
    for kind in ("audio", "subtitle"):
        assert packets(output, kind) == packets(film, kind)
    assert comment(output) == "Take 3; Faces altered by agetool"


def test_subtitles_are_converted_where_they_must_be(tmp_path, film, models):
    (file,) = agetool.age(film, tmp_path / "out.mp4", OLD, models=models).files
    assert file.notes == ["Subtitle stream 2 was converted to mov_text."]
    assert any(b"Hello" in data for _, data in packets(file.output, "subtitle")[1])


def test_sound_that_does_not_fit_is_refused_before_the_work(tmp_path, film, models):
    stages = []
    with pytest.raises(AgetoolError, match="cannot hold audio stream 1"):
        agetool.age(
            film, tmp_path / "out.webm", OLD, models=models, progress=lambda *s: stages.append(s)
        )
    assert not stages and not (tmp_path / "out.webm").exists()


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


def test_an_interrupted_run_keeps_the_old_output(tmp_path, clip, models):
    def interrupt(stage, done, total):
        if stage == "Rendering" and done == 4:
            raise KeyboardInterrupt

    (output := tmp_path / "out.mp4").write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        agetool.age(clip, output, OLD, models=models, overwrite=True, progress=interrupt)
    assert output.read_text() == "earlier"
    assert sorted(tmp_path.iterdir()) == [clip, output]
