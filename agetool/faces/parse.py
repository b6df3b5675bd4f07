"""Telling skin, hair, glasses and whatever is in front of them apart, steadily over time."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from agetool.faces.landmarks import Placement
from agetool.faces.magnify import PARSED_PLACES, magnify, restore
from agetool.imaging.geometry import ramp, transform
from agetool.networks.runtime import Network
from agetool.networks.specs import HEAD, Part


class Parts:
    """Each `Part`'s probability over a head crop."""

    def __init__(self, chances: np.ndarray) -> None:
        self.chances = chances  # as the network gives them
        self._rows = chances.reshape(-1, len(Part))
        self._maps: dict[Part | tuple[Part, ...], np.ndarray] = {}

    @cached_property
    def near(self) -> np.ndarray:
        """Where the head is, among the network's outputs."""
        return self.chances[..., Part.BACKGROUND] < 0.6

    def __getitem__(self, parts: Part | tuple[Part, ...]) -> np.ndarray:
        """Return the (HEAD.pixels, HEAD.pixels) probability of any of these parts."""
        if parts not in self._maps:
            chosen = np.zeros(len(Part), np.float32)
            chosen[np.array(parts)] = 1
            self._maps[parts] = restore((self._rows @ chosen).reshape(self.chances.shape[:2]))
        return self._maps[parts]

    def without(self, others: Sequence[Placement], own: Placement) -> Parts:
        """Leave other people's faces out, and the hair that is nearer to them than to `own`."""
        places = transform(own.crop_to_frame(HEAD), PARSED_PLACES)
        mine = own.reach(places)
        theirs = np.min([other.reach(places) for other in others], axis=0)
        nearer = ramp(mine - theirs, -0.05, 0.1) * ramp(mine, 0.5, 0.6)
        chances = self.chances
        for part, share in ((Part.BACKGROUND, nearer), (Part.OCCLUDER, ramp(theirs, 0.6, 0.5))):
            chances = chances * (1 - share[..., None])
            chances[..., part] += share
        return Parts(chances.astype(np.float32))


def parse_heads(network: Network, heads: Sequence[np.ndarray]) -> list[Parts]:
    """Take uint8 RGB head crops."""
    return list(map(Parts, network(np.stack(list(map(magnify, heads))))[0])) if heads else []
