"""Structural similarity (SSIM; Wang and others, 2004), with scikit-image's default settings."""

import cv2
import numpy as np

WINDOW = 7  # pixels across
LUMINANCE_FLOOR, CONTRAST_FLOOR = (0.01 * 255) ** 2, (0.03 * 255) ** 2  # the paper's C1 and C2


def ssim(first: np.ndarray, second: np.ndarray) -> float:
    """Return the mean SSIM of two (height, width, channels) uint8 pictures: 1 if they are equal."""
    x, y, edge = first.astype(np.float64), second.astype(np.float64), WINDOW // 2
    mean_x, mean_y, mean_squares, mean_product = (
        cv2.blur(values, (WINDOW, WINDOW))[edge:-edge, edge:-edge]
        for values in (x, y, x * x + y * y, x * y)
    )
    squares, product = mean_x**2 + mean_y**2, mean_x * mean_y
    unbiased = WINDOW**2 / (WINDOW**2 - 1)
    variances, covariance = unbiased * (mean_squares - squares), unbiased * (mean_product - product)
    luminance = (2 * product + LUMINANCE_FLOOR) / (squares + LUMINANCE_FLOOR)
    structure = (2 * covariance + CONTRAST_FLOOR) / (variances + CONTRAST_FLOOR)
    return float((luminance * structure).mean())
