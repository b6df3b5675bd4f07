"""A small face detector whose outputs are laid out as InsightFace's SCRFD class reads them."""

from collections.abc import Sequence

from torch import Tensor, nn

from agetool.networks.blocks import Trunk, convolution, doubled

STRIDES = (8, 16, 32)  # pixels between the cells of each output level
ANCHORS = 2  # for each cell
SCORE_OFFSET = 4.0  # taken off each score's logit: faces are rare, so scores should start low
FIELDS = 15  # a score, four distances to the box's sides, five points


class DetectorNetwork(nn.Module):
    """A backbone with a three-level feature pyramid, and a prediction head on each level."""

    def __init__(self, widths: Sequence[int], depths: Sequence[int]) -> None:
        super().__init__()
        self.trunk = Trunk(widths, depths)
        fine, middle, coarse = widths[-3:]
        self.narrow = nn.ModuleList([nn.Conv2d(middle, fine, 1), nn.Conv2d(coarse, middle, 1)])
        self.merge = nn.ModuleList(convolution(width, width) for width in widths[-3:])
        self.heads = nn.ModuleList(nn.Conv2d(width, ANCHORS * FIELDS, 1) for width in widths[-3:])

    def levels(self, pictures: Tensor) -> list[Tensor]:
        """Take (batch, 3, height, width) RGB in -1..1 to (batch, anchors, FIELDS) at each stride.

        The score is a logit, and distances are in strides.
        """
        *_, fine, middle, coarse = self.trunk(pictures)
        coarse = self.merge[2](coarse)
        middle = self.merge[1](middle + doubled(self.narrow[1](coarse)))
        fine = self.merge[0](fine + doubled(self.narrow[0](middle)))
        outputs = [
            head(features).permute(0, 2, 3, 1).reshape(pictures.shape[0], -1, FIELDS)
            for head, features in zip(self.heads, (fine, middle, coarse), strict=True)
        ]
        return [
            level - level.new_tensor([SCORE_OFFSET] + [0.0] * (FIELDS - 1)) for level in outputs
        ]

    def forward(self, pictures: Tensor) -> tuple[Tensor, ...]:
        """Return SCRFD's nine outputs: scores, then boxes, then points, at each stride."""
        levels = self.levels(pictures)
        return (
            *(level[..., :1].sigmoid() for level in levels),
            *(level[..., 1:5] for level in levels),
            *(level[..., 5:] for level in levels),
        )
