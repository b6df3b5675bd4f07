"""Drawing strands on hair that is too dark to show its own, and would turn grey like felt."""

from functools import cache

import cv2
import numpy as np

from agetool.imaging.filters import gaussian, resize
from agetool.imaging.geometry import blur, ramp

ZOOM = 3  # pixels of the strands for each cell of the wide crop
TILE, DIRECTIONS = 240, 8  # the side in pixels of a pattern that repeats, and how many there are
# Of strands, wisps and locks: the sigmas across and along them in pixels, and their share.
KINDS = (0.55, 9, 0.62), (1.2, 13, 0.62), (2.8, 20, 0.48)
DEPTH = 0.2  # their deviation in log luma, on hair whose level rises over LIFTS
LIFTS = 0.25, 1.0
SURE_FLOW = 0.35  # the length of a flow from which they are drawn in full


@cache
def _patterns() -> list[np.ndarray]:
    """Return noise that is drawn out along each direction, with a deviation of 1."""
    rng, patterns = np.random.default_rng(0), []
    x, y = np.meshgrid(*(2 * np.pi * f(TILE) for f in (np.fft.rfftfreq, np.fft.fftfreq)))
    for angle in np.arange(DIRECTIONS) * np.pi / DIRECTIONS:
        across, along = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
        filters = [np.exp(-((across * a) ** 2 + (along * b) ** 2) / 2) for a, b, _ in KINDS]
        gain = sum(f * kind[2] / f.std() for f, kind in zip(filters, KINDS, strict=True))
        gain *= 1 - np.exp(-np.square(8 * across))
        pattern = np.fft.irfft2(np.fft.rfft2(rng.standard_normal((TILE, TILE))) * gain)
        patterns.append(np.tile((pattern / pattern.std()).astype(np.float32), (5, 5)))
    return patterns


def flow_of(detail: np.ndarray, sigma: float, faint: float) -> np.ndarray:
    """Measure which way detail runs, by its structure tensor, and return it as a flow.

    A flow is (2, height, width): the cosine and sine of twice the angle across the hair, shorter
    where that is unsure. `faint` is the squared slope that counts for nothing.
    """
    x, y = (cv2.Sobel(detail, -1, n, 1 - n, scale=1 / 8) for n in (1, 0))
    *flow, energy = (blur(each, sigma) for each in (x * x - y * y, 2 * x * y, x * x + y * y))
    return np.array(flow) / (energy + faint)


def strands(flow: np.ndarray, corner: tuple[int, int], lift: float, softness: float) -> np.ndarray:
    """Return log luma to add, at ZOOM times the size of the grids.

    `corner` is the grids' first row and column in the wide crop, which fixes the strands to the
    head. `lift` is the rise in the hair's level, and `softness` is a blur in the strands' pixels.
    """
    height, width = (ZOOM * side for side in flow.shape[1:])
    drawn = np.zeros((height, width), np.float32)
    if lift <= LIFTS[0]:  # as when hair is darkened
        return drawn
    turns = np.arctan2(flow[1], flow[0]) * (DIRECTIONS / 2 / np.pi)
    depth = DEPTH * ramp(lift, *LIFTS) * ramp(np.hypot(*flow), -SURE_FLOW, SURE_FLOW)
    top, left = (ZOOM * start % TILE for start in corner)
    for number, pattern in enumerate(_patterns()):
        away = np.abs((turns - number + DIRECTIONS / 2) % DIRECTIONS - DIRECTIONS / 2)
        weight = resize(depth * np.cos(away.clip(0, 1) * (np.pi / 2)), (width, height))
        cv2.accumulateProduct(weight, pattern[top : top + height, left : left + width], drawn)
    return gaussian(drawn, softness) if softness > 0.4 else drawn
