"""The skin layout: one UV unwrapping of the forehead, face and neck, shared by everyone.

Skin coordinates run from 0 to 1 across and down the layout, whatever the size of a map of it.
"""

import math
from functools import cached_property

import cv2
import numpy as np

from agetool.ageing.raster import TriangleRaster
from agetool.faces import landmarks
from agetool.faces.landmarks import OVAL, Placement, head_axes
from agetool.networks.specs import POINTS, TONE_SIZE

FACE_HEIGHT = 0.61  # a face size, as a share of the layout's height
BROW_ARC = OVAL[-8:] + OVAL[:9]  # from one ear to the other, over the forehead
JAW_ARC = OVAL[11:26]
SCALP = slice(POINTS, POINTS + 2 * len(BROW_ARC))  # among the points of `extended`
FEATURES = (
    landmarks.LEFT_EYE,
    landmarks.RIGHT_EYE,
    landmarks.LEFT_BROW,
    landmarks.RIGHT_BROW,
    landmarks.LIPS,
)
NECK = slice(SCALP.stop, SCALP.stop + 2 * len(JAW_ARC))
# Offsets of the added points, in face sizes: across, down and back.
_OVER_THE_BROW = np.array(
    [
        (0.2 * side**3 * up, (side**4 - 1) * up, far)
        for up, far in ((0.1, 0.04), (0.2, 0.13))
        for side in np.linspace(-1, 1, len(BROW_ARC))
    ]
)
_COLLAR = np.array([(0.47 * s, 1.05 - 0.15 * s**2, 1) for s in np.linspace(1, -1, len(JAW_ARC))])


def extended(mesh: np.ndarray) -> np.ndarray:
    """Add two rows of points over the forehead and two down the neck, where the mesh stops.

    Returns (NECK.stop, 3) float32, in the mesh's coordinates.
    """
    place, axes = Placement.of(mesh), head_axes(mesh)
    cos, sin = math.cos(place.roll), math.sin(place.roll)
    scalp = mesh.take(BROW_ARC * 2, 0) + _OVER_THE_BROW @ axes * place.size
    # A neck stays put when the head turns, so it hangs from a point deep behind the chin.
    jaw, upright = mesh.take(JAW_ARC, 0), np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    collar = (jaw[0] + jaw[-1]) / 2 + _COLLAR @ upright * place.size
    return np.concatenate([mesh, scalp, (jaw + collar) / 2, collar], dtype=np.float32)


class Layout:
    """The skin coordinates of each point of an `extended` mesh, and the triangles between them."""

    def __init__(self, points: np.ndarray, triangles: np.ndarray) -> None:
        self.points = points  # (extended points, 2), skin coordinates
        self.triangles = triangles  # (n, 3), clockwise
        self._rasters: dict[tuple[int, int], TriangleRaster] = {}

    def pixels(self, size: tuple[int, int]) -> np.ndarray:
        """Return the points' (x, y) in the pixels of a map of this width and height."""
        return self.points * np.array(size, np.float32) - 0.5

    def area(self, size: tuple[int, int], *outlines: list[int]) -> np.ndarray:
        """Return a map that is 1 inside these outlines of mesh points."""
        return landmarks.filled(size, *(self.pixels(size)[outline] for outline in outlines))

    @cached_property
    def cheeks(self) -> np.ndarray:
        """A TONE_SIZE mask of the skin that gives a person's colour: no eyes, brows or lips."""
        features = self.area(TONE_SIZE, *FEATURES)
        return self.area(TONE_SIZE, OVAL) * (1 - cv2.dilate(features, np.ones((5, 5))))

    def locate(self, mesh: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Return (height, width, 2): where each pixel of a map lies, in `mesh`'s coordinates."""
        return cv2.merge(list(map(self._raster(size).paint, extended(mesh).T[:2])))

    def covered(self, size: tuple[int, int]) -> np.ndarray:
        """Return a map that is 1 on the triangles, and 0 around them."""
        return self._raster(size).covered

    def _raster(self, size: tuple[int, int]) -> TriangleRaster:
        if size not in self._rasters:
            self._rasters[size] = TriangleRaster(self.pixels(size), self.triangles, size)
        return self._rasters[size]


def sample(
    image: np.ndarray, places: np.ndarray, interpolation: int = cv2.INTER_LINEAR
) -> np.ndarray:
    """Look `image` up at (height, width, 2) float32 pixel positions."""
    return cv2.remap(image, places, None, interpolation, borderMode=cv2.BORDER_REPLICATE)
