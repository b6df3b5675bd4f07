"""Finding faces that are one picture, saved again, resized or cropped."""

import cv2
import numpy as np
from scipy import fft
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

SIDE = 32  # pixels across a fingerprint
COARSE = 5  # the lowest DCT frequencies each way, by which candidates are looked up
MAX_DISTANCE = 0.3  # between a face's coarse unit vector and a candidate's
CANDIDATES = 6  # for each face
MIN_CORRELATION = 0.93  # of the finer frequencies, above which a candidate is a copy


def fingerprint(face: np.ndarray) -> np.ndarray:
    """Take an aligned uint8 RGB crop to (SIDE, SIDE) uint8."""
    grey = cv2.cvtColor(face, cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA)


def _unit(rows: np.ndarray) -> np.ndarray:
    rows = rows.reshape(len(rows), -1)
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-6)


def duplicate_groups(fingerprints: np.ndarray) -> np.ndarray:
    """Take (faces, SIDE, SIDE) fingerprints to a group number for each, which copies share."""
    spectra = fft.dctn(fingerprints.astype(np.float32), axes=(1, 2), norm="ortho")
    spectra[:, 0, 0] = 0
    coarse = _unit(spectra[:, :COARSE, :COARSE])
    # Every face shares the coarse shapes, so only the finer detail identifies a copy.
    spectra[:, :COARSE, :COARSE] = 0
    fine = _unit(spectra[:, : SIDE // 2, : SIDE // 2])
    _, nearest = KDTree(coarse).query(coarse, CANDIDATES, 1, distance_upper_bound=MAX_DISTANCE)
    rows, places = np.nonzero(nearest < len(coarse))
    others = nearest[rows, places]
    same = np.einsum("ij,ij->i", fine[rows], fine[others]) > MIN_CORRELATION
    links = coo_array((np.ones(same.sum()), (rows[same], others[same])), (len(coarse),) * 2)
    return connected_components(links, directed=False)[1]
