"""Ageing what a timeline uses, and writing a timeline that conforms to the frame."""

import json
import shutil
from pathlib import Path

import av
import numpy as np
import pytest
from clips import facts, ffmpeg, moved, packets, read_clip
from PIL import Image

import agetool
from agetool import AgetoolError, Change, Encoding

otio = pytest.importorskip("opentimelineio", reason="needs the timeline extra")
schema, RationalTime, TimeRange = otio.schema, otio.opentime.RationalTime, otio.opentime.TimeRange
HAIR, SKIN = np.s_[60:85, 140:190], np.s_[130:240, 120:210]
HOUR = 24 * 3600  # the frames before a.mov's timecode


def numbered(rgb, number):
    """Write a frame's number in its corner, as six bars."""
    frame = rgb.copy()
    frame[-16:, -96:] = np.repeat([255 * (number >> bit & 1) for bit in range(6)], 16)[:, None]
    return frame


def number_in(frame):
    return sum(int(frame[-8, -88 + 16 * bit, 1] > 128) << bit for bit in range(6))


def span(start, count, rate=24):
    return TimeRange(RationalTime(start, rate), RationalTime(count, rate))


def shot(url, available, used):
    return schema.Clip(Path(url).name, schema.ExternalReference(url, available), used)


def saved(path, *items):
    track = schema.Track("V", list(items))
    otio.adapters.write_to_file(schema.Timeline("cut", [track]), str(path))
    return path


@pytest.fixture(scope="module")
def media(tmp_path_factory, portrait, wall):
    """a.mov is at 24 frames a second, with timecode and sound. b.mp4 is at 30."""
    folder, frames = tmp_path_factory.mktemp("media"), tmp_path_factory.mktemp("frames")
    darker = (moved(portrait, 4) * 0.9).astype("u1")
    sound = "-f", "lavfi", "-i", "sine=r=48000:d=2", "-c:a", "pcm_s16le", "-timecode", "01:00:00:00"
    for name, rgb, rate, more in (
        ("a.mov", portrait, 24, sound),
        ("b.mp4", darker, 30, ()),
        ("wall.mp4", wall, 24, ()),
    ):
        for n in range(48):
            Image.fromarray(numbered(rgb, n)).save(frames / f"{n}.bmp")
        video = (
            "-c:v",
            "libx264",
            "-preset",
            "veryfast",
            "-crf",
            14,
            "-g",
            12,
            "-pix_fmt",
            "yuv420p",
        )
        ffmpeg("-r", rate, "-i", frames / "%d.bmp", *more, *video, folder / name)
    return folder


def cut_of(path, folder="file:///Volumes/Gone"):
    a, b = (f"{folder}/a.mov", span(HOUR, 48)), (f"{folder}/b.mp4", span(0, 48, 30))
    halves = RationalTime(2, 24), RationalTime(2, 24)
    return saved(
        path,
        shot(*a, span(HOUR + 4, 4)),
        schema.Transition("", schema.TransitionTypes.SMPTE_Dissolve, *halves),
        shot(*b, span(20, 5, 30)),
        shot(f"{folder}/wall.mp4", span(0, 48), span(0, 3)),
        shot(*a, span(HOUR + 30, 3)),
        shot(*a, span(HOUR + 32, 3)),
    )


def shown(clip):
    """Decode the frames that a clip shows, with its transitions, as an editor's program would."""
    reference = clip.media_reference
    path = Path.from_uri(reference.target_url)
    with av.open(path) as container:
        rate = float(container.streams.video[0].guessed_rate)
    start = reference.available_range and reference.available_range.start_time
    start = start or otio.opentime.from_timecode(facts(path)["timecode"] or "00:00:00:00", rate)
    visible = clip.visible_range()
    first, end = (
        (t - start).value_rescaled_to(rate)
        for t in (visible.start_time, visible.end_time_exclusive())
    )
    assert first >= 0
    return read_clip(path)[int(first) : int(np.ceil(end))]


