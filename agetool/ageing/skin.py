"""A face's skin, unwrapped into the maps that the CAAE reads."""

from dataclasses import dataclass

import cv2
import numpy as np

from agetool.ageing.layout import FACE_HEIGHT, Layout, sample
from agetool.faces.landmarks import Placement
from agetool.faces.parse import Parts
from agetool.imaging.geometry import blur, ramp, transform
from agetool.imaging.picture import rgb_to_ycc
from agetool.networks.specs import HEAD, TONE_SIZE, Part

BLACK = 0.06  # added to luma before dividing by it, so that noise in shadows stays small
BARE_PARTS = (Part.SKIN, Part.NECK, Part.EYES_AND_MOUTH)
VISIBLE_RAMP = 0.5, 0.9  # the probability of those parts at which skin starts to count, and fully
FACING_RAMP = 0.2, 0.45  # likewise its area in the picture, as a share of its area in the layout


@dataclass(frozen=True)
class Skin:
    """One face's skin in the layout's coordinates."""

    tone: np.ndarray  # (height, width, 3) float32: `tone_of`, less its mean
    visible: np.ndarray  # (height, width), 0..1; 0 where the skin is covered or off the picture

    @classmethod
    def of(
        cls,
        rgb: np.ndarray,
        mesh: np.ndarray,
        parts: Parts,
        layout: Layout,
        size: tuple[int, int] = TONE_SIZE,
    ) -> Skin:
        """Unwrap the face in uint8 `rgb`, whose head crop was parsed into `parts`."""
        places = layout.locate(mesh, size)
        to_head = np.linalg.inv(Placement.of(mesh).crop_to_frame(HEAD))
        inside = cv2.inRange(places, (0.5, 0.5), (rgb.shape[1] - 1.5, rgb.shape[0] - 1.5)) > 0
        skin = sample(parts[*BARE_PARTS, Part.BROWS], transform(to_head, places))
        visible = ramp(skin, *VISIBLE_RAMP) * inside * _facing(places, Placement.of(mesh).size)
        tone = tone_of(sample(rgb, places, cv2.INTER_CUBIC))
        return cls(mean_centred(tone, visible, layout), visible)


def _facing(places: np.ndarray, face_size: float) -> np.ndarray:
    """Return a map that is 0 where the skin is seen edge on, as on a turned head's far side."""
    down, across = np.gradient(places * (FACE_HEIGHT * len(places) / face_size), axis=(0, 1))
    area = across[..., 0] * down[..., 1] - across[..., 1] * down[..., 0]
    return ramp(blur(area.clip(-1, 1).astype(np.float32), len(places) / 96), *FACING_RAMP)


def tone_of(rgb: np.ndarray) -> np.ndarray:
    """Take RGB in 0..255 to float32 (log L, Cb / L, Cr / L), where L is luma + BLACK."""
    tone = cv2.transform(rgb.astype(np.float32), rgb_to_ycc() / 255)
    luma = tone[..., 0] + BLACK
    tone = tone / luma[..., None]
    tone[..., 0] = np.log(luma)
    return tone


def rgb_of(tone: np.ndarray) -> np.ndarray:
    """Undo `tone_of`, and return uint8."""
    raised = np.exp(tone[..., :1])
    ycc = np.dstack([raised - BLACK, tone[..., 1:] * raised])
    return cv2.transform(ycc, 255 * np.linalg.inv(rgb_to_ycc())).round().clip(0, 255).astype("u1")


def mean_centred(tone: np.ndarray, visible: np.ndarray, layout: Layout) -> np.ndarray:
    """Subtract the mean over the visible part of `Layout.cheeks`."""
    weights = visible * cv2.resize(layout.cheeks, visible.shape[::-1])
    return (tone - np.tensordot(weights, tone, 2) / (weights.sum() + 1e-3)).astype(np.float32)
