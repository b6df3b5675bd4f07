"""Replace the meshes of CFP's profiles with ones that fit the 30 points that CFP marks on each.

MediaPipe reads a full profile as about 57 degrees, and draws the far side of the face over the near
one. Here a face shape, from the pack's frontal meshes, is turned and bent to meet the points.
"""

import argparse
import hashlib
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from agetool.faces import landmarks
from agetool.networks.specs import POINTS
from agetool.training.data.augment import mirror_order
from agetool.training.data.packs import DIGEST_BYTES, Pack, add_to_pack

# The mesh point for each of CFP's, on a face that looks to the viewer's right.
JAW, BROW = [127, 234, 132, 58, 172, 136, 150, 176, 152], [70, 105, 107]
EYE, NOSE, MOUTH = [33, 160, 158, 133, 144, 153], [168, 197, 5, 4, 2, 97, 64], [61, 0, 13, 17, 14]
MARKED = JAW + BROW + EYE + NOSE + MOUTH
# How far each point may be off, as a share of the face's mean radius. A jaw has no exact points.
TOLERANCES = np.array(
    [0.22] * 7 + [0.1, 0.05] + [0.06] * len(BROW) + [0.04] * len(EYE + NOSE + MOUTH)
)
# How far each point lies behind the mesh's, since CFP's jaw runs on up to the ear.
BEHIND = np.pad([0.35, 0.35, 0.35, 0.3, 0.25, 0.2, 0.1, 0.05], (0, len(MARKED) - 8))
# Radians. Points on one side say little of the turn, so it is held near what CFP calls a profile.
USUAL_TURN, TURN_TOLERANCE = -1.4, 0.105
SHAPES = 25  # principal components of the frontal meshes
BEND_RADIUS = 0.45  # in the same unit: how far around a point its remaining error is spread
MIN_TURN = 55  # degrees; a face that is turned less keeps MediaPipe's mesh, which is right there
MAX_COST = 120  # of a fit; beyond it, the points are marked wrongly


class ProfileFitter:
    """Fits a mesh to the marked points of one profile."""

    def __init__(self, frontal_meshes: np.ndarray) -> None:
        shapes = landmarks.frontal(frontal_meshes)
        self._mirrored, self._mean = mirror_order(frontal_meshes), shapes.mean(0)
        _, sizes, axes = np.linalg.svd((shapes - self._mean).reshape(len(shapes), -1), False)
        self._shapes = (sizes[:SHAPES, None] * axes[:SHAPES]) / np.sqrt(len(shapes))

    def _posed(self, values: np.ndarray) -> np.ndarray:
        """`values` are three angles, a scale, x and y, and the amount of each shape.

        Returns the mesh, followed by the marked points.
        """
        shape = self._mean + (values[6:] @ self._shapes).reshape(-1, 3)
        shape = np.vstack([shape, shape[MARKED] + BEHIND[:, None] * (0, 0, 1)])
        turned = Rotation.from_euler("xyz", values[:3]).apply(shape)
        return turned * values[3] + (*values[4:6], 0)

    def __call__(self, points: np.ndarray) -> np.ndarray | None:
        """Take (30, 2) pixels to a (468, 3) mesh, or to None if none fits."""
        if points[0, 0] > points[MARKED.index(landmarks.NOSE), 0]:
            mesh = self(points * (-1, 1))
            return None if mesh is None else mesh[self._mirrored] * (-1, 1, 1)
        scale = np.linalg.norm(points - points.mean(0), axis=1).mean()

        def errors(values: np.ndarray) -> np.ndarray:
            offsets = (self._posed(values)[POINTS:, :2] - points) / (scale * TOLERANCES[:, None])
            return np.r_[offsets.ravel(), (values[1] - USUAL_TURN) / TURN_TOLERANCE, values[6:]]

        fit = least_squares(errors, [0, USUAL_TURN, 0, scale, *points.mean(0), *np.zeros(SHAPES)])
        if fit.cost > MAX_COST:
            return None
        mesh, marked = np.split(self._posed(fit.x), [POINTS])
        nearness = np.exp(-np.square(cdist(mesh, mesh[MARKED]) / (BEND_RADIUS * fit.x[3])))
        slack = np.diag(np.square(TOLERANCES / TOLERANCES.min()) / 4)
        mesh[:, :2] += nearness @ np.linalg.solve(nearness[MARKED] + slack, points - marked[:, :2])
        return mesh


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="CFP's Data folder, with Images and Fiducial")
    parser.add_argument("pack", type=Path, help="a pack of those images")
    args = parser.parse_args()
    pack = Pack.read(args.pack)
    fit, fitted = ProfileFitter(pack.meshes[pack.frontal]), 0
    rows = {pack.short_digest(row): row for row in range(len(pack))}
    marks = {path.parts[-3::2]: path for path in args.data.glob("Fiducial*/*/profile/*.txt")}
    for path in sorted(args.data.glob("Images/**/profile/*.jpg")):
        if (row := rows.get(hashlib.sha256(path.read_bytes()).digest()[:DIGEST_BYTES])) is not None:
            points = np.loadtxt(marks[path.parts[-3], f"{path.stem}.txt"], delimiter=",")
            mesh = fit(points - 1)  # they count from 1
            if mesh is not None and (landmarks.turn_of(mesh) > MIN_TURN or not pack.has_mesh[row]):
                pack.meshes[row], fitted = mesh, fitted + 1
    add_to_pack(args.pack, meshes=pack.meshes)
    print(f"{args.pack}: {fitted} profiles fitted")


if __name__ == "__main__":
    main()
