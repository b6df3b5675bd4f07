"""The details of a file's summary: who was edited, and which frames an editor should check."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple

import numpy as np
from scipy.ndimage import median_filter

from agetool.cast.age_floor import MAY_BE_MINOR
from agetool.cast.flags import Flag
from agetool.faces.landmarks import turn_of
from agetool.pipeline.edit_cache import EditCache
from agetool.pipeline.person_plan import PersonPlan
from agetool.pipeline.summary import USERS_NOTE, FileSummary, Person, Range
from agetool.tracking.analysis import Analysis
from agetool.tracking.track import FADE_FRAMES, SMOOTH_FRAMES, TRIMMED, Track

FADED_CONFIDENCE = 0.5  # tracking confidence, 0 to 1, under which frames are reported as faded
PROFILE_TURN, PROFILE_FRAMES = 58, 15  # degrees as the mesh reads them, in most of so many frames
EDGE_ROOM = 0.6  # face sizes; a head that is lost nearer the picture's edge is taken to have left
WEAK_SHARE, WEAK = 0.33, "looks far less changed than was asked"  # below this `Edit.achieved`
WIDE_PAINT = 0.05  # of the face
MUCH_PAINT = "paint covers {:.0%} of the face, so it may hold the edit of an earlier look"
Finding = tuple[str, tuple[PersonPlan, Track] | None, range, str]  # kind, whose, frames and reason


def people_summaries(
    person_plans: Sequence[PersonPlan], analysis: Analysis, part: range
) -> list[Person]:
    """Return an entry for each track within `part`, by first frame and then from the left."""
    people = []
    for person_plan in person_plans:
        for track in (
            track.part(part) for track in person_plan.role.tracks if track.overlaps(part)
        ):
            is_minor = any(t.name == track.name for t in person_plan.minors)
            is_edited = any(
                t.tracklet_id == track.tracklet_id and t.overlaps(track.frames)
                for t in person_plan.tracks
            )
            target = person_plan.age_at(track.end - 1, analysis.timeline.seconds)
            ages = person_plan.source_age, target if is_edited else person_plan.source_age
            held_back = MAY_BE_MINOR if is_minor else person_plan.held_back
            person = Person(
                track.first,
                track.end - 1,
                round(ages[0], 1),
                round(ages[1], 1),
                is_edited,
                bool(held_back),
                person_plan.role.name,
                track.name,
                held_back
                or (_why_unchanged(person_plan) and f"left alone: {_why_unchanged(person_plan)}"),
                _face_id(person_plan, track.name),
                *(
                    round(n, 1)
                    for n in astuple(track.place_at((track.first + track.end - 1) // 2))[:3]
                ),
            )
            people.append((track.first, track.place_at(track.first).x, person))
    return [person for *_, person in sorted(people, key=lambda entry: entry[:2])]


def ranges_to_check(
    person_plans: Sequence[PersonPlan],
    analysis: Analysis,
    part: range,
    edit_cache: EditCache,
    frame_size: tuple[float, float],
) -> list[Range]:
    """Return the ranges of each of `Range.kind` within `part`, in order."""
    timeline, damaged = analysis.timeline, np.zeros(len(analysis.timeline), bool)
    damaged[analysis.store.damaged()] = True
    found: list[Finding] = [
        ("damaged", None, frames, "could not be decoded whole") for frames in _runs(damaged, 0)
    ]
    found += [entry for person_plan in person_plans for entry in _ranges_of(person_plan)]
    found += _jumps(person_plans)
    for plan in (plan for plan in person_plans if any(t.overlaps(part) for t in plan.tracks)):
        found += _lost_hair(plan, frame_size)
        if edit_cache.achieved(plan) < WEAK_SHARE:
            found += [("weak", (plan, track), track.frames, WEAK) for track in plan.tracks]
    ranges = []
    for kind, whose, frames, reason in found:
        if (first := max(frames.start, part.start)) < (end := min(frames.stop, part.stop)):
            name, face = (
                (whose[0].role.name, _face_id(whose[0], whose[1].name)) if whose else ("", "")
            )
            times = timeline.timecode(first), timeline.timecode(end)
            ranges.append(Range(kind, name, first, end - 1, *times, reason, face))
    return sorted(ranges, key=lambda r: (r.first_frame, r.last_frame, r.kind, r.name, r.reason))


def flags_in(files: Iterable[FileSummary]) -> Iterator[Flag]:
    """Yield all that a run found for someone to check."""
    for file in files:
        if file.error:
            yield Flag("failed", file.error, where=str(file.input))
        if file.is_users:
            yield Flag(
                "kept", USERS_NOTE, next((p.face for p in file.people), ""), 0, str(file.output)
            )
        for face in (face for face in file.people if face.floored):
            yield Flag("floor", face.note, face.face, face.first_frame)
        for each in (each for each in file.ranges if each.kind != "skipped"):
            where = f"{each.start} to {each.end}" if file.frames > 1 and each.start else ""
            middle = (each.first_frame + each.last_frame) // 2
            yield Flag(
                each.kind,
                each.reason,
                each.face,
                middle,
                where if each.face else f"{file.input} {where}",
            )


def _face_id(person_plan: PersonPlan, track: str) -> str:
    return person_plan.role.faces.get(track, track)


def _ranges_of(person_plan: PersonPlan) -> Iterator[Finding]:
    role = person_plan.role
    for track in role.tracks:
        held_back = MAY_BE_MINOR if track in person_plan.minors else person_plan.held_back
        if track in person_plan.minors or (held_back and not person_plan.tracks):
            yield (
                "skipped",
                (person_plan, track),
                track.frames,
                held_back.removeprefix("left alone: "),
            )
        elif track in role.doubts:
            yield (
                "doubtful",
                (person_plan, track),
                track.frames,
                f"left alone: {role.doubts[track]}",
            )
        elif not person_plan.tracks:
            yield (
                "skipped",
                (person_plan, track),
                track.frames,
                _why_unchanged(person_plan) or "not chosen",
            )
    for track in person_plan.tracks:
        for frames in _faded_ranges(track):
            yield "faded", (person_plan, track), frames, "hidden or turned away"
        for frames in _profile_ranges(track):
            yield (
                "profile",
                (person_plan, track),
                frames,
                "seen from the side, so the skin is aged less",
            )
        if person_plan.retouch and (cover := person_plan.retouch.cover) > WIDE_PAINT:
            yield "paint", (person_plan, track), track.frames, MUCH_PAINT.format(cover)
        if person_plan.hair_note:
            yield "hair", (person_plan, track), track.frames, person_plan.hair_note


def _lost_hair(person_plan: PersonPlan, frame_size: tuple[float, float]) -> Iterator[Finding]:
    """Yield where the hair's new colour fades in or out, with the head well inside the picture."""
    for track in person_plan.tracks if person_plan.changes_scalp else ():
        ends = (
            (track.opens_shot, track.first, 0),
            (track.closes_shot, track.end - 1, FADE_FRAMES - 1),
        )
        for is_cut, frame, before in ends:
            place = track.place_at(frame)
            room = min(place.x, place.y, frame_size[0] - place.x, frame_size[1] - place.y)
            if not is_cut and track.piece != TRIMMED and room > EDGE_ROOM * place.size:
                frames = track.part(range(frame - before, frame - before + FADE_FRAMES)).frames
                yield "hair", (person_plan, track), frames, "changes colour where the head is lost"


