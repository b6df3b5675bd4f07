"""Training the DSSAE, a stacked sparse autoencoder that estimates age, sex and race.

Each layer is pretrained in turn, on labelled and unlabelled faces, and then the whole is fine-tuned
on the labelled ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import compose, helper, utils
from torch import Tensor
from torch.nn.functional import one_hot

from agetool.errors import AgetoolError
from agetool.networks.dssae import Dssae, PixelFeatures
from agetool.networks.runtime import session_of
from agetool.networks.specs import ESTIMATES, ESTIMATOR, RACES, SEXES
from agetool.networks.weight_files import built_in_estimator
from agetool.training.data.dataset import TrainingData, lineage
from agetool.training.data.packs import Pack, Sampler
from agetool.training.engine.export import traced, write_onnx
from agetool.training.engine.recipe import Recipe
from agetool.training.engine.task import Task
from agetool.training.models.estimator import (
    OUTPUTS,
    age_target,
    estimator_losses,
    held_out_figures,
    labelled_loss,
    varied_crop,
)

YOUNGEST, BAND_ENDS = 16, (30, 50)  # years, of the paper's three age bands
JOINT_CLASSES = 12  # three age bands, two sexes, and Caucasian or not
CAUCASIAN = RACES.index("european-mena")
PRETRAINING = 0.5  # of the run, shared among the layers


@dataclass(frozen=True)
class DssaeDesign:
    """The `[network]` table of a DSSAE recipe."""

    layers: Sequence[int]  # the units in each hidden layer


@dataclass(frozen=True)
class DssaeOptions:
    """The `[options]` table of a DSSAE recipe."""

    class_term: Sequence[float]  # for each layer: the paper's lambda,
    sparsity: Sequence[float]  # its rho,
    sparsity_weight: float  # and its beta
    labelled: int  # faces to draw
    unlabelled: int  # more, whose labels are hidden if they have any
    unlabelled_packs: Sequence[str] = ()  # used only without labels; by default, all are both


def class_sparsity(responses: Tensor, classes: Tensor) -> Tensor:
    """Equation 7's l2,1 term: each class is pushed to use few units. -1 is no class."""
    members = one_hot(classes + 1)[:, 1:].float()
    squares = members.T @ responses.square() / members.sum(0).clamp(1)[:, None]
    return (squares + 1e-8).sqrt().sum()


def kl_divergence(wanted: float, activations: Tensor) -> Tensor:
    """Equation 5's KL term: each unit is pushed to a mean activation of `wanted`."""
    mean = activations.mean(0).clamp(1e-6, 1 - 1e-6)
    return (wanted * (wanted / mean).log() + (1 - wanted) * ((1 - wanted) / (1 - mean)).log()).sum()


def joint_classes(pack: Pack) -> np.ndarray:
    """Return each face's class among the paper's twelve, or -1 if it has none."""
    bands = np.searchsorted(BAND_ENDS, pack.ages.mean(1))
    known = (pack.ages.mean(1) >= YOUNGEST) & (pack.sexes >= 0) & (pack.races >= 0)
    return np.where(known, 4 * bands + 2 * pack.sexes + (pack.races == CAUCASIAN), -1)


def finer_classes(pack: Pack) -> np.ndarray:
    """Add a band for children, and keep the four races."""
    bands = np.searchsorted((YOUNGEST - 1, *BAND_ENDS), pack.ages.mean(1))
    known = np.isfinite(pack.ages[:, 0]) & (pack.sexes >= 0) & (pack.races >= 0)
    return np.where(known, (bands * len(SEXES) + pack.sexes) * len(RACES) + pack.races, -1)


def _features_of(estimator: Path) -> onnx.ModelProto:
    """Cut an estimator off before its head."""
    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(estimator.read_bytes()))
    pools = [node for node in model.graph.node if node.op_type == "ReduceMean"]
    if len(pools) != 1:
        raise AgetoolError(f"{estimator} has no features to lend. Use one from `train estimator`.")
    return utils.Extractor(model).extract_model(["input"], [pools[0].output[0]])