@pytest.mark.parametrize("suffix", [".otio", ".xml"])
def test_a_cut_conforms_to_the_frame(cli, media, tmp_path, portrait, suffix):
    cut, out = cut_of(tmp_path / f"cut{suffix}", media.as_uri()), tmp_path / "out"
    options = "--timeline", cut, "--handles", 1, "--to", 80, "--json"
    result = cli("age", "-o", out / f"aged{suffix}", *options)
    assert result.code == 0, result.err
    names = {"a_3-10.mov", "a_29-35.mov", "b_16-25.mp4", "aged.otio"}
    assert suffix == ".xml" or {path.name for path in out.iterdir()} == names
    timeline = otio.adapters.read_from_file(str(out / f"aged{suffix}"))
    clips = list(timeline.find_clips())
    frames = list(map(shown, clips))
    source = otio.adapters.read_from_file(str(cut))
    wanted = [list(map(number_in, shown(clip))) for clip in source.find_clips()]
    assert [list(map(number_in, own)) for own in frames] == wanted and wanted[4] == [32, 33, 34]
    assert clips[2].media_reference.target_url == (media / "wall.mp4").as_uri()
    assert all(np.abs(own[0] - portrait)[HAIR].mean() > 12 for own in (frames[0], frames[3]))
    people = [person for file in json.loads(result.out)["files"] for person in file["people"]]
    assert len(people) == 3 and len({(p["name"], p["source_age"]) for p in people}) == 1
    assert facts(out / "a_29-35.mov")["timecode"] == "01:00:01:05"
    source, part = (
        b"".join(p for _, p in packets(f, "audio")[1])
        for f in (media / "a.mov", out / "a_29-35.mov")
    )
    assert part == source[29 * 4000 : 36 * 4000]


def test_a_person_has_the_same_wrinkles_in_each_source(media, tmp_path, models):
    clips = shot("a.mov", span(HOUR, 48), span(HOUR, 2)), shot("b.mp4", None, span(0, 2, 30))
    cut, change = saved(tmp_path / "cut.otio", *clips), Change(to=80, hair="keep")
    options = {"encoding": Encoding(lossless=True), "models": models}
    files = agetool.age(media, tmp_path / "out", change, timeline=cut, **options).files
    a, b = (read_clip(f.output)[0] - read_clip(f.input)[0] for f in files)
    assert np.corrcoef(a[SKIN].ravel(), np.roll(b, -4, 1)[SKIN].ravel())[0, 1] > 0.9


def test_an_edl_is_read_at_the_rate_of_its_media_and_by_its_timecode(media, tmp_path, models):
    (cut := tmp_path / "cut.edl").write_text(
        "TITLE: cut\r\n\r\n"
        "001  A        V     C        01:00:01:00 01:00:01:03 10:00:00:00 10:00:00:03\r\n"
        "002  BL       V     C        00:00:00:00 00:00:00:02 10:00:00:03 10:00:00:05\r\n"
        "003  AX       V     C        01:00:00:02 01:00:00:04 10:00:00:05 10:00:00:07\r\n"
        "* FROM CLIP NAME: A.MOV\r\n"
    )
    agetool.age(media, tmp_path / "out", Change(to=70), timeline=cut, models=models)
    first, _, last = otio.adapters.read_from_file(str(tmp_path / "out/cut.edl")).find_clips()
    assert [list(map(number_in, shown(c))) for c in (first, last)] == [[24, 25, 26], [2, 3]]
    assert last.name == "a_2-3.mov"


