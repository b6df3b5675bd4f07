"""Finding faces that are one picture, saved again, resized or cropped."""

import cv2
import numpy as np
from scipy import fft
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

SIDE, BROAD = 32, 5  # pixels of a fingerprint, and waves each way by which it is looked up
NEAR, NEIGHBOURS = 0.3, 6
SAME = 0.93  # correlation of the finer detail


def fingerprint(face: np.ndarray) -> np.ndarray:
    """Take an aligned uint8 RGB crop to (SIDE, SIDE) uint8."""
    grey = cv2.cvtColor(face, cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA)


def _unit(rows: np.ndarray) -> np.ndarray:
    rows = rows.reshape(len(rows), -1)
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-6)


def originals(fingerprints: np.ndarray) -> np.ndarray:
    """Return a number for each face, which its copies share."""
    waves = fft.dctn(fingerprints.astype(np.float32), axes=(1, 2), norm="ortho")
    waves[:, 0, 0] = 0
    broad = _unit(waves[:, :BROAD, :BROAD])
    # Every face shares the broad shapes, so a copy is told by what is left.
    waves[:, :BROAD, :BROAD] = 0
    fine = _unit(waves[:, : SIDE // 2, : SIDE // 2])
    _, nearest = KDTree(broad).query(broad, NEIGHBOURS, 1, distance_upper_bound=NEAR)
    rows, places = np.nonzero(nearest < len(broad))
    others = nearest[rows, places]
    same = np.einsum("ij,ij->i", fine[rows], fine[others]) > SAME
    links = coo_array((np.ones(same.sum()), (rows[same], others[same])), (len(broad),) * 2)
    return connected_components(links, directed=False)[1]
