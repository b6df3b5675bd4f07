"""Training the CAAE: fit it, or start from fitted weights, then refine it adversarially."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import cross_entropy, softplus
from torch.nn.utils import parametrize

from agetool.ageing.layout import Layout
from agetool.errors import AgetoolError
from agetool.networks.caae import Caae, Condition, resized
from agetool.networks.store import built_in
from agetool.picture import rgb_to_ycc
from agetool.training.caae.cohorts import condition_of
from agetool.training.caae.discriminators import SkinDiscriminator, age_group, latent_discriminator
from agetool.training.caae.fit import Design, fit_caae, maps_of
from agetool.training.caae.flatten import flattened
from agetool.training.caae.survey import Face, Surveyor, choose_rows
from agetool.training.recipe import Recipe

USUAL_SKIN = (-0.55, -0.1, 0.13)  # the tone that the discriminator's faces are given


@dataclass(frozen=True)
class Options:
    """The `[options]` table of a CAAE recipe. Files are named from the data folder."""

    faces: int  # how many to unwrap
    start: str | None = None  # "built-in" or a weights file, to refine instead of fitting
    vgg: str | None = None
    discriminator_width: int = 16
    alpha: float = 100  # the paper's weights, of reconstruction and of total variation
    beta: float = 10


class _Offset(nn.Module):
    """Learns a change to a fitted tensor, in units that let one learning rate serve them all."""

    def __init__(self, start: Tensor) -> None:
        super().__init__()
        self.register_buffer("start", start.detach().clone())
        self.unit = 0.2 * float(start.detach().std())

    def forward(self, change: Tensor) -> Tensor:
        return self.get_buffer("start") + self.unit * change

    def right_inverse(self, value: Tensor) -> Tensor:
        return torch.zeros_like(value)


def total_variation(maps: Tensor) -> Tensor:
    return maps.diff(dim=-1).abs().mean() + maps.diff(dim=-2).abs().mean()


def as_rgb(tone: Tensor) -> Tensor:
    tone = tone + tone.new_tensor(USUAL_SKIN)[:, None, None]
    ycc = torch.cat([torch.ones_like(tone[:, :1]), tone[:, 1:]], 1) * tone[:, :1].exp()
    return torch.einsum("rc,bchw->brhw", tone.new_tensor(np.linalg.inv(rgb_to_ycc())), ycc)


def _held_still(module: nn.Module, *inputs: Any) -> Any:
    """Run a discriminator so that only what made its input learns from the result."""
    return functional_call(module, {n: p.detach() for n, p in module.named_parameters()}, inputs)


class CaaeTask:
    def __init__(self, recipe: Recipe, data: Path) -> None:
        self.options, self.packs = Options(**recipe.options), recipe.load_packs(data)
        start, rng = self.options.start, np.random.default_rng(recipe.seed)
        vgg = data / self.options.vgg if self.options.vgg else None
        self.judge = SkinDiscriminator(self.options.discriminator_width, vgg)
        if start:
            self.caae = Caae.load(built_in("caae") if start == "built-in" else data / start)
            layout = Layout(self.caae.layout_points.numpy(), self.caae.layout_triangles.numpy())
        else:
            design = Design(**recipe.network)
            layout = flattened(
                np.concatenate([p.meshes[choose_rows(p, 1000, False, rng)] for p in self.packs])
            )
        self.surveyor = Surveyor(layout)
        self.faces = self._survey(self.options.faces, False, rng)
        if not self.faces:
            raise AgetoolError(f"{data} has no near-frontal faces without glasses. Add some.")
        if not start:
            self.caae = fit_caae(self.faces, {p.name: p for p in self.packs}, self.surveyor, design)
        for name in Caae.TRAINED:
            parametrize.register_parametrization(self.caae, name, _Offset(getattr(self.caae, name)))
        self.latent_judge = latent_discriminator(len(self.caae.encoder))
        self.network = nn.ModuleList([self.caae, self.judge, self.latent_judge])
        self._peers = defaultdict(list)
        for face in self.faces:
            self._peers[_kind(face)].append(face)

    def _survey(self, count: int, held_out: bool, rng: np.random.Generator) -> list[Face]:
        total = sum(self.packs.values())
        rows = (
            (pack, row)
            for pack, share in self.packs.items()
            for row in choose_rows(pack, round(count * share / total), held_out, rng)
        )
        return [face for row in rows if (face := self.surveyor.face(*row))]

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Return a face, and a real older one that differs from it in little but age."""
        face = self.faces[rng.integers(len(self.faces))]
        peers = self._peers[_kind(face)]
        pair = sorted([face, peers[rng.integers(len(peers))]], key=lambda one: one.age)
        skins = [skin for one in pair if (skin := self.surveyor.skin(one.pack, one.index))]
        return (
            np.stack([skin.tone.transpose(2, 0, 1) for skin in skins]),
            np.stack([skin.visible[None] for skin in skins]).astype(np.float32),
            np.array([one.age for one in pair], np.float32),
            pair[0].race.astype(np.float32),
            pair[0].sex.astype(np.float32),
        )

    def losses(
        self, tones: Tensor, visible: Tensor, ages: Tensor, race: Tensor, sex: Tensor
    ) -> dict[str, Tensor]:
        """The paper's equations 1 to 6, with each discriminator's own loss beside them."""
        source, target = (Condition(age.contiguous(), race, sex) for age in ages.T)
        with parametrize.cached():
            z = self.caae.encode(tones[:, 0], visible[:, 0], source)
            before, after = self.caae.generate(z, source), self.caae.generate(z, target)
            lines = resized(self.caae.lines(z, source), tones) * (after.depth - before.depth)
        edit = after.tone - before.tone
        # Both show the same skin, or a hairline would give the age away.
        shown = visible.prod(1)
        aged = tones[:, 0] + edit + lines * lines.new_tensor([1, 0, 0])[:, None, None]
        fake, real = as_rgb(aged * shown), as_rgb(tones[:, 1] * shown)
        is_real, real_age = self.judge(real, target)
        passes, fake_age = _held_still(self.judge, fake, target)
        prior = torch.rand_like(z) * 2 - 1
        return {
            "reconstruction": self.options.alpha
            * ((before.tone - tones[:, 0]).square() * visible[:, 0]).mean(),
            "latent": softplus(-_held_still(self.latent_judge, z)).mean(),
            "realism": softplus(-passes).mean(),
            "age": cross_entropy(fake_age, age_group(target.age)),
            "variation": self.options.beta * total_variation(edit),
            "latent discriminator": (
                softplus(-self.latent_judge(prior)) + softplus(self.latent_judge(z.detach()))
            ).mean(),
            "skin discriminator": (
                softplus(-is_real) + softplus(self.judge(fake.detach(), target)[0])
            ).mean(),
            "age head": cross_entropy(real_age, age_group(target.age)),
        }

    @torch.no_grad()
    def evaluate(self) -> dict[str, float]:
        faces = self._survey(400, True, np.random.default_rng(0))
        if not faces:
            return {}
        (tone, visible), condition = maps_of(faces), condition_of(faces)
        z = self.caae.encode(tone, visible, condition)
        guesses = {
            "the cohort at 35": self.caae.cohort_tone(
                condition.aged(torch.full_like(condition.age, 35))
            ),
            "the cohort at their age": self.caae.cohort_tone(condition),
            "their age and latent code": self.caae.generate(z, condition).tone,
        }
        return {
            f"tone error, from {name}": float(
                (((guess - tone) ** 2 * visible).sum() / visible.sum()) ** 0.5
            )
            for name, guess in guesses.items()
        }

    def export(self, folder: Path) -> Path:
        tensors = {name: getattr(self.caae, name).detach() for name in Caae.tensor_names()}
        return Caae(tensors).save(folder / "caae.safetensors")


def _kind(face: Face) -> tuple[str, int, int]:
    return face.pack.name, int(face.sex.argmax()), int(face.race.argmax())
