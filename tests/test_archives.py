"""Many files in one command."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
from clips import ffmpeg, packets, read_clip
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

import agetool
from agetool import AgetoolError, Change
from agetool.ageing.caae_edit import CaaeEditor
from agetool.jobs.archive import tasks
from agetool.jobs.archive.age_table import AgeTable
from agetool.pipeline import analyse

OLD = Change(to=75)


@pytest.fixture
def tree(tmp_path, portrait, other, wall):
    (tmp_path / "in/1950s").mkdir(parents=True)
    for name, pixels in (("a.png", portrait), ("1950s/b.JPG", other), ("wall.jpg", wall)):
        Image.fromarray(pixels).save(tmp_path / "in" / name)
    return tmp_path / "in"


@pytest.fixture
def run(tmp_path, tree, models):
    """Return each file's summary, by its name."""

    def aged(change=OLD, source=tree, output=tmp_path / "out", **options):
        files = agetool.age(source, output, change, models=models, **options).files
        return {file.input.name: file for file in files}

    return aged


def listing(folder):
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {p.as_posix() for p in paths if p.parts[0] not in (".agetool", "agetool-manifest.csv")}


def redone(files):
    return {name for name, file in files.items() if not file.done_before}


def test_bad_files_do_not_stop_the_rest(tmp_path, tree, clip, cli):
    odd = ['-o it\'s "a": b.png', "Zoë 写真 صورة.PNG", "=1+1.png", os.fsdecode(b"\xe9 #1 [2].png")]
    for name in odd:
        shutil.copy(tree / "a.png", tree / name)
    for name in (
        "broken.jpg",
        "notes.txt",
        "._a.png",
        "camera.CR2",
        "tape.avi",
        "a.xmp",
        "1950s/b.JPG.json",
    ):
        (tree / name).write_text("words")
    shutil.copy(clip, tree)
    (tree / "1950s/loop").symlink_to(tree)
    (tree / "self.jpg").symlink_to(tree / "self.jpg")
    os.mkfifo(tree / "pipe.jpg")
    os.utime(tree / "clip.mp4", (10**9, 10**9))
    result = cli("age", tree, "-o", output := tree / "aged", "--by", 25, "--json", "--quiet")
    assert result.code == 3 and "6 edited" not in result.err and "7 edited" in result.err
    assert listing(output) == {
        *odd,
        "a.png",
        "a.xmp",
        "wall.jpg",
        "clip.mp4",
        "1950s/b.JPG",
        "1950s/b.JPG.json",
    }
    assert (output / "wall.jpg").read_bytes() == (tree / "wall.jpg").read_bytes()
    assert (output / "clip.mp4").stat().st_mtime == 10**9
    outcomes = {
        Path(file["input"]).name: file["outcome"] for file in json.loads(result.out)["files"]
    }
    bad = {
        name: outcome for name, outcome in outcomes.items() if outcome not in ("edited", "no face")
    }
    assert bad == dict.fromkeys(("broken.jpg", "tape.avi", "self.jpg", "pipe.jpg"), "failed") | {
        "camera.CR2": "unsupported"
    }
    assert all(name in result.err for name in bad)
    again = cli("age", tree, "-o", output, "--by", 25)
    assert again.code == 3 and "8 done before" in again.err and not (output / "aged").exists()
    assert (
        cli("age", tree / "broken.jpg", tree / "tape.avi", "-o", tmp_path / "none", "--by", 5).code
        == 1
    )


