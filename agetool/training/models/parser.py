"""Teaching the parser: masked heads cut out onto scenery, with things drawn in front of them."""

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
from agetool.networks.specs import ESTIMATOR, HEAD, PARSER_PIXELS, Part
from agetool.training.data import part_labels
from agetool.training.data.augment import coloured_light, degraded, framed
from agetool.training.data.dataset import TrainingData
from agetool.training.data.occluders import Backgrounds, occlude
from agetool.training.data.packs import Pack, Sampler
from agetool.training.data.part_labels import NOT_HAIR, bits
from agetool.training.engine.export import export_onnx
from agetool.training.engine.recipe import Recipe
from agetool.training.engine.task import stacked
from agetool.training.models.teachers import ParserTeacher, TaughtTask, TeacherOptions

SIZE = (HEAD.pixels, HEAD.pixels)
GRID = grid(SIZE)
FACE_PIXELS = 110  # a little more than the parser sees
BACKGROUND, HAIR = bits(Part.BACKGROUND), bits(Part.HAIR)
FLESH = bits(Part.SKIN, Part.NECK, Part.BROWS, Part.BEARD)
LABEL_DOUBT = 0.05  # lets a sure teacher overrule a label, as for a real hand on a face
EMPHASIS = {Part.BACKGROUND: 0.7, Part.BROWS: 2.0, Part.EYES_AND_MOUTH: 1.5, Part.OCCLUDER: 1.5}


@dataclass(frozen=True)
class LabelledHead:
    rgb: np.ndarray
    labels: np.ndarray
    mesh: np.ndarray
    is_masked: bool = False
    is_cut_out: bool = False  # its mask says where the head ends, and not only where the hair does

    def enlarged(
        self, crop_to_image: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, ...]:
        """As `cut`, but stretch and mirror the hair outward, since portraits crop it."""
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
        count, locks = cv2.connectedComponents(((labels == HAIR) & (within | ~beyond)).view("u1"))
        attached = np.bincount(locks[~beyond], minlength=count) > 0
        attached[0] = False
        labels[beyond & ~attached[locks]] = 0
        return rgb, labels

    def cut(self, crop_to_image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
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


def laid_over(
    top: np.ndarray, where: np.ndarray, under: np.ndarray, feather: int = 3
) -> np.ndarray:
    alpha = cv2.blur(where.astype(np.float32), (feather, feather))
    return cv2.blendLinear(top, under, alpha, 1 - alpha)


def recoloured(
    rgb: np.ndarray, labels: np.ndarray, knows_skin: bool, rng: np.random.Generator
) -> np.ndarray:
    """Darken the skin, or grey the hair: the masked set has few such people."""
    if rng.random() < 0.25 and knows_skin:
        darker = cv2.transform(rgb, np.diag(rng.uniform(0.35, 0.8) ** np.array([0.9, 1.05, 1.1])))
        rgb = laid_over(darker, labels & FLESH > 0, rgb)
    if rng.random() < 0.2:
        curve = 255 * np.linspace(0, 1, 256) ** rng.uniform(0.25, 0.8)
        grey = cv2.LUT(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), curve.astype(np.uint8))
        rgb = laid_over(cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), labels == HAIR, rgb, 5)
    return rgb


