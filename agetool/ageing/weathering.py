"""The finest marks of age, which are smaller than the training pictures' pixels."""

import cv2
import numpy as np

from agetool.ageing.layout import DETAIL_SIZE, sample
from agetool.geometry import blur, grid, ramp


def _noise(rng: np.random.Generator, sigma: float) -> np.ndarray:
    noise = blur(rng.standard_normal(DETAIL_SIZE[::-1], np.float32), sigma)
    return noise / noise.std()


def _combed(noise: np.ndarray, angle: np.ndarray, steps: int, stride: float) -> np.ndarray:
    """Smear noise along a field of directions."""
    step = np.dstack([np.cos(angle), np.sin(angle)]) * stride
    places = grid(DETAIL_SIZE)
    total = sum(
        sample(noise, places + n * step) * (steps + 1 - abs(n)) for n in range(-steps, steps + 1)
    )
    return total / np.std(total)


def creases(
    pattern: np.ndarray, grain: np.ndarray, lined: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Take the CAAE's lines to DETAIL_SIZE, and add crepe and spots. Return log luma."""
    wander = np.dstack([_noise(rng, 28), _noise(rng, 28)]) * 1.6
    lines = cv2.resize(pattern, DETAIL_SIZE, interpolation=cv2.INTER_CUBIC)
    lines = sample(lines, grid(DETAIL_SIZE) + wander, cv2.INTER_CUBIC)
    # A real crease is sharp at its floor and soft at its shoulders.
    floor = np.minimum(lines - blur(lines, 2.2), 0)
    lines += 1.2 * (floor - blur(floor, 1.8))

    cos, sin = (cv2.resize(part, DETAIL_SIZE) for part in grain)
    angle = np.arctan2(sin, cos) / 2 + 0.2 * _noise(rng, 10)
    # Where combed noise crosses zero, it draws thin lines that fork and fade as creases do.
    ribs = _combed(_noise(rng, 1.3) - 0.5 * _noise(rng, 3), angle, 4, 2.5)
    crepe = -np.exp(-2.2 * np.abs(ribs)) * ramp(_noise(rng, 4), -1.2, 1.5)
    crepe = blur(crepe, 0.5) - blur(crepe, 2.5)
    where = cv2.resize(lined, DETAIL_SIZE)
    spots = ramp(_noise(rng, 2.8) + 0.35 * _noise(rng, 1.2) + 0.4 * _noise(rng, 25), 2.3, 3.8)
    mottle = 0.006 * _noise(rng, 1.6) + 0.005 * _noise(rng, 4) - 0.09 * spots
    return lines + (0.1 * crepe + mottle) * where
