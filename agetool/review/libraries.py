"""The faces that a cast sheet is about: a film's tracks, or those catalogued in a folder."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from agetool.cast.archive_sheet import ArchiveSheet
from agetool.cast.catalogue import Catalogue, CataloguedFace, signature_of
from agetool.cast.contact_sheet import face_jpeg
from agetool.cast.role import Role
from agetool.cast.sheet import CastSheet
from agetool.errors import AgetoolError
from agetool.faces.observation import Observation
from agetool.faces.similarity import Embeddings, mean_embedding
from agetool.imaging.picture import Picture
from agetool.media.footage import Footage
from agetool.pipeline.analyse import analyse_pictures, open_footage
from agetool.pipeline.examples import picture_numbered
from agetool.pipeline.models import Models
from agetool.pipeline.person_plan import PersonPlan
from agetool.pipeline.retouches import with_retouches
from agetool.pipeline.selection import cast_roles, check_footage, track_of
from agetool.tracking.clustering import scores
from agetool.tracking.track import Track, views_of


@dataclass(frozen=True)
class FaceInfo:
    label: str  # its file, or its timecodes
    frames: range  # that can be shown
    frame: int  # the best of those


@dataclass(frozen=True, eq=False)
class Scene:
    """A face in one frame."""

    picture: Picture
    observation: Observation
    track: Track
    frame: int  # of the track
    seconds: np.ndarray  # the time of each frame of its footage


class Library(Protocol):
    """A face is named as the sheet names it. An unknown one raises `AgetoolError`."""

    source: Path

    def read(self, text: str) -> Any:
        """Return the sheet that this text makes, or raise for a mistake in it."""

    def state(self) -> object:
        """Return what changes when a scan adds faces."""

    def listing(self, sheet: Any) -> Iterator[tuple[str, str, float]]:
        """Yield each face, its person, and how sure it is that they are that person."""

    def embeddings(self) -> tuple[list[str], Embeddings]: ...

    def thumbnail(self, face: str) -> bytes: ...

    def info(self, face: str) -> FaceInfo: ...

    def scene(self, face: str, frame: int) -> Scene: ...

    def plan(
        self, sheet: Any, face: str, scene: Scene, trial: Mapping[str, Any]
    ) -> PersonPlan | None:
        """Plan a face as a run would, with `trial` over its settings. None means it is no face."""


def _unknown(face: str) -> AgetoolError:
    return AgetoolError(f"There is no face {face} in this job. Load the page again.")


class FilmLibrary:
    def __init__(self, sheet: CastSheet, source: Path, models: Models) -> None:
        self.source, self._sheet, self._models = source, sheet, models
        self._analysis = sheet.analysis
        self._tracks = {track.name: track for track in sheet.analysis.tracks}
        self._identity = cache(Track.identity)
        self._retouches: dict[tuple, Any] = {}

    @cached_property
    def _footage(self) -> Footage:
        check_footage(self._sheet, footage := open_footage(self.source, self._sheet.colorspace))
        return footage

    def read(self, text: str) -> CastSheet:
        return CastSheet(self._sheet.path, text, self._analysis)

    def state(self) -> None:
        return None

    def _track(self, face: str) -> Track:
        if face not in self._tracks:
            raise _unknown(face)
        return self._tracks[face]

    def listing(self, sheet: CastSheet) -> Iterator[tuple[str, str, float]]:
        for name, tracks in sheet.tracks_by_person.items():
            own = {track.name: self._identity(self._tracks[track.name]) for track in tracks}
            whole = mean_embedding(own.values()) if own else None
            for face, identity in own.items():
                rest = whole - identity if whole and len(own) > 1 else identity
                yield face, name, float(scores(identity, [rest])[0])

    def embeddings(self) -> tuple[list[str], Embeddings]:
        tables = [self._identity(track).embeddings.table for track in self._tracks.values()]
        return list(self._tracks), Embeddings.of_table(np.vstack(tables))

    def thumbnail(self, face: str) -> bytes:
        return face_jpeg(views_of([self._track(face)], 1)[0])

    def info(self, face: str) -> FaceInfo:
        track, timecode = self._track(face), self._analysis.timeline.timecode
        return FaceInfo(f"{face}  {timecode(track.first)}", track.frames, track.best_frame)

    def scene(self, face: str, frame: int) -> Scene:
        track, timeline = self._track(face), self._analysis.timeline
        picture = next(self._footage.frames(frame, timeline.stamps)).picture().fields()[0]
        return Scene(picture, next(track.observations(frame)), track, frame, timeline.seconds)

    def plan(
        self, sheet: CastSheet, face: str, scene: Scene, trial: Mapping[str, Any]
    ) -> PersonPlan | None:
        parts = (
            (name, track)
            for name, tracks in sheet.tracks_by_person.items()
            for track in tracks
            if track.name == face and scene.frame in track.frames
        )
        if not (part := next(parts, None)):
            return None
        plan = PersonPlan.of(role := sheet.role_for(*part, trial), self._models)
        if not role.retouched or not role.change:
            return plan
        # Paint is lifted once, against the saved look, since that takes seconds.
        key = tuple((frame, path, signature_of(path)) for frame, path in role.retouched)
        if key not in self._retouches:
            saved = [PersonPlan.of(sheet.role_for(*part), self._models)]
            (lifted,) = with_retouches(saved, self._footage, self._analysis, self._models)
            self._retouches[key] = lifted.retouch
        return plan.retouched(self._retouches[key])


class ArchiveLibrary:
    def __init__(
        self, sheet: ArchiveSheet, source: Path, catalogue: Catalogue, models: Models
    ) -> None:
        self.source, self._sheet, self._catalogue, self._models = source, sheet, catalogue, models
        self._listing = lru_cache(1)(lambda _: catalogue.listing())
        self.read, self.embeddings = partial(ArchiveSheet, sheet.path), catalogue.embeddings

    def state(self) -> str | None:
        return signature_of(self._sheet.analysis_path)

    def _face(self, face: str) -> CataloguedFace:
        if not (entry := self._catalogue.face(face)):
            raise _unknown(face)
        return entry

    def listing(self, sheet: ArchiveSheet) -> Iterator[tuple[str, str, float]]:
        name_of_group, decided = cache(sheet.name_of_group), sheet.decisions
        for face, group, sureness in self._listing(self.state()):
            name = sheet.name_of(face, group) if face in decided else name_of_group(group)
            yield face, name, sureness

    def thumbnail(self, face: str) -> bytes:
        if not (jpeg := self._catalogue.picture(face)):
            raise _unknown(face)
        return jpeg

    def info(self, face: str) -> FaceInfo:
        entry = self._face(face)
        place = self._catalogue.place_of(entry.digest)
        return FaceInfo(str(place), range(entry.frame, entry.frame + 1), entry.frame)

    def scene(self, face: str, frame: int) -> Scene:
        entry = self._face(face)
        place = self._catalogue.place_of(entry.digest) or Path()
        if place.is_absolute() or ".." in place.parts or not (self.source / place).is_file():
            raise AgetoolError(f"{place} is not in {self.source}. Run `agetool scan` again.")
        footage = open_footage(self.source / place, self._sheet.colorspace)
        picture = picture_numbered(footage, frame)
        track = track_of(analyse_pictures([picture], self._models).tracks, 0, entry.place)
        if not track:
            raise AgetoolError(f"This face is not found in a still of {place}. Choose another.")
        return Scene(picture, next(track.observations()), track, 0, np.zeros(1))

    def plan(
        self, sheet: ArchiveSheet, face: str, scene: Scene, trial: Mapping[str, Any]
    ) -> PersonPlan | None:
        if not (cast := sheet.cast(self._face(face), 0, dict(trial))):
            return None
        roles: list[Role] = cast_roles([scene.track], [cast.in_frame(0)])
        return PersonPlan.of(roles[0], self._models)
