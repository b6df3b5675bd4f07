"""Things drawn in front of training faces: hands, objects, subtitles and letterbox bars."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from agetool.faces.landmarks import Placement, filled
from agetool.imaging.geometry import warp
from agetool.training.data.packs import Pack

# CHEEKS, MASK_HEM, NOSE_BRIDGE and LENSES are indices of mesh points.
CHEEKS = [50, 280, 101, 330, 205, 425, 151, 4]
MASK_HEM = [93, 123, 132, 58, 172, 136, 149, 148, 377, 378, 365, 397, 288, 361, 352, 323, 4]
NOSE_BRIDGE = [5, 195, 197]
MASK_COLOURS = np.array([(235, 235, 235), (150, 195, 225), (35, 35, 38), (150, 130, 130)])
LENSES = [[70, 105, 55, 245, 120, 117, 143], [300, 334, 285, 465, 349, 346, 372]]
LETTERS = list("etaoinshrdlucmfwypETAOINS    ,.")
ROTATIONS = None, cv2.ROTATE_90_COUNTERCLOCKWISE, cv2.ROTATE_180, cv2.ROTATE_90_CLOCKWISE
CORNER_PICTURES = 500  # the most from each pack
# A uniform draw chooses the occluder: the first whose limit it is below, or else a letterbox bar.
HAND_BELOW, OBJECT_BELOW, SUBTITLE_BELOW = 0.45, 0.85, 0.95
PLAIN_OBJECT_CHANCE = 0.35  # that an object has nearly one colour
MASK_CHANCE = 0.8  # and otherwise dark glasses


class Backgrounds:
    """Random views of pictures that hold no face."""

    def __init__(self, pictures: Sequence[np.ndarray]) -> None:
        self._pictures = list(pictures)

    @classmethod
    def of(cls, pack: Pack, held_out: bool = False) -> Backgrounds:
        chosen = np.flatnonzero((pack.held_out == held_out) & ~pack.has_mesh).tolist()
        return cls([pack.image(i) for i in chosen if not len(pack.boxes(i))])

    @classmethod
    def of_corners(cls, packs: Iterable[Pack]) -> Backgrounds:
        """Use the portraits' lower left corners, where there is no pack of backgrounds."""
        pictures = (
            p.image(int(n)) for p in packs for n in np.flatnonzero(~p.held_out)[:CORNER_PICTURES]
        )
        return cls([rgb[-len(rgb) // 4 :, : rgb.shape[1] // 4 + 1].copy() for rgb in pictures])

    def __len__(self) -> int:
        return len(self._pictures)

    def view(self, rng: np.random.Generator, pixels: int, least: float = 0.15) -> np.ndarray:
        """Return a random square, `pixels` across, of uint8 RGB.

        It spans at least the share `least` of its picture's shorter side.
        """
        picture = self._pictures[rng.integers(len(self._pictures))]
        height, width = picture.shape[:2]
        side = min(height, width) * rng.uniform(least, 1)
        matrix = np.diag([side / pixels, side / pixels, 1])
        matrix[:2, 2] = rng.uniform(0, (width - side, height - side))
        view, rotation = warp(picture, matrix, (pixels,) * 2), ROTATIONS[rng.integers(4)]
        return view if rotation is None else cv2.rotate(view, rotation)


def occlude(
    rgb: np.ndarray, mesh: np.ndarray, backgrounds: Backgrounds, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Cover part of the face in a square uint8 RGB crop, with `mesh` in the crop's pixels.

    Return the new crop, and the occluder's (height, width) alpha in 0..1.
    """
    place, pixels = Placement.of(mesh), len(rgb)
    centre = np.array([place.x, place.y]) + rng.normal((0, 0.15), 0.3) * place.size
    kind = rng.random()
    if kind < HAND_BELOW:
        colour, shape = _hand(rgb, mesh, centre, place.size, backgrounds, rng)
    elif kind < OBJECT_BELOW:
        colour, shape = backgrounds.view(rng, pixels), _object(pixels, centre, place.size, rng)
        if rng.random() < PLAIN_OBJECT_CHANCE:
            plain = np.full_like(rgb, np.clip(rng.normal(rng.uniform(0, 230), 25, 3), 0, 255))
            colour = cv2.addWeighted(colour, 0.15, plain, 0.85, 0)
    elif kind < SUBTITLE_BELOW:
        colour, shape = _subtitle(pixels, centre, place.size, rng)
    else:
        colour, shape = np.zeros_like(rgb), np.zeros((pixels, pixels), np.uint8)
        edge = place.y + rng.choice([-1, 1]) * rng.uniform(0.3, 0.7) * place.size
        shape[np.sign(edge - place.y) * (np.arange(pixels) - edge) > 0] = 255
    alpha = cv2.GaussianBlur(shape.astype(np.float32) / 255, (0, 0), rng.uniform(0.4, 1.3))
    if kind < OBJECT_BELOW:
        shadow = np.roll(cv2.blur(alpha, (9, 9)), rng.integers(-3, 6, 2).tolist(), (0, 1))
        shadow = shadow * rng.uniform(0, 0.4)
        rgb = cv2.blendLinear(np.zeros_like(rgb), rgb, shadow, 1 - shadow)
    return cv2.blendLinear(colour, rgb, alpha, 1 - alpha), alpha


def with_mask_or_glasses(rgb: np.ndarray, mesh: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Put a cloth mask, or now and then dark glasses, on the face in a square uint8 crop."""
    if rng.random() < MASK_CHANCE:
        outlines = [mesh[[*MASK_HEM, int(rng.choice(NOSE_BRIDGE))]]]
        colour = MASK_COLOURS[rng.integers(len(MASK_COLOURS))] + rng.normal(0, 14, 3)
    else:
        outlines, colour = [mesh[lens] for lens in LENSES], rng.uniform(0, 45) + np.zeros(3)
    hulls = [cv2.convexHull(np.ascontiguousarray(points[:, :2]))[:, 0] for points in outlines]
    alpha = filled(rgb.shape[1::-1], *hulls)
    folds = cv2.resize(np.exp(rng.normal(-0.1, 0.12, (12, 4))), rgb.shape[1::-1])
    cloth = np.clip(folds[..., None] * colour, 0, 255).astype(np.uint8)
    return cv2.blendLinear(cloth, rgb, alpha, 1 - alpha)


def _stroke(
    canvas: np.ndarray, start: np.ndarray, end: np.ndarray, width: float, level: int
) -> None:
    ends = start.astype(int).tolist(), end.astype(int).tolist()
    cv2.line(canvas, *ends, (level,), max(1, round(width)))


def _direction(angle: float) -> np.ndarray:
    """Return the unit vector `angle` radians clockwise from straight up."""
    return np.array([np.sin(angle), -np.cos(angle)])


def _hand(
    rgb: np.ndarray,
    mesh: np.ndarray,
    centre: np.ndarray,
    size: float,
    backgrounds: Backgrounds,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Draw a shaded hand in about the face's own colour: the hardest thing to tell from it."""
    pixels, size, angle = len(rgb), size * rng.uniform(0.8, 1.35), rng.normal(0, 0.9)
    up, side = _direction(angle), _direction(angle + np.pi / 2) * rng.choice([-1, 1])
    palm = centre - up * size * rng.uniform(0.1, 0.5)
    shape, gaps = np.zeros((2, pixels, pixels), np.uint8)
    _stroke(shape, palm, palm - up * size * 0.1, size * 0.46, 255)
    _stroke(shape, palm, palm - _direction(angle + rng.normal(0, 0.3)) * size * 2, size * 0.32, 255)
    _stroke(
        shape, palm - up * size * 0.1, palm + (side * 0.42 + up * 0.15) * size, size * 0.13, 255
    )
    spread, curl = rng.uniform(-0.02, 0.2), rng.normal(0, 0.35)
    for finger in (-1.5, -0.5, 0.5, 1.5):
        root = palm + (up * 0.17 + _direction(angle + np.pi / 2) * finger * 0.11) * size
        length = size * (0.26 - 0.03 * abs(finger)) * (0.4 if rng.random() < 0.25 else 1)
        knuckle = root + _direction(angle + finger * spread) * length
        tip = knuckle + _direction(angle + finger * spread + curl) * length * 0.8
        for canvas, width, level in ((gaps, 0.135, 255), (gaps, 0.1, 0), (shape, 0.115, 255)):
            _stroke(canvas, root, knuckle, size * width, level)
            _stroke(canvas, knuckle, tip, size * width * 0.9, level)
    _stroke(gaps, palm, palm, size * 0.48, 0)
    depth = cv2.distanceTransform(shape & ~gaps, cv2.DIST_L2, 3)
    relief = cv2.GaussianBlur(np.sqrt(np.minimum(depth / (0.08 * size), 1)), (0, 0), size / 70)
    slope = sum(g * rng.normal(0, size / 60) for g in np.gradient(relief))
    texture = backgrounds.view(rng, pixels)[..., 1].astype(np.float32) / 255
    shade = 1 - rng.uniform(0.1, 0.5) * (1 - relief) + slope
    shade = shade + rng.uniform(0, 0.4) * (cv2.blur(texture, (3, 3)) - 0.5)
    x, y = np.clip(mesh[CHEEKS, :2], 0, pixels - 1).astype(int).T
    skin = np.median(rgb[y, x], 0) * np.exp(rng.normal(0, 0.17) + rng.normal(0, 0.035, 3))
    tints = [
        np.maximum(shade, 0) ** power * tone
        for power, tone in zip((1, 1.2, 1.3), skin, strict=True)
    ]
    return np.clip(np.dstack(tints), 0, 255).astype(np.uint8), shape


def _object(pixels: int, centre: np.ndarray, size: float, rng: np.random.Generator) -> np.ndarray:
    shape = np.zeros((pixels, pixels), np.uint8)
    kind, away = rng.random(), _direction(rng.uniform(0, 2 * np.pi)) * size
    if kind < 0.35:  # a microphone, or a pole
        _stroke(shape, centre, centre + 2 * away, size * rng.uniform(0.03, 0.25), 255)
        _stroke(shape, centre, centre, size * rng.uniform(0.03, 0.4), 255)
    elif kind < 0.6:
        _stroke(
            shape, centre, centre + away * rng.uniform(0, 0.4), size * rng.uniform(0.2, 0.6), 255
        )
    else:
        corners = centre + rng.normal(0, 0.25 * size, (rng.integers(4, 9), 2))
        cv2.fillConvexPoly(shape, cv2.convexHull(corners.astype(np.int32)), (255,))
    return shape


def _subtitle(
    pixels: int, centre: np.ndarray, size: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    letters = np.zeros((pixels, pixels), np.uint8)
    text, start = "".join(rng.choice(LETTERS, 40)), (int(centre[0] - size), int(centre[1]))
    cv2.putText(
        letters, text, start, cv2.FONT_HERSHEY_DUPLEX, size * rng.uniform(0.003, 0.008), (255,)
    )
    colour = np.array([1, 1, rng.integers(2)], np.uint8)  # yellow or white
    return letters[..., None] * colour, cv2.dilate(
        letters, np.ones((rng.integers(1, 4),) * 2, np.uint8)
    )
