"""A spreadsheet that gives files their own ages."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from charset_normalizer import from_bytes

from agetool.ageing.plan import Change
from agetool.errors import AgetoolError
from agetool.faces.framings import OLDEST

LARGEST = 2**26  # bytes; about a million rows
HEADINGS = {
    **dict.fromkeys(("file", "filename", "path", "filepath", "photo", "image", "input"), "file"),
    **dict.fromkeys(("from", "fromage", "sourceage", "age", "currentage", "agenow"), "from"),
    **dict.fromkeys(("to", "toage", "target", "targetage"), "to"),
    **dict.fromkeys(("by", "offset"), "by"),
}
BLANKS = ("", "-", "?", "n/a", "na", "nan", "#n/a", "none", "null", "unknown", "auto")
NUMBER = re.compile(r"([+-]?\d{1,3}(?:[.,]\d+)?(?:e[+-]?\d\d?)?) ?(?:y|yo|yrs?|years?)?", re.ASCII)


@dataclass(frozen=True)
class Row:
    line: int
    name: str
    ages: dict[str, float]

    def applied(self, change: Change) -> Change:
        change = replace(change, source_age=self.ages.get("from", change.source_age))
        if "to" in self.ages or "by" in self.ages:
            return replace(change, to=self.ages.get("to"), by=self.ages.get("by"))
        return change


def _key(name: str) -> tuple[str, ...]:
    """Windows and macOS ignore case, macOS takes accents apart, and not every space is plain."""
    return PurePosixPath(unicodedata.normalize("NFKC", name).casefold().replace("\\", "/")).parts


class AgeTable:
    def __init__(self, path: Path) -> None:
        self.path, self._rows = path, dict[tuple[str, ...], Row]()
        self._users: dict[int, Path] = {}
        for row in self._read():
            if (first := self._rows.setdefault(_key(row.name), row)).ages != row.ages:
                raise AgetoolError(
                    f"{path}: lines {first.line} and {row.line} give {row.name} different ages. "
                    "Keep one."
                )
        if not self._rows:
            raise AgetoolError(f"{path} lists no files under its headings. Add a row for each.")
        self.has_targets = any(row.ages.keys() - {"from"} for row in self._rows.values())

    def row_for(self, source: Path) -> Row | None:
        """A row names a file by the end of its path, and the longest that fits wins."""
        parts = _key(source.absolute().as_posix())
        row = next(filter(None, (self._rows.get(parts[n:]) for n in range(len(parts)))), None)
        if row and (other := self._users.setdefault(row.line, source)) != source:
            raise AgetoolError(
                f"{self.path}: {row.name}, on line {row.line}, could be {other} or {source}. "
                "Give its folder too."
            )
        return row

    def unused(self) -> list[Row]:
        return [row for row in self._rows.values() if row.line not in self._users]

    def _text(self) -> str:
        try:
            if self.path.stat().st_size > LARGEST:
                raise AgetoolError(f"{self.path} is over 64 MB. Split it, and the run.")
            data = self.path.read_bytes()
        except OSError as error:
            raise AgetoolError(
                f"Cannot read {self.path}: {error.strerror}. Check the path."
            ) from error
        return str(
            from_bytes(data, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"]).best() or ""
        )

    def _read(self) -> Iterator[Row]:
        text = self._text()
        for separator in ",;\t|":
            rows = csv.reader(
                io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True
            )
            try:
                if columns := next(filter(None, map(self._columns, rows)), None):
                    for cells in rows:
                        if self._columns(cells) != columns and (
                            row := self._row(rows.line_num, cells, columns)
                        ):
                            yield row
                    return
            except csv.Error as error:
                raise AgetoolError(
                    f"{self.path}, line {rows.line_num}: {error}. Save it as CSV."
                ) from error
        raise AgetoolError(
            f"{self.path} has no row of headings with file, and from, to or by. "
            "Add one, and save it as CSV."
        )

    def _columns(self, cells: list[str]) -> list[str | None]:
        """Return each column's meaning, if these are the headings."""
        words = (re.sub(r"\(.*\)|[^a-z]", "", cell.lower()) for cell in cells)
        columns = [HEADINGS.get(word) for word in words]
        known = [column for column in columns if column]
        if "file" not in known or len(set(known)) < 2:
            return []
        if twice := next((column for column in known if known.count(column) > 1), None):
            raise AgetoolError(f"{self.path} has two columns that could be {twice}. Rename one.")
        return columns

    def _row(self, line: int, cells: list[str], columns: list[str | None]) -> Row | None:
        where = f"{self.path}, line {line}"
        if "".join(cells[len(columns) :]).strip():
            raise AgetoolError(f"{where} has more cells than headings. Put the name in quotes.")
        values = {
            column: cell.strip() for column, cell in zip(columns, cells, strict=False) if column
        }
        name, ages = values.pop("file", ""), {}
        for column, text in values.items():
            if text.lower() not in BLANKS:
                plain = unicodedata.normalize("NFKC", text).lower().replace("\N{MINUS SIGN}", "-")
                number = NUMBER.fullmatch(plain.lstrip("'"))
                lowest = -OLDEST if column == "by" else 0
                if (
                    not number
                    or not lowest <= (age := float(number[1].replace(",", "."))) <= OLDEST
                ):
                    raise AgetoolError(
                        f"{where}: {column} cannot be {text!r}. Give {lowest} to {OLDEST}."
                    )
                ages[column] = age
        if ages and not name:
            raise AgetoolError(f"{where} has ages and no file. Name it, or delete the row.")
        if "to" in ages and "by" in ages:
            raise AgetoolError(f"{where} has both to and by. Keep one.")
        return Row(line, name, ages) if ages else None
