"""The CSV in an output folder that lists every file's outcome."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from agetool.files import atomic_write
from agetool.jobs.archive.manifest import LISTING
from agetool.pipeline.summary import FileSummary

# Where a spreadsheet could read a formula: at a cell's start, or after another separator.
FORMULA = re.compile(r"(?:^|[;\t\n\r]) *(?=[=+@-])")


def write_results_csv(files: Iterator[FileSummary], output: Path) -> None:
    """Write the CSV of every file's outcome into the output folder."""
    with (
        atomic_write(output / LISTING) as draft,
        draft.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        rows = csv.writer(file)
        rows.writerow(
            ("input", "output", "outcome", "faces", "edited", "doubtful", "notes", "ages")
        )
        for each in files:
            texts = each.input, each.output or "", each.outcome, " ".join(each.remarks)
            counts = len(each.people), sum(face.edited for face in each.people), len(each.doubts)
            *first, last = map(_as_text, texts)
            rows.writerow((*first, *counts, last, _as_text(", ".join(each.age_changes))))


def _as_text(value: object) -> str:
    """Put an apostrophe before anything that a spreadsheet could run as a formula."""
    return FORMULA.sub(r"\g<0>'", str(value))
