"""Laying out labelled tiles for contact sheets and previews. All are uint8 RGB."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

BACKDROP = (32, 32, 32)


def strip(text: str, width: int, size: int = 18, centred: bool = True) -> np.ndarray:
    """Return a line of text as (height, width, 3) uint8 RGB. `size` is the font's, in pixels."""
    image = Image.new("RGB", (width, size * 5 // 3), BACKDROP)
    place = (width / 2 if centred else size / 2), image.height / 2
    font, anchor = ImageFont.load_default(size), "mm" if centred else "lm"
    ImageDraw.Draw(image).text(place, " ".join(text.split()), "white", font, anchor=anchor)
    return np.asarray(image)


def labelled(tile: np.ndarray, text: str, size: int = 18) -> np.ndarray:
    """Return a (height, width, 3) uint8 tile with a line of text above it."""
    return np.vstack([strip(text, tile.shape[1], size), tile])
