"""How grey a head of hair should become."""

from dataclasses import dataclass, replace

from agetool.ageing.hair_colour import HairColour
from agetool.ageing.pigment import DARK, Pigment
from agetool.ageing.plan import Plan
from agetool.imaging.geometry import ramp

GREYING_AGES = 30, 79  # years at which no hair is grey yet, and all of it is
WHITE_SHARES = 0.7, 1.0  # the shares of grey, as asked for, over which grey becomes white
MIN_AREA = 0.005  # square face sizes; less hair than this counts as none
STRANDED_AREAS = 0.05, 0.6  # over which drawn strands come in; cropped hair has no long ones
NOTED_SHORTFALL = 0.15  # a smaller share of grey that is asked for and not given is not reported
PALE, BLOND_SHORTFALL = 0.4, 0.5  # from this lightness, so much darkening not given is reported


def usual_grey(age: float) -> float:
    """Return the share of grey: the first strands at 35, half by the mid fifties."""
    return float(ramp(age, *GREYING_AGES))


@dataclass(frozen=True)
class Greying:
    """A change in the share of grey hair. At most one of `gained` and `lost` is set."""

    gained: float = 0  # the share of the coloured strands that turn grey
    lost: float = 0  # the share of the grey strands that get their colour back
    scalp: float = 1  # the share of that change which the scalp gets; brows and beard get it all
    strands: float = 1  # the share of the drawn strands that the scalp gets
    white: float = 0  # from the grey that looks most natural, at 0, to true white
    pigment: Pigment = DARK  # the colour that comes back
    lightens: bool = False  # whether that is paler than the hair is now
    brows: float = 1  # multiplies their change
    beard: float = 1

    @classmethod
    def of(cls, plan: Plan, hair: HairColour) -> Greying:
        if plan.hair == "keep":
            return cls()
        before, after, is_sure, white = hair.grey, plan.hair, True, 0.0
        if isinstance(after, str):
            is_sure = hair.is_certain
            before, after = usual_grey(plan.source_age), usual_grey(plan.target_age)
        else:
            white = ramp(after, *WHITE_SHARES)
        strength = min(plan.strength, 1)
        greying = cls(brows=plan.amount_of("brows"), beard=plan.amount_of("beard"))
        if plan.pigment and (after < before or plan.hair == 0):  # whatever colour it seems now
            lost = strength * (1 - after / max(before, 1e-6))
            lightens = plan.pigment.lightness > hair.lightness
            return replace(greying, lost=lost, pigment=plan.pigment, lightens=lightens)
        if after < before:
            return replace(greying, lost=strength * (1 - after / before), scalp=is_sure * hair.grey)
        return replace(
            greying,
            gained=strength * max((after - before) / max(1 - before, 1e-6), white),
            scalp=max(is_sure * hair.most_greying, white),
            strands=float(ramp(hair.area, *STRANDED_AREAS)),
            white=white,
        )

    def toward(self, other: Greying, share: float) -> Greying:
        """Mix in `share` of the same person's greying for another age."""
        gained, lost = (
            self.gained + share * (other.gained - self.gained),
            self.lost + share * (other.lost - self.lost),
        )
        nearer = (
            self
            if (self.gained + self.lost) * (1 - share) > (other.gained + other.lost) * share
            else other
        )
        return replace(nearer, gained=gained, lost=lost)


def recolours_scalp(plan: Plan, hair: HairColour) -> bool:
    greying = Greying.of(plan, hair)
    return bool(hair.area >= MIN_AREA and (greying.gained + greying.lost) * greying.scalp)


def hair_note(plan: Plan, hair: HairColour) -> str:
    """Say why the scalp changes less than the plan asks, if it does."""
    greying = Greying.of(plan, hair)
    if hair.area < MIN_AREA:
        return "not found: the head may be bald or covered" * (greying.gained > NOTED_SHORTFALL)
    if plan.pigment and plan.hair != "keep":
        return "not given its colour, which is for de-ageing" * (not greying.lost)
    if greying.white * (1 - hair.most_greying) > NOTED_SHORTFALL:
        return "may look painted: it is dark, and the picture shows too few strands"
    if plan.hair == "auto" and not hair.is_certain:
        is_asked = greying.gained + greying.lost * hair.grey > NOTED_SHORTFALL
        return "left alone: it may be cloth, or is lost against its background" * is_asked
    if greying.lost * (1 - hair.grey) > BLOND_SHORTFALL and hair.lightness > PALE:
        return "left as it is, or nearly: it may be blond and not grey"
    is_short = greying.gained * (1 - greying.scalp) > NOTED_SHORTFALL
    return "greyed less: the picture shows too few strands" * is_short
