import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms, ImageOps

import agetool
from agetool import Change

Tag = ExifTags.Base


@pytest.mark.parametrize(
    ("orientation", "suffix"), [*((n, "png") for n in range(2, 9)), (6, "tiff")]
)
def test_every_orientation_is_read_upright(tmp_path, portrait, models, aged, orientation, suffix):
    exif = Image.Exif()
    exif[Tag.Orientation] = {6: 8, 8: 6}.get(orientation, orientation)  # its inverse
    upright = Image.fromarray(portrait)
    upright.info["exif"] = exif.tobytes()
    exif[Tag.Orientation] = orientation
    Image.fromarray(np.array(ImageOps.exif_transpose(upright))).save(
        tmp_path / f"in.{suffix}", exif=exif
    )
    agetool.age(tmp_path / f"in.{suffix}", tmp_path / f"out.{suffix}", Change(to=75), models=models)
    shown = np.array(ImageOps.exif_transpose(Image.open(tmp_path / f"out.{suffix}")))
    expected = aged(portrait, to=75)
    assert np.abs(shown - expected).mean() < 0.25 * np.abs(expected - portrait).mean()


@pytest.mark.parametrize("suffix", [".JPG", ".png", ".tiff", ".webp"])
def test_metadata_survives_and_names_agetool(tmp_path, portrait, models, suffix):
    profile, exif = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), Image.Exif()
    exif[Tag.Artist], exif[Tag.Software] = "NASA", "Scanner"
    exif.get_ifd(ExifTags.IFD.Exif)[Tag.DateTimeOriginal] = "1999:07:23 04:31:00"
    source, output = tmp_path / f"in{suffix}", tmp_path / f"out{suffix}"
    quality = {"quality": 83} if suffix == ".JPG" else {}
    Image.fromarray(portrait).save(source, exif=exif.tobytes(), icc_profile=profile, **quality)
    agetool.age(source, output, Change(by=30), models=models)
    with Image.open(source) as before, Image.open(output) as after:
        assert after.info["icc_profile"] == profile
        assert after.getexif()[Tag.Artist] == "NASA"
        assert after.getexif()[Tag.Software] == "Scanner; Faces altered by agetool"
        assert after.getexif().get_ifd(ExifTags.IFD.Exif)[Tag.DateTimeOriginal].startswith("1999")
        assert getattr(after, "quantization", None) == getattr(before, "quantization", None)


@pytest.mark.parametrize("mode", ["RGBA", "L", "LA", "CMYK", "I;16"])
def test_modes_survive_and_far_pixels_are_identical(tmp_path, portrait, models, mode):
    image = Image.fromarray(portrait).convert("L" if mode == "I;16" else mode)
    if mode == "I;16":
        image = Image.fromarray(np.array(image).astype(np.uint16) * 256 + 7)
    elif mode.endswith("A"):
        image.putalpha(Image.linear_gradient("L").resize(image.size))
    image.save(tmp_path / "in.tiff")
    agetool.age(tmp_path / "in.tiff", tmp_path / "out.tiff", Change(to=75), models=models)
    with Image.open(tmp_path / "out.tiff") as after:
        assert after.mode == mode
        changed = np.array(after) != np.array(image)
    assert changed[150:240, 115:215].mean() > 0.3
    assert not changed[:, 400:].any()
    assert not (mode.endswith("A") and changed[..., -1].any())


def test_every_face_is_edited_whatever_the_batch_size(tmp_path, portrait):
    Image.fromarray(np.hstack([portrait, portrait[:, ::-1], portrait])).save(tmp_path / "in.png")
    results = []
    for size in (1, 2):
        models, output = agetool.Models(batch_size=size), tmp_path / f"{size}.png"
        (file,) = agetool.age(tmp_path / "in.png", output, Change(to=70), models=models).files
        assert [person.edited for person in file.people] == [True] * 3
        results.append(np.array(Image.open(output), int))
    assert np.abs(results[0] - results[1]).mean() < 0.01
