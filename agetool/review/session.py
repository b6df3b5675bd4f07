"""The page's edits to a cast sheet. Each is checked, saved at once, and can be undone."""

import hashlib
from collections import deque
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from agetool.ageing.pigment import PIGMENTS
from agetool.cast.sheet_editor import SheetChangedError, SheetEditor, checked_name, replace_text
from agetool.cast.sheet_file import MARKS, sheet_text
from agetool.errors import AgetoolError
from agetool.review.libraries import Library
from agetool.review.people import People

MAX_UNDO = 100
# What the page may set. None of it names a file, so the page can reach none beyond its job.
SETTINGS = ("to", "by", "from", "born", "strength", "hair", "hair_colour", "seed", "regions")


def checked_settings(values: Mapping[str, Any]) -> Mapping[str, Any]:
    if values.keys() - set(SETTINGS) or values.get("hair_colour") not in (None, *PIGMENTS):
        raise AgetoolError("The page cannot set that. Write it in the sheet.")
    return values


def revision_of(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


class Session:
    def __init__(self, path: Path, library: Library) -> None:
        self.path, self._library = path, library
        self._history = deque[tuple[str, str]](maxlen=MAX_UNDO)  # texts before, revisions after
        self._people = lru_cache(1)(lambda text, _: People(library.read(text), library))

    def people(self) -> People:
        """Read the sheet as it is now, whoever wrote it last."""
        return self._people(sheet_text(self.path), self._library.state())

    def can_undo(self, people: People) -> bool:
        """An edit in another program ends the history, since undoing would discard it."""
        return bool(self._history) and self._history[-1][1] == revision_of(people.sheet.text)

    def apply(self, revision: str, action: str, details: Mapping[str, Any]) -> None:
        """Raises `SheetChangedError` unless the page was showing the sheet as it is now."""
        sheet = (people := self.people()).sheet
        if revision != revision_of(sheet.text):
            raise SheetChangedError(
                f"{self.path} was changed elsewhere, and the page now shows that. Try again."
            )
        if action == "undo":
            if self.can_undo(people):
                replace_text(sheet, self._history[-1][0])
                self._history.pop()
            return
        editor = SheetEditor(sheet)
        actions = {"decide": _decide, "set": _set, "rename": _rename, "merge": _merge}
        actions[action](editor, people, details)
        if (text := editor.text) != sheet.text:
            self._people(text, self._library.state())  # which raises for a mistake
            replace_text(sheet, text)
            self._history.append((sheet.text, revision_of(text)))


def _person(people: People, name: str) -> str:
    if not people.known(name):
        raise AgetoolError(f"Nobody is called {name}. Choose someone from the list.")
    return name


def _decide(editor: SheetEditor, people: People, details: Mapping[str, Any]) -> None:
    marks = {mark: bool(details[mark]) or None for mark in MARKS if mark in details}
    values: dict[str, Any] = marks | dict(checked_settings(details.get("settings", {})))
    if "person" in details:
        values |= {"person": people.spelling(checked_name(details["person"])), "not_a_face": None}
        editor.person(values["person"])
    for face in details["faces"]:
        editor.decide(face, values, people.card(face)["label"])


def _set(editor: SheetEditor, people: People, details: Mapping[str, Any]) -> None:
    editor.set(_person(people, details["person"]), checked_settings(details["settings"]))


def _rename(editor: SheetEditor, people: People, details: Mapping[str, Any]) -> None:
    old, new = _person(people, details["person"]), checked_name(details["name"])
    if (other := people.spelling(new)) != old and people.known(other):
        editor.merge(old, other)  # giving a name that is taken says that they are one person
    elif new != old and new in people.sheet.people:
        raise AgetoolError(f"{new} is another name of {old} already. Choose a new one.")
    else:
        editor.rename(old, new)


def _merge(editor: SheetEditor, people: People, details: Mapping[str, Any]) -> None:
    into = people.spelling(checked_name(details["into"]))
    for name in (name for name in details["people"] if name != into):
        editor.merge(_person(people, name), into)
