"""The analysis of a piece of footage, kept in SQLite.

On disk, it keeps memory flat however long the film is, and a stopped run loses only what it had
not yet committed. The tables are:

- `facts`: named JSON values, such as the finished tracks or the tracker's checkpoint.
- `frames`: each frame's timestamp and duration, in the footage's time base.
- `steps`: one tracklet in one frame. `x`, `y`, `size` and `roll` are its `Placement`. `sureness` is
  the mesh's confidence, and is 0 where the face is hidden. `trust` is the flow quality.
  `clarity` and `marks`, a float16 `Embeddings.table`, are null unless the identity was sampled.
  `points` is (468, 5) int16: the mesh about its centre, and then its flow residual.
- `views`: a tracklet's `View` in some of its frames.

The column `path` is a tracklet's id.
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

ANALYSIS_VERSION = 2  # in version 1, a track has no `lead` or `tail`
UNITS_PER_FACE = 8192  # stored points are integers, with this many to a face size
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
IN_FRAMES = "WHERE path = ? AND frame >= ? AND frame < ? ORDER BY frame"


@dataclass(frozen=True)
class IdentitySample:
    """A tracklet's embedding in one frame."""

    frame: int
    embeddings: Embeddings
    clarity: float  # 0 where the face cannot be recognised, to 1
    frames: int = 1  # that it stands for: its own, and those up to the next sample or gap

    @property
    def identity(self) -> MeanEmbedding:
        return MeanEmbedding.of(self.embeddings, self.clarity, self.frames)


