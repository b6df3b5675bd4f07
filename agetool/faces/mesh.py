"""Fitting the dense mesh to a face whose place is roughly known."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from agetool.faces.framings import MESH
from agetool.faces.landmarks import Placement
from agetool.geometry import transform
from agetool.networks.runtime import Network
from agetool.picture import Picture

SMALLEST_FACE = 16  # pixels


@dataclass(frozen=True)
class Fit:
    mesh: np.ndarray  # frame coordinates
    place: Placement
    sureness: float  # that this is a face, 0..1


def fit_mesh(network: Network, picture: Picture, place: Placement) -> Fit:
    """Crop, fit, and crop again from the fit until it stays put."""
    for _ in range(3):
        crop_to_frame = place.crop_to_frame(MESH)
        meshes, logits = network(picture.rgb(crop_to_frame, (MESH.pixels, MESH.pixels))[None])
        mesh = transform(crop_to_frame, meshes[0])
        before, place = place, Placement.of(mesh)
        zoom, turn = np.log(place.size / before.size), place.roll - before.roll
        if logits[0] < -3 or max(place.distance(before), abs(zoom), abs(np.sin(turn)) / 2) < 0.05:
            break
    inside = all(
        0 <= at <= limit for at, limit in zip((place.x, place.y), picture.size, strict=True)
    )
    usable = inside and SMALLEST_FACE <= place.size <= 3 * max(picture.size)
    return Fit(mesh, place, float(expit(logits[0])) if usable else 0.0)
