"""An archive's manifest: what its output folder holds, and what this run has yet to do.

Both are in SQLite, so that memory does not grow with the archive. An output's `place` is its path
relative to the output folder.
"""

import json
import os
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, astuple, dataclass, replace
from pathlib import Path
from typing import Any

from agetool.errors import AgetoolError
from agetool.files import read_only_uri
from agetool.pipeline.summary import FileSummary

MANIFEST_VERSION = 2
MANIFEST_FOLDER, DATABASE, LISTING = ".agetool", "manifest.db", "agetool-manifest.csv"
COMMIT_EVERY = 2  # seconds
UPGRADES = (  # from each version to the next; a new file has version 0
    """CREATE TABLE files (
        place BLOB PRIMARY KEY, source, source_mark, digest, settings, output_mark, summary
    );""",
    # Version 1 hashed the settings together with the built-in weights, so they cannot be known.
    """ALTER TABLE files ADD COLUMN weights;
    ALTER TABLE files ADD COLUMN sidecars;
    UPDATE files SET settings = NULL;""",
)
# This run's outputs. `claim` is the place, case-folded if the disk ignores case. `task` is JSON, or
# 0 where an earlier result is kept. `summary` is NULL until the outcome is known.
PLAN = (
    "CREATE TEMP TABLE plan (number INTEGER PRIMARY KEY, claim BLOB UNIQUE, source, task, summary)"
)


@dataclass(frozen=True)
class Entry:
    """The stored row of one output. With no summary, it was started and may or may not exist."""

    source: bytes  # the absolute path
    source_mark: str  # from `stat_signature`, as is `output_mark`
    digest: str | None  # of the source's content
    settings: str | None  # a digest of what the user chose; None where that is not known
    output_mark: str | None = None
    summary: str | None = None  # a `FileSummary` as JSON
    weights: str | None = None  # a digest of every model, the built-in ones too
    sidecars: str | None = None  # a digest of their names, sizes and times

    def is_complete(self, is_there: bool) -> bool:
        """Say whether it was done, and its output is still there. A skipped file has none."""
        is_done = bool(self.summary) and not json.loads(self.summary or "")["error"]
        return is_done and (is_there or not self.output_mark)


def stat_signature(path: Path) -> str | None:
    """Return a file's size, mtime and ctime as text, or None if it cannot be found."""
    try:
        status = path.stat()
    except OSError:
        return None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def as_json(summary: FileSummary) -> str:
    return json.dumps(asdict(summary), default=str)


def damaged_manifest(output: Path) -> AgetoolError:
    return AgetoolError(
        f"{output / MANIFEST_FOLDER / DATABASE} is damaged. Delete it, and run with --overwrite."
    )


class Manifest:
    """The database: a stored `Entry` for each output, and a temporary plan of this run."""

    def __init__(self, output: Path, dry_run: bool) -> None:
        """A dry run works on a copy."""
        self._output, path = output, output / MANIFEST_FOLDER / DATABASE
        self._db, self._committed = sqlite3.connect("" if dry_run else path), time.monotonic()
        try:
            if dry_run and path.exists():
                with closing(sqlite3.connect(read_only_uri(path), uri=True)) as stored:
                    stored.backup(self._db)
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            if version > MANIFEST_VERSION:
                raise AgetoolError(f"{path} is from a newer agetool. Upgrade to use it.")
            upgrades = "".join(UPGRADES[max(version, 0) :])
            self._db.executescript(
                f"BEGIN; {upgrades} PRAGMA user_version = {MANIFEST_VERSION}; {PLAN}; COMMIT;"
            )
        except sqlite3.OperationalError, AgetoolError:
            self._db.close()
            raise
        except (sqlite3.DatabaseError, UnicodeError) as error:
            self._db.close()
            raise damaged_manifest(output) from error

    def close(self) -> None:
        self._db.commit()
        self._db.close()

    def commit(self, now: bool = True) -> None:
        """Commit now, or else only if `COMMIT_EVERY` has passed."""
        if now or time.monotonic() - self._committed > COMMIT_EVERY:
            self._db.commit()
            self._committed = time.monotonic()

    def entry(self, place: bytes) -> Entry | None:
        try:
            row = self._db.execute("SELECT * FROM files WHERE place = ?", [place]).fetchone()
            if not row:
                return None
            entry = Entry(row[1], str(row[2]), *(text and str(text) for text in row[3:]))
            if entry.summary:
                entry = replace(entry, summary=as_json(FileSummary.parsed(entry.summary)))
        except (sqlite3.DatabaseError, ValueError, TypeError, LookupError) as error:
            raise damaged_manifest(self._output) from error
        return entry

    def store(self, place: bytes, entry: Entry) -> None:
        self._db.execute(f"REPLACE INTO files VALUES (?{', ?' * 8})", (place, *astuple(entry)))

    def places_by_digest(self) -> dict[str, list[bytes]]:
        places = defaultdict[str, list[bytes]](list)
        for place, digest in self._db.execute("SELECT place, digest FROM files"):
            places[digest].append(place)
        return places

    def forget(self, place: bytes) -> None:
        self._db.execute("DELETE FROM files WHERE place = ?", [place])

    def planned_source(self, claim: bytes) -> Path | None:
        """Return the source that this run already writes to a place."""
        row = self._db.execute("SELECT source FROM plan WHERE claim = ?", [claim]).fetchone()
        return row and Path(os.fsdecode(row[0]))

    def plan(
        self, claim: bytes | None, source: Path, task: Any = None, summary: str | None = None
    ) -> None:
        """Add an output to this run's plan, with either a task to do or its summary."""
        row = claim, os.fsencode(source), json.dumps(task) if task else task, summary
        self._db.execute("INSERT INTO plan VALUES (NULL, ?, ?, ?, ?)", row)

    def count(self, waiting: bool = False) -> int:
        query = "SELECT count(*) FROM plan" + " WHERE summary IS NULL" * waiting
        return self._db.execute(query).fetchone()[0]

    def waiting(self) -> Iterator[tuple[int, Path, Any]]:
        """Yield each task's number, source and details. The plan may be written to meanwhile."""
        query = (
            "SELECT number, source, task FROM plan WHERE number > ? AND summary IS NULL LIMIT 500"
        )
        number = 0
        while rows := self._db.execute(query, [number]).fetchall():
            for number, source, task in rows:
                yield number, Path(os.fsdecode(source)), json.loads(task)

    def set_summary(self, number: int, summary: str) -> None:
        self._db.execute("UPDATE plan SET summary = ? WHERE number = ?", (summary, number))

    def summaries(self) -> Iterator[tuple[str, bool]]:
        """Yield each summary as JSON, and whether it is an earlier run's."""
        return self._db.execute("SELECT summary, task IS 0 FROM plan ORDER BY number")
