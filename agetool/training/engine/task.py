"""The interface between a model and the training loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from inspect import signature
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from agetool.errors import AgetoolError, nearest
from agetool.training.data.dataset import TrainingData
from agetool.training.data.statistics import DataStatistics
from agetool.training.engine.optimiser import optimisers_for
from agetool.training.engine.recipe import Recipe

MIN_FACES = 8  # the least that any model trains on


class Task(ABC):
    """What one model gives the training loop: its network, samples, losses and evaluation."""

    MODEL: ClassVar[str]  # the model that the weights can replace
    TABLES: ClassVar[
        dict[str, Callable]
    ]  # for `network` and `options`: what takes the table's keys
    ACCEPTS_PHOTOS: ClassVar[bool] = False  # or only packs, which hold labels that photos lack

    network: nn.Module
    losses: Callable[..., dict[str, Tensor]]
    """Takes a batch of each of `sample`'s arrays, and returns the terms to add up."""

    fraction_done = 0.0  # of the run, 0..1; the loop keeps it up to date
    mixes_precision = True  # not where the answer is finer than 16 bits, or the network tiny
    notes: Sequence[str] = ()  # for the user and the model card
    facts: Mapping[str, str] = {}  # for the weights' metadata

    @abstractmethod
    def __init__(self, recipe: Recipe, data: TrainingData) -> None: ...

    @classmethod
    def check_recipe(cls, recipe: Recipe) -> None:
        """Raise ValueError for a key of `[network]` or `[options]` that this model lacks."""
        for table in ("network", "options"):
            keys = signature(cls.TABLES[table]).parameters if table in cls.TABLES else {}
            for key in getattr(recipe, table).keys() - keys:
                hint = f"; the nearest is {nearest(key, keys)}" if keys else ""
                raise ValueError(f"[{table}] has no key {key}{hint}")

    @classmethod
    def check_data(cls, recipe: Recipe, data: TrainingData, statistics: DataStatistics) -> None:
        """Refuse too few faces, before any long work."""
        if (count := len(statistics.ages) - statistics.held_out) < MIN_FACES:
            raise AgetoolError(
                f"{data.folder} has {count} usable faces to train on. "
                f"Add some: the least is {MIN_FACES}."
            )

    @abstractmethod
    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Return one training example."""

    @abstractmethod
    def evaluate(self) -> dict[str, float]:
        """Measure the network, which is on the CPU, on held-out pictures."""

    @abstractmethod
    def export(self, path: Path, facts: dict[str, str]) -> None:
        """Write the weights as agetool loads them, with `facts` in their metadata."""

    def prepare_for_workers(self) -> bool:
        """Get ready for forked processes to call `sample`, and return whether they may."""
        return False

    def optimisers(self, rate: float) -> list[torch.optim.Optimizer]:
        return optimisers_for(self.network, rate)

    def after_step(self) -> None:  # noqa: B027 - most tasks need nothing
        """Update whatever follows the trained weights."""

    def sample_sheet(self) -> np.ndarray | None:
        """Return uint8 RGB samples of the network's work, if it makes pictures."""
        return None


def stacked(samples: Sequence[tuple[np.ndarray, ...]]) -> list[Tensor]:
    """Collate samples into a batch: one tensor for each of a sample's arrays."""
    return [torch.from_numpy(np.stack(column)) for column in zip(*samples, strict=True)]
