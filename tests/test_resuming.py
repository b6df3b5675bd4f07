"""Stopped runs, parts, damaged inputs and failing disks."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
from clips import facts, ffmpeg, moved, packets, read_clip, write_clip

import agetool
from agetool import AgetoolError, Change, Encoding
from agetool.media.video.encode import SegmentWriter
from agetool.pipeline import analyse, compositor

OLD, LOSSLESS = Change(to=75), Encoding(lossless=True)


@pytest.fixture(autouse=True)
def short_segments(monkeypatch):
    monkeypatch.setattr(compositor, "LONGEST_SEGMENT", 12)
    monkeypatch.setattr(analyse, "SAVE_EVERY", 0)


@pytest.fixture(scope="module")
def take(tmp_path_factory, portrait, other):
    """Forty frames, with a cut after 22, keyframes every 10, and sound."""
    folder = tmp_path_factory.mktemp("take")
    frames = [moved(portrait if n < 22 else other, 30 * np.sin(n / 5), n / 3) for n in range(40)]
    inputs = [
        "-i",
        write_clip(folder / "mute.mp4", frames),
        "-f",
        "lavfi",
        "-i",
        "sine=d=1.6:r=48000",
    ]
    options = "-g", 10, "-crf", 14, "-c:a", "pcm_s16le", "-timecode", "01:00:00:00"
    ffmpeg(*inputs, *options, "-movflags", "faststart", folder / "take.mov")
    return folder / "take.mov"


class Stopper:
    """Notes the progress, and interrupts at one step of it."""

    def __init__(self, *at):
        self.at, self.steps = at, {}

    def __call__(self, stage, done, total):
        self.steps.setdefault(stage, []).append(done)
        if (stage, done) == self.at:
            raise KeyboardInterrupt


def stopped(*arguments, at, **options):
    with pytest.raises(KeyboardInterrupt):
        agetool.age(*arguments, progress=(stopper := Stopper(*at)), **options)
    return stopper.steps


def test_a_run_stopped_again_and_again_ends_as_an_unbroken_one(tmp_path, take, models):
    def options(name):
        return {"matte": tmp_path / f"{name}-matte.mkv", "models": models}

    whole = agetool.age(take, tmp_path / "whole.mov", OLD, **options("whole")).files[0]
    (output := tmp_path / "out.mov").write_text("earlier")
    job, again = (take, output, OLD), options("out") | {"overwrite": True}
    stopped(*job, at=("Finding faces", 13), **again)
    assert stopped(*job, at=("Finding faces", 27), **again)["Finding faces"][0] == 14
    stopped(*job, at=("Rendering", 19), **again)
    assert stopped(*job, at=("Joining", 1), **again).keys() == {"Rendering", "Joining"}
    assert output.read_text() == "earlier" and not (tmp_path / "out-matte.mkv").exists()
    (file,) = agetool.age(*job, progress=(last := Stopper()), **again).files
    assert list(last.steps) == ["Joining"]
    assert output.read_bytes() == whole.output.read_bytes()
    assert packets(tmp_path / "out-matte.mkv", "video") == packets(
        tmp_path / "whole-matte.mkv", "video"
    )
    assert (file.people, file.frames_edited) == (whole.people, 40)
    assert facts(output) == facts(take) and not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("codec", ["libx265", "libsvtav1", "libvpx-vp9"])
def test_other_encoders_resume_to_the_same_bytes(tmp_path, take, models, codec):
    options = {"encoding": Encoding(codec), "models": models}
    whole = agetool.age(take, tmp_path / "whole.mkv", OLD, **options).files[0]
    stopped(take, output := tmp_path / "out.mkv", OLD, at=("Rendering", 39), **options)
    agetool.age(take, output, OLD, progress=(seen := Stopper()), **options)
    assert seen.steps["Rendering"][0] > 1
    assert packets(output, "video") == packets(whole.output, "video")


KILLED = """
import os, pathlib, signal, sys, time, agetool
from agetool.pipeline import compositor
compositor.LONGEST_SEGMENT = 12
def progress(name, done, total):
    if (name, done) == ("Rendering", 32):
        for _ in range(600):  # the encoder lags, and may not have finished segment 12
            if any(pathlib.Path(sys.argv[3]).glob("*/render0*/12")):
                break
            time.sleep(0.05)
        os.kill(os.getpid(), signal.SIGKILL)
