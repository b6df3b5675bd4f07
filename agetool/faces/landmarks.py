"""The face mesh's points, and the square crops that a mesh defines.

A mesh is (468, 3) float32 in MediaPipe's point order: x and y in pixels, and depth in the same
unit, growing away from the camera. Left and right are the viewer's. A face size, the unit of most
distances on and between faces, is `Placement.size`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from agetool.imaging.geometry import cross
from agetool.networks.specs import POINTS, Framing

TOP, CHIN, LEFT, RIGHT, NOSE = 10, 152, 234, 454, 4
# fmt: off
OVAL = [10, 338, 297, 332, 284, 251, 389, 356, 454, 323, 361, 288, 397, 365, 379, 378, 400, 377,
        152, 148, 176, 149, 150, 136, 172, 58, 132, 93, 234, 127, 162, 21, 54, 103, 67, 109]
LEFT_EYE = [33, 246, 161, 160, 159, 158, 157, 173, 133, 155, 154, 153, 145, 144, 163, 7]
RIGHT_EYE = [263, 466, 388, 387, 386, 385, 384, 398, 362, 382, 381, 380, 374, 373, 390, 249]
LEFT_BROW = [70, 63, 105, 66, 107, 55, 65, 52, 53, 46]
RIGHT_BROW = [300, 293, 334, 296, 336, 285, 295, 282, 283, 276]
LIPS = [61, 185, 40, 39, 37, 0, 267, 269, 270, 409, 291, 375, 321, 405, 314, 17, 84, 181, 91, 146]
MOUTH = [78, 191, 80, 81, 82, 13, 312, 311, 310, 415, 308, 324, 318, 402, 317, 14, 87, 178, 88, 95]
# fmt: on
HEIGHT_OVER_WIDTH = 1.18  # of a face
MIN_SIZE_RATIO, MAX_SIZE_RATIO = 0.7, 1.4  # between two placements that may be of one face
_MEASURES = np.zeros((3, POINTS))  # from a mesh to its centre, its width and its height
_MEASURES[0] = (1 / POINTS + np.isin(range(POINTS), OVAL) / len(OVAL)) / 2
_MEASURES[1, [RIGHT, LEFT]] = _MEASURES[2, [CHIN, TOP]] = 1, -1


@dataclass(frozen=True)
class Placement:
    """A face's centre, size and roll in a picture, in pixels.

    Its size is about the distance from forehead to chin.
    """

    x: float
    y: float
    size: float
    roll: float  # radians, clockwise on the screen

    @classmethod
    def of(cls, mesh: np.ndarray) -> Placement:
        (x, y, _), across, down = (_MEASURES @ mesh).tolist()
        size = (math.hypot(*across) * HEIGHT_OVER_WIDTH + math.hypot(*down)) / 2
        return cls(x, y, size, roll_of(across, down))

    def crop_to_frame(self, framing: Framing) -> np.ndarray:
        """Return the 3x3 matrix from an upright crop's pixels to the picture's."""
        cos, sin = math.cos(self.roll) * self.size, math.sin(self.roll) * self.size
        x, y = self.x - sin * framing.drop, self.y + cos * framing.drop
        cos, sin = (part * framing.span / framing.pixels for part in (cos, sin))
        half = (framing.pixels - 1) / 2
        return np.array(
            [[cos, -sin, x - (cos - sin) * half], [sin, cos, y - (sin + cos) * half], [0, 0, 1]]
        )

    def elliptical_distance(self, points: np.ndarray) -> np.ndarray:
        """Return the elliptical distance of (..., 2) points from the face's centre, in face sizes.

        The face's own outline is at about 0.5.
        """
        x, y = (points[..., 0] - self.x) / self.size, (points[..., 1] - self.y) / self.size
        cos, sin = np.cos(self.roll), np.sin(self.roll)
        return np.hypot((x * cos + y * sin) * HEIGHT_OVER_WIDTH, y * cos - x * sin)

    def is_sized_as(self, other: Placement) -> bool:
        return MIN_SIZE_RATIO < self.size / other.size < MAX_SIZE_RATIO

    def distance(self, other: Placement) -> float:
        """Return how far apart two faces are, in sizes of the larger."""
        return math.hypot(self.x - other.x, self.y - other.y) / max(self.size, other.size)


def five_points(mesh: np.ndarray) -> np.ndarray:
    """Return (5, 2): the eyes, the tip of the nose and the corners of the mouth."""
    eyes = [mesh[eye].mean(0) for eye in (LEFT_EYE, RIGHT_EYE)]
    return np.array([*eyes, mesh[NOSE], mesh[LIPS[0]], mesh[LIPS[10]]])[:, :2]


def roll_of(across: Sequence[float], down: Sequence[float]) -> float:
    """Return the roll, in radians, of a face whose axes point these ways.

    Both count, since a profile foreshortens one and a nod the other.
    """
    return math.atan2(across[1] - down[0], across[0] + down[1])


def head_axes(meshes: np.ndarray) -> np.ndarray:
    """Return (..., 3, 3) rows: each head's own right, down and back, as unit vectors."""
    across = meshes[..., RIGHT, :] - meshes[..., LEFT, :]
    back = cross(across, meshes[..., CHIN, :] - meshes[..., TOP, :])
    axes = np.stack([across, cross(back, across), back], axis=-2)
    return axes / np.sqrt((axes * axes).sum(-1, keepdims=True))


def turn_of(meshes: np.ndarray) -> np.ndarray:
    """Return the angle in degrees between each head's direction and the camera's."""
    return np.degrees(np.arccos(np.clip(head_axes(meshes)[..., 2, 2], -1, 1)))


def frontal(meshes: np.ndarray) -> np.ndarray:
    """Turn (..., 468, 3) meshes to face the camera, centred, with a mean radius of 1."""
    centred = meshes - meshes.mean(-2, keepdims=True)
    turned = centred @ np.swapaxes(head_axes(meshes), -1, -2)
    return turned / np.linalg.norm(turned, axis=-1).mean(-1)[..., None, None]


def smile_of(meshes: np.ndarray) -> np.ndarray:
    """Return 0 for a mouth at rest, rising to 1 for a broad smile."""
    shapes = frontal(meshes)
    gap, width = shapes[..., 14, 1] - shapes[..., 13, 1], shapes[..., 291, 0] - shapes[..., 61, 0]
    lift = shapes[..., [13, 14], 1].mean(-1) - shapes[..., [61, 291], 1].mean(-1)
    return np.clip(2.5 * gap + 2 * np.maximum(width - 0.92, 0) + 4 * np.maximum(lift, 0), 0, 1)


def filled(size: tuple[int, int], *outlines: np.ndarray) -> np.ndarray:
    """Return a (height, width) float32 map that is 1 inside the outlines, with smooth edges."""
    canvas = np.zeros(size[::-1], np.uint8)
    for outline in outlines:
        cv2.fillPoly(
            canvas, [np.round(outline[:, :2] * 16).astype(np.int32)], (255,), cv2.LINE_AA, 4
        )
    return canvas.astype(np.float32) / 255
