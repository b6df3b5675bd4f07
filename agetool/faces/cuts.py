"""Noticing cuts between shots."""

import numpy as np

from agetool.geometry import scaling
from agetool.picture import Picture

SIZE = (48, 27)


class CutFinder:
    def __init__(self) -> None:
        self._last: np.ndarray | None = None
        self._usual = 0.0

    def is_cut(self, picture: Picture) -> bool:
        """Say whether a new shot starts with this frame, given each frame in turn."""
        to_frame = scaling(picture.size[0] / SIZE[0], picture.size[1] / SIZE[1])
        small = picture.grey(to_frame, SIZE).astype(np.float32)
        # Without its brightness and contrast, a flash or a fade is no change.
        now = (small - small.mean()) / (small.std() + 4)
        last, self._last = self._last, now
        if last is None:
            return True
        change = float(np.abs(now - last).mean())
        is_cut = change > 0.2 + 2.5 * self._usual
        self._usual = min(change, 0.15) if is_cut else 0.6 * self._usual + 0.4 * change
        return is_cut
