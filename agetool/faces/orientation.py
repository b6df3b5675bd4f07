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

QUARTER = math.pi / 2  # a quarter turn, in radians
# Most faces roll less than this, so such a fit has prior odds of ten to one.
USUAL_ROLL, USUAL_ROLL_LOG_ODDS = math.radians(30), math.log(10)
DECISIVE_LOG_ODDS = math.log(30)  # from which the other orientations are not tried


def quarters_of(place: Placement) -> int:
    """Return the nearest number of quarter turns clockwise, from 0 to 3, in a face's roll."""
    return round(place.roll / QUARTER) % 4


def _upright_log_odds(network: Network, picture: Picture, place: Placement) -> float:
    """Return the log odds that the face is upright in this placement's crop."""
    crop = picture.rgb(place.crop_to_frame(ORIENTATION), (ORIENTATION.pixels,) * 2)
    # Averaging over the crop's four rotations cancels any bias toward one class.
    (log_probabilities,) = network(np.stack([np.rot90(crop, -turns) for turns in range(4)]))
    return float(logit(np.exp(log_probabilities.diagonal().mean(dtype=float)) * (1 - 1e-6)))


def upright_fit(
    network: Network,
    mesh: Network,
    picture: Picture,
    fit: MeshFit,
    way_up: int,
    least_confidence: float,
) -> MeshFit:
    """Return `fit`, or a fit of the same face another way up, whichever is the likelier.

    `way_up` is the quarter turns by which most of the picture's faces are rotated.
    """

    def score(each: MeshFit) -> float:
        is_usual = math.cos(each.place.roll - way_up * QUARTER) > math.cos(USUAL_ROLL)
        return _upright_log_odds(network, picture, each.place) + USUAL_ROLL_LOG_ODDS * is_usual

    if (own := score(fit)) >= DECISIVE_LOG_ODDS:
        return fit
    turned = [replace(fit.place, roll=fit.place.roll + turns * QUARTER) for turns in (1, 2, 3)]
    others = (
        each for each in fit_meshes(mesh, picture, turned) if each.confidence > least_confidence
    )
    return max([(own, fit), *((score(each), each) for each in others)], key=itemgetter(0))[1]
