"""A clip keeps its metadata, says that it was altered, and holds no unedited face."""

import json
import re
import shutil

import av
import pytest
from clips import exiftool, facts, ffmpeg, needs_exiftool, tags
from PIL import Image

import agetool
from agetool import Change, Encoding

OLD = Change(to=75)
EDITED = "http://cv.iptc.org/newscodes/digitalsourcetype/compositeWithTrainedAlgorithmicMedia"
VALUES = {"XMP:Rights": "(c) Archive", "XMP:Subject": "Grandma", "UserData:Make": "Canon"}
VALUES |= {"UserData:SerialNumber": "B12", "Keys:Model": "EOS", "ItemList:Director": "Unit B"}


def read(path):
    (found,) = json.loads(exiftool("-j", "-a", "-G0:1", path))
    return {
        re.sub(r"^QuickTime:|(?<=^XMP):XMP-\w+", "", key): value for key, value in found.items()
    }


@needs_exiftool
@pytest.mark.parametrize(
    ("source", "output"), [(".mp4", ".mp4"), (".mov", ".mov"), (".mov", ".mp4")]
)
def test_xmp_and_camera_tags_survive(tmp_path, clip, wall, models, source, output):
    ffmpeg("-i", clip, "-c", "copy", source := tmp_path / f"in{source}")
    Image.fromarray(wall).save(cover := tmp_path / "cover.jpg")
    values = [f"-{key}={value}" for key, value in VALUES.items()]
    exiftool(
        "-overwrite_original", *values, *[f"-CoverArt<={cover}"] * (source.suffix == ".mp4"), source
    )
    (file,) = agetool.age(source, tmp_path / f"out{output}", OLD, models=models).files
    assert read(file.output).items() >= (VALUES | {"XMP:DigitalSourceType": EDITED}).items()
    assert facts(file.output) == facts(source) and not file.notes
    with av.open(file.output) as container:
        assert tags(container)["comment"] == "Faces altered by agetool"


@needs_exiftool
def test_xmp_goes_through_matroska_and_back(tmp_path, clip, models):
    exiftool("-overwrite_original", "-XMP:Subject=Grandma", clip)
    agetool.age(clip, tmp_path / "a.mkv", OLD, encoding=Encoding(lossless=True), models=models)
    agetool.age(tmp_path / "a.mkv", tmp_path / "b.mp4", Change(by=5), models=models)
    assert read(tmp_path / "b.mp4")["XMP:Subject"] == "Grandma"


@needs_exiftool
def test_thumbnails_among_the_tags_are_blanked(tmp_path, clip, portrait, models):
    Image.fromarray(portrait[::3, ::3]).save(small := tmp_path / "small.jpg")
    exiftool("-overwrite_original", f"-XMP:ThumbnailImage<={small}", clip)
    body = b"CNDA" + small.read_bytes()
    with clip.open("ab") as file:
        file.write((len(body) + 20).to_bytes(4) + b"uuid" + bytes(12) + body)
    agetool.age(clip, output := tmp_path / "out.mp4", OLD, models=models)
    data = output.read_bytes()
    assert b"CNDA" in data and small.read_bytes()[-300:] not in data and b"/9j/" not in data


def test_long_chapters_keep_their_track(tmp_path, clip, models):
    chapter = "[CHAPTER]\nTIMEBASE=1/1\nSTART={}\nEND={}\ntitle={}\n".format
    (text := tmp_path / "ch.txt").write_text(
        f";FFMETADATA1\n{chapter(0, 450, 'A')}{chapter(450, 900, 'B')}"
    )
    inputs = "-i", clip, "-f", "lavfi", "-t", 1, "-i", "anullsrc=r=44100", "-i", text
    timing = "-vf", "setpts=N*150/TB", "-r", "1/150", "-bf", 0, "-video_track_timescale", 15360
    ffmpeg(
        *inputs,
        "-map_chapters",
        2,
        *timing,
        "-movie_timescale",
        1000,
        source := tmp_path / "in.mp4",
    )
    agetool.age(source, tmp_path / "out.mp4", OLD, models=models)
    with av.open(tmp_path / "out.mp4") as container:
        assert [stream.type for stream in container.streams] == ["video", "audio", "data"]
        ends = [float(each["end"] * each["time_base"]) for each in container.chapters()]
    assert ends == pytest.approx([450, 900], abs=0.1)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_other_pictures_of_the_face_are_left_out(tmp_path, clip, portrait, models, suffix):
    Image.fromarray(portrait).save(cover := tmp_path / "cover.jpg")
    shutil.copy(cover, extra := tmp_path / "still.webp")
    options = ["-i", cover, "-map", 0, "-map", 0, "-map", 1, "-disposition:v:2", "attached_pic"]
    if suffix == ".mkv":
        options = ["-map", 0, "-map", 0, "-attach", cover, "-attach", extra]
        options += [
            "-metadata:s:t:0",
            "mimetype=image/jpeg",
            "-metadata:s:t:1",
            "mimetype=image/x-a",
        ]
    ffmpeg("-i", clip, *options, "-c", "copy", source := tmp_path / f"in{suffix}")
    (file,) = agetool.age(source, tmp_path / f"out{suffix}", OLD, models=models).files
    with av.open(source) as old, av.open(file.output) as new:
        assert len(new.streams) == 1 and len(file.notes) == (count := len(old.streams)) - 1
    assert cover.read_bytes()[-300:] not in file.output.read_bytes()
    same = agetool.age(source, tmp_path / f"same{suffix}", Change(by=0), end="3f", models=models)
    with av.open(same.files[0].output) as unedited:
        assert len(unedited.streams) == count


def test_tags_that_a_container_cannot_hold_are_named(tmp_path, clip, models):
    values = "-metadata", "title=Wedding", "-metadata", "shelf=B12"
    ffmpeg("-i", clip, "-c", "copy", *values, source := tmp_path / "in.mkv")
    kept, lost = (
        agetool.age(source, tmp_path / name, OLD, models=models).files[0]
        for name in ("out.mkv", "out.mp4")
    )
    assert (kept.notes, lost.notes) == ([], ["h264 in .mp4 cannot keep these tags: shelf."])


def test_a_makers_box_that_matroska_cannot_hold_is_named(tmp_path, clip, models):
    (source := tmp_path / "in.mp4").write_bytes(clip.read_bytes() + b"\0\0\0\x1cuuid" + bytes(20))
    (file,) = agetool.age(source, tmp_path / "out.mkv", OLD, models=models).files
    assert any("camera maker's own data" in note for note in file.notes)
