"""Reading a TOML table leniently, with errors that name the file, the key and the remedy."""

import datetime
from collections.abc import Collection
from typing import Any

from agetool.errors import AgetoolError, nearest
from agetool.media.timeline import Moment


def usual_key(typed: str) -> str:
    return typed.strip().lower().replace("-", "_").replace(" ", "_").replace("_color", "_colour")


# pydantic is not used: for the same leniency and messages it needed more code, and 0.4 s to load.
class TomlTable:
    """A table at the dotted `path` in `file`, with a checked accessor for each type of value."""

    def __init__(self, content: Any, file: str, path: str = "", keys: Collection[str] = ()) -> None:
        """Where `keys` are given, no others are allowed, and case and hyphens do not matter."""
        self.file, self.path = file, path
        if not isinstance(content, dict):
            raise AgetoolError(f"{file}: {path} must be a table, with `key = value` entries.")
        self.content: dict[str, Any] = {} if keys else content
        for typed, value in content.items() if keys else ():
            key = usual_key(typed)
            if key not in keys:
                meant = "to" if key == "age" and "to" in keys else nearest(key, keys)
                raise AgetoolError(
                    f"{self.where(typed)} is not a key. Did you mean {meant}? "
                    f"The keys here are {', '.join(keys)}."
                )
            if key in self.content:
                raise AgetoolError(f"{self.where(typed)} is given twice. Keep one.")
            self.content[key] = value

    def __contains__(self, key: str) -> bool:
        return key in self.content

    def _path_of(self, key: str) -> str:
        key = key if key.isprintable() else repr(key)
        return f"{self.path}.{key}" if self.path else key

    def where(self, key: str) -> str:
        return f"{self.file}: {self._path_of(key)}"

    def mistake(self, key: str, remedy: str) -> AgetoolError:
        """Return, for the caller to raise, an error that `key` is missing or has a bad value."""
        what = f"cannot be {self.content[key]!r}" if key in self else "is missing"
        return AgetoolError(f"{self.where(key)} {what}. {remedy}")

    def table(self, key: str, keys: Collection[str] = ()) -> TomlTable:
        return TomlTable(self.content.get(key, {}), self.file, self._path_of(key), keys)

    def inner(self, key: str, content: Any, keys: Collection[str]) -> TomlTable:
        """Read one entry of the list under `key`."""
        return TomlTable(content, self.file, self._path_of(key), keys)

    def entries(self, key: str) -> list[Any]:
        """Return the list under `key`. A lone entry may be given without brackets."""
        value = self.content.get(key, [])
        return value if isinstance(value, list) else [value]

    def text(self, key: str) -> str:
        if not isinstance(value := self.content.get(key), str) or not value.strip():
            raise self.mistake(key, "Give some text, in quotes.")
        return value.strip()

    def number(self, key: str, lowest: float, highest: float) -> float:
        try:
            if lowest <= (value := float(str(self.content.get(key)))) <= highest:
                return value
        except ValueError:
            pass
        raise self.mistake(key, f"Give a number from {lowest:g} to {highest:g}.")

    def flag(self, key: str) -> bool:
        return key in self and self.word(key, ("true", "false", "yes", "no")) in ("true", "yes")

    def word(self, key: str, words: Collection[str]) -> str:
        word = str(self.content.get(key)).strip().lower()
        if word not in words:
            raise self.mistake(
                key, f"Did you mean {nearest(word, words)}? Choose {', '.join(words)}."
            )
        return word

    def moment(self, key: str, value: Any = None) -> Moment | None:
        """Read a time from `value`, or else from `key`. Return None if there is neither."""
        value = self.content.get(key) if value is None else value
        if value is None:
            return None
        if isinstance(value, datetime.time):  # TOML reads an unquoted 00:01:30 as a time of day
            value = value.isoformat()
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        return Moment.of(value if is_number else str(value), self.where(key))
