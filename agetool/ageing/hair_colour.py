"""Measuring a person's hair, once, so that every frame treats it alike."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import cv2
import numpy as np

from agetool.ageing.head import HeadCrop, cached_per_parse
from agetool.ageing.skin import BLACK
from agetool.imaging.filters import positive
from agetool.imaging.geometry import blur, mean_under, ramp
from agetool.networks.specs import WIDE, Part

LOCK_SIGMA = 1.5  # the size of a lock of hair, in cells of the wide crop
# The values of `HairColour` at which hair is not grey, and at which it is.
GREY_TINT, GREY_LIGHTNESS = (0.55, 0.36), (0.25, 0.6)
GREY_YELLOW, GREY_DYE = (0.2, 0.11), (-0.45, -0.3)  # both are of `off_tint`
# The `strands` at which dark hair shows no strands, and enough of them to turn white.
STRAND_CONTRAST = 0.012, 0.04
MIN_SKIN_TINT = 0.16  # paler skin counts as this, or any hair would seem colourful beside it
POSSIBLE_HAIR = 0.25  # the parser's probability from which a cell counts toward `certainty`
MIN_CERTAINTY = 0.8  # below this above the chin, most held-out heads have a poor mask
CHIN_ROW = round((0.5 + (0.5 - WIDE.drop) / WIDE.span) * WIDE.pixels)  # of the wide crop
FLAT_LIGHTNESS = 0.5, 0.3  # at which hair starts to need strands, and needs them fully
CLOTH_FLATNESS = 0.29  # the `flatness` from which hair may as well be cloth
CRUSHED_LEVEL = np.log(0.045 + BLACK)  # below this `log_luma`, a codec leaves only blocks
CRUSHED_SHARES, CRUSHED_GREYING = (0.2, 0.55), 0.7  # over which greying falls to the last
FLAT_GREYING = 0.55  # the share of the greying that hair without strands still gets


@dataclass(frozen=True)
class HairColour:
    """The hair of one person's scalp."""

    area: float  # in square face sizes
    lightness: float  # its luma, as a share of `Light.white`
    strands: float  # the median contrast of its strands, in `log_luma`
    crushed: float  # the share of it that is too near black to show strands
    certainty: float  # the parser's mean probability, over all that may be hair
    crown_certainty: float  # likewise above the chin, since a dark collar is often in doubt
    tint: float  # its Cb and Cr over luma, as a share of the skin's. Blond hair has as much as skin
    off_tint: float  # likewise, at right angles to the skin's: yellow, or a dye
    colour: float  # `Light.colour`
    blue: float  # as in `Pigment`
    red: float

    @classmethod
    def of(cls, heads: Sequence[HeadCrop]) -> HairColour:
        """Average the whole head crops of one person, each by how much hair it shows."""
        rows = np.array([astuple(cls._of_one(head.wide)) for head in heads])
        return cls(*np.average(rows, 0, rows[:, 0]).tolist())

    @classmethod
    def _of_one(cls, head: HeadCrop) -> HairColour:
        weights = hair_weights(head)
        luma, *chroma = np.tensordot(weights, head.ycc, 2) / weights.sum()
        tint, skin = complex(*chroma) / (luma + BLACK), complex(*head.light.skin_tint)
        relative = tint * skin.conjugate() / (abs(skin) * max(abs(skin), MIN_SKIN_TINT) + 1e-6)
        hair = head[Part.HAIR] * head.in_frame
        strands = np.abs(log_luma(head) - _lock_level(head))
        possible = blur(hair, 1) > POSSIBLE_HAIR
        core = cv2.erode(possible.view(np.uint8), np.ones((5, 5))) > 0  # an edge is always unsure
        crown = hair[:CHIN_ROW][core[:CHIN_ROW]]
        return cls(
            area=weights.sum() * (WIDE.span / WIDE.pixels) ** 2,
            lightness=luma / head.light.white,
            strands=np.quantile(strands, 0.5, weights=weights, method="inverted_cdf"),
            crushed=np.average(_lock_level(head) < CRUSHED_LEVEL, weights=weights),
            certainty=hair[core].mean() if core.any() else 1,
            crown_certainty=crown.mean() if len(crown) else 1,
            tint=relative.real,
            off_tint=relative.imag,
            colour=head.light.colour,
            blue=chroma[0] / (luma + 0.01) - head.light.tint_blue,
            red=chroma[1] / (luma + 0.01) - head.light.tint_red,
        )

    @property
    def grey(self) -> float:
        """The share of it that is grey, 0..1. In monochrome, any pale hair counts."""
        colourless = ramp(abs(self.tint), *GREY_TINT) * ramp(self.off_tint, *GREY_YELLOW)
        colourless *= ramp(self.off_tint, *GREY_DYE)
        return (1 - self.colour * (1 - colourless)) * ramp(self.lightness, *GREY_LIGHTNESS)

    @property
    def is_certain(self) -> bool:
        """Whether the parser is sure enough. If not, it may be cloth, or would come out patchy.

        What is dark and shows no strands is as likely a headscarf, so all of it must be sure.
        """
        if self.flatness > CLOTH_FLATNESS:
            return min(self.certainty, self.crown_certainty) >= MIN_CERTAINTY
        return self.crown_certainty >= MIN_CERTAINTY

    @property
    def flatness(self) -> float:
        """How far it is dark and without strands, 0..1."""
        return ramp(self.strands, *STRAND_CONTRAST[::-1]) * ramp(self.lightness, *FLAT_LIGHTNESS)

    @property
    def most_greying(self) -> float:
        """The share of any greying that it can take. Without strands, it would look like felt."""
        crushed = ramp(self.crushed, *CRUSHED_SHARES)
        return 1 - max((1 - FLAT_GREYING) * self.flatness, (1 - CRUSHED_GREYING) * crushed)


@cached_per_parse
def hair_weights(head: HeadCrop) -> np.ndarray:
    """Return a grid by which to average over what is surely hair."""
    return np.square(np.square(head[Part.HAIR])) * head.in_frame + 1e-6


@cached_per_parse
def log_luma(head: HeadCrop) -> np.ndarray:
    return np.log(positive(head.luma) + BLACK)


@cached_per_parse
def _lock_level(head: HeadCrop) -> np.ndarray:
    """Return a grid of the mean `log_luma` of the hair around."""
    return mean_under(log_luma(head), hair_weights(head), LOCK_SIGMA)
