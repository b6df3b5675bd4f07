"""Training the CAAE: fit it, or start from fitted weights, then refine it adversarially."""

import time
from collections import defaultdict
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, one_hot, pad
from torch.nn.utils import parametrize

from agetool.ageing.edit import Editor
from agetool.ageing.model import AgeingModel
from agetool.errors import AgetoolError
from agetool.imaging.picture import rgb_to_ycc
from agetool.install.pretrained import pretrained_file
from agetool.networks.arrays import to_numpy
from agetool.networks.caae import Caae, Condition
from agetool.networks.caae_file import write_tensors
from agetool.networks.weight_files import origin_of
from agetool.pipeline.caae_loader import load_editor
from agetool.training.data.dataset import TrainingData
from agetool.training.data.statistics import DataStatistics
from agetool.training.engine.recipe import Recipe
from agetool.training.engine.task import MIN_FACES, Task
from agetool.training.models.caae import discriminators
from agetool.training.models.caae.adapt import adapted, trust_in
from agetool.training.models.caae.cohorts import condition_of
from agetool.training.models.caae.fit import CaaeDesign, check_ages, fit_caae, maps_of
from agetool.training.models.caae.flatten import layout_for
from agetool.training.models.caae.trainable import TrainableCaae
from agetool.training.models.caae.unwrap import Face, Labeller, Unwrapper, choose_rows
from agetool.training.sample_sheets import age_series_sheet, sample_faces

ENOUGH = 1000  # faces, to train from nothing
LEAST_UNWRAPPED = 500  # faces, whatever the budget
USUAL_SKIN = (-0.55, -0.1, 0.13)  # the tone that the discriminator's faces are given


@dataclass(frozen=True)
class CaaeOptions:
    """The `[options]` table of a CAAE recipe. Files are named from the data folder."""

    faces: int = 16_000  # how many to unwrap
    start: str | None = None  # "built-in" or a weights file, to refine instead of fitting
    vgg: str | None = None
    discriminator_width: int = 16
    alpha: float = 100  # the paper's weights, of reconstruction and of total variation
    beta: float = 10


class _Offset(nn.Module):
    """Learns a change to a fitted tensor, in units that let one learning rate serve them all."""

    def __init__(self, start: Tensor, freedom: Tensor | None) -> None:
        """`freedom` scales each value's change."""
        super().__init__()
        self.register_buffer("start", start.detach().clone())
        unit = 0.2 * start.detach().std() * (1 if freedom is None else freedom)
        self.register_buffer("unit", unit, persistent=False)

    def forward(self, change: Tensor) -> Tensor:
        return self.get_buffer("start") + self.get_buffer("unit") * change

    def right_inverse(self, value: Tensor) -> Tensor:
        return torch.zeros_like(value)


def as_rgb(tone: Tensor) -> Tensor:
    tone = tone + tone.new_tensor(USUAL_SKIN)[:, None, None]
    ycc = torch.cat([torch.ones_like(tone[:, :1]), tone[:, 1:]], 1) * tone[:, :1].exp()
    return torch.einsum("rc,bchw->brhw", tone.new_tensor(np.linalg.inv(rgb_to_ycc())), ycc)


