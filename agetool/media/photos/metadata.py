"""Marking metadata as altered, and redrawing its thumbnails, which show the unedited face."""

import io
import struct
from contextlib import suppress
from typing import Any

from PIL import ExifTags, Image

from agetool.media import xmp
from agetool.media.jpeg_markers import START, markers
from agetool.media.photos.ifd import IfdEditor
from agetool.media.photos.page import Page, PortableMetadata
from agetool.media.photos.writer import write_image

Tag = ExifTags.Base
EXIF = b"Exif\0\0"
NO_TAGS = b"II*\0\x08\0\0\0" + bytes(6)
MAX_THUMBNAIL_PIXELS = 30_000_000  # a larger one is zeroed and not redrawn
THUMBNAIL_QUALITIES = 85, 70, 50, 25, 5  # of JPEG, tried in turn until one fits the old bytes


def with_new_thumbnails(blob: bytes, page: Page) -> bytes:
    """Replace each JPEG inside `blob` by one of `page`, of the same length in bytes."""
    data, start = bytearray(blob), 0
    while (start := data.find(START, start)) >= 0:
        end = start + len(START)
        with suppress(OSError, SyntaxError, ValueError, Image.DecompressionBombError):
            size = Image.open(io.BytesIO(data[start:]), formats=["JPEG"]).size
            end = min(max(end for _, _, end in markers(data, start)), len(data))
            is_small = size[0] * size[1] <= MAX_THUMBNAIL_PIXELS
            data[start:end] = (
                _jpeg_within(page.preview(size), end - start) if is_small else bytes(end - start)
            )
        start = end
    return bytes(data)


def _jpeg_within(image: Image.Image, room: int) -> bytes:
    """Return a JPEG padded to `room` bytes, or zeros if none fits."""
    for quality in THUMBNAIL_QUALITIES:
        options = {"quality": quality, "subsampling": "4:2:0", "optimize": True}
        write_image("JPEG", image, options, file := io.BytesIO())
        if file.tell() <= room:
            return file.getvalue().ljust(room, b"\0")
    return bytes(room)


def marked_exif(exif: bytes | None, page: Page) -> bytes:
    """Return EXIF with the notice and new thumbnails, and without its `EXIF` prefix."""
    tags = bytearray(with_new_thumbnails((exif or b"").removeprefix(EXIF) or NO_TAGS, page))
    with suppress(struct.error, OverflowError):  # damaged tags are kept as they are
        editor = IfdEditor(tags)
        editor.mark()
        if second := editor.next_directory(editor.first):
            _redraw_raw_thumbnail(editor, second, page)
    return bytes(tags)


def _redraw_raw_thumbnail(editor: IfdEditor, directory: int, page: Page) -> None:
    """Early cameras stored their thumbnails uncompressed."""
    wanted = Tag.StripOffsets, Tag.StripByteCounts, Tag.ImageWidth, Tag.ImageLength
    start, length, width, height = (editor.number(directory, tag) or 0 for tag in wanted)
    if start and start + length <= len(editor.data):
        is_rgb = length == 3 * width * height > 0
        pixels = page.preview((width, height)).tobytes() if is_rgb else bytes(length)
        editor.data[start : start + length] = pixels


def metadata_options(source: PortableMetadata, page: Page, altered: bool = True) -> dict[str, Any]:
    """Return the metadata as options for `write_image`, with the notice if `altered`."""
    exif = EXIF + marked_exif(source.exif, page) if altered else source.exif
    marks = {"exif": exif, "xmp": xmp.marked(source.xmp) if altered else source.xmp}
    return {key: value for key, value in (vars(source) | marks).items() if value}


def orientation_of(image: Image.Image) -> int:
    """Return the EXIF orientation, 1 to 8. One that is missing or invalid gives 1."""
    stated = image.getexif().get(Tag.Orientation)
    return next((known for known in range(1, 9) if known == stated), 1)
