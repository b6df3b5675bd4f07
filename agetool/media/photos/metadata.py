"""Marking metadata as altered, and seeing that no thumbnail in it keeps the old face."""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import suppress

from PIL import ExifTags, Image

from agetool.media.photos.directories import Directories
from agetool.media.photos.page import Page

Tag = ExifTags.Base
EXIF = b"Exif\0\0"
NO_TAGS = b"II*\0\x08\0\0\0" + bytes(6)
START, END = b"\xff\xd8\xff", 0xD9
MARKER = re.compile(rb"\xff[^\0\xd0-\xd8\xff]")
XMP_THUMBNAIL = re.compile(rb'(?<=GImg:image>)[^<]+|(?<=GImg:image=")[^"]+')
SIGNATURE = "Its Content Credentials (C2PA) were left out, since the edit voids their signature."
LARGEST_THUMBNAIL = 30_000_000  # pixels


def markers(data: bytes | bytearray, start: int = 0) -> Iterator[tuple[int, int, int]]:
    """Yield each marker of the JPEG at `start`, with where its segment starts and ends."""
    end = start + 2
    while found := MARKER.search(data, end):
        kind, at = found[0][1], found.start()
        end = at + 2 + (0 if kind == END else int.from_bytes(data[at + 2 : at + 4]))
        yield kind, at, end
        if kind == END:
            return


def repainted(blob: bytes, page: Page) -> bytes:
    """Draw `page` over each JPEG inside `blob`, in the bytes that it had, so that nothing moves."""
    data, start = bytearray(blob), 0
    while (start := data.find(START, start)) >= 0:
        end = start + len(START)
        with suppress(OSError, SyntaxError, ValueError, Image.DecompressionBombError):
            size = Image.open(io.BytesIO(data[start:]), formats=["JPEG"]).size
            if size[0] * size[1] <= LARGEST_THUMBNAIL:
                end = min(max(end for _, _, end in markers(data, start)), len(data))
                data[start:end] = _squeezed(page.preview(size), end - start)
        start = end
    return bytes(data)


def _squeezed(image: Image.Image, room: int) -> bytes:
    for quality in (85, 70, 50, 25, 5):
        image.save(file := io.BytesIO(), "JPEG", quality=quality, optimize=True)
        if file.tell() <= room:
            return file.getvalue().ljust(room, b"\0")
    return bytes(room)


def mended_exif(exif: bytes | None, page: Page) -> bytes:
    """Take and return EXIF without its header."""
    tags = bytearray(repainted((exif or b"").removeprefix(EXIF) or NO_TAGS, page))
    with suppress(struct.error, OverflowError):  # damaged tags are carried as they are
        directories = Directories(tags)
        directories.add_notice()
        if second := directories.after(directories.first):
            _repaint_strip(directories, second, page)
    return bytes(tags)


def _repaint_strip(directories: Directories, directory: int, page: Page) -> None:
    """Early cameras stored their thumbnails uncompressed."""
    wanted = Tag.StripOffsets, Tag.StripByteCounts, Tag.ImageWidth, Tag.ImageLength
    start, length, width, height = (directories.number(directory, tag) or 0 for tag in wanted)
    if start and start + length <= len(directories.data):
        is_rgb = length == 3 * width * height > 0
        pixels = page.preview((width, height)).tobytes() if is_rgb else bytes(length)
        directories.data[start : start + length] = pixels


def mended_xmp(xmp: bytes) -> bytes:
    """Blank any thumbnail, and keep the length."""
    return XMP_THUMBNAIL.sub(lambda found: b" " * len(found[0]), xmp)


def orientation_of(image: Image.Image) -> int:
    stated = image.getexif().get(Tag.Orientation)
    return next((known for known in range(1, 9) if known == stated), 1)
