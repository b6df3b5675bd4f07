"""Face parsing: segmenting a head crop into skin, hair, glasses, occluders and the like."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from agetool.faces.landmarks import Placement
from agetool.faces.magnify import MAGNIFICATIONS, HeadCrops, Magnification
from agetool.imaging.geometry import ramp, transform
from agetool.networks.runtime import Network
from agetool.networks.specs import HEAD, Framing, Part

MAX_HEAD_BACKGROUND = 0.6  # a pixel that is less probably background than this is on the head
# Elliptical distances, in face sizes, at which a pixel starts to be left out, and is wholly.
NEARER_TO_OTHER = -0.05, 0.1  # how much nearer it is to another face than to this one
OUTSIDE_OWN_FACE = 0.5, 0.6
INSIDE_OTHER_FACE = 0.6, 0.5


class Parts:
    """Each `Part`'s probability around a head."""

    def __init__(self, probabilities: np.ndarray, magnification: Magnification) -> None:
        self.probabilities = probabilities  # (side, side, len(Part)) float32, still magnified
        self.magnification = magnification
        self._rows = probabilities.reshape(-1, len(Part))
        self._maps: dict[tuple, np.ndarray] = {}

    @cached_property
    def head_mask(self) -> np.ndarray:
        """A mask of the head, in the network's magnified output."""
        return self.probabilities[..., Part.BACKGROUND] < MAX_HEAD_BACKGROUND

    def __getitem__(self, parts: Part | tuple[Part, ...]) -> np.ndarray:
        return self.over(HEAD, parts)

    def over(self, framing: Framing, parts: Part | tuple[Part, ...]) -> np.ndarray:
        """Return the probability of any of these parts, over a crop."""
        if (framing, parts) not in self._maps:
            chosen = np.zeros(len(Part), np.float32)
            chosen[np.array(parts)] = 1
            magnified = (self._rows @ chosen).reshape(self.probabilities.shape[:2])
            self._maps[framing, parts] = self.magnification.restore(magnified, framing)
        return self._maps[framing, parts]

    def without(self, others: Sequence[Placement], own: Placement) -> Parts:
        """Leave other people's faces out, and the hair that is nearer to them than to `own`."""
        in_head = self.magnification.places(len(self.probabilities))
        places = transform(own.crop_to_frame(HEAD), in_head)
        mine = own.elliptical_distance(places)
        theirs = np.min([other.elliptical_distance(places) for other in others], axis=0)
        nearer = ramp(mine - theirs, *NEARER_TO_OTHER) * ramp(mine, *OUTSIDE_OWN_FACE)
        probabilities = self.probabilities
        for part, share in (
            (Part.BACKGROUND, nearer),
            (Part.OCCLUDER, ramp(theirs, *INSIDE_OTHER_FACE)),
        ):
            probabilities = probabilities * (1 - share[..., None])
            probabilities[..., part] += share
        return Parts(probabilities.astype(np.float32), self.magnification)


def magnification_of(network: Network) -> Magnification:
    return MAGNIFICATIONS[int(network.facts["agetool_version"])]


def parse_heads(network: Network, heads: Sequence[HeadCrops]) -> list[Parts]:
    """Parse the uint8 RGB crops of each head, in one batch."""
    if not heads:
        return []
    magnification = magnification_of(network)
    outputs = network(np.stack(list(map(magnification.magnify, heads))))[0]
    return [Parts(probabilities, magnification) for probabilities in outputs]
