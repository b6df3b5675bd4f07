"""Turning a `Change` into a `Plan`, under the rule that nobody is de-aged below 18."""

from dataclasses import replace

import numpy as np

from agetool.ageing.plan import ADULT, LEAST_CHANGE, Plan
from agetool.cast.change import Change
from agetool.faces.attributes import Attributes
from agetool.networks.specs import OLDEST, RACES, SEXES

# A face is de-aged only if its chance of being under SURELY_ADULT is less than DOUBT.
# benchmarks/floor.py measures what other values would let through, and turn away.
SURELY_ADULT, DOUBT = 23, 0.05
MAY_BE_MINOR = f"left alone: may be under {ADULT}"
ALREADY_AT_FLOOR = f"left alone: already about {ADULT}, the youngest allowed"


def plan_without_floor(change: Change, attributes: Attributes) -> Plan:
    """Only for tight crops of a face. Whatever goes back into a frame takes `plan_for`."""
    source = attributes.age if change.source_age is None else change.source_age
    target = change.to if change.to is not None else source + (change.by or 0)
    sex = np.eye(len(SEXES))[SEXES.index(change.sex)] if change.sex else attributes.sex
    race = np.eye(len(RACES))[RACES.index(change.race)] if change.race else attributes.race
    target = min(max(target, 0), OLDEST)
    return Plan(source, target, change.strength, sex, race, change.hair, change.seed)


def may_be_minor(attributes: Attributes) -> bool:
    """Go by the low end of the estimate: its mean takes nearly half of teenagers for adults."""
    return attributes.chance_under(SURELY_ADULT) >= DOUBT


def plan_for(change: Change, attributes: Attributes, guard: Attributes | None = None) -> Plan:
    """`guard` is the reading that the floor goes by, where that is not `attributes`."""
    plan, guard = plan_without_floor(change, attributes), guard or attributes
    source, asked = plan.source_age, plan.source_age - plan.target_age
    if not plan.changes_age:
        return replace(plan, target_age=source)
    if asked < 0 or not plan.strength:
        return plan
    # The estimate counts even beside --from, which could otherwise call a child 60.
    room = min(source, guard.age) - ADULT
    if room < 0 or may_be_minor(guard):
        return replace(plan, target_age=source, strength=0, held_back=MAY_BE_MINOR)
    if room < LEAST_CHANGE:
        return replace(plan, target_age=source, strength=0, held_back=ALREADY_AT_FLOOR)
    years = min(asked, room)
    strength, held_back = min(plan.strength, room / years), []
    if years < asked:
        why = f", since the face looks {guard.age:.0f}" if guard.age < source - 1 else ""
        held_back.append(f"asked for {plan.target_age:.0f}, stopped at {source - years:.0f}{why}")
    if strength < plan.strength:
        held_back.append(f"strength {plan.strength:g} cut to {strength:.2g}, to stay over {ADULT}")
    return replace(
        plan, target_age=source - years, strength=strength, held_back="; ".join(held_back)
    )
