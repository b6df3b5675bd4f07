"""Lifting an artist's paint from one frame into the skin layout, and laying it on other frames.

Paint is kept as a change of tone, which is a ratio, so it takes on the light of each shot.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from agetool.ageing.layout import Layout, sample
from agetool.ageing.skin import BLACK, tone_of
from agetool.imaging.geometry import blur, ramp
from agetool.imaging.windows import Window
from agetool.networks.specs import DETAIL_SIZE

NOISE_QUANTILE = 0.75  # of the differences around a face, most of which nobody has painted
PAINT_RAMP = 2.5, 4.5  # multiples of that noise from which a difference is paint, and wholly so
LEAST_NOISE = 1.2  # levels of 255
MAX_GAP = 16  # levels of 255
SOFT_EDGE = 2.5  # pixels by which paint reaches beyond what is surely paint
MIN_PAINT = 0.02  # in tone; with no more than this anywhere, a face was not retouched


@dataclass(frozen=True)
class Retouch:
    """What was painted on one person's skin."""

    tone: np.ndarray  # (height, width, 3) float32 at DETAIL_SIZE, to add, as `tone_of` defines it
    blur: float  # a sigma in face sizes: of the frame that was painted on, and so of the paint

    def __or__(self, other: Retouch) -> Retouch:
        """Where both have paint, take the stronger, so that a mark in both is not doubled."""
        mine, theirs = (blur(abs(each.tone).sum(2), 2)[..., None] for each in (self, other))
        return Retouch(np.where(mine >= theirs, self.tone, other.tone), min(self.blur, other.blur))


@dataclass(frozen=True)
class Comparison:
    """A crop of a frame, and the same crop of a retouched copy with its colours matched."""

    base: np.ndarray  # (height, width, 3) float32 RGB in 0..255
    painted: np.ndarray
    gaps: np.ndarray  # (height, width): how far apart they are

    @classmethod
    def of(cls, base: np.ndarray, painted: np.ndarray) -> Comparison:
        """Take uint8 RGB. Another program may have decoded the frame by another matrix or range."""
        base, painted = base.astype(np.float32), painted.astype(np.float32)
        wanted, given = (each[::2, ::2].reshape(-1, 3).astype(float) for each in (base, painted))
        given, weights = np.column_stack([given, np.ones(len(given))]), np.ones((len(given), 1))
        for _ in range(5):  # reweighted, so that the paint itself does not count
            normal = (given * weights).T
            shift = np.linalg.solve(normal @ given + np.eye(4), normal @ (wanted - given[:, :3]))
            misses = np.square(wanted - given[:, :3] - given @ shift).sum(1, keepdims=True)
            weights = 1 / (1 + misses / (np.median(misses) + 1)) ** 2
        painted = cv2.transform(painted, shift.T + np.eye(3, 4)).clip(0, 255)
        return cls(base, painted, abs(blur(painted - base, 0.8)).max(2))

    @property
    def mismatch(self) -> float:
        """The mean square of the gaps, in which strong paint counts no more than a shifted edge."""
        return float(np.square(np.minimum(self.gaps, MAX_GAP)).mean())

    @property
    def noise(self) -> float:
        return max(float(np.quantile(self.gaps, NOISE_QUANTILE)), LEAST_NOISE)

    def retouch(self, mesh: np.ndarray, layout: Layout, blurred: float) -> Retouch | None:
        """Return the paint on this face, if there is any. `mesh` is in the crop's coordinates."""
        sure = ramp(self.gaps / self.noise, *PAINT_RAMP)
        kept = (3 * blur(sure, SOFT_EDGE)).clip(sure, 1)[..., None]
        change = (tone_of(self.painted) - tone_of(self.base)) * kept
        tone = sample(change, layout.locate(mesh, DETAIL_SIZE), cv2.INTER_CUBIC)
        tone *= layout.covered(DETAIL_SIZE)[..., None]
        return Retouch(tone, blurred) if abs(tone).max() > MIN_PAINT else None


def apply_retouch(windows: list[Window], tone: np.ndarray) -> None:
    """Add (height, width, 3) tone, of the first window's size, in place."""
    luma, *chromas = windows
    gain, blue, red = cv2.split(tone)
    gain = cv2.exp(gain)
    luma.values += (luma.values + BLACK * ramp(luma.values, 0, BLACK)) * (gain - 1)
    np.maximum(luma.values, 0, out=luma.values, where=gain < 1)
    for chroma, tint in zip(chromas, (blue, red), strict=False):
        chroma.values *= chroma.resize_to_fit(gain)
        chroma.values += chroma.resize_to_fit(tint * (luma.values + BLACK))
