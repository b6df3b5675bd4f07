"""Correcting the parser's hair by the colours of this one head.

The parser can miss a lock that it would know for hair beside the crown, and can take a wall for
hair. The colours of what is surely hair, against those of its surroundings, are further evidence.
"""

import numpy as np
from scipy.ndimage import gaussian_filter

from agetool.ageing.head import HeadCrop, cached_per_parse
from agetool.imaging.geometry import blur
from agetool.networks.specs import Part

BINS = 20  # of a histogram, along the root of luma and along each chroma
CHROMA_RANGE = 0.17  # on each side of grey; anything beyond falls in the last bin
BIN_BLUR, BIN_FLOOR = 0.8, 1e-4  # in bins; and the share that any colour is taken to have
SURROUNDINGS = 10  # the sigma, in cells, within which they count most
EVIDENCE = 0.6  # the power of the colours' likelihood ratio, chosen on held-out masks


@cached_per_parse
def hair_mask(head: HeadCrop) -> np.ndarray:
    """Return a grid of the probability of hair, over a box of the wide crop."""
    hair, inside = head[Part.HAIR], head.in_frame
    shares = head.ycc / (2 * CHROMA_RANGE) + 0.5
    shares[..., 0] = np.sqrt(head.luma.clip(0))
    bins = (shares * BINS).astype(np.intp).clip(0, BINS - 1) @ (BINS**2, BINS, 1)

    def likelihood(weights: np.ndarray) -> np.ndarray:
        counts = np.bincount(bins.ravel(), (weights * inside).ravel(), BINS**3)
        smooth = gaussian_filter(counts.reshape((BINS,) * 3), BIN_BLUR, radius=2)
        return smooth.ravel() / (counts.sum() + 1) + BIN_FLOOR

    rest = 1 - hair
    around = rest * rest * rest * (4 * blur(hair, SURROUNDINGS)).clip(0.05, 1)
    ratio = np.log(likelihood(hair * hair * hair) / likelihood(around)).astype(np.float32)[bins]
    odds = hair * np.exp(EVIDENCE * blur(ratio, 0.7))
    return odds / (odds + rest.clip(1e-4))
