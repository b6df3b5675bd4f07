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
from agetool.training.engine.schedule import rate_factor
from agetool.training.engine.task import Task

CHECKPOINT_EVERY = 100  # steps
SAMPLE_SHEETS = 10  # in a long run
LEAST_SECONDS_A_MINUTE = 6  # of the time budget, that steps get however long preparing took
SHOWN_STEPS = 20  # over which the progress line averages each loss


class DivergedError(Exception):
    """The loss stopped being finite. The network is back at its last good weights."""

    def __init__(self, step: int, kept: int) -> None:
        self.step, self.kept = step, kept


def precision_for(asked: str, device: str) -> torch.dtype:
    """Resolve a recipe's precision. `auto` avoids 16 bits where they are emulated, and so slow."""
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
    training = TrainingState(network, task.optimisers(recipe.learning_rate), scaler)
    rates = [[group["lr"] for group in own.param_groups] for own in training.optimisers]
    loss_function = process_group.parallel(network, task.losses)
    last_good = checkpoints.read() or training.snapshot() | {"step": 0}
    training.restore(last_good)
    first, logger = last_good["step"], RunLogger(checkpoints.path.parent, last_good["step"])
    # `allowed` is the seconds that preparing left for steps, and `spent` is how many are gone.
    remaining = 60 * recipe.minutes - (time.monotonic() - began)
    allowed = last_good.get("allowed", max(remaining, LEAST_SECONDS_A_MINUTE * recipe.minutes))
    started = time.monotonic() - last_good.get("spent", 0)
    history: dict[str, list[float]] = defaultdict(list)
    steps = range(first, recipe.steps + 1 if recipe.steps else 0)
    upcoming = batches(task, recipe, steps, process_group, workers_for(process_group))
    sheet_every = CHECKPOINT_EVERY * math.ceil(recipe.steps / CHECKPOINT_EVERY / SAMPLE_SHEETS)
    for step in steps:
        spent = time.monotonic() - started if step else 0
        time_used = process_group.mean(torch.tensor([spent / allowed], device=device))
        task.fraction_done = min(max(step / recipe.steps, time_used.item()), 1)
        is_due = step > first and (step % CHECKPOINT_EVERY == 0 or task.fraction_done == 1)
        # Weights are known to be good only once the next loss is seen to be finite.
        state = (
            training.snapshot() | {"step": step, "allowed": allowed, "spent": spent}
            if is_due
            else {}
        )
        with torch.autocast(device, precision, enabled=precision != torch.float32):
            losses = loss_function(*next(upcoming))
        terms = torch.stack([loss.float() for loss in losses.values()])
        values = process_group.mean(terms)
        if not values.isfinite().all():
            training.restore(last_good)
            network.cpu().eval()
            if process_group.is_leader:
                logger.draw_curves()
            raise DivergedError(step, last_good["step"])
        last_good = state or last_good
        if state and process_group.is_leader:
            logger.add(step, {name: float(np.mean(series)) for name, series in history.items()})
            if step % sheet_every == 0:
                network.eval()
                logger.save_samples(step, task.sample_sheet())
                network.train()
            checkpoints.write(state)
            history.clear()
        if task.fraction_done == 1:
            break
        network.zero_grad()
        scaler.scale(terms.sum()).backward()
        for optimiser, base_rates in zip(training.optimisers, rates, strict=True):
            if recipe.schedule == "falling":
                for group, rate in zip(optimiser.param_groups, base_rates, strict=True):
                    group["lr"] = rate * rate_factor(task.fraction_done, 1 / recipe.steps)
            scaler.step(optimiser)
        scaler.update()
        task.after_step()
        for name, value in zip(losses, values.tolist(), strict=True):
            history[name].append(value)
        total = (
            recipe.steps
            if time_used <= step / recipe.steps
            else round((step + 1) / task.fraction_done)
        )
        progress(f"Training: {_recent_losses(history.items())}", step + 1, min(total, recipe.steps))
    training.restore(last_good)
    network.cpu().eval()
    if process_group.is_leader:
        logger.draw_curves()
        logger.save_samples(last_good["step"], task.sample_sheet())
    return last_good["step"]


def _recent_losses(history: Iterable[tuple[str, list[float]]]) -> str:
    return ", ".join(
        f"{name} {np.mean(series[-SHOWN_STEPS:]):.3g}" for name, series in list(history)[:2]
    )
