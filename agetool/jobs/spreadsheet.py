"""Reading a CSV with a row for each file, in any common separator, encoding and spelling."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import product
from pathlib import Path, PurePosixPath

from charset_normalizer import from_bytes

from agetool.errors import AgetoolError

MAX_BYTES = 2**26  # bytes; about a million rows
FILE_HEADINGS = ("file", "filename", "path", "filepath", "photo", "image", "input")
BLANKS = ("", "-", "?", "n/a", "na", "nan", "#n/a", "none", "null", "unknown", "auto")
MAX_LISTED = 8  # mistakes or unread columns that one message lists
TYPO_SIMILARITY = 0.8  # difflib's ratio, 0 to 1, over which a heading counts as misspelt
LONG_WORD = 6  # letters from which that ratio is used
WORKBOOK_SIGNATURES = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"  # how .xlsx and .ods start, and .xls


class NoHeadingsError(AgetoolError):
    """A file is not a table of this kind at all."""


@dataclass(frozen=True)
class TableRow[Value]:
    """A row's line number, from 1, the file name in it, and its other cells as parsed."""

    line: int
    name: str
    value: Value


def _key(name: str) -> tuple[str, ...]:
    """Split a path for comparison, ignoring case, Unicode normal form and the kind of slash."""
    return PurePosixPath(unicodedata.normalize("NFKC", name).casefold().replace("\\", "/")).parts


def normalised_cell(cell: str) -> str:
    """Normalise a cell: lower case, ASCII hyphens, and no leading apostrophe."""
    text = unicodedata.normalize("NFKC", cell).lower().strip().lstrip("'")
    return re.sub("[\N{MINUS SIGN}\N{HYPHEN}-\N{EM DASH}]", "-", text)


def _heading_word(heading: str) -> str:
    return re.sub(r"\(.*\)|[^a-z]", "", heading.lower())


def _is_typo(typed: str, word: str) -> bool:
    """Say whether `typed` misspells `word`. A short word counts only with its letters reordered."""
    if len(word) < LONG_WORD:
        return len(word) > 2 and sorted(typed) == sorted(word)
    return (
        abs(len(typed) - len(word)) < 2
        and SequenceMatcher(None, typed, word).ratio() > TYPO_SIMILARITY
    )


