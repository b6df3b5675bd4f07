"""Each network's input crop and output classes, on which its training and its use must agree."""

from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise


@dataclass(frozen=True)
class Framing:
    """A square crop around a face, turned upright. A face size is about forehead to chin."""

    pixels: int  # the crop's side
    span: float  # the crop's side, in face sizes
    drop: float = 0.0  # how far below the face's centre the crop's centre lies, in face sizes

    @property
    def face_pixels(self) -> float:
        """How many of the crop's pixels make a face size."""
        return self.pixels / self.span


POINTS = 468  # of a mesh
MESH = Framing(pixels=112, span=1.4)
ORIENTATION = Framing(pixels=48, span=1.7)
ESTIMATOR = Framing(pixels=96, span=1.0, drop=0.02)  # as tight as UTKFace's crops
EMBEDDING = Framing(pixels=64, span=1.1, drop=-0.02)
PORTRAIT = Framing(pixels=224, span=1.1)  # for the paper's CAAE
HEAD = Framing(pixels=256, span=2.7, drop=0.15)  # the head crop, for parsing and rendering
WIDE = Framing(pixels=256, span=5.4, drop=1.1)  # the wide crop, which holds all of the hair
PARSER_PIXELS = 224  # the side of the parser's input: the wide crop, with the face magnified
HAIR_INPUTS, HAIR_STRIDE = 16, 8  # the hair network's channels, and its coarsest step in cells
# The widths and heights of maps in the skin layout: the coarse ones, and those of fine lines.
TONE_SIZE, DETAIL_SIZE = (144, 192), (576, 768)


OLDEST = 100  # years
AGE_KNOTS = (1, 4, 8, 13, 18, 25, 35, 47, 60, 74, OLDEST)  # between which the CAAE interpolates
AGE_GROUP_ENDS = (5, 10, 15, 20, 30, 40, 50, 60, 70)  # of the CAAE paper's ten groups
AGE_GROUPS = {  # each with an age in its middle
    **{f"{low + 1}-{high}": (low + 1 + high) / 2 for low, high in pairwise((-1, *AGE_GROUP_ENDS))},
    f"{AGE_GROUP_ENDS[-1]}+": AGE_GROUP_ENDS[-1] + 8,
}
SEXES = ("male", "female")
RACES = ("african", "asian-latino", "european-mena", "indian")
ESTIMATES = [OLDEST + 1, len(SEXES), len(RACES)]  # the lengths of an estimator's outputs


class Part(IntEnum):
    """The parser's classes."""

    BACKGROUND = 0
    SKIN = 1
    NECK = 2  # and the bare chest
    HAIR = 3
    BROWS = 4
    BEARD = 5
    GLASSES = 6
    EYES_AND_MOUTH = 7
    OCCLUDER = 8  # something in front of the head
