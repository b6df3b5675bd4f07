"""Training the hair network, against a discriminator and by restoring darkened pale hair."""

from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import (
    adaptive_avg_pool2d,
    avg_pool2d,
    conv2d,
    cosine_similarity,
    interpolate,
    pad,
    softplus,
)

from agetool.ageing.hair import BRIGHTEST, MAX_RELIEF, MAX_STRAND, STRAND_SIGMA
from agetool.ageing.skin import BLACK
from agetool.ageing.strands import ZOOM
from agetool.errors import AgetoolError
from agetool.imaging.picture import rgb_to_ycc
from agetool.install.pretrained import pretrained_file
from agetool.networks.hair import HairNetwork
from agetool.networks.specs import HAIR_INPUTS
from agetool.training.data.dataset import TrainingData
from agetool.training.engine.export import export_onnx
from agetool.training.engine.recipe import Recipe
from agetool.training.engine.task import Task, stacked
from agetool.training.models.critic_head import LABELS, PLACE_WAVES, CriticHead, frozen
from agetool.training.models.hair.examples import BEST, CELLS, PALE, Examples, restoring
from agetool.training.models.hair.heads import Head, head_of
from agetool.training.models.vgg import narrow, standardised, vgg_scales

EDGE = 8  # cells at each side of an example that the discriminator does not see
BANDS = 5  # of contrast, each an octave wide
CONTRAST_RATE = 0.02  # at which the mean contrast of real hair is followed
MOST_EVALUATED = 200  # heads of each pack
MAX_AVERAGED = 150  # steps, over which the weights are averaged
# Multiples of the adversarial loss. The last two keep the network's own additions small.
SPILL_WEIGHT, MISS_WEIGHT, LEVEL_WEIGHT, CONTRAST_WEIGHT, RESTORING_WEIGHT = 10, 1.5, 4, 1, 4
FLOW_WEIGHT, CHANGE_WEIGHT, TINT_WEIGHT = 3, 0.2, 50


@dataclass(frozen=True)
class HairOptions:
    """The `[options]` table of a hair recipe."""

    vgg: str = "vgg16.safetensors"
    vgg_share: float = 1  # of its channels; fewer save time on a CPU
    heads: int = 3000  # the most to take from each pack


def _enlarged(grids: Tensor) -> Tensor:
    return interpolate(grids, scale_factor=float(ZOOM), mode="bilinear")


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum((1, 2, 3)) / (weights.sum((1, 2, 3)) + 1)


def _logs(ycc: Tensor) -> Tensor:
    return (ycc[:, :1].relu() + BLACK).log()


def _rgb(ycc: Tensor) -> Tensor:
    return torch.einsum("rc,bchw->brhw", ycc.new_tensor(np.linalg.inv(rgb_to_ycc())), ycc)


def _contrasts(ycc: Tensor, inside: Tensor) -> Tensor:
    """Return (batch, BANDS): the log of the hair's contrast, from single strands to its shading."""
    logs, weights, contrasts = _logs(ycc), _enlarged(inside), []
    for _ in range(BANDS):
        cover = avg_pool2d(weights, 2)
        coarse = avg_pool2d(logs * weights, 2) / (cover + 1e-4)
        contrasts.append(_mean((logs - interpolate(coarse, scale_factor=2.0)).abs(), weights))
        logs, weights = coarse, cover
    return (torch.stack(contrasts, 1) + 0.01).log()


def recoloured(look: Tensor, pixels: Tensor, cells: Tensor, light: Tensor) -> tuple[Tensor, Tensor]:
    """Return YCbCr and its alpha, as `recolour_scalp` does at full strength."""
    luma, chroma, matte, drawn = pixels.split([1, 2, 1, 1], 1)
    reach, own, behind, chroma_behind, level = _enlarged(cells).split([1, 1, 1, 2, 1], 1)
    sign, colour, usual_tint, white = light[..., None, None].split([1, 1, 2, 1], 1)
    shade, *gains, cover, tint = _enlarged(look[:, :7]).split([1] * 5 + [2], 1)
    alpha = (matte + cover).clamp(0, 1) * reach
    hair = (luma - (1 - matte) * (behind - own)).relu()
    logs = ((hair + BLACK) / (own + BLACK)).log()
    taps = (logs.new_tensor([-2, -1, 0, 1, 2]) / (ZOOM * STRAND_SIGMA)).square().div(-2).softmax(0)
    locks = conv2d(logs, torch.outer(taps, taps)[None, None], padding=2)
    relief = gains[2] * (logs - locks).clamp(-MAX_STRAND, MAX_STRAND) + drawn
    relief = relief + locks.clamp(-MAX_RELIEF, MAX_RELIEF) * torch.where(locks > 0, *gains[:2])
    target = ((level + shade + matte * relief).exp() - BLACK).relu()
    target = target * (1 + (target / (BRIGHTEST * white)).square().square()).sqrt().rsqrt()
    lift = sign * torch.minimum(sign * alpha * (target - hair), sign * (target - luma)).relu()
    matte = torch.minimum(alpha, matte)
    wanted = (usual_tint + colour * tint) * target * matte + (1 - matte) * chroma_behind
    chroma = chroma + (2.5 * matte).clamp(0, 1) * colour * (wanted - chroma)
    return torch.cat([luma + lift, chroma], 1), alpha


