"""What each small network sees and says: the contract between its training and its use."""

from enum import IntEnum
from itertools import pairwise

import cv2
import numpy as np

from agetool.faces.landmarks import Framing

MESH = Framing(pixels=112, span=1.4)
ESTIMATOR = Framing(pixels=96, span=1.0, drop=0.02)  # as tight as UTKFace's crops
EMBEDDING = Framing(pixels=64, span=1.1, drop=-0.02)
PORTRAIT = Framing(pixels=224, span=1.1)  # for the paper's CAAE
HEAD = Framing(pixels=256, span=2.7, drop=0.15)
PARSER_PIXELS = 160

OLDEST = 100
AGE_GROUP_ENDS = (5, 10, 15, 20, 30, 40, 50, 60, 70)  # of the CAAE paper's ten groups
AGE_GROUPS = {  # each with an age in its middle
    **{f"{low + 1}-{high}": (low + 1 + high) / 2 for low, high in pairwise((-1, *AGE_GROUP_ENDS))},
    f"{AGE_GROUP_ENDS[-1]}+": AGE_GROUP_ENDS[-1] + 8,
}
SEXES = ("male", "female")
RACES = ("african", "asian-latino", "european-mena", "indian")


class Part(IntEnum):
    """The parser's classes."""

    BACKGROUND = 0
    SKIN = 1
    NECK = 2
    HAIR = 3
    BROWS = 4
    BEARD = 5
    GLASSES = 6
    EYES_AND_MOUTH = 7
    OCCLUDER = 8  # something in front of the head


def _lens(position: np.ndarray) -> np.ndarray:
    """Take -1..1 in the parser's picture to -1..1 in the head crop, magnifying the middle."""
    return 0.62 * position + 0.38 * position**3


def _centres(pixels: int) -> np.ndarray:
    return (np.arange(pixels) + 0.5) * 2 / pixels - 1


def _grid(positions: np.ndarray, pixels: int) -> np.ndarray:
    line = (positions + 1) * pixels / 2 - 0.5
    return np.dstack(np.meshgrid(line, line)).astype(np.float32)


_MAGNIFY = _grid(_lens(_centres(PARSER_PIXELS)), HEAD.pixels)
PARSED_PLACES = _grid(_lens(_centres(PARSER_PIXELS // 2)), HEAD.pixels)  # in the head crop
_GLANCED = _grid(_lens(_centres(PARSER_PIXELS // 2)), HEAD.pixels // 2)
_FINE = np.linspace(-1, 1, 1001)
_RESTORE = _grid(np.interp(_centres(HEAD.pixels), _lens(_FINE), _FINE), PARSER_PIXELS // 2)


def magnify(head: np.ndarray) -> np.ndarray:
    """Resample a head crop for the parser: long hair fits, yet the face gets half the width."""
    return cv2.remap(head, _MAGNIFY, None, cv2.INTER_LINEAR)


def magnify_glance(glance: np.ndarray) -> np.ndarray:
    """Resample a head crop of half the size to match the parser's output."""
    return cv2.remap(glance, _GLANCED, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)


def magnify_labels(labels: np.ndarray) -> np.ndarray:
    """Resample a head crop's labels to match the parser's output."""
    columns, rows = np.round(PARSED_PLACES).astype(int).transpose(2, 0, 1)
    return labels[rows, columns].astype(np.int16)


def restore(parsed: np.ndarray) -> np.ndarray:
    """Take a map at half the parser's input size back to the head crop."""
    return cv2.remap(parsed, _RESTORE, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
