"""The CAAE's multi-scale conditional discriminator: small heads on frozen, pretrained features."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, avg_pool2d, softplus

from agetool.training.models import dino
from agetool.training.models.critic_head import PLACE_WAVES, CriticHead, frozen
from agetool.training.models.vgg import narrow, standardised, vgg_scales

DINO_GRID = 21, 16
AGE_UNIT = 20  # years
AGE_HEAD_SHARE = 0.3  # of a head's loss; more slows its learning of what is real
WRONG_AGE_SHARE = 0.3  # of the loss on what is not real, for real faces under another age


class Seen(NamedTuple):
    """Pictures as the discriminator takes them. A patch is a small part at twice the resolution."""

    whole: Tensor  # (batch, 3, height, width) RGB in 0..1
    patch: Tensor


class Features(nn.Module):
    """VGG-16's features of a whole face and of a patch, the patch's pixels, and DINOv2's."""

    def __init__(self, vgg: Path | None, dinov2: Path | None, shrink: int) -> None:
        """`shrink` divides the side of whole faces, which saves time on a CPU."""
        super().__init__()
        self.shrink, self.channels, self.of_patch = shrink, [3], [True]
        self.halvings = [2]  # by each map's head
        self.vgg = self.dino = None
        if vgg:
            self.vgg = vgg_scales(vgg, smooth=True)
            self.channels += [128, 256, 256, 512]
            self.of_patch += [True, True, False, False]
            self.halvings += [2, 1, 1, 0]
        if dinov2:
            self.dino = dino.Dino((DINO_GRID[0] // shrink, DINO_GRID[1] // shrink))
            self.dino.load_pretrained(dinov2)
            self.channels += [2 * dino.WIDTH] * 2
            self.of_patch += [False] * 2
            self.halvings += [0] * 2
        self.requires_grad_(False)

    def narrow(self, share: float, faces: Tensor) -> None:
        """Keep this share of VGG's channels, as chosen on a batch of `Example.whole`."""
        if self.vgg and share < 1:
            narrow(
                self.vgg,
                share,
                standardised(avg_pool2d(faces.flatten(0, 1).permute(0, 3, 1, 2) / 255, 2)),
            )
            self.channels[1:5] = [max(round(share * count), 1) for count in self.channels[1:5]]

    def forward(self, seen: Seen) -> list[Tensor]:
        whole = avg_pool2d(seen.whole, self.shrink)
        logs = (seen.patch.clamp(0) + 0.06).log()
        maps = [25 * (logs - avg_pool2d(logs, 5, 1, 2, count_include_pad=False))]
        if self.vgg:
            for picture, depth in ((seen.patch, 3), (whole, 4)):
                features = standardised(picture)
                for level, scale in enumerate(self.vgg[:depth], 1):
                    features = scale(features)
                    if level >= depth - 1:
                        maps.append(features)
        if self.dino:
            levels = [dino.as_map(t[:, 1:], self.dino.grid) for t in self.dino(whole)]
            maps += [torch.cat(two, 1).contiguous() for two in (levels[:2], levels[2:])]
        return maps


class Standardiser(nn.Module):
    """Gives each channel a mean of 0 and about unit size, on which a head learns much sooner."""

    moments: Tensor
    count: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("moments", torch.zeros(2, channels, 1, 1))
        self.register_buffer("count", torch.zeros(()))

    def forward(self, real: Tensor, fake: Tensor) -> tuple[Tensor, Tensor]:
        """The statistics are of all the real pictures so far."""
        seen = torch.stack([real.float(), real.float().square()]).mean((1, 3, 4))[..., None, None]
        mean, square = self.moments.lerp_(seen, 1 / self.count.add_(1))
        spread = (square - mean.square()).relu().sqrt()
        scale = 1 / (spread + 0.2 * spread.mean() + 1e-6)
        return torch.addcmul(-mean * scale, real, scale), torch.addcmul(-mean * scale, fake, scale)


class Critic(nn.Module):
    """A head for each map of `Features`."""

    def __init__(self, features: Features, width: int) -> None:
        super().__init__()
        self.of_patch = features.of_patch
        self.scales = nn.ModuleList(map(Standardiser, features.channels))
        self.heads = nn.ModuleList(
            CriticHead(channels, width // (2 if of_patch else 1), halvings)
            for channels, of_patch, halvings in zip(
                features.channels, features.of_patch, features.halvings, strict=True
            )
        )

    def losses(
        self, real: list[Tensor], fake: list[Tensor], where: Seen, labels: Tensor, ages: Tensor
    ) -> dict[str, Tensor]:
        """The paper's equations 3 and 4, for each side, on a batch of pairs.

        Each fake has the labels and the age of the real face in its row, and the two rows of a
        pair are half a batch apart. A fake is scored against that real face, as in a relativistic
        GAN. `where` has small maps of the skin that counts, and then of
        skin coordinates.
        """
        count, terms = len(ages), []
        both = torch.stack([labels, labels.roll(count // 2, 0)], 1)
        is_wrong = ((ages - ages.roll(count // 2)).abs() / AGE_UNIT - 0.5).clamp(0, 1)
        wanted = (ages - 45) / AGE_UNIT
        for number, (head, of_patch) in enumerate(zip(self.heads, self.of_patch, strict=True)):
            reals, fakes = self.scales[number](real[number], fake[number])
            skin, places = where[of_patch][:, :1], _waves(where[of_patch][:, 1:])
            passes, fake_age = frozen(head, fakes, places, both[:, :1])
            logits, age = head(
                torch.cat([reals, fakes.detach()]), places.repeat(2, 1, 1, 1), both.repeat(2, 1, 1)
            )
            weight = adaptive_avg_pool2d(skin, passes.shape[2:]) + 0.02
            weight = weight / weight.sum((2, 3), keepdim=True)
            is_real, caught = logits[:count, :1], logits[count:, :1]
            share = WRONG_AGE_SHARE * (not of_patch) * is_wrong[:, None, None, None]
            own = 2 * softplus(caught - is_real) + share * softplus(logits[:count, 1:] - is_real)
            own = own + 0.01 * (is_real.square() + caught.square())
            realism = softplus(is_real.detach() - passes)
            maps = torch.cat([realism, own, fake_age, age[:count]], 1)
            realism, own, fake_age, real_age = (maps * weight).sum((2, 3)).T
            errors = [(a - wanted).square() * (not of_patch) for a in (fake_age, real_age)]
            terms.append(torch.stack([realism, own, errors[0], AGE_HEAD_SHARE * errors[1]]).mean(1))
        means = torch.stack(terms).mean(0)
        return dict(zip(("realism", "discriminator", "age", "age head"), means, strict=True))


def _waves(places: Tensor) -> Tensor:
    angles = torch.cat([places * (torch.pi * n) for n in PLACE_WAVES], 1)
    return torch.cat([angles.sin(), angles.cos()], 1)
