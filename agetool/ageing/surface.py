"""Where each point of the skin layout lies in one frame, once the face has changed shape."""

from dataclasses import dataclass

import cv2
import numpy as np

from agetool.ageing.layout import BROW_ARC, JAW_ARC, NECK, SCALP, Layout, extended
from agetool.ageing.raster import rasterise
from agetool.faces import landmarks
from agetool.faces.framings import HEAD
from agetool.faces.landmarks import POINTS, Placement
from agetool.geometry import blur, ramp

MARGIN = 7  # cells around the skin, in which its movement dies away


@dataclass(frozen=True)
class Surface:
    """Grids over a box of the head crop."""

    box: tuple[slice, slice]
    places: np.ndarray  # (height, width, 2), skin coordinates
    weight: np.ndarray  # 0 off the skin, in the eyes and mouth, and where it turns from view
    movement: np.ndarray  # (height, width, 2): how far each point has come, in cells


def _facing(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Return the cosine between each point's normal and the view."""
    triangles = triangles[(triangles < NECK.start).all(1)]
    first, second, third = points[triangles].transpose(1, 0, 2)
    normals = np.cross(second - first, third - first).repeat(3, 0)
    sums = np.column_stack([np.bincount(triangles.ravel(), n, len(points)) for n in normals.T])
    facing = sums[:, 2] / (np.linalg.norm(sums, axis=1) + 1e-9)
    facing[NECK] = 1
    return facing


def surface_of(layout: Layout, mesh: np.ndarray, shape_change: np.ndarray) -> Surface:
    """`mesh` is in head crop coordinates, and `shape_change` is an edit's."""
    moves = np.zeros((NECK.stop, 3), np.float32)
    moves[:POINTS] = shape_change @ landmarks.head_axes(mesh) * Placement.of(mesh).size
    moves[NECK][: len(JAW_ARC)] = 0.4 * moves[JAW_ARC]
    points = extended(mesh) + moves
    # A box that moves in steps is the same from frame to frame, and its grids can be reused.
    low = np.clip((points[:, :2].min(0) - MARGIN) // 4 * 4, 0, HEAD.pixels - 8).astype(int)
    high = np.clip((points[:, :2].max(0) + MARGIN + 3) // 4 * 4, low + 8, HEAD.pixels).astype(int)
    size = int(high[0] - low[0]), int(high[1] - low[1])
    points[:, :2] -= low
    weight = ramp(_facing(points, layout.triangles), -0.05, 0.3)
    weight[SCALP][len(BROW_ARC) :] = weight[NECK][len(JAW_ARC) :] = 0
    far_first = layout.triangles[np.argsort(-points[layout.triangles, 2].sum(1))]
    values = np.column_stack([layout.points, weight, moves[:, :2], np.ones(len(points))])
    drawn = rasterise(points, far_first, values, size)
    covered = np.ascontiguousarray(drawn[..., 5])
    holes = (points[o] for o in (landmarks.LEFT_EYE, landmarks.RIGHT_EYE, landmarks.MOUTH))
    solid = cv2.erode(covered, np.ones((3, 3))) * (1 - landmarks.filled(size, *holes))
    # The background beside a moving outline has to give way a little.
    moved = np.ascontiguousarray(drawn[..., 3:5])
    spill = blur(moved, 3) / np.maximum(blur(covered, 3), 0.4)[..., None]
    # Only lids and lips move finely. The outline moves smoothly, or it would show a notch.
    inner = ramp(blur(landmarks.filled(size, points[landmarks.OVAL]), 3), 0.75, 0.99)[..., None]
    movement = spill + inner * (blur(moved, 0.7) - spill)
    box = slice(low[1], high[1]), slice(low[0], high[0])
    return Surface(box, drawn[..., :2], drawn[..., 2] * solid, movement)
