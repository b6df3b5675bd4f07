"""Greying and darkening brows and beards, hair by hair, leaving the skin between them."""

import numpy as np

from agetool.ageing.greying import Greying, redness
from agetool.ageing.head import Area, Box, HeadCrop, cached_per_parse, unoccluded
from agetool.ageing.recolour import darken, relight
from agetool.imaging.filters import positive
from agetool.imaging.geometry import blur, mean_under, ramp
from agetool.imaging.windows import Window
from agetool.networks.specs import Part

# The parser's probabilities at which recolouring starts, and is full.
BROW_RAMP, BEARD_RAMP = (0.05, 0.6), (0.12, 0.7)
BROW_GREYING = 0.75  # as a share of a beard's
# Grey hair is told from skin by `redness`: the values at which none is grey, and all is.
GREY_REDNESS = 0.95, 0.5
DARKENED_LUMA = 0.5  # of a fully darkened hair, as a share of its luma now
# Greying takes a pixel for wholly hair once it is this much darker than the skin, as a share.
HAIR_DARKNESS = 0.4


@cached_per_parse
def facial_hair_box(whole: HeadCrop) -> Box:
    """Return the box of the whole head crop that holds the brows and the beard."""
    return whole.box_around(
        (whole[Part.BROWS] > BROW_RAMP[0]) | (whole[Part.BEARD] > BEARD_RAMP[0]), margin=6
    )


@cached_per_parse
def _grids(head: HeadCrop, darkening: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return grids of the recolouring's weight, 0..1, and of the nearby skin's luma."""
    brows, beard = ramp(head[Part.BROWS], *BROW_RAMP), ramp(head[Part.BEARD], *BEARD_RAMP)
    weight = BROW_GREYING * brows + beard
    if darkening:
        paler = ramp(redness(head), *GREY_REDNESS)
        # In monochrome, redness says nothing, so a beard is darkened in part regardless.
        weight = beard * np.maximum(paler, 0.6 - head.light.colour) + brows * (0.2 + 0.6 * paler)
    bare = np.square(np.square(head[Part.SKIN])) + 1e-6
    skin_luma = positive(mean_under(head.luma, bare, 3.5)) + 0.01
    return weight.clip(0, 1) * unoccluded(head, 5), skin_luma


def recolour_facial_hair(
    windows: list[Window], head: HeadCrop, greying: Greying, amount: float
) -> Area:
    """Recolour `windows` in place by `amount`, 0..1, and return the area that was edited.

    `head` is cut to `facial_hair_box`, and the windows cover that box.
    """
    luma, grids = head.reduced(windows[0]), _grids(head, greying.lost > 0)
    weight, skin_luma = luma.resample(head.to_frame, *grids)
    fine = luma.values - blur(luma.values, max(0.5 * head.cell(luma), 0.7))
    if greying.lost:
        # What is already a little darker than its neighbours is a hair, and goes darkest.
        hairs = (luma.values / skin_luma * 2 - 0.5).clip(0, 1) * (0.9 - 15 * fine).clip(0.3, 1)
        darken(windows, luma, head.light, weight * hairs * (greying.lost * amount), DARKENED_LUMA)
    else:
        darker = (1 - luma.values / skin_luma).clip(0, 1)
        share = (
            weight * darker.clip(0, HAIR_DARKNESS) * (1 / HAIR_DARKNESS * greying.gained * amount)
        )
        # Half of the way to the skin's luma, with the fine detail boosted.
        lift = share * (0.5 * darker * skin_luma + 1.3 * fine.clip(-0.1, 0.1))
        relight(windows, luma, lift, 0.7 * share, 0.15 * share, head.light.tint)
    return head.box, grids[0]
