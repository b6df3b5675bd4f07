"""Parsing the markers of a JPEG, which may be embedded in other data."""

import re
from collections.abc import Iterator

START, SCAN, END = b"\xff\xd8\xff", 0xDA, 0xD9
MARKER = re.compile(rb"\xff[^\0\xd0-\xd8\xff]")
SCAN_HEADER = re.compile(rb"\xff\xda\0(?:\x08\x01|\x0a\x02|\x0c\x03|\x0e\x04)")


def markers(data: bytes | bytearray, start: int = 0) -> Iterator[tuple[int, int, int]]:
    """Yield each marker's code, and its segment's start and end, for the JPEG at `start`."""
    end = start + 2
    while found := MARKER.search(data, end):
        kind, at = found[0][1], found.start()
        end = at + 2 + (0 if kind == END else int.from_bytes(data[at + 2 : at + 4]))
        yield kind, at, end
        if kind == END:
            return


def without_scans(blob: bytes) -> bytes:
    """Zero the image data of each JPEG inside `blob`. Their tags and all offsets stay."""
    data, first = bytearray(blob), blob.find(START)
    for header in SCAN_HEADER.finditer(blob, first) if first >= 0 else ():
        start = header.start() + 2 + header[0][3]
        if found := MARKER.search(blob, start):
            data[start : found.start()] = bytes(found.start() - start)
    return bytes(data)
