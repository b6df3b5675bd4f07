"""The dense face mesh network."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from agetool.networks.blocks import Trunk, from_bytes
from agetool.networks.specs import MESH, POINTS


class MeshNetwork(nn.Module):
    """Predicts a mesh as a mix of principal shapes, so that it is always a plausible face."""

    mean: Tensor  # (468 * 3,), in crop pixels
    shapes: Tensor  # (shapes, 468 * 3): the principal components

    def __init__(self, widths: Sequence[int], depths: Sequence[int], shapes: int) -> None:
        super().__init__()
        self.trunk = Trunk(widths, depths)
        side = -(-MESH.pixels // 2 ** len(widths))
        self.neck = nn.Sequential(
            nn.Flatten(), nn.Linear(widths[-1] * side**2, 224), nn.BatchNorm1d(224), nn.SiLU()
        )
        self.head = nn.Linear(224, shapes + 1)
        nn.init.zeros_(self.head.weight)
        self.register_buffer("mean", torch.zeros(POINTS * 3))
        self.register_buffer("shapes", torch.zeros(shapes, POINTS * 3))

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """Take uint8 RGB crops to (batch, 468, 3) crop coordinates and a face-or-not logit."""
        outputs = self.head(self.neck(self.trunk(from_bytes(crops))[-1]))
        meshes = self.mean + outputs[:, 1:] @ self.shapes
        return meshes.reshape(-1, POINTS, 3), outputs[:, 0]
