"""Labelled heads for the parser, and the augmentation that puts them in new surroundings."""

from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from agetool.faces.landmarks import CHIN, OVAL, TOP, Placement, filled
from agetool.faces.magnify import MAGNIFICATION, HeadCrops
from agetool.imaging.geometry import blur, grid, transform, warp
from agetool.networks.specs import HEAD, PARSER_PIXELS, WIDE, Part
from agetool.training.data.occluders import Backgrounds
from agetool.training.data.part_labels import bits

SIZE = (PARSER_PIXELS, PARSER_PIXELS)
BACKGROUND, HAIR = bits(Part.BACKGROUND), bits(Part.HAIR)
FLESH = bits(Part.SKIN, Part.NECK, Part.BROWS, Part.BEARD)
DARKER_SKIN_CHANCE, GREY_HAIR_CHANCE = 0.25, 0.2
HAT_CHANCE = 0.5  # that cloth is a hat, and not a headscarf
SCENERY_PIXELS = 320  # of a background before it is magnified
_COLUMNS, _ROWS = cv2.split(grid(SIZE))


@dataclass(frozen=True)
class LabelledHead:
    """A picture of a head, with the parts that each pixel may be."""

    rgb: np.ndarray  # (height, width, 3) uint8
    labels: np.ndarray  # (height, width) uint16, as in `part_labels`
    mesh: np.ndarray  # (468, 3), in the picture's pixels
    has_mask: bool = False  # or else its labels come from the mesh alone
    is_cut_out: bool = False  # its mask says where the head ends, and not only where the hair does

    @property
    def has_outline(self) -> bool:
        """Whether the labels tell the head from its background."""
        return bool((self.labels == BACKGROUND).any())

    @property
    def wears_hat(self) -> bool:
        above_forehead = self.mesh[TOP] + 0.12 * (self.mesh[TOP] - self.mesh[CHIN])
        return label_at(self.labels, above_forehead) == BACKGROUND

    def magnified(self, head_to_image: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the picture, its labels, its mesh and a mask of its extent, in the parser's input.

        Beyond the picture, its edges and their labels are smeared outward.
        """
        rgb = MAGNIFICATION.magnify(HeadCrops.of(partial(warp, self.rgb), head_to_image))
        places = cv2.transform(MAGNIFICATION.places(PARSER_PIXELS), head_to_image[:2])
        labels = cv2.remap(self.labels, places, None, cv2.INTER_NEAREST, None, cv2.BORDER_REPLICATE)
        inside = cv2.inRange(places, (0, 0), self.labels.shape[::-1]) > 0
        mesh = transform(np.linalg.inv(head_to_image), self.mesh)
        return rgb, labels, MAGNIFICATION.magnify_points(mesh), inside


def label_at(labels: np.ndarray, point: np.ndarray) -> int:
    x, y = np.clip(point[:2], 0, np.array(labels.shape[::-1]) - 1).astype(int)
    return int(labels[y, x])


def mesh_under(hair: np.ndarray, any_mesh: np.ndarray) -> np.ndarray:
    """Move a mesh to about where the face would be, under a boolean mask of hair."""
    rows = np.flatnonzero(hair.any(1))
    crown = hair[rows[0] : rows[0] + len(rows) // 3 + 1]
    size = 0.8 * crown.sum(1).max()
    wanted = Placement(np.nonzero(crown)[1].mean(), rows[0] + 0.85 * size, size, 0)
    to_crop = np.linalg.inv(Placement.of(any_mesh).crop_to_frame(HEAD))
    return transform(wanted.crop_to_frame(HEAD) @ to_crop, any_mesh)


def composited(
    top: np.ndarray, where: np.ndarray, under: np.ndarray, feather: int = 3
) -> np.ndarray:
    """Lay `top` over `under` within the boolean mask `where`, feathered by so many pixels."""
    alpha = cv2.blur(where.astype(np.float32), (feather, feather))
    return cv2.blendLinear(top, under, alpha, 1 - alpha)


def scenery(backgrounds: Backgrounds, rng: np.random.Generator) -> np.ndarray:
    """Return a background that is magnified as a real one would be."""
    places = MAGNIFICATION.places(PARSER_PIXELS, WIDE, SCENERY_PIXELS)
    view = backgrounds.view(rng, SCENERY_PIXELS, least=0.4)
    return cv2.remap(view, places, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)


def recoloured(
    rgb: np.ndarray, labels: np.ndarray, knows_skin: bool, rng: np.random.Generator
) -> np.ndarray:
    """Darken the skin, or grey the hair: the masked sets have few such people."""
    if rng.random() < DARKER_SKIN_CHANCE and knows_skin:
        darker = cv2.transform(rgb, np.diag(rng.uniform(0.35, 0.8) ** np.array([0.9, 1.05, 1.1])))
        rgb = composited(darker, labels & FLESH > 0, rgb)
    if rng.random() < GREY_HAIR_CHANCE:
        curve = 255 * np.linspace(0, 1, 256) ** rng.uniform(0.25, 0.8)
        grey = cv2.LUT(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), curve.astype(np.uint8))
        rgb = composited(cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), labels == HAIR, rgb, 5)
    return rgb


def _hat(labels: np.ndarray, mesh: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a boolean mask of the head's crown, and a little more."""
    across = (_COLUMNS - mesh[TOP, 0]) / Placement.of(mesh).size
    lowest, tilt, curve = rng.uniform((-8, -12, 0), (12, 12, 70))
    head = blur((labels > BACKGROUND).astype(np.float32), 6) > rng.uniform(0.08, 0.4)
    return head & (mesh[TOP, 1] + lowest + tilt * across + curve * across**2 > _ROWS)


def _headscarf(labels: np.ndarray, mesh: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a boolean mask of the head, neck and shoulders, less an opening for the face."""
    place = Placement.of(mesh)
    below = (_ROWS - mesh[CHIN, 1]) / place.size + rng.uniform(0, 0.2)
    width = rng.uniform(0.4, 0.55) + rng.uniform(0.3, 1.5) * np.sqrt(below.clip(0))
    shoulders = (abs(_COLUMNS - place.x) < width * place.size) & (below > -0.3)
    shoulders &= below < rng.uniform(0.4, 2)
    covered = blur(((labels > BACKGROUND) | shoulders).astype(np.float32), 6) > 0.35
    opening = filled(SIZE, mesh[OVAL] + (0, rng.uniform(-3, 5), 0)) * (
        labels & bits(Part.BACKGROUND, Part.HAIR) == 0
    )
    return covered & (blur(opening, 3) < rng.uniform(0.4, 0.75))


def _knit(rng: np.random.Generator) -> np.ndarray:
    """Return rows and ribs of stitches, as shading of about -1..1."""
    bends = cv2.resize(rng.normal(0, 4, (5, 5, 2)).astype(np.float32), SIZE)
    across, down = 2 * np.pi / rng.uniform(2.5, 8, 2)
    ribs, rows = np.sin(across * (_COLUMNS + bends[..., 0])), np.sin(down * (_ROWS + bends[..., 1]))
    noise = rng.standard_normal(SIZE, np.float32)
    return np.tensordot(rng.dirichlet((1, 1, 1, 1)), [ribs, rows, ribs * rows, noise], 1)


def under_cloth(
    rgb: np.ndarray,
    labels: np.ndarray,
    mesh: np.ndarray,
    pattern: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Put on a hat or a headscarf, and change `labels` to match, in place.

    The cloth may take some of its colours from the picture `pattern`.
    """
    is_hat = rng.random() < HAT_CHANCE
    covered = (_hat if is_hat else _headscarf)(labels, mesh, rng)
    # Dark cloth is the most like hair, so it is drawn the most often.
    colour = (8 + 240 * rng.random() ** 3) * np.exp(rng.normal(0, rng.uniform(0, 0.4), 3))
    patterned = rng.random() ** 6
    cloth = patterned * pattern + (1 - patterned) * colour.astype(np.float32)
    folds = rng.normal(0, rng.uniform(0.03, 0.25), rng.integers(4, 24, 2).tolist()).astype(
        np.float32
    )
    shade = cv2.resize(folds, SIZE, interpolation=cv2.INTER_CUBIC)
    if is_hat:
        shade += rng.uniform(0, 0.7) * _knit(rng)
    shade = np.exp(shade) * blur(covered.astype(np.float32), 6) ** rng.uniform(0, 0.8)
    labels[covered] = BACKGROUND
    return composited(cv2.convertScaleAbs(cloth * shade[..., None]), covered, rgb)


def clipped_by_frame(
    rgb: np.ndarray, labels: np.ndarray, mesh: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Smear the picture outward from an edge, as a crop does where a close-up leaves the frame."""
    low = mesh[:, :2].min(0) - rng.uniform(-8, (150, 45))
    high = np.array([mesh[:, 0].max(), mesh[CHIN, 1]]) + rng.uniform(-8, (150, 90))
    (left, top), (right, bottom) = np.clip([low, high], 0, PARSER_PIXELS).astype(int)
    inside = np.s_[top:bottom, left:right]
    rest = top, PARSER_PIXELS - bottom, left, PARSER_PIXELS - right
    return (
        cv2.copyMakeBorder(rgb[inside], *rest, cv2.BORDER_REPLICATE),
        cv2.copyMakeBorder(labels[inside], *rest, cv2.BORDER_REPLICATE),
    )


def enlarged(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the picture as it would be if the head had had few pixels."""
    zoom = rng.uniform(0.3, 0.7)
    return cv2.resize(cv2.resize(rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA), SIZE)
