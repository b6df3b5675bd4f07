"""Finding faces with InsightFace's SCRFD class."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from agetool.errors import AgetoolError
from agetool.faces.landmarks import Framing, Placement, roll_of
from agetool.geometry import scale_of, scaling, transform
from agetool.networks.runtime import open_session
from agetool.picture import Picture

CLOSER = Framing(pixels=128, span=1.7)
THRESHOLD = 0.45


@dataclass(frozen=True)
class Search:
    sides: tuple[int, ...]  # SCRFD finds small faces at the longer, and close-ups at the shorter
    confirming: tuple[float, float]  # the score that confirms a small face, and a large one


# A clip gives a true face many chances, and a false one as many, so its bar is higher.
IN_CLIPS = Search((640, 160), (0.68, 0.91))
IN_PHOTOS = Search((1600, 640, 160), (0.6, 0.75))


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
        self._is_ours = "agetool_model" in session.get_modelmeta().custom_metadata_map

    def find(self, picture: Picture, search: Search) -> list[Placement]:
        """Return likely faces, the largest first. A face may be listed once for each side."""
        found = []
        for zoom in {min(side / max(picture.size), 2) for side in search.sides}:
            width, height = (max(round(length * zoom), 1) for length in picture.size)
            to_frame = scaling(1 / zoom, 1 / zoom)
            found += self._detect(picture, to_frame, (width, height))
        return sorted((place for _, place in found), key=lambda place: -place.size)

    def confirms(self, picture: Picture, place: Placement, search: Search) -> bool:
        """Look again, upright and at the size that suits the detector. An ear or a fist fails."""
        found = self._detect(picture, place.crop_to_frame(CLOSER), (CLOSER.pixels, CLOSER.pixels))
        # Ours gives a clear face nearly 1. InsightFace's scores run lower, and it errs less.
        needed = np.interp(place.size, (32, 96), search.confirming) if self._is_ours else 0.5
        return any(
            score > needed and seen.distance(place) < 0.25 and 0.7 < seen.size / place.size < 1.4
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
