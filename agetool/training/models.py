"""Training any of agetool's models from a recipe."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from agetool.errors import AgetoolError
from agetool.files import staged
from agetool.networks.runtime import torch_device
from agetool.progress import Progress, silent
from agetool.training.detector import DetectorTask
from agetool.training.estimator import EstimatorTask
from agetool.training.loop import Task, optimise
from agetool.training.mesh import MeshTask
from agetool.training.parser import ParserTask
from agetool.training.recipe import Recipe, built_in_recipe

TASKS: dict[str, Callable[[Recipe, Path], Task]] = {
    "detector": DetectorTask,
    "mesh": MeshTask,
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
    recipe_file: Path | None = None,
    steps: int | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> Trained:
    """Train `model` on the packs in `data`, or carry on from the checkpoint in `output`."""
    if model not in TASKS:
        raise AgetoolError(f"There is no model called {model}. Choose from {', '.join(TASKS)}.")
    device = torch_device(device)
    recipe = Recipe.read(recipe_file or built_in_recipe(model))
    recipe = replace(recipe, steps=steps or recipe.steps)
    torch.manual_seed(recipe.seed)
    progress("Preparing", 0, None)
    task = TASKS[model](recipe, data)
    optimise(task, recipe, output, device, progress)
    weights = task.export(output)
    figures = {name: round(value, 3) for name, value in task.evaluate().items()}
    with staged(output / "figures.json") as draft:
        draft.write_text(json.dumps(figures, indent=2))
    return Trained(weights, figures)
