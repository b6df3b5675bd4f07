"""Resolving what was asked for a person into ages, edit plans and the tracks to edit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from agetool.ageing.greying import hair_note, recolours_scalp
from agetool.ageing.plan import ADULT, Plan
from agetool.cast.age_floor import may_be_minor, plan_for
from agetool.cast.role import Role
from agetool.faces.attributes import Attributes, estimate_person
from agetool.faces.views import View
from agetool.pipeline.models import Models
from agetool.pipeline.references import guides_of
from agetool.tracking.grouping import grouped
from agetool.tracking.track import VIEWS, Track, joined_tracks, views_of

KNOT_SPACING = 10  # most years between the edits that are blended when age changes during a shot
# A single track is skipped at this probability of being under 18. It is laxer than the test of a
# whole person, because an estimate from one track is noisier.
TRACK_MINOR_PROBABILITY = 0.5
VIEWS_PER_TRACK = 3  # for that estimate


@dataclass(frozen=True)
class PersonPlan:
    """A `Role` with its source age estimated and the age floor applied."""

    role: Role
    source_age: float
    plans: dict[float, Plan]  # by target age, ascending; empty if no change was asked for
    tracks: Sequence[Track] = ()  # the tracks to edit
    minors: Sequence[Track] = ()  # the tracks skipped because they may show a minor
    hair_note: str = ""  # why the hair changes less than was asked
    changes_scalp: bool = False  # whether any plan recolours the hair on the head

    @classmethod
    def of(cls, role: Role, models: Models) -> PersonPlan:
        attributes, change = estimate_person(models.estimator, views_of(role.tracks)), role.change
        if not change:
            return cls(role, attributes.age, {})
        floor_estimate = (
            _estimate_for_floor(role.tracks, models) if models.has_own_estimator else attributes
        )
        if role.saved:  # the floor still uses the estimate from this footage
            saved_attributes = estimate_person(models.estimator, role.saved.views)
            change = role.saved.fill_defaults(change)
            attributes = Attributes(attributes.years, saved_attributes.sex, saved_attributes.race)
            if change.source_age is None:
                change = replace(change, source_age=saved_attributes.age)
        plan = plan_for(change, attributes, floor_estimate)
        plans = {plan.target_age: plan}
        if ages := [age for _, age in role.ages]:
            knots = {*ages, plan.source_age, *range(0, round(max(ages)), KNOT_SPACING)}
            knots = {age for age in knots if min(ages) <= age <= max(ages)}
            plans = {
                age: plan_for(replace(change, to=age), attributes, floor_estimate)
                for age in sorted(knots)
            }
        guides = guides_of(change, models)
        plans = {age: replace(each, guides=guides) for age, each in plans.items()}
        if not any(plan.changes_anything for plan in plans.values()):
            return cls(role, plan.source_age, plans)
        minors = []
        if len(role.tracks) > 1 and any(p.target_age < p.source_age for p in plans.values()):
            minors = _minors_among(role.tracks, models)
        tracks = [track for track in role.tracks if track not in minors]
        note, changes_scalp = "", False
        if change.hair != "keep":
            hair = models.ageing_model.hair_of(_views_of(role))
            note = max(hair_note(each, hair) for each in plans.values())
            changes_scalp = any(recolours_scalp(each, hair) for each in plans.values())
        tracks = joined_tracks([t.with_hidden_frames() if changes_scalp else t for t in tracks])
        if role.during:
            tracks = [t.part(span) for t in tracks for span in role.during if t.overlaps(span)]
        return cls(role, plan.source_age, plans, tracks, minors, note, changes_scalp)

    @property
    def views(self) -> Sequence[View]:
        """The face crops from which the edit is computed."""
        return _views_of(self.role)

    @property
    def held_back(self) -> str:
        """How the age floor limited the youngest target, in words; empty if it did not."""
        return next((plan.held_back for plan in self.plans.values() if plan.held_back), "")

    def plan_index_at(self, frame: int, seconds: np.ndarray) -> float:
        """Return a frame's fractional index in `plans`: 1.5 is midway from the second to the third.

        `seconds` holds each frame's time.
        """
        if not self.role.ages:
            return 0
        frames, ages = zip(*self.role.ages, strict=True)
        age = np.interp(seconds[frame], seconds[list(frames)], ages)
        return float(np.interp(age, list(self.plans), range(len(self.plans))))

    def age_at(self, frame: int, seconds: np.ndarray) -> float:
        """Return the target age at a frame."""
        targets = [plan.target_age for plan in self.plans.values()] or [self.source_age]
        return float(np.interp(self.plan_index_at(frame, seconds), range(len(targets)), targets))


def _views_of(role: Role) -> Sequence[View]:
    return role.saved.views if role.saved else views_of(role.tracks)


def _estimate_for_floor(tracks: Sequence[Track], models: Models, views: int = VIEWS) -> Attributes:
    return estimate_person(models.floor_estimator, views_of(tracks, views))


def _minors_among(tracks: Sequence[Track], models: Models) -> list[Track]:
    """Return tracks that may show a child whom recognition or a cast sheet joined to an adult."""
    minors = {
        t
        for t in tracks
        if _estimate_for_floor([t], models, VIEWS_PER_TRACK).chance_under(ADULT)
        >= TRACK_MINOR_PROBABILITY
    }
    if len(people := grouped(tracks, models.face_models.recognise.thresholds)) > 1:
        for person in (p for p in people if may_be_minor(_estimate_for_floor(p.tracks, models))):
            minors.update(person.tracks)
    return [track for track in tracks if track in minors]