agetool.age(*sys.argv[1:3], agetool.Change(to=75), work_dir=sys.argv[3], progress=progress)
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_killed_run_carries_on_from_its_work_folder(tmp_path, take, models):
    output, work = tmp_path / "out/aged.mov", tmp_path / "work"
    command = [sys.executable, "-c", KILLED, take, output, work]
    assert subprocess.run(command, cwd=tmp_path).returncode == -9  # the checkout is another copy
    assert not output.exists() and any(work.iterdir())
    agetool.age(take, output, OLD, work_dir=work, models=models, progress=(seen := Stopper()))
    assert seen.steps["Rendering"][0] == 25 and "Finding faces" not in seen.steps
    agetool.age(take, tmp_path / "whole.mov", OLD, models=models)
    assert np.array_equal(read_clip(output), read_clip(tmp_path / "whole.mov"))
    assert not any(work.iterdir()) and list(output.parent.iterdir()) == [output]


def test_old_work_is_not_used_for_other_settings_or_another_input(tmp_path, take, models):
    source, output = Path(shutil.copy(take, tmp_path)), tmp_path / "out.mov"
    stopped(source, output, OLD, at=("Rendering", 20), models=models)
    steps = stopped(source, output, Change(to=76), at=("Rendering", 20), models=models)
    assert steps["Rendering"][0] == 1 and "Finding faces" not in steps
    data, times = bytearray(source.read_bytes()), source.stat()
    data[data.index(b"x264 - core")] = ord("X")
    source.write_bytes(data)
    os.utime(source, ns=(times.st_atime_ns, times.st_mtime_ns))
    steps = stopped(source, output, Change(to=76), at=("Rendering", 2), models=models)
    assert steps["Finding faces"][0] == steps["Rendering"][0] == 1


def test_a_sequence_that_was_half_in_place_is_finished(tmp_path, clip, models, monkeypatch):
    def replace(draft, path):
        if next(calls) == 3:
            raise KeyboardInterrupt
        os.replace(draft, path)  # noqa: PTH105

    ffmpeg("-i", clip, tmp_path / "in%d.png")
    job, calls = (tmp_path / "in%d.png", tmp_path / "out", OLD), count()
    monkeypatch.setattr(Path, "replace", replace)
    stopped(*job, at=(), models=models)
    assert len(list(tmp_path.glob("out/*.png"))) == 3
    agetool.age(*job, models=models)
    assert len(list((tmp_path / "out").iterdir())) == 6


def test_two_runs_cannot_share_an_output(tmp_path, clip, models):
    def second_run(stage, done, total):
        agetool.age(clip, tmp_path / "out.mp4", OLD, models=models)

    with pytest.raises(AgetoolError, match="Another run is writing"):
        agetool.age(clip, tmp_path / "out.mp4", OLD, models=models, progress=second_run)


def test_a_part_has_the_full_renders_frames_and_its_own_sound(tmp_path, take, models):
    def sound(path):
        return b"".join(data for _, data in packets(path, "audio")[1])

    agetool.age(take, tmp_path / "whole.mkv", OLD, encoding=LOSSLESS, models=models)
    times = {"start": "01:00:00:17", "end": 1.2}
    (file,) = agetool.age(
        take, tmp_path / "part.mkv", OLD, encoding=LOSSLESS, models=models, **times
    ).files
    assert np.array_equal(read_clip(file.output), read_clip(tmp_path / "whole.mkv")[17:30])
    assert (file.frames, facts(file.output)["times"][0]) == (13, 0)
    assert facts(file.output)["timecode"] == "01:00:00:17"
    assert sound(file.output) == sound(take)[2 * 17 * 1920 : 2 * 30 * 1920]
    with pytest.raises(AgetoolError, match="from 01:00:00:00 to 01:00:01:14"):
        agetool.age(take, tmp_path / "late.mov", OLD, start="0:02", models=models)


