"""The finest marks of age, which are smaller than the training pictures' pixels."""

import cv2
import numpy as np

from agetool.ageing.layout import DETAIL_SIZE, sample
from agetool.geometry import blur, grid, ramp

CREASING = 3.6
DEEPEST_CREASE = 0.2  # in log luma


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


def _creases(shading: np.ndarray, sigma: float, width: float) -> np.ndarray:
    """Draw a sharp floor along each soft valley that is about `sigma` wide.

    Training pictures are small and averages are blurred, but a real crease ends in a cusp.
    """
    smooth = cv2.GaussianBlur(shading, (0, 0), sigma)
    dx, dy = (cv2.Sobel(smooth, -1, n, 1 - n, scale=1 / 8) for n in (1, 0))
    xx, xy, yy = (cv2.Sobel(smooth, -1, n, 2 - n, scale=1 / 4) for n in (2, 1, 0))
    unlike = np.sqrt((xx - yy) ** 2 + 4 * xy**2)
    curvature = np.maximum((xx + yy + unlike) / 2, 1e-7)
    across = np.arctan2(2 * xy, xx - yy) / 2
    below = np.sin(across)
    distance = (dx * np.cos(across) + dy * below) / curvature
    depth = blur(np.minimum(curvature, unlike) * sigma**2, 0.7)
    depth *= ramp(depth, 0.002, 0.012)
    # Skin hangs over a crease from above, so the upper wall is dark and the lower one is lit.
    walls = np.tanh(distance / width) * np.exp(-np.abs(distance) / (1.2 * sigma)) * below
    return depth * (0.35 * walls - np.exp(-np.abs(distance) / width))


def weathered(
    tone: np.ndarray,
    pattern: np.ndarray,
    depth: np.ndarray,
    grain: np.ndarray,
    lined: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return log luma at DETAIL_SIZE: the CAAE's lines at `depth`, with creases and spots.

    `tone` is the change in log luma that goes with them, whose folds get creases too.
    """
    tone, pattern, depth, lined, cos, sin = (
        cv2.resize(layer, DETAIL_SIZE, interpolation=cv2.INTER_CUBIC)
        for layer in (tone, pattern, depth, lined, *grain)
    )
    wander = np.dstack([_noise(rng, 24), _noise(rng, 24)]) * 1.6
    lines = sample(pattern, grid(DETAIL_SIZE) + wander, cv2.INTER_CUBIC) * depth
    creases = _creases(tone + 0.8 * lines, 4.5, 1.5) + _creases(lines, 1.6, 0.8)
    creases = DEEPEST_CREASE * np.tanh(creases * np.square(lined) * (CREASING / DEEPEST_CREASE))

    angle = np.arctan2(sin, cos) / 2 + 0.2 * _noise(rng, 10)
    # Where combed noise crosses zero, it draws thin lines that fork and fade as creases do.
    ribs = _combed(_noise(rng, 1.5), angle, 5, 3)
    crepe = -np.exp(-2.2 * np.abs(ribs)) * ramp(_noise(rng, 4), -1.2, 1.5)
    crepe = blur(crepe, 0.5) - blur(crepe, 2.5)
    spots = ramp(_noise(rng, 2.8) + 0.35 * _noise(rng, 1.2) + 0.4 * _noise(rng, 25), 2.3, 3.8)
    mottle = 0.009 * _noise(rng, 0.9) + 0.005 * _noise(rng, 4) - 0.09 * spots
    fine = (0.17 * crepe + mottle) * lined * depth
    return lines + blur(creases, 0.45) - 0.9 * blur(creases, 4) + fine
