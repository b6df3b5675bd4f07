"""Greying and darkening brows and beards, whose hairs are told from the skin between them."""

import numpy as np

from agetool.ageing.greying import Greying, redness
from agetool.ageing.head import Area, Box, HeadCrop, cached_per_parse, unhidden
from agetool.ageing.recolour import darken, relight
from agetool.imaging.filters import positive
from agetool.imaging.geometry import blur, mean_under, ramp
from agetool.imaging.windows import Window
from agetool.networks.specs import Part


@cached_per_parse
def facial_hair_box(whole: HeadCrop) -> Box:
    return whole.box_around((whole[Part.BROWS] > 0.05) | (whole[Part.BEARD] > 0.12), margin=6)


@cached_per_parse
def _grids(head: HeadCrop, darkening: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return where to work, and the luma of the skin there."""
    brows, beard = ramp(head[Part.BROWS], 0.05, 0.6), ramp(head[Part.BEARD], 0.12, 0.7)
    where = 0.75 * brows + beard
    if darkening:
        paler = ramp(redness(head), 0.95, 0.5)
        where = beard * np.maximum(paler, 0.6 - head.light.colour) + brows * (0.2 + 0.6 * paler)
    bare = np.square(np.square(head[Part.SKIN])) + 1e-6
    around = positive(mean_under(head.luma, bare, 3.5)) + 0.01
    return where.clip(0, 1) * unhidden(head, 5), around


def recolour_facial_hair(
    windows: list[Window], head: HeadCrop, greying: Greying, amount: float
) -> Area:
    """`head` is the whiskers' box, and the windows are around it."""
    luma, grids = head.reduced(windows[0]), _grids(head, greying.lost > 0)
    where, around = luma.spread(head.to_frame, *grids)
    fine = luma.values - blur(luma.values, max(0.5 * head.cell(luma), 0.7))
    if greying.lost:
        # What is already a little darker than its neighbours is a hair, and goes darkest.
        hairs = (luma.values / around * 2 - 0.5).clip(0, 1) * (0.9 - 15 * fine).clip(0.3, 1)
        darken(windows, luma, head.light, where * hairs * (greying.lost * amount), 0.5)
    else:
        darker = (1 - luma.values / around).clip(0, 1)
        share = where * darker.clip(0, 0.4) * (2.5 * greying.gained * amount)
        lift = share * (0.5 * darker * around + 1.3 * fine.clip(-0.1, 0.1))
        relight(windows, luma, lift, 0.7 * share, 0.15 * share, head.light.tint)
    return head.box, grids[0]
