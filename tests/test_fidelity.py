"""Everything but the faces survives."""

from pathlib import Path

import av
import numpy as np
import pytest
from clips import comment, facts, ffmpeg, packets, read_clip, tags, write_clip
from PIL import Image

import agetool
from agetool import AgetoolError, Change, Encoding

OLD = Change(to=75)
CLIPS = Path(__file__).parents[2] / "shared/media/clips"
X265 = "-c:v libx265 -x265-params log-level=none"
PQ = "-pix_fmt yuv420p10le -vf setparams=color_primaries=9:color_trc=16:colorspace=9"
MASTERING = "master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
STAMPED = "-timecode 10:00:00:05 -metadata:s:v reel_name=A001"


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
        ("baseline.mp4", "-profile:v baseline -timecode 01:00:00:00"),
        ("film.mov", "-vf setpts=N*1001/24000/TB -r 24000/1001 -profile:v main"),
        ("drop.mov", "-vf setpts=N*1001/30000/TB -r 30000/1001 -timecode 00:09:59;28"),
        ("twelve.mkv", f"{X265} -pix_fmt yuv444p12le"),
        ("hdr.mkv", f"{X265}:{MASTERING}:max-cll=1000,400 {PQ}"),
        ("av1.mp4", "-c:v libaom-av1 -cpu-used 8 -crf 20 -pix_fmt yuv420p10le"),
        ("av1.webm", "-c:v libaom-av1 -cpu-used 8 -crf 20"),
        ("odd.webm", "-vf scale=479:359 -c:v libvpx-vp9 -pix_fmt yuv444p12le -crf 15"),
        ("hdr.webm", f"-c:v libvpx-vp9 -crf 15 {PQ}"),
        ("full.av1.mkv", "-c:v libaom-av1 -cpu-used 8 -crf 20 -pix_fmt yuv444p12le"),
        ("full.av1.mp4", "-c:v libaom-av1 -cpu-used 8 -crf 20 -pix_fmt yuv422p10le"),
        ("rgb.mkv", "-c:v libx264rgb -crf 12"),
        ("top.mp4", "-vf setfield=tff -flags +ildct"),
        ("bottom.mov", "-vf setfield=bff -flags +ildct -c:v prores_ks -profile:v 2"),
        ("bottom.mkv", "-vf setfield=bff -c:v ffv1"),
        ("proxy.mov", f"-c:v prores_ks -profile:v 0 {STAMPED}"),
        ("prores.mkv", "-c:v prores_ks -profile:v 1"),
        ("dnxhr.mov", f"-c:v dnxhd -profile:v dnxhr_444 -pix_fmt yuv444p10le {STAMPED}"),
        ("dnxhr.mxf", f"-c:v dnxhd -profile:v dnxhr_hqx -pix_fmt yuv422p10le {STAMPED}"),
        ("prores.mxf", f"-c:v prores_ks -profile:v 3 {STAMPED}"),
        ("h264.mxf", "-pix_fmt yuv422p10le -g 1"),
        (
            "xdcam.mxf",
            "-c:v mpeg2video -pix_fmt yuv422p -q:v 2 -bf 2 -vf setfield=tff -flags +ildct",
        ),
    ],
)
def test_the_format_survives(tmp_path, clip, models, name, options):
    source, output = tmp_path / name, tmp_path / f"aged-{name}"
    ffmpeg("-i", clip, *options.split(), source)
    (file,) = agetool.age(source, output, OLD, models=models).files
    assert file.frames_edited == 6 and not file.notes
    assert facts(output) == facts(source)
    change = np.abs(read_clip(output) - read_clip(source))
    assert change.mean() > 1 and change[:, :, -30:].mean() < 2


