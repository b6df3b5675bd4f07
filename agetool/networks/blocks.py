"""Layers that the small networks share. Dense 3x3 convolutions: CPUs run them near peak rate."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


def convolution(inputs: int, outputs: int, stride: int = 1, kernel: int = 3) -> nn.Sequential:
    """Return a convolution with batch norm and ReLU. The first arguments are channel counts."""
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class Residual(nn.Module):
    """One convolution with a skip connection."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = convolution(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.branch(features)


class Trunk(nn.Module):
    """The backbone: each level halves the picture, and every level's features are returned.

    `widths` gives each level's channels, and `depths` its number of residual blocks.
    """

    def __init__(self, widths: Sequence[int], depths: Sequence[int]) -> None:
        super().__init__()
        self.levels = nn.ModuleList(
            nn.Sequential(convolution(before, width, 2), *(Residual(width) for _ in range(depth)))
            for (before, width), depth in zip(pairwise([3, *widths]), depths, strict=True)
        )

    def forward(self, features: Tensor) -> list[Tensor]:
        levels = []
        for level in self.levels:
            features = level(features)
            levels.append(features)
        return levels


def from_bytes(pictures: Tensor) -> Tensor:
    """Take (batch, height, width, 3) uint8 to (batch, 3, height, width) in -1..1."""
    return pictures.to(torch.float32).permute(0, 3, 1, 2) / 127.5 - 1


def doubled(features: Tensor) -> Tensor:
    """Upsample by 2."""
    return nn.functional.interpolate(features, scale_factor=2.0, mode="nearest")
