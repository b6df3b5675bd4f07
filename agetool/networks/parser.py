"""The face parser: a small U-Net."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from agetool.networks.blocks import Trunk, convolution, doubled, from_bytes
from agetool.networks.specs import Part


class ParserNetwork(nn.Module):
    """Segments the magnified picture of a head into `Part`s."""

    def __init__(self, widths: Sequence[int], depths: Sequence[int]) -> None:
        super().__init__()
        self.trunk = Trunk(widths, depths)
        steps = list(pairwise(reversed(widths)))
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for coarse, fine in steps)
        self.merge = nn.ModuleList(convolution(fine, fine) for _, fine in steps)
        self.head = nn.Conv2d(widths[0], len(Part), 1)

    def forward(self, crops: Tensor) -> Tensor:
        """Take (batch, 224, 224, 3) uint8 RGB to (batch, 112, 112, parts) probabilities."""
        *skips, features = self.trunk(from_bytes(crops))
        for narrow, merge, skip in zip(self.narrow, self.merge, reversed(skips), strict=True):
            features = merge(doubled(narrow(features)) + skip)
        return self.head(features).permute(0, 2, 3, 1).softmax(-1)
