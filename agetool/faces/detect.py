"""Finding faces with InsightFace's SCRFD class."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from scipy.special import logit

from agetool.errors import AgetoolError
from agetool.faces.landmarks import Placement, roll_of
from agetool.faces.mesh import MeshFit
from agetool.faces.orientation import QUARTER
from agetool.imaging.geometry import scale_of, scaling, transform
from agetool.imaging.picture import Picture, orient
from agetool.networks.runtime import open_session
from agetool.networks.specs import Framing

CLOSER = Framing(pixels=128, span=1.7)
THRESHOLD = 0.45  # of the score that is worth a mesh
MESH_SAYS = 0.04  # of a score, for each unit by which the mesh network's logit passes 6
ROOMY = Framing(pixels=128, span=2.6)
TINY_FACE = Framing(pixels=64, span=2.6)
SURE = 0.6
FAINT = 28  # pixels, as searched; beside faces this small there may be smaller
AROUND = Framing(pixels=192, span=5.0)
TURNED_THRESHOLD = 0.93  # three more ways up are three more chances for a false face


@dataclass(frozen=True)
class SearchSettings:
    sides: tuple[int, ...]  # SCRFD finds small faces at the longer, and close-ups at the shorter
    turned_sides: tuple[int, ...]  # likewise, for heads that lie sideways or upside down
    confirming: tuple[float, float]  # the score that confirms a small face, and a large one
    lowest: float = THRESHOLD  # for upright faces
    crowd_side: int = 0  # for a further search, where the faces found are small
    way_up: int = 0  # the quarter turns clockwise by which the picture's upright faces lean


# A clip gives a true face many chances, and a false one as many, so its bar is higher.
IN_CLIPS = SearchSettings((640, 160), (352, 160), (0.72, 0.95))
IN_PHOTOS = SearchSettings((1120, 448, 160), (640, 160), (0.6, 0.7), lowest=0.2, crowd_side=3360)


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

    def find(self, picture: Picture, search: SearchSettings, quarters: int = 0) -> list[Placement]:
        """Return likely faces that lean this many quarter turns more, the largest first.

        A face may be listed once for each side.
        """
        sides = search.turned_sides if quarters else search.sides
        longest = min(max(picture.size), 1.35 * np.prod(picture.size) ** 0.5)  # less for a panorama
        lowest = search.lowest if self._is_ours and not quarters else THRESHOLD
        lean = (quarters + search.way_up) % 4
        zooms = sorted({min(side / longest, 2) for side in sides}, reverse=True)
        found = [face for zoom in zooms for face in self._search(picture, zoom, lean, lowest)]
        closer = min(search.crowd_side / longest, 2) * (not quarters)
        if closer > 1.3 * zooms[0] and any(
            s > SURE and p.size * zooms[0] < FAINT for s, p in found
        ):
            found += self._search(picture, closer, lean, THRESHOLD)
        if not quarters:  # a face that the frame cuts off is found with room around it
            whole = Placement(
                picture.size[0] / 2, picture.size[1] / 2, min(picture.size), lean * QUARTER
            )
            found += self._detect(picture, whole.crop_to_frame(ROOMY), (ROOMY.pixels,) * 2)
        return sorted((place for _, place in found), key=lambda place: -place.size)

    def _search(
        self, picture: Picture, zoom: float, quarters: int, lowest: float
    ) -> list[tuple[float, Placement]]:
        width, height = (max(round(length * zoom), 1) for length in picture.size)
        cos, sin = [(1, 0), (0, 1), (-1, 0), (0, -1)][quarters]
        to_small, turned = orient(width, height, np.array([[cos, sin], [-sin, cos]]))
        to_frame = scaling(picture.size[0] / width, picture.size[1] / height) @ to_small
        return self._detect(picture, to_frame, (round(turned[0]), round(turned[1])), lowest)

    def around(self, picture: Picture, place: Placement) -> list[Placement]:
        """Return the likely faces of about this size near a place, the nearest first."""
        found = self._detect(picture, place.crop_to_frame(AROUND), (AROUND.pixels, AROUND.pixels))
        return sorted((seen for _, seen in found if seen.is_sized_as(place)), key=place.distance)

    def confirms(self, picture: Picture, fit: MeshFit, search: SearchSettings) -> bool:
        """Look again, upright and at the size that suits the detector. An ear or a fist fails.

        So does a face that is taken the wrong way up.
        """
        place, bonus = fit.place, MESH_SAYS * (min(logit(fit.confidence), 9) - 6)
        # Ours gives a clear face nearly 1. InsightFace's scores run lower, and it errs less.
        needed = (
            np.interp(place.size, (32, 96), search.confirming) - bonus if self._is_ours else 0.5
        )
        if np.cos(place.roll - search.way_up * QUARTER) < 0.5:
            needed = TURNED_THRESHOLD if self._is_ours else 0.7
        if (score := self._score(picture, place)) <= needed:
            return False
        turned = (replace(place, roll=place.roll + n * QUARTER) for n in (1, 2, 3))
        return all(self._score(picture, other) < score for other in turned)

    def confirms_tiny_face(self, picture: Picture, place: Placement) -> bool:
        """Say whether something too small for a mesh is a face even so."""
        return any(
            score > SURE
            for score, _ in self._detect(
                picture, place.crop_to_frame(TINY_FACE), (TINY_FACE.pixels,) * 2
            )
        )

    def _score(self, picture: Picture, place: Placement) -> float:
        found = self._detect(picture, place.crop_to_frame(CLOSER), (CLOSER.pixels, CLOSER.pixels))
        return max(
            (
                score
                for score, seen in found
                if seen.distance(place) < 0.25
                and seen.is_sized_as(place)
                and np.cos(seen.roll - place.roll) > 0.7
            ),
            default=0,
        )

    def _detect(
        self,
        picture: Picture,
        to_frame: np.ndarray,
        size: tuple[int, int],
        lowest: float = THRESHOLD,
    ) -> list[tuple[float, Placement]]:
        bgr = cv2.cvtColor(picture.rgb(to_frame, size), cv2.COLOR_RGB2BGR)
        bgr = cv2.copyMakeBorder(bgr, 0, -size[1] % 32, 0, -size[0] % 32, cv2.BORDER_CONSTANT)
        boxes, points = self._scrfd.detect(bgr, input_size=bgr.shape[1::-1], det_thresh=lowest)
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
