"""Training the face parser on segmented heads, with new backgrounds and synthetic occluders."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from agetool.faces.landmarks import CHIN, Placement
from agetool.faces.magnify import magnify, magnify_labels
from agetool.imaging.geometry import grid, scaling, shift, transform, warp
from agetool.networks.parser import ParserNetwork
from agetool.networks.specs import ESTIMATOR, HEAD, PARSER_PIXELS, SEXES, Part
from agetool.training.data import part_labels
from agetool.training.data.augment import coloured_light, degraded, framed
from agetool.training.data.dataset import TrainingData
from agetool.training.data.occluders import Backgrounds, occlude
from agetool.training.data.packs import Pack, Sampler
from agetool.training.data.part_labels import NOT_HAIR, bits
from agetool.training.engine.export import export_onnx
from agetool.training.engine.recipe import Recipe
from agetool.training.engine.task import stacked
from agetool.training.models.teachers import DistillationTask, ParserTeacher, TeacherOptions

SIZE = (HEAD.pixels, HEAD.pixels)
GRID = grid(SIZE)
FACE_PIXELS = 110  # a cached head's face size: a little more than the parser sees
BACKGROUND, HAIR = bits(Part.BACKGROUND), bits(Part.HAIR)
FLESH = bits(Part.SKIN, Part.NECK, Part.BROWS, Part.BEARD)
LABEL_SMOOTHING = 0.05  # lets a confident teacher overrule a label, as for a real hand on a face
CLASS_WEIGHTS = {
    Part.BACKGROUND: 0.7,
    Part.BROWS: 2.0,
    Part.EYES_AND_MOUTH: 1.5,
    Part.OCCLUDER: 1.5,
}
DARKER_SKIN_CHANCE, GREY_HAIR_CHANCE = 0.25, 0.2
WIDER_CHANCE = 0.2  # of a wider crop, which shows where long hair ends
NEW_BACKGROUND_CHANCE = 0.8  # of replacing what lies beyond the picture's edges
NEW_WALL_CHANCE = 0.35  # of replacing the picture's own background above the chin as well
DARK_BACKGROUND_CHANCE, SECOND_HEAD_CHANCE = 0.25, 0.12  # for each new background
OCCLUDER_CHANCE, CLIPPED_CHANCE, COLOURED_LIGHT_CHANCE = 0.4, 0.3, 0.15


@dataclass(frozen=True)
class LabelledHead:
    """A picture of a head, with the parts that each pixel may be."""

    rgb: np.ndarray  # (height, width, 3) uint8
    labels: np.ndarray  # (height, width) uint16, as in `part_labels`
    mesh: np.ndarray  # (468, 3), in the picture's pixels
    has_mask: bool = False  # or else its labels come from the mesh alone
    is_cut_out: bool = False  # its mask says where the head ends, and not only where the hair does

    def extended_crop(
        self, crop_to_image: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, ...]:
        """As `crop`, but stretch and mirror the hair outward, since portraits cut it off."""
        places = cv2.transform(GRID, crop_to_image[:2])
        x, y = cv2.split(places)
        (left, top), (right, bottom) = self.mesh[:, :2].min(0) - 6, self.mesh[:, :2].max(0) + 3
        sides, above, below = 1 - 1 / rng.uniform(1, (1.7, 1.4, 3.5))
        x = x + float(sides) * (np.clip(x, left, right) - x)
        y = y + float(above) * np.maximum(top - y, 0) - float(below) * np.maximum(y - bottom, 0)
        rgb = cv2.remap(self.rgb, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
        labels = cv2.remap(self.labels, x, y, cv2.INTER_NEAREST, None, cv2.BORDER_REFLECT)
        height, width = self.labels.shape
        beyond = (x < 0) | (y < 0) | (x > width - 1) | (y > height - 1)
        wide, long = rng.uniform((0.5, 0.5), (0.75, 1.1)).tolist()
        reach = np.where(y > height / 2, long, 0.58) * height
        within = ((x - width / 2) / (wide * width)) ** 2 + ((y - height / 2) / reach) ** 2 < 1
        count, components = cv2.connectedComponents(
            ((labels == HAIR) & (within | ~beyond)).view("u1")
        )
        attached = np.bincount(components[~beyond], minlength=count) > 0
        attached[0] = False
        labels[beyond & ~attached[components]] = 0
        return rgb, labels

    def crop(self, crop_to_image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the head crop and its labels, which are 0 beyond the picture."""
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        labels = cv2.warpAffine(self.labels, crop_to_image[:2], SIZE, flags=flags)
        return warp(self.rgb, crop_to_image, SIZE), labels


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


