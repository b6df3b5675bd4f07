"""What the hair network is told of a head, and what recolouring needs beside its answer."""

from dataclasses import dataclass

import cv2
import numpy as np

from agetool.ageing.hair_colour import LOCK_SIGMA
from agetool.ageing.matte import HairMatte
from agetool.ageing.pigment import DARK
from agetool.ageing.skin import BLACK
from agetool.ageing.strands import flow_of
from agetool.faces.landmarks import Placement
from agetool.imaging.filters import positive
from agetool.imaging.geometry import blur, grid, mean_under, ramp, transform
from agetool.networks.specs import WIDE

OWN_SHADING = 0.9  # the share of the shading beyond a lock that is kept, before the network
# Where each cell lies across and down from the middle of the face, levelling off far from it.
PLACES = (
    np.tanh(
        transform(Placement(0, 0, 1, 0).crop_to_frame(WIDE), grid((WIDE.pixels,) * 2))
    ).transpose(2, 0, 1)
    * 2
)


@dataclass(frozen=True)
class HairScene:
    """Grids over the wide crop. Levels are the log of luma + BLACK."""

    inputs: np.ndarray  # (HAIR_INPUTS, height, width)
    matte: HairMatte
    reach: np.ndarray  # 1 where there may be hair, and 0 elsewhere
    own: np.ndarray  # the luma of the hair around
    behind: list[np.ndarray]  # Y, Cb and Cr of what is around and is not hair
    level: np.ndarray  # the hair's new level, to which the network adds
    tint: np.ndarray  # likewise its new Cb and Cr over luma, as two numbers

    @classmethod
    def of(
        cls,
        ycc: np.ndarray,
        hair: np.ndarray,
        flesh: np.ndarray,
        places: np.ndarray,
        levels: tuple[float, float],
        is_darkened: bool,
        white_tint: np.ndarray,
        colour: float,
    ) -> HairScene:
        """`places` is cut from PLACES. `levels` are the hair's mean, now and as wanted.

        The last two are the `Light`'s.
        """
        raised = positive(ycc[..., 0]) + BLACK
        logs, (now, wanted) = np.log(raised), levels
        locks = mean_under(logs, np.square(np.square(hair)) + 1e-6, LOCK_SIGMA)
        behind = cv2.split(mean_under(ycc, np.square(np.square(1 - hair)) + 1e-6, 1.3))
        tints = (4 * (ycc[..., n + 1] / raised - white_tint[n]) for n in (0, 1))
        constants = np.full(
            (3, *hair.shape), [[[wanted - now]], [[now + 1.5]], [[2 * is_darkened - 1]]]
        )
        detail = (logs - locks).clip(-0.6, 0.6) * hair
        inputs = np.array(
            [
                logs - wanted,
                6 * detail,
                12 * blur(abs(detail), 2),
                *tints,
                2 * hair - 1,
                flesh,
                *constants,
                *places,
                *flow_of(blur(hair, 3), 3, 3e-4),
                *flow_of(detail, 2.5, 1e-5),
            ],
            "f4",
        )
        return cls(
            inputs,
            HairMatte(ycc, hair),
            ramp(blur(hair, 1.5), 0.04, 0.28),
            np.exp(locks) - BLACK,
            list(behind),
            wanted + OWN_SHADING * (locks - now).clip(-0.8, 0.8),
            white_tint + colour * is_darkened * np.array(DARK[1:]),
        )
