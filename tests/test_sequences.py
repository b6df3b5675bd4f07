"""Numbered sequences keep their depth, numbering, headers and other channels."""

import re

import cv2
import numpy as np
import OpenEXR
import OpenImageIO as oiio
import pytest
import tifffile
from clips import facts, ffmpeg, moved, read_clip

import agetool
from agetool import Change
from agetool.media.sequences.dpx import Dpx

OLD = Change(to=75)
FAR = np.s_[:, 420:]


def write(path, pixels, kind, **header):
    spec = oiio.ImageSpec(pixels.shape[1], pixels.shape[0], pixels.shape[2], kind)
    for name, value in header.items():
        spec[name.replace("__", ":")] = value
    file = oiio.ImageOutput.create(str(path))
    assert file.open(str(path), spec) and file.write_image(pixels) and file.close()


def read(path):
    settings = oiio.ImageSpec()
    settings["oiio:UnassociatedAlpha"] = 1
    file = oiio.ImageInput.open(str(path), settings)
    return {a.name: a.value for a in file.spec().extra_attribs}, file.read_image(oiio.UNKNOWN)


@pytest.fixture
def plates(tmp_path, portrait, wall):
    """Frames 998 and 999 show the portrait, and 1000 a wall."""

    def make(suffix, kind="uint16", alpha=False, **header):
        for number, rgb in zip((998, 999, 1000), (portrait, moved(portrait, 3), wall), strict=True):
            pixels = rgb / 255 + np.random.default_rng(number).uniform(0, 0.003, rgb.shape)
            pixels = np.dstack([pixels, wall[..., :1] / 255] if alpha else [pixels])
            write(tmp_path / f"plate.{number:04}{suffix}", pixels.astype("f4"), kind, **header)
        return tmp_path / f"plate.####{suffix}"

    return make


@pytest.mark.parametrize(
    ("suffix", "kind", "alpha", "header"),
    [
        (".png", "uint16", True, {"Artist": "Unit B", "oiio__UnassociatedAlpha": 1}),
        (".png", "uint8", False, {}),
        (".tif", "uint16", True, {"compression": "lzw", "Artist": "Unit B"}),
        (".tif", "uint16", True, {"oiio__UnassociatedAlpha": 1}),
        (".dpx", "uint16", False, {"oiio__BitsPerSample": 10, "dpx__TimeCode": "01:00:00:04"}),
        (".dpx", "uint16", False, {"oiio__BitsPerSample": 12, "oiio__Endian": "big"}),
    ],
)
def test_a_sequence_keeps_all_but_the_face(tmp_path, plates, models, suffix, kind, alpha, header):
    pattern = plates(suffix, kind, alpha, **header)
    (file,) = agetool.age(pattern, tmp_path / f"out/aged_%05d{suffix}", OLD, models=models).files
    outputs = sorted((tmp_path / "out").iterdir())
    assert [path.name for path in outputs] == [
        f"aged_0{n}{suffix}" for n in ("0998", "0999", "1000")
    ]
    assert (file.frames, file.frames_edited, file.notes) == (3, 2, [])
    assert outputs[2].read_bytes() == (tmp_path / f"plate.1000{suffix}").read_bytes()
    (old_header, old), (new_header, new) = read(tmp_path / f"plate.0998{suffix}"), read(outputs[0])
    changed = {key for key in old_header | new_header if old_header.get(key) != new_header.get(key)}
    assert [
        key for key in changed if not re.search("agetool|WithTrained", str(new_header[key]))
    ] == []
    assert len(changed) >= 1 and new.dtype == old.dtype
    assert np.array_equal(new[FAR], old[FAR]) and np.array_equal(new[..., 3:], old[..., 3:])
    assert np.abs(new.astype(float) - old)[150:240, 115:215].mean() > 0.01 * np.iinfo(old.dtype).max


@pytest.mark.parametrize("pixels", ["gbrp10le", "rgb48be", "gbrp12le", "rgb24"])
def test_a_dpx_header_is_kept_byte_for_byte(tmp_path, clip, models, pixels):
    ffmpeg("-i", clip, "-frames:v", 2, "-pix_fmt", pixels, tmp_path / "in%d.dpx")
    agetool.age(tmp_path / "in%d.dpx", tmp_path / "out%d.dpx", OLD, models=models)
    old, new = ((tmp_path / name).read_bytes() for name in ("in1.dpx", "out1.dpx"))
    assert len(old) == len(new) and old[:160] + old[260:1664] == new[:160] + new[260:1664]
    change = np.abs(read_clip(tmp_path / "out1.dpx") - read_clip(tmp_path / "in1.dpx"))[0]
    assert change.mean() > 1 and not change[FAR].any()