class TrackStore:
    """The SQLite database of frames, meshes, embeddings and views that tracks refer to."""

    def __init__(self, file: Path | None = None, read_only: bool = False) -> None:
        """Without a file, the store is in memory. Raises `sqlite3.Error`."""
        name = f"{read_only_uri(file)}&immutable=1" if file and read_only else file or ":memory:"
        # The review page reads from several threads, which must not share a cached statement.
        self._database = sqlite3.connect(
            name, uri=read_only, check_same_thread=False, cached_statements=128 * (not read_only)
        )
        self._file = file
        # A photo's store has no one owner: it lasts as long as any of its tracks does.
        weakref.finalize(self, self._database.close)
        self._database.execute("PRAGMA trusted_schema = OFF")
        if not read_only:
            self._database.executescript(SCHEMA)

    def __reduce__(self) -> tuple:
        """Pickle only the path, so that a worker reads what was committed."""
        return TrackStore, (self._file, True)

    def close(self) -> None:
        """Whatever was not committed is dropped."""
        self._database.close()

    def commit(self) -> None:
        self._database.commit()

    @property
    def version(self) -> int:
        return self._database.execute("PRAGMA user_version").fetchone()[0]

    def fact(self, name: str) -> Any:
        """Return a named JSON value, or None."""
        row = self._database.execute("SELECT json FROM facts WHERE name = ?", [name]).fetchone()
        return row and json.loads(row[0])

    def set_fact(self, name: str, value: Any) -> None:
        text = json.dumps(value, default=lambda array: array.tolist())
        self._database.execute("REPLACE INTO facts VALUES (?, ?)", [name, text])

    def add_frame(
        self, frame: int, stamp: int, duration: int, is_cut: bool, is_damaged: bool
    ) -> None:
        row = frame, stamp, duration, bool(is_cut), is_damaged
        self._database.execute("INSERT INTO frames VALUES (?, ?, ?, ?, ?)", row)

    def stamps(self) -> np.ndarray:
        """Return when each frame starts, and then when the last one ends."""
        starts = self._database.execute("SELECT stamp FROM frames ORDER BY frame")
        end = self._database.execute(
            "SELECT stamp + duration FROM frames ORDER BY frame DESC LIMIT 1"
        )
        return np.fromiter((row[0] for rows in (starts, end) for row in rows), np.int64)

    def cuts(self) -> list[int]:
        """Return the first frame of each shot."""
        return [row[0] for row in self._database.execute("SELECT frame FROM frames WHERE is_cut")]

    def shot_around(self, frame: int) -> range:
        """Return the frames of the shot that holds this one."""
        before = "SELECT frame FROM frames WHERE is_cut AND frame <= ?1 ORDER BY frame DESC"
        after = "SELECT frame FROM frames WHERE is_cut AND frame > ?1 ORDER BY frame"
        end = "SELECT max(frame) + 1 FROM frames"
        query = f"SELECT coalesce(({before}), 0), coalesce(({after}), ({end}))"
        return range(*self._database.execute(query, [frame]).fetchone())

    def damaged(self) -> list[int]:
        return [
            row[0] for row in self._database.execute("SELECT frame FROM frames WHERE is_damaged")
        ]

    def add_step(
        self,
        tracklet_id: int,
        frame: int,
        mesh: np.ndarray,
        residual: np.ndarray,
        confidence: float = 0,
        flow_quality: float = 0,
        sample: IdentitySample | None = None,
    ) -> None:
        """Store a tracklet's (468, 3) mesh and (468, 2) flow residual, both in frame pixels."""
        place = Placement.of(mesh)
        points = np.hstack([mesh - (place.x, place.y, 0), residual]) * (UNITS_PER_FACE / place.size)
        points = points.round().clip(-(2**15), 2**15 - 1).astype("<i2")
        embeddings = sample and sample.embeddings.table.astype("<f2").tobytes()
        clarity = sample and sample.clarity
        row = (
            tracklet_id,
            frame,
            *vars(place).values(),
            confidence,
            flow_quality,
            clarity,
            embeddings,
        )
        self._database.execute(
            f"INSERT INTO steps VALUES (?{', ?' * 10})", (*row, points.tobytes())
        )

    def add_view(self, tracklet_id: int, frame: int, quality: float, view: View) -> None:
        row = tracklet_id, frame, quality, *vars(view).values()
        self._database.execute("INSERT INTO views VALUES (?, ?, ?, ?, ?, ?)", row)

    def forget(self, tracklet_id: int) -> None:
        """Delete a tracklet."""
        for table in ("steps", "views"):
            self._database.execute(f"DELETE FROM {table} WHERE path = ?", [tracklet_id])

    def _rows(self, columns: str, table: str, tracklet_id: int, frames: range) -> sqlite3.Cursor:
        query = f"SELECT {columns} FROM {table} {IN_FRAMES}"
        return self._database.execute(query, (tracklet_id, frames.start, frames.stop))

    def places(self, tracklet_id: int, frames: range) -> list[Placement]:
        return [
            Placement(*row) for row in self._rows("x, y, size, roll", "steps", tracklet_id, frames)
        ]

    def everyone_in(self, frame: int, or_hidden: bool = False) -> list[tuple[int, Placement]]:
        """Return the tracklet id and placement of each face that is visible in a frame."""
        query = "SELECT path, x, y, size, roll FROM steps WHERE frame = ? AND (sureness OR ?)"
        rows = self._database.execute(query, [frame, or_hidden])
        return [(row[0], Placement(*row[1:])) for row in rows]

    def confidence(self, tracklet_id: int, frames: range) -> np.ndarray:
        return np.array(
            [row[0] for row in self._rows("sureness", "steps", tracklet_id, frames)], float
        )

    def meshes(self, tracklet_id: int, frames: range) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the meshes, flow residuals and flow qualities, as `smoothed` takes them."""
        rows = self._rows("x, y, size, trust, points", "steps", tracklet_id, frames).fetchall()
        x, y, size, flow_quality = np.array([row[:4] for row in rows], np.float32).T
        points = np.stack([np.frombuffer(row[4], "<i2").reshape(POINTS, 5) for row in rows])
        points = points * (size / UNITS_PER_FACE)[:, None, None]
        points[..., :2] += np.column_stack([x, y])[:, None]
        return points[..., :3], points[..., 3:], flow_quality

    def samples(self, tracklet_id: int, frames: range) -> Iterator[IdentitySample]:
        """Yield the identity samples. The first may be from just before `frames`."""
        start = "SELECT max(frame) FROM steps WHERE path = ? AND frame <= ? AND marks IS NOT NULL"
        (first,) = self._database.execute(start, (tracklet_id, frames.start)).fetchone()
        span = range(frames.start if first is None else first, frames.stop)
        covered: list[tuple] = []  # a sampled row, and the later rows that it stands for
        for row in chain(
            self._rows("frame, clarity, marks, sureness", "steps", tracklet_id, span), [None]
        ):
            if covered and (not row or row[2] or not row[3]):
                frame, clarity, embeddings, _ = covered[0]
                table = np.frombuffer(embeddings, "<f2").astype(np.float32)[None]
                yield IdentitySample(
                    max(frame, frames.start), Embeddings.of_table(table), clarity, len(covered)
                )
                covered = []
            if row and (covered or row[2]):
                covered.append(row)

    def view_qualities(self, tracklet_id: int, frames: range) -> list[tuple[float, int]]:
        """Return each view's quality and frame."""
        return self._rows("quality, frame", "views", tracklet_id, frames).fetchall()

    def view(self, tracklet_id: int, frame: int) -> View:
        return View(
            *self._rows(
                "head, face, mesh", "views", tracklet_id, range(frame, frame + 1)
            ).fetchone()
        )
