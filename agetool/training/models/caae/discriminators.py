"""The two discriminators of Yan and Yu's race-conditioned CAAE, and the losses that they bring."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, softplus

from agetool.networks.specs import AGE_GROUP_ENDS, AGE_GROUPS, RACES, SEXES
from agetool.training.models.critic_head import frozen
from agetool.training.models.vgg import BLOCKS, standardised, vgg_scales

GROUPS = len(AGE_GROUPS)
# The paper's batch norm lets a batch of fakes be told by its statistics alone.
GROUP_NORM = partial(nn.GroupNorm, 1)
Norm = Callable[[int], nn.Module]


def age_group(age: Tensor) -> Tensor:
    return torch.bucketize(age, age.new_tensor(AGE_GROUP_ENDS))


def latent_discriminator(latent: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(latent, 64),
        nn.LeakyReLU(0.2),
        nn.Linear(64, 32),
        nn.LeakyReLU(0.2),
        nn.Linear(32, 1),
    )


def _halving(inputs: int, outputs: int, norm: Norm) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 4, 2, 1), norm(outputs), nn.LeakyReLU(0.2))


class Discriminator(nn.Module):
    """Judges maps at several scales: are they real for their labels, and how old is the face?"""

    def __init__(
        self,
        pathways: Sequence[tuple[int, int]],
        width: int,
        grid: tuple[int, int],
        labels: int,
        norm: Norm,
    ) -> None:
        """Each pathway is its map's channels, and the number of times to halve it."""
        super().__init__()
        self.pathways = nn.ModuleList(
            nn.Sequential(
                *(_halving(*pair, norm) for pair in pairwise([channels, *[width] * halvings])),
                nn.AdaptiveAvgPool2d(grid),
                nn.Flatten(),
            )
            for channels, halvings in pathways
        )
        features = len(pathways) * width * grid[0] * grid[1]
        self.shared = nn.Sequential(nn.Linear(features, 128), nn.LeakyReLU(0.2))
        self.age_head = nn.Linear(128, GROUPS)
        self.real_head = nn.Sequential(
            nn.Linear(128 + labels, 64), nn.LeakyReLU(0.2), nn.Linear(64, 1)
        )

    def forward(self, maps: Sequence[Tensor], labels: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits of being real, and of each age group."""
        features = [pathway(layer) for pathway, layer in zip(self.pathways, maps, strict=True)]
        shared = self.shared(torch.cat(features, 1))
        return self.real_head(torch.cat([shared, labels], 1)), self.age_head(shared)


def at_each(scales: nn.ModuleList, rgb: Tensor) -> list[Tensor]:
    maps = [standardised(rgb)]
    for scale in scales:
        maps.append(scale(maps[-1]))
    return maps[1:]


class SkinDiscriminator(Discriminator):
    """A discriminator of unwrapped skin, which computes its own feature maps from RGB."""

    def __init__(self, width: int, vgg: Path | None) -> None:
        """Without VGG, which is too slow for a CPU, it learns four scales of its own."""
        widths = [block[-1] for block in BLOCKS] if vgg else [16, 32, 48, 64]
        pathways = list(zip(widths, (4, 3, 2, 1), strict=True))
        super().__init__(pathways, width, (6, 4), GROUPS + len(RACES) + len(SEXES), GROUP_NORM)
        own = nn.ModuleList(_halving(*pair, GROUP_NORM) for pair in pairwise([3, *widths]))
        self.scales = vgg_scales(vgg) if vgg else own
        # Checkpoints number the weights in this order.
        self._modules = {"scales": self.scales} | self._modules

    def forward(self, maps: Sequence[Tensor], labels: Tensor) -> tuple[Tensor, Tensor]:
        return super().forward(at_each(self.scales, maps[0]), labels)


def latent_losses(discriminator: nn.Module, z: Tensor, prior: Tensor) -> dict[str, Tensor]:
    """Equation 2, for each side."""
    return {
        "latent": softplus(-frozen(discriminator, z)).mean(),
        "latent discriminator": (
            softplus(-discriminator(prior)) + softplus(discriminator(z.detach()))
        ).mean(),
    }


def picture_losses(
    discriminator: Discriminator,
    real: Sequence[Tensor],
    fake: Sequence[Tensor],
    labels: Tensor,
    groups: Tensor | None,
) -> dict[str, Tensor]:
    """Equation 3 and, given the age groups, equation 4, for each side."""
    is_real, real_age = discriminator(real, labels)
    passes, fake_age = frozen(discriminator, fake, labels)
    caught, _ = discriminator([layer.detach() for layer in fake], labels)
    losses = {
        "realism": softplus(-passes).mean(),
        "discriminator": (softplus(-is_real) + softplus(caught)).mean(),
    }
    if groups is None:
        return losses
    return losses | {
        "age": cross_entropy(fake_age, groups),
        "age head": cross_entropy(real_age, groups),
    }


def total_variation(maps: Tensor) -> Tensor:
    """Equation 5."""
    return maps.diff(dim=-1).abs().mean() + maps.diff(dim=-2).abs().mean()
