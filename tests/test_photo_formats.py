"""The photo stays the photo."""

import io
import json
import os
import struct
import zlib

import cv2
import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from clips import exiftool, needs_exiftool
from PIL import ExifTags, Image, ImageCms, ImageOps

import agetool
from agetool import Change
from agetool.media.photos.photo import Photo

Tag, OLD = ExifTags.Base, Change(to=80)
FACE, FAR = np.s_[150:240, 115:215], np.s_[:, 420:]
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-'
    b'syntax-ns#"><rdf:Description xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="4"/>'
    b"</rdf:RDF></x:xmpmeta>"
)


@pytest.fixture
def run(models):
    def aged(source):
        output = source.with_stem("aged")
        (file,) = agetool.age(source, output, OLD, models=models).files
        assert file.outcome == "edited"
        return output, file.notes

    return aged


def exif_with(orientation=1):
    exif = Image.Exif()
    exif[Tag.Artist], exif[Tag.Orientation] = "NASA", orientation
    return exif.tobytes()


def jpeg_of(rgb, **options):
    Image.fromarray(rgb).save(file := io.BytesIO(), "JPEG", **options)
    return file.getvalue()


def with_segment(jpeg, kind, body):
    return jpeg[:2] + struct.pack(">BBH", 255, kind, len(body) + 2) + body + jpeg[2:]


def is_edited_only_at_the_face(new, old):
    new, old = np.atleast_3d(new), np.atleast_3d(old)
    assert (new.dtype, new.shape) == (old.dtype, old.shape)
    return (new != old)[FACE].any(2).mean() > 0.2 and np.array_equal(new[FAR], old[FAR])


