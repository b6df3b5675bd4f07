"""Training any of agetool's models from a recipe."""

import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from agetool.errors import AgetoolError, with_limits_explained
from agetool.files import atomic_write, locked
from agetool.networks.devices import gpu_for
from agetool.networks.runtime import check_memory
from agetool.networks.weight_files import FILES, Weights
from agetool.progress import Progress, silent
from agetool.training import cards
from agetool.training.data.dataset import TrainingData
from agetool.training.data.sources import DataSource
from agetool.training.engine.checkpoints import Checkpoints
from agetool.training.engine.distributed import ProcessGroup, join_process_group
from agetool.training.engine.loop import DivergedError, optimise
from agetool.training.engine.recipe import Recipe
from agetool.training.engine.task import Task
from agetool.training.engine.warm_start import start_from
from agetool.training.models.caae.paper import PaperTask
from agetool.training.models.caae.task import CaaeTask
from agetool.training.models.detector import DetectorTask
from agetool.training.models.dssae import DssaeTask
from agetool.training.models.embedding import EmbeddingTask
from agetool.training.models.estimator import EstimatorTask
from agetool.training.models.hair.task import HairTask
from agetool.training.models.matcher import MatcherTask
from agetool.training.models.mesh import MeshTask
from agetool.training.models.orientation import OrientationTask
from agetool.training.models.parser import ParserTask

# The shares of a recipe's minutes after which no more faces are unwrapped. The rest is left for
# gradient steps, or for the closed-form fit of a recipe that has none.
PREPARING, PREPARING_WITHOUT_STEPS = 0.3, 0.7
TASKS: dict[str, type[Task]] = {
    "caae": CaaeTask,
    "detector": DetectorTask,
    "dssae": DssaeTask,
    "embedding": EmbeddingTask,
    "estimator": EstimatorTask,
    "hair": HairTask,
    "matcher": MatcherTask,
    "mesh": MeshTask,
    "orientation": OrientationTask,
    "parser": ParserTask,
}
STARTED_FROM_ONNX = DetectorTask, MeshTask, ParserTask  # by `--init`


@dataclass(frozen=True)
class Trained:
    """What `train` returns."""

    weights: Path | None  # none from a dry run, or from any but torchrun's first process
    figures: dict[str, float]  # measured on held-out pictures


@with_limits_explained
def train(
    model: str,
    data: str | Path,
    output: str | Path,
    recipe: str | Path | None = None,
    *,
    settings: Sequence[str] = (),
    steps: int | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    init: bool = False,
    weights: str | Path | None = None,
    labels: str | Path | None = None,
    people: bool = False,
    dry_run: bool = False,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress = silent,
    say: Callable[[str], None] = lambda text: None,
) -> Trained:
    """Train `model` on photos or packs, or carry on from the checkpoint in `output`.

    `say` is given what was found in the data, before training starts.
    """
    if model not in TASKS:
        raise AgetoolError(f"There is no model called {model}. Choose from {', '.join(TASKS)}.")
    device, output, name = gpu_for(device) or "cpu", Path(output), recipe or model
    resolved = Recipe.read(name, settings, model).changed(steps=steps, minutes=minutes, seed=seed)
    task_class = PaperTask if (model, resolved.method) == ("caae", "paper") else TASKS[model]
    if init and task_class not in (CaaeTask, *STARTED_FROM_ONNX):
        raise AgetoolError(
            "--init fine-tunes only agetool's own CAAE, the detector, the mesh and the parser. "
            "Leave it out."
        )
    if os.path.lexists(path := output / FILES[task_class.MODEL]) and not overwrite:
        raise AgetoolError(f"{path} exists. Choose another folder, or pass --overwrite.")
    with _recipe_errors(name, model):
        task_class.check_recipe(resolved)
    is_matcher = model == "matcher"
    source = DataSource(
        Path(data), Path(labels) if labels else None, people or is_matcher, not is_matcher
    )
    with join_process_group(device) as process_group, ExitStack() as stack:
        if process_group.size > resolved.batch_size // 2:
            raise AgetoolError(
                f"{process_group.size} processes need a batch_size of "
                f"{2 * process_group.size} or more."
            )
        if not process_group.is_leader:
            process_group.wait()  # until the leader has filled the cache of faces
        packs, statistics = source.read(
            resolved.packs, task_class.ACCEPTS_PHOTOS, weights, output, progress
        )
        if process_group.is_leader:
            process_group.wait()
            say(statistics.text())
        resolved = replace(resolved, packs={pack.name: n for pack, n in packs.items()})
        began, share = time.monotonic(), PREPARING if resolved.steps else PREPARING_WITHOUT_STEPS
        deadline = began + 60 * resolved.minutes * share
        training_data = TrainingData(
            packs, source.folder, Weights.of(weights), init, deadline, progress
        )
        with _recipe_errors(name, model):
            task_class.check_data(resolved, training_data, statistics)
        if dry_run:
            say(f"The recipe, with which nothing was trained:\n\n{resolved.text()}")
            return Trained(None, {})
        if process_group.is_leader:
            stack.enter_context(locked(output / ".lock", output))
            with atomic_write(output / "data.json") as draft:
                draft.write_text(json.dumps(statistics.as_json(), indent=2))
        checkpoints = Checkpoints(
            output / "checkpoint.pt", resolved, training_data.digest(resolved), overwrite
        )
        if state := checkpoints.read():  # another run's is refused before the long work
            say(f"Carrying on from step {state['step']:,}.")
        torch.manual_seed(resolved.seed)
        progress("Preparing", 0, None)
        with _recipe_errors(name, model):
            task = task_class(resolved, training_data)
            if init and task_class in STARTED_FROM_ONNX:
                start_from(task, training_data.file(model))
        progress("Preparing", 1, 1)
        for note in task.notes:
            say(note)
        card = cards.ModelCard(model, resolved, statistics, task.notes)
        return _run(task, card, checkpoints, path, process_group, began, progress)


def _run(
    task: Task,
    card: cards.ModelCard,
    checkpoints: Checkpoints,
    path: Path,
    process_group: ProcessGroup,
    began: float,
    progress: Progress,
) -> Trained:
    try:
        steps = optimise(task, checkpoints, process_group, began, progress)
    except DivergedError as error:
        kept = path.parent / "last-good" / path.name
        if process_group.is_leader:
            cards.publish(task, card.text(error.kept, {}), kept)
        raise AgetoolError(
            f"The loss stopped being finite at step {error.step}. {kept} has the weights of step "
            f"{error.kept}. Lower the recipe's learning_rate."
        ) from error
    if not process_group.is_leader:
        return Trained(None, {})
    figures = {name: round(value, 3) for name, value in task.evaluate().items()}
    with atomic_write(path.parent / "figures.json") as draft:
        draft.write_text(json.dumps(figures, indent=2))
    cards.publish(task, card.text(steps, figures), path)
    return Trained(path, figures)


@contextmanager
def _recipe_errors(recipe: str | Path, model: str) -> Iterator[None]:
    """Report an error from building a task as a fault of the recipe, unless memory ran out."""
    try:
        yield
    except (TypeError, LookupError, ValueError, RuntimeError) as error:
        check_memory(error)
        raise AgetoolError(
            f"The recipe {recipe} does not suit the {model} or this data ({error}). "
            "Compare it with the built-in one, which --dry-run prints."
        ) from error
