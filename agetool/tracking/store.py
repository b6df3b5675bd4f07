"""The analysis of a piece of footage, kept in SQLite.

On disk, it keeps memory flat however long the film is, and a stopped run loses only what it had
not yet committed. A path is one face as the tracker followed it.
"""

import json
import sqlite3
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from agetool.faces.landmarks import Placement
from agetool.faces.similarity import Embeddings, MeanEmbedding
from agetool.faces.views import View
from agetool.files import read_only_uri
from agetool.networks.specs import POINTS

ANALYSIS_VERSION = 1
UNIT = 8192  # stored points count in this part of a face's size
SCHEMA = f"""
PRAGMA page_size = 32768;
BEGIN;
PRAGMA user_version = {ANALYSIS_VERSION};
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, json TEXT);
CREATE TABLE IF NOT EXISTS frames (frame INTEGER PRIMARY KEY, stamp, duration, is_cut, is_damaged);
CREATE TABLE IF NOT EXISTS steps (
    path, frame, x, y, size, roll, sureness, trust, clarity, marks, points,
    PRIMARY KEY (path, frame)
);
CREATE INDEX IF NOT EXISTS steps_by_frame ON steps (frame);
CREATE TABLE IF NOT EXISTS views (
    path, frame, quality, head, face, mesh, PRIMARY KEY (path, frame)
);
COMMIT;
"""
WITHIN = "WHERE path = ? AND frame >= ? AND frame < ? ORDER BY frame"


@dataclass(frozen=True)
class IdentitySample:
    """Who a face seems to be in one frame."""

    frame: int
    embeddings: Embeddings
    clarity: float  # 0 where nobody could tell, to 1
    frames: int = 1  # that it speaks for: its own, and the calm ones after it

    @property
    def identity(self) -> MeanEmbedding:
        return MeanEmbedding.of(self.embeddings, self.clarity, self.frames)


