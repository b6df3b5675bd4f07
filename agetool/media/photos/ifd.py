"""Changing tags in a TIFF or EXIF image file directory (IFD), without moving anything else.

Maker notes hold offsets that no library knows of, and rewriting the structure breaks them.
"""

import struct

from agetool.media import xmp
from agetool.media.alteration_notice import with_notice

SOFTWARE, XMP = 305, 700
BYTE, ASCII = 1, 2
INTEGER_FORMATS = {3: "H", 4: "I", 16: "Q"}  # `struct` formats, by TIFF field type


class IfdEditor:
    """Reads and edits the IFDs of TIFF or BigTIFF bytes. A directory is given by its offset."""

    def __init__(self, data: bytearray) -> None:
        """Raises `struct.error` wherever the structure is damaged."""
        self.data, self._order = data, "<" if data.startswith(b"II") else ">"
        is_big = self._read("H", 2) == 43
        self._count, self._offset = ("Q", "Q") if is_big else ("H", "I")
        self._word = struct.calcsize(self._offset)
        self.first = self._read(self._offset, self._word)

    def _read(self, kind: str, at: int) -> int:
        return struct.unpack_from(self._order + kind, self.data, at)[0]

    def _pack(self, kinds: str, *values: int) -> bytes:
        return struct.pack(self._order + kinds, *values)

    def _entries(self, directory: int) -> tuple[dict[int, int], int]:
        """Return where each tag's entry is, and where the link to the next directory is."""
        start, size = directory + struct.calcsize(self._count), 4 + 2 * self._word
        end = start + size * self._read(self._count, directory)
        return {self._read("H", at): at for at in range(start, end, size)}, end

    def next_directory(self, directory: int) -> int:
        """Return the offset of the directory after this one, or 0."""
        return self._read(self._offset, self._entries(directory)[1])

    def number(self, directory: int, tag: int) -> int | None:
        """Return a tag's value, if that is one whole number."""
        at = self._entries(directory)[0].get(tag)
        if (
            not at
            or self._read(self._offset, at + 4) != 1
            or self._read("H", at + 2) not in INTEGER_FORMATS
        ):
            return None
        return self._read(INTEGER_FORMATS[self._read("H", at + 2)], at + 4 + self._word)

    def _bytes(self, at: int | None) -> bytes:
        """Return the value of the entry at this offset, which holds bytes or text."""
        if not at:
            return b""
        length, start = self._read(self._offset, at + 4), at + 4 + self._word
        start = self._read(self._offset, start) if length > self._word else start
        return bytes(self.data[start : start + length])

    def mark(self, with_xmp: bool = False) -> None:
        """Put a copy of the first directory at the end, with tags that say it was altered."""
        entries, link = self._entries(self.first)
        rows = {tag: self.data[at : at + 4 + 2 * self._word] for tag, at in entries.items()}
        software = self._bytes(entries.get(SOFTWARE)).partition(b"\0")[0].decode("latin-1")
        values = [(SOFTWARE, ASCII, with_notice(software.rstrip()).encode("latin-1") + b"\0")]
        if with_xmp:
            values.append((XMP, BYTE, xmp.marked(self._bytes(entries.get(XMP)))))
        self.data += bytes(len(self.data) % 2)
        for tag, kind, value in values:
            rows[tag] = bytearray(
                self._pack(f"HH2{self._offset}", tag, kind, len(value), len(self.data))
            )
            self.data += value + bytes(len(value) % 2)
        self.first = len(self.data)
        self.data += self._pack(self._count, len(rows)) + b"".join(map(rows.get, sorted(rows)))  # type: ignore[arg-type]
        self.data += self.data[link : link + self._word]
        self.data[self._word : 2 * self._word] = self._pack(self._offset, self.first)
