"""The parser's labels: (height, width) uint16, with a bit for each `Part` that a pixel may be."""

import cv2
import numpy as np

from agetool.faces import landmarks
from agetool.faces.landmarks import Placement
from agetool.imaging.geometry import blur, grid
from agetool.networks.specs import Part

# fmt: off
MASK_COLOURS = {  # CelebAMask-HQ's, as RGB. Hats, clothes and jewellery count as background.
    Part.SKIN: [(204, 0, 0), (76, 153, 0), (255, 255, 0), (0, 0, 153), (255, 0, 0), (102, 51, 0)],
    Part.NECK: [(255, 153, 51)],
    Part.HAIR: [(0, 0, 204)],
    Part.BROWS: [(0, 255, 255), (255, 204, 204)],
    Part.GLASSES: [(204, 204, 0)],
    Part.EYES_AND_MOUTH: [(51, 51, 255), (204, 0, 204), (102, 204, 0)],
}
# Indices of mesh points.
BEARD_ZONE = [234, 93, 132, 58, 172, 136, 150, 149, 176, 148, 152, 377, 400, 378, 379, 365, 397,
              288, 361, 323, 454, 366, 411, 426, 327, 2, 98, 206, 187, 137]
BARE_SKIN = [50, 101, 118, 280, 330, 347, 195, 5, 142, 371]
# fmt: on
# A pixel's beard score is its loss of redness against the cheeks, plus its weighted roughness.
ROUGHNESS_WEIGHT = 12
MAYBE_BEARD = 0.42  # the score above which a pixel may be skin or beard
BEARD = 0.6  # and above which it is beard, on a face that has one
CLEAR_BEARD = 0.65  # a face has one if enough pixels score above this:
MIN_BEARD_AREA = 0.18  # this share of the beard's zone. Less is taken for a shadow.


def bits(*parts: Part) -> int:
    return sum(1 << part for part in parts)


ANYTHING = bits(*Part)
NOT_HAIR = ANYTHING - bits(Part.HAIR)
UNLABELLED = 0xFFFFFF  # white, in a mask that labels only the hair
BARE = 0xC8A078  # in a mask that labels bare skin, and not which part of the body it is
ANY_BARE_PART = ANYTHING - bits(Part.BACKGROUND, Part.HAIR, Part.GLASSES)
CHEST_REACH = 1.7  # an elliptical distance from the face; bare skin further off may be an arm


def _filled(shape: tuple[int, ...], *outlines: np.ndarray, grown: float = 0) -> np.ndarray:
    canvas = np.zeros(shape[:2], np.uint8)
    for outline in outlines:
        corners = [np.round(outline[:, :2]).astype(np.int32)]
        cv2.fillPoly(canvas, corners, (1,))
        if grown:
            cv2.polylines(canvas, corners, True, (int(grown > 0),), max(1, round(2 * abs(grown))))
    return canvas.astype(bool)


def from_mask(mask: np.ndarray) -> np.ndarray:
    """Return the labels of a colour-coded (height, width, 3) uint8 RGB mask."""
    codes = mask.astype(np.int32) @ (1 << 16, 1 << 8, 1)
    labels = np.full(codes.shape, bits(Part.BACKGROUND), np.uint16)
    for part, colours in MASK_COLOURS.items():
        labels[np.isin(codes, np.array(colours) @ (1 << 16, 1 << 8, 1))] = bits(part)
    labels[codes == UNLABELLED] = NOT_HAIR
    labels[codes == BARE] = ANY_BARE_PART
    return labels


def narrow_by_mesh(labels: np.ndarray, mesh: np.ndarray) -> None:
    """Where a mask leaves several parts open, keep those that the mesh allows, in place."""
    places = grid((labels.shape[1], labels.shape[0]))
    is_far = Placement.of(mesh).elliptical_distance(places) > CHEST_REACH
    labels[is_far & (labels == ANY_BARE_PART)] = NOT_HAIR
    is_open = np.bitwise_count(labels) > 1
    labels[is_open] &= from_mesh(labels.shape, mesh)[is_open]


def from_mesh(shape: tuple[int, ...], mesh: np.ndarray) -> np.ndarray:
    """Return loose labels from a mesh alone, for skin tones and poses that masked sets lack."""
    size = Placement.of(mesh).size
    outline = cv2.convexHull(mesh[:, :2].copy())[:, 0]
    brows = mesh[landmarks.LEFT_BROW], mesh[landmarks.RIGHT_BROW]
    holes = mesh[landmarks.LEFT_EYE], mesh[landmarks.RIGHT_EYE], mesh[landmarks.MOUTH]
    middle = cv2.convexHull(mesh[[*BARE_SKIN, 6, 199, 61, 291], :2])[:, 0]
    on_face = Part.SKIN, Part.GLASSES, Part.BEARD
    labels = np.full(shape[:2], bits(Part.BACKGROUND, Part.HAIR, Part.NECK), np.uint16)
    labels[_filled(shape, outline, grown=0.25 * size)] |= bits(*on_face, Part.OCCLUDER)
    labels[_filled(shape, outline, grown=-0.04 * size)] = bits(*on_face, Part.HAIR)
    labels[_filled(shape, middle)] = bits(*on_face)
    # A hat may come down to the brows.
    labels[: max(int(np.vstack(brows)[:, 1].min()) + 1, 0)] |= bits(Part.BACKGROUND)
    labels[_filled(shape, *brows, grown=0.025 * size)] |= bits(Part.BROWS)
    labels[_filled(shape, *holes, grown=0.015 * size)] |= bits(Part.EYES_AND_MOUTH)
    return labels


def label_beard(labels: np.ndarray, rgb: np.ndarray, mesh: np.ndarray) -> None:
    """Relabel the lower face, in place, where it is rougher and less red than the cheeks."""
    size, colour = Placement.of(mesh).size, rgb.astype(np.float32) + 8
    x, y = np.clip(mesh[BARE_SKIN, :2], 0, np.array(rgb.shape[1::-1]) - 1).astype(int).T
    light = np.log(colour[..., 1])
    rough = blur(np.minimum(np.abs(light - blur(light, size / 200)), 0.12), size / 45)
    redness = blur(colour[..., 0] - colour[..., 1], size / 70)
    greyer = 1 - redness / max(float(np.median(redness[y, x])), 12)
    beard_score = greyer + ROUGHNESS_WEIGHT * (rough - np.median(rough[y, x]))
    zone = _filled(rgb.shape, mesh[BEARD_ZONE]) | _filled(
        rgb.shape, mesh[BEARD_ZONE[3:18]], grown=0.08 * size
    )
    zone &= ~_filled(rgb.shape, mesh[landmarks.LIPS]) & (labels == bits(Part.SKIN))
    labels[zone & (beard_score > MAYBE_BEARD)] |= bits(Part.BEARD)
    if (zone & (beard_score > CLEAR_BEARD)).sum() > MIN_BEARD_AREA * zone.sum():
        labels[zone & (beard_score > BEARD)] = bits(Part.BEARD)
