"""The metadata of MP4 and MOV files that FFmpeg does not write: XMP and cameras' own boxes."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from agetool.media.jpeg_markers import without_scans

XMP_UUID = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
C2PA_UUID = bytes.fromhex("d8fec3d61b0e483c92975828877ec481")
MAX_BOX_BYTES = 2**28  # a larger box is not read
MAX_BOXES = 10**6  # read at one level
# Boxes that are written anew, or hold pictures of the unedited face that are not JPEGs.
DROPPED_BOXES = {b"\xa9cmt", b"\xa9swr", b"\xa9too", b"\xa9enc", b"chpl", b"XMP_", b"free", b"skip"}
DROPPED_BOXES |= {b"covr", b"thmb", b"PICT", b"pnot", b"hnti"}
PNG = re.compile(rb"\x89PNG\r\n.*?IEND", re.DOTALL)
Box = tuple[bytes, bytes]  # its type, and its contents


@dataclass(frozen=True)
class Mp4Metadata:
    """The boxes of one file that describe its content rather than its coding."""

    xmp: bytes | None = None
    is_signed: bool = False  # with Content Credentials
    top: list[Box] = field(default_factory=list)  # at the top level, beside `moov`
    movie: list[Box] = field(default_factory=list)  # in `moov`
    user_data: list[Box] = field(default_factory=list)  # in `moov/udta`
    items: list[Box] = field(default_factory=list)  # iTunes-style tags
    track: list[Box] = field(default_factory=list)  # in the video's `trak`

    @classmethod
    def read(cls, path: Path) -> Mp4Metadata:
        with path.open("rb") as file:
            top = list(_read(file, (b"moov", b"meta", b"uuid")))
        movie = _children(_first(top, b"moov"))
        user_data = _children(_first(movie, b"udta"))
        uuids = {body[:16]: body[16:] for kind, body in top if kind == b"uuid"}
        track = next(filter(_is_video, (_children(b) for k, b in movie if k == b"trak")), [])
        return cls(
            uuids.get(XMP_UUID) or _first(user_data, b"XMP_") or None,
            C2PA_UUID in uuids,
            [box for box in top if box[0] != b"moov" and box[1][:16] not in (XMP_UUID, C2PA_UUID)],
            [box for box in movie if box[0] in (b"meta", b"uuid")],
            [box for box in user_data if box[0] not in DROPPED_BOXES and box[0] != b"meta"],
            [box for box in _items(user_data) if box[0] not in DROPPED_BOXES],
            [box for box in track if box[0] in (b"meta", b"uuid")],
        )

    @property
    def has_keys(self) -> bool:
        """Say whether it has tags in Apple's form, such as a phone's make, model and place."""
        return any(kind == b"meta" for kind, _ in self.movie)

    @property
    def has_makers_data(self) -> bool:
        """Say whether it has boxes that only a camera's maker defines, which are not text tags."""
        others = (kind for kind, _ in (*self.top, *self.movie, *self.track))
        return b"uuid" in others or any(k.isalnum() and k.isupper() for k, _ in self.user_data)

    def add_to(self, path: Path, xmp: bytes | None) -> None:
        """Add the boxes that a file just written by FFmpeg lacks. `moov` must be its last."""
        with path.open("rb+") as file:
            *_, (kind, header, start, end) = _box_offsets(file)
            assert kind == b"moov"
            file.seek(start)
            movie = _children(file.read(end - start))
            user_data = self._merged(_children(_first(movie, b"udta")))
            top = list(map(_without_thumbnails, self.top))
            if xmp and path.suffix.lower() == ".mov":
                user_data.append((b"XMP_", xmp))
            elif xmp:
                top.append((b"uuid", XMP_UUID + xmp))
            movie = [self._with_track(box) for box in movie if box[0] != b"udta"]
            movie += [(b"udta", _packed(user_data)), *map(_without_thumbnails, self.movie)]
            file.seek(header)
            file.write(_packed([(b"moov", _packed(movie)), *top]))
            file.truncate()

    def _merged(self, written: list[Box]) -> list[Box]:
        items = _items(written)
        known = {kind for kind, _ in written + items}
        boxes = [_without_thumbnails(box) for box in self.user_data if box[0] not in known]
        if missing := [_without_thumbnails(box) for box in self.items if box[0] not in known]:
            handler = b"hdlr", bytes(8) + b"mdirappl" + bytes(9)
            boxes.append(
                (b"meta", bytes(4) + _packed([handler, (b"ilst", _packed(items + missing))]))
            )
            written = [box for box in written if not _items([box])]
        return written + boxes

    def _with_track(self, box: Box) -> Box:
        if box[0] == b"trak" and _is_video(inner := _children(box[1])):
            known = {(kind, body[:16]) for kind, body in inner}
            added = [
                _without_thumbnails(own) for own in self.track if (own[0], own[1][:16]) not in known
            ]
            return b"trak", box[1] + _packed(added)
        return box


def _box_offsets(file: IO[bytes]) -> Iterator[tuple[bytes, int, int, int]]:
    """Yield each box's type, and where its header starts, its contents start, and it ends."""
    size, at = file.seek(0, io.SEEK_END), 0
    for _ in range(MAX_BOXES):
        file.seek(at)
        header = file.read(16)
        length, start = int.from_bytes(header[:4]), at + 8
        if length == 1:
            length, start = int.from_bytes(header[8:]), at + 16
        if not start <= (end := at + length if length else size) <= size:
            return
        yield header[4:8], at, start, end
        at = end


def _read(file: IO[bytes], kinds: tuple[bytes, ...] = ()) -> Iterator[Box]:
    for kind, _, start, end in _box_offsets(file):
        if (not kinds or kind in kinds) and end - start < MAX_BOX_BYTES:
            file.seek(start)
            yield kind, file.read(end - start)


def _children(contents: bytes) -> list[Box]:
    return list(_read(io.BytesIO(contents)))


def _first(boxes: list[Box], kind: bytes) -> bytes:
    return next((body for own, body in boxes if own == kind), b"")


def _items(user_data: list[Box]) -> list[Box]:
    inner = _children(_first(user_data, b"meta")[4:])
    return _children(_first(inner, b"ilst")) if b"mdir" in _first(inner, b"hdlr") else []


def _is_video(track: list[Box]) -> bool:
    return _first(_children(_first(track, b"mdia")), b"hdlr")[8:12] == b"vide"


def _without_thumbnails(box: Box) -> Box:
    """Zero any PNG or JPEG picture in a box. Cameras keep thumbnails among their tags."""
    return box[0], PNG.sub(lambda found: bytes(len(found[0])), without_scans(box[1]))


def _packed(boxes: list[Box]) -> bytes:
    return b"".join((len(body) + 8).to_bytes(4) + kind + body for kind, body in boxes)
