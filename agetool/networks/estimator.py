"""The estimator of age, sex and race."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from agetool.networks.blocks import Trunk, from_bytes
from agetool.networks.specs import ESTIMATES


class EstimateHead(nn.Linear):
    """Takes features to log probabilities of each year of age, each sex and each race."""

    def __init__(self, features: int) -> None:
        super().__init__(features, sum(ESTIMATES))

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:  # type: ignore[override]
        # In 16 bits the softmax's gradients do not cancel, and the logits drift and coarsen.
        with torch.autocast(features.device.type, enabled=False):
            logits = super().forward(features.float())
        return tuple(part.log_softmax(1) for part in logits.split(ESTIMATES, 1))


class EstimatorNetwork(nn.Module):
    """A convolutional estimator, for crops that are framed as `ESTIMATOR`."""

    def __init__(self, widths: Sequence[int], depths: Sequence[int]) -> None:
        super().__init__()
        self.trunk = Trunk(widths, depths)
        self.head = EstimateHead(widths[-1])

    def forward(self, crops: Tensor) -> tuple[Tensor, ...]:
        """Take (batch, height, width, 3) uint8 RGB crops to the head's three outputs."""
        return self.head(self.trunk(from_bytes(crops))[-1].mean((2, 3)))
