"""Drawing triangles on a grid, with values that vary linearly across each."""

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


def rasterise(
    points: np.ndarray, triangles: np.ndarray, values: np.ndarray, size: tuple[int, int]
) -> np.ndarray:
    """Spread (points, channels) values over a (height, width, channels) grid, 0 where uncovered.

    Later triangles cover earlier ones. Anticlockwise ones face away, and are left out.
    """
    width, height = size
    points = points[:, :2].astype(np.float64)
    triangles = triangles[signed_areas(points[triangles]) > 1e-4]
    corners = points[triangles]
    homogeneous = np.concatenate([corners, np.ones((len(corners), 3, 1))], 2)
    # Row i of `edges` gives corner i's share at (x, y, 1); a pixel is inside where all are >= 0.
    following = np.roll(homogeneous, -1, 1)
    edges = np.cross(following, np.roll(following, -1, 1))
    edges /= 2 * signed_areas(corners)[:, None, None]
    planes = np.swapaxes(edges, 1, 2) @ values[triangles]

    rows, triangle = _runs(corners[..., 1].min(1), corners[..., 1].max(1), height)
    slope, rest = (
        edges[triangle, :, 0],
        edges[triangle, :, 1] * rows[:, None] + edges[triangle, :, 2],
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        crossings = -rest / slope
    left = np.where(slope > 0, crossings, -np.inf).max(1) - 1e-6
    right = np.where(slope < 0, crossings, np.inf).min(1) + 1e-6
    columns, span = _runs(left, right, width)

    spans = np.full(height * width, len(rows), np.int32)
    np.put(spans, rows[span] * width + columns, span)
    steps, starts = np.zeros((2, len(rows) + 1, values.shape[1]), np.float32)
    steps[:-1] = planes[triangle, 0]
    starts[:-1] = planes[triangle, 1] * rows[:, None] + planes[triangle, 2]
    grid = steps.take(spans, 0).reshape(height, width, -1)
    grid *= np.arange(width, dtype=np.float32)[:, None]
    grid += starts.take(spans, 0).reshape(grid.shape)
    return grid
