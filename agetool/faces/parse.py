"""Face parsing: segmenting a head crop into skin, hair, glasses, occluders and the like."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from agetool.faces.landmarks import Placement
from agetool.faces.magnify import PARSED_PLACES, magnify, restore
from agetool.imaging.geometry import ramp, transform
from agetool.networks.runtime import Network
from agetool.networks.specs import HEAD, Part

MAX_HEAD_BACKGROUND = 0.6  # a pixel that is less probably background than this is on the head
# Elliptical distances, in face sizes, at which a pixel starts to be left out, and is wholly.
NEARER_TO_OTHER = -0.05, 0.1  # how much nearer it is to another face than to this one
OUTSIDE_OWN_FACE = 0.5, 0.6
INSIDE_OTHER_FACE = 0.6, 0.5


class Parts:
    """Each `Part`'s probability over a head crop."""

    def __init__(self, probabilities: np.ndarray) -> None:
        self.probabilities = probabilities  # (80, 80, len(Part)) float32, still magnified
        self._rows = probabilities.reshape(-1, len(Part))
        self._maps: dict[Part | tuple[Part, ...], np.ndarray] = {}

    @cached_property
    def head_mask(self) -> np.ndarray:
        """An (80, 80) mask of the head, in the network's magnified output."""
        return self.probabilities[..., Part.BACKGROUND] < MAX_HEAD_BACKGROUND

    def __getitem__(self, parts: Part | tuple[Part, ...]) -> np.ndarray:
        """Return the (HEAD.pixels, HEAD.pixels) probability of any of these parts."""
        if parts not in self._maps:
            chosen = np.zeros(len(Part), np.float32)
            chosen[np.array(parts)] = 1
            self._maps[parts] = restore((self._rows @ chosen).reshape(self.probabilities.shape[:2]))
        return self._maps[parts]

    def without(self, others: Sequence[Placement], own: Placement) -> Parts:
        """Leave other people's faces out, and the hair that is nearer to them than to `own`."""
        places = transform(own.crop_to_frame(HEAD), PARSED_PLACES)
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
        return Parts(probabilities.astype(np.float32))


def parse_heads(network: Network, heads: Sequence[np.ndarray]) -> list[Parts]:
    """Parse (256, 256, 3) uint8 RGB head crops, in one batch."""
    return list(map(Parts, network(np.stack(list(map(magnify, heads))))[0])) if heads else []