def test_the_matte_keys_the_edit_and_the_comparison_shows_both(tmp_path, clip, cli):
    extras = "--matte", tmp_path / "matte.mkv", "--compare", tmp_path / "both.mp4"
    assert cli("age", clip, "-o", tmp_path / "out.mkv", "--to", 75, "--lossless", *extras).code == 0
    source, aged, matte, both = map(read_clip, (clip, tmp_path / "out.mkv", *extras[1::2]))
    change = np.abs(aged - source)
    assert (change * (1 - matte / 255)).sum() < 0.02 * change.sum()
    assert matte[:, 200, 130].min() == 255 and matte.mean() < 0.38 * 255
    assert np.abs(both - np.concatenate([source, aged], 2)).mean() < 0.7 * change.mean()
    assert facts(extras[1])["times"] == facts(clip)["times"]
    same = "--matte", tmp_path / "x.mkv"
    cli("age", clip, "-o", tmp_path / "x.mkv", "--to", 75, *same).refused("the same file")
    cli("age", clip, "-o", tmp_path / "x.mkv", "--to", 75, "--compare", clip).refused("the input")


def test_a_lack_of_space_is_found_first(tmp_path, take, models, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))
    with pytest.raises(AgetoolError, match="has 1 MB free"):
        agetool.age(take, tmp_path / "out.mov", OLD, models=models, progress=(seen := Stopper()))
    assert not seen.steps and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), "No space left"),
        (av.error.ExternalError(-1, "Generic error"), "libx264 failed"),
    ],
)
def test_a_failure_on_the_way_leaves_no_output(tmp_path, take, models, monkeypatch, error, words):
    def add(segment, number, *rest):
        if number == 15:
            raise error
        working(segment, number, *rest)

    working = SegmentWriter.add
    monkeypatch.setattr(SegmentWriter, "add", add)
    with pytest.raises(AgetoolError, match=words):
        agetool.age(take, tmp_path / "out.mov", OLD, models=models)
    assert not list(tmp_path.glob("[!.]*"))


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mov", "copy"), ("a.mkv", "copy"), ("a.avi", "mpeg4"), ("a.mxf", "mpeg2video")],
)
@pytest.mark.parametrize("share", [0.6, 0.94])
def test_a_truncated_input_is_refused(tmp_path, take, cli, name, codec, share):
    options = ["-movflags", "faststart"] * name.endswith("mov")
    ffmpeg("-i", take, "-an", "-c:v", codec, *options, source := tmp_path / name)
    os.truncate(source, int(source.stat().st_size * share))
    cli("age", source, "-o", tmp_path / "out.mkv", "--to", 75, "-q").refused("is cut short")
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize(("codec", "start"), [("copy", 0), ("copy", 30), ("prores_ks", 0)])
def test_a_damaged_frame_is_reported_and_keeps_its_place(tmp_path, take, models, codec, start):
    ffmpeg("-i", take, "-c:v", codec, "-c:a", "copy", source := tmp_path / "hurt.mov")
    data, (time, packet) = source.read_bytes(), packets(source, "video")[1][11]
    source.write_bytes(data.replace(packet, packet[:start].ljust(len(packet), b"\xff")))
    (file,) = agetool.age(source, tmp_path / "out.mov", OLD, models=models).files
    damaged = [r for r in file.ranges if r.kind == "damaged"]
    assert any(r.first_frame <= round(time * 25) <= r.last_frame for r in damaged)
    assert all(r.first_frame >= 10 and r.last_frame < 20 for r in damaged)
    assert facts(file.output)["times"] == facts(take)["times"]
    assert packets(file.output, "audio") == packets(source, "audio")


def test_workers_render_a_cast_sheet_as_one_process_does(tmp_path, clip, models, monkeypatch):
    monkeypatch.setattr(
        "agetool.pipeline.compositor.Compositor.segments", lambda self, part: [part[:3], part[3:]]
    )
    monkeypatch.setattr(
        "agetool.pipeline.compositor.Compositor.workers_would_help", lambda *_: True
    )
    agetool.scan(clip, sheet := tmp_path / "cast.toml", models=models)
    sheet.write_text(sheet.read_text().replace("\n# to = ", "\nto = "))
    for jobs in (1, 2):
        agetool.age(clip, tmp_path / f"{jobs}.mp4", cast=sheet, jobs=jobs, models=models)
    assert (tmp_path / "1.mp4").read_bytes() == (tmp_path / "2.mp4").read_bytes()
