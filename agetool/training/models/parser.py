"""Training the face parser on segmented heads, with new backgrounds and synthetic occluders."""

from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from agetool.faces.landmarks import CHIN, NOSE, Placement
from agetool.imaging.geometry import scaling, shift, transform
from agetool.networks.parser import ParserNetwork
from agetool.networks.specs import ESTIMATOR, HEAD, PARSER_PIXELS, SEXES, Part
from agetool.training.data import heads, part_labels
from agetool.training.data.augment import coloured_light, degraded, framed
from agetool.training.data.dataset import TrainingData
from agetool.training.data.heads import BACKGROUND, HAIR, LabelledHead, composited
from agetool.training.data.occluders import Backgrounds, occlude
from agetool.training.data.packs import Pack, Sampler
from agetool.training.data.part_labels import bits
from agetool.training.engine.export import export_onnx
from agetool.training.engine.recipe import Recipe
from agetool.training.engine.task import stacked
from agetool.training.models.teachers import DistillationTask, ParserTeacher, TeacherOptions

FACE_PIXELS = 110  # the most that a cached head's face size is: a little more than the parser sees
LABEL_SMOOTHING = 0.05  # lets a confident teacher overrule a label, as for a real hand on a face
CLASS_WEIGHTS = {
    Part.BACKGROUND: 0.8,
    Part.HAIR: 1.2,
    Part.BROWS: 1.5,
    Part.EYES_AND_MOUTH: 1.5,
    Part.OCCLUDER: 1.5,
}
# Where a label leaves several parts open, these count for less, or they would spread over faces.
OPEN_CREDIT = {Part.GLASSES: 0.8, Part.BEARD: 0.9, Part.OCCLUDER: 0.8}
# The `amount` of `framed`. A head that has turned away is placed less exactly than a face.
JITTER, LOOSE_JITTER, LOOSE_CHANCE = 0.05, 0.14, 0.2
NEW_BACKGROUND_CHANCE = 0.6  # of replacing what lies beyond the picture's edges
NEW_WALL_CHANCE = 0.3  # of replacing the picture's own background above the chin as well
DARK_BACKGROUND_CHANCE, SECOND_HEAD_CHANCE = 0.25, 0.2  # for each new background
CLOTH_CHANCE, OCCLUDER_CHANCE, CLIPPED_CHANCE = 0.06, 0.25, 0.2
COLOURED_LIGHT_CHANCE, ENLARGED_CHANCE = 0.15, 0.15
MIN_HAIR = 0.02  # the share of a picture without a mesh that must be hair
MASKED_WEIGHT, HAT_WEIGHT = 9, 3  # how much more often such pictures are drawn
MOST_EVALUATED = 400  # heads of each pack


def shows_a_head(pack: Pack) -> np.ndarray:
    """Return (n,) bool: which pictures have a mesh, or else hair by which to place the head."""
    usable = pack.has_mesh.copy()
    for index in np.flatnonzero(pack.has_mask & ~pack.has_mesh).tolist():
        usable[index] = (part_labels.from_mask(pack.mask(index)) == HAIR).mean() > MIN_HAIR
    return usable


