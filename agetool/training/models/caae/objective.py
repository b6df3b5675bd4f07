"""The CAAE's losses on a batch of pairs. Each face is taken to its partner's age.

A batch holds the younger faces and then the older ones, so rolling it by half swaps partners.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import affine_grid, avg_pool2d, conv2d, grid_sample, pad

from agetool.ageing.layout import FACE_HEIGHT, Layout
from agetool.ageing.skin import BLACK
from agetool.faces.landmarks import LEFT_BROW, LEFT_EYE, MOUTH, RIGHT_BROW, RIGHT_EYE
from agetool.imaging.geometry import blur, grid, ramp
from agetool.imaging.picture import rgb_to_ycc
from agetool.networks.caae import Caae, Maps, enlarged, local_mean
from agetool.networks.specs import DETAIL_SIZE, TONE_SIZE
from agetool.training.models.caae import discriminators
from agetool.training.models.caae.critic import Critic, Features, Seen
from agetool.training.models.caae.pairs import PATCH
from agetool.training.models.critic_head import LABELS

VIEW_BLUR = 0.004, 0.011  # face sizes; a stored view is at least as soft as the first
VIEW_JITTER = 0.006  # of half the layout; an edit must suit a face whose mesh is this far out
HIDDEN_CHANCE, FOREIGN_CODE_CHANCE = 0.3, 0.4
# For each channel of the last layer: tone, the cohort's share, own lines, warmth, and the bands.
RESTRAINTS = 2.5, 1, 1, 0.05, 0.02, 0.01, *[0.025] * 4
BESIDE_BROWS = 6  # more restraint on luma there, where the generator would smudge in a second brow
MAX_SHIFT = 14  # pixels, so that no edit can learn where DINOv2's patches end


@dataclass(frozen=True)
class LossWeights:
    """Multiples of the adversarial loss."""

    age: float = 0.8
    reconstruction: float = 1
    latent: float = 0.1
    variation: float = 1
    restraint: float = 1  # on leaving the generator's start, by RESTRAINTS
    shade: float = 60  # of the square of the edit's local mean, which keeps the light


def partners(batch: Tensor) -> Tensor:
    return batch.roll(len(batch) // 2, 0)


def softened(maps: Tensor, sigmas: Tensor, height: int) -> Tensor:
    """Blur each row by its own sigma, in face sizes. `height` is the layout's, in these pixels."""
    radius = height // 96
    offsets = torch.arange(-radius, radius + 1, device=maps.device)
    kernels = (-0.5 * (offsets / (sigmas[:, None] * FACE_HEIGHT * height + 0.2)) ** 2).softmax(1)
    kernels, rows = kernels.repeat_interleave(maps.shape[1], 0), maps.flatten(0, 1)[None]
    for shape in ((-1, 1, 1, 2 * radius + 1), (-1, 1, 2 * radius + 1, 1)):
        rows = conv2d(rows.contiguous(), kernels.view(shape), padding="same", groups=len(kernels))
    return rows.view(maps.shape)