def test_exr_keeps_its_floats_channels_and_parts(tmp_path, portrait, models):
    rng = np.random.default_rng(0)
    linear = ((portrait / 255) ** 2.2).astype("f2")
    linear[200:203, 200:203] = 40  # a highlight on the cheek
    linear[5, 5], linear[6, 5], linear[7, 5] = np.inf, np.nan, -0.25
    channels = {name: linear[..., n].copy() for n, name in enumerate("RGB")}
    channels |= {"Z": rng.random((360, 480), "f4"), "id": rng.integers(0, 2**32, (360, 480), "u4")}
    corners = np.array([[-20, -10], [459, 349], [0, 0], [439, 339]], "i4")
    header = {
        "owner": "Unit B",
        "dataWindow": tuple(corners[:2]),
        "displayWindow": tuple(corners[2:]),
    }
    parts = [
        OpenEXR.Part(dict(header), channels, "beauty"),
        OpenEXR.Part(dict(header), {"A": linear[..., 0].copy()}, "holdout"),
    ]
    OpenEXR.File(parts).write(str(tmp_path / "in.1.exr"))
    paths = {"matte": tmp_path / "matte.#.exr", "compare": tmp_path / "both.mp4"}
    agetool.age(tmp_path / "in.#.exr", tmp_path / "out.#.exr", OLD, models=models, **paths)
    old, new = (OpenEXR.File(str(tmp_path / f"{n}.1.exr"), True) for n in ("in", "out"))
    assert [part.name() for part in new.parts] == ["beauty", "holdout"]
    assert new.header().pop("agetool") and new.header().pop("DigitalSourceType")
    assert repr(new.header()) == repr(old.header())
    for part, name in ((0, "Z"), (0, "id"), (1, "A")):
        assert (
            new.channels(part)[name].pixels.tobytes() == old.channels(part)[name].pixels.tobytes()
        )
    red, was = new.channels()["R"].pixels, old.channels()["R"].pixels
    assert red.dtype == "f2" and red[199:204, 199:204].max() > 20
    assert red[:10, :10].tobytes() == was[:10, :10].tobytes() and np.isnan(red).sum() == 1
    assert np.abs(red[150:190, 115:195] - was[150:190, 115:195]).mean() > 0.01
    matte = read(tmp_path / "matte.1.exr")[1]
    assert matte.shape == (340, 440, 1) and matte[205, 120] == 1 and not matte[:, 400:].any()
    assert facts(tmp_path / "both.mp4")["size"] == (880, 340)


def test_gaps_and_damaged_files_are_reported(tmp_path, plates, cli):
    pattern = plates(".png", "uint8")
    whole = (tmp_path / "plate.0999.png").read_bytes()
    (tmp_path / "plate.1004.png").write_bytes(whole[:5000])
    (tmp_path / "plate.1006.png").write_bytes(whole)
    result = cli("age", pattern, "-o", tmp_path / "aged", "--to", 75, "--quiet")
    assert result.code == 0 and "frames 1001-1003, 1005 are missing" in result.err
    assert "Damaged in" in result.err and "00:00:41:20 to 00:00:41:22" in result.err
    assert [int(path.name[6:10]) for path in sorted((tmp_path / "aged").iterdir())] == [
        998,
        999,
        1000,
        1004,
        1006,
    ]


def test_a_part_is_named_by_its_frames(tmp_path, plates, cli):
    command = "age", plates(".png", "uint8"), "-o", tmp_path / "aged", "--to", 75
    cli(*command, "--start", 999, "--quiet").refused("Write 999f or 999s")
    assert cli(*command, "--start", "999f", "--end", "999f").code == 0
    (path,) = (tmp_path / "aged").iterdir()
    assert path.name == "plate.0999.png" and cv2.imread(str(path)).shape == (360, 480, 3)


