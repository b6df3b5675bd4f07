"""Momentum with orthogonalised steps (the Muon method), for the hidden layers of small networks.

torch's own version takes only matrices and works in bfloat16, which most CPUs emulate slowly.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

ITERATIONS = 4  # of Newton-Schulz; more orthogonalise better, and take longer
MOMENTUM, GRADIENT_WEIGHT = 0.92, 0.08  # in the gradients' moving average; they add up to 1
UPDATE_RMS = 0.2  # gives steps about as large as Adam's, so that one rate serves both
WEIGHT_DECAY = 0.1  # decoupled, as a multiple of the learning rate


def orthogonalised(matrix: Tensor) -> Tensor:
    """Push every singular value toward 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(ITERATIONS):
        gram = matrix @ matrix.T
        # The coefficients are Muon's published ones.
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix


class Muon(torch.optim.Optimizer):
    """Nesterov momentum with each update orthogonalised. A kernel counts as (outputs, the rest)."""

    def __init__(self, parameters: Iterable[Tensor], lr: float) -> None:
        super().__init__(parameters, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, GRADIENT_WEIGHT)
                direction = weight.grad.lerp(momentum, MOMENTUM).reshape(len(weight), -1)
                update = orthogonalised(direction) * UPDATE_RMS * max(direction.shape) ** 0.5
                weight.mul_(1 - WEIGHT_DECAY * group["lr"]).sub_(
                    update.view(weight.shape), alpha=group["lr"]
                )


def optimisers_for(network: nn.Module, rate: float) -> list[torch.optim.Optimizer]:
    """Muon for hidden matrices; Adam for heads, the first layer, biases and scales."""
    hidden: list[Tensor] = []
    rest: list[Tensor] = []
    for name, weight in network.named_parameters():
        if weight.requires_grad:
            is_layer = name.endswith("weight") and weight.ndim > 1
            is_hidden = is_layer and weight.shape[1] > 3 and "head" not in name
            (hidden if is_hidden else rest).append(weight)
    return [Muon(hidden, rate), torch.optim.Adam(rest, rate / 2, betas=(0.9, 0.98))]
