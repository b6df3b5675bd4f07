"""Greying and darkening brows and beards, hair by hair, leaving the skin between them."""

import numpy as np

from agetool.ageing.greying import Greying
from agetool.ageing.head import Box, HeadCrop, cached_per_parse, unoccluded
from agetool.ageing.recolour import relight
from agetool.ageing.skin import BLACK
from agetool.imaging.filters import positive
from agetool.imaging.geometry import blur, mean_under, ramp
from agetool.imaging.windows import Window
from agetool.networks.specs import Part

# The parser's probabilities at which recolouring starts, and is full.
BROW_RAMP, BEARD_RAMP = (0.05, 0.6), (0.12, 0.7)
BROW_GREYING = 0.75  # as a share of a beard's
SURE_BEARD_RAMP = 0.35, 0.7  # likewise for darkening, where a mistake would look like dirt
# Grey hair is told from skin by `_redness`: the values at which none is grey, and all is.
GREY_REDNESS = 0.85, 0.5
GREY_LUMA = 1.0, 1.25  # likewise in monochrome, by its luma over the skin's
DARKENING = 0.6  # the most of its luma that a grey hair loses
# Greying takes a pixel for wholly hair once it is this much darker than the skin, as a share.
HAIR_DARKNESS = 0.4
WHITENING = 0.2  # more greying, where the hair is to be white
BEARD_WHITE = 0.75  # a beard greys toward this share of `Light.white`, if the skin is darker


@cached_per_parse
def facial_hair_box(whole: HeadCrop) -> Box:
    """Return the box of the whole head crop that holds the brows and the beard."""
    return whole.box_around(
        (whole[Part.BROWS] > BROW_RAMP[0]) | (whole[Part.BEARD] > BEARD_RAMP[0]), margin=6
    )


def _redness(head: HeadCrop) -> np.ndarray:
    """Return a grid of Cr over luma, scaled so that the skin's mean is about 1."""
    redness = head.ycc[..., 2] / (np.abs(head.luma) + BLACK)
    return (redness + 0.01) / (abs(head.light.skin_red) + 0.01)


@cached_per_parse
def _grids(head: HeadCrop, darkening: bool, amounts: tuple[float, float]) -> tuple[np.ndarray, ...]:
    """Return grids of the recolouring's weight, of the nearby skin's luma, and of grey's.

    `amounts` multiply the weights of brows and of beard, which are otherwise at most 1.
    """
    bare = np.square(np.square(head[Part.SKIN])) + 1e-6
    skin_luma = positive(mean_under(head.luma, bare, 3.5)) + 0.01
    brows, colour = ramp(head[Part.BROWS], *BROW_RAMP), head.light.colour
    if darkening:
        grey = colour * ramp(_redness(head), *GREY_REDNESS)
        grey += (1 - colour) * ramp(head.luma / skin_luma, *GREY_LUMA)
        weights = brows * (0.2 + 0.6 * grey), ramp(head[Part.BEARD], *SURE_BEARD_RAMP) * grey
    else:
        weights = BROW_GREYING * brows, ramp(head[Part.BEARD], *BEARD_RAMP)
    weight = (amounts[0] * weights[0] + amounts[1] * weights[1]).clip(0, max(amounts))
    paler = positive(BEARD_WHITE * head.light.white - skin_luma) * (1 - brows)
    return weight * unoccluded(head, 5), skin_luma, skin_luma + paler


def recolour_facial_hair(
    windows: list[Window], head: HeadCrop, greying: Greying, amount: float | np.ndarray
) -> np.ndarray:
    """Recolour `windows` in place by `amount`, a number or a grid, and return a grid of where.

    `head` is cut to `facial_hair_box`, and the windows cover that box.
    """
    luma = head.reduced(windows[0])
    where, *lumas = _grids(head, greying.lost > 0, (greying.brows, greying.beard))
    weight, skin_luma, grey_luma = luma.resample(head.to_frame, where * amount, *lumas)
    fine = luma.values - blur(luma.values, max(0.5 * head.cell(luma), 0.7))
    if greying.lost:
        # What is already a little darker than its neighbours is a hair, and goes darkest.
        hairs = (luma.values / skin_luma * 2 - 0.5).clip(0, 1) * (0.9 - 15 * fine).clip(0.3, 1)
        tinted = (weight * hairs * greying.lost).clip(0, 1.25)
        darkening = min(DARKENING, 1 - greying.pigment.lightness)
        # Dark hair shows its strands far more than white does, so only the blurred luma is scaled.
        lift = -darkening * tinted * np.minimum(blur(luma.values, 2.5), 1.7 * luma.values).clip(0)
        contrast = 0.1 * tinted
        tint = head.light.tint + head.light.colour * np.array(greying.pigment[1:])
    else:
        darker = (1 - luma.values / skin_luma).clip(0, 1)
        share = weight * darker.clip(0, HAIR_DARKNESS) * (greying.gained / HAIR_DARKNESS)
        share = (share * (1 + WHITENING * greying.white)).clip(0, 2)
        # Half of the way to grey, but in proportion to the light, or it would look like paste.
        paler = np.minimum(0.5 * positive(grey_luma - luma.values), positive(luma.values) + 0.015)
        lift = share * (paler + 1.3 * fine.clip(-0.1, 0.1))
        contrast, tinted, tint = 0.7 * share, 0.15 * share, head.light.tint
    relight(windows, luma, lift, contrast)
    # Added luma has the tint already, and `tinted` of the old colour gives way to it.
    gained = lift + tinted * luma.values
    for chroma, ratio in zip(windows[1:], tint.tolist(), strict=False):
        chroma.values += (
            ratio * chroma.resize_to_fit(gained) - chroma.resize_to_fit(tinted) * chroma.values
        )
    return where