def deep(rgb):
    return rgb.astype("u2") * 256 + np.random.default_rng(0).integers(0, 256, rgb.shape, "u2")


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_a_16_bit_png_stays_so(tmp_path, portrait, run, channels):
    layers = deep(np.dstack([portrait, portrait[::-1, :, 0]]))
    pixels = layers[..., {1: [1], 2: [1, 3], 3: [0, 1, 2], 4: [0, 1, 2, 3]}[channels]].copy()
    (source := tmp_path / "in.png").write_bytes(imagecodecs.png_encode(pixels))
    new = np.atleast_3d(imagecodecs.png_decode(run(source)[0].read_bytes()))
    assert is_edited_only_at_the_face(new, pixels)
    assert channels % 2 or np.array_equal(new[..., -1], pixels[..., -1])


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [
        (".png", "P"),
        (".tif", "P"),
        (".bmp", "P"),
        (".bmp", "RGB"),
        (".bmp", "L"),
        (".webp", "RGBA"),
    ],
)
def test_modes_and_palettes_stay(tmp_path, portrait, run, suffix, mode):
    image = Image.fromarray(portrait)
    image = image.quantize() if mode == "P" else image.convert(mode)
    if mode == "RGBA":
        image.putalpha(Image.linear_gradient("L").resize(image.size))
    image.save(source := tmp_path / f"in{suffix}", lossless=True, exact=True, dpi=(300, 300))
    with Image.open(source) as old, Image.open(run(source)[0]) as new:
        assert (new.mode, new.getpalette(), new.info.get("dpi")) == (
            mode,
            old.getpalette(),
            old.info.get("dpi"),
        )
        assert is_edited_only_at_the_face(np.array(new), np.array(old))
        assert np.abs(np.array(new.convert("L"), int) - old.convert("L")).mean() < 10


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "lzw", "predictor": True, "rowsperstrip": 16},
        {"compression": "zlib", "tile": (64, 64), "byteorder": ">"},
        {"planarconfig": "separate", "bigtiff": True},
        {"compression": "packbits", "photometric": "separated"},
        {"photometric": "miniswhite"},
    ],
)
def test_a_16_bit_tiff_keeps_its_layout(tmp_path, portrait, run, options):
    pixels, options = deep(portrait), {"photometric": "rgb"} | options
    if options["photometric"] != "rgb":
        inks = np.dstack([~pixels, pixels[..., 0] // 9])
        pixels = inks if options["photometric"] == "separated" else inks[..., 1]
    axes = (2, 0, 1) if "planarconfig" in options else range(pixels.ndim)
    tifffile.imwrite(source := tmp_path / "in.tif", pixels.transpose(axes), **options)
    output, notes = run(source)
    with tifffile.TiffFile(source) as old, tifffile.TiffFile(output) as new:
        tags = [{t.name: repr(t.value) for t in file.pages.first.tags} for file in (old, new)]
        after = new.asarray().transpose(np.argsort(axes))
    changed = {name for name, _ in tags[0].items() ^ tags[1].items()}
    assert changed <= {
        "Software",
        "XMP",
        "StripOffsets",
        "StripByteCounts",
        "TileOffsets",
        "TileByteCounts",
    }
    assert is_edited_only_at_the_face(after, pixels) and not notes
    assert output.stat().st_size < 1.05 * source.stat().st_size


def test_every_page_is_edited_and_so_is_its_preview(tmp_path, portrait, wall, run):
    with tifffile.TiffWriter(source := tmp_path / "in.tif") as file:
        file.write(portrait, subifds=1)
        file.write(cv2.resize(portrait, (240, 180), interpolation=cv2.INTER_AREA), subfiletype=1)
        file.write(wall[..., 0] > 100)
        file.write(portrait, compression="jpeg")
    with tifffile.TiffFile(source) as old, tifffile.TiffFile(run(source)[0]) as new:
        (first, text, last), before = ([page.asarray() for page in f.pages] for f in (new, old))
        preview = new.pages.first.pages[0].asarray().astype(int)
    assert is_edited_only_at_the_face(first, before[0]) and np.array_equal(text, before[1])
    change = np.abs(last.astype(int) - before[2])
    assert change[FACE].mean() > 1.2 > change[FAR].mean()
    misfits = [
        np.abs(preview - cv2.resize(p, (240, 180), interpolation=cv2.INTER_AREA)).mean()
        for p in (first, portrait)
    ]
    assert misfits[0] < 0.7 * misfits[1]


@pytest.mark.parametrize(
    "options",
    [
        {"quality": 70, "subsampling": 1},
        {"quality": 97, "subsampling": 0, "progressive": True},
        {"keep_rgb": True, "subsampling": 0},
        {"mode": "CMYK"},
        {"mode": "L"},
    ],
)
def test_a_jpeg_keeps_its_tables(tmp_path, portrait, run, options):
    Image.fromarray(portrait).convert(options.get("mode", "RGB")).save(
        source := tmp_path / "in.jpg", **options
    )
    with Image.open(source) as old, Image.open(run(source)[0]) as new:
        assert (new.quantization, new.layer, new.mode) == (old.quantization, old.layer, old.mode)
        assert new.info.get("progressive") == old.info.get("progressive")
        change = np.abs(np.array(new, int) - old)
    assert change[FACE].mean() > 2 and change[FAR].mean() < 0.5


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".heic", ".avif"])
def test_heic_and_avif_stay_upright(tmp_path, portrait, run, suffix, orientation):
    turns = {2: np.fliplr, 3: lambda a: np.rot90(a, 2), 4: np.flipud, 5: lambda a: a.swapaxes(0, 1)}
    turns |= {
        1: np.copy,
        6: np.rot90,
        7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
        8: lambda a: np.rot90(a, -1),
    }
    stored, source = Image.fromarray(turns[orientation](portrait)), tmp_path / f"in{suffix}"
    options = {"exif": exif_with(orientation), "icc_profile": PROFILE, "xmp": XMP, "quality": 90}
    if suffix == ".heic":
        pillow_heif.from_bytes("RGB", stored.size, stored.tobytes()).save(
            source, **options, enc_params={"preset": "ultrafast"}
        )
        new = pillow_heif.open_heif(run(source)[0]).to_pillow()
        shown = np.array(new)
    else:
        stored.save(source, **options, speed=10)
        new = Image.open(run(source)[0])
        shown = np.array(ImageOps.exif_transpose(new))
    change = np.abs(shown.astype(int) - portrait)
    assert change[FACE].mean() > 2 * change[FAR].mean() and change[FAR].mean() < 3
    assert (new.info["icc_profile"], new.getexif()[Tag.Artist]) == (PROFILE, "NASA")
    assert new.info["xmp"].startswith(XMP.partition(b"</rdf:RDF>")[0])