def test_sequences_that_cannot_be_written(tmp_path, plates, cli):
    pattern, rest = plates(".png", "uint8"), ("--to", 75, "--quiet")
    cli("age", pattern, "-o", tmp_path / "plate.%04d.png", *rest, "--overwrite").refused(
        "the input"
    )
    cli("age", pattern, "-o", tmp_path / "o.#.dpx", *rest, "--crf", 9).refused("no codec")
    cli("age", tmp_path / "none.##.exr", "-o", tmp_path / "o", *rest).refused("No file matches")
    (tmp_path / "out.0999.png").write_text("precious")
    cli("age", pattern, "-o", tmp_path / "out.####.png", *rest).refused("out.0999.png exists")


@pytest.mark.parametrize("pixels", ["abgr", "rgba", "gray", "gray16le", "rgb24", "gbrp12be"])
def test_a_dpx_of_odd_width_keeps_its_layout(tmp_path, clip, models, pixels):
    ffmpeg(
        "-i",
        clip,
        "-frames:v",
        1,
        "-vf",
        "scale=479:360",
        "-pix_fmt",
        pixels,
        tmp_path / "in%d.dpx",
    )
    if pixels == "rgb24":  # as programs that do not pad their rows write it
        data = (tmp_path / "in1.dpx").read_bytes()
        rows = np.frombuffer(data, "u1", offset=1664).reshape(360, -1)[:, : 479 * 3]
        (tmp_path / "in1.dpx").write_bytes(data[:1664] + rows.tobytes())
    agetool.age(tmp_path / "in%d.dpx", tmp_path / "out%d.dpx", OLD, models=models)
    old, new = ((tmp_path / name).read_bytes() for name in ("in1.dpx", "out1.dpx"))
    assert len(old) == len(new) and old[260:1664] == new[260:1664]
    change = np.abs(read_clip(tmp_path / "out1.dpx") - read_clip(tmp_path / "in1.dpx"))[0]
    assert 2 < change[150:240, 115:215].mean() < 25 and not change[FAR].any()


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("packing", ["Packed", "Filled, method A", "Filled, method B"])
@pytest.mark.parametrize("bits", [10, 12])
def test_dpx_samples_are_read_as_openimageio_reads_them(tmp_path, bits, packing, channels):
    noise = np.random.default_rng(0).random((7, 48, channels), "f4")
    header = {"oiio__BitsPerSample": bits, "dpx__Packing": packing, "dpx__TimeCode": "01:02:03:04"}
    write(path := tmp_path / "a.dpx", noise, "uint16", dpx__FrameRate=25.0, **header)
    file = Dpx(path)
    samples = np.dstack([plane.samples for plane in file.picture.planes])
    assert np.array_equal(samples, read(path)[1][..., :3] >> 16 - bits)
    assert (file.header.rate, file.header.timecode) == (25, "01:02:03:04")
    file.save(tmp_path / "b.dpx")
    assert (tmp_path / "b.dpx").read_bytes()[260:] == path.read_bytes()[260:]


def test_a_ycbcr_dpx_stays_so(tmp_path, clip, models):
    # FFmpeg reads YCbCr only from a big-endian file.
    ffmpeg("-i", clip, "-frames:v", 1, "-pix_fmt", "rgb48be", source := tmp_path / "in1.dpx")
    ffmpeg(
        "-i", clip, "-frames:v", 1, "-pix_fmt", "uyvy422", "-f", "rawvideo", raw := tmp_path / "raw"
    )
    header = bytearray(source.read_bytes()[:1664])
    header[800], header[802], header[803] = 100, 7, 8
    source.write_bytes(header + raw.read_bytes())
    agetool.age(tmp_path / "in%d.dpx", tmp_path / "out%d.dpx", OLD, models=models)
    assert (tmp_path / "out1.dpx").read_bytes()[260:1664] == header[260:]
    change = np.abs(read_clip(tmp_path / "out1.dpx") - read_clip(source))[0]
    assert 2 < change[150:240, 115:215].mean() < 25 and not change[FAR].any()


