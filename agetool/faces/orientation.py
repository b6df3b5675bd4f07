"""Telling which way up a face is. The detector and the mesh both accept one that is upside down."""

import math
from dataclasses import replace

import numpy as np

from agetool.faces.landmarks import Placement
from agetool.networks.contracts import ORIENTATION
from agetool.networks.runtime import Network
from agetool.picture import Picture

QUARTER = math.pi / 2


def quarters_of(place: Placement) -> int:
    """Return the nearest number of quarter turns clockwise, from 0 to 3, that a face leans."""
    return round(place.roll / QUARTER) % 4


def righted(network: Network, picture: Picture, place: Placement) -> Placement:
    """Turn a placement by as many quarters as stand its face upright."""
    crop = picture.rgb(place.crop_to_frame(ORIENTATION), (ORIENTATION.pixels,) * 2)
    # The crop is read each way up, so that the answer does not depend on the way that it came.
    (votes,) = network(np.stack([np.rot90(crop, -turns) for turns in range(4)]))
    quarters = int(np.sum([np.roll(vote, -turns) for turns, vote in enumerate(votes)], 0).argmax())
    return replace(place, roll=place.roll + quarters * QUARTER) if quarters else place