class CaaeTask(Task):
    """Trains agetool's own CAAE, the conditional adversarial autoencoder that ages skin maps."""

    MODEL, TABLES, ACCEPTS_PHOTOS = "caae", {"network": CaaeDesign, "options": CaaeOptions}, True

    @classmethod
    def check_data(cls, recipe: Recipe, data: TrainingData, statistics: DataStatistics) -> None:
        if not (data.init or "start" in recipe.options or np.isnan(statistics.ages).any()):
            check_ages(statistics.ages, CaaeDesign(**recipe.network))
        super().check_data(recipe, data, statistics)

    def __init__(self, recipe: Recipe, data: TrainingData) -> None:
        self.options, self._data = CaaeOptions(**recipe.options), data
        vgg = pretrained_file(data.folder, self.options.vgg) if self.options.vgg else None
        self.discriminator = discriminators.SkinDiscriminator(self.options.discriminator_width, vgg)
        self._parser, self._estimator = data.network("parser"), data.network("estimator")
        freedom = self._start(recipe, np.random.default_rng(recipe.seed))
        for name in Caae.TRAINED:
            offset = _Offset(getattr(self.caae, name), freedom if name.endswith("curve") else None)
            parametrize.register_parametrization(self.caae, name, offset)
        self.latent_discriminator = discriminators.latent_discriminator(len(self.caae.encoder))
        self.network = nn.ModuleList([self.caae, self.discriminator, self.latent_discriminator])
        self._peers = defaultdict(list)
        for face in self.faces:
            self._peers[_kind(face)].append(face)

    def _start(self, recipe: Recipe, rng: np.random.Generator) -> Tensor | None:
        """Load, fit or fine-tune the CAAE. Return how free gradient steps are at each knot."""
        data, start, earlier = self._data, self.options.start, None
        if start or data.init:
            path = data.file("caae") if start in (None, "built-in") else data.folder / str(start)
            editor, earlier = load_editor(path)
            if not isinstance(editor, Editor):
                raise AgetoolError(f"{path} is the paper's network. Start from agetool's own CAAE.")
            self.caae = TrainableCaae({k: torch.tensor(v) for k, v in vars(editor.caae).items()})
            layout = editor.layout
        else:
            layout = layout_for(data.packs, rng)
        self.unwrapper = Unwrapper(layout, self._parser, Labeller(self._estimator))
        self.faces = self._unwrap(self.options.faces, False, rng)
        if len(self.faces) < (MIN_FACES if data.init else 1):
            raise AgetoolError(
                f"Too few faces: {data.folder} has {len(self.faces)} that are near frontal and "
                f"without glasses. Add photos, until there are {MIN_FACES}."
            )
        self.facts = data.caae_facts(earlier)
        self.notes: list[str] = [
            f"{len(self.faces):,} faces were used: near frontal, and without glasses.",
            data.labelling_note(),
        ]
        if earlier is not None:
            whose = (
                f"the shipped weights {path.stem}" if origin_of("caae", path) else "other weights"
            )
            self.notes.append(f"It starts from {whose}, and inherits their terms.")
        else:
            if len(self.faces) < ENOUGH:
                self.notes.append(
                    f"Under {ENOUGH:,} faces give weak, blotchy ageing. --init would do better."
                )
            self.caae = fit_caae(self.faces, self.unwrapper, CaaeDesign(**recipe.network))
        if not data.init:
            return None
        design = CaaeDesign(**(recipe.network or Recipe.read("caae").network))
        self.caae, notes = adapted(self.caae, self.faces, self.unwrapper, design)
        self.notes += notes
        spans = pad(trust_in(self.faces, self.caae.knots), (1, 1), value=1.0)
        return torch.minimum(spans[..., :-1], spans[..., 1:])[..., None]

    def _unwrap(self, count: int, held_out: bool, rng: np.random.Generator) -> list[Face]:
        data, total, faces = self._data, sum(self._data.packs.values()), list[Face]()
        chosen = {
            pack: choose_rows(pack, round(count * share / total), held_out, rng)
            for pack, share in data.packs.items()
        }
        # The packs take turns, so that a budget cuts each one short alike.
        turns = [
            (n / len(rows), p, row) for p, rows in chosen.items() for n, row in enumerate(rows)
        ]
        for done, (_, pack, row) in enumerate(sorted(turns, key=itemgetter(0)), 1):
            if face := self.unwrapper.face(pack, row):
                faces.append(face)
            if not held_out:
                data.progress("Unwrapping faces", done, len(turns))
                if time.monotonic() > data.deadline and done > LEAST_UNWRAPPED:
                    break
        return faces

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Return a face, and a real older one that differs from it in little but age."""
        face = self.faces[rng.integers(len(self.faces))]
        peers = self._peers[_kind(face)]
        pair = sorted([face, peers[rng.integers(len(peers))]], key=lambda one: one.age)
        skins = [skin for one in pair if (skin := self.unwrapper.skin(one.pack, one.index))]
        return (
            np.stack([skin.tone.transpose(2, 0, 1) for skin in skins]),
            np.stack([skin.visible[None] for skin in skins]).astype(np.float32),
            np.array([one.age for one in pair], np.float32),
            pair[0].race.astype(np.float32),
            pair[0].sex.astype(np.float32),
            rng.uniform(-1, 1, len(self.caae.person_basis)).astype(np.float32),
        )

    def losses(
        self, tones: Tensor, visible: Tensor, ages: Tensor, race: Tensor, sex: Tensor, prior: Tensor
    ) -> dict[str, Tensor]:
        """The paper's equations 1 to 6, with each discriminator's own loss beside them."""
        source, target = (Condition(age.contiguous(), race, sex) for age in ages.T)
        with parametrize.cached(), torch.autocast(tones.device.type, enabled=False):
            z = self.caae.encode(tones[:, 0], visible[:, 0], source)
            before, after = self.caae.generate(z, source), self.caae.generate(z, target)
            lines = interpolate(
                self.caae.lines(z, source), tones.shape[-2:], mode="bilinear", antialias=True
            )
            lines = lines * (after.depth - before.depth)
        edit = after.tone - before.tone
        # Both show the same skin, or a hairline would give the age away.
        shown = visible.prod(1)
        aged = tones[:, 0] + edit + lines * lines.new_tensor([1, 0, 0])[:, None, None]
        fake, real = as_rgb(aged * shown), as_rgb(tones[:, 1] * shown)
        groups = discriminators.age_group(target.age)
        labels = torch.cat([one_hot(groups, discriminators.GROUPS), race, sex], 1)
        error = ((before.tone - tones[:, 0]).square() * visible[:, 0]).mean()
        return {
            "reconstruction": self.options.alpha * error,
            **discriminators.picture_losses(self.discriminator, [real], [fake], labels, groups),
            **discriminators.latent_losses(self.latent_discriminator, z, prior),
            "variation": self.options.beta * discriminators.total_variation(edit),
        }

    def _arrays(self) -> dict[str, np.ndarray]:
        return {name: to_numpy(getattr(self.caae, name)) for name in Caae.tensor_names()}

    def sample_sheet(self) -> np.ndarray:
        networks = self._parser, self._estimator, self._data.network("hair")
        ageing_model = AgeingModel(Editor(self._arrays()), *networks)
        return age_series_sheet(ageing_model, sample_faces(self._data.packs))

    @torch.no_grad()
    def evaluate(self) -> dict[str, float]:
        faces = self._unwrap(400, True, np.random.default_rng(0))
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

    def export(self, path: Path, facts: dict[str, str]) -> None:
        write_tensors(path, self._arrays(), facts)


def _kind(face: Face) -> tuple[str, int, int]:
    return face.pack.name, int(face.sex.argmax()), int(face.race.argmax())
