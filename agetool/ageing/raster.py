"""Drawing triangles on a grid, with values that vary linearly across each."""

import cv2
import numpy as np


def signed_areas(corners: np.ndarray) -> np.ndarray:
    """Take (triangles, 3, 2) to areas, which are positive for clockwise corners on the screen."""
    first, second = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]
    return (first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]) / 2


def _runs(starts: np.ndarray, ends: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """Return every whole number in each [start, end) within [0, limit), and its run's index."""
    first, last = (np.clip(np.ceil(edge), 0, limit).astype(np.int32) for edge in (starts, ends))
    counts = np.maximum(last - first, 0)
    owners = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    return np.arange(len(owners)) + np.repeat(first - np.cumsum(counts) + counts, counts), owners


class TriangleRaster:
    """Triangles rasterised once, over which any per-point values can then be interpolated.

    Later triangles cover earlier ones. Anticlockwise ones face away, and are left out. `covered` is
    (height, width) float32: 1 on a triangle, and 0 elsewhere.
    """

    def __init__(
        self, points: np.ndarray, triangles: np.ndarray, size: tuple[int, int], margin: int = 0
    ) -> None:
        """`points` are in the pixels of a grid of `size`, and `triangles` is (n, 3) indices.

        Cells within `margin` of the triangles take a covered neighbour's values.
        """
        width, height = size
        points = points[:, :2].astype(np.float64)
        areas = signed_areas(points[triangles])
        triangles, areas = triangles[areas > 1e-4], areas[areas > 1e-4]
        x, y = points.T[:, triangles.T]
        # A corner's barycentric weight is slope * x + down * y + base. Inside, all three are >= 0.
        (x1, x2), (y1, y2) = ((axis[[1, 2, 0]], axis[[2, 0, 1]]) for axis in (x, y))
        edges = np.stack([y1 - y2, x2 - x1, x1 * y2 - x2 * y1]) / (2 * areas)

        rows, triangle = _runs(y.min(0), y.max(0), height)
        slope, down, base = edges.take(triangle, 2)
        rest = down * rows + base
        with np.errstate(divide="ignore", invalid="ignore"):
            crossings = -rest / slope
        left = np.where(slope > 0, crossings, -np.inf).max(0) - 1e-6
        right = np.where(slope < 0, crossings, np.inf).min(0) + 1e-6
        columns, span = _runs(left, right, width)

        # Each covered cell has three points and weights. A last entry of zeros serves the rest.
        weights = np.zeros((3, len(span) + 1), np.float32)
        weights[:, :-1] = slope.take(span, 1) * columns + rest.take(span, 1)
        corners = np.pad(triangles.T.take(triangle.take(span), 1), ((0, 0), (0, 1)))
        cells = np.full((height, width), -1, np.float32)
        np.put(cells, rows.take(span) * width + columns, np.arange(len(span)))
        self.covered = (cells >= 0).astype(np.float32)
        for _ in range(margin):
            cells = np.where(cells < 0, cv2.dilate(cells, np.ones((3, 3))), cells)
        chosen = cells.astype(np.intp)
        self._corners, self._weights = corners.take(chosen, 1), weights.take(chosen, 1)

    def paint(self, values: np.ndarray) -> np.ndarray:
        """Spread a value for each point over a (height, width) grid, which is 0 elsewhere."""
        first, second, third = values.astype(np.float32).take(self._corners) * self._weights
        return first + second + third
