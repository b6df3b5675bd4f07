"""Changing the lightness and colour of hair while keeping the picture's own strands."""

import numpy as np

from agetool.ageing.light import Light
from agetool.imaging.filters import positive
from agetool.imaging.geometry import blur
from agetool.imaging.windows import Window

DARK_TINT = np.array([-0.05, 0.07])  # Cb and Cr over luma that darkened hair gains: a brown
MAX_DARKENING = 0.85  # the share of a pixel's luma that may be taken away
DARK_CONTRAST = 0.1  # the gain in the finest detail of darkened hair


def darken(
    windows: list[Window], luma: Window, light: Light, share: np.ndarray, darker: float
) -> None:
    """Darken hair in `windows` toward `darker` times its luma, by a map of `share`, 0..1."""
    # Dark hair shows its strands far more than white does, so only the blurred luma is scaled.
    change = share * (darker - 1)
    lift = -np.minimum(
        positive(-change) * positive(blur(luma.values, 2.5)), MAX_DARKENING * abs(luma.values)
    )
    relight(
        windows, luma, lift, DARK_CONTRAST * share, share, light.tint + light.colour * DARK_TINT
    )


def relight(
    windows: list[Window],
    luma: Window,
    lift: np.ndarray,
    contrast: np.ndarray,
    tinted: np.ndarray,
    tint: np.ndarray,
) -> None:
    """Apply a change that was worked out on the reduced `luma` to `windows`, in place.

    The maps are of `luma`'s size. `lift` is the luma to add, `contrast` the extra gain of detail
    that is finer than `luma`, and `tinted` the share of the old colour to replace. `tint` is the
    new colour, as Cb and Cr over luma.
    """
    full, *chromas = windows
    full.values *= full.resize_to_fit(contrast + 1)
    full.values += full.resize_to_fit(lift - contrast * luma.values)
    # Added luma has the tint already, and `tinted` of the old colour gives way to it.
    gained = lift + tinted * luma.values
    for chroma, ratio in zip(chromas, tint.tolist(), strict=False):
        chroma.values += (
            ratio * chroma.resize_to_fit(gained) - chroma.resize_to_fit(tinted) * chroma.values
        )
