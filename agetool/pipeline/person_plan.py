"""Resolving what was asked for a person into ages, edit plans and the tracks to edit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from agetool.ageing.edit import Edit
from agetool.ageing.greying import hair_note, recolours_scalp
from agetool.ageing.plan import ADULT, REGIONS, Plan
from agetool.ageing.retouch import Retouch
from agetool.cast.age_floor import may_be_minor, plan_without_floor, with_floor
from agetool.cast.change import Change
from agetool.cast.keyframes import Value
from agetool.cast.role import Role
from agetool.faces.attributes import Attributes, estimate_person
from agetool.faces.similarity import mean_embedding
from agetool.faces.views import View
from agetool.pipeline.models import Models
from agetool.pipeline.references import files_of, identity_of
from agetool.tracking.clustering import scores
from agetool.tracking.grouping import grouped
from agetool.tracking.store import TrackStore
from agetool.tracking.track import VIEWS, Track, joined_tracks, views_of

KNOT_SPACING = 10  # most years between the edits that are blended when age changes during a shot
# A single track is skipped at this probability of being under 18. It is laxer than the test of a
# whole person, because an estimate from one track is noisier.
TRACK_MINOR_PROBABILITY = 0.5
VIEWS_PER_TRACK = 3  # for that estimate
# Between the estimated ages of a saved person and of the footage. A parent can pass for their child
# in recognition, but is older.
MAX_YEARS_APART = 18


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
    views: Sequence[View] = ()  # the face crops from which the edit is computed
    retouch: Retouch | None = None

    @classmethod
    def of(cls, role: Role, models: Models) -> PersonPlan:
        views: Sequence[View] = views_of(role.tracks)
        attributes = estimate_person(models.estimator, views)
        if not role.change:
            return cls(role, attributes.age, {})
        floor_estimate = (
            _estimate_for_floor(role.tracks, models) if models.has_own_estimator else attributes
        )
        change, files = _at_peak(role.change, role), files_of(role.change, models)
        if role.saved:  # the floor still uses the estimate from this footage
            saved = estimate_person(models.estimator, role.saved.views)
            stated, source_age = role.saved.settings["source_age"], change.source_age
            saved_age = saved.age if stated is None else stated
            if _is_saved_person(role, abs(saved.age - attributes.age), models):
                views, source_age = (
                    role.saved.views,
                    saved_age if source_age is None else source_age,
                )
            else:
                files["look"] = role.saved.views, saved_age
            change = replace(role.saved.fill_defaults(change), source_age=source_age)
            attributes = Attributes(attributes.years, saved.sex, saved.race)
        asked = replace(plan_without_floor(change, attributes), **files)
        plans = {(plan := with_floor(asked, floor_estimate)).target_age: plan}
        if ages := [age for _, age in role.ages]:
            knots = {*ages, plan.source_age, *range(0, round(max(ages)), KNOT_SPACING)}
            plans = {
                age: with_floor(replace(asked, target_age=age), floor_estimate)
                for age in sorted(knots)
                if min(ages) <= age <= max(ages)
            }
        hairs = role.keyframes["hair"].values if "hair" in role.keyframes else [change.hair]
        variants = [replace(each, hair=hair) for each in plans.values() for hair in set(hairs)]
        if not any(each.changes_anything or (role.retouched and each.limit) for each in variants):
            return cls(role, plan.source_age, plans)
        minors = []
        if len(role.tracks) > 1 and any(p.target_age < p.source_age for p in plans.values()):
            minors = _minors_among(tuple(role.tracks), models)
        note, changes_scalp = "", False
        if set(hairs) != {"keep"}:
            hair = models.ageing_model.hair_of(views)
            note = max(hair_note(each, hair) for each in variants)
            changes_scalp = any(recolours_scalp(each, hair) for each in variants)
        planned = cls(role, plan.source_age, plans, (), minors, note, changes_scalp, views)
        return planned._editing(role.tracks)

    def _editing(self, tracks: Sequence[Track]) -> PersonPlan:
        tracks = [track for track in tracks if track not in self.minors]
        tracks = joined_tracks(
            [t.with_hidden_frames() if self.changes_scalp else t for t in tracks]
        )
        if during := self.role.during:
            tracks = [t.part(span) for t in tracks for span in during if t.overlaps(span)]
        return replace(self, tracks=tracks)

    def within(self, store: TrackStore) -> PersonPlan:
        """Return the plan of a person who is in several files, for the one with this store."""
        own, minors = (
            [t for t in ts if t.store is store] for ts in (self.role.tracks, self.minors)
        )
        doubts = {track: doubt for track, doubt in self.role.doubts.items() if track in own}
        plan = replace(self, role=replace(self.role, tracks=own, doubts=doubts), minors=minors)
        return plan._editing(own) if self.tracks else plan

    @property
    def held_back(self) -> str:
        """How the age floor limited the youngest target, in words; empty if it did not."""
        return next((plan.held_back for plan in self.plans.values() if plan.held_back), "")

    def keyed_at(self, frame: int, seconds: np.ndarray) -> dict[str, Value]:
        """Return the value at a frame of each setting that has keyframes."""
        return {name: keys.at(frame, seconds) for name, keys in self.role.keyframes.items()}

    def plan_index_at(self, frame: int, seconds: np.ndarray) -> float:
        """Return a frame's fractional index in `plans`: 1.5 is midway from the second to the third.

        `seconds` holds each frame's time.
        """
        if not self.role.ages:
            return 0
        frames, ages = zip(*self.role.ages, strict=True)
        age = np.interp(seconds[frame], seconds[list(frames)], ages)
        return float(np.interp(age, list(self.plans), range(len(self.plans))))

    def edit_at(
        self,
        plan_index: float,
        keyed: Mapping[str, Value],
        edit_of: Callable[[int, Plan], Edit],
        models: Models,
    ) -> Edit:
        """Return the edit to render, by a frame's `plan_index_at` and `keyed_at`.

        `edit_of` gives the network's edit for an index and its plan. Two are blended if the index
        is fractional.
        """

        def directed(index: int) -> Edit:
            plan = list(self.plans.values())[index]
            return models.ageing_model.directed(edit_of(index, plan), with_keyed(plan, keyed))

        lower, share = int(plan_index), plan_index % 1
        return directed(lower).toward(directed(lower + 1), share) if share else directed(lower)

    def retouched(self, retouch: Retouch | None) -> PersonPlan:
        return replace(self, retouch=retouch)

    def age_at(self, frame: int, seconds: np.ndarray) -> float:
        """Return the target age at a frame."""
        targets = [plan.target_age for plan in self.plans.values()] or [self.source_age]
        return float(np.interp(self.plan_index_at(frame, seconds), range(len(targets)), targets))


def with_keyed(plan: Plan, values: Mapping[str, Any]) -> Plan:
    """Return the plan with values from `PersonPlan.keyed_at`, still under the age floor."""
    return replace(
        plan,
        strength=min(values.get("strength", plan.strength), plan.limit),
        hair=values.get("hair", plan.hair),
        regions={name: values.get(name, plan.amount_of(name)) for name in REGIONS},
    )


def _at_peak(change: Change, role: Role) -> Change:
    """Return the change with the highest of each keyed amount, for the age floor to judge."""
    peaks = {
        name: max(map(float, keys.values))
        for name, keys in role.keyframes.items()
        if name != "hair"
    }
    strength = peaks.pop("strength", change.strength)
    return replace(change, strength=strength, regions=dict(change.regions) | peaks)


def _is_saved_person(role: Role, years_apart: float, models: Models) -> bool:
    """Say whether a role's saved person is the one in the footage, or only lends a look."""
    assert role.saved
    seen = mean_embedding(track.identity() for track in role.tracks)
    (score,) = scores(seen, [identity_of(role.saved.views, models)])
    return score >= models.face_models.recognise.thresholds.same and years_apart <= MAX_YEARS_APART


def _estimate_for_floor(tracks: Sequence[Track], models: Models, views: int = VIEWS) -> Attributes:
    return estimate_person(models.floor_estimator, views_of(tracks, views))


@lru_cache(1)  # the review page plans one person again and again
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
