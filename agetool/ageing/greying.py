"""How grey a head of hair is, and how grey it should become."""

from dataclasses import dataclass

import numpy as np

from agetool.ageing.head import HeadCrop, cached_per_parse
from agetool.ageing.plan import Plan
from agetool.ageing.skin import BLACK
from agetool.imaging.geometry import ramp
from agetool.networks.specs import Part

GREYING_AGES = 30, 79  # years at which no hair is grey yet, and all of it is
GREY_CHROMA = 0.17, 0.08  # hair's chroma over luma, less the light's, where not grey, and grey
GREY_LUMA = 0.2, 0.6  # likewise its luma, as a share of `Light.white`


def usual_grey(age: float) -> float:
    """Return the share of grey: the first strands at 35, half by the mid fifties."""
    return float(ramp(age, *GREYING_AGES))


@dataclass(frozen=True)
class Greying:
    """A change in the share of grey hair. At most one of `gained`, `lost` and `wanted` is set."""

    gained: float = 0  # the share of the coloured strands that turn grey
    lost: float = 0  # the share of the grey strands that get their colour back
    wanted: float | None = None  # or the share to end with, whatever the hair has now
    strength: float = 1  # 0..1, the share of the change toward `wanted` that is made

    @classmethod
    def of(cls, plan: Plan) -> Greying:
        strength = min(plan.strength, 1)
        if plan.hair == "keep":
            return cls()
        if plan.hair != "auto":
            return cls(wanted=plan.hair, strength=strength)
        return cls._between(usual_grey(plan.source_age), usual_grey(plan.target_age), strength)

    @classmethod
    def _between(cls, before: float, after: float, strength: float) -> Greying:
        if after >= before:
            return cls(gained=strength * (after - before) / max(1 - before, 1e-6))
        return cls(lost=strength * (1 - after / before))

    def resolved(self, head: HeadCrop) -> Greying:
        """Turn `wanted` into `gained` or `lost`, by how grey this head's hair is now."""
        if self.wanted is None:
            return self
        return self._between(grey_now(head), self.wanted, self.strength)


@cached_per_parse
def mean_colour(head: HeadCrop) -> np.ndarray:
    """Return the hair's mean Y, Cb and Cr."""
    weights = head[Part.HAIR] ** 2 + 1e-9
    return np.tensordot(weights, head.ycc, 2) / weights.sum()


def grey_now(head: HeadCrop) -> float:
    """Return how grey the hair is, 0..1.

    Hair is grey if it is pale and has no more colour than the light. Blond has more.
    """
    mean = mean_colour(head)
    colour = np.hypot(*(mean[1:] / (mean[0] + BLACK) - head.light.tint))
    return float(ramp(colour, *GREY_CHROMA) * ramp(mean[0] / head.light.white, *GREY_LUMA))


def redness(head: HeadCrop) -> np.ndarray:
    """Return a grid of Cr over luma, scaled so that the skin's mean is about 1."""
    redness = head.ycc[..., 2] / (np.abs(head.luma) + BLACK)
    return (redness + 0.01) / (abs(np.average(redness, weights=head[Part.SKIN] ** 2 + 1e-6)) + 0.01)
