"""Finding faces with InsightFace's SCRFD class."""

from pathlib import Path

import cv2
import numpy as np

from agetool.errors import AgetoolError
from agetool.faces.landmarks import Framing, Placement, roll_of
from agetool.geometry import scale_of, scaling, transform
from agetool.networks.runtime import open_session
from agetool.picture import Picture

# Longest sides to look at. SCRFD finds small faces at the larger, and close-ups at the smaller.
CLIP_SIDES = (640, 160)
PHOTO_SIDES = (1600, 640, 160)
CLOSER = Framing(pixels=128, span=1.7)
THRESHOLD, CONFIRMED = 0.45, 0.6


class Detector:
    def __init__(self, path: Path, device: str) -> None:
        from insightface.model_zoo.scrfd import SCRFD

        session = open_session(path, device)
        if len(session.get_outputs()) not in (9, 15):
            raise AgetoolError(
                f"{path} is not an SCRFD detector with five points. "
                "Use one such as InsightFace's det_500m.onnx."
            )
        self._scrfd = SCRFD(session=session)

    def find(self, picture: Picture, sides: tuple[int, ...]) -> list[Placement]:
        """Return likely faces, the surest first. A face may be listed once for each side."""
        found = []
        for zoom in {min(side / max(picture.size), 2) for side in sides}:
            width, height = (max(round(length * zoom), 1) for length in picture.size)
            to_frame = scaling(1 / zoom, 1 / zoom)
            found += self._detect(picture, to_frame, (width, height))
        return [place for _, place in sorted(found, key=lambda pair: -pair[0])]

    def confirms(self, picture: Picture, place: Placement) -> bool:
        """Look again, upright and at the size that suits the detector. An ear or a fist fails."""
        found = self._detect(picture, place.crop_to_frame(CLOSER), (CLOSER.pixels, CLOSER.pixels))
        return any(
            score > CONFIRMED and seen.distance(place) < 0.25 and 0.7 < seen.size / place.size < 1.4
            for score, seen in found
        )

    def _detect(
        self, picture: Picture, to_frame: np.ndarray, size: tuple[int, int]
    ) -> list[tuple[float, Placement]]:
        bgr = cv2.cvtColor(picture.rgb(to_frame, size), cv2.COLOR_RGB2BGR)
        bgr = cv2.copyMakeBorder(bgr, 0, -size[1] % 32, 0, -size[0] % 32, cv2.BORDER_CONSTANT)
        boxes, points = self._scrfd.detect(bgr, input_size=bgr.shape[1::-1], det_thresh=THRESHOLD)
        return [
            (box[4], _placement(box, five, to_frame))
            for box, five in zip(boxes, points, strict=True)
        ]


def _placement(box: np.ndarray, five: np.ndarray, to_frame: np.ndarray) -> Placement:
    width, height = box[2:4] - box[:2]
    x, y = transform(to_frame, (box[:2] + box[2:4]) / 2 + (0, 0.06 * height)).tolist()
    five = transform(to_frame, five)
    roll = roll_of(five[1] - five[0], five[3:].mean(0) - five[:2].mean(0))
    return Placement(x, y, float(0.6 * height + 0.4 * width) * scale_of(to_frame), roll)
