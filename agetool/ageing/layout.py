"""The skin layout: one flat arrangement of the forehead, face and neck, shared by everyone.

Skin coordinates run from 0 to 1 across and down the layout, whatever the size of a map of it.
"""

from functools import cached_property

import cv2
import numpy as np

from agetool.ageing.raster import rasterise
from agetool.faces import landmarks
from agetool.faces.landmarks import OVAL, POINTS, Placement, head_axes

TONE_SIZE = (144, 192)  # width and height of the maps that averages of faces can fill
DETAIL_SIZE = (576, 768)
BROW_ARC = OVAL[-8:] + OVAL[:9]  # from one ear to the other, over the forehead
JAW_ARC = OVAL[11:26]
SCALP = slice(POINTS, POINTS + 2 * len(BROW_ARC))
FEATURES = (
    landmarks.LEFT_EYE,
    landmarks.RIGHT_EYE,
    landmarks.LEFT_BROW,
    landmarks.RIGHT_BROW,
    landmarks.LIPS,
)
NECK = slice(SCALP.stop, SCALP.stop + 2 * len(JAW_ARC))


def extended(mesh: np.ndarray) -> np.ndarray:
    """Add two rows of points over the forehead and two down the neck, where the mesh stops."""
    place, (across, down, back) = Placement.of(mesh), head_axes(mesh)
    side = np.linspace(-1, 1, len(BROW_ARC))[:, None]
    outward = (across * side**3 * 0.2 - down * (1 - side**4)) * place.size
    backward = back * place.size
    scalp = [
        mesh[BROW_ARC] + outward * up + backward * far for up, far in ((0.1, 0.04), (0.2, 0.13))
    ]
    # A neck stays put when the head turns, so it hangs from a point deep behind the chin.
    upright = np.array([[np.cos(place.roll), np.sin(place.roll), 0]]) * place.size
    plumb = upright[:, [1, 0, 2]] * (-1, 1, 0)
    side = np.linspace(1, -1, len(JAW_ARC))[:, None]
    root = mesh[[JAW_ARC[0], JAW_ARC[-1]]].mean(0) + plumb * (0.76 - 0.1 * side**2)
    collar = root + upright * side * 0.44 + (0, 0, place.size)
    return np.vstack([mesh, *scalp, (mesh[JAW_ARC] + collar) / 2, collar]).astype(np.float32)


class Layout:
    def __init__(self, points: np.ndarray, triangles: np.ndarray) -> None:
        self.points = points  # (extended points, 2), skin coordinates
        self.triangles = triangles  # (n, 3), clockwise

    def pixels(self, size: tuple[int, int]) -> np.ndarray:
        return self.points * np.array(size, np.float32) - 0.5

    def spread(self, values: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Make a map from (extended points, channels) values."""
        return rasterise(self.pixels(size), self.triangles, values, size)

    def area(self, size: tuple[int, int], *outlines: list[int]) -> np.ndarray:
        """Return a map that is 1 inside these outlines of mesh points."""
        return landmarks.filled(size, *(self.pixels(size)[outline] for outline in outlines))

    @cached_property
    def cheeks(self) -> np.ndarray:
        """Weigh the skin that gives a person's colour: the face, without eyes, brows and lips."""
        features = self.area(TONE_SIZE, *FEATURES)
        return self.area(TONE_SIZE, OVAL) * (1 - cv2.dilate(features, np.ones((5, 5))))

    def locate(self, mesh: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Return where each pixel of a map lies in the picture that `mesh` is on."""
        return self.spread(extended(mesh)[:, :2], size)


def sample(image: np.ndarray, places: np.ndarray, how: int = cv2.INTER_LINEAR) -> np.ndarray:
    return cv2.remap(image, places, None, how, borderMode=cv2.BORDER_REPLICATE)
