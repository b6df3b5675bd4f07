"""Noticing cuts between shots."""

from dataclasses import dataclass

import cv2
import numpy as np

from agetool.imaging.geometry import blur, scaling
from agetool.imaging.picture import Picture

SIZE = (48, 27)
PAN = 4  # the most that a thumbnail is taken to move between frames, in its pixels
STIR = 0.12  # of the picture's contrast; a small face that comes in changes a pixel by more


def _similarity(now: np.ndarray, last: np.ndarray) -> float:
    """A sudden pan or a flash changes much, but leaves the same edges nearly where they were."""
    now, last = (blur(layer, 0.8) - blur(layer, 2.5) for layer in (now, last))
    return float(cv2.matchTemplate(now, last[PAN:-PAN, PAN:-PAN], cv2.TM_CCOEFF_NORMED).max())


@dataclass
class CutDetector:
    usual: float = 0  # how much this shot changes from frame to frame
    level: float = 0
    last: np.ndarray | None = None
    marked: np.ndarray | None = None  # an earlier thumbnail, to compare with

    def has_changed(self) -> bool:
        """Say whether the last frame differs anywhere from the marked one."""
        return self.last is None or bool(np.abs(self.last - self.marked).max() > STIR)

    def is_cut(self, picture: Picture) -> bool:
        """Say whether a new shot starts with this frame, given each frame in turn."""
        to_frame = scaling(picture.size[0] / SIZE[0], picture.size[1] / SIZE[1])
        small = picture.grey(to_frame, SIZE).astype(np.float32)
        # Without its brightness and contrast, a fade is no change.
        now = (small - small.mean()) / (small.std() + 4)
        last, self.last = self.last, now
        jump, self.level = abs(small.mean() - self.level), float(small.mean())
        if last is None:
            return True
        change = float(np.abs(now - last).mean())
        is_cut = change > 0.2 + 2.5 * self.usual
        if is_cut and last.any():
            is_cut = _similarity(now, last) < (0.72 if jump > 25 else 0.9)
        self.usual = min(change, 0.15) if is_cut else 0.6 * self.usual + 0.4 * change
        return is_cut
