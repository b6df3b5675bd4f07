"""Greying and darkening the hair of the scalp."""

import cv2
import numpy as np

from agetool.ageing.greying import Greying, grey_now, mean_colour, redness
from agetool.ageing.head import Area, Box, HeadCrop, cached_per_parse
from agetool.ageing.matte import HairMatte
from agetool.ageing.recolour import darken, relight
from agetool.ageing.strands import strands
from agetool.imaging.filters import filtered, gaussian, positive
from agetool.imaging.geometry import blur, grid, mean_under, ramp
from agetool.imaging.windows import Window
from agetool.networks.specs import HEAD, Part

_PLACES = np.abs((grid((HEAD.pixels,) * 2) + 0.5) / HEAD.pixels * 2 - 1)
REACH = ramp(_PLACES[..., 0], 0.86, 0.72) * ramp(_PLACES[..., 1], 1.0, 0.85)
FLESH = Part.SKIN, Part.NECK
SEVEN = np.full(7, 1 / 7, np.float32)
DARK_HAIR = 0.34  # the luma of hair that has its colour back, as a share of white hair's


@cached_per_parse
def scalp_box(whole: HeadCrop) -> Box:
    return whole.box_around(whole[Part.HAIR] * REACH > 0.15, margin=6)


def _outline_seen(head: HeadCrop) -> np.ndarray:
    """Return 0 near where hair is lost against its background, so that its edge is a guess."""
    size = max(head.ycc.shape[1] // 4, 1), max(head.ycc.shape[0] // 4, 1)
    layers = head.ycc, head[Part.HAIR], head[Part.BACKGROUND]
    ycc, hair, behind = (cv2.resize(layer, size) for layer in layers)
    own, beside = (mean_under(ycc, np.square(part) + 1e-6, 1.3) for part in (hair, behind))
    contrast = np.linalg.norm((own - beside) * np.array([1, 2, 2], np.float32), axis=2)
    edge = blur(hair, 0.7) * blur(behind, 0.7)
    lost = blur(edge * ramp(contrast, 0.1, 0.025), 2.2) / (blur(edge, 2.2) + 0.012)
    return cv2.resize(ramp(lost, 0.85, 0.2), head.ycc.shape[1::-1])


@cached_per_parse
def _coverage(head: HeadCrop, darkening: bool) -> tuple[HairMatte, np.ndarray]:
    """Return the hair's matte, and a grid that limits it."""
    hair, flesh = head[Part.HAIR], head[FLESH]
    if darkening:  # the parser takes thin white hair for skin
        thin = flesh * ramp(blur(hair, 4), 0.03, 0.2) * ramp(redness(head), 0.8, 0.4)
        hair, flesh = hair + thin * head.light.colour, flesh - thin * head.light.colour
    # Loose strands reach over the background, but little may fall on skin.
    gate = ramp(blur(hair, 2), 0.04, 0.3) * ramp(flesh, 0.75, 0.25) * REACH[head.box]
    gate *= ramp(head[Part.GLASSES], 0.6, 0.2) * ramp(head[Part.OCCLUDER], 0.35, 0.08)
    # A patch that the parser is nowhere sure of is as likely a bush or a collar.
    gate *= ramp(blur(cv2.dilate(head[Part.HAIR], np.ones((11, 11))), 2), 0.55, 0.9)
    gate *= 0.1 + 0.9 * _outline_seen(head)
    if darkening:  # scalp shows through sparse hair, where dark paint would look like a cap
        gate *= ramp(blur(hair, 3), 0.0, 0.85)
    gate[[0, -1]] = gate[:, [0, -1]] = 0
    return HairMatte(head.ycc, hair), gate


def recolour_scalp(
    windows: list[Window], head: HeadCrop, greying: Greying, presence: float
) -> Area:
    """`head` is the scalp's box, and the windows are around it."""
    matte, gate = _coverage(head, greying.lost > 0)
    luma = head.reduced(windows[0])
    cover = matte.over([luma, *windows[1:]], head.to_frame)
    cover *= luma.resample(head.to_frame, gate * presence)[0]
    if greying.gained:
        lift, contrast, bleached = _greyed(luma, head, cover, greying.gained)
        relight(windows, luma, lift, contrast, bleached, head.light.tint)
    else:
        darker = min(DARK_HAIR * head.light.white / (float(mean_colour(head)[0]) + 0.01), 1)
        darken(windows, luma, head.light, cover * (greying.lost * grey_now(head)), darker)
    return head.box, gate


@cached_per_parse
def _shading(head: HeadCrop) -> tuple[np.ndarray, ...]:
    """Return grids of the hair's luma now, its luma when white, and its distance from the skin."""
    white, mean = head.light.white, max(float(mean_colour(head)[0]), 0)
    weights = np.square(np.square(head[Part.HAIR])) + 1e-6
    own = np.maximum(mean_under(head.luma, weights, 2), 0)
    # Light spreads through grey hair, so its shine and its shadows are both a little softer.
    spread = np.sqrt(np.average(np.square(own - mean), weights=weights))
    black = float(np.clip(mean - 2.4 * spread, 0, 0.7 * mean))
    shade = cv2.pow((np.maximum(own - black, 0) + 0.01) / (mean - black + 0.01), 0.62)
    level = 1.25 * (mean / white + 0.04) ** 0.22 * shade
    level *= 0.95 * white / np.sqrt(np.sqrt(1 + np.square(level * level)))
    # Beside the skin the hair is in its own shadow, and a pale rim would look pasted on.
    return own, level, ramp(blur(head[FLESH], 3), 0.55, 0.03)


def _greyed(
    luma: Window, head: HeadCrop, cover: np.ndarray, gained: float
) -> tuple[np.ndarray, ...]:
    """Return the luma to add, the contrast to add to finer detail, and the colour to take out."""
    own, level, apart = luma.resample(head.to_frame, *_shading(head), detail=2)
    locks = gaussian(luma.values, max(0.4 * head.cell(luma), 0.7))
    relief = locks - own
    relief /= 0.8 * own + abs(relief) + 0.024
    fine = ((luma.values - locks) / (abs(locks) + 0.04)).clip(-0.3, 0.3) * 1.3
    relief = np.minimum(relief + fine, (0.7 * relief + fine) * apart)
    if lacking := ramp(float(mean_colour(head)[0]), 0.3, 0.12):
        hidden = (1 - filtered(abs(fine), 5 * SEVEN, SEVEN)).clip(0.15, 1)
        relief += strands(head, luma) * hidden * (0.17 * lacking)
    # Strands turn one at a time, and those that catch the light are seen to turn first.
    share = cover * (gained + relief * (3 * gained * (1 - gained))).clip(0, 1)
    lift = (level * (1 + 0.8 * relief)).clip(-np.inf, 1.1 * head.light.white) - luma.values
    lift = positive(lift) * share * (0.35 + 0.65 * apart)
    bleaching = 1 - (1 - gained) ** 1.5
    bleached = cover * (0.55 * bleaching + 0.45 * bleaching * apart)
    return lift, (lift / (own + 0.08)).clip(0, 1.6), bleached
