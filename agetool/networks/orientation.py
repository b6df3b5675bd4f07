"""The network that says which way up a face is."""

from collections.abc import Sequence

from torch import Tensor, nn

from agetool.networks.blocks import Trunk, from_bytes
from agetool.networks.specs import ORIENTATION


class OrientationNetwork(nn.Module):
    """Classifies a face's rotation in quarter turns, in crops that are framed as `ORIENTATION`."""

    def __init__(self, widths: Sequence[int], depths: Sequence[int]) -> None:
        super().__init__()
        self.trunk = Trunk(widths, depths)
        side = -(-ORIENTATION.pixels // 2 ** len(widths))
        self.head = nn.Linear(widths[-1] * side**2, 4)

    def forward(self, crops: Tensor) -> Tensor:
        """Take uint8 RGB crops to (batch, 4) log probabilities.

        Class n is a face that is rotated n quarter turns clockwise in its crop.
        """
        return self.head(self.trunk(from_bytes(crops))[-1].flatten(1)).log_softmax(1)