class FileTable[Value]:
    """A CSV whose rows are looked up by file. Loading it raises `AgetoolError` for any bad row."""

    def __init__(
        self,
        path: Path,
        headings: Mapping[str, str],
        parse: Callable[[dict[str, str]], Value],
        what: str,
    ) -> None:
        """`headings` maps each accepted heading to its column. `what` names the values in errors.

        `parse` takes a row's non-blank cells by column, and raises ValueError to refuse them.
        """
        self.path, self._parse, self._what = path, parse, what
        self._headings = dict.fromkeys(FILE_HEADINGS, "file") | dict(headings)
        self.rows: dict[tuple[str, ...], TableRow[Value]] = {}
        self._matched: dict[int, Path] = {}  # the file that each line has matched
        self._mistakes: list[str] = []
        self.notes: list[str] = []
        for row in self._read():
            if (first := self.rows.setdefault(_key(row.name), row)).value != row.value:
                raise AgetoolError(
                    f"{path}: lines {first.line} and {row.line} give {row.name} different {what}. "
                    "Keep one."
                )
        if self._mistakes:
            more = f" And {len(self._mistakes) - MAX_LISTED} more." * (
                len(self._mistakes) > MAX_LISTED
            )
            raise AgetoolError(f"{path}, {' Also '.join(self._mistakes[:MAX_LISTED])}{more}")
        if not self.rows:
            raise AgetoolError(f"{path} lists no files under its headings. Add a row for each.")

    def row_for(self, source: Path) -> TableRow[Value] | None:
        """Return the row that matches the longest tail of the path, with or without its suffix."""
        parts = _key(source.absolute().as_posix())
        names = [parts[n:] for n in range(len(parts))]
        names += [(*name[:-1], PurePosixPath(name[-1]).stem) for name in names]
        row = next(filter(None, map(self.rows.get, names)), None)
        if row and (other := self._matched.setdefault(row.line, source)) != source:
            raise AgetoolError(
                f"{self.path}: {row.name}, on line {row.line}, could be {other} or {source}. "
                "Give its folder too."
            )
        return row

    def unused(self) -> list[TableRow[Value]]:
        """Return the rows that `row_for` has never returned."""
        return [row for row in self.rows.values() if row.line not in self._matched]

    def _text(self) -> str:
        try:
            if self.path.stat().st_size > MAX_BYTES:
                raise AgetoolError(f"{self.path} is over 64 MB. Split it, and the run.")
            data = self.path.read_bytes()
        except OSError as error:
            raise AgetoolError(
                f"Cannot read {self.path}: {error.strerror}. Check the path."
            ) from error
        if data.startswith(WORKBOOK_SIGNATURES):
            raise AgetoolError(f"{self.path} is a workbook. Save it as CSV.")
        return str(
            from_bytes(data, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"]).best() or ""
        )

    def _read(self) -> Iterator[TableRow[Value]]:
        text = self._text()
        for separator in ",;\t|":
            rows = csv.reader(
                io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True
            )
            try:
                if headings := next(filter(self._columns, rows), None):
                    self._check_unread(headings, columns := self._columns(headings))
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
        *most, last = dict.fromkeys(c for c in self._headings.values() if c != "file")
        raise NoHeadingsError(
            f"{self.path} has no row of headings with file, and {', '.join(most)} or {last}. "
            "Add one, and save it as CSV."
        )

    def _columns(self, cells: list[str]) -> list[str | None]:
        """Return each column's meaning, if these are the headings."""
        columns = [self._headings.get(_heading_word(cell)) for cell in cells]
        known = [column for column in columns if column]
        if "file" not in known or len(set(known)) < 2:
            return []
        if twice := next((column for column in known if known.count(column) > 1), None):
            raise AgetoolError(f"{self.path} has two columns that could be {twice}. Rename one.")
        for cell, column in zip(cells, columns, strict=True):
            is_missed = not column and not {self._headings["age"], "band"} & {*known}
            if is_missed and re.search(r"(?<![a-z])ages?(?![a-z])", cell.lower()):
                raise AgetoolError(
                    f"{self.path} has a column {cell!r}, which is not understood. If it is the age "
                    "in the photo, call it age. If not, give it a name without that word."
                )
        return columns

    def _check_unread(self, cells: list[str], columns: list[str | None]) -> None:
        """Refuse a misspelt heading, and name the other columns that are not read."""
        unread = [
            c.strip() for c, column in zip(cells, columns, strict=True) if c.strip() and not column
        ]
        missing = [word for word, column in self._headings.items() if column not in columns]
        for cell, word in product(unread, missing):
            if _is_typo(_heading_word(cell), word):
                raise AgetoolError(
                    f"{self.path} has a column {cell!r}, which is not understood. Call it {word} "
                    "if that was meant. If not, give it another name."
                )
        if unread:
            names = ", ".join(map(repr, unread[:MAX_LISTED])) + " and more" * (
                len(unread) > MAX_LISTED
            )
            self.notes.append(f"These columns of {self.path} were not read: {names}.")

    def _row(
        self, line: int, cells: list[str], columns: list[str | None]
    ) -> TableRow[Value] | None:
        where = f"{self.path}, line {line}"
        if "".join(cells[len(columns) :]).strip():
            raise AgetoolError(f"{where} has more cells than headings. Put the name in quotes.")
        given = {c: cell.strip() for c, cell in zip(columns, cells, strict=False) if c}
        name = given.pop("file", "")
        given = {
            column: cell for column, cell in given.items() if normalised_cell(cell) not in BLANKS
        }
        if given and not name:
            raise AgetoolError(f"{where} has {self._what} and no file. Name it, or delete the row.")
        try:
            return TableRow(line, name, self._parse(given)) if given else None
        except ValueError as error:
            self._mistakes.append(f"line {line}: {error}")
            return None
