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
LARGEST_FACE = 3  # times the picture's long side
MAX_PASSES = 3  # of cropping and fitting
GIVE_UP_LOGIT = -3  # a fit that is less likely a face than this gets no further pass
CONVERGED = 0.05  # a smaller move ends the passes: in face sizes, log size, or half the roll's sine


@dataclass(frozen=True)
class MeshFit:
    """A mesh that was fitted to a face in a picture."""

    mesh: np.ndarray  # (468, 3), frame coordinates
    place: Placement
    confidence: float  # that this is a face, 0..1


def fit_mesh(network: Network, picture: Picture, place: Placement) -> MeshFit:
    return fit_meshes(network, picture, [place])[0]


def fit_meshes(network: Network, picture: Picture, places: Sequence[Placement]) -> list[MeshFit]:
    """Fit a mesh at each place, in one batch, and crop again from each fit until it converges."""
    fits, moving = dict[int, MeshFit](), dict(enumerate(places))
    for _ in range(MAX_PASSES if places else 0):
        matrices = [place.crop_to_frame(MESH) for place in moving.values()]
        crops = np.stack([picture.rgb(matrix, (MESH.pixels, MESH.pixels)) for matrix in matrices])
        for number, matrix, mesh, logit in zip(
            list(moving), matrices, *network(crops), strict=True
        ):
            fit = fits[number] = _fit(transform(matrix, mesh), float(logit), picture)
            before, place = moving.pop(number), fit.place
            zoom, turn = math.log(place.size / before.size), math.sin(place.roll - before.roll)
            if (
                logit >= GIVE_UP_LOGIT
                and max(place.distance(before), abs(zoom), abs(turn) / 2) >= CONVERGED
            ):
                moving[number] = place
        if not moving:
            break
    return list(fits.values())


def _fit(mesh: np.ndarray, logit: float, picture: Picture) -> MeshFit:
    place, (width, height) = Placement.of(mesh), picture.size
    inside = 0 <= place.x <= width and 0 <= place.y <= height
    usable = inside and SMALLEST_FACE <= place.size <= LARGEST_FACE * max(width, height)
    return MeshFit(mesh, place, 0.5 + 0.5 * math.tanh(logit / 2) if usable else 0.0)
