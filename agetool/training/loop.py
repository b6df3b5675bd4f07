"""The training loop. A model brings its batches, its losses and its figures as a `Task`."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from agetool.errors import AgetoolError
from agetool.files import staged
from agetool.progress import Progress
from agetool.training.optimiser import optimisers_for
from agetool.training.recipe import Recipe

CHECKPOINT_VERSION = 1
CHECKPOINT_EVERY = 200


class Task(Protocol):
    @property
    def network(self) -> nn.Module: ...

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Return one training example."""

    @property
    def losses(self) -> Callable[..., dict[str, Tensor]]:
        """Takes a batch of each of `sample`'s arrays, and returns the terms to add up."""

    def evaluate(self) -> dict[str, float]:
        """Measure the network, which is on the CPU, on held-out pictures."""

    def export(self, folder: Path) -> Path:
        """Write the weights as agetool loads them."""


def stacked(samples: Sequence[tuple[np.ndarray, ...]]) -> list[Tensor]:
    return [torch.from_numpy(np.stack(column)) for column in zip(*samples, strict=True)]


def rate_share(step: int, steps: int) -> float:
    """Warm up briefly, hold, then fall to nothing."""
    return min((step + 1) / (0.02 * steps + 1), 1.0, (1 - step / steps) / 0.7)


def optimise(task: Task, recipe: Recipe, folder: Path, device: str, progress: Progress) -> None:
    """Train `task.network`, carrying on from the checkpoint in `folder` if there is one."""
    network = task.network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimisers = optimisers_for(network, recipe.learning_rate)
    rates = [optimiser.param_groups[0]["lr"] for optimiser in optimisers]
    checkpoint = folder / "checkpoint.pt"
    start = _resume(checkpoint, recipe, network, optimisers) if checkpoint.exists() else 0
    history = defaultdict(list)
    for step in range(start, recipe.steps):
        # Each step has its own seed, so a resumed run sees the batches of an unbroken one.
        rng = np.random.default_rng([recipe.seed, step])
        torch.manual_seed(int(rng.integers(2**31)))
        batch = stacked([task.sample(rng) for _ in range(recipe.batch_size)])
        losses = task.losses(*(column.to(device) for column in batch))
        total = torch.stack(list(losses.values())).sum()
        if not total.isfinite():
            raise AgetoolError(
                f"The loss stopped being finite at step {step}. Lower the recipe's learning_rate."
            )
        network.zero_grad()
        total.backward()
        for optimiser, rate in zip(optimisers, rates, strict=True):
            optimiser.param_groups[0]["lr"] = rate * rate_share(step, recipe.steps)
            optimiser.step()
        for name, loss in losses.items():
            history[name].append(loss.item())
        done = step + 1
        if done % CHECKPOINT_EVERY == 0 or done == recipe.steps:
            _save(checkpoint, recipe, done, network, optimisers)
            means = {name: round(float(np.mean(values)), 5) for name, values in history.items()}
            with (folder / "losses.jsonl").open("a") as log:
                print(json.dumps({"step": done, **means}), file=log)
            history.clear()
        progress("Training", done, recipe.steps)
    network.cpu().eval()


def _save(
    path: Path,
    recipe: Recipe,
    step: int,
    network: nn.Module,
    optimisers: list[torch.optim.Optimizer],
) -> None:
    state = {
        "version": CHECKPOINT_VERSION,
        "recipe": asdict(recipe),
        "step": step,
        "network": network.state_dict(),
        "optimisers": [optimiser.state_dict() for optimiser in optimisers],
    }
    with staged(path) as draft:
        torch.save(state, draft)


def _resume(
    path: Path, recipe: Recipe, network: nn.Module, optimisers: list[torch.optim.Optimizer]
) -> int:
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        same = state["version"] == CHECKPOINT_VERSION and state["recipe"] == asdict(recipe)
    except Exception as error:  # torch documents no narrower type for a damaged file
        raise AgetoolError(f"{path} is damaged. Delete it to train from the start.") from error
    if not same:
        raise AgetoolError(f"{path} belongs to another recipe. Choose another output folder.")
    network.load_state_dict(state["network"])
    for optimiser, saved in zip(optimisers, state["optimisers"], strict=True):
        optimiser.load_state_dict(saved)
    return state["step"]
