"""What happens to hair, and the parser's view of the head."""

from functools import partial

import cv2
import numpy as np
import pytest
from PIL import Image

import agetool
from agetool.faces.magnify import MAGNIFICATIONS, WIDE_TO_HEAD, HeadCrops
from agetool.imaging.geometry import grid, shift, transform, warp
from agetool.networks.specs import HEAD, WIDE

HAIR = np.s_[45:85, 130:210]


def colour_of(pixels):
    return np.ptp(pixels[HAIR], axis=2).mean()


def with_flat_dark_hair(aged, portrait):
    """Darken the scalp's hair, and take most of its contrast away."""
    changed = (np.abs(aged(portrait, by=0, hair=1) - portrait).max(2) > 8).astype("f4")
    changed[125:250, 110:220] = 0
    alpha = cv2.GaussianBlur(changed, (0, 0), 2)[..., None]
    return (portrait + alpha * (0.1 * portrait + (34, 26, 20) - portrait)).astype("u1")


def test_hair_greys_as_asked(aged, portrait):
    colour = {h: colour_of(aged(portrait, to=75, hair=h)) for h in ("keep", 0.4, "auto")}
    assert colour["keep"] == pytest.approx(colour_of(portrait), rel=0.03)
    assert colour["auto"] < 0.7 * colour[0.4] and colour[0.4] < 0.8 * colour["keep"]


def test_greying_keeps_the_strands_and_the_surroundings(aged, portrait):
    result = aged(portrait, by=0, hair=1)
    before, after = (cv2.Laplacian(p[HAIR].mean(2), -1).ravel() for p in (portrait, result))
    assert np.corrcoef(before, after)[0, 1] > 0.85
    assert (result[:, 310:] == portrait[:, 310:]).all() and (result[290:] == portrait[290:]).all()


def test_only_grey_hair_is_darkened(aged, portrait):
    assert (aged(portrait, by=0, hair=0)[HAIR] == portrait[HAIR]).all()
    grey = aged(portrait, by=0, hair=1).astype(np.uint8)
    assert aged(grey, by=0, hair=0)[HAIR].mean() < 0.8 * grey[HAIR].mean()


def test_hair_without_strands_is_held_back_and_reported(tmp_path, aged, portrait, photo, models):
    Image.fromarray(flat := with_flat_dark_hair(aged, portrait)).save(dark := tmp_path / "dark.png")
    plain, held = (
        agetool.age(
            path, tmp_path / f"old-{path.name}", agetool.Change(to=80), models=models
        ).files[0]
        for path in (photo, dark)
    )
    assert not plain.ranges and [each.kind for each in held.ranges] == ["hair"]
    assert held.remarks == [f"person-1: hair {held.ranges[0].reason}."]
    assert np.array(Image.open(held.output))[HAIR].mean() < flat[HAIR].mean() + 60


@pytest.mark.parametrize("version", MAGNIFICATIONS)
@pytest.mark.parametrize("framing", [HEAD, WIDE])
def test_magnifying_and_restoring_leave_each_point_in_its_place(version, framing):
    magnification, to_frame = MAGNIFICATIONS[version], shift(200, 100)
    crops = HeadCrops.of(partial(warp, grid((700, 700))), to_frame)
    restored = magnification.restore(
        magnification.magnify(crops, magnification.pixels // 2), framing
    )
    to_frame = to_frame @ WIDE_TO_HEAD if framing is WIDE else to_frame
    errors = np.abs(restored - transform(to_frame, grid((256, 256))))
    assert errors[magnification.in_view(framing) > 0.5].max() < 0.75
