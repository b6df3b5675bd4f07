"""Lifting an artist's paint from one frame into the skin layout, and laying it on other frames.

Paint is kept as a change of tone, which is a ratio, so it takes on the light of each shot. Strong
paint is also opaque: it hides the creases under it, which come and go with the expression.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from agetool.ageing.layout import Layout, sample
from agetool.ageing.skin import BLACK, tone_of
from agetool.faces.landmarks import Placement
from agetool.imaging.filters import positive, resize
from agetool.imaging.geometry import blur, ramp
from agetool.imaging.windows import Window
from agetool.networks.specs import DETAIL_SIZE

NOISE_QUANTILE = 0.75  # of the differences around a face, most of which nobody has painted
PAINT_RAMP = 2.5, 4.5  # multiples of that noise from which a difference is paint, and wholly so
LEAST_NOISE = 1.2  # levels of 255
MAX_GAP = 16  # levels of 255
SOFT_EDGE = 2.5  # pixels by which paint reaches beyond what is surely paint
OPAQUE_RAMP = 0.15, 0.4  # changes in log luma, from which paint is opaque
DETAIL_SIGMA = 0.04  # face sizes; opaque paint hides what is finer than this
MIN_PAINT = 0.02  # in tone; with no more than this anywhere, a face was not retouched


@dataclass(frozen=True)
class Retouch:
    """What was painted on one person's skin."""

    tone: np.ndarray  # (height, width, 4) float32 at DETAIL_SIZE: `tone_of` to add, and opacity
    blur: float  # a sigma in face sizes: of the frame that was painted on, and so of the paint
    cover: float  # the share of the face that has paint

    def __or__(self, other: Retouch) -> Retouch:
        """Where both have paint, take the stronger, so that a mark in both is not doubled."""
        mine, theirs = (blur(abs(each.tone).sum(2), 2)[..., None] for each in (self, other))
        tone = np.where(mine >= theirs, self.tone, other.tone)
        return Retouch(tone, min(self.blur, other.blur), max(self.cover, other.cover))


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
        base = tone_of(self.base)
        change = (tone_of(self.painted) - base) * kept
        # Closed, since over a crease dark paint changes nothing.
        strong = ramp(abs(change[..., 0]), *OPAQUE_RAMP)
        opacity = cv2.morphologyEx(strong, cv2.MORPH_CLOSE, np.ones((5, 5)))[..., None]
        opacity = (opacity + kept * blur(opacity, 1.5)[..., None]).clip(0, 1)
        change += opacity * _detail(base, Placement.of(mesh).size)
        places = layout.locate(mesh, DETAIL_SIZE)
        tone = sample(np.dstack([change, opacity]), places, cv2.INTER_CUBIC)
        tone *= layout.covered(DETAIL_SIZE)[..., None]
        cover = np.average(sample(sure, places), weights=resize(layout.cheeks, DETAIL_SIZE))
        return Retouch(tone, blurred, float(cover)) if abs(tone).max() > MIN_PAINT else None


def _detail(tone: np.ndarray, face_size: float) -> np.ndarray:
    return tone - blur(tone, DETAIL_SIGMA * face_size)


def apply_retouch(windows: list[Window], paint: np.ndarray, face_size: float) -> None:
    """Lay on `Retouch.tone` that was resampled to the first window, in place."""
    luma, *chromas = windows
    gain, blue, red, opacity = cv2.split(paint)
    raised = positive(luma.values) + BLACK
    gain = cv2.exp(gain - opacity * _detail(cv2.log(raised), face_size))
    for chroma, tint in zip(chromas, (blue, red), strict=False):
        tint = tint - opacity * _detail(luma.resize_to_fit(chroma.values) / raised, face_size)
        chroma.values *= chroma.resize_to_fit(gain)
        chroma.values += chroma.resize_to_fit(tint * raised * gain)
    luma.values += (luma.values + BLACK * ramp(luma.values, 0, BLACK)) * (gain - 1)
    np.maximum(luma.values, 0, out=luma.values, where=gain < 1)
