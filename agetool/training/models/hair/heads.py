"""The heads that the hair network learns from: each one cropped and parsed once."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from agetool.ageing.hair_colour import HairColour, hair_weights, log_luma
from agetool.ageing.hair_mask import hair_mask
from agetool.ageing.head_state import head_in
from agetool.ageing.strands import ZOOM
from agetool.faces.attributes import estimate_faces
from agetool.faces.landmarks import Placement
from agetool.imaging.geometry import scaling, warp
from agetool.imaging.picture import Picture
from agetool.networks.runtime import Network
from agetool.networks.specs import ESTIMATOR, Part
from agetool.training.data import part_labels
from agetool.training.data.packs import Pack

BOX = slice(16, 160), slice(64, 192)  # the rows and columns of the wide crop that are kept
MIN_AREA = 0.1  # square face sizes of hair
Kind = Literal["grey", "blond", "brown", "dark"]


@dataclass(frozen=True)
class Head:
    """One training head."""

    jpeg: bytes
    grids_png: (
        bytes  # hair as the renderer finds it, skin, hair as labelled, and the picture's extent
    )
    kind: Kind
    face_size: float  # in the pixels of its photo
    area: float
    sex: int
    level: float  # the hair's mean `log_luma`
    white: float  # these are its `Light`'s
    tint: np.ndarray
    colour: float


def _kind(hair: HairColour, age: float) -> Kind:
    if hair.lightness < 0.45:
        return "dark" if hair.lightness < 0.3 else "brown"
    return "grey" if age > 50 and hair.grey > 0.4 else "blond" if hair.lightness > 0.6 else "brown"


def head_of(pack: Pack, index: int, parser: Network, estimator: Network) -> Head | None:
    """Return a pack's head, unless it shows little hair or may be covered."""
    rgb, mesh = pack.image(index), pack.meshes[index]
    whole = head_in(parser, Picture.of_rgb(rgb), mesh)
    hair, head = HairColour.of([whole]), whole.wide.within(BOX)
    if hair.area < MIN_AREA or not hair.is_certain:
        return None
    height, width = head.ycc.shape[:2]
    found = labelled = hair_mask(head)
    if pack.has_mask[index]:
        is_hair = part_labels.from_mask(pack.mask(index)) == part_labels.bits(Part.HAIR)
        labelled = warp(is_hair.astype(np.float32), head.to_frame, (width, height))
    grids = np.dstack([found, head[Part.SKIN, Part.NECK], labelled, head.in_frame])
    (seen,) = estimate_faces(estimator, pack.crop(index, ESTIMATOR)[None])
    age = np.nan_to_num(pack.ages[index].mean(), nan=seen.age)
    to_frame = head.to_frame @ scaling(1 / ZOOM, 1 / ZOOM)
    crop = warp(rgb, to_frame, (ZOOM * width, ZOOM * height))
    return Head(
        cv2.imencode(".jpg", crop[..., ::-1])[1].tobytes(),
        cv2.imencode(".png", (15 * grids).round().astype(np.uint8) * 17)[1].tobytes(),
        _kind(hair, age),
        Placement.of(mesh).size,
        hair.area,
        int(seen.sex.argmax()),
        float(np.average(log_luma(head), weights=hair_weights(head))),
        head.light.white,
        head.light.tint,
        head.light.colour,
    )
