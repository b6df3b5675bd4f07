"""AVIF. Pillow writes its metadata but only 8 bits, and imagecodecs the reverse."""

import io
import re
import struct
from pathlib import Path

import imagecodecs
from PIL import AvifImagePlugin, Image

from agetool.media.alteration_notice import CREDENTIALS_NOTE
from agetool.media.photos import metadata
from agetool.media.photos.metadata import metadata_options
from agetool.media.photos.page import Page, PortableMetadata, pixels_of_still
from agetool.media.photos.writer import DEFAULT_OPTIONS

QUALITY, SPEED = DEFAULT_OPTIONS["AVIF"]["quality"], DEFAULT_OPTIONS["AVIF"]["speed"]
SUBSAMPLINGS = {0b000: "444", 0b010: "422", 0b011: "420", 0b111: "400"}
ILOC_ENTRY = struct.Struct(">HHHII")  # an entry of the item location box, as libavif writes it
FORMAT_BOXES = re.compile(rb"av1C....|pixi\0{4}(\x01.|\x03...)|colrnclx.{7}", re.DOTALL)


class Avif:
    """A `PhotoFile` for still AVIF of 8, 10 or 12 bits."""

    def __init__(self, data: bytes) -> None:
        self._data, self._image = data, AvifImagePlugin.AvifImageFile(io.BytesIO(data))
        self.pixels = pixels_of_still(self._image)
        flags = data[data.index(b"av1C") + 6]
        self._bits = 8 + 2 * (flags >> 6 & 1) + 2 * (flags >> 5 & 1)
        self._sampling = SUBSAMPLINGS.get(flags >> 2 & 7, "444")
        tags = re.search(rb"colrnclx(.{6})", data, re.DOTALL)
        self._primaries, self._transfer, self._matrix = (
            struct.unpack(">3H", tags[1]) if tags else (2, 2, 6)
        )

    def read(self) -> list[Page]:
        samples = imagecodecs.avif_decode(self._data)
        page = Page.of_array(samples, 2**self._bits - 1, metadata.orientation_of(self._image))
        page.set_colour_tags(self._primaries, self._transfer)
        return [page]

    def portable_metadata(self) -> PortableMetadata:
        return PortableMetadata.of(self._image.info)

    def write(self, pages: list[Page], path: Path) -> list[str]:
        (page,) = pages
        sampling = "400" if page.colours == 1 else self._sampling
        coded = imagecodecs.avif_encode(
            page.array(),
            QUALITY,
            speed=SPEED,
            bitspersample=self._bits,
            pixelformat=f"yuv{sampling}",
            primaries=self._primaries,
            transfer=self._transfer,
            matrix=self._matrix,
        )
        # Pillow writes the metadata around a blank picture, for which the real one is swapped.
        blank = Image.new("RGBA" if b"auxC" in coded else "RGB", page.size)
        options = metadata_options(self.portable_metadata(), page) | {
            "subsampling": ":".join(sampling),
            "speed": 10,
        }
        blank.save(container := io.BytesIO(), "AVIF", **options)
        path.write_bytes(_with_coded_image(container.getvalue(), bytes(coded)))
        notes = [CREDENTIALS_NOTE] * (b"c2pa.signature" in self._data)
        has_gain_map = b"tmap" in self._data[: self._data.find(b"mdat")]
        return notes + ["Its gain map cannot be written, and was left out."] * has_gain_map


def _with_coded_image(container: bytes, coded: bytes) -> bytes:
    """Return the file `container` with the picture and alpha of the file `coded`.

    libavif wrote both, so their boxes are laid out alike.
    """
    boxes = [[*FORMAT_BOXES.finditer(data, 0, data.index(b"mdat"))] for data in (container, coded)]
    output, payload = bytearray(container), b""
    for old, new in zip(
        *(sorted(found, key=lambda box: box[0][:4]) for found in boxes), strict=True
    ):
        output[old.start() : old.end()] = new[0][: len(old[0])]
    container_table, table = (data.index(b"iloc") + 12 for data in (container, coded))
    for row in range(int.from_bytes(coded[table - 2 : table])):
        *names, start, length = ILOC_ENTRY.unpack_from(coded, table + row * ILOC_ENTRY.size)
        place = len(container) + len(payload), length
        ILOC_ENTRY.pack_into(output, container_table + row * ILOC_ENTRY.size, *names, *place)
        payload += coded[start : start + length]
    last = container.index(b"mdat") - 4
    struct.pack_into(">I", output, last, len(container) + len(payload) - last)
    return bytes(output) + payload