class TrackStore:
    def __init__(self, path: Path | None = None, read_only: bool = False) -> None:
        """Without a path, the record is in memory. Raises `sqlite3.Error`."""
        name = f"{read_only_uri(path)}&immutable=1" if path and read_only else path or ":memory:"
        self._base = sqlite3.connect(name, uri=read_only, check_same_thread=False)
        # A photo's record has no one owner: it lasts as long as any of its tracks does.
        weakref.finalize(self, self._base.close)
        self._base.execute("PRAGMA trusted_schema = OFF")
        if not read_only:
            self._base.executescript(SCHEMA)

    def close(self) -> None:
        """Whatever was not committed is dropped."""
        self._base.close()

    def commit(self) -> None:
        self._base.commit()

    @property
    def version(self) -> int:
        return self._base.execute("PRAGMA user_version").fetchone()[0]

    def fact(self, name: str) -> Any:
        row = self._base.execute("SELECT json FROM facts WHERE name = ?", [name]).fetchone()
        return row and json.loads(row[0])

    def set_fact(self, name: str, value: Any) -> None:
        text = json.dumps(value, default=lambda array: array.tolist())
        self._base.execute("REPLACE INTO facts VALUES (?, ?)", [name, text])

    def add_frame(
        self, frame: int, stamp: int, duration: int, is_cut: bool, is_damaged: bool
    ) -> None:
        row = frame, stamp, duration, bool(is_cut), is_damaged
        self._base.execute("INSERT INTO frames VALUES (?, ?, ?, ?, ?)", row)

    def stamps(self) -> np.ndarray:
        """Return when each frame starts, and then when the last one ends."""
        starts = self._base.execute("SELECT stamp FROM frames ORDER BY frame")
        end = self._base.execute("SELECT stamp + duration FROM frames ORDER BY frame DESC LIMIT 1")
        return np.fromiter((row[0] for rows in (starts, end) for row in rows), np.int64)

    def cuts(self) -> list[int]:
        return [row[0] for row in self._base.execute("SELECT frame FROM frames WHERE is_cut")]

    def damaged(self) -> list[int]:
        return [row[0] for row in self._base.execute("SELECT frame FROM frames WHERE is_damaged")]

    def add_step(
        self,
        path: int,
        frame: int,
        mesh: np.ndarray,
        slip: np.ndarray,
        confidence: float = 0,
        trust: float = 0,
        sample: IdentitySample | None = None,
    ) -> None:
        place = Placement.of(mesh)
        points = np.hstack([mesh - (place.x, place.y, 0), slip]) * (UNIT / place.size)
        points = points.round().clip(-(2**15), 2**15 - 1).astype("<i2")
        embeddings = sample and sample.embeddings.table.astype("<f2").tobytes()
        row = (
            path,
            frame,
            *vars(place).values(),
            confidence,
            trust,
            sample and sample.clarity,
            embeddings,
        )
        self._base.execute(f"INSERT INTO steps VALUES (?{', ?' * 10})", (*row, points.tobytes()))

    def add_view(self, path: int, frame: int, quality: float, view: View) -> None:
        row = path, frame, quality, *vars(view).values()
        self._base.execute("INSERT INTO views VALUES (?, ?, ?, ?, ?, ?)", row)

    def forget(self, path: int) -> None:
        for table in ("steps", "views"):
            self._base.execute(f"DELETE FROM {table} WHERE path = ?", [path])

    def _rows(self, columns: str, table: str, path: int, frames: range) -> sqlite3.Cursor:
        query = f"SELECT {columns} FROM {table} {WITHIN}"
        return self._base.execute(query, (path, frames.start, frames.stop))

    def places(self, path: int, frames: range) -> list[Placement]:
        return [Placement(*row) for row in self._rows("x, y, size, roll", "steps", path, frames)]

    def everyone_in(self, frame: int) -> list[tuple[int, Placement]]:
        """Return the path and place of each face that shows in a frame."""
        query = "SELECT path, x, y, size, roll FROM steps WHERE frame = ? AND sureness"
        return [(row[0], Placement(*row[1:])) for row in self._base.execute(query, [frame])]

    def confidence(self, path: int, frames: range) -> np.ndarray:
        return np.array([row[0] for row in self._rows("sureness", "steps", path, frames)], float)

    def meshes(self, path: int, frames: range) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the meshes, their slips against the optical flow, and the trust in those."""
        rows = self._rows("x, y, size, trust, points", "steps", path, frames).fetchall()
        x, y, size, trust = np.array([row[:4] for row in rows], np.float32).T
        points = np.stack([np.frombuffer(row[4], "<i2").reshape(POINTS, 5) for row in rows])
        points = points * (size / UNIT)[:, None, None]
        points[..., :2] += np.column_stack([x, y])[:, None]
        return points[..., :3], points[..., 3:], trust

    def samples(self, path: int, frames: range) -> Iterator[IdentitySample]:
        """The first may have been taken just before these frames, and speak for some of them."""
        start = "SELECT max(frame) FROM steps WHERE path = ? AND frame <= ? AND marks IS NOT NULL"
        (first,) = self._base.execute(start, (path, frames.start)).fetchone()
        span = range(frames.start if first is None else first, frames.stop)
        own: list[tuple] = []
        for row in chain(
            self._rows("frame, clarity, marks, sureness", "steps", path, span), [None]
        ):
            if own and (not row or row[2] or not row[3]):
                frame, clarity, embeddings, _ = own[0]
                table = np.frombuffer(embeddings, "<f2").astype(np.float32)[None]
                yield IdentitySample(
                    max(frame, frames.start), Embeddings.of_table(table), clarity, len(own)
                )
                own = []
            if row and (own or row[2]):
                own.append(row)

    def view_qualities(self, path: int, frames: range) -> list[tuple[float, int]]:
        """Return each view's quality and frame."""
        return self._rows("quality, frame", "views", path, frames).fetchall()

    def view(self, path: int, frame: int) -> View:
        return View(
            *self._rows("head, face, mesh", "views", path, range(frame, frame + 1)).fetchone()
        )
