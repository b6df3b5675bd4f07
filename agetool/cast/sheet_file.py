"""What the cast sheets of a film and of an archive share: people, and decisions about faces."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agetool.cast.sheet_settings import SETTING_KEYS, TARGET_KEYS, TIMED_KEYS, PersonSettings
from agetool.cast.toml_table import TomlTable
from agetool.errors import AgetoolError, nearest
from agetool.media.timeline import Timeline

SHEET_VERSION = 1
MAX_BYTES = 2**24  # a feature film's sheet is under a hundredth of this
COMMON_KEYS = ("version", "source", "analysis", "colorspace", "people", "faces")
FILM_KEYS, ARCHIVE_KEYS = (*COMMON_KEYS, "fingerprint"), (*COMMON_KEYS, "archive")
MARKS = ("leave", "not_a_face", "accepted")
FACE_SETTINGS = tuple(key for key in SETTING_KEYS if key not in (*TIMED_KEYS, "look"))


@dataclass(frozen=True)
class Decision:
    """What the user has decided about one face: an entry of the sheet's `[faces]`."""

    person: str | None = None
    settings: TomlTable | None = None  # those that override the person's
    leave: bool = False
    not_a_face: bool = False
    accepted: bool = False  # whatever a run flags about it

    @classmethod
    def of(cls, table: TomlTable) -> Decision:
        own = {key: table.content[key] for key in FACE_SETTINGS if key in table}
        person = table.text("person") if "person" in table else None
        settings = TomlTable(own, table.file, table.path) if own else None
        return cls(person, settings, *map(table.flag, MARKS))


UNDECIDED = Decision()


def sheet_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            if len(data := file.read(MAX_BYTES + 1)) > MAX_BYTES:
                raise AgetoolError(f"{path} is too large to be a cast sheet. Check the path.")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise AgetoolError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise AgetoolError(f"{path} is not UTF-8 text. Save the sheet as plain UTF-8.") from error


def is_archive_sheet(path: Path) -> bool:
    return "archive" in _parsed(path, sheet_text(path))


def _parsed(path: Path, text: str) -> TomlTable:
    try:
        content = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise AgetoolError(
            f"{path} is not valid TOML: {error}. Words, times and names with spaces need "
            "straight quotes, and a key may be given once."
        ) from error
    if isinstance(version := content.get("version"), int) and version > SHEET_VERSION:
        raise AgetoolError(f"{path} is from a newer agetool. Upgrade to use it.")
    is_archive = any(key.strip().lower() == "archive" for key in content)
    top = TomlTable(content, str(path), keys=ARCHIVE_KEYS if is_archive else FILM_KEYS)
    if str(top.content.get("version")) != str(SHEET_VERSION):
        raise top.mistake("version", "Start from a sheet that `agetool scan` wrote.")
    return top


class SheetFile:
    """A cast sheet's text, with its people's tables and its decisions."""

    timeline: Timeline | None = None  # a film's

    def __init__(self, path: Path, text: str | None, person_keys: tuple[str, ...]) -> None:
        """`text` stands in for what the file holds."""
        self.path, self.text = path, sheet_text(path) if text is None else text
        self._top = top = _parsed(path, self.text)
        self.is_archive = "archive" in top
        self.source = top.text("source") if "source" in top else "another file"
        self.colorspace = top.text("colorspace") if "colorspace" in top else None
        self.analysis_path = path.parent / top.text("analysis")
        people, faces = top.table("people"), top.table("faces")
        self.people = {name: people.table(name, person_keys) for name in people.content}
        keys = ("person", *MARKS, *FACE_SETTINGS)
        self.decisions = {
            face.strip().lower(): Decision.of(faces.table(face, keys)) for face in faces.content
        }

    def resolve_name(self, typed: str, where: str) -> str:
        """Return the sheet's spelling of a person's name."""
        if typed in self.people:
            return typed
        if len(names := [name for name in self.people if name.lower() == typed.lower()]) != 1:
            hint = f"Did you mean {nearest(typed, self.people)}?" if self.people else "It has none."
            raise AgetoolError(f"{where} cannot be {typed!r}, who is not in {self.path}. {hint}")
        return names[0]

    def owner_of(self, name: str) -> str:
        """Follow `same_as` to the person whose settings apply."""
        seen = {name}
        while "same_as" in (person := self.people[name]):
            name = self.resolve_name(person.text("same_as"), person.where("same_as"))
            if name in seen:
                raise person.mistake("same_as", "It leads back to the same person. Take one out.")
            if own := [key for key in (*SETTING_KEYS, "born") if key in person]:
                raise AgetoolError(
                    f"{person.where(own[0])} cannot stand beside same_as, since a person has one "
                    f"look. Move it to {name}."
                )
            seen.add(name)
        return name

    def decided_person(self, face: str) -> str | None:
        """Return whom the user has said a face to be."""
        if not (typed := self.decisions.get(face, UNDECIDED).person):
            return None
        return self.owner_of(self.resolve_name(typed, f"{self.path}: faces.{face}.person"))

    def table_for(self, name: str, face: str = "", trial: Mapping[str, Any] = {}) -> TomlTable:
        """Return a person's table, overridden by a face's settings and then by those of `trial`."""
        table = self.people.get(name) or TomlTable({}, str(self.path), f"people.{name}")
        own = self.decisions.get(face, UNDECIDED).settings
        content = overridden(overridden(table.content, own.content if own else {}), trial)
        return TomlTable(content, table.file, (own or table).path)

    def settings_for(
        self, name: str, face: str = "", trial: Mapping[str, Any] = {}
    ) -> PersonSettings:
        return PersonSettings(self.table_for(name, face, trial), self.path.parent, self.timeline)


def overridden(settings: Mapping[str, Any], by: Mapping[str, Any]) -> dict[str, Any]:
    """A new target replaces the old, regions are replaced one by one, and None removes a key."""
    has_target = any(key in by for key in TARGET_KEYS)
    merged = {k: v for k, v in settings.items() if not (has_target and k in TARGET_KEYS)} | dict(by)
    if all(isinstance(each.get("regions"), dict) for each in (settings, by)):
        merged["regions"] = {
            name.lower(): value
            for each in (settings, by)
            for name, value in each["regions"].items()
        }
    return {key: value for key, value in merged.items() if value is not None}