class DssaeTask(Task):
    """Trains the DSSAE on an estimator's features; with `method = "paper"`, on pixels."""

    MODEL, TABLES, ACCEPTS_PHOTOS = (
        "estimator",
        {"network": DssaeDesign, "options": DssaeOptions},
        True,
    )
    mixes_precision = False

    def __init__(self, recipe: Recipe, data: TrainingData) -> None:
        self.options = options = DssaeOptions(**recipe.options)
        self._is_paper, layers = recipe.method == "paper", DssaeDesign(**recipe.network).layers
        if not len(layers) == len(options.class_term) == len(options.sparsity):
            raise ValueError("class_term and sparsity need a number for each layer")
        if self._is_paper:
            example = torch.zeros(1, ESTIMATOR.pixels, ESTIMATOR.pixels, 3, dtype=torch.uint8)
            self._extractor = traced(PixelFeatures(), example, ["pixels"])
        else:
            estimator = data.weights.files.get("estimator") or built_in_estimator("dssae")
            self.facts, self._extractor = {"features": lineage(estimator)}, _features_of(estimator)
        self._session = session_of(self._extractor.SerializeToString(), "cpu")
        self.packs = {p: n for p, n in data.packs.items() if p.name not in options.unlabelled_packs}
        self._examples = self._draw_examples(data, np.random.default_rng(recipe.seed))
        inputs, classes, ages, sexes, races = map(torch.from_numpy, self._examples)
        class_estimates = torch.zeros(0, sum(ESTIMATES))
        if self._is_paper:
            parts = ages, one_hot(sexes.clamp(0), len(SEXES)), one_hot(races.clamp(0), len(RACES))
            members = one_hot(classes + 1, JOINT_CLASSES + 1)[:, 1:].float()
            class_estimates = members.T @ torch.cat(parts, 1) / members.sum(0).clamp(1)[:, None]
        self.network: Dssae = Dssae(inputs, class_estimates, layers)

    def _inputs(self, crops: np.ndarray) -> np.ndarray:
        return self._session.run(None, {"input": crops})[0]

    def _draw_examples(self, data: TrainingData, rng: np.random.Generator) -> list[np.ndarray]:
        """Extract each face's features once, as the extractor is fixed. Labelled faces lead."""
        options, rows = self.options, []
        classes = {p: (joint_classes if self._is_paper else finer_classes)(p) for p in data.packs}
        weights = {
            p: p.has_mesh & (classes[p] >= 0) if self._is_paper else p.age_balance()
            for p in self.packs
        }
        unlabelled = {p: n for p, n in data.packs.items() if p not in self.packs} or data.packs
        drawn = Sampler(self.packs, weights).draw_systematic(rng, options.labelled)
        drawn += Sampler(unlabelled, {p: p.has_mesh for p in unlabelled}).draw_systematic(
            rng, options.unlabelled
        )
        for number, (pack, row) in enumerate(drawn):
            is_labelled = number < options.labelled
            crop = pack.crop(row, ESTIMATOR) if self._is_paper else varied_crop(pack, row, rng, 0.5)
            labels = (
                classes[pack][row],
                age_target(*pack.ages[row]),
                pack.sexes[row],
                pack.races[row],
            )
            blank = np.int64(-1), np.zeros_like(labels[1]), np.int64(-1), np.int64(-1)
            rows.append((self._inputs(crop[None])[0], *(labels if is_labelled else blank)))
            data.progress("Reading faces", number + 1, len(drawn))
        return [np.stack(column) for column in zip(*rows, strict=True)]

    def optimisers(self, rate: float) -> list[torch.optim.Optimizer]:
        return [torch.optim.Adam(self.network.parameters(), rate)]

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        count = (
            len(self._examples[0]) if self.fraction_done < PRETRAINING else self.options.labelled
        )
        row = rng.integers(count)
        return tuple(column[row] for column in self._examples)

    def losses(self, inputs: Tensor, classes: Tensor, *labels: Tensor) -> dict[str, Tensor]:
        network, options = self.network, self.options
        if self.fraction_done >= PRETRAINING:
            if self._is_paper:
                return {"class": labelled_loss(network.logits(inputs).log_softmax(1), classes)}
            return estimator_losses(network(inputs), *labels)
        layer, below = (
            int(self.fraction_done / PRETRAINING * len(network.encoders)),
            network.scaled(inputs),
        )
        for encoder in network.encoders[:layer]:
            below = encoder(below - 0.5).sigmoid().detach()
        responses = network.encoders[layer](below - 0.5)
        hidden = responses.sigmoid()
        terms = {
            "reconstruction": (network.decoders[layer](hidden - 0.5) + 0.5 - below)
            .square()
            .sum(1)
            .mean(),
            "class-wise": options.class_term[layer] * class_sparsity(responses, classes),
            "KL": options.sparsity_weight * kl_divergence(options.sparsity[layer], hidden),
        }
        return {f"{name} {layer + 1}": term for name, term in terms.items()}

    @torch.no_grad()
    def evaluate(self) -> dict[str, float]:
        def inputs(crops: np.ndarray) -> Tensor:
            return torch.from_numpy(self._inputs(crops))

        if not self._is_paper:
            return held_out_figures(
                self.packs, lambda crops: [part.numpy() for part in self.network(inputs(crops))]
            )
        figures: dict[str, float] = {}
        for pack in self.packs:
            truth = joint_classes(pack)
            if len(rows := pack.held_out_rows(truth >= 0)):
                seen = inputs(np.stack([pack.crop(row, ESTIMATOR) for row in rows]))
                probabilities, truth = self.network.logits(seen).softmax(1).numpy(), truth[rows]
                parts, years = (
                    probabilities.reshape(-1, 3, 2, 2),
                    self.network(seen)[0].exp().numpy(),
                )
                right = {
                    "joint class": probabilities.argmax(1) == truth,
                    "age band": parts.sum((2, 3)).argmax(1) == truth // 4,
                    "sex": parts.sum((1, 3)).argmax(1) == truth // 2 % 2,
                    "two-way race": parts.sum((1, 2)).argmax(1) == truth % 2,
                }
                figures |= {
                    f"{pack.name}: {k} right, %": 100 * float(v.mean()) for k, v in right.items()
                }
                errors = years @ np.arange(years.shape[1]) - pack.ages[rows].mean(1)
                figures[f"{pack.name}: age error, years"] = float(np.abs(errors).mean())
        return figures

    def export(self, path: Path, facts: dict[str, str]) -> None:
        head = traced(self.network, torch.from_numpy(self._examples[0][:1]), OUTPUTS)
        head = compose.add_prefix(head, "dssae/", rename_outputs=False)
        head.ir_version = self._extractor.ir_version
        joint = [(self._extractor.graph.output[0].name, "dssae/input")]
        whole = compose.merge_graphs(self._extractor.graph, head.graph, joint)
        versions = {"ir_version": head.ir_version, "opset_imports": head.opset_import}
        write_onnx(helper.make_model(whole, **versions), path, facts)