@pytest.mark.parametrize(
    ("name", "width", "pixels", "rate", "first"),
    [
        ("a.mxf", 1920, "yuv422p", "120M", "tff"),
        ("a.mov", 1920, "yuv422p10le", "185M", "bff"),
        ("a.mov", 1440, "yuv422p", "120M", "tff"),
    ],
)
def test_interlaced_dnxhd_keeps_its_fields(
    tmp_path, clip, models, name, width, pixels, rate, first
):
    options = f"-vf pad={width}:1080,setfield={first} -flags +ildct -pix_fmt {pixels} -b:v {rate}"
    ffmpeg("-i", clip, "-frames:v", 2, "-c:v", "dnxhd", *options.split(), source := tmp_path / name)
    (file,) = agetool.age(source, tmp_path / f"aged-{name}", OLD, models=models).files
    assert file.frames_edited == 2 and not file.notes
    assert facts(file.output) == facts(source) and facts(source)["fields"][1]
    assert np.abs(read_clip(file.output) - read_clip(source))[:, :360, 420:480].mean() < 2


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


def test_a_flip_survives(tmp_path, clip, models):
    ffmpeg("-i", clip, "-vf", "vflip", tmp_path / "flipped.mp4")
    ffmpeg(
        "-display_vflip",
        "-i",
        tmp_path / "flipped.mp4",
        "-c",
        "copy",
        source := tmp_path / "in.mov",
    )
    (file,) = agetool.age(source, tmp_path / "out.mov", OLD, models=models).files
    assert file.frames_edited == 6 and facts(file.output) == facts(source)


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


@pytest.mark.parametrize("suffix", [".mkv", ".mov"])
def test_sound_stays_in_step_with_a_late_picture(tmp_path, clip, models, suffix):
    late = ["-itsoffset", 0.2, "-i", clip, "-f", "lavfi", "-i", "sine=d=0.5", "-c:v", "copy"]
    ffmpeg(*late, "-c:a", "aac", source := tmp_path / f"late{suffix}")
    agetool.age(source, output := tmp_path / f"out{suffix}", OLD, models=models)
    assert facts(output) == facts(source) and facts(source)["times"][0] > 0.15
    assert packets(output, "audio") == packets(source, "audio")


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_cover_art_and_several_sound_tracks_survive(tmp_path, clip, wall, models, suffix):
    Image.fromarray(wall).save(cover := tmp_path / "cover.jpg")
    sounds = ["-f", "lavfi", "-i", "sine=d=0.3", "-f", "lavfi", "-i", "sine=880:d=0.3"]
    options = ["-map", 0, "-map", 1, "-map", 2, "-c:v", "copy", "-c:a:0", "aac", "-c:a:1", "ac3"]
    options += ["-disposition:a:1", "comment"]
    if suffix == ".mp4":
        sounds += ["-i", cover]
        options += ["-map", 3, "-disposition:v:1", "attached_pic"]
    else:
        options += ["-attach", cover, "-metadata:s:t", "mimetype=image/jpeg"]
    ffmpeg("-i", clip, *sounds, *options, source := tmp_path / f"film{suffix}")
    (file,) = agetool.age(source, tmp_path / f"out{suffix}", OLD, models=models).files
    assert facts(file.output) == facts(source) and not file.notes

    def contents(path):
        with av.open(path) as container:
            found = [
                (p.stream_index, bytes(p)) for p in container.demux() if p.stream_index and p.size
            ]
        return sorted(found, key=lambda packet: packet[0])

    assert contents(file.output) == contents(source)
    assert contents(source)[-1][1] == cover.read_bytes()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("prores.mov", "-c:v prores_ks -profile:v 4 -pix_fmt yuva444p10le"),
        ("ffv1.mkv", "-c:v ffv1 -pix_fmt yuva420p"),
        ("vp9.webm", "-c:v libvpx-vp9 -pix_fmt yuva420p -lossless 1"),
    ],
)
def test_alpha_survives(tmp_path, clip, models, name, options):
    def alpha(path):
        decoder = ["-c:v", "libvpx-vp9"] * name.endswith("webm")
        ffmpeg(
            *decoder,
            "-i",
            path,
            "-vf",
            "format=yuva444p,alphaextract",
            "-c:v",
            "ffv1",
            tmp_path / "a.mkv",
        )
        return read_clip(tmp_path / "a.mkv")

    ramp = "format=yuva444p,geq=lum='p(X,Y)':a='X/2'"
    ffmpeg("-i", clip, "-vf", ramp, *options.split(), source := tmp_path / name)
    agetool.age(source, output := tmp_path / f"aged-{name}", OLD, models=models)
    assert facts(output) == facts(source)
    assert alpha(source).std() > 50 and np.abs(alpha(output) - alpha(source)).mean() < 0.5


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("same.mp4", Encoding()),
        ("lossless.mkv", Encoding(lossless=True)),
        ("prores.mov", Encoding("prores_ks")),
        ("h264.mp4", Encoding("libx264")),
        ("av1.mkv", Encoding("libsvtav1")),
    ],
)
def test_hdr_metadata_survives_a_change_of_codec(tmp_path, clip, models, name, encoding):
    def levels(path):
        (display, light) = (
            facts(path)["side_data"][0][kind]
            for kind in ("MASTERING_DISPLAY_METADATA", "CONTENT_LIGHT_LEVEL")
        )
        ratios = np.frombuffer(display, np.int32)
        return [*(ratios[::2] / ratios[1::2]), *np.frombuffer(light, np.int32)]

    options = f"{X265}:{MASTERING}:max-cll=900,300 {PQ}".split()
    ffmpeg("-i", clip, *options, source := tmp_path / "hdr.mp4")
    (file,) = agetool.age(source, tmp_path / name, OLD, encoding=encoding, models=models).files
    assert levels(file.output) == pytest.approx(levels(source), abs=1e-3)
    assert facts(file.output)["colour"] == facts(source)["colour"]
    assert not file.notes


