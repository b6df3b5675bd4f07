"""Greying and darkening the hair of the scalp, on grids over the wide crop.

The hair keeps its own locks and strands. The hair network, which has learned from real grey and
dark hair, gives their new shading, contrast and tint, and how far the change reaches.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from agetool.ageing.greying import Greying
from agetool.ageing.hair_colour import hair_weights, log_luma
from agetool.ageing.hair_mask import hair_mask
from agetool.ageing.hair_scene import PLACES, HairScene
from agetool.ageing.head import Box, HeadCrop, cached_per_parse
from agetool.ageing.pigment import DARK
from agetool.ageing.recolour import relight
from agetool.ageing.skin import BLACK
from agetool.ageing.strands import ZOOM, strands
from agetool.imaging.filters import gaussian, positive
from agetool.imaging.geometry import scaling
from agetool.imaging.windows import Window
from agetool.networks.runtime import Network
from agetool.networks.specs import HAIR_STRIDE, WIDE, Part

GREY_LEVEL, WHITE_LEVEL = 0.62, 1.25  # the new hair's mean luma, as a share of `Light.white`
BRIGHTEST, WHITEST = 1.25, 1.6  # the luma that highlights approach, likewise
MAX_WHITE = 0.88  # the most luma that white hair has on average
# By which greying raises the log of the hair's luma. Black hair that is made white looks painted.
LEAST_LIFT, MOST_LIFT = 0.25, 0.9
# White hair lights itself, so it loses these shares of its broad shadows and highlights. That
# leaves room under the brightest luma for its strands.
WHITE_EVENING = 0.3, 0.75
DYE_EVENING = 0.6  # likewise of a chosen pigment's highlights, which would look like bare skin
HIGHLIGHT_PALENESS = 1.2  # the power of its brightness by which a lock has less pigment
MAX_CEILING = 1.1  # luma, in a scene that is bright already
STRAND_SIGMA = 0.25  # cells; what is finer is a strand, and not a lock
MAX_RELIEF, MAX_STRAND = 0.6, 0.3  # of the picture's own locks and strands, in log luma
MAX_FINE_GAIN = 2.1  # of detail finer than the network has seen; more would show the noise
PIXEL_BLUR = 0.45  # the sigma, in pixels, of the sharpest picture
MIN_HAIR = 0.1  # the probability from which a cell is inside the hair's box


@dataclass(frozen=True)
class HairLook:
    """The hair network's grids."""

    level: np.ndarray  # the new hair's log of luma + BLACK
    gains: list[np.ndarray]  # of the contrast: of light locks, of dark ones, and of strands
    cover: np.ndarray  # to add to the matte
    tints: list[np.ndarray]  # the new hair's Cb and Cr over luma
    drawn: np.ndarray  # strands to add to the level, at ZOOM times the size of a grid
    means: tuple[float, float]  # of the level: now, and as the network was asked for


@cached_per_parse
def scalp_box(whole: HeadCrop) -> Box:
    """Return the box of the whole wide crop that holds the hair."""
    is_hair = whole[Part.HAIR] * whole.in_frame > MIN_HAIR
    return whole.box_around(is_hair, margin=4, step=HAIR_STRIDE)


def wanted_level(now: float, white: float, is_darkened: bool) -> float:
    """Take the hair's mean log of luma + BLACK to its new one."""
    if is_darkened:
        return min(math.log(DARK.lightness * white + BLACK), now)
    least = min(now + LEAST_LIFT, math.log(white + BLACK))  # without pigment, any hair is paler
    return max(min(math.log(GREY_LEVEL * white + BLACK), now + MOST_LIFT), least, now)


@cached_per_parse
def _grids(
    head: HeadCrop, network: Network, is_darkened: bool, zoom: float
) -> tuple[HairScene, HairLook]:
    """`zoom` is about the width of a cell, in the pixels that will be edited."""
    light, now = head.light, float(np.average(log_luma(head), weights=hair_weights(head)))
    flesh, levels = head[Part.SKIN, Part.NECK], (now, wanted_level(now, light.white, is_darkened))
    scene = HairScene.of(
        head.ycc,
        hair_mask(head),
        flesh,
        PLACES[:, *head.box],
        levels,
        is_darkened,
        light.tint,
        light.colour,
    )
    scene.reach[:] *= head.parts.magnification.in_view(WIDE)[head.box]
    scene.reach[[0, -1]] = scene.reach[:, [0, -1]] = 0
    answer = network(scene.inputs[None])[0][0]
    (shade, *gains, cover, blue, red), flow = answer[:-2], answer[-2:]
    tints = [
        base + light.colour * own
        for base, own in zip(scene.tint.tolist(), (blue, red), strict=True)
    ]
    blurs = max(light.blur_across, light.blur_down) * WIDE.face_pixels, PIXEL_BLUR / zoom
    corner = head.box[0].start, head.box[1].start
    drawn = strands(flow, corner, levels[1] - now, ZOOM * math.hypot(*blurs))
    return scene, HairLook(scene.level + shade, gains, cover, tints, drawn, levels)