class ParserTask(DistillationTask):
    """Trains the parser from partial labels or by distillation, or trains its teacher."""

    MODEL, TABLES = "parser", {"network": ParserNetwork, "options": TeacherOptions}

    def __init__(self, recipe: Recipe, data: TrainingData) -> None:
        self.packs = data.packs
        self.backgrounds = Backgrounds.of(data.backgrounds)
        self.estimator = data.network("estimator")
        self.build(recipe, data.folder, ParserNetwork, ParserTeacher)
        # Without a teacher, a picture with a mask teaches far more than one without.
        extra = 0 if self.teacher else MASKED_WEIGHT
        weights = {pack: shows_a_head(pack) * (1 + extra * pack.has_mask) for pack in self.packs}
        self._masked_heads: dict[tuple[Pack, int], LabelledHead] = {}
        for pack, own in weights.items():
            for index in np.flatnonzero(own * pack.has_mask).tolist():
                own[index] *= HAT_WEIGHT if self.head(pack, index).wears_hat else 1
        self.sampler = Sampler(self.packs, weights)

    def prepare_for_workers(self) -> bool:
        """Workers cannot use ONNX Runtime, but the masked heads are labelled by now."""
        return True

    def head(self, pack: Pack, index: int) -> LabelledHead:
        """Return a picture with its labels. One that has a mask is resized and cached."""
        if known := self._masked_heads.get((pack, index)):
            return known
        rgb, mesh = pack.image(index), pack.meshes[index]
        if not pack.has_mask[index]:
            return LabelledHead(rgb, part_labels.from_mesh(rgb.shape, mesh), mesh)
        labels = part_labels.from_mask(pack.mask(index))
        is_cut_out = bool((np.bitwise_count(labels) == 1).all())
        if not pack.has_mesh[index]:  # seen from behind
            mesh = heads.mesh_under(labels == HAIR, pack.meshes[pack.has_mesh.argmax()])
        elif heads.label_at(labels, mesh[NOSE]) == BACKGROUND:  # the mask leaves the head out
            labels, is_cut_out = part_labels.from_mesh(rgb.shape, mesh), False
        elif not is_cut_out:
            part_labels.narrow_by_mesh(labels, mesh)
        elif self.estimator(pack.crop(index, ESTIMATOR)[None])[1].argmax() == SEXES.index("male"):
            part_labels.label_beard(labels, rgb, mesh)
        zoom = min(FACE_PIXELS / Placement.of(mesh).size, 1)
        rgb = cv2.resize(rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        labels = cv2.resize(labels, rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        head = LabelledHead(rgb, labels, transform(scaling(zoom, zoom), mesh), True, is_cut_out)
        return self._masked_heads.setdefault((pack, index), head)

    def _background(self, rng: np.random.Generator) -> np.ndarray:
        background = heads.scenery(self.backgrounds, rng)
        if rng.random() < DARK_BACKGROUND_CHANCE:  # the easiest to mistake for hair
            background = cv2.convertScaleAbs(background, alpha=rng.uniform(0.08, 0.5))
        if (
            rng.random() < SECOND_HEAD_CHANCE
            and (other := self.head(*self.sampler.draw(rng))).is_cut_out
        ):
            aside = shift(rng.choice([-1, 1]) * rng.uniform(85, 200), rng.normal(0, 50))
            matrix = Placement.of(other.mesh).crop_to_frame(HEAD) @ aside
            rgb, labels, _, inside = other.magnified(matrix)
            background = composited(rgb, inside & (labels > BACKGROUND), background)
        return background

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        head = self.head(*self.sampler.draw(rng))
        jitter = LOOSE_JITTER if rng.random() < LOOSE_CHANCE else JITTER
        rgb, labels, mesh, kept = head.magnified(framed(head.mesh, HEAD, rng, jitter))
        if head.has_mask:
            rgb = heads.recoloured(rgb, labels, head.is_cut_out, rng)
        if (background_draw := rng.random()) < NEW_BACKGROUND_CHANCE:
            if head.is_cut_out and background_draw < NEW_WALL_CHANCE:
                kept[: int(mesh[CHIN, 1])] &= labels[: int(mesh[CHIN, 1])] != BACKGROUND
            rgb = composited(rgb, kept, self._background(rng))
            labels[~kept] = BACKGROUND
        if head.has_outline and rng.random() < CLOTH_CHANCE:
            rgb = heads.under_cloth(rgb, labels, mesh, heads.scenery(self.backgrounds, rng), rng)
        if rng.random() < OCCLUDER_CHANCE:
            rgb, cover = occlude(rgb, mesh, self.backgrounds, rng)
            covered = cover > 0.5
            labels[covered] = labels[covered] & BACKGROUND | bits(Part.OCCLUDER)
        if rng.random() < CLIPPED_CHANCE:
            rgb, labels = heads.clipped_by_frame(rgb, labels, mesh, rng)
        if rng.random() < COLOURED_LIGHT_CHANCE:
            rgb = coloured_light(rgb, rng)
        if rng.random() < ENLARGED_CHANCE:
            rgb = heads.enlarged(rgb, rng)
        # An output pixel takes the label of any of its four, so that the answer at an edge is soft.
        row, column = rng.integers(2, size=2)
        return degraded(rgb, rng, 0.8), labels[row::2, column::2].astype(np.int16)

    def losses(self, crops: Tensor, labels: Tensor) -> dict[str, Tensor]:
        allowed = (labels[..., None] >> torch.arange(len(Part), device=labels.device)) & 1
        weights = torch.ones(1 << len(Part), device=labels.device)
        weights[[bits(part) for part in CLASS_WEIGHTS]] = weights.new_tensor(
            [*CLASS_WEIGHTS.values()]
        )
        probabilities = self.network(crops)
        if self.teacher:
            target = self.teacher.to(crops.device)(crops) * (allowed + LABEL_SMOOTHING)
            target /= target.sum(-1, keepdim=True)
            cross_entropy = -(target * (probabilities + 1e-6).log()).sum(-1)
            labels = 1 << target.argmax(-1)
        else:
            credit = probabilities.new_tensor([OPEN_CREDIT.get(part, 1) for part in Part])
            allowed = torch.where(allowed.sum(-1, keepdim=True) > 1, allowed * credit, allowed)
            cross_entropy = -((probabilities * allowed).sum(-1) + 1e-6).log()
        return {"parts": (cross_entropy * weights[labels.long()]).mean()}

    @torch.no_grad()
    def evaluate(self) -> dict[str, float]:
        figures: dict[str, float] = {}
        for pack in self.packs:
            intersections, unions = np.zeros((2, len(Part)))
            rows = np.flatnonzero(pack.held_out & pack.has_mask & pack.has_mesh)
            for index in rows[:MOST_EVALUATED].tolist():
                head = self.head(pack, index)
                rgb, labels, _, inside = head.magnified(Placement.of(head.mesh).crop_to_frame(HEAD))
                labels = (labels * inside)[::2, ::2]
                predicted = 1 << self.network(*stacked([(rgb,)]))[0].argmax(-1).numpy()
                is_exact = np.bitwise_count(labels) == 1
                for part in Part if head.is_cut_out else [Part.HAIR]:
                    is_known = is_exact | (labels > 0) & (labels & bits(part) == 0)
                    ours, theirs = predicted[is_known] == bits(part), labels[is_known] == bits(part)
                    intersections[part] += (ours & theirs).sum()
                    unions[part] += (ours | theirs).sum()
            figures |= {
                f"{pack.name}, {part.name.lower()}: intersection over union": intersections[part]
                / union
                for part, union in zip(Part, unions, strict=True)
                if intersections[part]
            }
        return figures

    def export(self, path: Path, facts: dict[str, str]) -> None:
        example = torch.zeros(1, PARSER_PIXELS, PARSER_PIXELS, 3, dtype=torch.uint8)
        export_onnx(self.network, example, ["parts"], path, facts)
