"""Mining hard negatives for the detector: where it sees a face in a photo, and its teacher none."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from agetool.networks.detector import ANCHORS, STRIDES
from agetool.networks.runtime import open_session
from agetool.training.data.packs import Pack

MIN_SCORE = 0.3  # of the detector, for a place to be kept
ZOOMS = 0.7, 2  # the range by which a photo is enlarged for the search
MOST_A_LEVEL = 2  # places that are kept from each stride of one photo
FalseFace = tuple[Pack, int, np.ndarray]  # a picture, and the box in it: left, top, right, bottom


def false_faces(
    detector: Path, packs: Sequence[Pack], rng: np.random.Generator
) -> tuple[list[FalseFace], np.ndarray]:
    """Search the training pictures of `packs`. Return the false faces, and their scores."""
    found, scores = [], []
    for pack in packs:
        session = open_session(detector, "cpu")
        for index in np.flatnonzero(~pack.held_out).tolist():
            zoom, known = np.exp(rng.uniform(*np.log(ZOOMS))), pack.boxes(index)[:, 1:5]
            rgb = cv2.resize(pack.image(index), None, fx=zoom, fy=zoom)
            rgb = np.pad(rgb, [(0, -length % STRIDES[-1]) for length in rgb.shape[:2]] + [(0, 0)])
            blob = cv2.dnn.blobFromImage(rgb, 1 / 127.5, mean=(127.5,) * 3)
            outputs = session.run(None, {"input": blob})
            for stride, level, sides in zip(STRIDES, outputs, outputs[3:], strict=False):
                level = level.ravel()
                anchors = np.flatnonzero(level > MIN_SCORE)
                rows, columns = np.divmod(anchors // ANCHORS, rgb.shape[1] // stride)
                centres = np.column_stack([columns, rows]) * stride / zoom
                boxes = np.tile(centres, 2) + sides[0, anchors] * (-1, -1, 1, 1) * stride / zoom
                inside = (known[:, :2] < centres[:, None]) & (centres[:, None] < known[:, 2:])
                false = np.flatnonzero(~inside.all(2).any(1))
                for n in false[np.argsort(-level[anchors[false]])][:MOST_A_LEVEL]:
                    found.append((pack, index, boxes[n]))
                    scores.append(level[anchors[n]])
    return found, np.array(scores)
