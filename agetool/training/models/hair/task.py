"""Training the hair network against a discriminator that has seen real grey, blond and dark hair.

Blond hair stands in for grey in monochrome, since few photos show long or curly grey hair.
"""

import math
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, conv2d, interpolate, softplus

from agetool.ageing.hair import BRIGHTEST, MAX_RELIEF, MAX_STRAND, PIXEL_BLUR, wanted_level
from agetool.ageing.hair_scene import HairScene
from agetool.ageing.skin import BLACK
from agetool.ageing.strands import ZOOM, strands
from agetool.errors import AgetoolError
from agetool.imaging.filters import resize
from agetool.imaging.geometry import blur, ramp, scaling
from agetool.imaging.picture import rgb_to_ycc
from agetool.imaging.windows import Window
from agetool.install.pretrained import pretrained_file
from agetool.networks.hair import HairNetwork
from agetool.networks.specs import HAIR_INPUTS, WIDE
from agetool.training.data.dataset import TrainingData
from agetool.training.engine.export import export_onnx
from agetool.training.engine.recipe import Recipe
from agetool.training.engine.task import Task
from agetool.training.models.caae.critic import LABELS
from agetool.training.models.caae.critic import Head as CriticHead
from agetool.training.models.caae.discriminators import frozen
from agetool.training.models.hair.heads import Head, head_of
from agetool.training.models.vgg import narrow, standardised, vgg_scales

CELLS, JUDGED = 64, 48  # the side of an example, and of the part that the discriminator sees
DARKENING_CHANCE, TRUE_GREY_CHANCE = 0.25, 0.4
CANDIDATES = 12  # of which the real head that is most like the source is taken
BANDS = 6  # of contrast, each an octave wide
# Multiples of the adversarial loss. The last three keep the network's own additions small.
SPILL_WEIGHT, MISS_WEIGHT, LEVEL_WEIGHT, CONTRAST_WEIGHT = 10, 1.5, 4, 1.5
DRAWN_WEIGHT, CHANGE_WEIGHT, TINT_WEIGHT = 0.5, 0.3, 100


@dataclass(frozen=True)
class HairOptions:
    """The `[options]` table of a hair recipe."""

    vgg: str = "vgg16.safetensors"
    vgg_share: float = 1  # of its channels; fewer save time on a CPU
    heads: int = 3000  # the most to take from each pack


