"""The race- and age-conditioned adversarial autoencoder, which works on unwrapped skin.

The generator mixes learned maps, so that it is sharp at full size and cannot invent blotches.
Tone is (log luma, Cb / luma, Cr / luma), less its mean over the person's skin.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional


@dataclass(frozen=True)
class Condition:
    age: Tensor  # (batch,), years
    race: Tensor  # (batch, races), shares that add up to 1
    sex: Tensor  # (batch, sexes), likewise

    def aged(self, age: Tensor) -> "Condition":
        return Condition(age, self.race, self.sex)


@dataclass(frozen=True)
class Look:
    """A person at one age."""

    tone: Tensor  # (batch, 3, height, width)
    shape: Tensor  # (batch, 468, 3), in the head's own axes and in face sizes
    depth: Tensor  # (batch, 1, height, width): how deep the lines are, 1 being usual at 75


def hats(age: Tensor, knots: Tensor) -> Tensor:
    """Return (batch, knots) weights that interpolate linearly, and hold beyond the ends."""
    age = age.clamp(knots[0], knots[-1])[:, None]
    passed = ((age - knots[:-1]) / knots.diff()).clamp(0, 1)
    return -functional.pad(functional.pad(passed, (1, 0), value=1.0), (0, 1)).diff()


def mirrored(half: Tensor) -> Tensor:
    return torch.cat([half, half.flip(-1)], -1)


def resized(maps: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(maps, like.shape[-2:], mode="bilinear", antialias=True)


class Caae(nn.Module):
    # Fixed. Ageing is symmetric on average, so averages store the layout's left half.
    knots: Tensor  # (knots,), years
    layout_points: Tensor
    layout_triangles: Tensor
    tone_basis: Tensor  # (tones, 3, height, width / 2)
    shape_basis: Tensor  # (shapes, 468, 3)
    person_basis: Tensor  # (latent, 3, height / 2, width / 4)
    regions: Tensor  # (regions, height, width), adding up to 1
    lined: Tensor  # (height, width): where lines come with age, 0..1
    grain: Tensor  # (2, height, width): the way that lines run, as cos and sin of twice the angle
    atoms: Tensor  # (atoms, any height, any width) int8: lines, from another face in each region
    # Trained. A curve is (sexes, races, knots, values).
    encoder: Tensor  # as person_basis
    tone_curve: Tensor
    shape_curve: Tensor
    depth_curve: Tensor
    spread_curve: Tensor  # how much people differ along each latent axis
    atom_keys: Tensor  # (latent + sexes + races, regions, atoms)

    TRAINED = ("encoder", "tone_curve", "shape_curve", "depth_curve", "spread_curve", "atom_keys")
    ATOM_UNIT = 1 / 250

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        super().__init__()
        for name in self.tensor_names():
            tensor = tensors[name].float() if tensors[name].is_floating_point() else tensors[name]
            if name in self.TRAINED:
                self.register_parameter(name, nn.Parameter(tensor))
            else:
                self.register_buffer(name, tensor)

    @staticmethod
    def tensor_names() -> list[str]:
        return list(Caae.__annotations__)

    def read(self, curve: Tensor, condition: Condition) -> Tensor:
        ages = hats(condition.age, self.knots)
        return torch.einsum("bs,br,bk,srk...->b...", condition.sex, condition.race, ages, curve)

    def cohort_tone(self, condition: Condition) -> Tensor:
        return mirrored(torch.tensordot(self.read(self.tone_curve, condition), self.tone_basis, 1))

    def encode(self, tone: Tensor, visible: Tensor, condition: Condition) -> Tensor:
        """Return z in -1..1. It says how a face differs from its cohort, and so holds no age."""
        own = (tone - self.cohort_tone(condition)) * visible
        half = functional.avg_pool2d((own + own.flip(-1))[..., : own.shape[-1] // 2] / 2, 2)
        normal = torch.tensordot(half, self.encoder, ([1, 2, 3], [1, 2, 3]))
        return torch.erf(normal / self.read(self.spread_curve, condition) / 2**0.5)

    def generate(self, z: Tensor, condition: Condition) -> Look:
        cohort = self.cohort_tone(condition)
        normal = torch.erfinv(0.995 * z) * 2**0.5 * self.read(self.spread_curve, condition)
        own = resized(mirrored(torch.tensordot(normal, self.person_basis, 1)), cohort)
        shape = torch.tensordot(self.read(self.shape_curve, condition), self.shape_basis, 1)
        depth = torch.tensordot(self.read(self.depth_curve, condition), self.regions, 1)
        return Look(cohort + own, shape, depth[:, None])

    def lines(self, z: Tensor, condition: Condition, luck: Tensor | float = 0.0) -> Tensor:
        """Return (batch, 1, height, width) log luma: this person's lines at a depth of 1.

        `luck`, of shape (batch, regions, atoms), sways the choice toward another take.
        """
        traits = torch.cat([z, condition.sex, condition.race], 1)
        scores = torch.tensordot(traits, self.atom_keys, 1) + luck
        # Two faces share each region: more would blur into noise, and one would be recognisable.
        best, chosen = scores.topk(2)
        shares = torch.zeros_like(scores).scatter(2, chosen, 0.12 + 0.76 * (2 * best).softmax(2))
        regions = resized(self.regions[None], self.atoms)[0]
        atoms = self.atoms.float() * self.ATOM_UNIT
        mixed = sum(
            torch.tensordot(shares[:, n], atoms, 1) * region for n, region in enumerate(regions)
        )
        contrast = torch.tensordot(shares.square().sum(2), regions.square(), 1).clamp(0.3).rsqrt()
        return (mixed * contrast)[:, None]
