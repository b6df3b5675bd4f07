"""Turning a `Change` into a `Plan`, under the rule that nobody is de-aged below 18."""

from dataclasses import replace

import numpy as np

from agetool.ageing.plan import ADULT, LEAST_CHANGE, Plan
from agetool.cast.change import Change
from agetool.faces.attributes import Attributes
from agetool.networks.specs import OLDEST, RACES, SEXES

# A face is de-aged only if its chance of being under SURELY_ADULT is less than DOUBT.
# benchmarks/floor.py measures how many minors other values would pass, and adults refuse.
SURELY_ADULT, DOUBT = 23, 0.05
PEAK_TOLERANCE = 0.05  # a map that was saved as JPEG is a little off everywhere
MAY_BE_MINOR = f"left alone: may be under {ADULT}"
ALREADY_AT_FLOOR = f"left alone: already about {ADULT}, the youngest allowed"


def plan_without_floor(change: Change, attributes: Attributes) -> Plan:
    """Resolve a change without the age floor, for previews and scores on tight face crops.

    Anything that is composited back into a frame must go through `with_floor`.
    """
    source = attributes.age if change.source_age is None else change.source_age
    target = change.to if change.to is not None else source + (change.by or 0)
    sex = np.eye(len(SEXES))[SEXES.index(change.sex)] if change.sex else attributes.sex
    race = np.eye(len(RACES))[RACES.index(change.race)] if change.race else attributes.race
    target = min(max(target, 0), OLDEST)
    look = sex, race, change.hair, change.seed
    return Plan(source, target, change.strength, *look, regions=dict(change.regions))


def may_be_minor(attributes: Attributes) -> bool:
    """Test the low tail of the estimate, since its mean puts nearly half of teenagers over 18."""
    return attributes.chance_under(SURELY_ADULT) >= DOUBT


def with_floor(plan: Plan, floor_estimate: Attributes) -> Plan:
    """Limit or cancel any de-ageing that could end under 18."""
    source, years_asked = plan.source_age, plan.source_age - plan.target_age
    if not plan.changes_age:
        return replace(plan, target_age=source)
    if years_asked < 0 or not plan.strength:
        return plan
    # The estimate applies even when --from is given, or a child could be declared to be 60.
    years_over_floor = min(source, floor_estimate.age) - ADULT
    if years_over_floor < 0 or may_be_minor(floor_estimate):
        return replace(plan, target_age=source, strength=0, limit=0, held_back=MAY_BE_MINOR)
    if years_over_floor < LEAST_CHANGE:
        return replace(plan, target_age=source, strength=0, limit=0, held_back=ALREADY_AT_FLOOR)
    years = min(years_asked, years_over_floor)
    limit = years_over_floor / years
    strength, held_back = min(plan.strength, limit), []
    if round(plan.target_age) < round(source - years):
        why = (
            f", since the face looks {floor_estimate.age:.0f}"
            if floor_estimate.age < source - 1
            else ""
        )
        held_back.append(f"asked for {plan.target_age:.0f}, stopped at {source - years:.0f}{why}")
    if strength < plan.strength:
        held_back.append(f"strength {plan.strength:g} cut to {strength:.2g}, to stay over {ADULT}")
    plan = replace(plan, target_age=source - years, strength=strength, limit=limit)
    if plan.peak > limit + PEAK_TOLERANCE:
        held_back.append(f"no region goes over {limit:.2g}, to stay over {ADULT}")
    return replace(plan, held_back="; ".join(held_back))
