"""Training the face detector on real and synthetic scenes, with boxes from a teacher detector."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from agetool.networks.blocks import from_bytes
from agetool.networks.detector import ANCHORS, FIELDS, STRIDES, DetectorNetwork
from agetool.networks.runtime import open_session
from agetool.networks.weight_files import built_in
from agetool.training.data.augment import degraded
from agetool.training.data.dataset import TrainingData
from agetool.training.data.false_faces import false_faces
from agetool.training.data.occluders import Backgrounds
from agetool.training.data.packs import Pack, Sampler
from agetool.training.data.scenes import MIN_FACE_SCORE, PIXELS, Scene, faceless_view
from agetool.training.engine.export import export_onnx
from agetool.training.engine.recipe import Recipe
from agetool.training.engine.task import Task, stacked

FACE_SIZES = ((16, 27), (45, 74), (120, 190))  # what each anchor of each stride looks for, pixels
IGNORED = -1  # an anchor's label, when it is neither positive nor negative
# An anchor is positive for a face within these limits. Offsets are from the face's centre, in face
# sizes, and size errors are the absolute log of the ratio of the two sizes.
POSITIVE_OFFSET, POSITIVE_SIZE_ERROR = 0.22, 0.45
POSITIVE_STRIDES = 0.55  # the least offset allowed; over half a stride, so some anchor is in reach
IGNORED_OFFSET, IGNORED_SIZE_ERROR = 0.45, 0.8  # other anchors within these are ignored
HARD_NEGATIVE_SCORE = 0.35  # the built-in detector's, above which a faceless view is kept
HARD_NEGATIVE_CHANCE, DISTRACTOR_CHANCE, OCCLUDER_CHANCE = 0.65, 0.4, 0.4  # for each scene
PHOTO_CHANCE, ANIMAL_CHANCE = 0.6, 0.4  # for each scene, if the recipe has such pictures
CLOSE_UP_CHANCE, MIN_CLOSE_UP = 0.15, 45  # for a scene whose largest face has so many pixels
CROWD_BELOW, FACES_BELOW = 0.2, 0.75  # a uniform draw chooses a crowd, a few faces, or none
FOCAL_GAMMA = 1.5  # higher discounts the easy anchors more
BOX_WEIGHT = 1.5  # of the loss on boxes and points, beside the score's


def _anchors() -> np.ndarray:
    """Return x, y, stride and face size, in the order of SCRFD's outputs."""
    rows = [
        (x, y, stride, sizes[anchor])
        for stride, sizes in zip(STRIDES, FACE_SIZES, strict=True)
        for y in range(0, PIXELS, stride)
        for x in range(0, PIXELS, stride)
        for anchor in range(ANCHORS)
    ]
    return np.array(rows, np.float32)


ANCHOR_CENTRES, ANCHOR_STRIDES, ANCHOR_SIZES = np.split(_anchors(), [2, 3], axis=1)


def targets_for(boxes: np.ndarray) -> np.ndarray:
    """Return (anchors, FIELDS): 1, 0 or IGNORED, then distances to the box and its points.

    `boxes` are as `Scene.boxes`. Distances are in strides.
    """
    targets = np.zeros((len(ANCHOR_CENTRES), FIELDS), np.float32)
    for box in boxes[np.argsort(boxes[:, 0])]:
        size = np.sqrt(np.prod(box[3:5] - box[1:3]))
        offset = np.abs(ANCHOR_CENTRES - (box[1:3] + box[3:5]) / 2).max(1)
        size_error = np.abs(np.log(ANCHOR_SIZES[:, 0] / size))
        targets[
            (offset < IGNORED_OFFSET * size)
            & (size_error < IGNORED_SIZE_ERROR)
            & (targets[:, 0] == 0),
            0,
        ] = IGNORED
        if box[0] >= MIN_FACE_SCORE:
            positive = (
                offset < np.maximum(POSITIVE_OFFSET * size, POSITIVE_STRIDES * ANCHOR_STRIDES[:, 0])
            ) & (size_error < POSITIVE_SIZE_ERROR)
            distances = (box[1:] - np.tile(ANCHOR_CENTRES[positive], 7)) / ANCHOR_STRIDES[positive]
            distances[:, :2] *= -1
            targets[positive, 0], targets[positive, 1:] = 1, distances
    return targets


