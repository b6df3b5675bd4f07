"""The faces of a scanned folder, in SQLite. This is an archive's `.analysis` file.

- `files`: each file's place under the folder, its size and time, and the digest of its content.
- `scans`: each content that was searched for faces, with the year in its metadata. `recipe` is a
  digest of the models and sidecars that were used.
- `faces`: one track of one content, which in a photo is one face. A sheet refers to its `id`.
- `details`: a face's float16 `Embeddings.table` and its picture, kept apart so that `faces` is
  quick to read.
- `groups`: the name that a group has in the files' XMP.

Faces belong to content, so they are not lost when a file is moved.
"""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from agetool.errors import AgetoolError
from agetool.faces.landmarks import Placement
from agetool.faces.similarity import Embeddings, MeanEmbedding
from agetool.files import read_only_uri

CATALOGUE_VERSION = 1
APPLICATION_ID = 0x61676563  # "agec", by which it is told from a film's analysis
SCHEMA = f"""
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {CATALOGUE_VERSION};
CREATE TABLE files (place BLOB PRIMARY KEY, signature, digest);
CREATE INDEX files_by_digest ON files (digest);
CREATE TABLE scans (digest TEXT PRIMARY KEY, recipe, year, frames);
CREATE TABLE faces (
    number INTEGER PRIMARY KEY AUTOINCREMENT, id, digest, frame, x, y, size, roll, age, name,
    group_number, sureness, is_present
);
CREATE INDEX faces_by_digest ON faces (digest);
CREATE INDEX faces_by_id ON faces (id);
CREATE TABLE details (number INTEGER PRIMARY KEY, weight, clarity, embedding, picture);
CREATE TABLE groups (number INTEGER PRIMARY KEY AUTOINCREMENT, name);
COMMIT;
"""
FACES = """SELECT id, digest, frame, x, y, size, roll, age, name, group_number, sureness, year
FROM faces JOIN scans USING (digest)"""


@dataclass(frozen=True)
class CataloguedFace:
    id: str
    digest: str  # of its file
    frame: int  # of its best view
    place: Placement  # in that frame
    age: float  # as estimated
    name: str | None = None  # in the file's XMP
    group: int = 0  # 0 until it is grouped
    sureness: float = 1  # its similarity to the rest of its group
    year: float | None = None  # in which its file says that it was taken, with a fraction

    @classmethod
    def of_row(cls, row: tuple) -> CataloguedFace:
        return cls(row[0], row[1], row[2], Placement(*row[3:7]), *row[7:])


@dataclass(frozen=True)
class FoundFace:
    face: CataloguedFace
    identity: MeanEmbedding
    picture: bytes  # a JPEG


@dataclass(frozen=True)
class Member:
    """What grouping needs to know of a face."""

    number: int
    id: str
    moment: tuple[str, int]  # its digest and frame
    name: str | None
    group: int
    identity: MeanEmbedding


