"""The `--table` spreadsheet, which gives each file its own ages."""

import re
from dataclasses import replace
from pathlib import Path

from agetool.cast.change import Change
from agetool.jobs.spreadsheet import FileTable, normalised_cell
from agetool.networks.specs import OLDEST

# Each accepted heading, as lower-case letters only, and the column that it means.
HEADINGS = {
    **dict.fromkeys(
        ("from", "fromage", "sourceage", "age", "currentage", "agenow", "agethen", "ageinphoto"),
        "from",
    ),
    **dict.fromkeys(("to", "toage", "target", "targetage"), "to"),
    **dict.fromkeys(("by", "offset"), "by"),
}
NUMBER = re.compile(r"([+-]?\d{1,3}(?:[.,]\d+)?(?:e[+-]?\d\d?)?) ?(?:y|yo|yrs?|years?)?", re.ASCII)


def _ages(cells: dict[str, str]) -> dict[str, float]:
    ages = {}
    for column, text in cells.items():
        number, lowest = NUMBER.fullmatch(normalised_cell(text)), -OLDEST if column == "by" else 0
        if not number or not lowest <= (age := float(number[1].replace(",", "."))) <= OLDEST:
            raise ValueError(f"{column} cannot be {text!r}. Give {lowest} to {OLDEST}.")
        ages[column] = age
    if "to" in ages and "by" in ages:
        raise ValueError("it has both to and by. Keep one.")
    return ages


def with_row_ages(ages: dict[str, float], change: Change) -> Change:
    """Return `change`, overridden by the ages in a row."""
    change = replace(change, source_age=ages.get("from", change.source_age))
    if "to" in ages or "by" in ages:
        return replace(change, to=ages.get("to"), by=ages.get("by"))
    return change


class AgeTable(FileTable[dict[str, float]]):
    """A table whose rows hold years under "from", and under "to" or "by"."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, HEADINGS, _ages, "ages")
        self.has_targets = any(row.value.keys() - {"from"} for row in self.rows.values())
