"""Reading what a cast sheet asks for one person: their target, their look and their keyframes."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from agetool.ageing.plan import REGIONS
from agetool.cast.change import (
    HAIR_SHARES,
    HAIR_WORDS,
    MAX_GUIDES,
    MAX_SEED,
    MAX_STRENGTH,
    Change,
    usual_spelling,
)
from agetool.cast.keyframes import Keyframes, Value
from agetool.cast.role import Role
from agetool.cast.saved_person import SavedPerson
from agetool.cast.toml_table import TomlTable
from agetool.errors import AgetoolError
from agetool.media.timeline import Moment, Timeline, merged
from agetool.networks.specs import OLDEST, RACES, SEXES

TARGET_KEYS = ("to", "by", "ages")  # a person has at most one
SETTING_KEYS = (
    *TARGET_KEYS,
    *("from", "sex", "race", "strength", "regions", "map", "hair", "hair_colour", "seed"),
    *("during", "look", "like", "retouch"),
)
TIMED_KEYS = ("ages", "during", "retouch")  # which only a film has
RANGE_SIGN = re.compile(r"\s*(?:[-\N{EN DASH}]|\.\.|\bto\b)\s*")  # as in "40f-60f"
Reader = Callable[[TomlTable, str], Value]  # of the value under a key


def _amount(table: TomlTable, key: str) -> Value:
    return table.number(key, 0, MAX_STRENGTH)


def _hair(table: TomlTable, key: str) -> Value:
    if not (text := str(table.content[key]).strip())[:1].isalpha():
        return table.number(key, 0, 1)
    if (word := usual_spelling(text)) not in HAIR_WORDS:
        word = table.word(key, HAIR_WORDS)
    return HAIR_SHARES.get(word, word)


class PersonSettings:
    """The settings in one person's table. `folder` is the sheet's, from which paths start."""

    def __init__(self, person: TomlTable, folder: Path, timeline: Timeline | None) -> None:
        self._person, self._folder, self._film = person, folder, timeline
        self.files: list[Path] = []  # that the table names
        self._keyframes: dict[str, Keyframes] = {}
        self.look = self._look()  # all but the target

    @property
    def _timeline(self) -> Timeline:
        if not self._film:
            raise AgetoolError(
                f"{self._person.file}: {self._person.path} has a setting with times, which the "
                "files of a folder do not share. Give it one value."
            )
        return self._film

    def applied_to(self, role: Role) -> Role:
        person = self._person
        targets = [key for key in TARGET_KEYS if key in person]
        if len(targets) > 1:
            raise AgetoolError(
                f"{person.where(targets[0])} and {targets[1]} are both given. Keep one."
            )
        if "look" in person:
            role = replace(role, saved=SavedPerson.read(self._path(person, "look")))
        if not targets:
            return role
        ages = self._ages() if "ages" in person else []
        if "by" in person:
            change = replace(self.look, by=person.number("by", -OLDEST, OLDEST))
        else:
            to = ages[0][1] if ages else person.number("to", 0, OLDEST)
            change = replace(self.look, by=None, to=to)
        frames = person.table("retouch")
        retouched = [(self._frame(frames, at), self._path(frames, at)) for at in frames.content]
        timed = ages, self._during(), self._keyframes, retouched
        return Role(role.name, role.tracks, change, *timed, role.saved)

    def _path(self, table: TomlTable, key: str) -> Path:
        self.files.append(path := self._folder / table.text(key))
        return path

    def _look(self) -> Change:
        person, settings = self._person, dict[str, Any]()
        for key, words in (("sex", SEXES), ("race", RACES)):
            if key in person and (word := person.word(key, ("auto", *words))) != "auto":
                settings[key] = word
        if "from" in person:
            settings["source_age"] = person.number("from", 0, OLDEST)
        if "seed" in person:
            settings["seed"] = round(person.number("seed", 0, MAX_SEED))
        for key, read, default in (("strength", _amount, 1.0), ("hair", _hair, "auto")):
            if key in person:
                settings[key] = self._timed(person, key, read, default)
        regions = person.table("regions", REGIONS)
        settings["regions"] = {
            name: self._timed(regions, name, _amount, 1.0) for name in regions.content
        }
        names = person.entries("like")
        if len(names) > MAX_GUIDES or not all(isinstance(name, str) for name in names):
            raise person.mistake("like", f"Give up to {MAX_GUIDES} files' names, in quotes.")
        settings["like"] = [self._folder / name.strip() for name in names]
        if "map" in person:
            settings["map"] = self._folder / person.text("map")
        if "hair_colour" in person:
            text = person.text("hair_colour")
            settings["hair_colour"] = self._folder / text if Path(text).suffix else text
        try:
            look = Change(by=0, **settings)
        except AgetoolError as error:  # all else was checked above
            raise AgetoolError(f"{person.where('hair_colour')}: {error}") from error
        self.files += look.files
        return look

    def _timed(self, table: TomlTable, key: str, read: Reader, default: Value) -> Value:
        """Return a plain value. If it is a table of times, keep those and return the default."""
        if not isinstance(table.content[key], dict):
            return read(table, key)
        times, spans = table.table(key), list[tuple[range, Value]]()
        if not times.content:
            raise table.mistake(key, 'Give times and values, such as { "40f-60f" = 0.5 }.')
        for text in (text for text in times.content if RANGE_SIGN.search(text)):
            ends = (Moment.of(end, times.where(text)) for end in RANGE_SIGN.split(text, maxsplit=1))
            spans.append((self._timeline.span(*ends), read(times, text)))
        spans.sort(key=lambda span: span[0].start)
        if any(second.start < first.stop for (first, _), (second, _) in pairwise(spans)):
            raise AgetoolError(f"{table.where(key)} has ranges that overlap. Keep them apart.")
        points = self._points(times, [t for t in times.content if not RANGE_SIGN.search(t)], read)
        self._keyframes[key] = Keyframes(points or [(0, default)], spans)
        return default

    def _frame(self, times: TomlTable, time: str) -> int:
        if isinstance(times.content[time], dict):  # TOML reads a bare 1.5 as two keys
            raise AgetoolError(f'{times.where(time)}: put a time in quotes, as in "1.5".')
        return self._timeline.last_frame_by(Moment.of(time, times.where(time)))

    def _points[Kind](
        self, times: TomlTable, keys: list[str], read: Callable[[TomlTable, str], Kind]
    ) -> list[tuple[int, Kind]]:
        """Return the (frame, value) pairs under these keys, sorted."""
        values: dict[int, Kind] = {}
        for time in keys:
            if values.setdefault(self._frame(times, time), value := read(times, time)) != value:
                raise times.mistake(time, "That frame has another value already. Keep one.")
        return sorted(values.items())

    def _ages(self) -> list[tuple[int, float]]:
        if not (times := self._person.table("ages")).content:
            raise self._person.mistake(
                "ages", 'Give times and ages, such as { "0:02" = 30, "0:06" = 70 }.'
            )
        read = partial(TomlTable.number, lowest=0, highest=OLDEST)
        return self._points(times, list(times.content), read)

    def _during(self) -> list[range]:
        """Return the frame ranges to edit, sorted and merged."""
        person, pairs = self._person, self._person.entries("during")
        if pairs and not isinstance(pairs[0], list):
            pairs = [pairs]
        if "during" in person and not (
            pairs and all(isinstance(p, list) and len(p) == 2 for p in pairs)
        ):
            raise person.mistake("during", 'Give starts and ends, such as [["0:02", "0:06"]].')
        spans = (self._timeline.span(*(person.moment("during", at) for at in p)) for p in pairs)
        return merged(spans)
