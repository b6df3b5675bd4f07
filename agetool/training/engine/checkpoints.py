"""Checkpoints, which hold all that a run needs to resume exactly."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from agetool.errors import AgetoolError
from agetool.files import atomic_write
from agetool.training.engine.recipe import Recipe

VERSION = 1
State = dict[str, Any]


@dataclass(frozen=True)
class Checkpoints:
    """A run's checkpoint file, and the recipe and data that it must belong to."""

    path: Path
    recipe: Recipe
    data: str  # a digest of what the run learns from
    overwrite: bool  # whether another run's checkpoint may be replaced

    def read(self) -> State | None:
        """Return the saved state, or None if the run must start from the beginning."""
        if not self.path.exists():
            return None
        try:
            state = torch.load(self.path, map_location="cpu", weights_only=True)
            is_newer = state["version"] > VERSION
            same = not is_newer and Recipe(**state["recipe"]) == self.recipe
        except Exception as error:  # torch documents no narrower type for a damaged file
            raise AgetoolError(
                f"{self.path} is damaged. Delete it to train from the start."
            ) from error
        if is_newer:
            raise AgetoolError(f"{self.path} is from a newer agetool. Upgrade to carry on.")
        if not same or state.get("data", self.data) != self.data:
            if self.overwrite:
                return None
            raise AgetoolError(
                f"{self.path} belongs to {'other data' if same else 'another recipe'}. "
                "Choose another output folder, or pass --overwrite to start again."
            )
        return state

    def write(self, state: State) -> None:
        with atomic_write(self.path) as draft, draft.open("wb") as file:
            identity = {"version": VERSION, "recipe": asdict(self.recipe), "data": self.data}
            torch.save(state | identity, file)


@dataclass(frozen=True)
class TrainingState:
    """The network, optimisers and loss scaler: everything that a step changes."""

    network: nn.Module
    optimisers: Sequence[torch.optim.Optimizer]
    scaler: torch.amp.GradScaler

    def snapshot(self) -> State:
        return deepcopy(
            {
                "network": self.network.state_dict(),
                "optimisers": [optimiser.state_dict() for optimiser in self.optimisers],
                "scaler": self.scaler.state_dict(),
            }
        )

    def restore(self, state: State) -> None:
        self.network.load_state_dict(state["network"])
        for optimiser, saved in zip(self.optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)
        if state.get("scaler"):
            self.scaler.load_state_dict(state["scaler"])