def test_deep_heic_and_avif_stay_deep(tmp_path, portrait, run):
    rgba = np.dstack([deep(portrait), deep(portrait[::-1, :, 0])])
    (avif := tmp_path / "in.avif").write_bytes(
        imagecodecs.avif_encode(rgba >> 6, 90, speed=10, bitspersample=10)
    )
    change = np.abs(imagecodecs.avif_decode(run(avif)[0].read_bytes()).astype(int) - (rgba >> 6))
    assert change[FACE][..., :3].mean() > 12 > max(change[FAR].mean(), change[..., 3].mean())
    pillow_heif.from_bytes("RGB;16", (480, 360), deep(portrait).tobytes()).save(
        heic := tmp_path / "in.heic"
    )
    assert pillow_heif.open_heif(run(heic)[0]).info["bit_depth"] == 10


@needs_exiftool
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".heic", ".avif"])
def test_exiftool_finds_the_same_metadata(tmp_path, portrait, run, suffix):
    def tags(path):
        groups = "-EXIF:all", "-XMP:all", "-IPTC:all", "-ICC_Profile:all", "-JFIF:all", "-PNG:all"
        (found,) = json.loads(exiftool("-j", "-G", "-n", "-FileModifyDate", *groups, path))
        moved = (
            "SourceFile",
            "DigitalSourceType",
            "Software",
            "Comment",
            "StripOffsets",
            "StripByteCounts",
        )
        return {name: value for name, value in found.items() if not name.endswith(moved)}

    image, source = Image.fromarray(portrait), tmp_path / f"in{suffix}"
    image = pillow_heif.from_pillow(image) if suffix == ".heic" else image
    image.save(source, icc_profile=PROFILE, dpi=(600, 600), lossless=True)
    values = (
        "-Artist=NASA -GPSLatitude=28.5 -EXIF:DateTimeOriginal=1999:07:23T04:31:00 -XMP:Rating=4"
    )
    iptc = ["-IPTC:Keywords=crew"] * (suffix in (".jpg", ".png", ".tif"))
    exiftool("-overwrite_original", *values.split(), *iptc, source)
    os.utime(source, (10**9, 10**9))
    before = tags(source)
    assert {"EXIF:GPSLatitude", "XMP:Rating", "ICC_Profile:ProfileClass"} <= before.keys()
    assert tags(run(source)[0]) == before


@needs_exiftool
def test_a_thumbnail_does_not_keep_the_old_face(tmp_path, portrait, run):
    small = cv2.resize(portrait, (160, 120), interpolation=cv2.INTER_AREA)
    (tmp_path / "small.jpg").write_bytes(jpeg_of(small, quality=90))
    (source := tmp_path / "in.jpg").write_bytes(jpeg_of(portrait, quality=95))
    exiftool("-overwrite_original", f"-ThumbnailImage<={tmp_path / 'small.jpg'}", source)
    output, _ = run(source)
    thumbnail = np.array(Image.open(io.BytesIO(exiftool("-b", "-ThumbnailImage", output))), int)
    aged = cv2.resize(np.array(Image.open(output)), (160, 120), interpolation=cv2.INTER_AREA)
    assert (
        np.abs(thumbnail - aged)[15:80, 30:80].mean()
        < 0.6 * np.abs(thumbnail - small)[15:80, 30:80].mean()
    )


