"""Reading a cast sheet. docs/film.md describes its keys."""

import re
import tomllib
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from agetool.cast.change import MAX_GUIDES, MAX_SEED, MAX_STRENGTH, Change
from agetool.cast.role import Role
from agetool.cast.saved_person import SavedPerson
from agetool.cast.toml_table import TomlTable
from agetool.errors import AgetoolError, nearest
from agetool.faces.landmarks import Placement
from agetool.media.timeline import Moment
from agetool.networks.specs import OLDEST, RACES, SEXES
from agetool.tracking.analysis import Analysis
from agetool.tracking.track import Track

SHEET_VERSION = 1
MAX_BYTES = 2**24  # a feature film's sheet is under a hundredth of this
SHEET_KEYS = ("version", "source", "fingerprint", "analysis", "colorspace", "people")
TARGET_KEYS = ("to", "by", "ages")  # a person has at most one
SETTING_KEYS = (
    *TARGET_KEYS,
    "from",
    "sex",
    "race",
    "strength",
    "hair",
    "seed",
    "during",
    "look",
    "like",
)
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
        self.files = [path]  # and each saved person and guide that it names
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
        self.roles = [self._role(name, own) for name, own in tracks.items()]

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
        return Change(by=0, **_settings(self._people[role.name]))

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

    def _role(self, name: str, tracks: list[Track]) -> Role:
        person = self._people[name]
        settings, targets = _settings(person), [key for key in TARGET_KEYS if key in person]
        if len(targets) > 1:
            raise AgetoolError(
                f"{person.where(targets[0])} and {targets[1]} are both given. Keep one."
            )
        saved = None
        if "look" in person:
            self.files.append(path := self.path.parent / person.text("look"))
            saved = SavedPerson.read(path)
        if "like" in person:
            names = person.entries("like")
            if len(names) > MAX_GUIDES or not all(isinstance(name, str) for name in names):
                raise person.mistake("like", f"Give up to {MAX_GUIDES} files' names, in quotes.")
            settings["like"] = [self.path.parent / name.strip() for name in names]
            self.files += settings["like"]
        role = Role(name, sorted(tracks, key=lambda track: track.first), saved=saved)
        if not targets:
            return role
        ages = self._ages(person) if "ages" in person else []
        if "by" in person:
            settings["by"] = person.number("by", -OLDEST, OLDEST)
        else:
            settings["to"] = ages[0][1] if ages else person.number("to", 0, OLDEST)
        return replace(role, change=Change(**settings), ages=ages, during=self._during(person))

    def _ages(self, person: TomlTable) -> list[tuple[int, float]]:
        """Return the (frame, age) keyframes, sorted."""
        keyframes, ages = person.table("ages"), dict[int, float]()
        for time, age in keyframes.content.items():
            if isinstance(age, dict):  # TOML reads a bare 1.5 as two keys
                raise AgetoolError(
                    f'{keyframes.where(time)}: put a time in quotes, as in "1.5" = 60.'
                )
            frame = self.analysis.timeline.last_frame_by(Moment.of(time, keyframes.where(time)))
            if ages.setdefault(frame, age := keyframes.number(time, 0, OLDEST)) != age:
                raise keyframes.mistake(time, "That frame has another age already. Keep one.")
        if not ages:
            raise person.mistake(
                "ages", 'Give times and ages, such as { "0:02" = 30, "0:06" = 70 }.'
            )
        return sorted(ages.items())

    def _during(self, person: TomlTable) -> list[range]:
        """Return the frame ranges to edit, sorted and merged."""
        pairs = person.entries("during")
        if pairs and not isinstance(pairs[0], list):
            pairs = [pairs]
        if "during" in person and not (
            pairs and all(isinstance(p, list) and len(p) == 2 for p in pairs)
        ):
            raise person.mistake("during", 'Give starts and ends, such as [["0:02", "0:06"]].')
        spans = [
            self.analysis.timeline.span(*(person.moment("during", at) for at in p)) for p in pairs
        ]
        merged: list[range] = []
        for span in sorted(spans, key=lambda span: span.start):
            if merged and span.start <= merged[-1].stop:
                span = range(merged[-1].start, max(merged.pop().stop, span.stop))
            merged.append(span)
        return merged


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


def _settings(person: TomlTable) -> dict[str, Any]:
    """Return all of a `Change`'s arguments but its target."""
    settings: dict[str, Any] = {}
    for key, words in (("sex", SEXES), ("race", RACES)):
        if key in person and (word := person.word(key, ("auto", *words))) != "auto":
            settings[key] = word
    if "from" in person:
        settings["source_age"] = person.number("from", 0, OLDEST)
    if "strength" in person:
        settings["strength"] = person.number("strength", 0, MAX_STRENGTH)
    if "seed" in person:
        settings["seed"] = round(person.number("seed", 0, MAX_SEED))
    if "hair" in person:
        is_word = str(person.content["hair"]).strip().isalpha()
        settings["hair"] = (
            person.word("hair", ("auto", "keep")) if is_word else person.number("hair", 0, 1)
        )
    return settings
