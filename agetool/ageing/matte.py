"""Sharpening a coarse mask to single strands, from the colours on either side of its edge."""

import cv2
import numpy as np

from agetool.imaging.filters import positive
from agetool.imaging.geometry import blur, ramp
from agetool.imaging.windows import Window

FIT_SIGMA = 2.4  # the radius of each local fit, in cells of the wide crop
# The variance of Y, Cb and Cr that is taken for noise. More makes the matte follow colour less.
NOISE = np.diag([0.05, 0.011, 0.011]).astype(np.float32) ** 2
MASK_RAMP = 0.35, 0.8  # the mask's values that the fit takes for no hair, and for all hair
GAIN, OFFSET = 1.45, 0.3  # alpha is GAIN * fit - OFFSET, which clips faint values at both ends


def _local_fits(ycc: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Fit mask = a + b Y + c Cb + d Cr around each cell, and return (height, width, 4): a to d.

    Cells where the mask is near 0 or 1 weigh most.
    """
    certainty = 0.04 + ramp(np.abs(mask - 0.55), 0.1, 0.42)
    y, b, r, m, weight = *cv2.split(ycc), ramp(mask, *MASK_RAMP), certainty
    cover = blur(weight, FIT_SIGMA)

    def mean(values: np.ndarray) -> np.ndarray:
        return blur(values * weight, FIT_SIGMA) / cover

    my, mb, mr, mm = map(mean, (y, b, r, m))
    yy, bb, rr = (
        mean(v * v) - mv * mv + NOISE[n, n] for n, (v, mv) in enumerate(((y, my), (b, mb), (r, mr)))
    )
    yb, yr, br = mean(y * b) - my * mb, mean(y * r) - my * mr, mean(b * r) - mb * mr
    ym, bm, rm = mean(y * m) - my * mm, mean(b * m) - mb * mm, mean(r * m) - mr * mm
    # Cramer's rule: far quicker than a general solver on thousands of 3x3 systems.
    first = bb * rr - br * br, yr * br - yb * rr, yb * br - yr * bb
    second = first[1], yy * rr - yr * yr, yb * yr - yy * br
    third = first[2], second[2], yy * bb - yb * yb
    determinant = yy * first[0] + yb * first[1] + yr * first[2]
    slopes = [
        (row[0] * ym + row[1] * bm + row[2] * rm) / determinant for row in (first, second, third)
    ]
    base = mm - slopes[0] * my - slopes[1] * mb - slopes[2] * mr
    return cv2.merge([base, *slopes])


class HairMatte:
    """An alpha matte for hair: a guided filter, fitted on grids and applied to finer pixels."""

    def __init__(self, ycc: np.ndarray, mask: np.ndarray) -> None:
        """`ycc` is (height, width, 3) YCbCr, and `mask` is the hair's probability there."""
        base, *slopes = cv2.split(_local_fits(ycc, mask))
        # Where colour does not explain the mask, fall back toward the mask itself.
        predicted = base + sum(slope * ycc[..., n] for n, slope in enumerate(slopes))
        residual = ramp(mask, *MASK_RAMP) - predicted
        base += np.minimum(blur(residual, 0.7), 0) * 0.8
        base += positive(residual) * ramp(mask, 0.8, 0.97)
        self._base, self._slopes = GAIN * base - OFFSET, [GAIN * slope for slope in slopes]

    def over(self, windows: list[Window], to_frame: np.ndarray) -> np.ndarray:
        """Return alpha, 0..1, at the first window's size. `to_frame` is the grids' matrix."""
        alpha, *slopes = windows[0].resample(to_frame, self._base, *self._slopes[: len(windows)])
        for window, slope in zip(windows, slopes, strict=True):
            alpha += slope * windows[0].resize_to_fit(window.values)
        return alpha.clip(0, 1)
