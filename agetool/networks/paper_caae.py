"""Yan and Yu's own encoder and generator, which make a whole face. docs/papers.md has the sizes."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from agetool.networks.caae import interpolation_weights
from agetool.networks.specs import AGE_GROUPS, PORTRAIT, RACES

ENCODER_WIDTHS, GENERATOR_WIDTHS = (1, 2, 4, 8, 8), (8, 8, 4, 2, 1, 1)  # 1 is 64 in the paper
SMALLEST = PORTRAIT.pixels // 2 ** len(ENCODER_WIDTHS)  # the side of the coarsest features


def soft_groups(age: Tensor) -> Tensor:
    """Return (batch, age groups) labels: one-hot at a group's middle, and linear in between."""
    return interpolation_weights(age, age.new_tensor(list(AGE_GROUPS.values())))


def _normalised(layer: nn.Conv2d | nn.ConvTranspose2d) -> nn.Module:
    return nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels), nn.ReLU(inplace=True))


class PaperCaae(nn.Module):
    """The paper's convolutional encoder and generator, for crops that are framed as `PORTRAIT`."""

    layout_points: Tensor  # the skin layout into which its edit is unwrapped
    layout_triangles: Tensor

    def __init__(
        self, points: Tensor, triangles: Tensor, width: int, latent: int, by_race: bool = True
    ) -> None:
        super().__init__()
        self.sizes = {"width": width, "latent": latent, "by_race": by_race}
        self.register_buffer("layout_points", points)
        self.register_buffer("layout_triangles", triangles)
        down, up = ([width * n for n in widths] for widths in (ENCODER_WIDTHS, GENERATOR_WIDTHS))
        self.encoder = nn.Sequential(
            *(_normalised(nn.Conv2d(*pair, 5, 2, 2, bias=False)) for pair in pairwise([3, *down])),
            nn.Flatten(),
            nn.Linear(down[-1] * SMALLEST**2, latent),
            nn.Tanh(),
        )
        self.by_race = by_race
        self.inject = nn.Linear(
            latent + len(AGE_GROUPS) + by_race * len(RACES), up[0] * SMALLEST**2
        )
        self.generator = nn.Sequential(
            nn.ReLU(),
            *(_normalised(nn.ConvTranspose2d(*pair, 4, 2, 1, bias=False)) for pair in pairwise(up)),
            nn.Conv2d(up[-1], 3, 3, 1, 1),
            nn.Tanh(),
        )

    def labels(self, groups: Tensor, race: Tensor) -> Tensor:
        """Take shares in 0..1 of age groups and races to labels in -1..1, as the code is."""
        return 2 * (torch.cat([groups, race], 1) if self.by_race else groups) - 1

    def generate(self, z: Tensor, labels: Tensor) -> Tensor:
        """Return (batch, 3, 224, 224) RGB in -1..1, as the encoder takes it."""
        seed = self.inject(torch.cat([z, labels], 1)).unflatten(1, (SMALLEST, SMALLEST, -1))
        return self.generator(seed.permute(0, 3, 1, 2))
