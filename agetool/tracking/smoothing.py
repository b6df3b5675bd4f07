"""Steadying meshes along the optical flow, in both directions of time.

Plain smoothing lags behind fast motion. Here the skin's own motion is measured, and only the
mesh's slip against it is smoothed away.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.linalg import solveh_banded

from agetool.faces.landmarks import OVAL, Placement
from agetool.imaging.geometry import transform
from agetool.imaging.picture import Picture
from agetool.networks.specs import POINTS, Framing

FLOW = Framing(pixels=224, span=1.3)
PROBES = np.setdiff1d(np.arange(0, POINTS, 4), OVAL)  # the outline moves with the background
STIFFNESS = 40.0  # about the square of the number of frames that each mesh draws on


@dataclass(frozen=True)
class FlowPatch:
    """A face's look in one frame, for measuring its motion to the next."""

    grey: np.ndarray
    crop_to_frame: np.ndarray
    mesh: np.ndarray

    @classmethod
    def of(
        cls, picture: Picture, mesh: np.ndarray, crop_to_frame: np.ndarray | None = None
    ) -> FlowPatch:
        if crop_to_frame is None:
            crop_to_frame = Placement.of(mesh).crop_to_frame(FLOW)
        grey = picture.grey(crop_to_frame, (FLOW.pixels, FLOW.pixels))
        # The flow assumes steady brightness, which light and shadow do not give.
        mean = cv2.blur(grey, (25, 25))
        return cls(cv2.addWeighted(grey, 2, mean, -2, 128), crop_to_frame, mesh)

    def points(self) -> np.ndarray:
        return transform(np.linalg.inv(self.crop_to_frame), self.mesh[:, :2])


def slip_between(then: FlowPatch, now: FlowPatch) -> tuple[np.ndarray, float]:
    """Return (468, 2) frame pixels from `now`'s mesh to where the skin took `then`'s, and trust."""
    start, meshed = then.points()[PROBES], now.points()
    flowed, found, errors = cv2.calcOpticalFlowPyrLK(
        then.grey, now.grey, start, meshed[PROBES], winSize=(17, 17), maxLevel=1,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.02),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )  # fmt: skip
    slips = flowed - meshed[PROBES]
    # A probe that strays from the rest is on a hand, a blink or bare skin.
    stray = np.square(slips - np.sort(slips, 0)[len(slips) // 2]) + 0.2 * np.square(slips)
    weights = found[:, 0] / (1 + stray.sum(1) / 4) ** 2
    weights /= 1 + (np.where(found, errors, 0)[:, 0] / 16) ** 2
    x, y = (np.subtract.outer(axis, axis[PROBES]) for axis in meshed.T / 20)
    reach = weights / np.square(1 + x * x + y * y)
    slip = reach @ slips / (reach.sum(1, keepdims=True) + 1e-3)
    return (slip @ now.crop_to_frame[:2, :2].T).astype(np.float32), float(weights.mean())


def smoothed(meshes: np.ndarray, slips: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Move (frames, 468, 3) meshes as little as will keep them on the same skin.

    This finds the corrections c that minimise sum |c[t]|^2 + k[t] |c[t] - c[t-1] - slip[t]|^2.
    """
    if len(meshes) < 2:
        return meshes
    stiffness = STIFFNESS * trust[1:].astype(float) ** 2
    # No flow shows depth, so there any change counts as slip.
    pull = np.concatenate([slips[1:], -np.diff(meshes[..., 2:], axis=0)], 2).reshape(
        len(stiffness), -1
    )
    pull = np.pad(stiffness[:, None] * pull, ((1, 1), (0, 0)))
    padded = np.pad(stiffness, 1)
    bands = np.stack([-padded[:-1], 1 + padded[:-1] + padded[1:]])
    corrections = solveh_banded(bands, pull[:-1] - pull[1:])
    return (meshes + corrections.reshape(meshes.shape)).astype(np.float32)