class HairTask(Task):
    """Trains the hair network. The weights that it writes are a moving average."""

    MODEL, TABLES = "hair", {"network": HairNetwork, "options": HairOptions}

    def __init__(self, recipe: Recipe, data: TrainingData) -> None:
        options, rng = HairOptions(**recipe.options), np.random.default_rng(recipe.seed)
        self._features = vgg_scales(pretrained_file(data.folder, options.vgg), smooth=True)[:3]
        self._data, self._examples = data, Examples(self._heads(data, options.heads, False))
        if not all(self._examples.groups):
            raise AgetoolError(f"{data.folder} needs heads of dark hair and of grey. Add some.")
        batch = stacked([self.sample(rng) for _ in range(24)])
        reals, masks = batch[6][:, 0], batch[7][:, 0]
        if options.vgg_share < 1:
            narrow(self._features, options.vgg_share, standardised(_rgb(reals[:12])))
        self._hair = HairNetwork(**recipe.network)
        self._average = deepcopy(self._hair).requires_grad_(False)
        self._averaged = min(recipe.steps / 10 + 1, MAX_AVERAGED)
        self._critics = nn.ModuleList(
            CriticHead(round(width * options.vgg_share), 48, halvings)
            for width, halvings in ((128, 2), (256, 1))
        )
        self.network = nn.ModuleList([self._hair, self._average, self._critics])
        # Of real pale hair, and of real dark hair.
        self.network.register_buffer(
            "contrasts", _contrasts(reals, masks[:, 1:2]).mean(0).repeat(2, 1)
        )

    def _heads(self, data: TrainingData, most: int, held_out: bool) -> list[Head]:
        parser, estimator = data.network("parser"), data.network("estimator")
        return [
            head
            for pack in data.packs
            for row in np.flatnonzero(pack.has_mesh & (pack.held_out == held_out))[:most].tolist()
            if (head := head_of(pack, row, parser, estimator))
        ]

    def prepare_for_workers(self) -> bool:
        return True

    def optimisers(self, rate: float) -> list[torch.optim.Optimizer]:
        groups = [{"params": part.parameters()} for part in (self._hair, self._critics)]
        return [torch.optim.Adam(groups, rate, betas=(0.3, 0.99))]

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        return self._examples.draw(rng)

    def _seen(self, ycc: Tensor, masks: Tensor, level: Tensor, in_colour: Tensor) -> list[Tensor]:
        """Return VGG's features of hair, exposed so that its mean is always much the same."""
        ycc = torch.cat([ycc[:, :1], ycc[:, 1:] * in_colour.view(-1, 1, 1, 1)], 1)
        rgb = _rgb(ycc * (0.55 / level.view(-1, 1, 1, 1).exp()) ** 0.8)
        maps = [
            standardised(pad(0.45 + (rgb - 0.45) * _enlarged(masks[:, 2:]), [-ZOOM * EDGE] * 4))
        ]
        for scale in self._features.to(rgb.device).to(memory_format=torch.channels_last):
            maps.append(scale(maps[-1]))
        return [0.5 * features for features in maps[2:]]

    def _adversarial(
        self,
        ycc: tuple[Tensor, Tensor],
        masks: tuple[Tensor, Tensor],
        levels: Tensor,
        labels: Tensor,
    ) -> dict[str, Tensor]:
        """Each pair is of the fakes, and then the real heads."""
        fakes, reals = (
            self._seen(*row, labels[:, 1]) for row in zip(ycc, masks, levels.T, strict=True)
        )
        labels = pad(2 * labels - 1, (0, LABELS - labels.shape[1]))[:, None]
        realism, own = [], []
        for head, real, fake in zip(self._critics, reals, fakes, strict=True):
            places = real.new_zeros(1, 4 * len(PLACE_WAVES), 1, 1)
            passes = frozen(head, fake, places, labels)[0]
            both = head(torch.cat([real, fake.detach()]), places, labels.repeat(2, 1, 1))[0]
            mine, theirs = (
                adaptive_avg_pool2d(pad(m[:, 2:], [-EDGE] * 4), both.shape[2:]) for m in masks
            )
            is_real, caught = both.chunk(2)
            realism.append(_mean(softplus(-passes), mine))
            own.append(_mean(softplus(caught) + 0.02 * caught.square(), mine))
            own.append(_mean(softplus(-is_real) + 0.02 * is_real.square(), theirs))
        return {
            "realism": torch.stack(realism).mean(),
            "discriminator": 2 * torch.stack(own).mean(),
        }

    def _contrast_loss(self, fake: Tensor, real: Tensor, labels: Tensor) -> Tensor:
        """A discriminator alone prefers flat hair, which has no faults to catch."""
        kinds, usual = (
            torch.stack([1 - labels[:, 0], labels[:, 0]], 1),
            self.network.get_buffer("contrasts"),
        )
        gaps = fake - kinds @ usual.clone()
        usual += CONTRAST_RATE * kinds.T @ (real - kinds @ usual) / len(real) * 4
        gaps = torch.cat([gaps[:, :2] * (1 - labels[:, 2:]).relu(), gaps[:, 2:]], 1)  # if blurred
        return torch.where(gaps < 0, gaps, gaps / 2).square().mean()

    def losses(self, *batch: Tensor) -> dict[str, Tensor]:
        *rows, labels = batch
        inputs, pixels, cells, light, masks, flow, other, other_masks, levels = (
            column.transpose(0, 1).flatten(0, 1) for column in rows
        )
        look, first, second = self._hair(inputs), slice(len(labels)), slice(len(labels), None)
        outside, inside, judged = masks.split(1, 1)
        pixels[second, 4] = 0  # drawn strands cannot be the true ones
        with torch.autocast(inputs.device.type, enabled=False):
            made, alpha = recoloured(look, pixels, cells, light)
            contrasts = (
                _contrasts(made[first], inside[first]),
                _contrasts(other, other_masks[:, 1:2])[first],
            )
            contrast = self._contrast_loss(*contrasts, labels)
        change = avg_pool2d((made - pixels[:, :3]).abs().sum(1, keepdim=True), ZOOM)
        level, truth = (avg_pool2d(_logs(ycc), ZOOM) for ycc in (made, other))
        return self._adversarial(
            (made[first], other[first]), (masks[first], other_masks[first]), levels[first], labels
        ) | {
            "restoring": RESTORING_WEIGHT * _mean((level - truth).abs(), judged)[second].mean(),
            "contrast": CONTRAST_WEIGHT * contrast,
            "spill": SPILL_WEIGHT * _mean(change, outside * (cells[:, :1] > 0)).mean(),
            "missed": MISS_WEIGHT * _mean(1 - avg_pool2d(alpha, ZOOM), inside).mean(),
            "level": LEVEL_WEIGHT * _mean(level - cells[:, 5:], inside)[first].square().mean(),
            "flow": FLOW_WEIGHT
            * _mean((look[:, 7:] - flow).square(), cells[:, :1] * (1 - outside)).mean(),
            "additions": CHANGE_WEIGHT * _mean(look[:, :1].square(), judged).mean()
            + TINT_WEIGHT * _mean(look[:, 5:7].square(), judged).mean(),
        }

    @torch.no_grad()
    def after_step(self) -> None:
        pairs = zip(self._average.parameters(), self._hair.parameters(), strict=True)
        for average, current in pairs:
            average.lerp_(current, 1 / self._averaged)

    @torch.no_grad()
    def evaluate(self) -> dict[str, float]:
        """Darken held-out pale hair and grey it again. Errors are means, in log luma."""
        heads, rng = self._heads(self._data, MOST_EVALUATED, True), np.random.default_rng(0)
        if not (pale := [restoring(head, 0, BEST, rng) for head in heads if head.kind in PALE]):
            return {}
        inputs, pixels, cells, light, masks, flow, truth, *_ = stacked(pale)
        look = self._average(inputs)
        pixels[:, 4] = 0
        error = avg_pool2d(_logs(recoloured(look, pixels, cells, light)[0]) - _logs(truth), ZOOM)
        agreement = cosine_similarity(look[:, 7:], flow)[:, None]
        return {
            "error in restoring darkened hair": float(_mean(error.abs(), masks[:, 2:]).mean()),
            "agreement of its direction, -1 to 1": float(_mean(agreement, masks[:, 1:2]).mean()),
        }

    def export(self, path: Path, facts: dict[str, str]) -> None:
        example = torch.zeros(1, HAIR_INPUTS, CELLS, CELLS)
        export_onnx(self._average, example, ["look"], path, facts, {2: "height", 3: "width"})
