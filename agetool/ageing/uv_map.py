"""Where each point of the skin layout lies in one frame, once the face has changed shape."""

from collections.abc import Sequence

import cv2
import numpy as np

from agetool.ageing.layout import BROW_ARC, JAW_ARC, NECK, SCALP, Layout, extended, sample
from agetool.ageing.raster import TriangleRaster
from agetool.faces import landmarks
from agetool.faces.landmarks import Placement
from agetool.imaging.filters import displaced
from agetool.imaging.geometry import blur, cross, ramp
from agetool.networks.specs import HEAD, POINTS, TONE_SIZE

MARGIN = 7  # cells around the skin, in which its movement dies away
MAX_STRETCH = 2  # cells that a point may move before the map is rasterised again
FACING_RAMP = -0.05, 0.3  # the cosine of skin to the camera at which an edit starts, and is full
# The skin's width over its width as seen, at which an edit is gone, and is full.
SQUEEZE_RAMP = 4.5, 2.2


def _facing(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Return the cosine between each point's normal and the view."""
    triangles = triangles[triangles.max(1) < NECK.start]
    first, second, third = points[triangles.T]
    normals = cross(second - first, third - first).repeat(3, 0)
    sums = np.column_stack([np.bincount(triangles.ravel(), n, len(points)) for n in normals.T])
    facing = sums[:, 2] / (np.linalg.norm(sums, axis=1) + 1e-9)
    facing[NECK] = 1
    return facing


def _unsqueezed(places: Sequence[np.ndarray], layout: Layout, covered: np.ndarray) -> np.ndarray:
    """Return a grid that falls to 0 around where the layout is squeezed into few cells.

    That happens on the far side of a turned face, and where the nose hides part of the cheek. A
    fold that is drawn there becomes a thin crack.
    """
    height = np.ptp(layout.points[[landmarks.TOP, landmarks.CHIN], 1])
    across = places[0] * (TONE_SIZE[0] / TONE_SIZE[1] / height * HEAD.face_pixels)
    # Not cv2.magnitude, whose rounding depends on memory alignment, so that runs would differ.
    squeeze = np.hypot(*(cv2.Sobel(across, -1, n, 1 - n, scale=1 / 8) for n in (1, 0)))
    return blur(cv2.erode(ramp(squeeze * covered, *SQUEEZE_RAMP), np.ones((5, 5))), 1.2)


def shape_moves(mesh: np.ndarray, shape_change: np.ndarray) -> np.ndarray:
    """Return how far an edit's change of shape moves each point, in the mesh's coordinates."""
    return shape_change @ landmarks.head_axes(mesh) * Placement.of(mesh).size


class UvMap:
    """The skin layout rasterised on one pose of a head, as grids over a box of the head crop."""

    box: tuple[slice, slice]
    places: Sequence[np.ndarray]  # skin coordinates, across and down
    weight: np.ndarray  # 0 off the skin, in the eyes and mouth, and where it turns from view
    movement: Sequence[np.ndarray]  # x and y, in cells: how far the change of shape moved each

    def __init__(self, layout: Layout, mesh: np.ndarray, shape_change: np.ndarray) -> None:
        """`mesh` is in head crop coordinates, and `shape_change` is an edit's."""
        moves = np.zeros((NECK.stop, 3), np.float32)
        moves[:POINTS] = shape_moves(mesh, shape_change)
        self._mesh, self._points = mesh, extended(mesh)
        points = self._points + moves
        # A box that moves in steps is the same from frame to frame, and its grids can be reused.
        low = np.clip((points[:, :2].min(0) - MARGIN) // 4 * 4, 0, HEAD.pixels - 8).astype(int)
        high = np.clip((points[:, :2].max(0) + MARGIN + 3) // 4 * 4, low + 8, HEAD.pixels)
        (left, top), (right, bottom) = low.tolist(), high.astype(int).tolist()
        self.box, size = (slice(top, bottom), slice(left, right)), (right - left, bottom - top)
        points[:, :2] -= low
        weight = ramp(_facing(points, layout.triangles), *FACING_RAMP)
        weight[SCALP][len(BROW_ARC) :] = weight[NECK][len(JAW_ARC) :] = 0
        far_first = layout.triangles[np.argsort(-points[layout.triangles.T, 2].sum(0))]
        self._raster = raster = TriangleRaster(points, far_first, size, MAX_STRETCH + 1)
        self.places = [raster.paint(axis) for axis in layout.points.T]
        holes = (points[o] for o in (landmarks.LEFT_EYE, landmarks.RIGHT_EYE, landmarks.MOUTH))
        solid = cv2.erode(raster.covered, np.ones((3, 3))) * (1 - landmarks.filled(size, *holes))
        self.weight = (
            raster.paint(weight) * solid * _unsqueezed(self.places, layout, raster.covered)
        )
        # The background beside a moving outline has to give way a little.
        cover = blur(raster.covered, 3).clip(0.4, 1)
        # Only lids and lips move finely. The outline moves smoothly, or it would show a notch.
        inner = ramp(blur(landmarks.filled(size, points[landmarks.OVAL]), 3), 0.75, 0.99)
        self.movement = [
            (spill := blur(moved, 3) / cover) + inner * (blur(moved, 0.7) - spill)
            for moved in (raster.paint(axis) * raster.covered for axis in moves.T[:2])
        ]

    def spread(self, layout_map: np.ndarray) -> np.ndarray:
        """Lay a TONE_SIZE map on the whole head crop. Beyond the skin, its edge's mean holds."""
        edge = np.concatenate([layout_map[[0, -1]].ravel(), layout_map[:, [0, -1]].ravel()]).mean()
        grid = np.full((HEAD.pixels,) * 2, edge, np.float32)
        inside = sample(layout_map, cv2.merge(list(self.places)) * np.float32(TONE_SIZE) - 0.5)
        grid[self.box] += self._raster.covered * (inside - edge)
        return grid

    def stretched(self, grids: Sequence[np.ndarray], mesh: np.ndarray) -> Sequence[np.ndarray]:
        """Warp grids over this map's box to a mesh that is within MAX_STRETCH of its own."""
        if mesh is self._mesh:
            return grids
        x, y = map(self._raster.paint, (self._points - extended(mesh)).T[:2])
        x, y = (displaced(axis, x, y, False) for axis in (x, y))  # as seen from where they end
        return [displaced(grid, x, y, False) for grid in grids]
