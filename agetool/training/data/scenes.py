"""The detector's training scenes: cut from real photos, or composed from portraits."""

import cv2
import numpy as np

from agetool.imaging.geometry import scale_of, shift, transform, warp
from agetool.training.data.augment import degraded
from agetool.training.data.occluders import Backgrounds, occlude, with_mask_or_glasses
from agetool.training.data.packs import Pack

PIXELS = 192  # across a scene
MIN_FACE_SCORE = 0.5  # the teacher's score from which a box is a face; the loss ignores the rest
# A box is ignored if a later paste covers its centre by more than COVERED_ALPHA, if its own paste
# shows less than SHOWN_ALPHA there, or if an occluder hides more than MAX_OCCLUDED of its mesh.
COVERED_ALPHA, SHOWN_ALPHA, MAX_OCCLUDED = 0.3, 0.8, 0.55
# A scene that is cut from a photo: its face's size in pixels, and the most that it is enlarged.
PHOTO_FACE_SIZES, MAX_ZOOM = (28, 120), 4
ANY_PART_CHANCE = 0.2  # that it is not placed on a face
MASK_CHANCE = 0.35  # that an occluder is a mask or glasses
PADDING_CHANCE, DARK_CHANCE, UPSCALED_CHANCE = 0.15, 0.15, 0.3  # for each finished scene


def faceless_view(
    backgrounds: Backgrounds, pack: Pack, index: int, rng: np.random.Generator
) -> np.ndarray:
    """Return clutter, or a person's ears, hands and clothes with their face covered over."""
    if rng.random() < 0.4:
        return backgrounds.view(rng, PIXELS, least=0.6)
    picture = pack.image(index)
    for box in pack.boxes(index):
        margin = (box[3] - box[1]) * np.array([0.1, 0.1, -0.1, -0.06])
        left, top, right, bottom = np.maximum(box[1:5] + margin, 0).astype(int)
        if (face := picture[top:bottom, left:right]).size:
            face[:] = cv2.resize(backgrounds.view(rng, 64), face.shape[1::-1])
    side = min(picture.shape[:2]) * rng.uniform(0.6, 1.3)
    corner = rng.uniform(0, 1, 2) * (np.array(picture.shape[1::-1]) - side)
    return warp(
        picture, shift(*corner) @ np.diag([side / PIXELS, side / PIXELS, 1]), (PIXELS, PIXELS)
    )


