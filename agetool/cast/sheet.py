"""Reading the cast sheet of a film. docs/film.md describes its keys."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from agetool.cast.change import Change
from agetool.cast.role import Role
from agetool.cast.saved_person import SavedPerson
from agetool.cast.sheet_file import UNDECIDED, SheetFile, is_archive_sheet
from agetool.cast.sheet_settings import SETTING_KEYS
from agetool.cast.toml_table import TomlTable
from agetool.errors import AgetoolError, nearest
from agetool.faces.landmarks import Placement
from agetool.tracking.analysis import Analysis
from agetool.tracking.track import Track, views_of

INFO_KEYS = ("screen_time", "shots", "estimated_age")  # written by a scan, and never read
PERSON_KEYS = (*SETTING_KEYS, "tracks", "same_as", "faces", *INFO_KEYS)
FACE_KEYS = ("at", "until", "x", "y", "size", "roll")


@dataclass(frozen=True)
class PlacedFace:
    """A face that the detector missed, placed in frame coordinates by a `faces` entry."""

    person: str
    frames: range
    place: Placement
    where: str  # its file and key, for errors


class CastSheet(SheetFile):
    """A film's validated cast sheet: its roles, and the analysis that it refers to.

    `roles` has one for each person, and then one for each track with a decision of its own. The
    caller closes `analysis.store`.
    """

    def __init__(
        self, path: Path, text: str | None = None, analysis: Analysis | None = None
    ) -> None:
        """Raises `AgetoolError` for any mistake that can be found without the footage.

        `text` and `analysis` stand in for what the files hold.
        """
        if text is None and is_archive_sheet(path):
            raise AgetoolError(f"{path} is the cast sheet of a folder. Give it to `age` with one.")
        super().__init__(path, text, PERSON_KEYS)
        self.analysis = analysis or Analysis.load(self.analysis_path)
        self.timeline, self.files = self.analysis.timeline, [path]
        if self._top.text("fingerprint").lower() != self.analysis.fingerprint:
            raise AgetoolError(
                f"{path} does not belong with {self._top.text('analysis')}, which is from another "
                "scan. Put the sheet's own analysis back, or run `agetool scan` again."
            )
        self.placed: list[PlacedFace] = []
        listed: dict[str, list[Track]] = {}
        for name, person in self.people.items():
            owner = self.owner_of(name)
            listed.setdefault(owner, []).extend(self._tracks(person))
            self.placed += [
                self._placed_face(owner, person, face) for face in person.entries("faces")
            ]
        self._check_no_overlap(listed)
        self.tracks_by_person = self._decided(listed)
        own = {face for face, each in self.decisions.items() if each.leave or each.settings}
        self.people_roles = [
            self._role(name, [track for track in tracks if track.name not in own])
            for name, tracks in self.tracks_by_person.items()
        ]
        self.roles = self.people_roles + [
            self.role_for(name, track)
            for name, tracks in self.tracks_by_person.items()
            for track in tracks
            if track.name in own
        ]

    def __reduce__(self) -> tuple:
        """Pickle the path and text, so that a worker opens the database itself."""
        return CastSheet, (self.path.absolute(), self.text)

    def _decided(self, listed: dict[str, list[Track]]) -> dict[str, list[Track]]:
        """Return each person's tracks in order, once the decisions have moved or removed some."""
        tracks = {name: list[Track]() for name in listed}
        pairs = [(name, track) for name, own in listed.items() for track in own]
        names = {track.name for _, track in pairs}
        for face in self.decisions.keys() - names:
            track = self._track(face, f"{self.path}: faces")
            pairs += [(name, track)] if (name := self.decided_person(face)) else []
        for name, track in sorted(pairs, key=lambda pair: (pair[1].first, pair[1].name)):
            if not self.decisions.get(track.name, UNDECIDED).not_a_face:
                tracks[self.decided_person(track.name) or name].append(track)
        return tracks

    def _role(self, name: str, tracks: list[Track], *overrides: Any) -> Role:
        settings = self.settings_for(name, *overrides)
        role = settings.applied_to(Role(name, tracks))
        self.files += [file for file in settings.files if file not in self.files]
        return role

    def role_for(self, name: str, track: Track, trial: Mapping[str, Any] = {}) -> Role:
        """Return the role that one of a person's tracks is in. `trial` overrides its settings."""
        decision, person = self.decisions.get(track.name, UNDECIDED), self.role_of(name)
        if decision.leave:
            return Role(name, [track], note="the cast sheet says so")
        if not decision.settings:
            return self._role(name, list(person.tracks), "", trial)
        role = self._role(name, [track], track.name, trial)
        if role.saved or not person.tracks:
            return role
        # It has the wrinkles of the person's other shots.
        saved = SavedPerson.of(views_of(person.tracks), Change(by=0))
        return replace(role, saved=saved)

    def role_of(self, typed: str) -> Role:
        owner = self.owner_of(self.resolve_name(typed, "The name"))
        return next(role for role in self.people_roles if role.name == owner)

    def look_of(self, role: Role) -> Change:
        """Return a person's settings, whether or not they have a target."""
        return self.settings_for(role.name).look

    def check_untimed(self) -> None:
        """Raise if any setting names a time, which means nothing in other footage."""
        for role in self.roles:
            if role.ages or role.during or role.keyframes or role.retouched:
                raise AgetoolError(
                    f"{self.path}: {role.name} has settings at given times, which a timeline's "
                    "sources do not share. Take them out, or age that shot by itself."
                )

    @cached_property
    def _tracks_by_name(self) -> dict[str, Track]:
        return {track.name: track for track in self.analysis.tracks}

    def _tracks(self, person: TomlTable) -> list[Track]:
        found = []
        for entry in person.entries("tracks"):
            if isinstance(entry, dict):
                cut = person.inner("tracks", entry, ("track", "start", "end"))
                track = self._track(cut.text("track"), person.where("tracks"))
                frames = self.analysis.timeline.span(cut.moment("start"), cut.moment("end"))
                if not track.overlaps(frames):
                    times = map(self.analysis.timeline.timecode, (track.first, track.end))
                    raise AgetoolError(
                        f"{person.where('tracks')} takes nothing of {track.name}. "
                        "Choose times from {} to {}.".format(*times)
                    )
                found.append(track.part(frames))
            else:
                found += [
                    self._track(name, person.where("tracks"))
                    for name in re.findall(r"[^\s,;]+", str(entry))
                ]
        return found

    def _track(self, name: str, where: str) -> Track:
        if name.lower() not in self._tracks_by_name:
            hint = (
                f"Did you mean {nearest(name, self._tracks_by_name)}?"
                if self._tracks_by_name
                else "Take it out."
            )
            raise AgetoolError(f"{where} has {name!r}, which is no track. {hint}")
        return self._tracks_by_name[name.lower()]

    def _check_no_overlap(self, tracks: dict[str, list[Track]]) -> None:
        spans_by_track = defaultdict(list)
        for name, own in tracks.items():
            for track in own:
                spans_by_track[track.name].append((track.first, track.end, name))
        for track_name, spans in spans_by_track.items():
            for (_, end, first), (start, _, second) in pairwise(sorted(spans)):
                if start < end:
                    raise AgetoolError(
                        f"{self.path}: track {track_name} is listed for {first} and again for "
                        f"{second}. Keep it in one place."
                    )

    def _placed_face(self, owner: str, person: TomlTable, entry: Any) -> PlacedFace:
        face = person.inner("faces", entry, FACE_KEYS)
        if not (at := face.moment("at")):
            raise face.mistake("at", "Give the time at which the face is first missed.")
        frames = self.analysis.timeline.span(at, face.moment("until"))
        shot = self.analysis.store.shot_around(frames.start)
        frames = range(frames.start, min(frames.stop, shot.stop))
        x, y = (face.number(key, 0, 10**5) for key in "xy")
        roll = np.radians(face.number("roll", -360, 360)) if "roll" in face else 0
        place = Placement(x, y, face.number("size", 16, 10**5), float(roll))
        return PlacedFace(owner, frames, place, f"{person.where('faces')} at {at.text}")
