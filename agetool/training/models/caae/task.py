"""Training the CAAE adversarially, from nothing or from trained weights."""

import json
import time
from collections import defaultdict
from copy import deepcopy
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from agetool.ageing.caae_edit import CaaeEditor
from agetool.ageing.model import AgeingModel
from agetool.ageing.relief import Donors
from agetool.errors import AgetoolError
from agetool.install.pretrained import pretrained_file
from agetool.networks.caae import Caae
from agetool.networks.caae_file import Facts, read_tensors
from agetool.networks.caae_runtime import TorchCaae
from agetool.networks.weight_files import origin_of
from agetool.training.data.dataset import TrainingData
from agetool.training.data.statistics import DataStatistics
from agetool.training.engine.recipe import Recipe
from agetool.training.engine.task import MIN_FACES, Task, stacked
from agetool.training.models.caae.cohorts import fit_cohorts
from agetool.training.models.caae.critic import Features
from agetool.training.models.caae.donors import YOUNGEST, collect_donors
from agetool.training.models.caae.export import write_caae
from agetool.training.models.caae.faces import Face, choose_rows, unwrapped
from agetool.training.models.caae.flatten import layout_for
from agetool.training.models.caae.objective import LossWeights, Objective
from agetool.training.models.caae.pairs import LEAST_GAP, Pairs, example_of
from agetool.training.models.caae.twins import reconstruction_errors, twins_of
from agetool.training.sample_sheets import age_series_sheet, fine_tuning_sheet, sample_faces

ENOUGH = 1000  # faces, to train from nothing
LEAST_UNWRAPPED = 500  # faces, whatever the budget
LEAST_OF_EACH = 8  # training from nothing needs so many faces that may be donors, and younger ones
# Times the generator's learning rate. A faster encoder's codes drift more than they differ.
CRITIC_RATE, ENCODER_RATE = 2, 0.03
AVERAGED_SHARE, MAX_AVERAGED = 0.1, 500  # the weights are averaged over so much of a run, or steps
MOST_EVALUATED = 40  # faces


@dataclass(frozen=True)
class CaaeOptions:
    """The `[options]` table of a CAAE recipe."""

    faces: int = 16_000  # how many to unwrap
    vgg: str = ""  # these two name pretrained networks for the discriminator
    dinov2: str = ""
    shrink: int = 1  # the side of the whole faces that it judges is divided by this
    vgg_share: float = 1  # of VGG's channels
    donors: int = 32
    donor_pack: str = ""  # the only pack that lends its lines, if the data has it
    discriminator_width: int = 128
    losses: dict[str, float] = field(default_factory=dict)  # the fields of `LossWeights`


