"""Choosing who is aged: everyone, the largest, a match to a reference, or a sheet's people."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from agetool.ageing.plan import ADULT
from agetool.cast.archive_sheet import CastFace
from agetool.cast.change import Change
from agetool.cast.role import Role, default_name
from agetool.cast.saved_person import SavedPerson
from agetool.cast.sheet import CastSheet
from agetool.errors import AgetoolError
from agetool.faces.attributes import estimate_person
from agetool.faces.landmarks import Placement
from agetool.media.footage import Footage
from agetool.pipeline.analyse import longest_gap
from agetool.pipeline.models import Models
from agetool.pipeline.references import Reference, identity_of
from agetool.tracking.clustering import scores
from agetool.tracking.grouping import (
    RIVAL_MARGIN,
    TrackGroup,
    grouped,
    matched,
    second_matches,
)
from agetool.tracking.placed_faces import track_from_placement
from agetool.tracking.store import TrackStore
from agetool.tracking.track import SAME_PLACE, Track, views_of

# With `--only largest`, anyone with over this share of the main person's area is flagged.
RUNNER_UP_AREA_RATIO = 0.85
CHILD_CHANCE = 0.25  # of being under 18, from which `--only adults` leaves a face alone


def age_of(tracks: Sequence[Track], models: Models) -> float:
    return estimate_person(models.estimator, views_of(tracks)).age


def roles_for_groups(groups: Sequence[TrackGroup], models: Models) -> list[Role]:
    """Return a role with no change for each person, flagging tracks that also match another."""
    runners_up = second_matches(groups, models.face_models.recognise.thresholds)
    return [
        Role(
            default_name(number),
            group.tracks,
            doubts={
                t: f"also like {default_name(runners_up[t])}"
                for t in group.tracks
                if t in runners_up
            },
        )
        for number, group in enumerate(groups)
    ]


def split_off_match(
    roles: Sequence[Role],
    groups: Sequence[TrackGroup],
    references: Sequence[Reference],
    models: Models,
) -> tuple[Role | None, list[Role]]:
    """Return the role of the person in `references`, or None, and the other roles without them."""
    identities = [reference.identity for reference in references]
    thresholds = models.face_models.recognise.thresholds
    matches, doubts = matched(
        groups, identities, thresholds, lambda group: age_of(group.tracks, models)
    )
    # An earlier reference may have taken some of these tracks out of `roles`.
    matches = {track for role in roles for track in role.tracks if track in matches}
    others = [
        replace(role, tracks=rest, doubts=role.doubts | {t: doubts[t] for t in rest if t in doubts})
        for role in roles
        if (rest := [track for track in role.tracks if track not in matches])
    ]
    if not matches:
        return None, others
    saved = next((reference.saved for reference in references if reference.saved), None)
    tracks = sorted(matches, key=lambda track: (track.first, track.name))
    doubts = {t: doubt for role in roles for t, doubt in role.doubts.items() if t in matches}
    return Role(references[0].path.stem, tracks, saved=saved, doubts=doubts), others


def chosen_roles(
    tracks: Sequence[Track],
    change: Change,
    references: Sequence[Reference],
    excluded: Sequence[Reference],
    only: str | None,
    models: Models,
) -> list[Role]:
    """Return a role for each person in the tracks. Only those who are chosen have `change`."""
    groups = grouped(tracks, models.face_models.recognise.thresholds)
    roles = [Role(default_name(number), group.tracks) for number, group in enumerate(groups)]
    exclusions = _excluded_groups(groups, references, excluded, models)
    excluded_roles = [
        replace(roles[n], doubts=dict.fromkeys(roles[n].tracks, why) if why else {})
        for n, why in exclusions.items()
    ]
    roles = [role for number, role in enumerate(roles) if number not in exclusions]
    groups = [group for number, group in enumerate(groups) if number not in exclusions]
    if (
        only == "largest" and roles
    ):  # treat the main person as a reference, to flag doubtful tracks alike
        areas = [sum(track.area() for track in role.tracks) for role in roles]
        main = areas.index(max(areas))
        references = [Reference(Path(roles[main].name), groups[main].identity)]
        for number, role in enumerate(roles):
            if number != main and areas[number] > RUNNER_UP_AREA_RATIO * areas[main]:
                doubt = f"nearly as large as {roles[main].name}"
                roles[number] = replace(role, doubts=dict.fromkeys(role.tracks, doubt))
    if not references:
        return [*(replace(role, change=change) for role in roles), *excluded_roles]
    match, others = split_off_match(roles, groups, references, models)
    return [
        *([replace(match, change=change, doubts={})] if match else []),
        *others,
        *excluded_roles,
    ]


def _excluded_groups(
    groups: Sequence[TrackGroup],
    references: Sequence[Reference],
    excluded: Sequence[Reference],
    models: Models,
) -> dict[int, str]:
    """Return the indices of groups that may match `excluded`, each with a reason if unsure."""
    thresholds, exclusions = models.face_models.recognise.thresholds, {}
    for number, group in enumerate(groups if excluded else ()):
        match_scores, exclude_scores = (
            scores(group.identity, [r.identity for r in each]) for each in (references, excluded)
        )
        best_excluded, best_match = exclude_scores.max(), match_scores.max(initial=-1)
        if best_excluded >= thresholds.doubt and best_excluded > best_match - RIVAL_MARGIN:
            is_sure = best_excluded >= max(thresholds.same, best_match + RIVAL_MARGIN) or bool(
                references and best_match < thresholds.doubt
            )
            exclusions[number] = (
                "" if is_sure else f"like {excluded[int(exclude_scores.argmax())].path.name}"
            )
    return exclusions


def recognised_roles(tracks: Sequence[Track], sheet: CastSheet, models: Models) -> list[Role]:
    """Return roles for the people in other footage, with a sheet's settings for those it knows."""
    groups = grouped(tracks, models.face_models.recognise.thresholds)
    others = [Role(f"other-{number}", group.tracks) for number, group in enumerate(groups, 1)]
    found = []
    for role in (role for role in sheet.people_roles if role.change and role.tracks):
        views = views_of(role.tracks)
        reference = Reference(sheet.path, identity_of(views, models))
        match, others = split_off_match(others, groups, [reference], models)
        if match:
            saved = role.saved or SavedPerson.of(views, Change(by=0))
            found.append(replace(role, tracks=match.tracks, saved=saved))
    return [*found, *others]


