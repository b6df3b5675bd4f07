"""Smoothing meshes along the optical flow, in both directions of time.

Plain smoothing lags behind fast motion. Here the skin's own motion is measured, and only the flow
residual is smoothed away: the offset from a frame's mesh to where the flow takes the last frame's.
A residual's flow quality, 0..1, says how well the flow was tracked.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.linalg import solveh_banded

from agetool.faces.landmarks import OVAL, Placement
from agetool.imaging.geometry import transform
from agetool.imaging.picture import Picture
from agetool.networks.specs import POINTS, Framing

FLOW_CROP = Framing(pixels=224, span=1.3)
FLOW_POINTS = np.setdiff1d(np.arange(0, POINTS, 4), OVAL)  # the outline moves with the background
STIFFNESS = 40.0  # about the square of the number of frames that each mesh draws on
# A flow point's weight falls to a quarter at this squared deviation, in pixels of the patch,
OUTLIER_VARIANCE = 4
MATCH_ERROR = 16  # and to a half at this Lucas-Kanade error, in grey levels
FLOW_RADIUS = 20  # pixels of the patch over which a flow point's residual spreads


@dataclass(frozen=True)
class FlowPatch:
    """A crop of a face in one frame, for measuring its optical flow to the next."""

    grey: np.ndarray  # (224, 224) uint8, high-pass filtered
    crop_to_frame: np.ndarray  # 3x3
    mesh: np.ndarray  # (468, 3), frame coordinates

    @classmethod
    def of(
        cls, picture: Picture, mesh: np.ndarray, crop_to_frame: np.ndarray | None = None
    ) -> FlowPatch:
        if crop_to_frame is None:
            crop_to_frame = Placement.of(mesh).crop_to_frame(FLOW_CROP)
        grey = picture.grey(crop_to_frame, (FLOW_CROP.pixels, FLOW_CROP.pixels))
        # The flow assumes steady brightness, which light and shadow do not give.
        mean = cv2.blur(grey, (25, 25))
        return cls(cv2.addWeighted(grey, 2, mean, -2, 128), crop_to_frame, mesh)

    def points(self) -> np.ndarray:
        """Return the mesh as (468, 2), in the patch's pixels."""
        return transform(np.linalg.inv(self.crop_to_frame), self.mesh[:, :2])


def flow_residual(then: FlowPatch, now: FlowPatch) -> tuple[np.ndarray, float]:
    """Return `now`'s (468, 2) flow residual against `then`, in frame pixels, and its quality."""
    start, fitted = then.points()[FLOW_POINTS], now.points()
    flowed, found, errors = cv2.calcOpticalFlowPyrLK(
        then.grey, now.grey, start, fitted[FLOW_POINTS], winSize=(17, 17), maxLevel=1,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.02),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )  # fmt: skip
    residuals = flowed - fitted[FLOW_POINTS]
    # A point that deviates from the median is on a hand, a blink or bare skin.
    deviation = np.square(residuals - np.sort(residuals, 0)[len(residuals) // 2]) + 0.2 * np.square(
        residuals
    )
    weights = found[:, 0] / (1 + deviation.sum(1) / OUTLIER_VARIANCE) ** 2
    weights /= 1 + (np.where(found, errors, 0)[:, 0] / MATCH_ERROR) ** 2
    x, y = (np.subtract.outer(axis, axis[FLOW_POINTS]) for axis in fitted.T / FLOW_RADIUS)
    influence = weights / np.square(1 + x * x + y * y)
    residual = influence @ residuals / (influence.sum(1, keepdims=True) + 1e-3)
    return (residual @ now.crop_to_frame[:2, :2].T).astype(np.float32), float(weights.mean())


def smoothed(meshes: np.ndarray, residuals: np.ndarray, flow_quality: np.ndarray) -> np.ndarray:
    """Move (frames, 468, 3) meshes as little as will keep them on the same skin.

    `residuals` is (frames, 468, 2) and `flow_quality` is (frames,). This finds the corrections c
    that minimise sum |c[t]|^2 + k[t] |c[t] - c[t-1] - residual[t]|^2, where k is the stiffness.
    """
    if len(meshes) < 2:
        return meshes
    stiffness = STIFFNESS * flow_quality[1:].astype(float) ** 2
    # No flow shows depth, so there any change counts as residual.
    pull = np.concatenate([residuals[1:], -np.diff(meshes[..., 2:], axis=0)], 2).reshape(
        len(stiffness), -1
    )
    pull = np.pad(stiffness[:, None] * pull, ((1, 1), (0, 0)))
    padded = np.pad(stiffness, 1)
    bands = np.stack([-padded[:-1], 1 + padded[:-1] + padded[1:]])
    corrections = solveh_banded(bands, pull[:-1] - pull[1:])
    return (meshes + corrections.reshape(meshes.shape)).astype(np.float32)
