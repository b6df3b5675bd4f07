"""Changing the lightness and colour of hair while keeping the picture's own strands."""

import numpy as np

from agetool.imaging.windows import Window


def relight(windows: list[Window], luma: Window, lift: np.ndarray, contrast: np.ndarray) -> None:
    """Apply a change that was worked out on the reduced `luma` to the first window, in place.

    The maps are of `luma`'s size. `lift` is the luma to add, and `contrast` the extra gain of
    detail that is finer than `luma`.
    """
    full = windows[0]
    full.values *= full.resize_to_fit(contrast + 1)
    full.values += full.resize_to_fit(lift - contrast * luma.values)
