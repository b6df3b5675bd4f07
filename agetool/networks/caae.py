"""The conditional adversarial autoencoder (CAAE), which ages unwrapped skin.

It is conditioned on age, race and sex, and a cohort is the people who share those. The generator
mixes learned maps, so that it is sharp at full size and cannot invent blotches. Tone is (log luma,
Cb / luma, Cr / luma), less its mean over the person's skin.
"""

from dataclasses import dataclass

import numpy as np

from agetool.networks.arrays import Array, erf, library, resized


@dataclass(frozen=True)
class Condition:
    """The labels that the CAAE is conditioned on, for a batch of people."""

    age: Array  # (batch,), years
    race: Array  # (batch, races), shares that add up to 1
    sex: Array  # (batch, sexes), likewise

    def aged(self, age: Array) -> Condition:
        return Condition(age, self.race, self.sex)


@dataclass(frozen=True)
class Look:
    """The generator's output: a batch of people, each at one age."""

    tone: Array  # (batch, 3, height, width)
    shape: Array  # (batch, 468, 3), in the head's own axes and in face sizes
    depth: Array  # (batch, 1, height, width): how deep the lines are, 1 being usual at 75


def interpolation_weights(age: Array, knots: Array) -> Array:
    """Return (batch, knots) weights that interpolate linearly, and hold beyond the ends."""
    passed = ((age[:, None] - knots[:-1]) / (knots[1:] - knots[:-1])).clip(0, 1)
    none = 0 * passed[:, :1]
    return library(age).hstack([none + 1, passed]) - library(age).hstack([passed, none])


def mirrored(half: Array) -> Array:
    """Complete maps of the layout's left half with their mirror images."""
    return library(half).concatenate([half, library(half).flip(half, (-1,))], -1)


def enlarged(maps: Array, like: Array) -> Array:
    """Resize (..., height, width) maps to the height and width of `like`."""
    size, flat = (like.shape[-1], like.shape[-2]), maps.reshape(-1, *maps.shape[-2:])
    return (
        library(maps).stack([resized(m, size) for m in flat]).reshape(*maps.shape[:-2], *size[::-1])
    )


def _mixed(amounts: Array, basis: Array) -> Array:
    return library(basis).tensordot(amounts, basis, 1)


class Caae:
    """The CAAE's tensors, with its encoder and generator.

    They are ndarrays on a CPU, and Tensors on a GPU or in training. The annotated names are their
    keys in a weights file. Heights and widths are of the skin layout's TONE_SIZE.
    """

    # Fixed. Ageing is symmetric on average, so averages store the layout's left half.
    knots: Array  # (knots,), years
    layout_points: Array  # these two are as `Layout` takes them
    layout_triangles: Array
    tone_basis: Array  # (tones, 3, height, width / 2)
    shape_basis: Array  # (shapes, 468, 3)
    person_basis: Array  # (latent, 3, height / 2, width / 4)
    regions: Array  # (regions, height, width), adding up to 1
    lined: Array  # (height, width): where lines come with age, 0..1
    grain: Array  # (2, height, width): the way that lines run, as cos and sin of twice the angle
    atoms: Array  # (atoms, any height, any width) int8: lines, from another face in each region
    # Trained. A curve is (sexes, races, knots, values).
    encoder: Array  # as person_basis
    tone_curve: Array
    shape_curve: Array
    depth_curve: Array
    spread_curve: Array  # how much people differ along each latent axis
    atom_keys: Array  # (latent + sexes + races, regions, atoms)

    TRAINED = ("encoder", "tone_curve", "shape_curve", "depth_curve", "spread_curve", "atom_keys")
    ATOM_UNIT = 1 / 250  # the log luma of one step of `atoms`
    Z_LIMIT = 0.995  # scales z so that its inverse error function stays finite
    MAX_LEAD = 0.38  # the most by which the better of two atoms has more than half of a region

    def __init__(self, arrays: dict[str, Array]) -> None:
        for name in self.tensor_names():
            setattr(self, name, arrays[name])

    @staticmethod
    def tensor_names() -> list[str]:
        return list(Caae.__annotations__)

    def read(self, curve: Array, condition: Condition) -> Array:
        """Return a curve's (batch, values) at each person's sex, race and age."""
        groups = condition.sex[:, :, None, None] * condition.race[:, None, :, None]
        return library(curve).tensordot(
            groups * interpolation_weights(condition.age, self.knots)[:, None, None], curve, 3
        )

    def cohort_tone(self, condition: Condition) -> Array:
        """Return the (batch, 3, height, width) mean tone of each person's cohort."""
        return mirrored(_mixed(self.read(self.tone_curve, condition), self.tone_basis))

    def encode(self, tone: Array, visible: Array, condition: Condition) -> Array:
        """Return (batch, latent) z in -1..1: how a face differs from its cohort, without its age.

        `tone` is (batch, 3, height, width), and `visible` is (batch, 1, height, width) in 0..1.
        """
        own = (tone - self.cohort_tone(condition)) * visible
        half = (own + library(own).flip(own, (-1,)))[..., : own.shape[-1] // 2]
        half = half[..., ::2] + half[..., 1::2]
        half = (half[..., ::2, :] + half[..., 1::2, :]) / 8
        normal = library(own).tensordot(half, self.encoder, ([1, 2, 3], [1, 2, 3]))
        return erf(normal / self.read(self.spread_curve, condition) / 2**0.5)

    def generate(self, z: Array, condition: Condition) -> Look:
        cohort = self.cohort_tone(condition)
        normal = erf(self.Z_LIMIT * z, True) * 2**0.5 * self.read(self.spread_curve, condition)
        own = enlarged(mirrored(_mixed(normal, self.person_basis)), cohort)
        shape = _mixed(self.read(self.shape_curve, condition), self.shape_basis)
        depth = _mixed(self.read(self.depth_curve, condition), self.regions)
        return Look(cohort + own, shape, depth[:, None])

    def lines(self, z: Array, condition: Condition, noise: Array | float = 0.0) -> Array:
        """Return (batch, 1, height, width) log luma: this person's lines at a depth of 1.

        `noise`, (batch, regions, atoms), is added to the atoms' scores to vary the choice.
        """
        xp, regions = library(z), enlarged(self.regions, self.atoms)
        scores = _mixed(xp.hstack([z, condition.sex, condition.race]), self.atom_keys) + noise
        # Two faces share each region: more would blur into noise, and one would be recognisable.
        chosen = (-scores).argsort(-1)[..., :2]
        best = scores[np.arange(len(z))[:, None, None], np.arange(len(regions))[:, None], chosen]
        first = 0.5 + self.MAX_LEAD * xp.tanh(best[..., 0] - best[..., 1])
        shares = xp.stack([first, 1 - first], -1)[..., None, None]
        mixed = sum(
            (self.atoms[chosen[:, n]] * shares[:, n]).sum(1) * region
            for n, region in enumerate(regions)
        )
        # Mixing lowers the lines' contrast, which dividing by the root of this restores.
        power = _mixed(first**2 + (1 - first) ** 2, regions * regions).clip(0.3, np.inf)
        return (mixed * self.ATOM_UNIT / power**0.5)[:, None]
