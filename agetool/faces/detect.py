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

CONFIRM_CROP = Framing(pixels=128, span=1.7)  # for scoring one candidate again
PADDED_CROP = Framing(pixels=128, span=2.6)  # the whole picture, with a border around it
TINY_FACE_CROP = Framing(pixels=64, span=2.6)  # for a candidate that is too small for a mesh
NEARBY_CROP = Framing(pixels=192, span=5.0)  # for a search around one place

# Detector scores, 0..1. Raising one finds fewer false faces, and fewer true ones.
MIN_SCORE = 0.45  # for a candidate to have a mesh fitted
SMALL_FACE_SCORE = 0.6  # for a small face to count without a mesh
ROTATED_SCORE = 0.86  # three more orientations are three more chances for a false face
# To confirm a face with InsightFace's detector, whose scores run lower and which errs less.
INSIGHTFACE_SCORE, INSIGHTFACE_ROTATED_SCORE = 0.5, 0.7
# A confident mesh lowers the score that confirms a face: by MESH_BONUS for each unit of its logit
# above MESH_NEUTRAL_LOGIT, up to MESH_MAX_LOGIT. A less confident one raises it likewise.
MESH_BONUS, MESH_NEUTRAL_LOGIT, MESH_MAX_LOGIT = 0.04, 6, 9
CONFIRM_SIZES = (32, 64, 176)  # pixels: the faces of `SearchSettings.confirming`
UPRIGHT_COSINE = 0.5  # a face that is rolled by over 60 degrees needs the score for rotated ones
# A second detection is of the same face within this many face sizes, and this cosine of roll.
CONFIRM_DISTANCE, CONFIRM_COSINE = 0.25, 0.7

MAX_ZOOM = 2  # the most that a picture is enlarged for a search
PANORAMA_SIDE = 1.35  # times the root of a picture's area: the most that its long side counts as
CROWD_FACE_SIZE = 28  # pixels, as searched; beside faces this small there may be smaller ones
CROWD_MIN_GAIN = 1.3  # the least extra zoom that is worth a further search


@dataclass(frozen=True)
class SearchSettings:
    """The scales at which a picture is searched for faces, and the scores that accept one.

    A side is the length, in pixels, to which the picture's long side is scaled for one search.
    """

    sides: tuple[int, ...]  # SCRFD finds small faces at the longer, and close-ups at the shorter
    turned_sides: tuple[int, ...]  # likewise, for heads that lie sideways or upside down
    # The scores that confirm a small, a middling and a large face. Clutter passes most easily for a
    # small one, and a monkey for a large one.
    confirming: tuple[float, float, float]
    lowest: float = MIN_SCORE  # the least score of an upright candidate
    crowd_side: int = 0  # for a further search where the faces found are small, or 0 for none
    way_up: int = 0  # the quarter turns clockwise by which the picture's upright faces lean


# A clip gives a true face many chances, and a false one as many, so it needs higher scores.
IN_CLIPS = SearchSettings((640, 160), (352, 160), (0.75, 0.83, 0.9))
IN_PHOTOS = SearchSettings(
    (1120, 448, 160), (640, 160), (0.66, 0.6, 0.73), lowest=0.2, crowd_side=3360
)


