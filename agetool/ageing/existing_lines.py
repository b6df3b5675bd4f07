"""Deepening or removing the lines that a face already has, and nothing else."""

import cv2
import numpy as np

from agetool.imaging.filters import filtered, resize
from agetool.imaging.geometry import blur, ramp

SLOPE, LEVEL = np.array([[-1, 0, 1], [1, 2, 1]], np.float32)  # Sobel's kernel
WIDTHS = (0.0016, 0.0042, 0.011, 0.03)  # edges of the bands, in face sizes; pores are finer
DEEPEST = 0.22  # in log luma. A stronger edge is a shadow's or a feature's


def _line_share(band: np.ndarray, sigma: float) -> np.ndarray:
    """Return 1 where the band runs one way, and 0 on pores, moles and grain, which do not."""
    dx, dy = filtered(band, SLOPE, LEVEL), filtered(band, LEVEL, SLOPE)
    size = band.shape[1], band.shape[0]
    small = max(round(size[0] / max(sigma, 2)), 1), max(round(size[1] / max(sigma, 2)), 1)
    xx, yy, xy = (
        blur(resize(product, small, True), 1.5) for product in (dx * dx, dy * dy, dx * dy)
    )
    coherence = ((xx - yy) ** 2 + 4 * xy**2) ** 0.5 / (xx + yy + 1e-7)
    return resize(ramp(coherence, 0.15, 0.55), size)


def deepened_lines(level: np.ndarray, face: float) -> np.ndarray:
    """Return the log luma of the lines in a face of `face` pixels, to add more of."""
    luma = cv2.log(level)
    lines = blur(luma, max(WIDTHS[1] * face, 0.7)) - blur(luma, max(WIDTHS[2] * face, 1.4))
    return lines.clip(-0.06, 0.015)


def whole_lines(level: np.ndarray, face: float) -> np.ndarray:
    """Likewise, to take away."""
    luma = cv2.log(level)
    smooth = [blur(luma, max(width * face, 0.3)) for width in WIDTHS]
    fine, middle, broad = (smooth[n] - smooth[n + 1] for n in range(3))
    # Pores stand out more on taut skin, and without them a smoothed face looks airbrushed.
    along = _line_share(fine + middle, WIDTHS[1] * face)
    lines = fine * along - 0.9 * (luma - smooth[1]).clip(-0.05, 0.05) * (1 - along)
    lines += middle * (0.45 + 0.55 * _line_share(middle, WIDTHS[2] * face)) + 0.7 * broad
    return DEEPEST * np.tanh(lines / DEEPEST)