@pytest.mark.skipif(not CLIPS.exists(), reason="the phones' clips are not at hand")
@pytest.mark.parametrize("name", ["hdr10_pq_noface.mp4", "hlg_dolby_10bit_rot90_noface.mov"])
def test_dynamic_hdr_and_makers_tags_survive(tmp_path, models, name):
    fast = Encoding(preset="ultrafast")
    (file,) = agetool.age(CLIPS / name, tmp_path / name, OLD, encoding=fast, models=models).files
    before, after = facts(CLIPS / name), facts(file.output)
    assert after == before and not file.people
    assert all("cannot carry data stream" in note for note in file.notes)
    assert before["side_data"][0].keys() & {"DOVI_RPU_BUFFER", "DYNAMIC_HDR_PLUS"}
    with av.open(CLIPS / name) as source, av.open(file.output) as output:
        assert all(tags(output)[k] == v for k, v in tags(source).items() if "." in k)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("prores.mov", "-c:v prores_ks -profile:v 2"),
        ("dnxhr.mxf", "-c:v dnxhd -profile:v dnxhr_sq -pix_fmt yuv422p"),
        ("ffv1.mkv", "-c:v ffv1 -level 3 -g 1 -slices 16 -context 1 -coder 1"),
    ],
)
def test_unedited_frames_are_copied(tmp_path, portrait, wall, models, name, options):
    plain = write_clip(tmp_path / "plain.mp4", [wall] * 2 + [portrait] * 3 + [wall] * 2)
    ffmpeg("-i", plain, *options.split(), source := tmp_path / name)
    agetool.age(source, output := tmp_path / f"aged-{name}", OLD, models=models)
    pairs = zip(packets(output, "video")[1], packets(source, "video")[1], strict=True)
    assert [new == old for new, old in pairs] == [True] * 2 + [False] * 3 + [True] * 2
    change = np.abs(read_clip(output) - read_clip(source)).mean((1, 2, 3))
    assert not change[[0, 1, 5, 6]].any() and 1 < change[2:5].min() < 10


def test_what_mxf_cannot_hold_is_converted_or_refused(tmp_path, film, portrait, models):
    ffmpeg("-i", film, "-sn", "-c:v", "libvpx-vp9", "-c:a", "copy", source := tmp_path / "vp9.mkv")
    (file,) = agetool.age(source, tmp_path / "out.mxf", OLD, models=models).files
    assert file.notes[:2] == [
        "The video was converted from vp9 to dnxhd.",
        "Audio stream 1 was converted to pcm_s24le at 48 kHz.",
    ]
    assert "the chapters" in file.notes[2] and len(read_clip(file.output)) == 6
    uneven = write_clip(tmp_path / "uneven.mp4", [portrait] * 4, [0, 40, 200, 220])
    with pytest.raises(AgetoolError, match="variable frame rate"):
        agetool.age(uneven, tmp_path / "uneven.mxf", OLD, models=models)