class Detector:
    """An SCRFD face detector in ONNX Runtime: agetool's own weights, or InsightFace's."""

    def __init__(self, path: Path, device: str) -> None:
        from insightface.model_zoo.scrfd import SCRFD

        session = open_session(path, device)
        if len(session.get_outputs()) not in (9, 15):
            raise AgetoolError(
                f"{path} is not an SCRFD detector with five points. "
                "Use one such as InsightFace's det_500m.onnx."
            )
        self._scrfd = SCRFD(session=session)
        self._is_built_in = "agetool_model" in session.get_modelmeta().custom_metadata_map

    def find(self, picture: Picture, search: SearchSettings, quarters: int = 0) -> list[Placement]:
        """Return candidate faces, the largest first. A face may be listed once for each scale.

        `quarters` asks for faces that are rotated by that many quarter turns clockwise from
        `search.way_up`.
        """
        sides = search.turned_sides if quarters else search.sides
        longest = min(max(picture.size), PANORAMA_SIDE * np.prod(picture.size) ** 0.5)
        lowest = search.lowest if self._is_built_in and not quarters else MIN_SCORE
        rotation = (quarters + search.way_up) % 4
        zooms = sorted({min(side / longest, MAX_ZOOM) for side in sides}, reverse=True)
        found = [face for zoom in zooms for face in self._search(picture, zoom, rotation, lowest)]
        crowd_zoom = min(search.crowd_side / longest, MAX_ZOOM) * (not quarters)
        if crowd_zoom > CROWD_MIN_GAIN * zooms[0] and any(
            s > SMALL_FACE_SCORE and p.size * zooms[0] < CROWD_FACE_SIZE for s, p in found
        ):
            found += self._search(picture, crowd_zoom, rotation, MIN_SCORE)
        if not quarters:  # a face that the frame cuts off is found with room around it
            whole = Placement(
                picture.size[0] / 2, picture.size[1] / 2, min(picture.size), rotation * QUARTER
            )
            found += self._detect(
                picture, whole.crop_to_frame(PADDED_CROP), (PADDED_CROP.pixels,) * 2
            )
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
        found = self._detect(
            picture, place.crop_to_frame(NEARBY_CROP), (NEARBY_CROP.pixels, NEARBY_CROP.pixels)
        )
        return sorted((other for _, other in found if other.is_sized_as(place)), key=place.distance)

    def confirms(self, picture: Picture, fit: MeshFit, search: SearchSettings) -> bool:
        """Say whether the detector finds a face again in an upright crop around `fit`.

        This rejects an ear or a fist that the mesh accepted, and a face that scores better another
        way up.
        """
        place = fit.place
        bonus = MESH_BONUS * (min(logit(fit.confidence), MESH_MAX_LOGIT) - MESH_NEUTRAL_LOGIT)
        needed = (
            np.interp(place.size, CONFIRM_SIZES, search.confirming) - bonus
            if self._is_built_in
            else INSIGHTFACE_SCORE
        )
        if np.cos(place.roll - search.way_up * QUARTER) < UPRIGHT_COSINE:
            needed = ROTATED_SCORE if self._is_built_in else INSIGHTFACE_ROTATED_SCORE
        if (score := self._score(picture, place)) <= needed:
            return False
        turned = (replace(place, roll=place.roll + n * QUARTER) for n in (1, 2, 3))
        return all(self._score(picture, other) < score for other in turned)

    def confirms_tiny_face(self, picture: Picture, place: Placement) -> bool:
        """Say whether something too small for a mesh is a face even so."""
        return any(
            score > SMALL_FACE_SCORE
            for score, _ in self._detect(
                picture, place.crop_to_frame(TINY_FACE_CROP), (TINY_FACE_CROP.pixels,) * 2
            )
        )

    def _score(self, picture: Picture, place: Placement) -> float:
        found = self._detect(
            picture, place.crop_to_frame(CONFIRM_CROP), (CONFIRM_CROP.pixels, CONFIRM_CROP.pixels)
        )
        return max(
            (
                score
                for score, other in found
                if other.distance(place) < CONFIRM_DISTANCE
                and other.is_sized_as(place)
                and np.cos(other.roll - place.roll) > CONFIRM_COSINE
            ),
            default=0,
        )

    def _detect(
        self,
        picture: Picture,
        to_frame: np.ndarray,
        size: tuple[int, int],
        lowest: float = MIN_SCORE,
    ) -> list[tuple[float, Placement]]:
        """Return the score and placement of each face in a crop of `size` pixels."""
        bgr = cv2.cvtColor(picture.rgb(to_frame, size), cv2.COLOR_RGB2BGR)
        bgr = cv2.copyMakeBorder(bgr, 0, -size[1] % 32, 0, -size[0] % 32, cv2.BORDER_CONSTANT)
        boxes, points = self._scrfd.detect(bgr, input_size=bgr.shape[1::-1], det_thresh=lowest)
        return [
            (box[4], placement_of(box, five, to_frame))
            for box, five in zip(boxes, points, strict=True)
        ]


def placement_of(box: np.ndarray, five: np.ndarray, to_frame: np.ndarray) -> Placement:
    """Estimate, from SCRFD's box and five points, the placement that a mesh would give."""
    width, height = box[2:4] - box[:2]
    x, y = transform(to_frame, (box[:2] + box[2:4]) / 2 + (0, 0.06 * height)).tolist()
    five = transform(to_frame, five)
    roll = roll_of(five[1] - five[0], five[3:].mean(0) - five[:2].mean(0))
    return Placement(x, y, float(0.6 * height + 0.4 * width) * scale_of(to_frame), roll)
