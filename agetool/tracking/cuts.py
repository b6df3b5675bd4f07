"""Detecting cuts between shots, from small grey thumbnails of the frames."""

from dataclasses import dataclass

import cv2
import numpy as np

from agetool.imaging.geometry import blur, scaling
from agetool.imaging.picture import Picture

THUMBNAIL_SIZE = (48, 27)
MAX_PAN = 4  # the most that a thumbnail is taken to move between frames, in its pixels
CONTRAST_FLOOR = 4  # grey levels added to a thumbnail's contrast, so that a flat one stays flat
# Changes are in units of the thumbnail's contrast, which is its standard deviation.
PIXEL_CHANGE = 0.12  # a small face that comes in changes a pixel by more
CUT_CHANGE, CUT_RATIO = 0.2, 2.5  # a cut's mean change is over this plus this times the usual
MAX_FIRST_CHANGE = 0.15  # the most that a new shot's usual change starts at
USUAL_RATE = 0.4  # the newest frame's weight in the usual change
# Edges that correlate this well mean the same shot. Less will do in a flash, which is a jump of
# FLASH_LEVELS in the mean grey level.
SAME_EDGES, SAME_EDGES_IN_FLASH, FLASH_LEVELS = 0.9, 0.72, 25


def _edge_correlation(now: np.ndarray, last: np.ndarray) -> float:
    """Return the best correlation of two thumbnails' edges, over shifts up to MAX_PAN.

    A sudden pan or a flash changes much, but leaves the same edges nearly where they were.
    """
    now, last = (blur(layer, 0.8) - blur(layer, 2.5) for layer in (now, last))
    return float(
        cv2.matchTemplate(now, last[MAX_PAN:-MAX_PAN, MAX_PAN:-MAX_PAN], cv2.TM_CCOEFF_NORMED).max()
    )


@dataclass
class CutDetector:
    """Finds cuts with a threshold that adapts to the shot's motion.

    Its field names are keys in the tracker's checkpoint.
    """

    usual: float = 0  # a running mean of this shot's change from frame to frame
    level: float = 0  # the last frame's mean grey level, 0..255
    last: np.ndarray | None = None  # the last frame's thumbnail, (27, 48) float32, normalised
    marked: np.ndarray | None = None  # an earlier thumbnail, which the caller sets

    def has_changed(self) -> bool:
        """Say whether the last frame differs anywhere from the marked one."""
        return self.last is None or bool(np.abs(self.last - self.marked).max() > PIXEL_CHANGE)

    def is_cut(self, picture: Picture) -> bool:
        """Say whether a new shot starts with this frame, given each frame in turn."""
        to_frame = scaling(picture.size[0] / THUMBNAIL_SIZE[0], picture.size[1] / THUMBNAIL_SIZE[1])
        small = picture.grey(to_frame, THUMBNAIL_SIZE).astype(np.float32)
        # Without its brightness and contrast, a fade is no change.
        now = (small - small.mean()) / (small.std() + CONTRAST_FLOOR)
        last, self.last = self.last, now
        jump, self.level = abs(small.mean() - self.level), float(small.mean())
        if last is None:
            return True
        change = float(np.abs(now - last).mean())
        is_cut = change > CUT_CHANGE + CUT_RATIO * self.usual
        if is_cut and last.any():
            is_cut = _edge_correlation(now, last) < (
                SAME_EDGES_IN_FLASH if jump > FLASH_LEVELS else SAME_EDGES
            )
        self.usual = (
            min(change, MAX_FIRST_CHANGE)
            if is_cut
            else (1 - USUAL_RATE) * self.usual + USUAL_RATE * change
        )
        return is_cut
