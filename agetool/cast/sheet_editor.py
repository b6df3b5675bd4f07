"""Changing a cast sheet, and keeping its comments and layout."""

import re
import shutil
from collections.abc import Mapping
from typing import Any

import tomlkit

from agetool.cast.archive_sheet import ArchiveSheet
from agetool.cast.sheet_file import SheetFile, overridden, sheet_text
from agetool.cast.sheet_settings import SETTING_KEYS
from agetool.cast.toml_table import usual_key
from agetool.errors import AgetoolError
from agetool.files import atomic_write

MAX_NAME = 200  # characters


class SheetChangedError(AgetoolError):
    """Someone else has changed the sheet since it was read."""


def checked_name(typed: str) -> str:
    if not (name := " ".join(typed.split())) or len(name) > MAX_NAME or not name.isprintable():
        raise AgetoolError(f"A name needs 1 to {MAX_NAME} printable characters. Give another.")
    return name


def replace_text(sheet: SheetFile, text: str) -> None:
    """Write a sheet anew, unless its file no longer holds what was read."""
    with atomic_write(path := sheet.path.resolve()) as draft:
        draft.write_bytes(text.encode(errors="replace"))
        if path.exists():
            shutil.copymode(path, draft)
            if sheet_text(path) != sheet.text:
                raise SheetChangedError(
                    f"{sheet.path} was changed in another program, and that change was kept. "
                    "Try again."
                )


def _inline(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    table = tomlkit.inline_table()
    table.update({key: _inline(each) for key, each in value.items()})
    return table


def _comment(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def _update(table: Any, values: Mapping[str, Any]) -> None:
    """Set and remove keys as `overridden` does, whatever their case in the table."""
    typed = {usual_key(key): key for key in table}
    old = {usual_key(key): value for key, value in table.unwrap().items()}
    new = overridden(old, values)
    for key in old.keys() - new.keys():
        del table[typed[key]]
    for key, value in new.items():
        if isinstance(value, Mapping) and isinstance(old.get(key), Mapping):
            _update(table[typed[key]], values.get(key, {}) if key == "regions" else {})
        elif key not in old or value != old[key]:
            table[typed.get(key, key)] = _inline(value)


class SheetEditor:
    """A sheet's text, with edits that are not yet saved."""

    def __init__(self, sheet: SheetFile) -> None:
        self._sheet, self._document = sheet, tomlkit.parse(sheet.text)

    @property
    def text(self) -> str:
        return self._document.as_string()

    def _section(self, name: str) -> Any:
        key = next((key for key in self._document if usual_key(key) == name), name)
        if key not in self._document:
            self._document[key] = tomlkit.table(is_super_table=name == "people")
        return self._document[key]

    def has(self, name: str) -> bool:
        return name in self._section("people")

    def person(self, name: str, comment: str = "") -> Any:
        """Return a person's table, which is added if the sheet does not list them."""
        if not self.has(name):
            table = tomlkit.table()
            if comment:
                table.add(tomlkit.comment(_comment(comment)))
            if isinstance(self._sheet, ArchiveSheet):
                table["groups"] = self._sheet.groups_of(name)
            self._section("people")[name] = table
        return self._section("people")[name]

    def set(self, name: str, values: Mapping[str, Any]) -> None:
        _update(self.person(name), values)

    def set_source(self, source: str) -> None:
        if source != self._sheet.source:
            _update(self._document, {"source": source})

    def add_group(self, name: str, group: int) -> None:
        assert isinstance(self._sheet, ArchiveSheet)
        table = self.person(name).unwrap()
        listed = next((v for key, v in table.items() if usual_key(key) == "groups"), None)
        listed = self._sheet.groups_of(name) if listed is None else listed
        self.set(name, {"groups": [*(listed if isinstance(listed, list) else [listed]), group]})

    def decide(self, face: str, values: Mapping[str, Any], comment: str = "") -> None:
        """Change what is decided about a face. `comment` goes on a new line."""
        faces = self._section("faces")
        key = face
        if face in self._sheet.decisions and face not in faces:
            key = next(typed for typed in faces if typed.strip().lower() == face)
        if key in faces:
            _update(faces[key], values)
        elif entry := overridden({}, values):
            faces[key] = _inline(entry).comment(_comment(comment)) if comment else _inline(entry)

    def merge(self, name: str, into: str) -> None:
        """Join a person to another, who takes their settings only if they have none."""
        own, other = (self._sheet.table_for(each).content for each in (name, into))
        keys = [*SETTING_KEYS, "born"]
        self.person(into)
        if not any(key in other for key in keys):
            self.set(into, {key: own[key] for key in keys if key in own})
        self.set(name, dict.fromkeys(keys) | {"same_as": into})

    def rename(self, old: str, new: str) -> None:
        sheet = self._sheet
        if isinstance(sheet, ArchiveSheet):  # a name such as person-7 may have stood for its group
            self.set(old, {"groups": sheet.groups_of(old)})
        for name, person in sheet.people.items():
            if "same_as" in person and sheet.resolve_name(person.text("same_as"), "") == old:
                self.set(name, {"same_as": new})
        for face, decision in sheet.decisions.items():
            if decision.person and sheet.resolve_name(decision.person, "") == old:
                self.decide(face, {"person": new})
        # tomlkit cannot rename a table where it stands, so its headings are changed as text.
        forms = {old, f"'{old}'", tomlkit.string(old).as_string()}
        heading = (
            rf"(?m)^(\s*\[+\s*(?i:people)\s*\.\s*)(?:{'|'.join(map(re.escape, forms))})(?=\s*[.\]])"
        )
        key = tomlkit.key(new).as_string()
        self._document = tomlkit.parse(re.sub(heading, lambda found: found[1] + key, self.text))
        if self.has(old) and old != new:
            self._section("people")[new] = self._section("people").pop(old)
