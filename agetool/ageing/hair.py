"""Greying and darkening the hair of the scalp, on grids over the wide crop.

The hair keeps its own locks and strands. Their contrast, and the hair's lightness, shading and
colour, are brought near those of real grey or dark hair, which `benchmarks/real_hair.py` measures.
Contrast and shading are in the log of luma + BLACK.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from agetool.ageing.greying import Greying
from agetool.ageing.hair_colour import LOCKS, hair_weights, local_level, lock_contrast, log_luma
from agetool.ageing.hair_mask import hair_mask
from agetool.ageing.head import Box, HeadCrop, cached_per_parse
from agetool.ageing.matte import HairMatte
from agetool.ageing.recolour import relight
from agetool.ageing.skin import BLACK
from agetool.imaging.filters import gaussian, positive
from agetool.imaging.geometry import blur, mean_under, ramp
from agetool.imaging.windows import Window
from agetool.networks.specs import WIDE, Part


@dataclass(frozen=True)
class HairLook:
    """What hair of one colour looks like."""

    level: float  # its mean luma, as a share of `Light.white`
    contrast: float  # its `lock_contrast`
    gains: tuple[float, float]  # the least and most by which the picture's own is multiplied
    bend: float  # above 0, shine is softened and gaps deepened; below 0, the reverse
    tint: tuple[float, float]  # Cb and Cr over luma, beyond `Light.tint`


GREY = HairLook(level=0.72, contrast=0.18, gains=(0.75, 1.5), bend=0.6, tint=(0, 0.003))
DARK = HairLook(level=0.33, contrast=0.17, gains=(1.0, 2.2), bend=-0.5, tint=(-0.052, 0.07))
# The shading of real grey hair, for each unit of `shading_terms`.
SKIN_SHADE, EDGE_SHADE, LOWER_SHADE = -0.07, -0.07, -0.26
OWN_SHADING = 0.65  # the share of the hair's broad shading that is kept, as the scene's light
SKIN_GLOW = 0.5  # the share of the skin's tint that shows in hair, for each unit of nearness to it
MAX_FINE_GAIN = 2.1  # of the finest detail; more would show the noise in dark hair
BRIGHTEST = 1.25  # the luma that highlights approach, as a multiple of `Light.white`
LEAST_LIFT = 0.85  # the least share of its luma that greying adds to hair that is far from that
# Grey hair shows single strands more than locks. Their size, in cells, and the most extra contrast,
# which only flat hair gets: on hair that has contrast already, it would look like metal.
STRAND_SIGMA, STRAND_GAIN, MAX_STRAND = 0.25, 0.8, 0.3
STRAND_LUMA = (
    0,
    0.2,
)  # over which that contrast comes in: in black hair, fine detail is mostly noise
MAX_RELIEF = 0.9
FLESH = Part.SKIN, Part.NECK
MIN_HAIR = 0.1  # the probability from which a cell is inside the hair's box
_DOWN = (np.linspace(-0.5, 0.5, WIDE.pixels, dtype="f4") * WIDE.span + WIDE.drop).clip(-1, 0.5)


@dataclass(frozen=True)
class _Grids:
    """What one parse gives the recolouring. Each array is a grid."""

    matte: HairMatte
    reach: np.ndarray  # 1 where there may be hair, and 0 elsewhere
    spill: np.ndarray  # 1 where loose strands can be recoloured without changing the background
    own: np.ndarray  # the luma of the hair around
    behind: np.ndarray  # the luma of what is around and is not hair
    wanted: np.ndarray  # the luma + BLACK that the hair around is to have
    tints: list[np.ndarray]  # the hair's new Cb and Cr over luma
    chromas_behind: list[np.ndarray]
    gain: float  # of the contrast
    ceiling: float  # the luma that highlights approach


@cached_per_parse
def scalp_box(whole: HeadCrop) -> Box:
    """Return the box of the whole wide crop that holds the hair."""
    return whole.box_around(whole[Part.HAIR] * whole.in_frame > MIN_HAIR, margin=5)


def shading_terms(head: HeadCrop) -> tuple[np.ndarray, ...]:
    """Return grids of nearness to skin, nearness to the background, and face sizes down."""
    down = np.broadcast_to(_DOWN[head.box[0], None], head.ycc.shape[:2])
    return blur(head[FLESH], 5), blur(head[Part.BACKGROUND], 2.5), down


def _shading(head: HeadCrop, is_dark_behind: np.ndarray) -> np.ndarray:
    """Return the shading that grey hair would have on this head, with a mean of 0."""
    skin, edge, down = shading_terms(head)
    shading = SKIN_SHADE * skin + EDGE_SHADE * edge * is_dark_behind + LOWER_SHADE * down
    return shading - np.average(shading, weights=hair_weights(head))


@cached_per_parse
def _grids(head: HeadCrop, look: HairLook) -> _Grids:
    hair, flesh, light = hair_mask(head), head[FLESH], head.light
    weights, logs = hair_weights(head), log_luma(head)
    locks, broad = (local_level(head, sigma) for sigma in LOCKS)
    mean = float(np.average(logs, weights=weights))
    gain = float(np.clip(look.contrast / lock_contrast(head), *look.gains))
    level = math.log(look.level * light.white + BLACK)
    # Blond hair must not turn darker as it greys, nor dark hair paler as it is darkened.
    level = max(level, mean) if look is GREY else min(level, mean)
    relief = OWN_SHADING * (broad - mean) + gain * (locks - broad)
    behind, *chromas = cv2.split(mean_under(head.ycc, np.square(np.square(1 - hair)) + 1e-6, 1.3))
    shading = _shading(head, ramp(behind + BLACK, math.exp(level), math.exp(level) / 2))
    wanted = np.exp(level + _bent(relief, 1.6 * look.bend) + shading)
    beyond = (behind + BLACK) / wanted if look is GREY else wanted / (positive(behind) + BLACK)
    near = blur(hair, 1.5)
    spill = (
        ramp(beyond, 0.8, 1.05)
        * ramp(near, 0.02, 0.2)
        * ramp(blur(1 - head[Part.HAIR, Part.BACKGROUND], 1), 0.3, 0.1)
    )
    reach = ramp(near, 0.08, 0.32) * head.parts.magnification.in_view(WIDE)[head.box]
    reach[[0, -1]] = reach[:, [0, -1]] = 0
    glow = SKIN_GLOW * light.colour * blur(flesh, 1.5)
    tints = [
        white + light.colour * own + glow * (skin - white)
        for white, own, skin in zip(
            light.tint.tolist(), look.tint, head.light.skin_tint.tolist(), strict=True
        )
    ]
    own = np.exp(locks) - BLACK
    ceiling = BRIGHTEST * min(light.white, float(head.luma.max()) + 1e-4)  # so a fade ends black
    return _Grids(
        HairMatte(head.ycc, hair), reach, spill, own, behind, wanted, tints, chromas, gain, ceiling
    )


def _bent(relief: np.ndarray, bend: float) -> np.ndarray:
    return (1 - cv2.exp(-bend * relief.clip(-MAX_RELIEF, MAX_RELIEF))) / bend


def recolour_scalp(
    windows: list[Window], head: HeadCrop, greying: Greying, amount: float
) -> np.ndarray:
    """Recolour `windows` in place, and return a grid of where. `head` is cut to `scalp_box`."""
    look = GREY if greying.gained else DARK
    share = amount * (greying.gained or greying.lost)
    grids, luma = _grids(head, look), head.reduced(windows[0])
    reach, spill, own, behind, wanted = luma.resample(
        head.to_frame, grids.reach, grids.spill, grids.own, grids.behind, grids.wanted
    )
    alpha = grids.matte.over([luma, *windows[1:]], head.to_frame) * reach
    # The hair's own luma, with the background's part of each pixel taken out.
    hair = positive(luma.values - (1 - alpha) * (behind - own))
    relief = _bent(grids.gain * cv2.log((hair + BLACK) / (own + BLACK)), look.bend)
    around = gaussian(hair, max(STRAND_SIGMA * head.cell(luma), 0.7))
    strand_gain = STRAND_GAIN * ramp(grids.gain, *look.gains) * ramp(own, *STRAND_LUMA)
    relief += strand_gain * ((hair - around) / (around + BLACK)).clip(-MAX_STRAND, MAX_STRAND)
    relief *= alpha
    target = positive(wanted * cv2.exp(relief) - BLACK)
    target /= np.sqrt(np.sqrt(1 + np.square(np.square(target / grids.ceiling))))
    if look is GREY:  # without its pigment, even pale or shaved hair is paler
        target = np.maximum(target, hair * (1 + LEAST_LIFT * (1 - hair / grids.ceiling)))
    # Strands turn one at a time, and those that catch the light are seen to turn first.
    shares = (share + relief * (3 * share * (1 - share))).clip(0, 1)
    to_target = target - luma.values
    lift = alpha * (target - hair)
    lift += spill * reach * (to_target - lift)
    # No pixel passes the target, so the matte's errors leave no halo.
    low, high = (0, positive(to_target)) if look is GREY else (-positive(-to_target), 0)
    lift = np.minimum(np.maximum(lift, low), high) * shares
    fine = ((grids.gain + strand_gain / 2) * wanted / (own + BLACK)).clip(0, MAX_FINE_GAIN) - 1
    relight(windows, luma, lift, fine * alpha * shares)
    if (chromas := windows[1:]) and (colour := head.light.colour):
        hair += shares * (target - hair)
        _retint(chromas, head, grids, alpha, hair, colour * (1 - (1 - share) ** 1.5))
    if head.light.colour < 1:  # in a toned print, chroma follows luma
        for chroma, tint in zip(chromas, head.light.tint.tolist(), strict=False):
            chroma.values += (1 - head.light.colour) * tint * chroma.resize_to_fit(lift)
    return grids.reach


def _retint(
    chromas: list[Window],
    head: HeadCrop,
    grids: _Grids,
    alpha: np.ndarray,
    hair: np.ndarray,
    share: float,
) -> None:
    """Replace `share` of the hair's colour. `hair` is its new luma.

    An edge's colour is rebuilt from both of its sides, so that no rim of the old one is left.
    """
    alpha, hair = map(chromas[0].resize_to_fit, (alpha, hair))
    replaced, hair = (2.5 * alpha).clip(0, 1) * share, hair * alpha
    for chroma, *coarse in zip(chromas, grids.tints, grids.chromas_behind, strict=True):
        tint, behind = chroma.resample(head.to_frame, *coarse, detail=2)
        chroma.values += replaced * (tint * hair + (1 - alpha) * behind - chroma.values)
