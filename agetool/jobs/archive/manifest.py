"""What an output folder holds, and what this run has yet to do. Both are in SQLite, not memory."""

import csv
import json
import os
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, astuple, dataclass, replace
from pathlib import Path
from typing import Any

from agetool.errors import AgetoolError
from agetool.files import read_only_uri, staged
from agetool.pipeline.summary import FileSummary

MANIFEST_VERSION = 2
FOLDER, FILE, LISTING = ".agetool", "manifest.db", "agetool-manifest.csv"
COMMIT_EVERY = 2  # seconds
FORMULA = re.compile(r"(?:^|[;\t\n\r]) *(?=[=+@-])")
UPGRADES = (  # from each version to the next; a new file has version 0
    """CREATE TABLE files (
        place BLOB PRIMARY KEY, source, source_mark, digest, settings, output_mark, summary
    );""",
    # Version 1 hashed the settings together with the built-in weights, so they cannot be known.
    """ALTER TABLE files ADD COLUMN weights;
    ALTER TABLE files ADD COLUMN sidecars;
    UPDATE files SET settings = NULL;""",
)
PLAN = (
    "CREATE TEMP TABLE plan (number INTEGER PRIMARY KEY, claim BLOB UNIQUE, source, task, summary)"
)


@dataclass(frozen=True)
class Entry:
    """One output. Without a summary, it was begun and may or may not be in place."""

    source: bytes
    source_mark: str
    digest: str | None
    settings: str | None  # a digest of what the user chose; None where that is not known
    output_mark: str | None = None
    summary: str | None = None
    weights: str | None = None  # a digest of every model, the built-in ones too
    sidecars: str | None = None  # changes when they do

    def stands(self, is_there: bool) -> bool:
        """Say whether it was done, and its output is still there. A skipped file has none."""
        is_done = bool(self.summary) and not json.loads(self.summary or "")["error"]
        return is_done and (is_there or not self.output_mark)


def mark_of(path: Path) -> str | None:
    """Return what changes when a file does. The last part changes with its permissions, too."""
    try:
        status = path.stat()
    except OSError:
        return None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def as_json(summary: FileSummary) -> str:
    return json.dumps(asdict(summary), default=str)


def damaged(output: Path) -> AgetoolError:
    return AgetoolError(
        f"{output / FOLDER / FILE} is damaged. Delete it, and run with --overwrite."
    )


class Manifest:
    def __init__(self, output: Path, dry_run: bool) -> None:
        """A dry run works on a copy."""
        self._output, path = output, output / FOLDER / FILE
        self._base, self._committed = sqlite3.connect("" if dry_run else path), time.monotonic()
        try:
            if dry_run and path.exists():
                with closing(sqlite3.connect(read_only_uri(path), uri=True)) as stored:
                    stored.backup(self._base)
            if (
                version := self._base.execute("PRAGMA user_version").fetchone()[0]
            ) > MANIFEST_VERSION:
                raise AgetoolError(f"{path} is from a newer agetool. Upgrade to use it.")
            upgrades = "".join(UPGRADES[max(version, 0) :])
            self._base.executescript(
                f"BEGIN; {upgrades} PRAGMA user_version = {MANIFEST_VERSION}; {PLAN}; COMMIT;"
            )
        except sqlite3.OperationalError, AgetoolError:
            self._base.close()
            raise
        except (sqlite3.DatabaseError, UnicodeError) as error:
            self._base.close()
            raise damaged(output) from error

    def close(self) -> None:
        self._base.commit()
        self._base.close()

    def commit(self, now: bool = True) -> None:
        if now or time.monotonic() - self._committed > COMMIT_EVERY:
            self._base.commit()
            self._committed = time.monotonic()

    def entry(self, place: bytes) -> Entry | None:
        try:
            row = self._base.execute("SELECT * FROM files WHERE place = ?", [place]).fetchone()
            if not row:
                return None
            entry = Entry(row[1], str(row[2]), *(text and str(text) for text in row[3:]))
            if entry.summary:
                entry = replace(entry, summary=as_json(FileSummary.parsed(entry.summary)))
        except (sqlite3.DatabaseError, ValueError, TypeError, LookupError) as error:
            raise damaged(self._output) from error
        return entry

    def store(self, place: bytes, entry: Entry) -> None:
        self._base.execute(f"REPLACE INTO files VALUES (?{', ?' * 8})", (place, *astuple(entry)))

    def claimant(self, claim: bytes) -> Path | None:
        """Return the source that this run already writes to a place."""
        row = self._base.execute("SELECT source FROM plan WHERE claim = ?", [claim]).fetchone()
        return row and Path(os.fsdecode(row[0]))

    def plan(
        self, claim: bytes | None, source: Path, task: Any = None, summary: str | None = None
    ) -> None:
        row = claim, os.fsencode(source), json.dumps(task) if task else task, summary
        self._base.execute("INSERT INTO plan VALUES (NULL, ?, ?, ?, ?)", row)

    def count(self, waiting: bool = False) -> int:
        query = "SELECT count(*) FROM plan" + " WHERE summary IS NULL" * waiting
        return self._base.execute(query).fetchone()[0]

    def waiting(self) -> Iterator[tuple[int, Path, Any]]:
        """Yield each task's number, source and details. The plan may be written to meanwhile."""
        query = (
            "SELECT number, source, task FROM plan WHERE number > ? AND summary IS NULL LIMIT 500"
        )
        number = 0
        while rows := self._base.execute(query, [number]).fetchall():
            for number, source, task in rows:
                yield number, Path(os.fsdecode(source)), json.loads(task)

    def settle(self, number: int, summary: str) -> None:
        self._base.execute("UPDATE plan SET summary = ? WHERE number = ?", (summary, number))

    def summaries(self) -> Iterator[tuple[str, bool]]:
        """Yield each summary as JSON, and whether it is an earlier run's."""
        return self._base.execute("SELECT summary, task IS 0 FROM plan ORDER BY number")


def write_listing(files: Iterator[FileSummary], output: Path) -> None:
    with (
        staged(output / LISTING) as draft,
        draft.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        rows = csv.writer(file)
        rows.writerow(("input", "output", "outcome", "faces", "edited", "doubtful", "notes"))
        for each in files:
            texts = each.input, each.output or "", each.outcome, " ".join(each.remarks)
            counts = len(each.people), sum(face.edited for face in each.people), len(each.doubts)
            *first, last = map(_as_text, texts)
            rows.writerow((*first, *counts, last))


def _as_text(value: object) -> str:
    """A spreadsheet would run a cell that starts as a formula does, or may split it elsewhere."""
    return FORMULA.sub(r"\g<0>'", str(value))
