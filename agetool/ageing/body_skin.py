"""Ageing the bare skin that the face's mesh does not hold: the neck, chest, ears and scalp.

A chest does not move with the head, so marks that were drawn on it would slide. The skin's own
relief and blemishes are strengthened or smoothed instead.
"""

import cv2
import numpy as np

from agetool.ageing.existing_lines import lines_to_remove
from agetool.ageing.hair_colour import log_luma
from agetool.ageing.head import Box, HeadCrop, cached_per_parse, unoccluded
from agetool.ageing.skin import BLACK
from agetool.faces.landmarks import filled
from agetool.imaging.filters import positive
from agetool.imaging.geometry import blur, mean_under, ramp
from agetool.imaging.windows import Window
from agetool.networks.specs import HEAD, Part

BARE_RAMP = 0.6, 0.95  # the parser's probability at which the edit starts, and is full
HEAD_SHARE = 0.5  # of the edit, on ears and scalp, whose outlines are not wrinkles
MIN_WEIGHT = 0.1  # from which a cell is inside the box
BLEMISH_SIGMAS = 0.25, 1.6  # cells; what lies between these blurs is a line or a blemish
RELIEF_SIGMA = 6  # and beyond them up to this, a tendon or a collar bone
# Added for each unit of the face's `Edit.own_lines`. Blotches are of colour.
BLEMISH_GAIN, RELIEF_GAIN, BLOTCH_GAIN = 3, 2.4, 0.8
MAX_BLEMISH, MAX_RELIEF, MAX_BLOTCH = 0.025, 0.05, 0.004  # anything stronger is a shadow or a chain


@cached_per_parse
def body_skin_grids(whole: HeadCrop) -> tuple[Box, np.ndarray]:
    """Return the box of the whole head crop that holds this skin, and two weights in that box.

    They are stacked as `Edit.body_lines` is.
    """
    face = filled((HEAD.pixels,) * 2, cv2.convexHull(whole.pose[:, :2].copy())[:, 0])
    beyond_face = ramp(blur(face, 4), 0.3, 0.02)  # the line of the jaw is no wrinkle
    bare = cv2.erode(ramp(whole[Part.NECK, Part.SKIN], *BARE_RAMP), np.ones((3, 3)))
    weights = bare * beyond_face * np.stack([whole[Part.NECK], HEAD_SHARE * whole[Part.SKIN]])
    across = ramp(np.minimum(cells := np.arange(HEAD.pixels, dtype="f4"), cells[::-1]), 0, 24)
    weights *= np.outer(across, across) * whole.in_frame * unoccluded(whole, 5)
    box = whole.box_around(weights.sum(0) > MIN_WEIGHT, margin=3)
    return box, weights[:, *box] if box else weights


@cached_per_parse
def _relief(head: HeadCrop) -> np.ndarray:
    """Return a grid of the skin's broad hollows and ridges, in log luma."""
    bare = np.square(np.square(head[Part.NECK, Part.SKIN])) + 1e-6
    logs = log_luma(head)
    relief = mean_under(logs, bare, BLEMISH_SIGMAS[1]) - mean_under(logs, bare, RELIEF_SIGMA)
    return MAX_RELIEF * np.tanh(relief / MAX_RELIEF)


def _blemishes(values: np.ndarray, cell: float, most: float) -> np.ndarray:
    fine, broad = (blur(values, max(sigma * cell, 0.8)) for sigma in BLEMISH_SIGMAS)
    return (fine - broad).clip(-most, most)


def age_body_skin(
    windows: list[Window], head: HeadCrop, weight: np.ndarray, share: float | np.ndarray
) -> np.ndarray:
    """Add `weight` times `share` of the skin's own marks in place. A negative weight removes.

    `head` is cut to the box of `body_skin_grids`, and `weight` is a grid over it.
    Returns a grid of where.
    """
    (luma, *chromas), weight = windows, weight * share
    if weight.sum() < 0:
        lines = lines_to_remove(positive(luma.values) + BLACK, head.cell(luma) * HEAD.face_pixels)
        gain = lines * luma.resample(head.to_frame, weight)[0]
    else:
        small = head.reduced(luma)
        weights, relief = small.resample(head.to_frame, weight, _relief(head))
        logs = cv2.log(positive(small.values) + BLACK)
        marks = BLEMISH_GAIN * _blemishes(logs, head.cell(small), MAX_BLEMISH)
        gain = luma.resize_to_fit(weights * (marks + RELIEF_GAIN * relief))
        for chroma in chromas:
            blotches = _blemishes(chroma.values, 2 * head.cell(chroma), MAX_BLOTCH)
            chroma.values += BLOTCH_GAIN * blotches * chroma.resize_to_fit(weights)
    luma.values += luma.values * gain
    return abs(weight)
