"""A face's skin, unwrapped into the maps that the CAAE reads."""

from dataclasses import dataclass

import cv2
import numpy as np

from agetool.ageing.layout import TONE_SIZE, Layout, sample
from agetool.faces.landmarks import Placement
from agetool.faces.parse import Parts
from agetool.imaging.geometry import ramp, transform
from agetool.imaging.picture import rgb_to_ycc
from agetool.networks.specs import HEAD, Part

BLACK = 0.06  # added to luma before dividing by it, so that noise in shadows stays small
BARE = (Part.SKIN, Part.NECK, Part.EYES_AND_MOUTH)


@dataclass(frozen=True)
class Skin:
    tone: np.ndarray  # (height, width, 3), as the CAAE defines it
    visible: np.ndarray  # (height, width), 0..1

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
        visible = ramp(sample(parts[BARE], transform(to_head, places)), 0.5, 0.9) * inside
        tone = tone_of(sample(rgb, places, cv2.INTER_CUBIC))
        return cls(levelled(tone, visible, layout), visible)


def tone_of(rgb: np.ndarray) -> np.ndarray:
    tone = cv2.transform(rgb.astype(np.float32), rgb_to_ycc() / 255)
    luma = tone[..., 0] + BLACK
    tone = tone / luma[..., None]
    tone[..., 0] = np.log(luma)
    return tone


def levelled(tone: np.ndarray, visible: np.ndarray, layout: Layout) -> np.ndarray:
    """Take off the mean over the person's own skin."""
    weights = visible * cv2.resize(layout.cheeks, visible.shape[::-1])
    return (tone - np.tensordot(weights, tone, 2) / (weights.sum() + 1e-3)).astype(np.float32)
