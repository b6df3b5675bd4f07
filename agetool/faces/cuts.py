"""Noticing cuts between shots."""

import numpy as np

from agetool.geometry import blur, scaling
from agetool.picture import Picture

SIZE = (48, 27)


class CutFinder:
    def __init__(self) -> None:
        self._last: np.ndarray | None = None
        self._usual = self._level = 0.0

    def is_cut(self, picture: Picture) -> bool:
        """Say whether a new shot starts with this frame, given each frame in turn."""
        to_frame = scaling(picture.size[0] / SIZE[0], picture.size[1] / SIZE[1])
        small = picture.grey(to_frame, SIZE).astype(np.float32)
        # Without its brightness and contrast, a flash or a fade is no change.
        now = (small - small.mean()) / (small.std() + 4)
        last, self._last = self._last, now
        jump, self._level = abs(float(small.mean()) - self._level), float(small.mean())
        if last is None:
            return True
        change = float(np.abs(now - last).mean())
        # A flash that burns the picture out changes more, but its edges stay where they were.
        edges = [layer - blur(layer, 2) for layer in (now, last)]
        is_flash = jump > 20 and np.vdot(*edges) > 0.7 * np.prod([np.linalg.norm(e) for e in edges])
        is_cut = change > 0.2 + 2.5 * self._usual and not is_flash
        self._usual = min(change, 0.15) if is_cut else 0.6 * self._usual + 0.4 * change
        return is_cut
