"""The conditional adversarial autoencoder (CAAE), which ages skin that is unwrapped to the layout.

The encoder takes a face to a latent code. The generator takes the face, a code, two ages, a race
and a sex to the change between those ages. It starts from the mean change of the face's cohort,
the people of that race and sex, and from the lines of real old skin, and learns how much of each
to use at each place, and what to add.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate, leaky_relu

from agetool.networks.specs import AGE_KNOTS, POINTS, RACES, SEXES, TONE_SIZE

SLOPE = 0.2  # of every leaky ReLU
STYLE, PLACES = 96, 7  # channels: of the condition, and of position
INPUT_GAINS = 4, 12, 12  # bring the channels of tone to about unit size
MAX_CHANGE = 0.45, 0.06, 0.06  # that the generator adds to each
MAX_DEEPENING = 1.5  # times a face's own lines
# What an untrained generator starts from, which it may double or take away: the share of a donor's
# lines, and of the cohort's mean change, whose folds are softened by averaging.
LINED_AGES, LINED = (24, 45, 75, 100), (0, 0.5, 1.65, 2)
COHORT_GAIN, BAND_RANGE = 2.6, 0.2
WARMTH = 0.45, 0.15  # the usual `Edit.warmth`, and how far from it the generator may go
CODE_MEMORY = 60  # steps, over which the codes' mean and spread are kept
HEAD_GAIN = 0.15  # on the last layer, whose outputs would otherwise saturate in a few steps
ONSET, OWN_ONSET = 24, 12  # years of change over which its tone comes in, and its use of own lines
COHORT_SIZE = TONE_SIZE[0] // 2, TONE_SIZE[1] // 2


class Maps(NamedTuple):
    """The generator's output: a batch of the maps of an `Edit`, which says what each one is."""

    tone: Tensor  # (batch, 3, height, width), at TONE_SIZE
    lines: Tensor  # (batch, 1, height, width), at DETAIL_SIZE
    own_lines: Tensor  # (batch, 1, height, width), at TONE_SIZE
    shape: Tensor  # (batch, 468, 3)
    warmth: Tensor  # (batch,)


def interpolation_weights(age: Tensor, knots: Tensor) -> Tensor:
    """Return (batch, knots) weights that interpolate linearly, and hold beyond the ends."""
    passed = ((age[:, None] - knots[:-1]) / (knots[1:] - knots[:-1])).clip(0, 1)
    none = 0 * passed[:, :1]
    return torch.cat([none + 1, passed], 1) - torch.cat([passed, none], 1)


def enlarged(maps: Tensor, factor: int = 2) -> Tensor:
    with torch.autocast(maps.device.type, enabled=False):  # or CUDA would go to 32 bits
        return interpolate(maps, scale_factor=float(factor), mode="bilinear")


def local_mean(maps: Tensor, visible: Tensor) -> Tensor:
    """Return the light and the skin's colour: a wide mean over the visible skin, at any size."""
    step = int(maps.shape[3]) * 8 // TONE_SIZE[0]
    small = avg_pool2d(torch.cat([maps * visible, visible], 1), step)
    for _ in range(4):
        small = avg_pool2d(small, 3, 1, 1)
    return enlarged(small[:, :-1] / (small[:, -1:] + 1e-3), step)


def _convolution(inputs: int, outputs: int, stride: int = 1, kernel: int = 3) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2)
    nn.init.kaiming_normal_(layer.weight, SLOPE)
    return layer


def _head(inputs: int, outputs: int) -> nn.Conv2d:
    """Return an output layer that starts at zero, so that training starts at the cohort's mean."""
    layer = nn.Conv2d(inputs, outputs, 3, 1, 1, bias=False)
    nn.init.zeros_(layer.weight)
    return layer


