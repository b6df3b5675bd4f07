"""Training the CAAE adversarially, from nothing or from trained weights."""

import json
import time
from copy import deepcopy
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from agetool.ageing.caae_edit import CaaeEditor
from agetool.ageing.layout import Layout
from agetool.ageing.model import AgeingModel
from agetool.errors import AgetoolError
from agetool.install.pretrained import pretrained_file
from agetool.networks.caae import Caae
from agetool.networks.caae_file import Facts, read_tensors
from agetool.networks.caae_runtime import TorchCaae
from agetool.networks.weight_files import origin_of
from agetool.training.data.dataset import TrainingData
from agetool.training.data.statistics import DataStatistics
from agetool.training.engine.recipe import Recipe
from agetool.training.engine.task import MIN_FACES, Task
from agetool.training.models.caae.cohorts import fit_cohorts
from agetool.training.models.caae.critic import Features
from agetool.training.models.caae.export import write_caae
from agetool.training.models.caae.faces import Face, choose_rows, unwrapped
from agetool.training.models.caae.flatten import layout_for
from agetool.training.models.caae.objective import LossWeights, Objective
from agetool.training.models.caae.pairs import LEAST_GAP, Pairs, example_of
from agetool.training.models.caae.twins import reconstruction_errors, twins_of
from agetool.training.sample_sheets import age_series_sheet, fine_tuning_sheet, sample_faces

ENOUGH = 1000  # faces, to train from nothing
LEAST_UNWRAPPED = 500  # faces, whatever the budget
OLD, LEAST_OF_EACH = 55, 8  # training from nothing needs so many faces on each side of that age
CRITIC_RATE = 2.5  # times the generator's learning rate
AVERAGED_SHARE, MAX_AVERAGED = 0.1, 500  # the weights are averaged over so much of a run, or steps
MOST_EVALUATED = 40  # faces


@dataclass(frozen=True)
class CaaeOptions:
    """The `[options]` table of a CAAE recipe."""

    faces: int = 16_000  # how many to unwrap
    vgg: str = ""  # these two name pretrained networks for the discriminator
    dinov2: str = ""
    shrink: int = 1  # the side of the pictures that it judges is divided by this
    discriminator_width: int = 128
    losses: dict[str, float] = field(default_factory=dict)  # the fields of `LossWeights`


class CaaeTask(Task):
    """Trains agetool's own CAAE. The weights that it writes are a moving average of the network's."""

    MODEL, TABLES, ACCEPTS_PHOTOS = "caae", {"network": Caae, "options": CaaeOptions}, True

    @classmethod
    def check_data(cls, recipe: Recipe, data: TrainingData, statistics: DataStatistics) -> None:
        super().check_data(recipe, data, statistics)
        if data.init and not recipe.steps:
            raise AgetoolError("--init with no steps would change nothing. Give --steps.")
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
        caae, self._layout, earlier = (
            _trained(data.file("caae"))
            if data.init
            else (Caae(**recipe.network), layout_for(data.packs, rng), None)
        )
        faces = self._unwrap(options.faces, False, rng)
        if len(faces) < MIN_FACES:
            raise AgetoolError(
                f"Too few faces: {data.folder} has {len(faces)} that are near frontal and not "
                f"covered. Add photos, until there are {MIN_FACES}."
            )
        self.facts, self.notes = data.caae_facts(earlier), self._notes(len(faces))
        self._start = deepcopy(caae) if data.init else None
        if data.init:
            faces += twins_of(faces, self._editor(deepcopy(caae)), rng)
        else:
            _check_ages(np.array([face.age for face in faces]))
            fit_cohorts(caae, faces)
        self._pairs = Pairs(faces, {pack.name: share for pack, share in data.packs.items()})
        self._objective = Objective(
            caae, self._layout, features, options.discriminator_width, LossWeights(**options.losses)
        )
        self._average = deepcopy(caae).requires_grad_(False)
        self._averaged = min(max(AVERAGED_SHARE * recipe.steps, 1), MAX_AVERAGED)
        self.network = nn.ModuleDict({"objective": self._objective, "average": self._average})

    def _notes(self, count: int) -> list[str]:
        data = self._data
        notes = [f"{count:,} near-frontal faces were used.", data.labelling_note()]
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
        generator = list(self._objective.caae.parameters())
        critics = [p for n, p in self._objective.named_parameters() if not n.startswith("caae.")]
        groups = [{"params": generator}, {"params": critics, "lr": CRITIC_RATE * rate}]
        return [torch.optim.Adam(groups, rate, betas=(0.0, 0.99))]

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        return example_of(self._pairs.draw(rng), rng)

    def losses(self, *batch: Tensor) -> dict[str, Tensor]:
        return self._objective(*batch)

    @torch.no_grad()
    def after_step(self) -> None:
        pairs = zip(self._average.parameters(), self._objective.caae.parameters(), strict=True)
        for average, current in pairs:
            average.lerp_(current, 1 / self._averaged)

    def _editor(self, caae: Caae) -> CaaeEditor:
        return CaaeEditor(TorchCaae(caae), self._layout)

    def _ageing_model(self, caae: Caae) -> AgeingModel:
        return AgeingModel(
            self._editor(caae), self._parser, self._estimator, self._data.network("hair")
        )

    def sample_sheet(self) -> np.ndarray:
        model, faces = self._ageing_model(self._average), sample_faces(self._data.packs)
        if self._start is None:
            return age_series_sheet(model, faces)
        return fine_tuning_sheet(
            self._ageing_model(self._start.to(self._average.knots.device)), model, faces
        )

    def evaluate(self) -> dict[str, float]:
        faces = self._unwrap(MOST_EVALUATED, True, np.random.default_rng(0))
        return reconstruction_errors(faces, self._editor(self._average)) if faces else {}

    def export(self, path: Path, facts: dict[str, str]) -> None:
        write_caae(self._average, self._layout, path, facts)


def _trained(path: Path) -> tuple[Caae, Layout, Facts]:
    arrays, facts = read_tensors(path)
    if "network" not in facts:
        raise AgetoolError(
            f"{path} is the paper's network or of version 1, which --init cannot train. Start from "
            "the built-in weights, or leave out --init."
        )
    layout = Layout(arrays["layout_points"], arrays["layout_triangles"])
    return Caae.of(arrays, json.loads(facts["network"])), layout, facts


def _check_ages(ages: np.ndarray) -> None:
    old = int((ages >= OLD).sum())
    if min(old, len(ages) - old) < LEAST_OF_EACH or np.ptp(ages) < LEAST_GAP:
        raise AgetoolError(
            f"Too few faces: {len(ages)} are usable, and {old} of them are {OLD} or over. Training "
            f"from nothing needs {LEAST_OF_EACH} of that age and {LEAST_OF_EACH} much younger, near "
            "frontal. Add photos, or fine-tune with --init."
        )
