"""Mapping edited colours back to a palette, with ordered dithering."""

import numpy as np

CANDIDATES = 6  # nearest palette entries that are tried as the second colour of a mix
BAYER = (np.array([[0, 8, 2, 10], [12, 4, 14, 6], [3, 11, 1, 9], [15, 7, 13, 5]]) + 0.5) / 16


def dithered(rgb: np.ndarray, where: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """Return an index into the (n, 3) palette for each pixel of `rgb` at which `where` is true.

    The nearest entry alone would round a slight edit away. So each colour is mixed from two
    entries, in a fixed pattern that does not flicker. A colour that is in the palette is exact.
    """
    from scipy.spatial import KDTree

    rows, columns = np.nonzero(where)
    colours, entries = rgb[where].astype(np.float32), palette.astype(np.float32)
    near = KDTree(entries).query(colours, range(1, min(CANDIDATES, len(entries)) + 1))[1]
    missing = (colours - entries[near[:, 0]])[:, None]
    steps = entries[near] - entries[near[:, :1]]
    shares = ((missing * steps).sum(2) / (np.square(steps).sum(2) + 1e-6)).clip(0, 1)
    best = np.square(missing - shares[..., None] * steps).sum(2).argmin(1)
    each = np.arange(len(colours))
    takes_second = shares[each, best] > BAYER[rows % len(BAYER), columns % len(BAYER)]
    return near[each, best * takes_second]