def _jumps(person_plans: Sequence[PersonPlan]) -> Iterator[Finding]:
    """Yield where one unbroken face passes from one person to another, and so changes its edit."""
    owners = [(track, plan) for plan in person_plans for track in plan.role.tracks]
    ends = {(track.store, track.tracklet_id, track.end): plan for track, plan in owners}
    for track, plan in owners:
        before = ends.get((track.store, track.tracklet_id, track.first), plan)
        if before is not plan and (before.tracks or plan.tracks):
            edited = plan if plan.tracks else before
            reason = f"one face passes from {before.role.name} to {plan.role.name}"
            yield "jump", (edited, track), range(track.first - 1, track.first + 1), reason


def _why_unchanged(person_plan: PersonPlan) -> str:
    """Say why someone is not edited, unless they were just not chosen."""
    plans = person_plan.plans.values()
    if not plans or any(plan.changes_age or plan.changes_anything for plan in plans):
        return person_plan.role.note
    return f"already about {person_plan.source_age:.0f}, and no other age was asked for"


def _faded_ranges(track: Track) -> list[range]:
    return _runs(track.confidence_and_presence(track.frames)[0] < FADED_CONFIDENCE, track.first)


def _profile_ranges(track: Track) -> list[range]:
    parts = (
        track.frames[at : at + SMOOTH_FRAMES] for at in range(0, len(track.frames), SMOOTH_FRAMES)
    )
    turns = np.concatenate([turn_of(track.store.meshes(track.tracklet_id, p)[0]) for p in parts])
    turns *= track.store.confidence(track.tracklet_id, track.frames) > 0  # not where it is hidden
    return _runs(median_filter(turns, PROFILE_FRAMES, mode="nearest") > PROFILE_TURN, track.first)


def _runs(flags: np.ndarray, first: int) -> list[range]:
    """Return the runs of True as ranges of frames, where `flags[0]` is frame `first`."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)) + first
    return [range(*pair) for pair in edges.reshape(-1, 2).tolist()]
