"""Telling skin, hair, glasses and whatever is in front of them apart, steadily over time."""

from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np

from agetool.faces.framings import HEAD, PARSED_PLACES, Part, magnify, magnify_glance, restore
from agetool.faces.landmarks import Placement
from agetool.geometry import blur, ramp, transform
from agetool.networks.runtime import Network

STILL = 9  # levels of 255; a smaller change moves no edge by much
MOVED = 400, 120, 60, 30, 12  # changed outputs that call for a parse, by the frames since the last
SHARP_CELL = 2.5  # pixels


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


def parse_heads(network: Network, heads: Sequence[np.ndarray]) -> list[Parts]:
    """Take uint8 RGB head crops."""
    return list(map(Parts, network(np.stack(list(map(magnify, heads))))[0])) if heads else []


class Steadier:
    """Says when one head has to be parsed again, and keeps its masks from flickering."""

    def __init__(self) -> None:
        self._last: tuple[np.ndarray, Parts] | None = None
        self._waited, self.was_sudden = 0, False

    def holds(self, glance: np.ndarray, cell: float) -> bool:
        """`glance` is the grey head crop at half size, and `cell` a cell's width in pixels."""
        self._seen = magnify_glance(glance)
        if not self._last:
            return False
        self._change = blur(cv2.absdiff(self._seen, self._last[0]).astype(np.float32), 1.2)
        moved = int(np.count_nonzero((self._change > STILL) & self._last[1].near))
        # Large movements are followed in each frame, and small ones later, the more so if tiny.
        needed = MOVED[min(self._waited, len(MOVED) - 1)] * min(max(SHARP_CELL / cell, 1), 2)
        self._waited, self.was_sudden = self._waited + 1, moved > 2 * MOVED[0]
        return moved < needed

    def steadied(self, parts: Parts) -> Parts:
        """Hold the masks where the picture holds still, and follow at once where it moves."""
        if self._last:
            fresh, last = 0.3 + 0.7 * ramp(self._change[..., None], 2, 20), self._last[1].chances
            parts = Parts(last + fresh * (parts.chances - last))
        self._last, self._waited = (self._seen, parts), 0
        return parts
