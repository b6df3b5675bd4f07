"""The colours that de-aged hair can take."""

from typing import NamedTuple


class Pigment(NamedTuple):
    """A colour of hair, beside that of white hair in the same light."""

    lightness: float  # its luma, as a share of `Light.white`
    blue: float  # its Cb over luma, less that of `Light.tint`
    red: float  # likewise its Cr


DARK = Pigment(0.3, -0.052, 0.07)  # the usual one
PIGMENTS = {
    "black": Pigment(0.15, 0, 0.01),
    "dark-brown": Pigment(0.24, -0.08, 0.11),
    "brown": Pigment(0.36, -0.12, 0.14),
    "auburn": Pigment(0.3, -0.13, 0.21),
    "red": Pigment(0.48, -0.18, 0.225),
    "blond": Pigment(0.75, -0.115, 0.105),
}