def recoloured(
    rgb: np.ndarray, labels: np.ndarray, knows_skin: bool, rng: np.random.Generator
) -> np.ndarray:
    """Darken the skin, or grey the hair: the masked set has few such people."""
    if rng.random() < DARKER_SKIN_CHANCE and knows_skin:
        darker = cv2.transform(rgb, np.diag(rng.uniform(0.35, 0.8) ** np.array([0.9, 1.05, 1.1])))
        rgb = composited(darker, labels & FLESH > 0, rgb)
    if rng.random() < GREY_HAIR_CHANCE:
        curve = 255 * np.linspace(0, 1, 256) ** rng.uniform(0.25, 0.8)
        grey = cv2.LUT(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), curve.astype(np.uint8))
        rgb = composited(cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), labels == HAIR, rgb, 5)
    return rgb


def clipped_by_frame(
    rgb: np.ndarray, labels: np.ndarray, mesh: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Smear the picture outward from an edge, as a crop does where a close-up leaves the frame."""
    low = mesh[:, :2].min(0) - rng.uniform(-8, (150, 45))
    high = mesh[:, :2].max(0) + rng.uniform(-8, (150, 70))
    (left, top), (right, bottom) = np.clip([low, high], 0, HEAD.pixels).astype(int)
    inside, rest = (
        np.s_[top:bottom, left:right],
        (top, HEAD.pixels - bottom, left, HEAD.pixels - right),
    )
    anything = (part_labels.ANYTHING,)
    return (
        cv2.copyMakeBorder(rgb[inside], *rest, cv2.BORDER_REPLICATE),
        cv2.copyMakeBorder(labels[inside], *rest, cv2.BORDER_CONSTANT, value=anything),
    )


class ParserTask(DistillationTask):
    """Trains the parser from partial labels or by distillation, or trains its teacher."""

    MODEL, TABLES = "parser", {"network": ParserNetwork, "options": TeacherOptions}

    def __init__(self, recipe: Recipe, data: TrainingData) -> None:
        self.packs = data.packs
        self.sampler = Sampler(
            self.packs, {pack: pack.has_mesh | pack.has_mask for pack in self.packs}
        )
        self.backgrounds = Backgrounds.of(data.backgrounds)
        self.estimator = data.network("estimator")
        self.build(recipe, data.folder, ParserNetwork, ParserTeacher)
        self._masked_heads: dict[tuple[Pack, int], LabelledHead] = {}

    def prepare_for_workers(self) -> bool:
        """Label the masked heads once, here: ONNX Runtime's threads do not survive a fork."""
        for pack in self.packs:
            for index in np.flatnonzero(pack.has_mask).tolist():
                self.head(pack, index)
        return True

    def head(self, pack: Pack, index: int) -> LabelledHead:
        """Return a picture with its labels. One that has a mask is resized and cached."""
        if known := self._masked_heads.get((pack, index)):
            return known
        rgb, mesh = pack.image(index), pack.meshes[index]
        if not pack.has_mask[index]:
            return LabelledHead(rgb, part_labels.from_mesh(rgb.shape, mesh), mesh)
        labels = part_labels.from_mask(pack.mask(index))
        is_cut_out = NOT_HAIR not in labels
        if not pack.has_mesh[index]:  # seen from behind
            mesh = mesh_under(labels == HAIR, pack.meshes[pack.has_mesh.argmax()])
        elif not is_cut_out:
            labels[labels != HAIR] &= part_labels.from_mesh(rgb.shape, mesh)[labels != HAIR]
        elif self.estimator(pack.crop(index, ESTIMATOR)[None])[1].argmax() == SEXES.index("male"):
            part_labels.label_beard(labels, rgb, mesh)
        zoom = FACE_PIXELS / Placement.of(mesh).size
        rgb = cv2.resize(rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        labels = cv2.resize(labels, rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        head = LabelledHead(rgb, labels, transform(scaling(zoom, zoom), mesh), True, is_cut_out)
        return self._masked_heads.setdefault((pack, index), head)

    def _background(self, rng: np.random.Generator) -> np.ndarray:
        background = self.backgrounds.view(rng, HEAD.pixels)
        if rng.random() < DARK_BACKGROUND_CHANCE:  # the easiest to mistake for hair
            background = cv2.convertScaleAbs(background, alpha=rng.uniform(0.08, 0.5))
        if (
            rng.random() < SECOND_HEAD_CHANCE
            and (other := self.head(*self.sampler.draw(rng))).is_cut_out
        ):
            aside = shift(rng.choice([-1, 1]) * rng.uniform(85, 130), rng.normal(0, 30))
            rgb, labels = other.crop(Placement.of(other.mesh).crop_to_frame(HEAD) @ aside)
            background = composited(rgb, labels > BACKGROUND, background)
        return background

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        head = self.head(*self.sampler.draw(rng))
        wider = rng.uniform(1, 1.4) if rng.random() < WIDER_CHANCE else 1
        matrix = framed(head.mesh, replace(HEAD, span=HEAD.span * wider), rng, 0.05)
        mesh = transform(np.linalg.inv(matrix), head.mesh)
        rgb, labels = head.extended_crop(matrix, rng) if head.is_cut_out else head.crop(matrix)
        if head.has_mask:
            rgb = recoloured(rgb, labels, head.is_cut_out, rng)
        background_draw = rng.random()
        if background_draw < NEW_BACKGROUND_CHANCE:
            kept = labels > 0
            if head.is_cut_out and background_draw < NEW_WALL_CHANCE:
                kept[: int(mesh[CHIN, 1])] &= labels[: int(mesh[CHIN, 1])] != BACKGROUND
            rgb = composited(rgb, kept, self._background(rng))
        labels[labels == 0] = (
            BACKGROUND if background_draw < NEW_BACKGROUND_CHANCE else part_labels.ANYTHING
        )
        if rng.random() < OCCLUDER_CHANCE:
            rgb, cover = occlude(rgb, mesh, self.backgrounds, rng)
            either = labels & BACKGROUND
            labels = np.where(cover > 0.5, either | bits(Part.OCCLUDER), labels).astype(np.uint16)
        if rng.random() < CLIPPED_CHANCE:
            rgb, labels = clipped_by_frame(rgb, labels, mesh, rng)
        crop = (
            coloured_light(magnify(rgb), rng)
            if rng.random() < COLOURED_LIGHT_CHANCE
            else magnify(rgb)
        )
        return degraded(crop, rng, 0.8), magnify_labels(labels)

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
            cross_entropy = -((probabilities * allowed).sum(-1) + 1e-6).log()
        return {"parts": (cross_entropy * weights[labels.long()]).mean()}

    @torch.no_grad()
    def evaluate(self) -> dict[str, float]:
        figures: dict[str, float] = {}
        for pack in self.packs:
            intersections, unions = np.zeros((2, len(Part)))
            for index in np.flatnonzero(pack.held_out & pack.has_mask & pack.has_mesh)[
                :400
            ].tolist():
                head = self.head(pack, index)
                rgb, labels = head.crop(Placement.of(head.mesh).crop_to_frame(HEAD))
                labels = magnify_labels(labels)
                predicted = 1 << self.network(*stacked([(magnify(rgb),)]))[0].argmax(-1).numpy()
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
