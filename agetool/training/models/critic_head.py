"""A small discriminator on a pretrained network's features."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import adaptive_avg_pool2d, leaky_relu
from torch.nn.utils.parametrizations import spectral_norm

LABELS = 16  # the most that a picture has
PLACE_WAVES = 1, 2, 4, 8  # over the picture, by which a head knows where it is


def frozen(module: nn.Module, *inputs: Any) -> Any:
    """Run a discriminator so that only what made its input learns from the result."""
    return functional_call(module, {n: p.detach() for n, p in module.named_parameters()}, inputs)


class CriticHead(nn.Module):
    """Judges one map of features at each place: is it real for its labels, and how old is it?"""

    def __init__(self, channels: int, width: int, halvings: int) -> None:
        super().__init__()
        first = nn.Conv2d(channels, width, *((4, 2, 1) if channels == 3 else (1,)))
        self.first, self.place = spectral_norm(first), nn.Conv2d(4 * len(PLACE_WAVES), width, 1)
        self.layers = nn.ModuleList(
            spectral_norm(nn.Conv2d(width, width, 3, 1 + (n < halvings), 1)) for n in range(2)
        )
        self.projection = nn.Sequential(nn.Linear(LABELS, 64), nn.Tanh(), nn.Linear(64, width))
        nn.init.normal_(self.projection.get_parameter("2.bias"), std=0.25)
        self.age = nn.Linear(width, 1)

    def forward(self, features: Tensor, places: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """`labels` is (batch, n, LABELS). Return (batch, n, height, width) logits, and ages."""
        features = self.first(features)
        features = features + self.place(adaptive_avg_pool2d(places, features.shape[2:]))
        for layer in self.layers:
            features = layer(1.4 * leaky_relu(features, 0.2))
        features = leaky_relu(features, 0.2)
        logits = torch.einsum("bchw,bnc->bnhw", features, self.projection(labels))
        return logits.float(), self.age(features.permute(0, 2, 3, 1))[:, None, ..., 0].float()
