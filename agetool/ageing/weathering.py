"""The finest marks of age, which are smaller than the training pictures' pixels."""

from functools import cached_property

import cv2
import numpy as np

from agetool.ageing.layout import DETAIL_SIZE, JAW_ARC, Layout
from agetool.faces.landmarks import TOP
from agetool.imaging.filters import displaced
from agetool.imaging.geometry import blur, grid, ramp

CREASING = 3.6
DEEPEST_CREASE, THROAT_DEPTH, DRAPE_DEPTH = 0.2, 0.14, 0.19  # in log luma


def _enlarged(layer: np.ndarray) -> np.ndarray:
    return cv2.resize(layer, DETAIL_SIZE, interpolation=cv2.INTER_CUBIC)


def _noise(rng: np.random.Generator, sigma: float) -> np.ndarray:
    """Broad noise is drawn on a coarse grid."""
    step = max(int(sigma / 1.4), 1)
    shape = [length // step for length in DETAIL_SIZE[::-1]]
    noise = blur(rng.standard_normal(shape, np.float32), sigma / step)
    noise /= noise.std()
    return _enlarged(noise) if step > 1 else noise


def _combed(noise: np.ndarray, angle: np.ndarray, steps: int, stride: float) -> np.ndarray:
    """Smear noise along a field of directions."""
    x, y = np.cos(angle) * stride, np.sin(angle) * stride
    total = sum(
        displaced(noise, n * x, n * y, False) * (steps + 1 - abs(n))
        for n in range(-steps, steps + 1)
    )
    return np.asarray(total / np.std(total))


def _creases(shading: np.ndarray, sigma: float, width: float) -> np.ndarray:
    """Draw a sharp floor along each soft valley that is about `sigma` wide.

    Training pictures are small and averages are blurred, but a real crease ends in a cusp.
    """
    smooth = cv2.GaussianBlur(shading, (0, 0), sigma)
    dx, dy = (cv2.Sobel(smooth, -1, n, 1 - n, scale=1 / 8) for n in (1, 0))
    xx, xy, yy = (cv2.Sobel(smooth, -1, n, 2 - n, scale=1 / 4) for n in (2, 1, 0))
    unlike, doubled = cv2.cartToPolar(xx - yy, 2 * xy)
    curvature = ((xx + yy + unlike) / 2).clip(1e-7, np.inf)
    beside, below = cv2.polarToCart(np.ones_like(doubled), doubled / 2)
    distance = (dx * beside + dy * below) / curvature
    depth = blur(np.minimum(curvature, unlike) * sigma**2, 0.7)
    depth *= ramp(depth, 0.002, 0.012)
    # Skin hangs over a crease from above, so the upper wall is dark and the lower one is lit.
    away = np.abs(distance).clip(0, 50)
    floor = cv2.exp(away * (-1 / width))
    tanh = np.copysign(2 / (1 + floor * floor + 1e-9) - 1, distance)
    return depth * (0.35 * tanh * cv2.exp(away * (-1 / (1.2 * sigma))) * below - floor)


class Weathering:
    """Adds procedural creases, fine wrinkles, pores and age spots to the CAAE's lines."""

    def __init__(self, grain: np.ndarray, lined: np.ndarray, layout: Layout) -> None:
        """Both maps are the `Caae`'s, of the same names."""
        jaw, top = layout.pixels(DETAIL_SIZE)[JAW_ARC[::-1]], layout.pixels(DETAIL_SIZE)[TOP]
        face_size, (x, y) = jaw[:, 1].max() - top[1], cv2.split(grid(DETAIL_SIZE))
        # In face sizes: from the middle of the neck, and down from the jaw.
        self._across = (x - top[0]) / face_size
        self._below = (y - np.interp(x[0], *jaw.T).astype(np.float32)) / face_size
        self._grain, self._lined = grain, _enlarged(lined)

    @cached_property
    def _crepe(self) -> np.ndarray:
        """One sheet serves everyone, since each person's is shifted and thinned in its own way."""
        rng, (cos, sin) = np.random.default_rng(0), map(_enlarged, self._grain)
        angle = np.arctan2(sin, cos) / 2 + 0.2 * _noise(rng, 10)
        # Where combed noise crosses zero, it draws thin lines that fork and fade as creases do.
        return -cv2.exp(-2.2 * np.abs(_combed(_noise(rng, 1.5), angle, 5, 3)))

    @cached_property
    def _pores(self) -> np.ndarray:
        return _noise(np.random.default_rng(1), 0.9)

    @cached_property
    def _drapes(self) -> np.ndarray:
        """Folds that hang across the neck, from under each ear down toward the breastbone."""
        rng = np.random.default_rng(2)
        angle = -0.75 * np.tanh(6 * self._across) + 0.1 * _noise(rng, 14)
        broad, fine = (_combed(_noise(rng, sigma), angle, 6, sigma * 2) for sigma in (3.6, 1.6))
        drapes = -cv2.exp(-2.4 * np.abs(broad)) - 0.5 * cv2.exp(-2 * np.abs(fine))
        return blur(drapes, 0.7) - blur(drapes, 6)

    def neck(self, rng: np.random.Generator) -> np.ndarray:
        """Return an old neck's log luma at DETAIL_SIZE: a hollow between two cords, and folds."""
        below, across = self._below, self._across + 0.006 * _noise(rng, 24)
        apart, length = rng.uniform(0.045, 0.065), rng.uniform(0.3, 0.42)
        # In widths of the hollow, which narrows to a point under the chin.
        outside = np.abs(across) / (apart * np.sqrt((below / 0.15).clip(0.05, 1.6)))
        throat = 0.35 * np.exp(-np.square(2.2 * (outside - 1.25))) - np.exp(-(outside**3))
        throat -= 0.3 * np.exp(-np.square(1.3 * (outside - 2.5)))
        throat *= ramp(below, 0.01, 0.08) * ramp(below, length, 0.03) * (1 + 0.2 * _noise(rng, 26))
        drapes = np.roll(self._drapes, rng.integers(-40, 41), 0) * ramp(_noise(rng, 12), -2, 1.2)
        mottle = 0.008 * _noise(rng, 4) - 0.07 * ramp(_noise(rng, 2.2), 2, 3.5)
        return THROAT_DEPTH * throat + (DRAPE_DEPTH * drapes + mottle) * ramp(below, 0.02, 0.1)

    def lines(
        self, tone: np.ndarray, pattern: np.ndarray, depth: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return log luma at DETAIL_SIZE: the CAAE's lines at `depth`, with creases and spots.

        `tone` is the change in log luma that goes with them, whose folds get creases too.
        """
        tone, pattern, depth, lined = *map(_enlarged, (tone, pattern, depth)), self._lined
        x, y = 1.6 * _noise(rng, 24), 1.6 * _noise(rng, 24)
        lines = displaced(pattern, x, y, True) * depth * ramp(self._below, 0.06, 0)
        creases = _creases(tone + 0.8 * lines, 4.5, 1.5) + _creases(lines, 1.6, 0.8)
        creases = DEEPEST_CREASE * np.tanh(creases * np.square(lined) * (CREASING / DEEPEST_CREASE))

        places = rng.integers(-12, 13, 2).tolist()
        crepe, pores = (np.roll(sheet, places, (0, 1)) for sheet in (self._crepe, self._pores))
        crepe = crepe * ramp(_noise(rng, 4), -1.2, 1.5)
        crepe = blur(crepe, 0.5) - blur(crepe, 2.5)
        spots = ramp(_noise(rng, 2.8) + 0.3 * pores + 0.4 * _noise(rng, 25), 2.3, 3.8)
        mottle = 0.009 * pores + 0.005 * _noise(rng, 4) - 0.09 * spots
        fine = (0.17 * crepe + mottle) * lined * depth
        return lines + blur(creases, 0.45) - 0.9 * blur(creases, 4) + fine