def is_catalogue(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(72)[68:] == APPLICATION_ID.to_bytes(4)


@contextmanager
def open_catalogue(path: Path, writable: bool = False) -> Iterator[Catalogue]:
    """A writable one is created if need be. What was not committed is dropped on leaving."""
    is_new = writable and not (path.exists() and path.stat().st_size)
    if not is_new and not (path.is_file() and is_catalogue(path)):
        raise AgetoolError(
            f"{path} is missing or is not a folder's analysis. Keep it beside its cast sheet."
        )
    name = path if writable else read_only_uri(path)
    # Threads that share a connection must not share a cached statement.
    options: dict[str, Any] = {"check_same_thread": False, "cached_statements": 128 * writable}
    database = sqlite3.connect(name, uri=not writable, timeout=30, **options)
    try:
        database.executescript("PRAGMA trusted_schema = OFF;" + SCHEMA * is_new)
        if database.execute("PRAGMA user_version").fetchone()[0] > CATALOGUE_VERSION:
            raise AgetoolError(f"{path} is from a newer agetool. Upgrade to use it.")
        yield Catalogue(database)
    except sqlite3.DatabaseError as error:
        if writable and isinstance(error, sqlite3.OperationalError):
            raise AgetoolError(
                f"Cannot write {path}: {error}. Check the folder's permissions and free space."
            ) from error
        if isinstance(error, sqlite3.OperationalError):  # from the caller's own database
            raise
        raise AgetoolError(f"{path} is damaged ({error}). Put back a copy of it.") from error
    finally:
        database.close()


def signature_of(path: Path) -> str | None:
    """Return a file's size and modification time, which a move keeps."""
    try:
        return f"{(status := path.stat()).st_size} {status.st_mtime_ns}"
    except OSError:
        return None


class Catalogue:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._db, self.commit = database, database.commit

    def _one(self, query: str, *values: object) -> tuple | None:
        return self._db.execute(query, values).fetchone()

    def file(self, place: Path) -> tuple[str, str] | None:
        """Return the signature and the digest that a file had."""
        return self._one("SELECT signature, digest FROM files WHERE place = ?", _key(place))

    def known_digest(self, place: Path, source: Path) -> str | None:
        """Return a file's digest without reading it, if it seems not to have changed."""
        signature, digest = self.file(place) or (None, None)
        return digest if signature == signature_of(source) else None

    def set_file(self, place: Path, signature: str | None, digest: str) -> None:
        self._db.execute("REPLACE INTO files VALUES (?, ?, ?)", (_key(place), signature, digest))

    def keep_files(self, places: Iterable[Path]) -> None:
        """Forget all other files. Their faces stay, in case they come back."""
        gone = {row[0] for row in self._db.execute("SELECT place FROM files")} - {
            *map(_key, places)
        }
        self._db.executemany("DELETE FROM files WHERE place = ?", zip(gone))
        self._db.execute("UPDATE faces SET is_present = digest IN (SELECT digest FROM files)")

    def place_of(self, digest: str) -> Path | None:
        row = self._one("SELECT min(place) FROM files WHERE digest = ?", digest)
        return Path(os.fsdecode(row[0])) if row and row[0] else None

    def scan_of(self, digest: str | None) -> tuple[str, int] | None:
        """Return the recipe with which some content was scanned, and its number of frames."""
        return self._one("SELECT recipe, frames FROM scans WHERE digest = ?", digest)

    def add_scan(
        self, digest: str, recipe: str, year: float | None, frames: int, found: Sequence[FoundFace]
    ) -> None:
        """Store a content's faces, in place of any that it had."""
        db = self._db
        db.execute("REPLACE INTO scans VALUES (?, ?, ?, ?)", (digest, recipe, year, frames))
        old = "SELECT number FROM faces WHERE digest = ?"
        db.execute(f"DELETE FROM details WHERE number IN ({old})", [digest])
        db.execute("DELETE FROM faces WHERE digest = ?", [digest])
        for each in found:
            face, identity = each.face, each.identity
            row = face.id, digest, face.frame, *astuple(face.place), face.age, face.name, face.group
            added = db.execute(
                f"INSERT INTO faces VALUES (NULL{', ?' * 11}, 1)", (*row, face.sureness)
            )
            table = identity.embeddings.table.astype("<f2").tobytes()
            details = added.lastrowid, identity.weight, identity.clarity, table, each.picture
            db.execute("INSERT INTO details VALUES (?, ?, ?, ?, ?)", details)

    def faces_in(self, digest: str | None) -> list[CataloguedFace]:
        rows = self._db.execute(f"{FACES} WHERE digest = ? ORDER BY number", [digest])
        return list(map(CataloguedFace.of_row, rows))

    def face(self, face: str) -> CataloguedFace | None:
        row = self._one(f"{FACES} WHERE id = ? AND is_present", face)
        return CataloguedFace.of_row(row) if row else None

    def picture(self, face: str) -> bytes | None:
        query = "SELECT picture FROM faces JOIN details USING (number) WHERE id = ? AND is_present"
        return (self._one(query, face) or [None])[0]

    def identity_of(self, face: CataloguedFace) -> MeanEmbedding:
        query = "SELECT weight, clarity, embedding FROM faces JOIN details USING (number)"
        return _identity(
            *self._one(f"{query} WHERE id = ? AND digest = ?", face.id, face.digest) or ()
        )

    def listing(self) -> list[tuple[str, int, float]]:
        """Return the id, group and sureness of each face that is in the folder."""
        query = "SELECT id, group_number, sureness FROM faces WHERE is_present AND group_number"
        return self._db.execute(query).fetchall()

    def members(self) -> Iterator[Member]:
        query = """SELECT number, id, digest, frame, name, group_number, weight, clarity, embedding
        FROM faces JOIN details USING (number) WHERE is_present ORDER BY id"""
        for number, face, digest, frame, name, group, *identity in self._db.execute(query):
            yield Member(number, face, (digest, frame), name, group, _identity(*identity))

    def embeddings(self) -> tuple[list[str], Embeddings]:
        """Return every face's id and embedding."""
        query = "SELECT id, embedding FROM faces JOIN details USING (number) WHERE is_present"
        faces, tables = zip(*self._db.execute(query), strict=True)
        table = np.frombuffer(b"".join(tables), "<f2").reshape(len(faces), -1)
        return list(faces), Embeddings.of_table(table)

    def new_group(self, name: str | None) -> int:
        return self._db.execute("INSERT INTO groups VALUES (NULL, ?)", [name]).lastrowid or 0

    def named_groups(self) -> dict[int, str]:
        return dict(self._db.execute("SELECT number, name FROM groups WHERE name IS NOT NULL"))

    def set_groups(self, rows: Iterable[tuple[int, float, int]]) -> None:
        """Each row is a group, a sureness, and a `Member.number`."""
        query = "UPDATE faces SET group_number = ?, sureness = ? WHERE number = ?"
        self._db.executemany(query, rows)


def _key(place: Path) -> bytes:
    return os.fsencode(place.as_posix())


def _identity(weight: float, clarity: float, table: bytes) -> MeanEmbedding:
    embeddings = Embeddings.of_table(np.frombuffer(table, "<f2").astype(np.float32)[None])
    return MeanEmbedding(embeddings, weight, clarity)
