"""Telling which way up a face is. The detector and the mesh both accept one that is upside down."""

import math
from dataclasses import replace
from operator import itemgetter

import numpy as np
from scipy.special import logit

from agetool.faces.landmarks import Placement
from agetool.faces.mesh import MeshFit, fit_meshes
from agetool.imaging.picture import Picture
from agetool.networks.runtime import Network
from agetool.networks.specs import ORIENTATION

QUARTER = math.pi / 2
# Most faces lean less than this, and such a fit starts with odds of ten to one.
USUAL_LEAN, HEAD_START = math.radians(30), math.log(10)
SURE = math.log(30)  # the odds from which the other ways up are not tried


def quarters_of(place: Placement) -> int:
    """Return the nearest number of quarter turns clockwise, from 0 to 3, that a face leans."""
    return round(place.roll / QUARTER) % 4


def _uprightness(network: Network, picture: Picture, place: Placement) -> float:
    """Return the log odds that a face stands as this placement has it."""
    crop = picture.rgb(place.crop_to_frame(ORIENTATION), (ORIENTATION.pixels,) * 2)
    # The crop is read each way up, so that the answer does not depend on the way that it came.
    (votes,) = network(np.stack([np.rot90(crop, -turns) for turns in range(4)]))
    return float(logit(np.exp(votes.diagonal().mean(dtype=float)) * (1 - 1e-6)))


def upright_fit(
    network: Network,
    mesh: Network,
    picture: Picture,
    fit: MeshFit,
    way_up: int,
    least_confidence: float,
) -> MeshFit:
    """Return `fit`, or a fit of the same face another way up, whichever is the likelier.

    `way_up` is the quarter turns by which most of the picture's faces lean.
    """

    def score(each: MeshFit) -> float:
        is_usual = math.cos(each.place.roll - way_up * QUARTER) > math.cos(USUAL_LEAN)
        return _uprightness(network, picture, each.place) + HEAD_START * is_usual

    if (own := score(fit)) >= SURE:
        return fit
    turned = [replace(fit.place, roll=fit.place.roll + turns * QUARTER) for turns in (1, 2, 3)]
    others = (
        each for each in fit_meshes(mesh, picture, turned) if each.confidence > least_confidence
    )
    return max([(own, fit), *((score(each), each) for each in others)], key=itemgetter(0))[1]
