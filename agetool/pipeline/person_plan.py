"""Deciding each person's edit, and making it when it is first needed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from agetool.ageing.plan import ADULT, Plan
from agetool.cast.age_floor import may_be_minor, plan_for
from agetool.cast.role import Role
from agetool.faces.attributes import Attributes, estimate_person
from agetool.faces.views import View
from agetool.pipeline.models import Models
from agetool.tracking.grouping import grouped
from agetool.tracking.track import VIEWS, Track, joined_tracks, views_of

KNOT = 10  # years between the edits that an ageing face is mixed from
LIKELY_MINOR = 0.5  # one track is a noisier witness than a whole person


@dataclass(frozen=True)
class PersonPlan:
    """A role, with its ages settled."""

    role: Role
    source_age: float
    plans: dict[float, Plan]  # by the age asked for, rising; none for someone who is left alone
    tracks: Sequence[Track] = ()  # what is edited
    minors: Sequence[Track] = ()  # what is not, for the floor's sake

    @classmethod
    def of(cls, role: Role, models: Models) -> PersonPlan:
        attributes, change = estimate_person(models.estimator, views_of(role.tracks)), role.change
        if not change:
            return cls(role, attributes.age, {})
        guard = _guard(role.tracks, models) if models.has_own_estimator else attributes
        if role.saved:  # the floor still goes by the face in this footage
            known, change = (
                estimate_person(models.estimator, role.saved.views),
                role.saved.applied(change),
            )
            attributes = Attributes(attributes.years, known.sex, known.race)
            if change.source_age is None:
                change = replace(change, source_age=known.age)
        plan = plan_for(change, attributes, guard)
        plans = {plan.target_age: plan}
        if ages := [age for _, age in role.ages]:
            knots = {*ages, plan.source_age, *range(0, round(max(ages)), KNOT)}
            knots = {age for age in knots if min(ages) <= age <= max(ages)}
            plans = {
                age: plan_for(replace(change, to=age), attributes, guard) for age in sorted(knots)
            }
        if not any(plan.changes_anything for plan in plans.values()):
            return cls(role, plan.source_age, plans)
        minors = []
        if len(role.tracks) > 1 and any(p.target_age < p.source_age for p in plans.values()):
            minors = _minors_among(role.tracks, models)
        tracks = joined_tracks([track for track in role.tracks if track not in minors])
        if role.during:
            tracks = [t.part(span) for t in tracks for span in role.during if t.overlaps(span)]
        return cls(role, plan.source_age, plans, tracks, minors)

    @property
    def views(self) -> Sequence[View]:
        return self.role.saved.views if self.role.saved else views_of(self.role.tracks)

    @property
    def held_back(self) -> str:
        """How the floor held back the youngest age that was asked for, if it did."""
        return next((plan.held_back for plan in self.plans.values() if plan.held_back), "")

    def place_at(self, frame: int, seconds: np.ndarray) -> float:
        """Return where this frame's age lies among the plans: 1.5 is halfway from the second on."""
        if not self.role.ages:
            return 0
        frames, ages = zip(*self.role.ages, strict=True)
        age = np.interp(seconds[frame], seconds[list(frames)], ages)
        return float(np.interp(age, list(self.plans), range(len(self.plans))))

    def age_at(self, frame: int, seconds: np.ndarray) -> float:
        targets = [plan.target_age for plan in self.plans.values()] or [self.source_age]
        return float(np.interp(self.place_at(frame, seconds), range(len(targets)), targets))


def _guard(tracks: Sequence[Track], models: Models, views: int = VIEWS) -> Attributes:
    return estimate_person(models.floor_estimator, views_of(tracks, views))


def _minors_among(tracks: Sequence[Track], models: Models) -> list[Track]:
    """A child whom recognition or a cast sheet joins to an adult must not share their edit."""
    minors = {t for t in tracks if _guard([t], models, 3).chance_under(ADULT) >= LIKELY_MINOR}
    if len(people := grouped(tracks, models.face_models.recognise.thresholds)) > 1:
        for person in (p for p in people if may_be_minor(_guard(p.tracks, models))):
            minors.update(person.tracks)
    return [track for track in tracks if track in minors]
