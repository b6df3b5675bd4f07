"""Making the skin layout from the mean of many meshes."""

from collections.abc import Iterable

import numpy as np
from scipy.spatial import Delaunay

from agetool.ageing.layout import NECK, Layout, extended
from agetool.ageing.raster import signed_areas
from agetool.faces import landmarks
from agetool.networks.specs import DETAIL_SIZE
from agetool.training.data.augment import mirror_order
from agetool.training.data.packs import Pack
from agetool.training.models.caae.faces import choose_rows

LIP_GAP = 13, 14


def layout_for(packs: Iterable[Pack], rng: np.random.Generator) -> Layout:
    meshes = np.concatenate([p.meshes[choose_rows(p, 1000, False, rng)] for p in packs])
    shapes = landmarks.frontal(meshes)
    gaps = np.linalg.norm(shapes[:, LIP_GAP[0]] - shapes[:, LIP_GAP[1]], axis=1)
    # Parted lips keep the triangles of one lip from reaching across to the other.
    mean = shapes[gaps >= np.quantile(gaps, 0.6)].mean(0)
    mean = (mean + mean[mirror_order(meshes)] * (-1, 1, 1)) / 2
    points = extended(mean)
    x, y, depth = points.T.copy()
    # Unroll the sides and the top a little, which a frontal view foreshortens.
    behind = np.maximum(depth - np.median(depth), 0)
    behind[NECK] = behind[landmarks.OVAL[11]] * np.abs(x[NECK]) / np.abs(x[NECK]).max()
    x *= 1 + 0.16 * behind
    flat = np.column_stack([x, y])
    flat = 0.01 + 0.98 * (flat - flat.min(0)) / np.ptp(flat, axis=0)
    triangles = Delaunay(flat * DETAIL_SIZE).simplices
    anticlockwise = signed_areas(flat[triangles]) < 0
    triangles[anticlockwise] = triangles[anticlockwise, ::-1]
    return Layout(flat.astype(np.float32), triangles.astype(np.int32))
