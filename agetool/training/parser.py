"""Teaching the parser: masked heads cut out onto scenery, with things drawn in front of them."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from agetool.faces.landmarks import CHIN, Placement
from agetool.faces.lens import magnify, magnify_labels
from agetool.geometry import grid, scaling, shift, transform, warp
from agetool.networks.contracts import ESTIMATOR, HEAD, PARSER_PIXELS, Part
from agetool.networks.parser import ParserNetwork
from agetool.training import part_labels
from agetool.training.augment import coloured_light, degraded, framed
from agetool.training.data import Data
from agetool.training.export import export_onnx
from agetool.training.occluders import Scenery, occlude
from agetool.training.packs import Pack, Sampler
from agetool.training.part_labels import bits
from agetool.training.recipe import Recipe
from agetool.training.task import Task, stacked

SIZE = (HEAD.pixels, HEAD.pixels)
GRID = grid(SIZE)
FACE_PIXELS = 110  # a little more than the parser sees
BACKGROUND, HAIR = bits(Part.BACKGROUND), bits(Part.HAIR)
FLESH = bits(Part.SKIN, Part.NECK, Part.BROWS, Part.BEARD)
EMPHASIS = {Part.BACKGROUND: 0.7, Part.BROWS: 2.0, Part.EYES_AND_MOUTH: 1.5, Part.OCCLUDER: 1.5}


@dataclass(frozen=True)
class Head:
    rgb: np.ndarray
    labels: np.ndarray
    mesh: np.ndarray
    is_masked: bool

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


def laid_over(
    top: np.ndarray, where: np.ndarray, under: np.ndarray, feather: int = 3
) -> np.ndarray:
    alpha = cv2.blur(where.astype(np.float32), (feather, feather))
    return cv2.blendLinear(top, under, alpha, 1 - alpha)


def recoloured(rgb: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Darken the skin, or grey the hair: the masked set has few such people."""
    if rng.random() < 0.25:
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


class ParserTask(Task):
    MODEL, TABLES = "parser", {"network": ParserNetwork}

    def __init__(self, recipe: Recipe, data: Data) -> None:
        self.packs = data.packs
        self.sampler = Sampler(self.packs, {pack: pack.meshed for pack in self.packs})
        self.scenery = Scenery.of(data.backgrounds)
        self.estimator = data.network("estimator")
        self.network = ParserNetwork(**recipe.network)
        self._masked_heads: dict[tuple[Pack, int], Head] = {}

    def head(self, pack: Pack, index: int) -> Head:
        if known := self._masked_heads.get((pack, index)):
            return known
        rgb, mesh = pack.image(index), pack.meshes[index]
        if not pack.masked[index]:
            return Head(rgb, part_labels.from_mesh(rgb.shape, mesh), mesh, False)
        labels = part_labels.from_mask(pack.mask(index))
        if self.estimator(pack.crop(index, ESTIMATOR)[None])[1].argmax() == 0:
            part_labels.mark_beard(labels, rgb, mesh)
        zoom = FACE_PIXELS / Placement.of(mesh).size
        rgb = cv2.resize(rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        labels = cv2.resize(labels, rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        head = Head(rgb, labels, transform(scaling(zoom, zoom), mesh), True)
        return self._masked_heads.setdefault((pack, index), head)

    def _backdrop(self, rng: np.random.Generator) -> np.ndarray:
        backdrop = self.scenery.view(rng, HEAD.pixels)
        if rng.random() < 0.25:  # dark sets are the easiest to take for hair
            backdrop = cv2.convertScaleAbs(backdrop, alpha=rng.uniform(0.08, 0.5))
        if rng.random() < 0.12 and (other := self.head(*self.sampler.draw(rng))).is_masked:
            aside = shift(rng.choice([-1, 1]) * rng.uniform(85, 130), rng.normal(0, 30))
            rgb, labels = other.cut(Placement.of(other.mesh).crop_to_frame(HEAD) @ aside)
            backdrop = laid_over(rgb, labels > BACKGROUND, backdrop)
        return backdrop

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        head = self.head(*self.sampler.draw(rng))
        matrix = framed(head.mesh, HEAD, rng, 0.05)
        mesh = transform(np.linalg.inv(matrix), head.mesh)
        rgb, labels = head.enlarged(matrix, rng) if head.is_masked else head.cut(matrix)
        if head.is_masked:
            rgb = recoloured(rgb, labels, rng)
        setting = rng.random()
        if setting < 0.8:
            kept = labels > 0
            if head.is_masked and setting < 0.35:  # keep the clothes, and change the wall
                kept[: int(mesh[CHIN, 1])] &= labels[: int(mesh[CHIN, 1])] != BACKGROUND
            rgb = laid_over(rgb, kept, self._backdrop(rng))
        labels[labels == 0] = BACKGROUND if setting < 0.8 else part_labels.ANYTHING
        if rng.random() < 0.4:
            rgb, cover = occlude(rgb, mesh, self.scenery, rng)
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
        chance = (self.network(crops) * allowed).sum(-1)
        return {"parts": -((chance + 1e-6).log() * emphasis[labels.long()]).mean()}

    @torch.no_grad()
    def evaluate(self) -> dict[str, float]:
        both, either = np.zeros((2, len(Part)))
        for pack in self.packs:
            for index in np.flatnonzero(pack.held_out & pack.masked & pack.meshed)[:400].tolist():
                head = self.head(pack, index)
                rgb, labels = head.cut(Placement.of(head.mesh).crop_to_frame(HEAD))
                labels = magnify_labels(labels)
                said = 1 << self.network(*stacked([(magnify(rgb),)]))[0].argmax(-1).numpy()
                sure = np.bitwise_count(labels) == 1
                for part in Part:
                    ours, theirs = said[sure] == bits(part), labels[sure] == bits(part)
                    both[part] += (ours & theirs).sum()
                    either[part] += (ours | theirs).sum()
        return {
            f"{part.name.lower()}: intersection over union": both[part] / either[part]
            for part in Part
            if both[part]
        }

    def export(self, path: Path, facts: dict[str, str]) -> None:
        example = torch.zeros(1, PARSER_PIXELS, PARSER_PIXELS, 3, dtype=torch.uint8)
        export_onnx(self.network, example, ["parts"], path, facts)
