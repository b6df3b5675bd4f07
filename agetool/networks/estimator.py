"""The estimator of age, sex and race."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from agetool.networks.blocks import Trunk, from_bytes
from agetool.networks.contracts import ESTIMATES


class EstimatorNetwork(nn.Module):
    def __init__(self, widths: Sequence[int], depths: Sequence[int]) -> None:
        super().__init__()
        self.trunk = Trunk(widths, depths)
        self.head = nn.Linear(widths[-1], sum(ESTIMATES))

    def forward(self, crops: Tensor) -> tuple[Tensor, ...]:
        """Take uint8 RGB crops to log probabilities of each year of age, each sex and each race."""
        features = self.trunk(from_bytes(crops))[-1].mean((2, 3))
        # In 16 bits the softmax's gradients do not cancel, and the logits drift and coarsen.
        with torch.autocast(features.device.type, enabled=False):
            logits = self.head(features.float())
        return tuple(part.log_softmax(1) for part in logits.split(ESTIMATES, 1))
