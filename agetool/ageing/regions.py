"""The regions of the face that can be given more or less of an edit, as maps of the skin layout."""

from collections.abc import Iterable
from functools import lru_cache

import cv2
import numpy as np

from agetool.ageing.layout import SCALP, Layout
from agetool.faces.landmarks import LEFT_BROW, LEFT_EYE, LIPS, OVAL, RIGHT_BROW
from agetool.imaging.geometry import blur, grid
from agetool.networks.specs import TONE_SIZE

# fmt: off
SEEDS = {  # mesh points on the left half. A pixel belongs to the region of the nearest
    "forehead": [10, 151, 108, 109, 69, 67, 104, 103, 68, 54, 21, 71, 9, 8, 107, 66, 105, 63,
                 *range(SCALP.start, SCALP.stop)],
    "eyes": [*LEFT_EYE, 226, 124, 143, 156, 34, 111, 117, 118, 119, 120, 121, 230, 232, 223, 225,
             221, 189, 244, 6],
    "cheeks": [50, 187, 123, 147, 213, 137, 177, 93, 234, 132, 205, 101, 142, 198, 5, 4, 45,
               207, 192, 215],
    "mouth": [*LIPS, 164, 167, 165, 203, 206, 216, 92, 57, 212, 202, 43, 106, 18, 83],
    "jaw": [199, 175, 152, 208, 171, 148, 32, 140, 176, 170, 149, 169, 150, 135, 136, 138, 172, 58],
}
# fmt: on
SKIN_REGIONS = (*SEEDS, "neck", "brows")
BLEND, BROW_BLEND = 1.3, 0.8  # the sigmas of the borders, in pixels of TONE_SIZE
EAR_LOBE = 132  # the mesh point at whose height the neck starts
JAW_DEPTH = 7  # pixels by which the jaw reaches under the face's outline, where a jowl hangs


def nearest_seeds(layout: Layout, groups: Iterable[list[int]]) -> np.ndarray:
    """Return (groups, height, width) maps: 1 where a group of points or its mirror is nearest."""
    places = grid(TONE_SIZE)
    places[..., 0] = np.minimum(places[..., 0], TONE_SIZE[0] - 1 - places[..., 0])
    seeds = layout.pixels(TONE_SIZE)
    gaps = [np.square(places[:, :, None] - seeds[group]).sum(3).min(2) for group in groups]
    return np.eye(len(gaps), dtype=np.float32)[:, np.argmin(gaps, 0)]


@lru_cache(2)
def region_shares(layout: Layout) -> np.ndarray:
    """Return a soft TONE_SIZE map for each of SKIN_REGIONS. They add up to 1."""
    face = np.maximum.accumulate(layout.area(TONE_SIZE, OVAL)[::-1])[::-1]
    face[: round(layout.pixels(TONE_SIZE)[EAR_LOBE, 1])] = 1
    face = cv2.dilate(np.ascontiguousarray(face), np.ones((JAW_DEPTH, JAW_DEPTH)))
    areas = [*(face * nearest_seeds(layout, SEEDS.values())), 1 - face]
    brows = cv2.dilate(layout.area(TONE_SIZE, LEFT_BROW, RIGHT_BROW), np.ones((3, 3)))
    brows = blur(brows, BROW_BLEND)
    return np.stack([*(blur(area, BLEND) * (1 - brows) for area in areas), brows])
