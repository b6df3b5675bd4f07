"""Reading a cast sheet. docs/film.md describes its keys."""

import re
import tomllib
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from agetool.cast.change import Change
from agetool.cast.role import Role
from agetool.cast.sheet_settings import SETTING_KEYS, PersonSettings
from agetool.cast.toml_table import TomlTable
from agetool.errors import AgetoolError, nearest
from agetool.faces.landmarks import Placement
from agetool.tracking.analysis import Analysis
from agetool.tracking.track import Track

SHEET_VERSION = 1
MAX_BYTES = 2**24  # a feature film's sheet is under a hundredth of this
SHEET_KEYS = ("version", "source", "fingerprint", "analysis", "colorspace", "people")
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


class CastSheet:
    """A validated cast sheet: a `Role` for each person, and the analysis that it refers to.

    The caller closes `analysis.store`.
    """

    def __init__(self, path: Path) -> None:
        """Raises `AgetoolError` for any mistake that can be found without the footage."""
        self.path, top = path, _read(path)
        self.analysis = Analysis.load(path.parent / top.text("analysis"))
        if top.text("fingerprint").lower() != self.analysis.fingerprint:
            raise AgetoolError(
                f"{path} does not belong with {top.text('analysis')}, which is from another scan. "
                "Put the sheet's own analysis back, or run `agetool scan` again."
            )
        self.source = top.text("source") if "source" in top else "another file"
        self.colorspace = top.text("colorspace") if "colorspace" in top else None
        people = top.table("people")
        self._people = {name: people.table(name, PERSON_KEYS) for name in people.content}
        self.placed: list[PlacedFace] = []
        tracks: dict[str, list[Track]] = {}
        for name, person in self._people.items():
            owner = self._resolve_same_as(name)
            tracks.setdefault(owner, []).extend(self._tracks(person))
            self.placed += [
                self._placed_face(owner, person, face) for face in person.entries("faces")
            ]
        self._check_no_overlap(tracks)
        self._settings = {
            name: PersonSettings(self._people[name], path.parent, self.analysis.timeline)
            for name in tracks
        }
        self.roles = [
            self._settings[name].applied_to(Role(name, sorted(own, key=lambda track: track.first)))
            for name, own in tracks.items()
        ]
        self.files = [path, *(file for each in self._settings.values() for file in each.files)]

    def __reduce__(self) -> tuple:
        """Pickle only the path, so that a worker opens the sheet and its database itself."""
        return CastSheet, (self.path.absolute(),)

    def resolve_name(self, typed: str, where: str) -> str:
        """Return the sheet's spelling of a person's name."""
        names = [n for n in self._people if n == typed] or [
            n for n in self._people if n.lower() == typed.lower()
        ]
        if len(names) != 1:
            hint = (
                f"Did you mean {nearest(typed, self._people)}?" if self._people else "It has none."
            )
            raise AgetoolError(f"{where} cannot be {typed!r}, who is not in {self.path}. {hint}")
        return names[0]

    def role_of(self, typed: str) -> Role:
        owner = self._resolve_same_as(self.resolve_name(typed, "The name"))
        return next(role for role in self.roles if role.name == owner)

    def look_of(self, role: Role) -> Change:
        """Return a person's settings, whether or not they have a target."""
        return self._settings[role.name].look

    def check_untimed(self) -> None:
        """Raise if any setting names a time, which means nothing in other footage."""
        for role in self.roles:
            if role.ages or role.during or role.keyframes or role.retouched:
                raise AgetoolError(
                    f"{self.path}: {role.name} has settings at given times, which a timeline's "
                    "sources do not share. Take them out, or age that shot by itself."
                )

    def _resolve_same_as(self, name: str) -> str:
        """Follow `same_as` to the person whose settings apply."""
        seen = {name}
        while "same_as" in (person := self._people[name]):
            name = self.resolve_name(person.text("same_as"), person.where("same_as"))
            if name in seen:
                raise person.mistake("same_as", "It leads back to the same person. Take one out.")
            if own := [key for key in SETTING_KEYS if key in person]:
                raise AgetoolError(
                    f"{person.where(own[0])} cannot stand beside same_as, since a person has one "
                    f"look. Move it to {name}."
                )
            seen.add(name)
        return name

    @cached_property
    def _tracks_by_name(self) -> dict[str, Track]:
        return {track.name: track for track in self.analysis.tracks}

    def _tracks(self, person: TomlTable) -> list[Track]:
        found = []
        for entry in person.entries("tracks"):
            if isinstance(entry, dict):
                cut = person.inner("tracks", entry, ("track", "start", "end"))
                track = self._track(cut.text("track"), person)
                frames = self.analysis.timeline.span(cut.moment("start"), cut.moment("end"))
                if not track.overlaps(frames):
                    times = map(self.analysis.timeline.timecode, (track.first, track.end))
                    raise AgetoolError(
                        f"{person.where('tracks')} takes nothing of {track.name}. "
                        "Choose times from {} to {}.".format(*times)
                    )
                found.append(track.part(frames))
            else:
                found += [self._track(name, person) for name in re.findall(r"[^\s,;]+", str(entry))]
        return found

    def _track(self, name: str, person: TomlTable) -> Track:
        if name.lower() not in self._tracks_by_name:
            hint = (
                f"Did you mean {nearest(name, self._tracks_by_name)}?"
                if self._tracks_by_name
                else "Take it out."
            )
            raise AgetoolError(f"{person.where('tracks')} has {name!r}, which is no track. {hint}")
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


def _read(path: Path) -> TomlTable:
    try:
        with path.open("rb") as file:
            if len(data := file.read(MAX_BYTES + 1)) > MAX_BYTES:
                raise AgetoolError(f"{path} is too large to be a cast sheet. Check the path.")
        content = tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise AgetoolError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise AgetoolError(f"{path} is not UTF-8 text. Save the sheet as plain UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise AgetoolError(
            f"{path} is not valid TOML: {error}. Words, times and names with spaces need "
            "straight quotes, and a key may be given once."
        ) from error
    if isinstance(version := content.get("version"), int) and version > SHEET_VERSION:
        raise AgetoolError(f"{path} is from a newer agetool. Upgrade to use it.")
    top = TomlTable(content, str(path), keys=SHEET_KEYS)
    if str(top.content.get("version")) != str(SHEET_VERSION):
        raise top.mistake("version", "Start from a sheet that `agetool scan` wrote.")
    return top
