"""An edited photo says so, keeps no old face, and is read in the colours that its tags give."""

import base64
import io
import json

import cv2
import numpy as np
import pillow_heif
import pytest
import tifffile
from clips import exiftool, needs_exiftool
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, PngImagePlugin

import agetool
from agetool import Change
from agetool.media import xmp

OLD, FACE = Change(to=80), np.s_[150:240, 115:215]
EDITED = "http://cv.iptc.org/newscodes/digitalsourcetype/compositeWithTrainedAlgorithmicMedia"


@pytest.fixture
def run(tmp_path, models):
    def aged(source, name=None, **options):
        output = tmp_path / (name or f"aged{source.suffix}")
        return agetool.age(source, output, OLD, models=models, overwrite=True, **options).files[0]

    return aged


def jpeg_of(rgb, kind="JPEG", **options):
    Image.fromarray(rgb).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


@needs_exiftool
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".heic", ".avif", ".gif"])
def test_results_have_iptcs_digital_source_type(tmp_path, photo, run, suffix):
    made = run(photo, f"made{suffix}").output
    assert EDITED.encode() in exiftool("-XMP:DigitalSourceType", made) or suffix == ".gif"
    exiftool("-overwrite_original", "-XMP:DigitalSourceType=digitalCapture", "-XMP:Rating=4", made)
    agetool.age(made, again := tmp_path / f"again{suffix}", Change(by=5))
    (found,) = json.loads(exiftool("-j", "-a", "-G4", "-DigitalSourceType", "-Rating", again))
    assert sorted(map(str, found.values()))[1:] == ["4", EDITED]


@given(st.binary(max_size=40), st.integers(0, len(xmp.EMPTY)))
def test_marking_twice_is_marking_once(junk, place):
    marked = xmp.marked(xmp.EMPTY[:place] + junk + xmp.EMPTY[place:])
    assert xmp.marked(marked) == marked


def test_a_jpegs_second_picture_is_left_out(tmp_path, portrait, run):
    second = Image.fromarray(portrait[:, ::-1])
    (source := tmp_path / "in.jpg").write_bytes(
        jpeg_of(portrait, "MPO", save_all=True, append_images=[second])
    )
    file = run(source)
    assert source.read_bytes()[-400:] not in file.output.read_bytes()
    assert (
        Image.open(file.output).format == "JPEG" and "second picture was left out" in file.notes[0]
    )


def test_a_sidecars_thumbnail_is_left_out(tmp_path, portrait, wall, models):
    (tree := tmp_path / "in").mkdir()
    picture = base64.encodebytes(jpeg_of(portrait[::4, ::4])).replace(b"\n", b"&#xA;")
    body = b'<rdf:Description rdf:about="" xmp:Rating="4" xmpGImg:image="%b"/></rdf:RDF>' % picture
    text = xmp.EMPTY.replace(b"</rdf:RDF>", body)
    for name, pixels in (("face", portrait), ("wall", wall)):
        Image.fromarray(pixels).save(tree / f"{name}.jpg")
        (tree / f"{name}.xmp").write_bytes(text)
    face, _ = agetool.age(tree, tmp_path / "out", OLD, models=models).files
    edited = (tmp_path / "out/face.xmp").read_bytes()
    assert picture[200:260] not in edited and b'Rating="4"' in edited and EDITED.encode() in edited
    assert (
        "thumbnail in face.xmp" in face.notes[0]
        and (tmp_path / "out/wall.xmp").read_bytes() == text
    )


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_that_lacks_only_its_end_marker_is_whole(tmp_path, portrait, run, cli, options):
    data = jpeg_of(portrait, **options)
    (source := tmp_path / "in.jpg").write_bytes(data)
    whole = run(source).output.read_bytes()
    for missing in (1, 2):
        source.write_bytes(data[:-missing])
        assert run(source).output.read_bytes() == whole
    for cut in (
        data[:-300],
        data[: data.rfind(b"\xff\xd3") if options.keys() - {"progressive"} else 5000],
    ):
        source.write_bytes(cut)
        cli("age", source, "-o", tmp_path / "cut.jpg", "--to", 70).refused("cut short")


def test_a_pngs_colour_tags_are_read(tmp_path, portrait, run, cli):
    (chunks := PngImagePlugin.PngInfo()).add(b"cICP", bytes([9, 16, 0, 1]))
    dim = Image.fromarray((portrait * 0.45 + 20).astype("u1"))
    dim.save(tagged := tmp_path / "tagged.png", pnginfo=chunks)
    dim.save(plain := tmp_path / "plain.png")
    by_tag, untagged = (np.array(Image.open(run(path).output)) for path in (tagged, plain))
    by_name = np.array(Image.open(run(plain, colorspace="Rec.2100-PQ - Display").output))
    assert np.array_equal(by_tag, by_name) and not np.array_equal(by_tag, untagged)
    cli("age", tagged, "-o", tmp_path / "out.jpg", "--to", 70).refused("HDR colours")


@pytest.mark.parametrize("suffix", [".jpg", ".bmp"])
def test_a_heics_wide_colours_survive_another_format(tmp_path, portrait, run, suffix):
    pixels = portrait.copy()
    pixels[:64, -64:] = 184, 58, 50  # sRGB's 200, 40, 40, in Display P3
    tags = {"color_primaries": 12, "transfer_characteristics": 13, "matrix_coefficients": 6}
    image = pillow_heif.from_bytes("RGB", (480, 360), pixels.tobytes())
    image.save(source := tmp_path / "in.heic", quality=95, save_nclx_profile=True, **tags)
    shown = Image.open(run(source, f"out{suffix}").output)
    if suffix == ".jpg":
        profile = io.BytesIO(shown.info["icc_profile"])
        shown = ImageCms.profileToProfile(shown, profile, ImageCms.createProfile("sRGB"))
    assert np.abs(np.array(shown)[32, -32] - np.array([200, 40, 40])).max() <= 4


def test_a_tiffs_extra_sample_is_taken_for_what_it_is(tmp_path, portrait, run, aged, cli):
    alpha = cv2.resize(np.array([[120, 200, 0, 0]], "u1"), (480, 360))[..., None]
    stored = np.dstack([(portrait * (alpha / 255)).round().astype("u1"), alpha])
    tifffile.imwrite(source := tmp_path / "in.tif", stored, extrasamples=["assocalpha"])
    wanted, new = aged(portrait, to=80), tifffile.imread(run(source).output)
    assert (new[..., :3] <= alpha).all() and np.array_equal(new[:, 420:], stored[:, 420:])
    assert np.abs(new[..., :3] - wanted * (alpha / 255))[FACE].mean() < 2.5
    assert (
        np.abs(np.array(Image.open(run(source, "a.png").output))[..., :3] - wanted)[FACE].mean()
        < 3.5
    )
    tifffile.imwrite(source, np.dstack([portrait, alpha]), extrasamples=["unspecified"])
    assert np.array_equal(tifffile.imread(run(source).output), np.dstack([wanted, alpha]))
    cli("age", source, "-o", tmp_path / "b.png", "--to", 70).refused("an extra channel")


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_turned_print_gets_the_upright_result(portrait, senior, aged, turns):
    for pixels in (portrait, senior):
        upright = aged(pixels, to=100)
        turned = np.rot90(aged(np.rot90(pixels, turns), to=100), -turns)
        assert np.abs(turned - upright).mean() < 0.3 * np.abs(upright - pixels).mean()