def test_a_gain_map_is_carried_and_a_motion_photos_video_is_reported(tmp_path, portrait, clip, run):
    gain = Image.fromarray(portrait[::4, ::4, 0])
    gain.encoderinfo = {"xmp": b'<a hdrgm:GainMapMax="2"/>'}
    Image.fromarray(portrait).save(file := io.BytesIO(), "MPO", save_all=True, append_images=[gain])
    data = file.getvalue()
    data = with_segment(data, 0xE1, b'http://ns.adobe.com/xap/1.0/\0<a GCamera:MotionPhoto="1"/>')
    data = with_segment(data, 0xEB, b"JP\0\0jumbc2pa")
    (source := tmp_path / "in.jpg").write_bytes(data + clip.read_bytes())
    output, notes = run(source)
    assert ["Content Credentials" in notes[0], "motion photo's video" in notes[1]] == [True] * 2
    assert b"ftyp" not in output.read_bytes() and b'MotionPhoto="0"' in output.read_bytes()
    with Image.open(source) as old, Image.open(output) as new:
        old.seek(1), new.seek(1)
        assert new.size == gain.size and new.tobytes() == old.tobytes()


def test_a_misnamed_photo_keeps_its_real_format(tmp_path, photo, run):
    output, notes = run(photo.rename(tmp_path / "in.JPG"))
    assert output.read_bytes().startswith(b"\x89PNG") and notes == [
        "It is PNG, whatever its name says."
    ]


def test_raw_under_another_name_is_not_read_as_its_thumbnail(tmp_path, portrait, cli):
    tifffile.imwrite(tmp_path / "raw.tif", portrait, extratags=[(50706, "B", 4, (1, 4, 0, 0))])
    cli("age", tmp_path / "raw.tif", "-o", tmp_path / "out.tif", "--to", 70).refused("camera RAW")


@pytest.mark.parametrize(("side", "is_taken"), [(15_000, True), (18_000, False)])
@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_the_pixel_limit_is_above_200_megapixels_and_needs_no_decoding(
    tmp_path, photo, portrait, side, is_taken, kind
):
    data = bytearray(photo.read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = zlib.crc32(data[12:29]).to_bytes(4)
    if kind == "JPEG":
        data = jpeg_of(portrait).replace(
            struct.pack(">HH", 360, 480), struct.pack(">HH", side, side), 1
        )
    photo.write_bytes(data)
    if is_taken:
        assert Photo(photo).pixels == side**2
    else:
        with pytest.raises(agetool.AgetoolError, match="over 300 megapixels"):
            Photo(photo)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".avif", ".bmp", ".heic"])
def test_each_format_can_be_made_from_another_and_is_refused_if_cut(
    tmp_path, photo, portrait, cli, suffix
):
    assert cli("age", photo, "-o", made := tmp_path / f"made{suffix}", "--to", 80).code == 0
    change = np.abs(Photo(made).frame_at(0).rgb(np.eye(3), (480, 360)).astype(int) - portrait)
    assert change[FACE].mean() > 3 > change[FAR].mean()
    os.truncate(made, made.stat().st_size * 2 // 3)
    cli("age", made, "-o", tmp_path / f"out{suffix}", "--to", 80).refused("damaged")


def test_a_format_that_would_lose_something_is_refused(tmp_path, portrait, cli):
    cv2.imwrite(str(tmp_path / "deep.png"), deep(portrait))
    cli("age", tmp_path / "deep.png", "-o", tmp_path / "out.jpg", "--to", 70).refused("over 8 bits")


def test_a_scan_on_its_side_and_a_crowd_are_found(tmp_path, portrait, models):
    crowd = np.full((3000, 4000, 3), 120, "u1")
    for n in range(6):
        size = (160, 120) if n else (200, 150)
        crowd[1000 : 1000 + size[1], 600 * n : 600 * n + size[0]] = cv2.resize(
            portrait, size, interpolation=cv2.INTER_AREA
        )
    for name, pixels, faces in (("side", np.rot90(portrait), 1), ("crowd", crowd, 6)):
        Image.fromarray(pixels).save(source := tmp_path / f"{name}.bmp")
        (file,) = agetool.age(source, tmp_path / f"aged-{name}.bmp", OLD, models=models).files
        assert len(file.people) == faces