class Scene:
    """A picture for the detector, built by pasting faces onto a background or cut from a photo.

    `rgb` is (PIXELS, PIXELS, 3) uint8. `boxes` are in its pixels, and a score of 0 means ignore.
    """

    def __init__(
        self,
        backgrounds: Backgrounds,
        rng: np.random.Generator,
        background: np.ndarray | None = None,
    ) -> None:
        self._backgrounds, self._rng = backgrounds, rng
        self.rgb = backgrounds.view(rng, PIXELS) if background is None else background
        self.boxes = np.zeros((0, 15), np.float32)  # as `Pack.boxes`
        self._last: tuple[np.ndarray, int] | None = None  # the last face's mesh, and its box's row

    def show_photo(self, pack: Pack, index: int, box: np.ndarray | None = None) -> None:
        """Fill the scene with a part of a photo: around `box`, or else mostly around a face."""
        rng, picture, boxes = self._rng, pack.image(index), pack.boxes(index)
        faces = boxes[boxes[:, 0] >= MIN_FACE_SCORE]
        if box is None and len(faces) and rng.random() > ANY_PART_CHANCE:
            box = rng.choice(faces)[1:5]
        zoom: float
        if box is None:
            zoom, middle = np.exp(rng.uniform(-1, 1)), rng.uniform(0, picture.shape[1::-1])
        else:
            extent, middle = np.sqrt(np.prod(box[2:] - box[:2])), (box[:2] + box[2:]) / 2
            zoom = min(np.exp(rng.uniform(*np.log(PHOTO_FACE_SIZES))) / extent, MAX_ZOOM)
        to_scene, is_mirrored = _placed(middle, rng.uniform(0.2, 0.8, 2) * PIXELS, zoom, rng)
        self.rgb = warp(picture, np.linalg.inv(to_scene), (PIXELS, PIXELS))
        self.boxes = _moved(boxes, to_scene, is_mirrored)
        centres = (self.boxes[:, 1:3] + self.boxes[:, 3:5]) / 2
        self.boxes[((centres < 0) | (centres > PIXELS)).any(1), 0] = 0

    def add_face(self, pack: Pack, index: int, size: float, crowded: bool = False) -> None:
        """Paste a picture so that its main face is `size` pixels, unless it would hide another."""
        rng, boxes = self._rng, pack.boxes(index)
        extent = boxes[0, 3:5] - boxes[0, 1:3]
        margin, room = min(0.2 * size, PIXELS * 0.4), (0.55 if crowded else 1)
        for _ in range(4):
            centre = rng.uniform(margin, PIXELS - margin, 2)
            apart = np.abs((self.boxes[:, 1:3] + self.boxes[:, 3:5]) / 2 - centre).max(1)
            if (apart > room * (0.55 * (self.boxes[:, 4] - self.boxes[:, 2]) + 0.75 * size)).all():
                break
        else:
            return
        zoom = size / np.sqrt(extent.prod())
        to_scene, is_mirrored = _placed(boxes[0, 1:3] + extent / 2, centre, zoom, rng)
        picture = pack.image(index)
        reach = size * (rng.uniform(0.62, 0.9) if crowded else rng.uniform(0.8, 3))
        alpha = self._paste(picture, to_scene, centre, reach)
        moved = _moved(boxes, to_scene, is_mirrored)
        self.boxes[alpha_at(alpha, self.boxes) > COVERED_ALPHA, 0] = 0
        moved[alpha_at(alpha, moved) < SHOWN_ALPHA, 0] = 0
        self.boxes = np.vstack([self.boxes, moved])
        self._last = transform(to_scene, pack.meshes[index]), len(self.boxes) - len(moved)

    def hide_last_face(self) -> None:
        """Put an occluder in front of the last face, and ignore its box if it is mostly hidden."""
        if self._last is None or not np.isfinite(self._last[0]).all():
            return
        mesh, row = self._last
        if self._rng.random() < MASK_CHANCE:
            self.rgb = with_mask_or_glasses(self.rgb, mesh, self._rng)
            return
        self.rgb, alpha = occlude(self.rgb, mesh, self._backgrounds, self._rng)
        x, y = np.clip(mesh[:, :2], 0, PIXELS - 1).astype(int).T
        if alpha[y, x].mean() > MAX_OCCLUDED:
            self.boxes[row, 0] = 0

    def add_distractor(self, pack: Pack, index: int) -> None:
        """Paste a patch that is no face, so that the detector cannot rely on pasted edges."""
        rng, side = self._rng, int(self._rng.uniform(24, 130))
        picture = self._backgrounds.view(rng, side)
        if rng.random() < 0.5:  # hair, a collar, an ear or a cheek
            box = pack.boxes(index)[0]
            extent = (box[3] - box[1]) * rng.uniform(0.3, 0.8)
            corner = rng.choice([box[1:3] - extent * 0.7, box[3:5] - extent * 0.3, box[[1, 4]]])
            matrix = shift(*corner) @ np.diag([extent / side, extent / side, 1])
            picture = warp(pack.image(index), matrix, (side, side))
        centre = rng.uniform(0, PIXELS, 2)
        self._paste(picture, shift(*(centre - side / 2)), centre, side * rng.uniform(0.4, 1))

    def add_animal(self, pack: Pack, index: int) -> None:
        """Paste an animal upright, as a face would be. Do this before any face is added."""
        rng, picture, boxes = self._rng, pack.image(index), pack.boxes(index)
        size = np.array(picture.shape[1::-1])
        head, extent = size * rng.uniform((0.25, 0.2), (0.75, 0.6)), size.min() / 3
        if len(boxes):  # the teacher took this for a face
            head, extent = (boxes[0, 1:3] + boxes[0, 3:5]) / 2, boxes[0, 4] - boxes[0, 2]
        zoom = min(np.exp(rng.uniform(np.log(24), np.log(150))) / extent, 3)
        rotation = cv2.getRotationMatrix2D((0, 0), rng.normal(0, 15), zoom)
        rotation[:, 0] *= rng.choice([-1, 1])
        centre = rng.uniform(0.25, 0.75, 2) * PIXELS
        to_scene = shift(*centre) @ np.vstack([rotation, (0, 0, 1)]) @ shift(*-head)
        self._paste(picture, to_scene, centre, zoom * extent * rng.uniform(1, 4))

    def cut_around_first_face(self) -> None:
        """Smear the picture outward from inside a face's box, as the crop of a close-up does."""
        box = self.boxes[0, 1:5]
        inward = self._rng.uniform(-0.4, (0.12, 0.32, 0.12, 0.12)) * np.tile(box[2:] - box[:2], 2)
        left, top, right, bottom = (box + inward * (1, 1, -1, -1)).clip(0, PIXELS).astype(int)
        rest = top, PIXELS - bottom, left, PIXELS - right
        self.rgb = cv2.copyMakeBorder(self.rgb[top:bottom, left:right], *rest, cv2.BORDER_REPLICATE)
        self.boxes[1:, 0] = 0

    def _paste(
        self, picture: np.ndarray, to_scene: np.ndarray, centre: np.ndarray, reach: float
    ) -> np.ndarray:
        """Blend in what lies within `reach` pixels of `centre`, and return its alpha in 0..1."""
        rng, (height, width) = self._rng, picture.shape[:2]
        outline = transform(to_scene, np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (width, height))
        inside, near = np.zeros((2, PIXELS, PIXELS), np.uint8)
        cv2.fillConvexPoly(inside, outline.astype(np.int32), (255,))
        cv2.circle(near, centre.astype(int).tolist(), int(reach), (255,), -1)
        feather = 1 + int(rng.uniform(0, 0.12) * min(reach, 80))
        alpha = cv2.blur(inside & near, (feather, feather)).astype(np.float32) / 255
        tile = warp(picture, np.linalg.inv(to_scene), (PIXELS, PIXELS))
        self.rgb = cv2.blendLinear(tile, self.rgb, alpha, 1 - alpha)
        return alpha

    def finished(self) -> np.ndarray:
        """Return the picture, degraded as footage is."""
        if (
            self._rng.random() < PADDING_CHANCE
        ):  # a frame is padded with black to the detector's size
            self.rgb[-int(self._rng.integers(1, 20)) :] = 0
        if self._rng.random() < DARK_CHANCE:
            self.rgb = cv2.convertScaleAbs(self.rgb, alpha=self._rng.uniform(0.25, 0.7))
        heights = self.boxes[:, 4] - self.boxes[:, 2]
        if self._rng.random() < UPSCALED_CHANCE:
            zoom = min(
                self._rng.uniform(14, 36)
                / heights[self.boxes[:, 0] >= MIN_FACE_SCORE].min(initial=60),
                1,
            )
            small = cv2.resize(
                self.rgb, None, fx=float(zoom), fy=float(zoom), interpolation=cv2.INTER_AREA
            )
            self.rgb = cv2.resize(small, (PIXELS, PIXELS), interpolation=cv2.INTER_CUBIC)
        return degraded(self.rgb, self._rng, 0.8)