def cut_by_frame(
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


class ParserTask(TaughtTask):
    MODEL, TABLES = "parser", {"network": ParserNetwork, "options": TeacherOptions}

    def __init__(self, recipe: Recipe, data: TrainingData) -> None:
        self.packs = data.packs
        self.sampler = Sampler(self.packs, {pack: pack.meshed | pack.masked for pack in self.packs})
        self.backgrounds = Backgrounds.of(data.backgrounds)
        self.estimator = data.network("estimator")
        self.build(recipe, data.folder, ParserNetwork, ParserTeacher)
        self._masked_heads: dict[tuple[Pack, int], LabelledHead] = {}

    def prepare_for_workers(self) -> bool:
        """Label the masked heads once, here: ONNX Runtime's threads do not survive a fork."""
        for pack in self.packs:
            for index in np.flatnonzero(pack.masked).tolist():
                self.head(pack, index)
        return True

    def head(self, pack: Pack, index: int) -> LabelledHead:
        if known := self._masked_heads.get((pack, index)):
            return known
        rgb, mesh = pack.image(index), pack.meshes[index]
        if not pack.masked[index]:
            return LabelledHead(rgb, part_labels.from_mesh(rgb.shape, mesh), mesh)
        labels = part_labels.from_mask(pack.mask(index))
        is_cut_out = NOT_HAIR not in labels
        if not pack.meshed[index]:  # seen from behind
            mesh = mesh_under(labels == HAIR, pack.meshes[pack.meshed.argmax()])
        elif not is_cut_out:
            labels[labels != HAIR] &= part_labels.from_mesh(rgb.shape, mesh)[labels != HAIR]
        elif self.estimator(pack.crop(index, ESTIMATOR)[None])[1].argmax() == 0:
            part_labels.mark_beard(labels, rgb, mesh)
        zoom = FACE_PIXELS / Placement.of(mesh).size
        rgb = cv2.resize(rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        labels = cv2.resize(labels, rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        head = LabelledHead(rgb, labels, transform(scaling(zoom, zoom), mesh), True, is_cut_out)
        return self._masked_heads.setdefault((pack, index), head)

    def _backdrop(self, rng: np.random.Generator) -> np.ndarray:
        backdrop = self.backgrounds.view(rng, HEAD.pixels)
        if rng.random() < 0.25:  # dark sets are the easiest to take for hair
            backdrop = cv2.convertScaleAbs(backdrop, alpha=rng.uniform(0.08, 0.5))
        if rng.random() < 0.12 and (other := self.head(*self.sampler.draw(rng))).is_cut_out:
            aside = shift(rng.choice([-1, 1]) * rng.uniform(85, 130), rng.normal(0, 30))
            rgb, labels = other.cut(Placement.of(other.mesh).crop_to_frame(HEAD) @ aside)
            backdrop = laid_over(rgb, labels > BACKGROUND, backdrop)
        return backdrop

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        head = self.head(*self.sampler.draw(rng))
        wider = rng.uniform(1, 1.4) if rng.random() < 0.2 else 1  # to see where long hair ends
        matrix = framed(head.mesh, replace(HEAD, span=HEAD.span * wider), rng, 0.05)
        mesh = transform(np.linalg.inv(matrix), head.mesh)
        rgb, labels = head.enlarged(matrix, rng) if head.is_cut_out else head.cut(matrix)
        if head.is_masked:
            rgb = recoloured(rgb, labels, head.is_cut_out, rng)
        setting = rng.random()
        if setting < 0.8:
            kept = labels > 0
            if head.is_cut_out and setting < 0.35:  # keep the clothes, and change the wall
                kept[: int(mesh[CHIN, 1])] &= labels[: int(mesh[CHIN, 1])] != BACKGROUND
            rgb = laid_over(rgb, kept, self._backdrop(rng))
        labels[labels == 0] = BACKGROUND if setting < 0.8 else part_labels.ANYTHING
        if rng.random() < 0.4:
            rgb, cover = occlude(rgb, mesh, self.backgrounds, rng)
            either = labels & BACKGROUND
            labels = np.where(cover > 0.5, either | bits(Part.OCCLUDER), labels).astype(np.uint16)
        if rng.random() < 0.3:
            rgb, labels = cut_by_frame(rgb, labels, mesh, rng)
        crop = coloured_light(magnify(rgb), rng) if rng.random() < 0.15 else magnify(rgb)
        return degraded(crop, rng, 0.8), magnify_labels(labels)

    def losses(self, crops: Tensor, labels: Tensor) -> dict[str, Tensor]:
        allowed = (labels[..., None] >> torch.arange(len(Part), device=labels.device)) & 1
        emphasis = torch.ones(1 << len(Part), device=labels.device)
        emphasis[[bits(part) for part in EMPHASIS]] = emphasis.new_tensor([*EMPHASIS.values()])
        chances = self.network(crops)
        if self.teacher:
            target = self.teacher.to(crops.device)(crops) * (allowed + LABEL_DOUBT)
            target /= target.sum(-1, keepdim=True)
            surprise = -(target * (chances + 1e-6).log()).sum(-1)
            labels = 1 << target.argmax(-1)
        else:
            surprise = -((chances * allowed).sum(-1) + 1e-6).log()
        return {"parts": (surprise * emphasis[labels.long()]).mean()}

    @torch.no_grad()
    def evaluate(self) -> dict[str, float]:
        figures: dict[str, float] = {}
        for pack in self.packs:
            both, either = np.zeros((2, len(Part)))
            for index in np.flatnonzero(pack.held_out & pack.masked & pack.meshed)[:400].tolist():
                head = self.head(pack, index)
                rgb, labels = head.cut(Placement.of(head.mesh).crop_to_frame(HEAD))
                labels = magnify_labels(labels)
                said = 1 << self.network(*stacked([(magnify(rgb),)]))[0].argmax(-1).numpy()
                is_exact = np.bitwise_count(labels) == 1
                for part in Part if head.is_cut_out else [Part.HAIR]:
                    sure = is_exact | (labels > 0) & (labels & bits(part) == 0)
                    ours, theirs = said[sure] == bits(part), labels[sure] == bits(part)
                    both[part] += (ours & theirs).sum()
                    either[part] += (ours | theirs).sum()
            figures |= {
                f"{pack.name}, {part.name.lower()}: intersection over union": both[part] / union
                for part, union in zip(Part, either, strict=True)
                if both[part]
            }
        return figures

    def export(self, path: Path, facts: dict[str, str]) -> None:
        example = torch.zeros(1, PARSER_PIXELS, PARSER_PIXELS, 3, dtype=torch.uint8)
        export_onnx(self.network, example, ["parts"], path, facts)