def has_face(pack: Pack) -> np.ndarray:
    """Return (n,) bool: whether the teacher found a face in each picture."""
    return np.array(
        [(pack.boxes(index)[:1, 0] >= MIN_FACE_SCORE).any() for index in range(len(pack))]
    )


@dataclass(frozen=True)
class DetectorOptions:
    """The `[options]` table of a detector's recipe."""

    lure_views: int = 0  # how many views without a face to search for hard negatives
    animals: str = ""  # a pack's file, of pictures without people, whose faces must not be found
    photos: str = ""  # a pack's file, of ordinary photos from which scenes are cut
    false_share: float = 0  # of the scenes: cut around what the starting weights wrongly find


class DetectorTask(Task):
    """Trains the detector with a focal loss on scores, and an L1 loss on boxes and points."""

    MODEL, TABLES = "detector", {"network": DetectorNetwork, "options": DetectorOptions}

    def __init__(self, recipe: Recipe, data: TrainingData) -> None:
        self.packs = data.packs
        self.sampler = Sampler(self.packs, {pack: has_face(pack) for pack in self.packs})
        backgrounds = data.backgrounds
        self.backgrounds, self.held_out_backgrounds = (
            Backgrounds.of(backgrounds),
            Backgrounds.of(backgrounds, True),
        )
        self.network: DetectorNetwork = DetectorNetwork(**recipe.network)
        weights = 1 + 8 * has_face(backgrounds)  # only these show hands and whole bodies
        self._people = Sampler({backgrounds: 1}, {backgrounds: weights})
        options, rng = DetectorOptions(**recipe.options), np.random.default_rng(recipe.seed)
        self._hard_negatives = self._mine_hard_negatives(options.lure_views, rng)
        self._animals = self._photos = None
        self._false_share, searched = options.false_share, [backgrounds]
        if options.photos:
            searched.append(photos := Pack.read(data.folder / options.photos))
            faces = [(photos.boxes(n)[:, 0] >= MIN_FACE_SCORE).sum() for n in range(len(photos))]
            self._photos = Sampler({photos: 1}, {photos: 0.3 + np.sqrt(faces)})
        if options.animals:
            animals = Pack.read(data.folder / options.animals)
            searched.append(animals.without_boxes())
            # Those in which the teacher sees a face look the most like people.
            weights = 1 + 4 * np.array([len(animals.boxes(n)) > 0 for n in range(len(animals))])
            self._animals = Sampler({animals: 1}, {animals: weights})
        self._false_faces, scores = false_faces(
            data.file("detector"), searched if self._false_share else [], rng
        )
        self._false_chances = np.square(scores, dtype=float) / np.square(scores, dtype=float).sum()

    def prepare_for_workers(self) -> bool:
        return True

    def _mine_hard_negatives(self, views: int, rng: np.random.Generator) -> list[np.ndarray]:
        """Collect views without a face in which the built-in detector sees one."""
        session, negatives = open_session(built_in("detector"), "cpu"), []
        for _ in range(views):
            source = self.sampler if rng.random() < 0.55 else self._people
            view = degraded(faceless_view(self.backgrounds, *source.draw(rng), rng), rng, 0.4)
            scores = session.run(None, {"input": from_bytes(*stacked([(view,)])).numpy()})[:3]
            if max(score.max() for score in scores) > HARD_NEGATIVE_SCORE:
                negatives.append(view)
        return negatives

    def _hard_negative(self, rng: np.random.Generator) -> np.ndarray:
        rotation = cv2.getRotationMatrix2D(
            rng.uniform(0, PIXELS, 2).tolist(), rng.normal(0, 6), rng.uniform(0.9, 1.25)
        )
        negative = self._hard_negatives[rng.integers(len(self._hard_negatives))][
            :, :: rng.choice([-1, 1])
        ]
        return cv2.warpAffine(negative, rotation, (PIXELS, PIXELS), borderMode=cv2.BORDER_REFLECT)

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        if self._false_faces and rng.random() < self._false_share:
            scene = Scene(self.backgrounds, rng)
            chosen = rng.choice(len(self._false_faces), p=self._false_chances)
            scene.show_photo(*self._false_faces[chosen])
        elif self._photos and rng.random() < PHOTO_CHANCE:
            scene = Scene(self.backgrounds, rng)
            scene.show_photo(*self._photos.draw(rng))
        else:
            scene = self._composed(rng)
        return scene.finished(), targets_for(scene.boxes)

    def _composed(self, rng: np.random.Generator) -> Scene:
        scene = Scene(
            self.backgrounds,
            rng,
            self._hard_negative(rng)
            if self._hard_negatives and rng.random() < HARD_NEGATIVE_CHANCE
            else None,
        )
        if self._animals and rng.random() < ANIMAL_CHANCE:
            scene.add_animal(*self._animals.draw(rng))
        if rng.random() < DISTRACTOR_CHANCE:
            scene.add_distractor(*self.sampler.draw(rng))
        largest = np.exp(rng.uniform(np.log(30), np.log(190)))
        smaller = np.exp(rng.uniform(np.log(12), np.log(min(largest, 60)), 2 * (largest < 110)))
        if (kind := rng.random()) < CROWD_BELOW:
            for size in np.sort(rng.uniform(0.75, 1.1, 5)) * min(largest, 80):
                scene.add_face(*self.sampler.draw(rng), size, crowded=True)
        elif kind < FACES_BELOW:
            for size in (largest, *np.sort(smaller)[::-1]):
                scene.add_face(*self.sampler.draw(rng), size)
                if size == largest and rng.random() < OCCLUDER_CHANCE:
                    scene.hide_last_face()
            if largest > MIN_CLOSE_UP and rng.random() < CLOSE_UP_CHANCE:
                scene.cut_around_first_face()
        return scene

    def _predict(self, scenes: Tensor) -> Tensor:
        return torch.cat(self.network.levels(from_bytes(scenes)), 1)

    def losses(self, scenes: Tensor, targets: Tensor) -> dict[str, Tensor]:
        predicted, labels = self._predict(scenes), targets[..., 0]
        logits, is_face = predicted[..., 0], labels == 1
        cross_entropy = binary_cross_entropy_with_logits(logits, is_face.float(), reduction="none")
        focal = (
            cross_entropy
            * (logits.sigmoid() - is_face.float()).abs() ** FOCAL_GAMMA
            * (labels != IGNORED)
        )
        wanted, faces = targets[is_face][:, 1:], is_face.sum().clamp(1)
        errors = (predicted[is_face][:, 1:] - wanted).abs() / wanted[:, :4].mean(1, keepdim=True)
        return {"score": focal.sum() / faces, "place": BOX_WEIGHT * errors.mean(1).sum() / faces}

    @torch.no_grad()
    def evaluate(self) -> dict[str, float]:
        if not self.held_out_backgrounds:
            return {}
        rng, figures = np.random.default_rng(0), {}
        for pack in self.packs:
            found = []
            for index in np.flatnonzero(pack.held_out & has_face(pack))[:300].tolist():
                scene = Scene(self.held_out_backgrounds, rng)
                scene.add_face(pack, index, np.exp(rng.uniform(np.log(20), np.log(160))))
                scenes, targets = stacked([(scene.rgb, targets_for(scene.boxes[:1]))])
                found.append(bool((self._predict(scenes)[targets[..., 0] == 1][:, 0] > 0).any()))
            if found:
                figures[f"{pack.name}: faces found, %"] = 100 * float(np.mean(found))
        views = stacked([(self.held_out_backgrounds.view(rng, PIXELS),) for _ in range(300)])
        false_positives = self._predict(*views)[..., 0].amax(1) > 0
        return figures | {
            "scenery with a false face, %": 100 * false_positives.float().mean().item()
        }

    def export(self, path: Path, facts: dict[str, str]) -> None:
        outputs = [f"{kind}_{stride}" for kind in ("score", "box", "points") for stride in STRIDES]
        example, free = torch.zeros(1, 3, PIXELS, PIXELS), {2: "height", 3: "width"}
        export_onnx(self.network, example, outputs, path, facts, free)