def alpha_at(alpha: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Return `alpha` at the centre of each box."""
    x, y = np.clip((boxes[:, 1:3] + boxes[:, 3:5]) / 2, 0, PIXELS - 1).astype(int).T
    return alpha[y, x]


def _placed(
    point: np.ndarray, at: np.ndarray, zoom: float, rng: np.random.Generator
) -> tuple[np.ndarray, bool]:
    """Return a matrix that takes `point` to `at` with a random roll, and whether it mirrors."""
    roll = rng.normal(0, 0.5 if rng.random() < 0.2 else 0.12)
    cos, sin, flip = zoom * np.cos(roll), zoom * np.sin(roll), rng.choice([-1, 1])
    rotation = np.array([[flip * cos, -sin, 0], [flip * sin, cos, 0], [0, 0, 1]])
    return shift(*at) @ rotation @ shift(*-point), bool(flip < 0)


def _moved(boxes: np.ndarray, matrix: np.ndarray, mirrored: bool) -> np.ndarray:
    centres = transform(matrix, (boxes[:, 1:3] + boxes[:, 3:5]) / 2)
    halves = (boxes[:, 3:5] - boxes[:, 1:3]) / 2 * scale_of(matrix)
    points = transform(matrix, boxes[:, 5:].reshape(-1, 5, 2))
    if mirrored:
        points = points[:, [1, 0, 2, 4, 3]]
    return np.hstack([boxes[:, :1], centres - halves, centres + halves, points.reshape(-1, 10)])
