"""Grids of where a head's skin shows, how far it may be brightened, and where it may move."""

from collections.abc import Sequence

import cv2
import numpy as np

from agetool.ageing.head import HeadCrop, cached_per_parse, unoccluded
from agetool.ageing.skin import BARE_PARTS
from agetool.imaging.geometry import blur, mean_under, ramp
from agetool.networks.specs import Part

MIN_HEADROOM_LUMA = 0.45  # darker skin gets as much headroom, in luma, as skin of this luma
MAX_CEILING = 0.92  # luma, however much headroom there is
SKIN_RAMP = 0.5, 0.93  # the probability of being face at which an edit starts, and is full
SEEN_RAMP = 0.45, 0.85  # likewise for paint, which would blink if it were as cautious
BLOWN_OUT = 0.98, 0.87  # likewise the luma. A highlight shows no relief, and would only turn grey
LENS_LUMA = 0.55, 0.8  # luma over the nearby skin's at which glasses are frame, and are lens
LENS_SHARE = 0.8  # of an edit that shows through a lens
BEARD_COVER = 0.6  # the share of an edit that a beard hides


@cached_per_parse
def ceiling_of(head: HeadCrop, headroom: float) -> np.ndarray:
    """Return a grid of the luma that brightening may approach."""
    skin = mean_under(head.luma, head[Part.SKIN] ** 2 + 1e-4, 7)
    return np.minimum(skin + (headroom - 1) * np.maximum(skin, MIN_HEADROOM_LUMA), MAX_CEILING)


@cached_per_parse
def visible_skin(head: HeadCrop) -> np.ndarray:
    """Return a grid of how much of the skin's edit shows, 0..1."""
    visible = ramp(_face(head), *SKIN_RAMP) * unoccluded(head, 5) * ramp(head.luma, *BLOWN_OUT)
    visible *= 1 - BEARD_COVER * head[Part.BEARD]
    return visible * (1 - head[Part.GLASSES] * (1 - LENS_SHARE * _lenses(head)))


@cached_per_parse
def seen_skin(head: HeadCrop) -> np.ndarray:
    """Return a grid of where the face itself is seen, bearded, burnt out or through a lens."""
    return ramp(_face(head), *SEEN_RAMP) * (1 - head[Part.GLASSES] * (1 - _lenses(head)))


def _face(head: HeadCrop) -> np.ndarray:
    return head[BARE_PARTS] + head[Part.BROWS] + head[Part.BEARD] + head[Part.GLASSES]


@cached_per_parse
def _lenses(head: HeadCrop) -> np.ndarray:
    """The parser marks lenses and frame alike. A lens is as bright as the skin around."""
    around = mean_under(head.luma, head[BARE_PARTS], 6)
    return ramp(cv2.erode(head.luma, np.ones((2, 2))) / (around + 0.01), *LENS_LUMA)


def constrained(movement: Sequence[np.ndarray], head: HeadCrop) -> list[np.ndarray]:
    """Keep spectacle frames straight, and leave collars and whatever hides the face in place."""
    near_head = ramp(blur(1 - head[Part.BACKGROUND, Part.NECK], 3), 0.03, 0.45)
    glasses, free = _glasses_mask(head), unoccluded(head, 11) * near_head
    if glasses.max() > 0.05:
        movement = [axis + glasses * (blur(axis, 8) - axis) for axis in movement]
    free[[0, -1]] = free[:, [0, -1]] = 0
    return [axis * free for axis in movement]


@cached_per_parse
def _glasses_mask(head: HeadCrop) -> np.ndarray:
    return (blur(head[Part.GLASSES], 2) * 2.5).clip(0, 1)