def test_inputs_patterns_and_shared_outputs(tmp_path, tree, run, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(tree / "a.png", tree / "1950s/a.png")
    files = agetool.age(["in/1950s", "in/**/*.png", "in/1950s/a.png", "in/*.gif"], "out", OLD).files
    assert listing(tmp_path / "out") == {"1950s/a.png", "1950s/b.JPG", "a.png"}
    assert [file.error.partition(".")[0] for file in files if file.error] == [
        "in/1950s/a",
        "Nothing matches in/*",
    ]
    assert "would share out/a.png" in files[-2].error


def test_several_ages_come_from_one_analysis(
    tmp_path, tree, clip, run, aged, portrait, cli, monkeypatch
):
    def counting(*arguments):
        calls.append(1)
        return tracker(*arguments)

    calls, tracker = [], analyse.Tracker
    shutil.copy(clip, tree)
    monkeypatch.setattr(analyse, "Tracker", counting)
    run([Change(to=50), Change(to=80)])
    assert len(calls) == 4 and len(listing(tmp_path / "out")) == 8
    assert (
        np.abs(np.array(Image.open(tmp_path / "out/80/a.png")) - aged(portrait, to=80)).mean()
        < 0.01
    )
    lesser, greater = (
        np.abs(read_clip(tmp_path / f"out/{n}/clip.mp4") - read_clip(clip)).mean() for n in (50, 80)
    )
    assert lesser < 0.8 * greater
    assert cli("age", tree / "a.png", "-o", tmp_path / "one.png", "--to", "40, 60").code == 0
    assert {path.name for path in tmp_path.glob("one*")} == {"one-40.png", "one-60.png"}


def test_faces_from_different_files_share_a_batch(tree, run, monkeypatch):
    def decode(editor, skins, codes, plans):
        batches.append(len(plans))
        return real(editor, skins, codes, plans)

    batches, real = [], CaaeEditor.decode
    for number in range(14):
        shutil.copy(tree / "a.png", tree / f"a{number}.png")
    monkeypatch.setattr(CaaeEditor, "decode", decode)
    run()
    assert sum(batches) == 16 and max(batches) > 1


def test_outcomes_tell_no_face_no_match_and_too_small_apart(tmp_path, tree, photo, portrait, run):
    tiny_face = np.full((200, 200, 3), 110, "u1")
    tiny_face[80:116, 80:128] = cv2.resize(portrait, (48, 36), interpolation=cv2.INTER_AREA)
    Image.fromarray(tiny_face).save(tree / "=speck.png")
    wanted = {
        "a.png": "edited",
        "b.JPG": "no match",
        "wall.jpg": "no face",
        "=speck.png": "too small",
    }
    assert {name: file.outcome for name, file in run(match=photo).items()} == wanted
    with (tmp_path / "out/agetool-manifest.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert {Path(row["input"]).name: row["outcome"] for row in rows} == wanted
    assert all((" to " in row["ages"]) == (row["outcome"] == "edited") for row in rows)


def test_a_name_is_never_a_formula(tmp_path, tree, run, monkeypatch):
    monkeypatch.chdir(tree)
    shutil.copy("wall.jpg", "=SUM(1;+2).jpg")
    run(source=["=SUM(1;+2).jpg", "wall.jpg"])
    assert "\n'=SUM(1;'+2).jpg," in (tmp_path / "out/agetool-manifest.csv").read_text("utf-8")


def test_except_leaves_someone_alone(tree, photo, run):
    files = run(exclude=photo)
    assert (files["a.png"].outcome, files["b.JPG"].outcome) == ("left alone", "edited")
    files = run(match=photo, exclude=tree / "a.png", overwrite=True)
    assert files["a.png"].outcome == "no match" and "like a.png" in files["a.png"].doubts[0].reason
    assert (
        run(match=photo, exclude=tree / "1950s/b.JPG", overwrite=True)["a.png"].outcome == "edited"
    )


def test_unchanged_files_are_linked_or_skipped(tmp_path, tree, run):
    original = (tree / "a.png").read_bytes()
    run(Change(by=0), unchanged="link")
    assert (tmp_path / "out/a.png").samefile(tree / "a.png")
    assert not redone(run(Change(by=0), unchanged="link"))
    files = run(unchanged="skip", overwrite=True)
    assert (
        listing(tmp_path / "out") == {"a.png", "1950s/b.JPG"} and files["wall.jpg"].output is None
    )
    assert (tree / "a.png").read_bytes() == original != (tmp_path / "out/a.png").read_bytes()
    assert not redone(run(unchanged="skip"))


def test_home_videos_change_their_container_only_if_they_are_edited(tmp_path, clip, run):
    (tree := tmp_path / "tapes").mkdir()
    sound = "-f", "lavfi", "-i", "sine=d=0.24:r=44100", "-ac", 2
    for name in ("a.mpg", "b.mts", "c.wmv", "d.flv", "e.avi"):
        ffmpeg("-i", clip, *sound, "-q:v", 2, tree / name)
    ffmpeg("-i", clip, *sound, "-target", "pal-dv", "-t", 0.24, tree / "f.dv")
    assert {file.outcome for file in run(source=tree).values()} == {"edited"}
    assert listing(tmp_path / "out") == {n if n == "e.avi" else f"{n}.mkv" for n in listing(tree)}
    assert all(len(read_clip(path)) == 6 for path in tmp_path.glob("out/?.*"))
    run(Change(by=0), source=tree, overwrite=True)
    assert all(
        (tmp_path / "out" / n).read_bytes() == (tree / n).read_bytes() for n in listing(tree)
    )
    assert listing(tmp_path / "out") == listing(tree) and not redone(run(Change(by=0), source=tree))


def test_only_what_has_changed_is_done_again(tmp_path, tree, run):
    assert len(redone(run())) == 3 and not redone(run())
    times, data = (tree / "wall.jpg").stat(), (tree / "wall.jpg").read_bytes()
    (tree / "wall.jpg").write_bytes(data.replace(b"JFIF\0\1\1", b"JFIF\0\1\2"))
    os.utime(tree / "wall.jpg", ns=(times.st_atime_ns, times.st_mtime_ns))
    (tmp_path / "out/a.png").unlink()
    (tree / "1950s/b.JPG").touch()
    assert redone(run()) == {"wall.jpg", "a.png"}
    assert not redone(run(source=(moved := tree.rename(tmp_path / "moved"))))
    (tmp_path / "out/a.png").write_text("retouched")
    files = run(Change(to=76), source=moved)
    assert len(redone(files)) == 3 and "not as agetool left it" in files["a.png"].error
    assert (tmp_path / "out/a.png").read_text() == "retouched"
    assert len(redone(run(Change(to=76), source=moved, overwrite=True))) == 3
    assert not redone(run(Change(to=76), source=moved, overwrite=True))


def test_another_archives_result_is_not_replaced(tmp_path, tree, run):
    run()
    (tmp_path / "second").mkdir()
    shutil.copy(tree / "wall.jpg", tmp_path / "second/a.png")
    assert "exists" in run(source=tmp_path / "second")["a.png"].error


def test_a_dry_run_writes_nothing(tmp_path, tree, cli, run):
    (tree / "camera.nef").write_text("x")
    result = cli("age", tree, "-o", tmp_path / "out", "--to", 75, "--dry-run")
    assert "3 to do, 1 unsupported" in result.err and not (tmp_path / "out").exists()
    run()
    (tmp_path / "out/a.png").unlink()
    before = (tmp_path / "out/.agetool/manifest.db").read_bytes()
    result = cli("age", tree, "-o", tmp_path / "out", "--to", 75, "--dry-run")
    assert result.err.count("Would write") == 1 and "2 done before" in result.err
    assert (tmp_path / "out/.agetool/manifest.db").read_bytes() == before


def test_a_very_large_photo_waits_to_be_done_alone(run, monkeypatch):
    monkeypatch.setattr(tasks, "MAX_BATCH_PIXELS", 1000)
    assert [file.outcome for file in run().values()] == ["edited", "no face", "edited"]


SABOTAGE = """
import ctypes, os, pathlib
read = pathlib.Path.read_bytes
def read_bytes(path):
    if path.name == "crash.jpg":
        os.abort()
    if path.name == "hang.jpg":
        from agetool.pipeline import pools
        pools.heartbeat(0.2 - pools.HANG_TIMEOUT)
        ctypes.PyDLL(None).sleep(600)  # holding the interpreter's lock, as a decoder may
    return read(path)
pathlib.Path.read_bytes = read_bytes
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs the C library's sleep")
def test_a_crash_or_a_hang_fails_only_its_own_file(tmp_path, tree, run, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(SABOTAGE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    for name in ("crash.jpg", "hang.jpg"):
        shutil.copy(tree / "wall.jpg", tree / name)
    files = run(jobs=2)
    assert {name for name, file in files.items() if file.error} == {"crash.jpg", "hang.jpg"}
    assert "crashed or hung" in files["hang.jpg"].error and len(listing(tmp_path / "out")) == 3


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_killed_run_does_only_what_is_left(tmp_path, tree, run):
    import psutil

    for number in range(30):
        shutil.copy(tree / "a.png", tree / f"{number:02}.png")
    command = [
        sys.executable,
        "-m",
        "agetool",
        "age",
        tree,
        "-o",
        tmp_path / "out",
        "--to",
        "75",
        "-q",
    ]
    process = psutil.Popen([*command, "--jobs", "1"], stderr=subprocess.DEVNULL)
    while len(list(tmp_path.glob("out/*.png"))) < 10:
        assert process.poll() is None
        time.sleep(0.02)
    workers = process.children()
    process.kill(), process.wait()
    while any(w.is_running() and w.status() != psutil.STATUS_ZOMBIE for w in workers):
        time.sleep(0.02)
    files = run()
    assert not any(file.error for file in files.values()) and 15 < len(redone(files)) <= 27
    assert listing(tmp_path / "out") == listing(tree)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("file,from,to\nä.png,30,70\n1950s/b.JPG,60.5,\n", "utf-8"),
        (
            "Family album;;\r\n\r\nFile name;Age;Target age\r\n"
            '"Ä.PNG";30;70\r\n;;\r\n1950s\\b.jpg;60,5;\r\n',
            "cp1252",
        ),
        (
            "To\tNotes\tPhoto\tFrom (years)\n"
            "70\tfine, really\ta\u0308.png\t30\nn/a\t\tb.jpg\t60.5\n",
            "utf-16",
        ),
        ("sep=,\nfile, from, to\n./in/ä.png, 3.0E+01, 70\xa0years\nb.JPG, 60.5, \n", "utf-8-sig"),
    ],
)
def test_a_table_is_read_however_it_was_saved(tmp_path, tree, run, text, encoding):
    (tree / "a.png").rename(tree / "ä.png")
    (table := tmp_path / "ages.csv").write_bytes(text.encode(encoding))
    files = run(Change(by=10), table=table)
    ages = {
        name: (f.people[0].source_age, f.people[0].target_age)
        for name, f in files.items()
        if f.people
    }
    assert ages == {"ä.png": (30, 70), "b.JPG": (60.5, 70.5)} and len(files) == 3


def test_a_row_that_names_no_file_is_a_failure(tmp_path, tree, cli):
    (table := tmp_path / "ages.csv").write_text("file,to\na.png,70\nc.png,50")
    result = cli("age", tree, "-o", tmp_path / "out", "--table", table, "--jobs", 1)
    assert result.code == 3 and "Line 3" in result.err and "1 edited" in result.err
    assert "1 left alone" in result.err


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a.png,30,70", "no row of headings"),
        ("file,to\na.png,old", "line 2: to cannot be 'old'"),
        ("file,to\na.png,1952", "cannot be '1952'"),
        ("file,to\na.png,70,5", "more cells than headings"),
        ("file,to,by\na.png,70,5", "both to and by"),
        ("file,to\na.png,70\nA.png,60", "lines 2 and 3"),
        ("file,age,from\na.png,7,7", "two columns"),
        ("file,to\nwall.jpg,70", "could be"),
    ],
)
def test_an_ambiguous_table_is_refused_before_the_work(tmp_path, tree, run, text, words):
    shutil.copy(tree / "wall.jpg", tree / "1950s")
    (table := tmp_path / "ages.csv").write_text(text)
    with pytest.raises(AgetoolError, match=words):
        run(table=table)
    assert not listing(tmp_path / "out")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
@given(st.text('ab.,;"\t\n\r\0 -7é', max_size=30))
def test_any_table_is_read_or_refused(tmp_path, rows):
    (path := tmp_path / "ages.csv").write_text(f"file,to\n{rows}", "utf-8")
    try:
        assert all(0 <= row.value["to"] <= 100 and row.name for row in AgeTable(path).unused())
    except AgetoolError as error:
        assert "ages.csv" in str(error)


def test_a_photo_without_a_suffix_is_not_passed_over(tmp_path, photo, cli):
    (folder := tmp_path / "scans").mkdir()
    photo.rename(folder / "SCAN0007")
    (folder / "README").write_text("Notes")
    result = cli("age", folder, "-o", tmp_path / "out", "--to", 70, "--jobs", 1, "-q")
    assert "SCAN0007 is a PNG photo without a suffix" in result.err and "README" not in result.err


@pytest.mark.parametrize(
    ("data", "words"),
    [(b"file,Age when taken,to\na.png,24,70", "'Age when taken'"), (b"PK\x03\x04", "workbook")],
)
def test_ages_that_would_be_missed_are_refused(tmp_path, photo, cli, data, words):
    (table := tmp_path / "ages.csv").write_bytes(data)
    cli("age", photo, "-o", tmp_path / "out", "--table", table).refused(words)


def test_other_settings_replace_nothing_without_overwrite(tmp_path, tree, run, photo):
    run()
    before = (tmp_path / "out/a.png").read_bytes()
    for change, options in (
        (Change(to=50), {}),
        (Change(to=75, seed=1), {}),
        (OLD, {"match": photo}),
    ):
        for dry_run in (True, False):
            files = run(change, dry_run=dry_run, **options)
            assert all("other settings" in file.error for file in files.values())
    assert (tmp_path / "out/a.png").read_bytes() == before and not redone(run())
    assert not any(file.error for file in run(Change(to=50), overwrite=True).values())
    assert (tmp_path / "out/a.png").read_bytes() != before


def test_results_of_other_built_in_weights_count_as_done(tmp_path, tree, run):
    run()
    upgraded = agetool.Models(detector="built-in")
    upgraded.weights_digest = "the next release's"
    summary = agetool.age(tree, tmp_path / "out", OLD, models=upgraded)
    assert all(file.done_before for file in summary.files) and "--overwrite" in summary.notes[0]
    summary = agetool.age(tree, tmp_path / "out", OLD, models=upgraded, overwrite=True)
    assert not any(file.done_before for file in summary.files)


def test_nothing_is_passed_over_in_silence(tmp_path, clip, cli):
    (tree := tmp_path / "tapes").mkdir()
    for name in ("a.m2v", "b.h264"):
        ffmpeg("-i", clip, "-q:v", 2, tree / name)
    data, (_, packet) = clip.read_bytes(), packets(clip, "video")[1][3]
    (tree / "c.qt").write_bytes(data.replace(packet, bytes(len(packet))))
    for name in ("notes.txt", "more.TXT", "frame.exr"):
        (tree / name).write_text("words")
    result = cli("age", tree, "-o", tmp_path / "out", "--to", 70, "--jobs", 1)
    assert "3 edited" in result.err and "passed over: 2 .txt, 1 .exr." in result.err
    assert "Damaged frames" in (tmp_path / "out/agetool-manifest.csv").read_text().splitlines()[3]


def test_a_dry_run_shows_the_ages_and_the_unread_columns(tmp_path, tree, cli):
    (table := tmp_path / "ages.csv").write_text("file,from,to,hair\na.png,31,50,keep")
    command = "age", tree, "-o", tmp_path / "out", "--table", table, "--by", -5, "--dry-run"
    said = cli(*command).err
    assert "a.png: from 31 to 50." in said and "wall.jpg: by -5 years." in said
    assert "were not read: 'hair'." in said
    for heading, meant in (("traget", "target"), ("form", "from")):
        table.write_text(f"file,by,{heading}\na.png,31,50")
        cli(*command).refused(f"Call it {meant} ")


def test_an_accented_name_is_read_under_an_ascii_locale(tmp_path, tree):
    (tree / "a.png").rename(tree / "Zoë.png")
    (table := tmp_path / "ages.csv").write_text("file,to\nZoë.png,70", "utf-8")
    command = [
        sys.executable,
        "-m",
        "agetool",
        "age",
        tree,
        "-o",
        tmp_path / "out",
        "--table",
        table,
    ]
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = subprocess.run([*command, "--dry-run"], env=ascii_only, capture_output=True)
    assert result.returncode == 0 and "Zoë.png: to 70.".encode() in result.stderr
