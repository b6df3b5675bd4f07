"""The `--table` spreadsheet, which gives each file its own ages, strength and regions."""

import re
from dataclasses import replace
from pathlib import Path

from agetool.ageing.plan import REGIONS
from agetool.cast.change import MAX_STRENGTH, Change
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
    **{name: name for name in ("strength", *REGIONS)},
}
LIMITS = {"from": (0, OLDEST), "to": (0, OLDEST), "by": (-OLDEST, OLDEST)}
NUMBER = re.compile(
    r"([+-]?(?:\d{1,3}(?:[.,]\d+)?|[.,]\d+)(?:e[+-]?\d\d?)?) ?(?:y|yo|yrs?|years?)?", re.ASCII
)


def _ages(cells: dict[str, str]) -> dict[str, float]:
    ages = {}
    for column, text in cells.items():
        number = NUMBER.fullmatch(normalised_cell(text))
        lowest, highest = LIMITS.get(column, (0, MAX_STRENGTH))
        if not number or not lowest <= (age := float(number[1].replace(",", "."))) <= highest:
            raise ValueError(f"{column} cannot be {text!r}. Give {lowest} to {highest}.")
        ages[column] = age
    if "to" in ages and "by" in ages:
        raise ValueError("it has both to and by. Keep one.")
    return ages


def with_row(row: dict[str, float], change: Change) -> Change:
    """Return `change`, overridden by the numbers in a row."""
    change = replace(
        change,
        source_age=row.get("from", change.source_age),
        strength=row.get("strength", change.strength),
        regions=dict(change.regions) | {name: row[name] for name in REGIONS if name in row},
    )
    if "to" in row or "by" in row:
        return replace(change, to=row.get("to"), by=row.get("by"))
    return change


class AgeTable(FileTable[dict[str, float]]):
    """A table whose rows hold years under "from", "to" or "by", and amounts under other names."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, HEADINGS, _ages, "ages")
        self.has_targets = any(row.value.keys() & {"to", "by"} for row in self.rows.values())
