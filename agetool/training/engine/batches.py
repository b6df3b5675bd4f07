"""Making each step's batch, in worker processes where a GPU would otherwise wait for them."""

import multiprocessing
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from agetool.training.engine.distributed import ProcessGroup
from agetool.training.engine.recipe import Recipe
from agetool.training.engine.task import Task, stacked


@dataclass(frozen=True)
class StepSamples(Dataset):
    """This process's part of each step's batch, indexed by step.

    Each example has its own seed, so the batches depend neither on the number of processes nor on
    whether the run was resumed.
    """

    task: Task
    seed: int
    examples: range  # this process's examples in a batch

    def __getitem__(self, step: int) -> list[Tensor]:
        generators = (np.random.default_rng([self.seed, step, n, 1]) for n in self.examples)
        return stacked([self.task.sample(rng) for rng in generators])


def workers_for(process_group: ProcessGroup) -> int:
    """Return how many loader workers to fork: none on a CPU, whose cores the network needs."""
    # Forked workers share the packs' memory; spawned ones would each need a copy.
    can_fork = "fork" in multiprocessing.get_all_start_methods()
    return torch.get_num_threads() - 1 if process_group.device == "cuda" and can_fork else 0


def batches(
    task: Task, recipe: Recipe, steps: range, process_group: ProcessGroup, workers: int
) -> Iterator[list[Tensor]]:
    """Yield each step's batch on the device, and seed torch for that step."""
    samples = StepSamples(
        task, recipe.seed, range(process_group.rank, recipe.batch_size, process_group.size)
    )
    source: Iterator[list[Tensor]] = (samples[step] for step in steps)
    if workers and task.prepare_for_workers():
        cv2.setNumThreads(0)  # a forked worker crashes if OpenCV's threads were running
        loader = DataLoader(
            samples,
            batch_size=None,
            sampler=steps,
            num_workers=workers,
            multiprocessing_context="fork",
        )
        source = iter(loader)
    for step in steps:
        seeds = np.random.default_rng([recipe.seed, step, process_group.rank])
        torch.manual_seed(int(seeds.integers(2**31)))
        yield [column.to(process_group.device) for column in next(source)]
