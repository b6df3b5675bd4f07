"""The picture of an unwrapped face on which an artist paints how much of the edit to give.

The amount is its blue channel alone, and the face is drawn in red and green alone. Grey paint of
any softness or opacity can therefore be read back without knowing the face under it.
"""

from pathlib import Path

import numpy as np

from agetool.errors import AgetoolError
from agetool.imaging.filters import resize
from agetool.imaging.montage import strip
from agetool.media.stills import read_still
from agetool.networks.specs import DETAIL_SIZE

NORMAL = 128  # the grey, of 255, that leaves the edit as it is
LEGEND = "Paint black for none of the edit, mid-grey for all, white for double"
MAX_LEGEND = 0.9  # the amount by which its letters may show in blue, as they do in a JPEG
MAX_STRETCH = 0.02  # the share by which a map's proportions may be off


def _legend() -> np.ndarray:
    return strip(LEGEND, DETAIL_SIZE[0], 16)


def canvas_of(face: np.ndarray) -> np.ndarray:
    """Take an unwrapped face to the picture to paint on. Both are uint8 RGB at DETAIL_SIZE."""
    legend = _legend()
    canvas = np.vstack([face[: -len(legend)], legend])
    canvas[..., 2] = NORMAL
    return canvas


def read_map(path: Path) -> np.ndarray:
    """Return the amounts, 0..2, as float32 at DETAIL_SIZE. What is transparent is 1."""
    colour, alpha = read_still(path)
    height, width = colour.shape[:2]
    if abs(width / height * DETAIL_SIZE[1] / DETAIL_SIZE[0] - 1) > MAX_STRETCH:
        raise AgetoolError(
            f"{path} is {width}x{height}, which is not the shape of a map. Paint on the picture "
            "from `agetool unwrap`, and do not crop it."
        )
    amounts = colour[..., 2] * np.float32(255 / NORMAL)
    amounts = resize(amounts if alpha is None else 1 + alpha * (amounts - 1), DETAIL_SIZE, True)
    letters = _legend()[..., 0] > NORMAL
    foot = amounts[-len(letters) :]
    if foot[letters].mean() - foot[~letters].mean() > MAX_LEGEND:
        raise AgetoolError(
            f"{path} was converted to grey or recoloured, so the face would be read as paint. "
            "Paint on the yellow and blue picture as it is."
        )
    return amounts
