"""Finding the lines that a face already has, so that an edit can deepen or remove them."""

import cv2
import numpy as np

from agetool.imaging.filters import filtered, resize
from agetool.imaging.geometry import blur, ramp

DERIVATIVE, SMOOTHING = np.array([[-1, 0, 1], [1, 2, 1]], np.float32)  # Sobel's kernel
# The blurs that bound three frequency bands, in face sizes. Pores are finer than the first.
BAND_SIGMAS = (0.0016, 0.0042, 0.011, 0.03)
MAX_DEPTH = 0.22  # of a line to remove, in log luma. A stronger edge is a shadow's or a feature's
LINE_COHERENCE = 0.15, 0.55  # the structure tensor's coherence where nothing is a line, and all is
DEEPENED_RANGE = -0.06, 0.015  # the log luma to which lines are clipped before they are deepened
# Pores stand out more on taut skin, and without them a smoothed face looks airbrushed. So removal
# adds this share of them, up to this log luma.
PORE_GAIN, MAX_PORE_DEPTH = 0.9, 0.05
# The shares that are removed: of the middle band anywhere, of it further along lines, and of the
# broad band.
MIDDLE_SHARE, MIDDLE_LINE_SHARE, BROAD_SHARE = 0.45, 0.55, 0.7


def line_share(band: np.ndarray, sigma: float) -> np.ndarray:
    """Return 1 where the band runs one way, and 0 on pores, moles and grain, which do not."""
    dx, dy = filtered(band, DERIVATIVE, SMOOTHING), filtered(band, SMOOTHING, DERIVATIVE)
    size = band.shape[1], band.shape[0]
    small = max(round(size[0] / max(sigma, 2)), 1), max(round(size[1] / max(sigma, 2)), 1)
    xx, yy, xy = (
        blur(resize(product, small, True), 1.5) for product in (dx * dx, dy * dy, dx * dy)
    )
    coherence = ((xx - yy) ** 2 + 4 * xy**2) ** 0.5 / (xx + yy + 1e-7)
    return resize(ramp(coherence, *LINE_COHERENCE), size)


def lines_to_deepen(raised_luma: np.ndarray, face_size: float) -> np.ndarray:
    """Return the lines of a face as log luma, to add more of.

    `raised_luma` is a float32 map of luma + BLACK, and `face_size` is in its pixels.
    """
    log_luma = cv2.log(raised_luma)
    lines = blur(log_luma, max(BAND_SIGMAS[1] * face_size, 0.7)) - blur(
        log_luma, max(BAND_SIGMAS[2] * face_size, 1.4)
    )
    return lines.clip(*DEEPENED_RANGE)


def lines_to_remove(raised_luma: np.ndarray, face_size: float) -> np.ndarray:
    """Return the lines of a face as log luma, to subtract. The arguments are as for deepening."""
    log_luma = cv2.log(raised_luma)
    smooth = [blur(log_luma, max(width * face_size, 0.3)) for width in BAND_SIGMAS]
    fine, middle, broad = (smooth[n] - smooth[n + 1] for n in range(3))
    along = line_share(fine + middle, BAND_SIGMAS[1] * face_size)
    lines = fine * along - PORE_GAIN * (log_luma - smooth[1]).clip(
        -MAX_PORE_DEPTH, MAX_PORE_DEPTH
    ) * (1 - along)
    lines += (
        middle * (MIDDLE_SHARE + MIDDLE_LINE_SHARE * line_share(middle, BAND_SIGMAS[2] * face_size))
        + BROAD_SHARE * broad
    )
    return MAX_DEPTH * np.tanh(lines / MAX_DEPTH)