def _directed_level(
    level: np.ndarray, greying: Greying, look: HairLook, white: float
) -> np.ndarray:
    """Move the network's level to that of white hair, or of a chosen pigment."""
    now, usual = look.means
    if greying.lost:
        limit = max if greying.lightens else min
        lift = limit(math.log(greying.pigment.lightness * white + BLACK), now) - usual
        return level + lift - (greying.pigment != DARK) * DYE_EVENING * positive(level - usual)
    if not greying.white:
        return level
    lift = max(math.log(min(WHITE_LEVEL * white, MAX_WHITE) + BLACK) - usual, 0)
    shading = level - usual
    evened = WHITE_EVENING[0] * np.minimum(shading, 0) + WHITE_EVENING[1] * positive(shading)
    return level + greying.white * (lift - evened)


def _tints(greying: Greying, look: HairLook, colour: float) -> list[np.ndarray]:
    """Return the network's tints, moved to a chosen pigment. A highlight takes less of that."""
    if not greying.lost or greying.pigment == DARK:
        return look.tints
    shifts = np.subtract(greying.pigment, 0 if greying.lightens else DARK)[1:].tolist()
    share = colour * np.exp(-HIGHLIGHT_PALENESS * positive(look.level - look.means[1]))
    return [tint + shift * share for tint, shift in zip(look.tints, shifts, strict=True)]


def recolour_scalp(
    network: Network, windows: list[Window], head: HeadCrop, greying: Greying, amount: float
) -> np.ndarray:
    """Recolour `windows` in place, and return a grid of where. `head` is cut to `scalp_box`."""
    share = amount * (greying.gained or greying.lost)
    sign = -1 if greying.lost and not greying.lightens else 1
    luma = head.reduced(windows[0])
    scene, look = _grids(head, network, sign < 0, 2 ** (round(2 * math.log2(head.cell(luma))) / 2))
    reach, own, behind, level, cover, light_gain, dark_gain, strand_gain = luma.resample(
        head.to_frame, scene.reach, scene.own, scene.behind[0], look.level, look.cover, *look.gains
    )
    level = _directed_level(level, greying, look, head.light.white)
    matte = scene.matte.over([luma, *windows[1:]], head.to_frame)
    alpha = (matte + cover).clip(0, 1) * reach
    # The hair's own luma, with the background's part of each pixel taken out.
    hair = positive(luma.values - (1 - matte) * (behind - own))
    logs = cv2.log((hair + BLACK) / (own + BLACK))
    locks = gaussian(logs, max(STRAND_SIGMA * head.cell(luma), 0.7))
    relief = strand_gain * (logs - locks).clip(-MAX_STRAND, MAX_STRAND)
    relief += light_gain * locks.clip(0, MAX_RELIEF) + dark_gain * locks.clip(-MAX_RELIEF, 0)
    (drawn,) = luma.resample(head.to_frame @ scaling(1 / ZOOM, 1 / ZOOM), look.drawn)
    relief += greying.strands * drawn
    relief *= matte
    if greying.pigment != DARK:
        relief -= DYE_EVENING * positive(relief)
    target = positive(cv2.exp(level + relief) - BLACK)
    white = min(head.light.white, float(head.luma.max()) + 1e-4)  # so that a fade ends black
    ceiling = min((BRIGHTEST + greying.white * (WHITEST - BRIGHTEST)) * white, MAX_CEILING)
    target /= np.sqrt(np.sqrt(1 + np.square(np.square(target / ceiling))))
    # Strands turn one at a time, and those that catch the light are seen to turn first.
    shares = (share + relief * (3 * share * (1 - share))).clip(0, 1)
    # No pixel passes the target, so the matte's errors leave no halo.
    lift = np.minimum(alpha * (target - hair) * sign, (target - luma.values) * sign)
    lift = positive(lift) * shares * sign
    fine = (strand_gain * cv2.exp(level) / (own + BLACK)).clip(0, MAX_FINE_GAIN) - 1
    matte = np.minimum(matte, alpha)
    relight(windows, luma, lift, fine * matte * shares)
    if (chromas := windows[1:]) and (colour := head.light.colour):
        hair += shares * (target - hair)
        grids = zip(_tints(greying, look, colour), scene.behind[1:], strict=True)
        _retint(chromas, head, grids, matte, hair, colour * (1 - (1 - share) ** 1.5))
    if head.light.colour < 1:  # in a toned print, chroma follows luma
        for chroma, tint in zip(chromas, head.light.tint.tolist(), strict=False):
            chroma.values += (1 - head.light.colour) * tint * chroma.resize_to_fit(lift)
    return scene.reach


def _retint(
    chromas: list[Window],
    head: HeadCrop,
    grids: Iterable[tuple[np.ndarray, np.ndarray]],
    alpha: np.ndarray,
    hair: np.ndarray,
    share: float,
) -> None:
    """Replace `share` of the hair's colour. `hair` is its new luma, and `grids` has each chroma's
    new tint and its value behind the hair.

    An edge's colour is rebuilt from both of its sides, so that no rim of the old one is left.
    """
    alpha, hair = map(chromas[0].resize_to_fit, (alpha, hair))
    replaced, hair = (2.5 * alpha).clip(0, 1) * share, hair * alpha
    for chroma, coarse in zip(chromas, grids, strict=True):
        tint, behind = chroma.resample(head.to_frame, *coarse, detail=2)
        chroma.values += replaced * (tint * hair + (1 - alpha) * behind - chroma.values)
