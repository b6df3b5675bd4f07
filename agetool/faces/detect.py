"""Finding faces with InsightFace's SCRFD class."""

from pathlib import Path

import cv2
import numpy as np

from agetool.errors import AgetoolError
from agetool.faces.landmarks import Placement, roll_of
from agetool.geometry import scaling, transform
from agetool.networks.runtime import open_session
from agetool.picture import Picture

# Longest sides to look at. SCRFD finds small faces at the larger, and close-ups at the smaller.
CLIP_SIDES = (640, 160)
PHOTO_SIDES = (1600, 640, 160)
THRESHOLD = 0.5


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
            bgr = cv2.cvtColor(picture.rgb(to_frame, (width, height)), cv2.COLOR_RGB2BGR)
            bgr = cv2.copyMakeBorder(bgr, 0, -height % 32, 0, -width % 32, cv2.BORDER_CONSTANT)
            boxes, points = self._scrfd.detect(
                bgr, input_size=bgr.shape[1::-1], det_thresh=THRESHOLD
            )
            for box, five in zip(boxes, points, strict=True):
                corners = transform(to_frame, box[:4].reshape(2, 2))
                found.append((box[4], _placement(corners, five)))
        return [place for _, place in sorted(found, key=lambda pair: -pair[0])]


def _placement(corners: np.ndarray, five: np.ndarray) -> Placement:
    (x, y), (width, height) = corners.mean(0), corners[1] - corners[0]
    roll = roll_of(five[1] - five[0], five[3:].mean(0) - five[:2].mean(0))
    return Placement(float(x), float(y + 0.06 * height), float(0.6 * height + 0.4 * width), roll)
