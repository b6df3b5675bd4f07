"""Telling skin, hair, glasses and whatever is in front of them apart, steadily over time."""

from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np

from agetool.faces.framings import HEAD, PARSED_PLACES, PARSER_PIXELS, Part, magnify, restore
from agetool.faces.landmarks import Placement
from agetool.geometry import blur, ramp, transform
from agetool.networks.runtime import Network

STILL = 9  # levels of 255; a smaller change moves no edge by much


class Parts:
    """Each `Part`'s probability over a head crop."""

    def __init__(self, chances: np.ndarray) -> None:
        self.chances = chances  # as the network gives them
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
            self._maps[parts] = restore(self.chances @ chosen)
        return self._maps[parts]

    def without(self, others: Sequence[Placement], own: Placement) -> "Parts":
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


class HeadParser:
    """Parses one head, given its crops in the order of their frames."""

    def __init__(self, network: Network) -> None:
        self._network, self._waited = network, 0
        self._last: tuple[np.ndarray, Parts] | None = None

    def parse(self, head: np.ndarray) -> Parts:
        """Return the last result itself where the head has not changed since."""
        crop = magnify(head)
        small = cv2.resize(crop, (PARSER_PIXELS // 2,) * 2, interpolation=cv2.INTER_AREA)
        if self._last is None:
            chances = self._network(crop[None])[0][0]
        else:
            last_small, last = self._last
            change = cv2.cvtColor(cv2.absdiff(small, last_small), cv2.COLOR_RGB2GRAY)
            change = blur(change.astype(np.float32), 1.2)
            # Small movements are followed on every second frame, and large ones on each.
            self._waited += 1
            if np.count_nonzero(change[last.near] > STILL) < (12 if self._waited > 1 else 400):
                return last
            self._waited = 0
            # Hold the masks where the picture holds still, and follow at once where it moves.
            fresh = 0.25 + 0.75 * ramp(change[..., None], 2, 20)
            chances = last.chances + fresh * (self._network(crop[None])[0][0] - last.chances)
        self._last = small, Parts(chances)
        return self._last[1]
