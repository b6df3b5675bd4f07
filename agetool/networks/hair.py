"""The hair network: a small U-Net that says, cell by cell, how hair is to be recoloured."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate

from agetool.networks.specs import HAIR_INPUTS

# Left free, it washes out the hair's own strands, and mottles it with blue, green and pink.
LEAST_GAIN = 0.8
WARM = -0.008, 0.008  # the Cb and Cr over luma of the middle of its range of tints


def _layer(inputs: int, outputs: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, 1, 1)
    nn.init.kaiming_normal_(convolution.weight, 0.2)
    return nn.Sequential(convolution, nn.LeakyReLU(0.2))


class HairNetwork(nn.Module):
    """Takes `HairScene.inputs` to the grids of a `HairLook`. Sides are multiples of HAIR_STRIDE."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.falls = nn.ModuleList(_layer(*pair) for pair in pairwise([HAIR_INPUTS, *widths]))
        self.narrow = nn.ModuleList(nn.Conv2d(*pair, 1) for pair in pairwise(widths[::-1]))
        self.rises = nn.ModuleList(_layer(width, width) for width in widths[::-1])
        self.head = nn.Conv2d(widths[0], 8, 3, 1, 1, bias=False)
        nn.init.zeros_(self.head.weight)

    def forward(self, inputs: Tensor) -> Tensor:
        skips = [self.falls[0](inputs)]
        for fall in self.falls[1:]:  # averaging, unlike a stride, hardly changes as the hair moves
            skips.append(fall(avg_pool2d(skips[-1], 2)))
        features = self.rises[0](skips.pop())
        for narrow, rise in zip(self.narrow, self.rises[1:], strict=True):
            features = interpolate(narrow(features), scale_factor=2.0, mode="bilinear")
            features = rise(0.7 * (features + skips.pop()))
        outputs = (0.5 * self.head(features).float()).tanh()
        level, gains, cover, warmth, flow = outputs.split([1, 3, 1, 1, 2], 1)
        tints = (n * (1 + warmth) for n in WARM)
        flow = flow + 0.6 * inputs[:, -2:] + 0.15 * inputs[:, -4:-2]  # the measured flows
        return torch.cat([level, LEAST_GAIN + 0.5 * (2 * gains).exp(), cover, *tints, flow], 1)