def patches(maps: Tensor, corners: Tensor) -> Tensor:
    """Cut each row's patch from maps of the whole layout, at their own resolution."""
    scale = maps.shape[3] // TONE_SIZE[0]
    steps = torch.arange(PATCH // 4 * scale, device=maps.device)
    columns, rows = (scale * corners[..., None] + steps).unbind(1)
    places = (rows[:, :, None] * maps.shape[3] + columns[:, None]).flatten(1)[:, None]
    return (
        maps.flatten(2)
        .gather(2, places.expand(-1, maps.shape[1], -1))
        .unflatten(2, (len(steps), -1))
    )


def _rolled(maps: Tensor, shift: Tensor) -> Tensor:
    for axis, by in zip((2, 3), shift, strict=True):
        length = maps.shape[axis]
        maps = maps.index_select(axis, (torch.arange(length, device=maps.device) - by) % length)
    return maps


class Objective(nn.Module):
    """The CAAE with its two discriminators."""

    to_ycc: Tensor
    to_rgb: Tensor
    restraints: Tensor
    holes: Tensor
    places: Tensor

    def __init__(
        self, caae: Caae, layout: Layout, features: Features, width: int, weights: LossWeights
    ) -> None:
        super().__init__()
        self.caae, self.weights, self.critic = caae, weights, Critic(features, width)
        self.latent_discriminator = discriminators.latent_discriminator(caae.latent + 1)
        self._features = [features]  # in a list, so that checkpoints leave its weights out
        brows = layout.area(TONE_SIZE, LEFT_BROW, RIGHT_BROW)
        restraints = np.multiply.outer(RESTRAINTS, np.ones_like(brows))
        restraints[0] *= 1 + BESIDE_BROWS * ramp(blur(brows, 6), 0.01, 0.08) * (1 - brows)
        constants = {
            "to_ycc": rgb_to_ycc().T / 255,
            "to_rgb": np.linalg.inv(rgb_to_ycc()).T,
            "restraints": restraints,
            "holes": (2 * blur(layout.area(TONE_SIZE, LEFT_EYE, RIGHT_EYE, MOUTH), 0.8)).clip(0, 1),
            "places": (grid(TONE_SIZE) / TONE_SIZE).transpose(2, 0, 1),
        }
        for name, array in constants.items():
            self.register_buffer(name, torch.tensor(array, dtype=torch.float32), False)

    def _tone(self, rgb: Tensor) -> Tensor:
        """As `tone_of`."""
        luma, chroma = (rgb.float() @ self.to_ycc).permute(0, 3, 1, 2).split([1, 2], 1)
        return torch.cat([(luma + BLACK).log(), chroma / (luma + BLACK)], 1).contiguous()

    def _rgb(self, tone: Tensor) -> Tensor:
        raised = tone[:, :1].exp()
        ycc = torch.cat([raised - BLACK, tone[:, 1:] * raised], 1)
        return (ycc.permute(0, 2, 3, 1) @ self.to_rgb).permute(0, 3, 1, 2)

    def _viewed(self, tone: Tensor, visible: Tensor, random: Tensor) -> Tensor:
        """Return the CAAE's input as a stored view gives it: soft, a little off, partly hidden."""
        tone = softened(tone, VIEW_BLUR[0] + random[:, 0] ** 3 * np.ptp(VIEW_BLUR), TONE_SIZE[1])
        slope, offset = 2 * random[:, 1:3, None, None] - 1, random[:, 3, None, None, None]
        hidden = ((self.places - 0.5) * slope).sum(1, keepdim=True) > 0.25 * offset
        hidden &= random[:, 4, None, None, None] < HIDDEN_CHANCE
        matrices = torch.eye(2, 3, device=tone.device) + VIEW_JITTER * 3.5 * (
            random[:, 5:11].view(-1, 2, 3) - 0.5
        )
        moved = affine_grid(matrices, list(tone.shape), False)
        skin = torch.cat([tone, visible * ~hidden], 1)
        return grid_sample(skin, moved, padding_mode="border", align_corners=False)

    def _edited(
        self, tone: Tensor, lines: Tensor, edit: Maps, light: Tensor, height: int
    ) -> Tensor:
        """Apply maps of the tone's own size, as the renderer does. `edit.tone` is chroma alone."""
        contrast, colour = light[:, 1, None, None, None], light[:, 2, None, None, None]
        gain = (
            softened(edit.lines, light[:, 0], height) * contrast + edit.own_lines * lines[:, None]
        )
        chroma = (
            tone[:, 1:] * (1 - colour * edit.warmth[:, None, None, None] * gain)
            + colour * edit.tone
        )
        return torch.cat([tone[:, :1] + gain, chroma], 1)

    def forward(self, *example: Tensor) -> dict[str, Tensor]:
        """Take a batch of each of an `Example`'s arrays."""
        *rows, corners = example
        whole, whole_lines, patch, patch_lines, visible, ages, race, sex, light, relief = (
            column.transpose(0, 1).flatten(0, 1) for column in rows
        )
        device, half, caae, weights = ages.device, len(corners), self.caae, self.weights
        corners, visible, relief = corners.repeat(2, 1), visible[:, None], relief[:, None]
        random = torch.rand(3 * half, 12 + caae.latent, device=device)
        exact = torch.autocast(device.type, enabled=False)
        with exact:
            whole, patch = self._tone(whole), self._tone(patch)
            small = avg_pool2d(whole, 2)
            skin = self._viewed(small, visible, random[:-half])

        code, prior = caae.encode(skin, ages, race, sex).float(), 2 * random[:-half, 12:] - 1
        # A code must age any face, so that a seed or a guide can replace the person's own.
        used = torch.where(random[:-half, 11:12] < FOREIGN_CODE_CHANCE, prior, code.detach())
        spans = torch.stack([ages, partners(ages)], 1)
        edit, departure = caae.generate(skin, used, spans, race, sex, relief)

        with exact:
            luma = edit.lines + enlarged(edit.tone[:, :1], 4)
            coarse = torch.cat([edit.tone[:, 1:], edit.own_lines], 1)
            on_whole, on_patch = enlarged(coarse), enlarged(patches(coarse, corners), 4)
            edits = (
                Maps(on_whole[:, :2], avg_pool2d(luma, 2), on_whole[:, 2:], *edit[3:]),
                Maps(on_patch[:, :2], patches(luma, corners), on_patch[:, 2:], *edit[3:]),
            )
            fake_whole = self._edited(whole, whole_lines, edits[0], light, DETAIL_SIZE[1] // 2)
            fake_patch = self._edited(patch, patch_lines, edits[1], light, DETAIL_SIZE[1])
            fake_small = avg_pool2d(fake_whole, 2)
            shown = visible * partners(visible)
            real, fake, where = self._as_seen(
                small, fake_small, (whole, patch), (fake_whole, fake_patch), shown, corners
            )
            change = (fake_small - small) * visible
            younger = self._viewed(fake_small[half:].detach(), visible[half:], random[-half:])

        features = self._features[0].to(device).to(memory_format=torch.channels_last)
        with torch.no_grad():
            reals = features(real)
        labels = torch.cat(
            [(ages[:, None] - self.caae.knots[2:-1]).div(10).tanh(), race * caae.by_race, sex], 1
        )
        sharpness = (torch.maximum(light[:, :1], partners(light[:, :1])) / 0.004).tanh()
        labels = pad(torch.cat([labels, sharpness], 1), (0, LABELS - labels.shape[1] - 1))
        losses = self.critic.losses(reals, features(fake), where, labels, ages)

        # The paper's reconstruction: an older face, from its code, its lines and its younger self.
        back = caae(
            younger, code[half:], spans[half:].flip(1), race[half:], sex[half:], relief[half:]
        )
        with exact:
            # Its own lines always fit, and would teach too much trust in a donor's.
            gain = avg_pool2d(back.lines.detach(), 4) + back.tone[:, :1]
            gain = softened(gain, light[half:, 0], TONE_SIZE[1]) * light[half:, 1, None, None, None]
            chroma = back.tone[:, 1:] - small[half:, 1:] * back.warmth[:, None, None, None] * gain
            error = torch.cat([gain, chroma * light[half:, 2, None, None, None]], 1)
            error = (error + change[half:].detach()) * visible[half:]
            age_label = (ages[:, None] - 45) / 20
            latent = discriminators.latent_losses(
                self.latent_discriminator, *(torch.cat([z, age_label], 1) for z in (code, prior))
            )
            area, departure = visible.mean(), (departure.square() * self.restraints).sum(1)
            return losses | {
                "age": weights.age * losses["age"],
                "reconstruction": weights.reconstruction * error.abs().sum(1).mean() / area,
                "latent": weights.latent * latent["latent"],
                "latent discriminator": latent["latent discriminator"],
                "variation": weights.variation * discriminators.total_variation(edit.tone),
                "restraint": weights.restraint * departure.mean() / area
                + weights.shade * local_mean(change, visible).square().mean() / area,
            }

    def _as_seen(
        self,
        small: Tensor,
        fake_small: Tensor,
        reals: tuple[Tensor, Tensor],
        fakes: tuple[Tensor, Tensor],
        shown: Tensor,
        corners: Tensor,
    ) -> tuple[Seen, Seen, Seen]:
        """Return the real faces, the fakes of the same ages, and where their skin is.

        A pair's four pictures get the same light, colour, outline, eyes and teeth, so that only
        the skin's detail can tell them apart.
        """
        light = local_mean(small, shown)
        common, skin = (light + partners(light)) / 2, shown * (1 - self.holes)
        overall = (common * skin).sum((2, 3), keepdim=True) / (skin.sum((2, 3), keepdim=True) + 1)
        overall = overall + pad((-0.9 - overall[:, :1]).relu() * 0.6, (0, 0, 0, 0, 0, 2))
        base = overall.expand_as(small)
        eyes = (small - light + partners(small - light)) / 2 * self.holes * shown
        shift = torch.randint(MAX_SHIFT, (2,), device=small.device)

        def seen(tones: tuple[Tensor, Tensor], light: Tensor) -> Seen:
            layers = torch.cat([base + eyes, light, skin], 1)
            sizes = enlarged(layers), enlarged(patches(layers, corners), 4)
            whole, patch = (
                self._rgb(big[:, :3] + (tone - big[:, 3:6]).clamp(-2, 1) * big[:, 6:])
                for tone, big in zip(tones, sizes, strict=True)
            )
            return Seen(_rolled(whole, shift), patch)

        places = torch.cat([skin, self.places.expand(len(skin), -1, -1, -1)], 1)
        where = Seen(avg_pool2d(_rolled(places, shift // 2), 2), patches(places, corners))
        fake = seen(fakes, local_mean(fake_small, shown))
        return seen(reals, light), Seen(*map(partners, fake)), where
