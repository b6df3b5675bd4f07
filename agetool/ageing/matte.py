"""Sharpening a coarse mask to single strands, from the colours on either side of its edge."""

import cv2
import numpy as np

from agetool.imaging.filters import positive
from agetool.imaging.geometry import blur, ramp
from agetool.imaging.windows import Window

REACH = 2.4  # of each local fit, in pairs of cells
NOISE = np.diag([0.05, 0.011, 0.011]).astype(np.float32) ** 2  # differences that prove nothing


def _local_fits(ycc: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Fit mask = a + b Y + c Cb + d Cr around each cell, where the mask is sure. Return a to d."""
    sure = 0.04 + ramp(np.abs(mask - 0.5), 0.1, 0.45)
    size = -(-mask.shape[1] // 2), -(-mask.shape[0] // 2)
    layers = *cv2.split(ycc), ramp(mask, 0.25, 0.85), sure
    y, b, r, m, weight = (cv2.resize(layer, size) for layer in layers)
    cover = blur(weight, REACH)

    def mean(values: np.ndarray) -> np.ndarray:
        return blur(values * weight, REACH) / cover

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
    return cv2.resize(cv2.merge([base, *slopes]), mask.shape[::-1])


class HairMatte:
    def __init__(self, ycc: np.ndarray, mask: np.ndarray) -> None:
        """Both are grids of one size."""
        base, *slopes = cv2.split(_local_fits(ycc, mask))
        # What colour cannot explain, the mask's own edge must.
        said = base + sum(slope * ycc[..., n] for n, slope in enumerate(slopes))
        missed = ramp(mask, 0.25, 0.85) - said
        base += np.minimum(blur(missed, 1.2), 0) * 0.8
        base += positive(missed) * ramp(mask, 0.9, 0.99)
        self._base, self._slopes = 1.45 * base - 0.3, [1.45 * slope for slope in slopes]

    def over(self, windows: list[Window], to_frame: np.ndarray) -> np.ndarray:
        """Return the share of each pixel of the first window that the mask really covers."""
        share, *slopes = windows[0].spread(
            to_frame, self._base, *self._slopes[: len(windows)], grain=2
        )
        for window, slope in zip(windows, slopes, strict=True):
            share += slope * windows[0].fitted(window.values)
        return share.clip(0, 1)
