"""The one training loop."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import torch

from agetool.progress import Progress
from agetool.training.engine.batches import batches, workers_for
from agetool.training.engine.checkpoints import Checkpoints, TrainingState
from agetool.training.engine.distributed import ProcessGroup
from agetool.training.engine.logger import RunLogger
from agetool.training.engine.task import Task

CHECKPOINT_EVERY = 100
SHEETS = 10  # in a long run


class DivergedError(Exception):
    """The loss stopped being finite. The network is back at its last good weights."""

    def __init__(self, step: int, kept: int) -> None:
        self.step, self.kept = step, kept


def rate_share(done: float, step: float) -> float:
    """Warm up briefly, hold, then fall to nothing. Both are shares of the whole run."""
    return min((done + step) / (0.02 + step), 1.0, (1 - done) / 0.7)


def precision_for(asked: str, device: str) -> torch.dtype:
    """Sixteen bits are quicker only where the hardware has them; emulated, they are slower."""
    if asked != "auto":
        return getattr(torch, asked)
    if device == "cuda":
        generation, _ = torch.cuda.get_device_capability()
        return {7: torch.float16}.get(generation, torch.bfloat16 if generation > 7 else torch.float)
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def optimise(
    task: Task,
    checkpoints: Checkpoints,
    process_group: ProcessGroup,
    began: float,
    progress: Progress,
) -> int:
    """Train `task.network` from its last checkpoint, and return the steps taken in all.

    `began` is the monotonic time from which the recipe's minutes count.
    """
    device, recipe = process_group.device, checkpoints.recipe
    network = task.network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    precision = precision_for(recipe.precision, device) if task.mixes_precision else torch.float32
    scaler = torch.amp.GradScaler(device, enabled=precision == torch.float16)
    learner = TrainingState(network, task.optimisers(recipe.learning_rate), scaler)
    rates = [[group["lr"] for group in own.param_groups] for own in learner.optimisers]
    process_group.follow_leader(network)
    good = checkpoints.read() or learner.copied() | {"step": 0}
    learner.restore(good)
    first, logger = good["step"], RunLogger(checkpoints.path.parent, good["step"])
    # What was left of the budget after preparing, and how much of that is gone.
    allowed = good.get(
        "allowed", max(60 * recipe.minutes - (time.monotonic() - began), 6 * recipe.minutes)
    )
    started = time.monotonic() - good.get("spent", 0)
    history: dict[str, list[float]] = defaultdict(list)
    steps = range(first, recipe.steps + 1 if recipe.steps else 0)
    upcoming = batches(task, recipe, steps, process_group, workers_for(process_group))
    for step in steps:
        spent = time.monotonic() - started if step else 0
        process_group.average([used := torch.tensor([spent / allowed], device=device)])
        task.share = min(max(step / recipe.steps, used.item()), 1)
        is_due = step > first and (step % CHECKPOINT_EVERY == 0 or task.share == 1)
        # Weights are known to be good only once the next loss is seen to be finite.
        state = (
            learner.copied() | {"step": step, "allowed": allowed, "spent": spent} if is_due else {}
        )
        with torch.autocast(device, precision, enabled=precision != torch.float32):
            losses = task.losses(*next(upcoming))
        terms = torch.stack([loss.float() for loss in losses.values()])
        process_group.average([values := terms.detach().clone()])
        if not values.isfinite().all():
            learner.restore(good)
            network.cpu().eval()
            raise DivergedError(step, good["step"])
        good = state or good
        if state and process_group.leads:
            logger.add(step, {name: float(np.mean(seen)) for name, seen in history.items()})
            if step % (CHECKPOINT_EVERY * math.ceil(recipe.steps / CHECKPOINT_EVERY / SHEETS)) == 0:
                network.eval()
                logger.show(step, task.sheet())
                network.train()
            checkpoints.write(state)
            history.clear()
        if task.share == 1:
            break
        network.zero_grad()
        scaler.scale(terms.sum()).backward()
        process_group.average(
            [weight.grad for weight in network.parameters() if weight.grad is not None]
        )
        for optimiser, own_rates in zip(learner.optimisers, rates, strict=True):
            if recipe.schedule == "falling":
                for group, rate in zip(optimiser.param_groups, own_rates, strict=True):
                    group["lr"] = rate * rate_share(task.share, 1 / recipe.steps)
            scaler.step(optimiser)
        scaler.update()
        for name, value in zip(losses, values.tolist(), strict=True):
            history[name].append(value)
        total = recipe.steps if used <= step / recipe.steps else round((step + 1) / task.share)
        progress(f"Training: {_shown(history.items())}", step + 1, min(total, recipe.steps))
    learner.restore(good)
    network.cpu().eval()
    if process_group.leads:
        logger.show(good["step"], task.sheet())
    return good["step"]


def _shown(history: Iterable[tuple[str, list[float]]]) -> str:
    return ", ".join(f"{name} {np.mean(seen[-20:]):.3g}" for name, seen in list(history)[:2])