def track_of(tracks: Sequence[Track], frame: int, place: Placement) -> Track | None:
    """Return the track that is at this place in this frame."""
    gaps = {t: t.place_at(frame).distance(place) for t in tracks if frame in t.frames}
    return min((t for t in gaps if gaps[t] < SAME_PLACE), key=gaps.__getitem__, default=None)


def cast_roles(tracks: Sequence[Track], faces: Sequence[CastFace]) -> list[Role]:
    """Return roles for the tracks that are these faces of an archive's sheet, found by place."""
    roles: dict[tuple, Role] = {}
    for face in faces:
        if track := track_of(tracks, face.frame, face.place):
            saved = SavedPerson.read(Path(face.look)) if face.look else None
            new = Role(face.name, (), face.change, saved=saved, note=face.note)
            key: tuple = face.name, face.change, face.note
            if key in roles and any(own.overlaps(track.frames) for own in roles[key].tracks):
                key += (face.id,)  # in a collage, one person may be of two ages
            role = roles.get(key, new)
            ids = {**role.faces, track.name: face.id}
            roles[key] = replace(role, tracks=[*role.tracks, track], faces=ids)
            tracks = [other for other in tracks if other is not track]
        elif face.change:
            raise AgetoolError(
                f"The face {face.id} of {face.name} is not found by these models. Run `agetool "
                "scan` again with them."
            )
    return list(roles.values())


def without_children(roles: Sequence[Role], models: Models) -> list[Role]:
    """Take the change from anyone who looks, or is said to be, under 18."""

    def is_child(role: Role, change: Change) -> bool:
        if change.source_age is not None and change.source_age < ADULT:
            return True
        estimate = estimate_person(models.floor_estimator, views_of(role.tracks))
        return estimate.chance_under(ADULT) >= CHILD_CHANCE

    return [
        replace(role, change=None, note="may be a child")
        if role.change and is_child(role, role.change)
        else role
        for role in roles
    ]


def check_footage(sheet: CastSheet, footage: Footage) -> None:
    if footage.digest != sheet.analysis.digest:
        raise AgetoolError(
            f"{sheet.path} was made for {sheet.source}, whose pictures differ from those in "
            f"{footage.path}. Scan this file, and bring people over with `agetool save`."
        )


def sheet_roles(
    sheet: CastSheet, footage: Footage, store: TrackStore, models: Models
) -> list[Role]:
    """Return a sheet's roles, after tracking its manually placed faces into `store`."""
    analysis = sheet.analysis
    check_footage(sheet, footage)
    roles = {role.name: role for role in sheet.people_roles}
    for number, face in enumerate(sheet.placed, 1):
        frames = islice(
            footage.frames(face.frames.start, analysis.timeline.stamps), len(face.frames)
        )
        pictures = zip(face.frames, (frame.picture().fields()[0] for frame in frames), strict=True)
        gap = longest_gap(footage)
        known = analysis.store, store
        tracklet = track_from_placement(
            face.place, pictures, -number, store, known, models.face_models, gap
        )
        if not tracklet:
            raise AgetoolError(
                f"{face.where} shows no face that is not in a track already. "
                "Check x, y, size and roll, or take it out."
            )
        shot = analysis.store.shot_around(tracklet.first)
        ends = tracklet.first == shot.start, tracklet.end == shot.stop
        track = Track(
            store, tracklet.id, tracklet.first, tracklet.end, *ends, name=f"placed-{number}"
        )
        tracks = sorted([*roles[face.person].tracks, track], key=lambda track: track.first)
        roles[face.person] = replace(roles[face.person], tracks=tracks)
    return [role for role in (*roles.values(), *sheet.roles[len(roles) :]) if role.tracks]
