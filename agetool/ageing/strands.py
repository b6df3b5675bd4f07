"""Drawing strands on hair that is too dark to show its own, and would turn grey like felt."""

from functools import cache

import cv2
import numpy as np

from agetool.imaging.filters import gaussian, resize
from agetool.imaging.geometry import blur

ZOOM = 3  # pixels of the strands for each cell of the wide crop
TILE, DIRECTIONS = 240, 8  # the side in pixels of a pattern that repeats, and how many there are
# Of strands, wisps and locks: the sigmas across and along them in pixels, and their share.
KINDS = (0.55, 9, 0.62), (1.2, 13, 0.62), (2.8, 20, 0.48)
OUTLINE_WEIGHT, HANGING = (
    0.5,
    2e-5,
)  # where its own detail is faint, hair follows its outline, or hangs
FLOW_SIGMA = 3  # cells, over which a direction is averaged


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


def strands(
    detail: np.ndarray, hair: np.ndarray, corner: tuple[int, int], softness: float
) -> np.ndarray:
    """Return strands that follow the hair, at ZOOM times the size of its grids.

    `detail` is the hair's own, in log luma. `corner` is the grids' first row and column in the wide
    crop, which fixes the strands to the head. `softness` is a blur in their pixels.
    """
    doubled = np.full(hair.shape, HANGING, np.complex64)  # twice the angle across the strands
    for layer in (blur(detail, 0.6), OUTLINE_WEIGHT * blur(hair, 4)):
        x, y = (cv2.Sobel(layer, -1, n, 1 - n, scale=1 / 8) for n in (1, 0))
        doubled += blur(x * x - y * y, FLOW_SIGMA) + 2j * blur(x * y, FLOW_SIGMA)
    turns = np.angle(doubled) * (DIRECTIONS / 2 / np.pi)
    height, width = (ZOOM * side for side in hair.shape)
    top, left = (ZOOM * start % TILE for start in corner)
    drawn = np.zeros((height, width), np.float32)
    for number, pattern in enumerate(_patterns()):
        away = np.abs((turns - number + DIRECTIONS / 2) % DIRECTIONS - DIRECTIONS / 2)
        weight = resize(np.cos(away.clip(0, 1) * (np.pi / 2)), (width, height))
        cv2.accumulateProduct(weight, pattern[top : top + height, left : left + width], drawn)
    return gaussian(drawn, softness) if softness > 0.4 else drawn
