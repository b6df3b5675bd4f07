"""Training any of agetool's models from a recipe."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from agetool.errors import AgetoolError
from agetool.files import staged
from agetool.networks.runtime import torch_device
from agetool.networks.store import FILES
from agetool.progress import Progress, silent
from agetool.training.caae.task import CaaeTask
from agetool.training.detector import DetectorTask
from agetool.training.embedding import EmbeddingTask
from agetool.training.estimator import EstimatorTask
from agetool.training.loop import Task, optimise
from agetool.training.matcher import MatcherTask
from agetool.training.mesh import MeshTask
from agetool.training.parser import ParserTask
from agetool.training.recipe import Recipe

TASKS: dict[str, Callable[[Recipe, Path], Task]] = {
    "caae": CaaeTask,
    "detector": DetectorTask,
    "mesh": MeshTask,
    "embedding": EmbeddingTask,
    "matcher": MatcherTask,
    "estimator": EstimatorTask,
    "parser": ParserTask,
}


@dataclass(frozen=True)
class Trained:
    weights: Path
    figures: dict[str, float]  # measured on held-out pictures


def train(
    model: str,
    data: Path,
    output: Path,
    recipe_name: str | Path | None = None,
    steps: int | None = None,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress = silent,
) -> Trained:
    """Train `model` on the packs in `data`, or carry on from the checkpoint in `output`."""
    if model not in TASKS:
        raise AgetoolError(f"There is no model called {model}. Choose from {', '.join(TASKS)}.")
    device = torch_device(device)
    recipe = Recipe.read(recipe_name or model)
    recipe = replace(recipe, steps=steps or recipe.steps)
    if os.path.lexists(weights := output / FILES[model]) and not overwrite:
        raise AgetoolError(f"{weights} exists. Choose another folder, or pass --overwrite.")
    torch.manual_seed(recipe.seed)
    progress("Preparing", 0, None)
    try:
        task = TASKS[model](recipe, data)
    except (TypeError, KeyError) as error:
        raise AgetoolError(
            f"The recipe {recipe_name or model} does not suit the {model} ({error}). "
            "Compare it with the built-in one."
        ) from error
    optimise(task, recipe, output, device, progress)
    task.export(output)
    figures = {name: round(value, 3) for name, value in task.evaluate().items()}
    with staged(output / "figures.json") as draft:
        draft.write_text(json.dumps(figures, indent=2))
    return Trained(weights, figures)
