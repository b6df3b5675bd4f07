"""Settling who is to be aged: everyone, the largest, a match, or a sheet's people."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from agetool.cast.change import Change
from agetool.cast.role import Role, name_of
from agetool.cast.saved_person import SUFFIX, SavedPerson
from agetool.cast.sheet import CastSheet
from agetool.errors import AgetoolError
from agetool.faces.attributes import estimate_person
from agetool.faces.similarity import MeanEmbedding, mean_embedding
from agetool.imaging.picture import Picture
from agetool.media.footage import Footage
from agetool.media.photos.photo import Photo
from agetool.pipeline.analyse import analyse_pictures, longest_gap
from agetool.pipeline.models import Models
from agetool.pipeline.paths import check_input, is_photo
from agetool.tracking.analysis import Analysis
from agetool.tracking.grouping import RIVAL, TrackGroup, grouped, matched, scores, second_matches
from agetool.tracking.manual import track_from_placement
from agetool.tracking.store import TrackStore
from agetool.tracking.track import Track, views_of

CLEARLY_LARGER = 1.5  # in area; of the face that a reference photo is taken to be of
NEARLY_AS_LARGE = 0.85


@dataclass(frozen=True)
class Reference:
    path: Path
    identity: MeanEmbedding
    saved: SavedPerson | None = None

    @classmethod
    def read(cls, path: Path, models: Models) -> Reference:
        if path.suffix.lower() == SUFFIX:
            saved = SavedPerson.read(path)
            seen = (
                models.face_models.recognise(Picture.of_rgb(v.head), v.mesh) for v in saved.views
            )
            return cls(path, mean_embedding(MeanEmbedding.of(*each) for each in seen), saved)
        if path.suffix:
            check_input(path)
        if not is_photo(path):
            raise AgetoolError(
                f"{path} cannot be a reference. Give a photo, or a saved {SUFFIX} file. To choose "
                "people by name, use `agetool scan`."
            )
        tracks = analyse_pictures([Photo(path).frame_at(0)], models).tracks
        if not tracks:
            raise AgetoolError(f"No face was found in {path}. Give a clearer reference.")
        largest, *rest = sorted(tracks, key=Track.area, reverse=True)
        if rest and largest.area() < CLEARLY_LARGER * rest[0].area():
            raise AgetoolError(f"{path} has {len(tracks)} faces. Crop it to the one to match.")
        return cls(path, largest.identity())


def age_of(tracks: Sequence[Track], models: Models) -> float:
    return estimate_person(models.estimator, views_of(tracks)).age


def everyone(groups: Sequence[TrackGroup], models: Models) -> list[Role]:
    """Return a role for each person, with nothing asked of it."""
    seconds = second_matches(groups, models.face_models.recognise.thresholds)
    return [
        Role(
            name_of(number),
            group.tracks,
            doubts={t: f"also like {name_of(seconds[t])}" for t in group.tracks if t in seconds},
        )
        for number, group in enumerate(groups)
    ]


def with_match(
    roles: Sequence[Role],
    groups: Sequence[TrackGroup],
    references: Sequence[Reference],
    models: Models,
) -> tuple[Role | None, list[Role]]:
    """Return the person in the references, if they are there, and everyone else."""
    identities, thresholds = (
        [reference.identity for reference in references],
        models.face_models.recognise.thresholds,
    )
    sure, doubts = matched(
        groups, identities, thresholds, lambda group: age_of(group.tracks, models)
    )
    sure = {track for role in roles for track in role.tracks if track in sure}  # and not yet taken
    others = [
        replace(role, tracks=rest, doubts=role.doubts | {t: doubts[t] for t in rest if t in doubts})
        for role in roles
        if (rest := [track for track in role.tracks if track not in sure])
    ]
    if not sure:
        return None, others
    saved = next((reference.saved for reference in references if reference.saved), None)
    tracks = sorted(sure, key=lambda track: (track.first, track.name))
    doubts = {t: doubt for role in roles for t, doubt in role.doubts.items() if t in sure}
    return Role(references[0].path.stem, tracks, saved=saved, doubts=doubts), others


def chosen_roles(
    analysis: Analysis,
    change: Change,
    references: Sequence[Reference],
    excluded: Sequence[Reference],
    only: str | None,
    models: Models,
) -> list[Role]:
    groups = grouped(analysis.tracks, models.face_models.recognise.thresholds)
    roles = [Role(name_of(number), group.tracks) for number, group in enumerate(groups)]
    spared = _spared(groups, references, excluded, models)
    aside = [
        replace(roles[n], doubts=dict.fromkeys(roles[n].tracks, why) if why else {})
        for n, why in spared.items()
    ]
    roles = [role for number, role in enumerate(roles) if number not in spared]
    groups = [group for number, group in enumerate(groups) if number not in spared]
    if only and roles:  # the main person is their own reference, so that the same doubts apply
        areas = [sum(track.area() for track in role.tracks) for role in roles]
        main = areas.index(max(areas))
        references = [Reference(Path(roles[main].name), groups[main].identity)]
        for number, role in enumerate(roles):
            if number != main and areas[number] > NEARLY_AS_LARGE * areas[main]:
                doubt = f"nearly as large as {roles[main].name}"
                roles[number] = replace(role, doubts=dict.fromkeys(role.tracks, doubt))
    if not references:
        return [*(replace(role, change=change) for role in roles), *aside]
    lead, others = with_match(roles, groups, references, models)
    return [*([replace(lead, change=change, doubts={})] if lead else []), *others, *aside]


def _spared(
    groups: Sequence[TrackGroup],
    references: Sequence[Reference],
    excluded: Sequence[Reference],
    models: Models,
) -> dict[int, str]:
    """Return the numbers of those who may be someone to leave alone, each with any doubt of it."""
    thresholds, spared = models.face_models.recognise.thresholds, {}
    for number, group in enumerate(groups if excluded else ()):
        wanted, unwanted = (
            scores(group.identity, [r.identity for r in each]) for each in (references, excluded)
        )
        best, rival = unwanted.max(), wanted.max(initial=-1)
        if best >= thresholds.doubt and best > rival - RIVAL:
            is_sure = best >= max(thresholds.same, rival + RIVAL) or bool(
                references and rival < thresholds.doubt
            )
            spared[number] = "" if is_sure else f"like {excluded[int(unwanted.argmax())].path.name}"
    return spared


def sheet_roles(
    sheet: CastSheet, footage: Footage, store: TrackStore, models: Models
) -> list[Role]:
    """Follow the faces that were placed by hand, into `store`."""
    analysis = sheet.analysis
    if footage.digest != analysis.digest:
        raise AgetoolError(
            f"{sheet.path} was made for {sheet.source}, whose pictures differ from those in "
            f"{footage.path}. Scan this file, and bring people over with `agetool save`."
        )
    roles = {role.name: role for role in sheet.roles}
    for number, face in enumerate(sheet.placed, 1):
        frames = islice(
            footage.frames(face.frames.start, analysis.timeline.stamps), len(face.frames)
        )
        pictures = zip(face.frames, (frame.picture().fields()[0] for frame in frames), strict=True)
        gap = longest_gap(footage)
        known = analysis.store, store
        if not (
            tracklet := track_from_placement(
                face.place, pictures, -number, store, known, models.face_models, gap
            )
        ):
            raise AgetoolError(
                f"{face.where} shows no face that is not in a track already. "
                "Check x, y, size and roll, or take it out."
            )
        ends = tracklet.first in analysis.cuts, tracklet.end == analysis.shot_end(tracklet.first)
        track = Track(
            store, tracklet.path, tracklet.first, tracklet.end, *ends, name=f"placed-{number}"
        )
        tracks = sorted([*roles[face.person].tracks, track], key=lambda track: track.first)
        roles[face.person] = replace(roles[face.person], tracks=tracks)
    return [role for role in roles.values() if role.tracks]
