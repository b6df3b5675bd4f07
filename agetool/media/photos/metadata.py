"""Marking metadata as altered, and seeing that no thumbnail in it keeps the old face."""

import io
import struct
from contextlib import suppress

from PIL import ExifTags, Image

from agetool.media.jpeg_markers import START, markers
from agetool.media.photos.ifd import IfdEditor
from agetool.media.photos.page import Page

Tag = ExifTags.Base
EXIF = b"Exif\0\0"
NO_TAGS = b"II*\0\x08\0\0\0" + bytes(6)
LARGEST_THUMBNAIL = 30_000_000  # pixels


def repainted(blob: bytes, page: Page) -> bytes:
    """Draw `page` over each JPEG inside `blob`, in the bytes that it had, so that nothing moves."""
    data, start = bytearray(blob), 0
    while (start := data.find(START, start)) >= 0:
        end = start + len(START)
        with suppress(OSError, SyntaxError, ValueError, Image.DecompressionBombError):
            size = Image.open(io.BytesIO(data[start:]), formats=["JPEG"]).size
            end = min(max(end for _, _, end in markers(data, start)), len(data))
            is_small = size[0] * size[1] <= LARGEST_THUMBNAIL
            data[start:end] = (
                _squeezed(page.preview(size), end - start) if is_small else bytes(end - start)
            )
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
        directories = IfdEditor(tags)
        directories.mark()
        if second := directories.after(directories.first):
            _repaint_strip(directories, second, page)
    return bytes(tags)


def _repaint_strip(directories: IfdEditor, directory: int, page: Page) -> None:
    """Early cameras stored their thumbnails uncompressed."""
    wanted = Tag.StripOffsets, Tag.StripByteCounts, Tag.ImageWidth, Tag.ImageLength
    start, length, width, height = (directories.number(directory, tag) or 0 for tag in wanted)
    if start and start + length <= len(directories.data):
        is_rgb = length == 3 * width * height > 0
        pixels = page.preview((width, height)).tobytes() if is_rgb else bytes(length)
        directories.data[start : start + length] = pixels


def orientation_of(image: Image.Image) -> int:
    stated = image.getexif().get(Tag.Orientation)
    return next((known for known in range(1, 9) if known == stated), 1)
