"""Measuring a person's hair, once, so that every frame treats it alike."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from agetool.ageing.head import HeadCrop, cached_per_parse
from agetool.ageing.skin import BLACK
from agetool.imaging.filters import positive
from agetool.imaging.geometry import mean_under, ramp
from agetool.networks.specs import WIDE, Part

LOCKS = 1.5, 4  # the sigmas, in cells of the wide crop, of a lock of hair and of the light on it
MIN_AREA = 0.04  # square face sizes; with less hair than this, there is nothing to measure
# The values of `HairColour` at which hair is not grey, and at which it is.
GREY_TINT, GREY_OFF_TINT, GREY_LIGHTNESS = (0.6, 0.38), (0.2, 0.11), (0.25, 0.6)
# The `lock_contrast` at which dark hair shows no strands, and enough of them to turn white.
STRAND_CONTRAST = 0.03, 0.09
FLAT_LIGHTNESS = (
    0.5,
    0.3,
)  # the lightness at which hair starts to need strands, and needs them fully
FLAT_GREYING = 0.3  # the share of the greying that hair without strands still gets


@dataclass(frozen=True)
class HairColour:
    """The hair of one person's scalp."""

    area: float  # in square face sizes
    lightness: float  # its luma, as a share of `Light.white`
    contrast: float  # its `lock_contrast`
    tint: float  # its Cb and Cr over luma, as a share of the skin's. Blond hair has as much as skin
    off_tint: float  # likewise, at right angles to the skin's: yellow, or a dye
    colour: float  # `Light.colour`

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
        relative = tint * skin.conjugate() / max(abs(skin) ** 2, 1e-3)
        area = weights.sum() * (WIDE.span / WIDE.pixels) ** 2
        light = head.light
        return cls(
            area,
            luma / light.white,
            lock_contrast(head),
            relative.real,
            relative.imag,
            light.colour,
        )

    @property
    def grey(self) -> float:
        """The share of it that is grey, 0..1. In monochrome, any pale hair counts."""
        colourless = ramp(abs(self.tint), *GREY_TINT) * ramp(abs(self.off_tint), *GREY_OFF_TINT)
        return (1 - self.colour * (1 - colourless)) * ramp(self.lightness, *GREY_LIGHTNESS)

    @property
    def most_greying(self) -> float:
        """The share of any greying that it can take. Without strands, it would look like felt."""
        lacking = ramp(self.contrast, *STRAND_CONTRAST[::-1]) * ramp(
            self.lightness, *FLAT_LIGHTNESS
        )
        return 1 - (1 - FLAT_GREYING) * lacking


@cached_per_parse
def hair_weights(head: HeadCrop) -> np.ndarray:
    """Return a grid by which to average over what is surely hair."""
    return np.square(np.square(head[Part.HAIR])) * head.in_frame + 1e-6


@cached_per_parse
def log_luma(head: HeadCrop) -> np.ndarray:
    return np.log(positive(head.luma) + BLACK)


def lock_contrast(head: HeadCrop) -> float:
    """Return the deviation of the hair's `log_luma` about its local mean, on the wide crop."""
    weights, logs = hair_weights(head), log_luma(head)
    # The mean absolute deviation, since a bright background at the hair's edge would rule a square.
    deviation = np.abs(logs - mean_under(logs, weights, LOCKS[1]))
    return 1.25 * float(np.average(deviation, weights=np.square(weights))) + 1e-4
