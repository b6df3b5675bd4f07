"""The semi-supervised stacked sparse autoencoder of Zaghbani, Boujneh and Bouhlel."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from agetool.networks.specs import ESTIMATES


class Dssae(nn.Module):
    """An estimator of age, sex and race on stacked sparse autoencoders.

    Its softmax is over joint classes, or else over each of age, sex and race.
    """

    centre: Tensor
    spread: Tensor
    # (classes, sum of ESTIMATES): each joint class's shares of the years, sexes and races
    meanings: Tensor

    def __init__(self, inputs: Tensor, meanings: Tensor, layers: Sequence[int]) -> None:
        """`inputs` is (examples, features), and sets a scale that puts most values in 0..1.

        `meanings` has no rows where there are no joint classes. `layers` gives the hidden widths.
        """
        super().__init__()
        self.register_buffer("centre", inputs.mean(0))
        self.register_buffer("spread", 4 * inputs.std(0) + 1e-3)
        self.register_buffer("meanings", meanings)
        sizes = list(pairwise([inputs.shape[1], *layers]))
        self.encoders = nn.ModuleList(nn.Linear(before, after) for before, after in sizes)
        self.decoders = nn.ModuleList(nn.Linear(after, before) for before, after in sizes)
        self.head = nn.Linear(layers[-1], len(meanings) or sum(ESTIMATES))

    def scaled(self, inputs: Tensor) -> Tensor:
        return (inputs - self.centre) / self.spread + 0.5

    def logits(self, inputs: Tensor) -> Tensor:
        features = self.scaled(inputs)
        for encoder in self.encoders:
            features = encoder(features - 0.5).sigmoid()
        return self.head(4 * (features - 0.5))

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        """Return log probabilities, as the estimator does."""
        logits = self.logits(inputs)
        if len(self.meanings):
            logits = torch.log(logits.softmax(1) @ self.meanings + 1e-9)
        return tuple(part.log_softmax(1) for part in logits.split(ESTIMATES, 1))


class PixelFeatures(nn.Module):
    """The paper's input: the face in grey at 32 px. Each is normalised for contrast."""

    def forward(self, crops: Tensor) -> Tensor:
        """Take (batch, 96, 96, 3) uint8 RGB crops to (batch, 1024) features."""
        grey = crops.float() @ torch.tensor([[0.299], [0.587], [0.114]])
        pixels = nn.functional.avg_pool2d(grey.permute(0, 3, 1, 2), 3).flatten(1)
        pixels = pixels - pixels.mean(1, keepdim=True)
        return pixels / (pixels.square().mean(1, keepdim=True) + 25).sqrt()
