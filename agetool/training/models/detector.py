"""Teaching the detector a teacher's boxes, on composed scenes."""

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
from agetool.training.data.occluders import Backgrounds
from agetool.training.data.packs import Pack, Sampler
from agetool.training.data.scenes import PIXELS, SURE, Scene, faceless_view
from agetool.training.engine.export import export_onnx
from agetool.training.engine.recipe import Recipe
from agetool.training.engine.task import Task, stacked

FACE_SIZES = ((16, 27), (45, 74), (120, 190))  # what each anchor of each stride looks for, pixels
IGNORED = -1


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


PLACES, STRIDE, SIZE = np.split(_anchors(), [2, 3], axis=1)


def targets_for(boxes: np.ndarray) -> np.ndarray:
    """Return (anchors, FIELDS): 1, 0 or IGNORED, then distances to the box and its points."""
    targets = np.zeros((len(PLACES), FIELDS), np.float32)
    for box in boxes[np.argsort(boxes[:, 0])]:
        size = np.sqrt(np.prod(box[3:5] - box[1:3]))
        offset = np.abs(PLACES - (box[1:3] + box[3:5]) / 2).max(1)
        misfit = np.abs(np.log(SIZE[:, 0] / size))
        targets[(offset < 0.45 * size) & (misfit < 0.8) & (targets[:, 0] == 0), 0] = IGNORED
        if box[0] >= SURE:
            own = (offset < np.maximum(0.22 * size, 0.55 * STRIDE[:, 0])) & (misfit < 0.45)
            distances = (box[1:] - np.tile(PLACES[own], 7)) / STRIDE[own]
            distances[:, :2] *= -1
            targets[own, 0], targets[own, 1:] = 1, distances
    return targets


def has_face(pack: Pack) -> np.ndarray:
    return np.array([(pack.boxes(index)[:1, 0] >= SURE).any() for index in range(len(pack))])


@dataclass(frozen=True)
class DetectorOptions:
    lure_views: int = 0  # of scenery, to search for false alarms


class DetectorTask(Task):
    MODEL, TABLES = "detector", {"network": DetectorNetwork, "options": DetectorOptions}

    def __init__(self, recipe: Recipe, data: TrainingData) -> None:
        self.packs = data.packs
        self.sampler = Sampler(self.packs, {pack: has_face(pack) for pack in self.packs})
        backgrounds = data.backgrounds
        self.backgrounds, self.unseen_backgrounds = (
            Backgrounds.of(backgrounds),
            Backgrounds.of(backgrounds, True),
        )
        self.network: DetectorNetwork = DetectorNetwork(**recipe.network)
        peopled = 1 + 8 * has_face(backgrounds)  # only these show hands and whole bodies
        self._people = Sampler({backgrounds: 1}, {backgrounds: peopled})
        views = DetectorOptions(**recipe.options).lure_views
        self._lures = self._find_lures(views, np.random.default_rng(recipe.seed))

    def _find_lures(self, views: int, rng: np.random.Generator) -> list[np.ndarray]:
        """Collect views without a face in which the built-in detector sees one."""
        session, lures = open_session(built_in("detector"), "cpu"), []
        for _ in range(views):
            source = self.sampler if rng.random() < 0.55 else self._people
            view = degraded(faceless_view(self.backgrounds, *source.draw(rng), rng), rng, 0.4)
            scores = session.run(None, {"input": from_bytes(*stacked([(view,)])).numpy()})[:3]
            if max(score.max() for score in scores) > 0.35:
                lures.append(view)
        return lures

    def _lure(self, rng: np.random.Generator) -> np.ndarray:
        turn = cv2.getRotationMatrix2D(
            rng.uniform(0, PIXELS, 2).tolist(), rng.normal(0, 6), rng.uniform(0.9, 1.25)
        )
        lure = self._lures[rng.integers(len(self._lures))][:, :: rng.choice([-1, 1])]
        return cv2.warpAffine(lure, turn, (PIXELS, PIXELS), borderMode=cv2.BORDER_REFLECT)

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        scene = Scene(
            self.backgrounds, rng, self._lure(rng) if self._lures and rng.random() < 0.65 else None
        )
        if rng.random() < 0.4:
            scene.add_decoy(*self.sampler.draw(rng))
        largest = np.exp(rng.uniform(np.log(30), np.log(190)))
        smaller = np.exp(rng.uniform(np.log(12), np.log(min(largest, 60)), 2 * (largest < 110)))
        if (kind := rng.random()) < 0.2:
            for size in np.sort(rng.uniform(0.75, 1.1, 5)) * min(largest, 80):
                scene.add_face(*self.sampler.draw(rng), size, crowded=True)
        elif kind < 0.75:
            for size in (largest, *np.sort(smaller)[::-1]):
                scene.add_face(*self.sampler.draw(rng), size)
                if size == largest and rng.random() < 0.4:
                    scene.hide_last_face()
        return scene.finished(), targets_for(scene.boxes)

    def _predict(self, scenes: Tensor) -> Tensor:
        return torch.cat(self.network.levels(from_bytes(scenes)), 1)

    def losses(self, scenes: Tensor, targets: Tensor) -> dict[str, Tensor]:
        predicted, labels = self._predict(scenes), targets[..., 0]
        logits, is_face = predicted[..., 0], labels == 1
        surprise = binary_cross_entropy_with_logits(logits, is_face.float(), reduction="none")
        focal = surprise * (logits.sigmoid() - is_face.float()).abs() ** 1.5 * (labels != IGNORED)
        wanted, faces = targets[is_face][:, 1:], is_face.sum().clamp(1)
        errors = (predicted[is_face][:, 1:] - wanted).abs() / wanted[:, :4].mean(1, keepdim=True)
        return {"score": focal.sum() / faces, "place": 1.5 * errors.mean(1).sum() / faces}

    @torch.no_grad()
    def evaluate(self) -> dict[str, float]:
        if not self.unseen_backgrounds:
            return {}
        rng, figures = np.random.default_rng(0), {}
        for pack in self.packs:
            found = []
            for index in np.flatnonzero(pack.held_out & has_face(pack))[:300].tolist():
                scene = Scene(self.unseen_backgrounds, rng)
                scene.add_face(pack, index, np.exp(rng.uniform(np.log(20), np.log(160))))
                scenes, targets = stacked([(scene.rgb, targets_for(scene.boxes[:1]))])
                found.append(bool((self._predict(scenes)[targets[..., 0] == 1][:, 0] > 0).any()))
            if found:
                figures[f"{pack.name}: faces found, %"] = 100 * float(np.mean(found))
        views = stacked([(self.unseen_backgrounds.view(rng, PIXELS),) for _ in range(300)])
        alarms = self._predict(*views)[..., 0].amax(1) > 0
        return figures | {"scenery with a false face, %": 100 * alarms.float().mean().item()}

    def export(self, path: Path, facts: dict[str, str]) -> None:
        outputs = [f"{kind}_{stride}" for kind in ("score", "box", "points") for stride in STRIDES]
        example, free = torch.zeros(1, 3, PIXELS, PIXELS), {2: "height", 3: "width"}
        export_onnx(self.network, example, outputs, path, facts, free)
