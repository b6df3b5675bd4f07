"""Synthetic strands for hair that was filmed too dark to show any, and would turn a flat grey."""

import math
from functools import cache

import cv2
import numpy as np

from agetool.ageing.head import HeadCrop, cached_per_parse
from agetool.imaging.geometry import blur, scaling
from agetool.imaging.windows import Window
from agetool.networks.specs import HEAD, Part

ANGLES = np.arange(6) * np.pi / 6  # the directions of the streaks, in radians
ZOOM = 2  # pixels of the streaks to a cell of the head crop


@cache
def _streaks() -> np.ndarray:
    """Return noise that is streaked along each of ANGLES, fixed to the head crop."""
    side = HEAD.pixels * ZOOM
    noise = np.fft.rfft2(np.random.default_rng(0).standard_normal((side, side)))
    down, across = np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side)
    cos, sin = np.cos(ANGLES)[:, None, None], np.sin(ANGLES)[:, None, None]
    along, normal = across * cos + down * sin, np.abs(down * cos - across * sin)
    # A narrower wedge of frequencies makes longer streaks, and a shorter one makes thicker streaks.
    wedges = np.exp(-((along / (0.012 + 0.07 * normal)) ** 2) - (normal / 0.33) ** 2)
    streaks = np.fft.irfft2(noise * wedges * normal / (normal + 0.04))
    return (streaks / streaks.std()).astype(np.float32)


@cached_per_parse
def _oriented(head: HeadCrop) -> np.ndarray:
    """Blend the streaks by the hair's local direction, which its structure tensor gives."""
    hair = head[Part.HAIR]
    shading = np.sqrt(np.abs(head.luma) + 0.01) * hair + 0.3 * hair
    dx, dy = (cv2.resize(cv2.Sobel(shading, -1, n, 1 - n), None, fx=0.5, fy=0.5) for n in (1, 0))
    scale = 1 / (dx * dx + dy * dy + 0.01)
    cos, sin = blur((dy * dy - dx * dx) * scale, 3.5), blur(-2 * dx * dy * scale, 3.5)
    length = np.sqrt(cos * cos + sin * sin) + 1e-6
    rows, columns = (
        slice(s.start * ZOOM, (s.start + n) * ZOOM)
        for s, n in zip(head.box, hair.shape, strict=True)
    )
    streaks = _streaks()[:, rows, columns]
    total = np.zeros_like(streaks[0])
    for angle, streak in zip(ANGLES.tolist(), streaks, strict=True):
        agreement = (cos * math.cos(2 * angle) + sin * math.sin(2 * angle)) / length
        share = np.sqrt(np.maximum(2 * agreement - 1, 0) / 1.3)
        cv2.accumulateProduct(streak, cv2.resize(share, total.shape[::-1]), total)
    return total


@cached_per_parse
def _softened(head: HeadCrop, sigma: float) -> np.ndarray:
    return blur(_oriented(head), sigma) if sigma > 0.55 else _oriented(head)


def strands(head: HeadCrop, window: Window) -> np.ndarray:
    """Return noise of deviation up to about 1 over `window`, along the hair's locks and outline."""
    softness = max(head.light.blur_across, head.light.blur_down) * ZOOM * HEAD.pixels / HEAD.span
    total = _softened(head, round(max(softness, 0.5 * ZOOM / head.cell(window)), 1))
    return window.resample(head.to_frame @ scaling(1 / ZOOM, 1 / ZOOM), total)[0]
