"""Telling skin, hair, glasses and whatever is in front of them apart, steadily over time."""

import cv2
import numpy as np

from agetool.faces.framings import HEAD, PARSER_PIXELS, Part, magnify, restore
from agetool.geometry import blur, ramp
from agetool.networks.runtime import Network


class Parts:
    """Each `Part`'s probability over a head crop."""

    def __init__(self, chances: np.ndarray) -> None:
        self._chances = chances

    def __getitem__(self, parts: Part | tuple[Part, ...]) -> np.ndarray:
        """Return the (HEAD.pixels, HEAD.pixels) probability of any of these parts."""
        chosen = np.isin(np.arange(len(Part)), parts).astype(np.float32)
        return restore(self._chances @ chosen)


class HeadParser:
    """Parses one head, given its crops in the order of their frames."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._last: tuple[np.ndarray, np.ndarray] | None = None

    def parse(self, head: np.ndarray) -> Parts:
        assert head.shape == (HEAD.pixels, HEAD.pixels, 3)
        crop = magnify(head)
        chances = self._network(crop[None])[0][0]
        small = cv2.resize(crop, (PARSER_PIXELS // 2,) * 2, interpolation=cv2.INTER_AREA)
        if self._last is not None:
            # Hold the masks where the picture holds still, and follow at once where it moves.
            last_small, last_chances = self._last
            change = blur(cv2.absdiff(small, last_small).max(2).astype(np.float32), 1.2)
            fresh = 0.15 + 0.85 * ramp(change, 2, 22)
            chances = last_chances + fresh[..., None] * (chances - last_chances)
        self._last = small, chances
        return Parts(chances)