def _cut(
    head: Head, rng: np.random.Generator, softness: float, quality: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return a part of a head as YCbCr, degraded as footage is, and its grids."""
    rgb = cv2.imdecode(np.frombuffer(head.jpeg, np.uint8), cv2.IMREAD_COLOR_RGB)
    grids = cv2.imdecode(
        np.frombuffer(head.grids_png, np.uint8), cv2.IMREAD_UNCHANGED
    ) / np.float32(255)
    chances = (grids[..., 0] * grids[..., 3] + 1e-6).cumsum()
    centre = divmod(np.searchsorted(chances, rng.random() * chances[-1]), grids.shape[1])
    top, left = np.clip(
        centre + rng.integers(-6, 7, 2) - CELLS // 2, 0, np.array(grids.shape[:2]) - CELLS
    )
    rgb = rgb[ZOOM * top :, ZOOM * left :][: ZOOM * CELLS, : ZOOM * CELLS]
    grids, step = grids[top : top + CELLS, left : left + CELLS], rng.choice([-1, 1])
    if softness:
        encoded = cv2.imencode(".jpg", blur(rgb, softness), (cv2.IMWRITE_JPEG_QUALITY, quality))[1]
        rgb = cv2.imdecode(encoded, cv2.IMREAD_COLOR)
    ycc = cv2.transform(rgb[:, ::step].astype(np.float32), rgb_to_ycc() / 255)
    return ycc, np.ascontiguousarray(grids[:, ::step])


def _judged(grids: np.ndarray) -> np.ndarray:
    """Return what the discriminator sees: the hair and a rim around it, inside the picture."""
    return ramp(blur(grids[..., 2], 2), 0.04, 0.3) * cv2.erode(grids[..., 3], np.ones((3, 3)))


def _traits(head: Head) -> np.ndarray:
    return np.array(
        [2 * math.log(min(head.face_size, 170)), math.log(head.area), head.sex, 2 * head.colour]
    )


def _enlarged(grids: Tensor) -> Tensor:
    return interpolate(grids, scale_factor=float(ZOOM), mode="bilinear")


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum((1, 2, 3)) / (weights.sum((1, 2, 3)) + 1)


def _contrasts(ycc: Tensor, inside: Tensor) -> Tensor:
    """Return (batch, bands): the log of the hair's contrast, from single strands to its shading."""
    logs, weights, contrasts = (ycc[:, :1].relu() + BLACK).log(), _enlarged(inside), []
    for _ in range(BANDS):
        cover = avg_pool2d(weights, 2)
        coarse = avg_pool2d(logs * weights, 2) / (cover + 1e-4)
        contrasts.append(_mean((logs - interpolate(coarse, scale_factor=2.0)).abs(), weights))
        logs, weights = coarse, cover
    return (torch.stack(contrasts, 1) + 0.01).log()


class HairTask(Task):
    """Trains the hair network. The weights that it writes are a moving average."""

    MODEL, TABLES = "hair", {"network": HairNetwork, "options": HairOptions}

    def __init__(self, recipe: Recipe, data: TrainingData) -> None:
        options = HairOptions(**recipe.options)
        vgg = pretrained_file(data.folder, options.vgg)
        heads = self._heads(data, options.heads)
        self._sources = [
            [head for head in heads if head.kind in kinds]
            for kinds in (("dark", "brown"), ("grey",), ("blond", "grey"), ("dark",))
        ]
        if not all(self._sources):
            raise AgetoolError(
                f"{data.folder} needs heads of dark hair and of grey hair. Add some."
            )
        self._features = vgg_scales(vgg, smooth=True)[:3]
        rng = np.random.default_rng(recipe.seed)
        faces = torch.tensor(
            np.array([_cut(heads[n], rng, 0, 0)[0] for n in rng.integers(len(heads), size=12)])
        )
        if options.vgg_share < 1:
            narrow(
                self._features,
                options.vgg_share,
                standardised(self._rgb(faces.permute(0, 3, 1, 2))),
            )
        self._hair = HairNetwork(**recipe.network)
        self._average, self._averaged = (
            deepcopy(self._hair).requires_grad_(False),
            min(recipe.steps / 10 + 1, 150),
        )
        widths = [round(width * options.vgg_share) for width in (128, 256)]
        self._critics = nn.ModuleList(
            CriticHead(width, 48, 2 - n) for n, width in enumerate(widths)
        )
        self.network = nn.ModuleList([self._hair, self._average, self._critics])

    def _heads(self, data: TrainingData, most: int) -> list[Head]:
        parser, estimator = data.network("parser"), data.network("estimator")
        rows = [
            (p, n)
            for p in data.packs
            for n in np.flatnonzero(p.has_mesh & ~p.held_out)[:most].tolist()
        ]
        return [head for row in rows if (head := head_of(*row, parser, estimator))]

    def prepare_for_workers(self) -> bool:
        return True

    def optimisers(self, rate: float) -> list[torch.optim.Optimizer]:
        groups = [{"params": n.parameters()} for n in (self._hair, self._critics)]
        return [torch.optim.Adam(groups, rate, betas=(0.3, 0.99))]

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        is_darkened, is_true_grey = rng.random(2) < (DARKENING_CHANCE, TRUE_GREY_CHANCE)
        coloured, grey, pale, dark = self._sources
        sources = (grey if is_true_grey else pale) if is_darkened else coloured
        reals = dark if is_darkened else grey if is_true_grey else pale
        source = sources[rng.integers(len(sources))]
        real = min(
            (reals[n] for n in rng.integers(len(reals), size=CANDIDATES)),
            key=lambda head: abs(_traits(head) - _traits(source)).sum(),
        )
        damage = (
            (rng.uniform(0.3, 1.3), int(rng.integers(55, 95))) if rng.random() < 0.4 else (0, 0)
        )
        (ycc, grids), (real_ycc, real_grids) = (_cut(head, rng, *damage) for head in (source, real))
        wanted = wanted_level(source.level, source.white, is_darkened) + rng.normal(-0.05, 0.1)
        # The grids are from the last frame that was parsed, and so are a little out of place.
        stale = np.roll(ycc, rng.integers(-1, 2, 2), (0, 1))
        hair, flesh, labelled = (np.ascontiguousarray(grids[..., n]) for n in range(3))
        scene = HairScene.of(
            resize(stale, (CELLS, CELLS), True),
            hair,
            flesh,
            (source.level, wanted),
            is_darkened,
            source.tint,
            source.colour,
        )
        windows = [Window(plane, scaling(ZOOM, ZOOM)) for plane in cv2.split(ycc)]
        softness = math.hypot(damage[0], PIXEL_BLUR * ZOOM * WIDE.face_pixels / source.face_size)
        drawn = strands(scene.detail, hair, tuple(rng.integers(CELLS, size=2)), softness)
        matte = scene.matte.over(windows, np.eye(3))
        pixels = np.dstack([ycc, matte, drawn, real_ycc]).transpose(2, 0, 1)
        near = blur(labelled, 1)
        masks = (
            ramp(near, 0.12, 0.02) * grids[..., 3],
            ramp(near, 0.7, 0.95) * grids[..., 3],
            _judged(grids),
            _judged(real_grids),
            ramp(blur(real_grids[..., 2], 1), 0.7, 0.95) * real_grids[..., 3],
        )
        cells = np.array([scene.reach, scene.own, *scene.behind, scene.level, *masks], np.float32)
        in_colour = is_darkened or real.kind == "grey"
        numbers = (
            is_darkened,
            in_colour,
            source.colour,
            *scene.tint,
            wanted,
            real.level,
            damage[0],
            source.white,
        )
        return scene.inputs, pixels, cells, np.array(numbers, np.float32)

    @staticmethod
    def _rgb(ycc: Tensor) -> Tensor:
        return torch.einsum("rc,bchw->brhw", ycc.new_tensor(np.linalg.inv(rgb_to_ycc())), ycc)

    @staticmethod
    def _recoloured(
        look: Tensor, pixels: Tensor, cells: Tensor, numbers: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return YCbCr and its matte, as `recolour_scalp` does at full strength."""
        luma, chroma, matte, drawn = pixels[:, :5].split([1, 2, 1, 1], 1)
        reach, own, behind, chroma_behind, level = _enlarged(cells[:, :6]).split([1, 1, 1, 2, 1], 1)
        shade, light_gain, dark_gain, strand_gain, cover, tint, depth = _enlarged(look).split(
            [1] * 5 + [2, 1], 1
        )
        alpha = (matte + cover).clamp(0, 1) * reach
        hair = (luma - (1 - matte) * (behind - own)).relu()
        logs = ((hair + BLACK) / (own + BLACK)).log()
        kernel = (logs.new_tensor([-2.0, -1, 0, 1, 2]).square() / -(2 * 0.75**2)).softmax(0)
        locks = conv2d(logs, torch.outer(kernel, kernel)[None, None], padding=2)
        relief = strand_gain * (logs - locks).clamp(-MAX_STRAND, MAX_STRAND)
        locks = locks.clamp(-MAX_RELIEF, MAX_RELIEF)
        relief = relief + depth * drawn + locks * torch.where(locks > 0, light_gain, dark_gain)
        target = ((level + shade + matte * relief).exp() - BLACK).relu()
        target = target / (1 + (target / (BRIGHTEST * numbers[:, 8:9])) ** 4) ** 0.25
        sign = 1 - 2 * numbers[:, :1]
        lift = sign * torch.minimum(sign * alpha * (target - hair), sign * (target - luma)).relu()
        tint = numbers[:, 3:5] + numbers[:, 2:3] * tint
        wanted = tint * target * matte + (1 - matte) * chroma_behind
        chroma = chroma + (2.5 * torch.minimum(alpha, matte)).clamp(0, 1) * numbers[:, 2:3] * (
            wanted - chroma
        )
        return torch.cat([luma + lift, chroma], 1), alpha

    def _seen(self, ycc: Tensor, judged: Tensor, level: Tensor, in_colour: Tensor) -> list[Tensor]:
        """Return VGG's features of hair, exposed so that its mean is always much the same."""
        ycc = torch.cat([ycc[:, :1], ycc[:, 1:] * in_colour], 1) * (0.55 / level.exp()) ** 0.8
        edge = ZOOM * (CELLS - JUDGED) // 2
        rgb = (0.45 + (self._rgb(ycc) - 0.45) * _enlarged(judged))[..., edge:-edge, edge:-edge]
        maps = [standardised(rgb)]
        for scale in self._features.to(rgb.device, memory_format=torch.channels_last):
            maps.append(scale(maps[-1]))
        return [0.5 * features for features in maps[2:]]

    def losses(
        self, inputs: Tensor, pixels: Tensor, cells: Tensor, numbers: Tensor
    ) -> dict[str, Tensor]:
        look, labels = self._hair(inputs), numbers[:, [0, 1, 7]]
        numbers, (outside, inside, judged, real_judged, real_inside) = (
            numbers[..., None, None],
            cells[:, 6:].split(1, 1),
        )
        with torch.autocast(inputs.device.type, enabled=False):
            fake, alpha = self._recoloured(look, pixels, cells, numbers)
        self.shown = pixels, fake
        with torch.no_grad():
            reals = self._seen(pixels[:, 5:], real_judged, numbers[:, 6:7], numbers[:, 1:2])
        fakes = self._seen(fake, judged, numbers[:, 5:6], numbers[:, 1:2])
        labels = nn.functional.pad(2 * labels - 1, (0, LABELS - 3))[:, None]
        edge, realism, critic = (CELLS - JUDGED) // 2, [], []
        for head, real, made in zip(self._critics, reals, fakes, strict=True):
            places = real.new_zeros(1, head.place.in_channels, 1, 1)
            passes = frozen(head, made, places, labels)[0]
            is_real, caught = head(
                torch.cat([real, made.detach()]), places, labels.repeat(2, 1, 1)
            )[0].chunk(2)
            mine, theirs = (
                nn.functional.adaptive_avg_pool2d(
                    mask[..., edge:-edge, edge:-edge], passes.shape[2:]
                )
                for mask in (judged, real_judged)
            )
            realism.append(_mean(softplus(-passes), mine))
            critic.append(
                _mean(softplus(caught) + 0.02 * caught.square(), mine)
                + _mean(softplus(-is_real) + 0.02 * is_real.square(), theirs)
            )
        change = avg_pool2d((fake - pixels[:, :3]).abs().sum(1, keepdim=True), ZOOM)
        level = avg_pool2d((fake[:, :1].relu() + BLACK).log(), ZOOM)
        mine, theirs = _contrasts(fake, inside), _contrasts(pixels[:, 5:], real_inside)
        return {
            "realism": torch.stack(realism).mean(),
            "discriminator": torch.stack(critic).mean(),
            "spill": SPILL_WEIGHT * _mean(change, outside * (cells[:, :1] > 0)).mean(),
            "missed": MISS_WEIGHT * _mean(1 - avg_pool2d(alpha, ZOOM), inside).mean(),
            "level": LEVEL_WEIGHT * _mean(level - cells[:, 5:6], inside).square().mean(),
            "contrast": CONTRAST_WEIGHT * (mine - theirs).square().mean(),
            "change": DRAWN_WEIGHT * _mean(look[:, 7:], judged).mean()
            + CHANGE_WEIGHT * _mean(look[:, :1].square(), judged).mean()
            + TINT_WEIGHT * _mean(look[:, 5:7].square(), judged).mean(),
        }

    @torch.no_grad()
    def after_step(self) -> None:
        for average, current in zip(
            self._average.parameters(), self._hair.parameters(), strict=True
        ):
            average.lerp_(current, 1 / self._averaged)

    def evaluate(self) -> dict[str, float]:
        return {}

    def export(self, path: Path, facts: dict[str, str]) -> None:
        example = torch.zeros(1, HAIR_INPUTS, CELLS, CELLS)
        export_onnx(self._average, example, ["look"], path, facts, {2: "height", 3: "width"})