def test_sequences_stills_and_retimed_clips_are_aged_with_a_cast_sheet(
    media, tmp_path, portrait, other, models
):
    for n in range(6):
        Image.fromarray(numbered(portrait, n)).save(tmp_path / f"p.{1001 + n}.png")
    Image.fromarray(portrait).save(tmp_path / "still.jpg")
    Image.fromarray(other).save(tmp_path / "other.jpg")
    frames = schema.ImageSequenceReference(
        "./", "p.", ".png", 1001, 1, 24, 4, available_range=span(0, 6)
    )
    fast = shot("a.mov", span(HOUR, 48), span(HOUR + 10, 2))
    fast.effects.append(schema.LinearTimeWarp(time_scalar=2))
    stills = (shot(name, span(0, 1), span(0, 50)) for name in ("still.jpg", "other.jpg"))
    cut = saved(tmp_path / "cut.otio", schema.Clip("p", frames, span(2, 2)), fast, *stills)
    agetool.scan(tmp_path / "still.jpg", sheet := tmp_path / "cast.toml", models=models)
    sheet.write_text(sheet.read_text().replace("# to = 70", "to = 80"))
    agetool.age(media, out := tmp_path / "out", timeline=cut, cast=sheet, models=models)
    written = {path.relative_to(out).as_posix() for path in out.rglob("*.*")}
    assert written == {
        "cut.otio",
        "still.jpg",
        "a_10-13.mov",
        "p_2-3/p.1003.png",
        "p_2-3/p.1004.png",
    }
    clip = otio.adapters.read_from_file(str(out / "cut.otio")).find_clips()[0]
    reference = clip.media_reference
    number = reference.frame_for_time(clip.source_range.start_time) - reference.start_frame
    frame = np.array(Image.open(Path.from_uri(reference.target_url_for_image_number(number))), int)
    assert number_in(frame) == 2 and np.abs(frame - portrait)[HAIR].mean() > 12
    sheet.write_text(sheet.read_text().replace("\nto = 80", '\nages = { "0" = 80 }'))
    with pytest.raises(AgetoolError, match="settings at given times"):
        agetool.age(media, tmp_path / "again", timeline=cut, cast=sheet, models=models)


def test_a_stopped_run_resumes_on_workers_with_the_same_result(
    media, tmp_path, models, monkeypatch
):
    cut = saved(tmp_path / "cut.otio", *(shot("b.mp4", None, span(n, 4, 30)) for n in (0, 20)))
    options = {"timeline": cut, "encoding": Encoding(lossless=True), "models": models}
    whole = agetool.age(media, tmp_path / "whole", Change(to=70), **options)
    stages = []

    def stop(stage, done, total):
        if stage == "Rendering 2/2":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        agetool.age(media, out := tmp_path / "out", Change(to=70), progress=stop, **options)
    assert not list(out.glob("[!.]*"))
    compositor = "agetool.pipeline.compositor.Compositor"
    monkeypatch.setattr(f"{compositor}.workers_would_help", lambda *_: True)
    halves = iter([lambda part: [part], lambda part: [part[:2], part[2:]]])
    monkeypatch.setattr(f"{compositor}.segments", lambda self, part: next(halves)(part))
    options["progress"] = lambda stage, *_: stages.append(stage)
    agetool.age(media, out, Change(to=70), jobs=2, **options)
    assert {stage for stage in stages if "Joining" not in stage} == {"Rendering 2/2"}
    for file in whole.files:
        assert (read_clip(file.output) == read_clip(out / file.output.name)).all()


def test_problems_are_named_before_any_work(cli, media, tmp_path):
    cut, out = cut_of(tmp_path / "cut.otio"), tmp_path / "out"

    def run(*arguments, timeline=cut, output=out):
        return cli("age", *arguments, "--timeline", timeline, "--to", 70, "-o", output)

    missing = run()
    for name in ("a.mov", "b.mp4", "wall.mp4"):
        missing.refused(f"/Volumes/Gone/{name}")
    shutil.copytree(media, copy := tmp_path / "copy")
    run(media, copy).refused("could be")
    late = saved(tmp_path / "late.otio", shot("b.mp4", None, span(40, 20, 30)))
    run(media, timeline=late).refused("frames 40 to 59")
    (bad := tmp_path / "bad.xml").write_text("<fcpxml/>")
    run(media, timeline=bad).refused("bad.xml")
    run(media, "--overwrite", output=tmp_path).refused("is the input")
    run(media, "--matte", "m.mov").refused("--matte is for one file")
    assert "a_4-9.mov" in run(media, "--dry-run").err
    assert not out.exists()