class CaaeTask(Task):
    """Trains agetool's own CAAE. It writes a moving average of the network's weights."""

    MODEL, TABLES, ACCEPTS_PHOTOS = "caae", {"network": Caae, "options": CaaeOptions}, True

    @classmethod
    def check_data(cls, recipe: Recipe, data: TrainingData, statistics: DataStatistics) -> None:
        super().check_data(recipe, data, statistics)
        if not (data.init or np.isnan(statistics.ages).any()):
            _check_ages(statistics.ages)

    def __init__(self, recipe: Recipe, data: TrainingData) -> None:
        self._options = options = CaaeOptions(**recipe.options)
        self._data, rng = data, np.random.default_rng(recipe.seed)
        vgg, dinov2 = (
            pretrained_file(data.folder, name) if name and recipe.steps else None
            for name in (options.vgg, options.dinov2)
        )
        features = Features(vgg, dinov2, options.shrink)
        self._parser, self._estimator = data.network("parser"), data.network("estimator")
        caae, donors, earlier = (
            _trained(data.file("caae")) if data.init else (Caae(**recipe.network), None, None)
        )
        self._layout = donors.layout if donors else layout_for(data.packs, rng)
        faces = self._unwrap(options.faces, False, rng)
        if len(faces) < MIN_FACES:
            raise AgetoolError(
                f"Too few faces: {data.folder} has {len(faces)} that are near frontal and not "
                f"covered. Add photos, until there are {MIN_FACES}."
            )
        if not donors:
            _check_ages(np.array([face.age for face in faces]))
            fit_cohorts(caae, faces)
        lending = [face for face in faces if face.source == options.donor_pack] or faces
        self._donors = collect_donors(lending, options.donors, self._layout, donors)
        if self._donors is donors and not recipe.steps:
            raise AgetoolError(
                f"This run would learn nothing: it has no steps, and no face in {data.folder} is "
                f"{YOUNGEST} or over to lend its lines. Give --steps."
            )
        self.facts = data.caae_facts(earlier)
        self.notes = self._notes(len(faces), self._donors is not donors)
        self._start = CaaeEditor(TorchCaae(deepcopy(caae)), donors) if donors else None
        if self._start:
            faces += twins_of(faces, self._start, rng)
        self._pairs = Pairs(faces, {pack.name: share for pack, share in data.packs.items()})
        if vgg:
            features.narrow(options.vgg_share, stacked([self.sample(rng) for _ in range(4)])[0])
        self._objective = Objective(
            caae, self._layout, features, options.discriminator_width, LossWeights(**options.losses)
        )
        self._average = deepcopy(caae).requires_grad_(False)
        self._averaged = min(max(AVERAGED_SHARE * recipe.steps, 1), MAX_AVERAGED)
        self.network = nn.ModuleDict({"objective": self._objective, "average": self._average})

    def _notes(self, count: int, has_new_donors: bool) -> list[str]:
        data = self._data
        notes = [f"{count:,} near-frontal faces were used.", data.labelling_note()]
        if has_new_donors:
            notes.append(
                f"The weights hold the skin's lines of up to {self._options.donors} of them."
            )
        if data.init:
            path = data.file("caae")
            whose = (
                f"the shipped weights {path.stem}" if origin_of("caae", path) else "other weights"
            )
            notes.append(f"It starts from {whose}, and inherits their terms.")
        elif count < ENOUGH:
            notes.append(
                f"Under {ENOUGH:,} faces give weak, blotchy ageing. --init would do better."
            )
        return notes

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
            if face := unwrapped(pack, row, self._layout, self._parser, self._estimator):
                faces.append(face)
            if not held_out:
                data.progress("Unwrapping faces", done, len(turns))
                if time.monotonic() > data.deadline and done > LEAST_UNWRAPPED:
                    break
        return faces

    def prepare_for_workers(self) -> bool:
        return True

    def optimisers(self, rate: float) -> list[torch.optim.Optimizer]:
        rates = {
            "caae.encoder": ENCODER_RATE,
            "caae.code": ENCODER_RATE,
            "caae": 1,
            "": CRITIC_RATE,
        }
        parameters = defaultdict[float, list](list)
        for name, parameter in self._objective.named_parameters():
            parameters[next(r for start, r in rates.items() if name.startswith(start))] += [
                parameter
            ]
        groups = [{"params": own, "lr": share * rate} for share, own in parameters.items()]
        return [torch.optim.Adam(groups, rate, betas=(0.5, 0.99))]

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        return example_of(self._pairs.draw(rng), self._donors, rng)

    def losses(self, *batch: Tensor) -> dict[str, Tensor]:
        return self._objective(*batch)

    @torch.no_grad()
    def after_step(self) -> None:
        states = (caae.state_dict().values() for caae in (self._average, self._objective.caae))
        for average, current in zip(*states, strict=True):
            average.lerp_(current, 1 / self._averaged)

    @property
    def _editor(self) -> CaaeEditor:
        return CaaeEditor(TorchCaae(self._average), self._donors)

    def sample_sheet(self) -> np.ndarray:
        networks = self._parser, self._estimator, self._data.network("hair")
        model, faces = AgeingModel(self._editor, *networks), sample_faces(self._data.packs)
        if self._start:
            return fine_tuning_sheet(AgeingModel(self._start, *networks), model, faces)
        return age_series_sheet(model, faces)

    def evaluate(self) -> dict[str, float]:
        faces = self._unwrap(MOST_EVALUATED, True, np.random.default_rng(0))
        return reconstruction_errors(faces, self._editor) if faces else {}

    def export(self, path: Path, facts: dict[str, str]) -> None:
        write_caae(self._average, self._donors, path, facts)


def _trained(path: Path) -> tuple[Caae, Donors, Facts]:
    arrays, facts = read_tensors(path)
    if "network" not in facts:
        raise AgetoolError(
            f"{path} is the paper's network or of version 1, which --init cannot train. Start from "
            "the built-in weights, or leave out --init."
        )
    return Caae.of(arrays, json.loads(facts["network"])), Donors.of(arrays), facts


def _check_ages(ages: np.ndarray) -> None:
    old = int((ages >= YOUNGEST).sum())
    if min(old, len(ages) - old) < LEAST_OF_EACH or np.ptp(ages) < LEAST_GAP:
        raise AgetoolError(
            f"Too few faces: {len(ages)} are usable, and {old} of them are {YOUNGEST} or over. "
            f"Training from nothing needs {LEAST_OF_EACH} of that age and {LEAST_OF_EACH} much "
            "younger, near frontal. Add photos, or fine-tune with --init."
        )
