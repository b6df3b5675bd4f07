"""Making each step's batch, in worker processes where a GPU would otherwise wait for them."""

import multiprocessing
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from agetool.training.recipe import Recipe
from agetool.training.task import Task, stacked
from agetool.training.team import Team


@dataclass(frozen=True)
class StepSamples(Dataset):
    """Each example has its own seed, so any number of processes, resumed or not, sees the same."""

    task: Task
    seed: int
    own: range  # this process's examples in a batch

    def __getitem__(self, step: int) -> list[Tensor]:
        generators = (np.random.default_rng([self.seed, step, n, 1]) for n in self.own)
        return stacked([self.task.sample(rng) for rng in generators])


def workers_for(team: Team) -> int:
    """On a CPU the network needs every core. Workers are forked, so that they share the packs."""
    can_fork = "fork" in multiprocessing.get_all_start_methods()
    return torch.get_num_threads() - 1 if team.device == "cuda" and can_fork else 0


def batches(
    task: Task, recipe: Recipe, steps: range, team: Team, workers: int
) -> Iterator[list[Tensor]]:
    """Yield each step's batch on the device, and seed torch for that step."""
    samples = StepSamples(task, recipe.seed, range(team.rank, recipe.batch_size, team.size))
    made: Iterator[list[Tensor]] = (samples[step] for step in steps)
    if workers and task.prepare_for_workers():
        loader = DataLoader(
            samples,
            batch_size=None,
            sampler=steps,
            num_workers=workers,
            multiprocessing_context="fork",
            worker_init_fn=lambda _: cv2.setNumThreads(0),
        )
        made = iter(loader)
    for step in steps:
        seeds = np.random.default_rng([recipe.seed, step, team.rank])
        torch.manual_seed(int(seeds.integers(2**31)))
        yield [column.to(team.device) for column in next(made)]
