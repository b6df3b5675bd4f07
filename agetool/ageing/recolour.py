"""Changing the lightness and colour of hair, through the picture's own strands."""

import numpy as np

from agetool.ageing.light import Light
from agetool.imaging.filters import positive
from agetool.imaging.geometry import blur
from agetool.imaging.windows import Window

DARK_TINT = np.array([-0.05, 0.07])


def darken(
    windows: list[Window], luma: Window, light: Light, share: np.ndarray, darker: float
) -> None:
    # Dark hair shows its strands far more than white does, so they keep their contrast.
    change = share * (darker - 1)
    lift = -np.minimum(
        positive(-change) * positive(blur(luma.values, 2.5)), 0.85 * abs(luma.values)
    )
    relight(windows, luma, lift, 0.1 * share, share, light.tint + light.colour * DARK_TINT)


def relight(
    windows: list[Window],
    luma: Window,
    lift: np.ndarray,
    contrast: np.ndarray,
    tinted: np.ndarray,
    tint: np.ndarray,
) -> None:
    """Carry a change that was worked out on the reduced `luma` to the picture's own pixels."""
    full, *chromas = windows
    full.values *= full.fitted(contrast + 1)
    full.values += full.fitted(lift - contrast * luma.values)
    # Added luma has the tint already, and `tinted` of the old colour gives way to it.
    gained = lift + tinted * luma.values
    for chroma, ratio in zip(chromas, tint.tolist(), strict=False):
        chroma.values += ratio * chroma.fitted(gained) - chroma.fitted(tinted) * chroma.values