@pytest.mark.parametrize("kind", ["half", "float", "separated", "miniswhite"])
def test_a_tiff_frame_keeps_its_kind_of_samples(tmp_path, portrait, models, kind):
    pixels = {
        "half": ((portrait / 255) ** 2.2).astype("f2"),
        "float": ((portrait / 255) ** 2.2).astype("f4"),
        "separated": np.dstack([~portrait, portrait[..., 0] // 9]),
        "miniswhite": ~portrait[..., 1],
    }[kind]
    photometric = "rgb" if pixels.dtype.kind == "f" else kind
    tifffile.imwrite(tmp_path / "in1.tif", pixels, photometric=photometric, compression="zlib")
    agetool.age(tmp_path / "in#.tif", tmp_path / "out#.tif", OLD, models=models)
    with tifffile.TiffFile(tmp_path / "out1.tif") as file:
        new, page = file.asarray(), file.pages.first
        assert (page.photometric.name.lower(), new.dtype) == (photometric, pixels.dtype)
    assert np.array_equal(new[FAR], pixels[FAR]) and (new != pixels)[150:240, 115:215].mean() > 0.3


def test_frames_that_could_not_keep_their_format_are_refused(tmp_path, clip, portrait, cli):
    ffmpeg("-i", clip, "-frames:v", 1, tmp_path / "ycc%d.tif")
    rest = "-o", tmp_path / "out", "--to", 70
    cli("age", tmp_path / "ycc%d.tif", *rest).refused("YCBCR samples. Save it as")
    views = {f"{view}{c}": portrait[..., 0].astype("f2") for view in ("", "left.") for c in "RGB"}
    OpenEXR.File({"multiView": ["right", "left"]}, views).write(str(tmp_path / "two1.exr"))
    cli("age", tmp_path / "two#.exr", *rest).refused("other views would keep the old face")


def test_an_exrs_interop_id_and_latin_1_text_are_read(tmp_path, portrait, models, cli):
    linear = ((portrait / 255) ** 2.2).astype("f2")
    for name, header in {
        "tagged": {"colorInteropID": "lin_ap0_scene", "owner": "Zo?"},
        "plain": {},
        "odd": {"colorInteropID": "studio:secret"},
    }.items():
        OpenEXR.File(header, {"RGB": linear}).write(str(path := tmp_path / f"{name}1.exr"))
        path.write_bytes(
            path.read_bytes().replace(b"Zo?", "Zoë".encode("latin-1"), "owner" in header)
        )

    def aged(name, **options):
        agetool.age(
            tmp_path / f"{name}#.exr",
            tmp_path / "o#.exr",
            OLD,
            models=models,
            overwrite=True,
            **options,
        )
        return (
            read(tmp_path / "o1.exr")[1]
            if name == "plain"
            else oiio.ImageBuf(str(tmp_path / "o1.exr")).get_pixels()
        )

    untagged, named, tagged = aged("plain"), aged("plain", colorspace="ACES2065-1"), aged("tagged")
    assert np.allclose(tagged, named, atol=1e-3) and not np.allclose(tagged, untagged, atol=1e-2)
    assert b"Zo\xeb" in (tmp_path / "o1.exr").read_bytes()
    cli("age", tmp_path / "odd#.exr", "-o", tmp_path / "x", "--to", 70).refused("--colorspace")


def test_an_exr_layer_that_repeats_the_picture_is_edited_too(tmp_path, portrait, wall, models):
    linear = (portrait / 255) ** 2.2
    rows, columns = np.mgrid[:360, :480] / 480
    layers = {"": linear, "graded.": linear * (0.6, 0.5, 0.3), "plate.": wall / 255}
    layers |= {"st.": np.dstack([columns, rows, 0 * rows]), "empty.": 0 * linear}
    channels = {
        stem + letter: pixels[..., n].astype("f2")
        for stem, pixels in layers.items()
        for n, letter in enumerate("RGB")
    }
    OpenEXR.File({}, dict(channels)).write(str(tmp_path / "in1.exr"))
    (file,) = agetool.age(tmp_path / "in#.exr", tmp_path / "out#.exr", OLD, models=models).files
    new = OpenEXR.File(str(tmp_path / "out1.exr"), separate_channels=True).channels()
    changed = {name for name, old in channels.items() if (new[name].pixels != old).any()}
    assert changed == {*"RGB", "graded.R", "graded.G", "graded.B"} and "plate" in file.notes[0]
    wanted = 0.5 * new["G"].pixels.astype("f4")
    errors = [np.abs(g - wanted).mean() for g in (new["graded.G"].pixels, channels["graded.G"])]
    assert errors[0] < 0.2 * errors[1]
