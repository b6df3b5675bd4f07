"""Tapes, broadcasts and calls: joins, clocks, changes of size and captions."""

import subprocess

import av
import numpy as np
import pytest
from clips import facts, ffmpeg, moved, packets, read_clip, write_clip
from imageio_ffmpeg import get_ffmpeg_exe

import agetool
from agetool import Change, Encoding
from agetool.media.video.clip import Clip

OLD = Change(to=75)
SOUND = "-f", "lavfi", "-i", "sine=d=0.8:r=48000", "-ac", 2


@pytest.fixture(scope="module")
def take(tmp_path_factory, portrait):
    """Twenty frames, which last 0.8 s."""
    frames = [moved(portrait, 2 * n)[40:300:2, 20:340:2] for n in range(20)]
    return write_clip(tmp_path_factory.mktemp("take") / "take.mp4", frames)


def joined(path, *parts):
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    return path


def sound_of(path):
    """Return when the sound starts and ends, and how much of it there is, in seconds."""
    with av.open(path) as container:
        frames = list(container.decode(audio=0))
    lengths = [frame.samples / frame.sample_rate for frame in frames]
    return frames[0].time, frames[-1].time + lengths[-1], sum(lengths)


@pytest.mark.parametrize(
    ("suffix", "options", "leap", "output"),
    [
        (".ts", "-c:v libx264 -c:a ac3", 0, ".mkv"),
        (".ts", "-c:v libx264 -c:a aac", 5000, ".mp4"),
        (".vob", "-q:v 2 -bf 2 -c:a ac3", 0, ".mkv"),
        (".vob", "-q:v 2 -c:a pcm_dvd", 0, ".mkv"),
        (".m2ts", "-c:v libx264 -c:a pcm_bluray", 0, ".mkv"),
    ],
)
def test_joined_recordings_run_on_in_step(tmp_path, take, models, suffix, options, leap, output):
    parts = [tmp_path / f"{n}{suffix}" for n in range(3)]
    for number, part in enumerate(parts):
        ffmpeg("-i", take, *SOUND, *options.split(), "-output_ts_offset", number * leap, part)
    source = joined(tmp_path / f"all{suffix}", *parts)
    (file,) = agetool.age(source, tmp_path / f"out{output}", OLD, models=models).files
    times, (start, end, length) = facts(file.output)["times"], sound_of(file.output)
    assert file.frames_edited == len(times) == 60
    assert 0.039 < np.diff(times).min() <= np.diff(times).max() < 0.1
    assert length == pytest.approx(3 * sound_of(parts[0])[2], abs=0.04)
    assert abs(start - times[0]) < 0.03 > times[0] and abs(end - times[-1] - 0.04) < 0.05


def test_a_part_of_joined_recordings_has_the_right_frames(tmp_path, take, models):
    ffmpeg("-i", take, "-g", 5, first := tmp_path / "1.ts")
    ffmpeg("-i", take, "-g", 5, "-vf", "hflip", second := tmp_path / "2.ts")
    clip = Clip(joined(tmp_path / "all.ts", first, second, first))
    whole = [(frame.stamp, frame.frame.to_ndarray()) for frame in clip.frames()]
    stamps = np.array([stamp for stamp, _ in whole])
    for start in (7, 20, 33, 59):
        assert np.array_equal(next(clip.frames(start, stamps)).frame.to_ndarray(), whole[start][1])


def test_a_held_frame_under_running_sound_is_no_join(tmp_path, take, models):
    held = "-vf", "setpts='PTS+gte(N,10)*12/TB'", "-fps_mode", "passthrough", "-bf", 0
    sound = "-f", "lavfi", "-i", "sine=d=13:r=48000"
    ffmpeg("-i", take, *sound, *held, "-c:v", "libx264", source := tmp_path / "in.ts")
    agetool.age(source, tmp_path / "out.mkv", OLD, models=models)
    assert np.diff(facts(tmp_path / "out.mkv")["times"]).max() == pytest.approx(12.04)


@pytest.mark.parametrize("name", ["late.mts", "late.mkv", "late.mp4"])
def test_a_clock_that_starts_late_does_not_lengthen_the_file(tmp_path, take, models, name):
    ffmpeg("-i", take, *SOUND, "-c:v", "copy", "-output_ts_offset", 3600, tmp_path / name)
    agetool.age(tmp_path / name, tmp_path / "out.mkv", OLD, models=models)
    with av.open(tmp_path / "out.mkv") as container:
        assert container.duration / 1e6 == pytest.approx(0.8, abs=0.06)


def test_a_clip_that_changes_size_is_fitted_into_its_largest(tmp_path, take, models):
    parts = [tmp_path / f"{n}.ts" for n in range(3)]
    for part, size in zip(
        parts, ("scale=160:130", "scale=320:260", "crop=104:130:20:0"), strict=True
    ):
        ffmpeg("-i", take, "-vf", f"{size},setsar=1", "-c:v", "libx264", part)
    source, matte = joined(tmp_path / "call.ts", *parts), tmp_path / "matte.mkv"
    (file,) = agetool.age(source, tmp_path / "out.mp4", OLD, matte=matte, models=models).files
    frames = read_clip(file.output)
    assert frames.shape == read_clip(matte).shape == (60, 260, 320, 3) and file.frames_edited == 60
    assert np.abs(frames[5] - frames[25]).mean() < 6 and "320x260" in file.notes[0]
    assert frames[45, :, :50].max() < 8 and frames[45, :, 60:260].mean() > 60


def with_captions(take, path):
    """Put "HI" in the picture as CEA-608, from the fourth frame on."""
    pairs = [b"\x94\x20", b"\x94\x70", b"\xc8\x49", b"\x94\x2f", *[b"\x80\x80"] * 8, b"\x94\x2c"]
    ffmpeg("-i", take, "-bf", 0, plain := path.with_suffix(".plain.h264"))
    with av.open(plain) as container:
        frames = [bytes(packet) for packet in container.demux() if packet.size]
    for number, pair in enumerate(pairs, 3):
        body = b"\xb5\0\x31GA94\x03\x41\xff\xfc" + pair + b"\xff"
        frames[number] = b"\0\0\0\1\x06\x04" + bytes([len(body)]) + body + b"\x80" + frames[number]
    plain.write_bytes(b"".join(frames))
    ffmpeg("-r", 25, "-i", plain, "-c", "copy", path)
    return path


@pytest.mark.parametrize(
    ("codec", "name"),
    [("libx264", "a.mp4"), ("libx265", "a.mp4"), ("prores_ks", "a.mov"), ("ffv1", "a.mkv")],
)
def test_captions_that_start_late_survive(tmp_path, take, models, codec, name):
    source = with_captions(take, tmp_path / "in.mp4")
    (file,) = agetool.age(
        source, tmp_path / name, OLD, encoding=Encoding(codec), models=models
    ).files
    is_in_picture = codec.startswith("libx")
    inputs = ("-f", "lavfi", "-i", f"movie={name}[out0+subcc]") if is_in_picture else ("-i", name)
    command = [get_ffmpeg_exe(), "-v", "error", *inputs, "-map", "0:s", "-f", "srt", "-"]
    text = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "HI" in text and "00:00:00,240 -->" in text
    assert len(file.notes) == (not is_in_picture) and len(packets(file.output, "video")[1]) == 20
