"""The two discriminators of Yan and Yu's race-conditioned CAAE."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import one_hot

from agetool.errors import AgetoolError
from agetool.faces.framings import AGE_GROUP_ENDS, RACES, SEXES
from agetool.networks.caae import Condition

GROUPS = len(AGE_GROUP_ENDS) + 1
VGG_BLOCKS = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512))  # to convolution 10
IMAGENET_MEAN, IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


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


def _halving(inputs: int, outputs: int) -> nn.Module:
    # The paper's batch norm would let a batch of fakes be told by its statistics alone.
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 4, 2, 1), nn.GroupNorm(1, outputs), nn.LeakyReLU(0.2)
    )


def vgg_scales(path: Path) -> nn.ModuleList:
    """Return VGG-16's frozen first ten convolutions, cut after the 2nd, 4th, 7th and 10th."""
    layers: list[nn.Module] = []
    cuts, before = [0], 3
    for block in VGG_BLOCKS:
        layers += [nn.MaxPool2d(2)] if layers else []
        for width in block:
            layers += [nn.Conv2d(before, width, 3, padding=1), nn.ReLU()]
            before = width
        cuts.append(len(layers))
    features = nn.Sequential(*layers).requires_grad_(False)
    try:
        stored = load_file(path)
        features.load_state_dict(
            {name: stored[f"features.{name}"] for name in features.state_dict()}
        )
    except (OSError, SafetensorError, KeyError, RuntimeError) as error:
        raise AgetoolError(
            f"{path} is missing or is not VGG-16. Put timm/vgg16.tv_in1k's model.safetensors there."
        ) from error
    return nn.ModuleList(nn.Sequential(*layers[start:end]) for start, end in pairwise(cuts))


class SkinDiscriminator(nn.Module):
    """Judges unwrapped skin at four scales: is it real for its labels, and how old is it?"""

    def __init__(self, width: int, vgg: Path | None) -> None:
        """Without VGG, which is too slow for a CPU, it learns four scales of its own."""
        super().__init__()
        widths: Sequence[int] = [block[-1] for block in VGG_BLOCKS] if vgg else (16, 32, 48, 64)
        own = nn.ModuleList(_halving(*pair) for pair in pairwise([3, *widths]))
        self.scales = vgg_scales(vgg) if vgg else own
        self.pathways = nn.ModuleList(
            nn.Sequential(
                *(_halving(*pair) for pair in pairwise([inputs, *[width] * (len(widths) - level)])),
                nn.AdaptiveAvgPool2d((6, 4)),
                nn.Flatten(),
            )
            for level, inputs in enumerate(widths)
        )
        self.shared = nn.Sequential(nn.Linear(len(widths) * width * 24, 128), nn.LeakyReLU(0.2))
        self.age_head = nn.Linear(128, GROUPS)
        self.real_head = nn.Sequential(
            nn.Linear(128 + GROUPS + len(RACES) + len(SEXES), 64),
            nn.LeakyReLU(0.2),
            nn.Linear(64, 1),
        )

    def forward(self, rgb: Tensor, condition: Condition) -> tuple[Tensor, Tensor]:
        """Take (batch, 3, height, width) RGB in 0..1 to logits of real, and of age groups."""
        mean, spread = rgb.new_tensor([IMAGENET_MEAN, IMAGENET_SPREAD])[..., None, None]
        features, opinions = (rgb - mean) / spread, []
        for scale, pathway in zip(self.scales, self.pathways, strict=True):
            features = scale(features)
            opinions.append(pathway(features))
        shared = self.shared(torch.cat(opinions, 1))
        labels = one_hot(age_group(condition.age), GROUPS), condition.race, condition.sex
        return self.real_head(torch.cat([shared, *labels], 1)), self.age_head(shared)
