"""Greying and darkening brows and beards, whose hairs are told from the skin between them."""

import numpy as np

from agetool.ageing.dye import darken, relight
from agetool.ageing.greying import Greying, redness
from agetool.ageing.head import Area, Head, once_a_parse, unhidden
from agetool.faces.framings import Part
from agetool.geometry import blur, mean_under, ramp
from agetool.picture import Picture


@once_a_parse
def _grids(
    whole: Head, darkening: bool
) -> tuple[tuple[slice, slice], np.ndarray, np.ndarray] | None:
    """Return the box around the whiskers, where in it to work, and the luma of the skin there."""
    head = whole.around((whole[Part.BROWS] > 0.05) | (whole[Part.BEARD] > 0.12), margin=6)
    if not head:
        return None
    brows, beard = ramp(head[Part.BROWS], 0.05, 0.6), ramp(head[Part.BEARD], 0.12, 0.7)
    where = 0.75 * brows + beard
    if darkening:
        paler = ramp(redness(head), 0.95, 0.5)
        where = beard * np.maximum(paler, 0.6 - head.light.colour) + brows * (0.2 + 0.6 * paler)
    bare = np.square(np.square(head[Part.SKIN])) + 1e-6
    return (
        head.box,
        np.minimum(where, 1) * unhidden(head, 5),
        np.maximum(mean_under(head.luma, bare, 3.5), 0) + 0.01,
    )


def recolour_whiskers(
    picture: Picture, whole: Head, greying: Greying, amount: float
) -> Area | None:
    if not (greying.gained or greying.lost) or not (grids := _grids(whole, greying.lost > 0)):
        return None
    head = whole.within(grids[0])
    with picture.editing(head.outline) as windows:
        if not windows:
            return None
        luma = head.reduced(windows[0])
        where, around = (luma.spread(layer, head.to_frame) for layer in grids[1:])
        fine = luma.values - blur(luma.values, max(0.5 * head.cell(luma), 0.7))
        if greying.lost:
            # What is already a little darker than its neighbours is a hair, and goes darkest.
            hairs = np.clip(luma.values / around * 2 - 0.5, 0, 1) * np.clip(0.9 - 15 * fine, 0.3, 1)
            darken(windows, luma, head.light, where * hairs * (greying.lost * amount), 0.5)
        else:
            darker = np.clip(1 - luma.values / around, 0, 1)
            share = where * np.minimum(darker * 2.5, 1) * (greying.gained * amount)
            lift = share * (0.5 * darker * around + 1.3 * np.clip(fine, -0.1, 0.1))
            relight(windows, luma, lift, 0.7 * share, 0.15 * share, head.light.tint)
    return grids[:2]
