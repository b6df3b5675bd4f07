"""Fitting the dense mesh to a face whose place is roughly known."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from agetool.faces.landmarks import Placement
from agetool.imaging.geometry import transform
from agetool.imaging.picture import Picture
from agetool.networks.runtime import Network
from agetool.networks.specs import MESH

SMALLEST_FACE = 16  # pixels


@dataclass(frozen=True)
class MeshFit:
    mesh: np.ndarray  # frame coordinates
    place: Placement
    confidence: float  # that this is a face, 0..1


def fit_mesh(network: Network, picture: Picture, place: Placement) -> MeshFit:
    return fit_meshes(network, picture, [place])[0]


def fit_meshes(network: Network, picture: Picture, places: Sequence[Placement]) -> list[MeshFit]:
    """Crop, fit in one batch, and crop again from each fit until it stays put."""
    fits, moving = dict[int, MeshFit](), dict(enumerate(places))
    for _ in range(3 if places else 0):
        matrices = [place.crop_to_frame(MESH) for place in moving.values()]
        crops = np.stack([picture.rgb(matrix, (MESH.pixels, MESH.pixels)) for matrix in matrices])
        for number, matrix, mesh, logit in zip(
            list(moving), matrices, *network(crops), strict=True
        ):
            fit = fits[number] = _fit(transform(matrix, mesh), float(logit), picture)
            before, place = moving.pop(number), fit.place
            zoom, turn = math.log(place.size / before.size), math.sin(place.roll - before.roll)
            if logit >= -3 and max(place.distance(before), abs(zoom), abs(turn) / 2) >= 0.05:
                moving[number] = place
        if not moving:
            break
    return list(fits.values())


def _fit(mesh: np.ndarray, logit: float, picture: Picture) -> MeshFit:
    place, (width, height) = Placement.of(mesh), picture.size
    inside = 0 <= place.x <= width and 0 <= place.y <= height
    usable = inside and SMALLEST_FACE <= place.size <= 3 * max(width, height)
    return MeshFit(mesh, place, 0.5 + 0.5 * math.tanh(logit / 2) if usable else 0.0)