class Styled(nn.Module):
    """A convolution whose channels are scaled and shifted by the condition."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.convolution = _convolution(inputs, outputs, stride)
        self.modulation = nn.Linear(STYLE, 2 * outputs)

    def forward(self, features: Tensor, style: Tensor) -> Tensor:
        scale, shift = self.modulation(style)[..., None, None].chunk(2, 1)
        return leaky_relu(torch.addcmul(shift, self.convolution(features), 1 + scale), SLOPE)


class Rise(nn.Module):
    """One level of the generator on the way up, which doubles the size."""

    def __init__(self, inputs: int, width: int, depth: int) -> None:
        super().__init__()
        self.narrow = _convolution(inputs, width, kernel=1)
        self.layers = nn.ModuleList(Styled(width, width) for _ in range(depth))

    def forward(self, features: Tensor, skip: Tensor, style: Tensor) -> Tensor:
        features = enlarged(self.narrow(features)) + skip
        for layer in self.layers:
            features = layer(features, style)
        return features


class Caae(nn.Module):
    """The encoder and the generator.

    `skin` is (batch, 4, height, width) at TONE_SIZE: `Skin.tone` and then `Skin.visible`. Ages are
    in years. `race` and `sex` are shares that add up to 1.
    """

    knots: Tensor
    lined_ages: Tensor
    lined: Tensor
    input_gains: Tensor
    max_change: Tensor
    code_mean: Tensor
    code_spread: Tensor
    # Fitted, not trained. A curve is (sexes, races, knots, rank), and weights its basis.
    tone_curve: Tensor
    tone_basis: Tensor  # (rank, 3, height, width), at COHORT_SIZE
    shape_curve: Tensor
    shape_basis: Tensor  # (rank, 468, 3)
    coverage: Tensor  # at TONE_SIZE, 0..1: where the training faces showed skin

    def __init__(
        self, widths: Sequence[int], latent: int, rank: int = 16, by_race: bool = True
    ) -> None:
        """`widths` has the channels of five levels, from TONE_SIZE down."""
        super().__init__()
        self.sizes: dict[str, Any] = {
            "widths": list(widths),
            "latent": latent,
            "rank": rank,
            "by_race": by_race,
        }
        self.latent, self.by_race = latent, by_race
        constants = {
            "knots": AGE_KNOTS,
            "input_gains": INPUT_GAINS,
            "max_change": MAX_CHANGE,
            "lined_ages": LINED_AGES,
            "lined": LINED,
        }
        for name, values in constants.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), False)
        for name, shape in (("tone", (3, *COHORT_SIZE[::-1])), ("shape", (POINTS, 3))):
            curve = torch.zeros(len(SEXES), len(RACES), len(AGE_KNOTS), rank)
            self.register_buffer(f"{name}_curve", curve)
            self.register_buffer(f"{name}_basis", torch.zeros(rank, *shape))
        self.register_buffer("code_mean", torch.zeros(latent))
        self.register_buffer("code_spread", torch.ones(latent))
        self.register_buffer("coverage", torch.ones(TONE_SIZE[::-1]))

        labels = len(AGE_KNOTS) + len(RACES) + len(SEXES)
        steps = pairwise([4, *(width // 2 for width in widths)])
        self.encoder = nn.ModuleList(_convolution(*pair, 2) for pair in steps)
        self.code = nn.Linear(widths[-1] // 2 * 6 * 5 + labels, latent)
        self.style = nn.Sequential(
            nn.Linear(latent + labels + len(AGE_KNOTS) + 2, STYLE),
            nn.LeakyReLU(SLOPE),
            nn.Linear(STYLE, STYLE),
            nn.LeakyReLU(SLOPE),
        )
        self.places = nn.Parameter(torch.randn(1, PLACES, TONE_SIZE[1] // 16, TONE_SIZE[0] // 16))
        self.first = Styled(4 + 3 + 2 + PLACES, widths[0])
        self.falls = nn.ModuleList(Styled(*pair, 2) for pair in pairwise(widths))
        self.middle = Styled(widths[-1], widths[-1])
        self.rises = nn.ModuleList(
            Rise(inputs, width, 1 if width == widths[0] else 2)
            for inputs, width in pairwise(widths[::-1])
        )
        self.head = _head(widths[0], 10)

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray], sizes: dict[str, Any]) -> Caae:
        """Build it from a file's tensors and the `sizes` that were stored with them."""
        with torch.device("meta"):  # so that false sizes take no memory
            wanted = cls(**sizes).state_dict()
        if any(arrays[name].shape != tensor.shape for name, tensor in wanted.items()):
            raise ValueError("the sizes are not the tensors'")
        caae = cls(**sizes)
        caae.load_state_dict({name: torch.tensor(arrays[name]) for name in wanted})
        return caae

    def _labels(self, age: Tensor, race: Tensor, sex: Tensor) -> Tensor:
        passed = interpolation_weights(age, self.knots).cumsum(1)  # near ages share most of these
        return torch.cat([2 * passed - 1, race * (2.0 * self.by_race), 2 * sex - 1], 1)

    def _detail(self, skin: Tensor) -> Tensor:
        tone, visible = skin[:, :3], skin[:, 3:]
        detail = (tone - local_mean(tone, visible)) * self.input_gains[:, None, None]
        return torch.cat([detail.clamp(-4, 4) * visible, visible], 1)

    def encode(self, skin: Tensor, age: Tensor, race: Tensor, sex: Tensor) -> Tensor:
        """Return (batch, latent) in -1..1: what is particular to a face, whatever its age."""
        features = self._detail(skin)
        for layer in self.encoder:
            features = leaky_relu(layer(features), SLOPE)
        code = self.code(torch.cat([features.flatten(1), self._labels(age, race, sex)], 1)).float()
        if self.training:  # batches are too small for batch normalisation
            self.code_mean.lerp_(code.detach().mean(0), 1 / CODE_MEMORY)
            self.code_spread.lerp_((code.detach() - self.code_mean).abs().mean(0), 1 / CODE_MEMORY)
        return ((code - self.code_mean) * (0.65 / (self.code_spread + 1e-3))).tanh()

    def _cohort(self, ages: Tensor, race: Tensor, sex: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean change of tone, at TONE_SIZE, and of shape."""
        before, after = (interpolation_weights(ages[:, n], self.knots) for n in (0, 1))
        shares = sex[:, :, None, None] * race[:, None, :, None] * (after - before)[:, None, None]
        with torch.autocast(ages.device.type, enabled=False):
            tone, shape = (
                (shares.flatten(1) @ curve.flatten(0, 2) @ basis.flatten(1)).reshape(
                    -1, *basis.shape[1:]
                )
                for curve, basis in (
                    (self.tone_curve, self.tone_basis),
                    (self.shape_curve, self.shape_basis),
                )
            )
        return enlarged(tone), shape

    def forward(self, *inputs: Tensor) -> Maps:
        return self.generate(*inputs)[0]

    def generate(
        self, skin: Tensor, code: Tensor, ages: Tensor, race: Tensor, sex: Tensor, relief: Tensor
    ) -> tuple[Maps, Tensor]:
        """Return the edit, and the last layer's output, which is 0 where it keeps to its start.

        `ages` is (batch, 2), source and target. `relief` is the donors' lines, as `Maps.lines`.
        """
        years, (cohort, shape) = ages[:, 1:] - ages[:, :1], self._cohort(ages, race, sex)
        source = self._labels(ages[:, 0], race, sex)[:, : len(AGE_KNOTS)]
        condition = code, source, self._labels(ages[:, 1], race, sex), years / 20, years.sign()
        style = self.style(torch.cat(condition, 1))
        places = enlarged(0.7 * (self.places + self.places.flip(3)), 16).expand(
            skin.shape[0], -1, -1, -1
        )
        halved = avg_pool2d(relief, 2)
        broad = avg_pool2d(halved, 2)
        lined = interpolation_weights(ages.flatten(), self.lined_ages) @ self.lined[:, None]
        gained = (lined.view(-1, 2)[:, 1] - lined.view(-1, 2)[:, 0]).relu()[:, None, None, None]
        middle = halved - enlarged(broad)
        offered = torch.cat([10 * broad, 40 * avg_pool2d(middle.abs(), 2)], 1) * gained
        inputs = self._detail(skin), cohort * 3 * self.input_gains[:, None, None], offered, places
        features = torch.cat([layer.permute(0, 2, 3, 1) for layer in inputs], 3).permute(0, 3, 1, 2)
        skips = [self.first(features, style)]
        for fall in self.falls:
            skips.append(fall(skips[-1], style))
        features = self.middle(skips.pop(), style)
        for rise in self.rises:
            features = rise(features, skips.pop(), style)
        departure = HEAD_GAIN * self.head(features).float()
        change, gate, own, warmth, shares = departure.split([3, 1, 1, 1, 4], 1)

        # Each band of the donors' lines, from folds to pores, has its share. Shares are smooth and
        # close together: a line without the fold around it looks like a scratch.
        shares = avg_pool2d(avg_pool2d(shares.contiguous(), 4), 3, 1, 1)
        shares = (
            gained * (1 + shares.mean(1, keepdim=True).tanh()) * (1 + BAND_RANGE * shares.tanh())
        )
        folds = enlarged(avg_pool2d(broad, 4), 4)
        lines = enlarged(shares[:, :1], 4) * folds + enlarged(shares[:, 1:2], 4) * (broad - folds)
        lines = enlarged(lines) + enlarged(shares[:, 2:3], 8) * middle
        lines = enlarged(lines) + enlarged(shares[:, 3:], 16) * (relief - enlarged(halved))
        warmth = WARMTH[0] + WARMTH[1] * warmth.mean((1, 2, 3)).tanh()

        years = years[..., None, None]
        amount = (years.abs() / ONSET).tanh() * self.coverage
        change = self.max_change[:, None, None] * change.tanh()
        gate = 1 + amount * (COHORT_GAIN * (1 + gate.tanh()) - 1)
        own = (2 * own + (years / -40).clamp(-1, 1)).sigmoid() * (
            (years > 0) * (MAX_DEEPENING + 1) - 1
        )
        own = own * (years.abs() / OWN_ONSET).tanh() * self.coverage
        cohort = torch.cat([cohort[:, :1] * gate, cohort[:, 1:]], 1)
        tone = cohort * self.coverage + amount * change
        return Maps(tone, lines, own, shape, warmth), departure
