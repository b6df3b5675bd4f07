"""AVIF. Pillow writes its metadata but only 8 bits, and imagecodecs the reverse."""

import io
import re
import struct
from pathlib import Path

import imagecodecs
from PIL import AvifImagePlugin, Image

from agetool.media.notice import SIGNATURE
from agetool.media.photos import metadata
from agetool.media.photos.page import Page, PortableMetadata, pixels_of_still
from agetool.media.photos.plain import options_for

QUALITY, SPEED = 90, 8
SAMPLINGS = {0b000: "444", 0b010: "422", 0b011: "420", 0b111: "400"}
ITEM = struct.Struct(">HHHII")  # a row of libavif's table of places
FORMAT_BOXES = re.compile(rb"av1C....|pixi\0{4}(\x01.|\x03...)|colrnclx.{7}", re.DOTALL)


class Avif:
    def __init__(self, data: bytes) -> None:
        self._data, self._image = data, AvifImagePlugin.AvifImageFile(io.BytesIO(data))
        self.pixels = pixels_of_still(self._image)
        flags = data[data.index(b"av1C") + 6]
        self._bits = 8 + 2 * (flags >> 6 & 1) + 2 * (flags >> 5 & 1)
        self._sampling = SAMPLINGS.get(flags >> 2 & 7, "444")
        tags = re.search(rb"colrnclx(.{6})", data, re.DOTALL)
        self._primaries, self._transfer, self._matrix = (
            struct.unpack(">3H", tags[1]) if tags else (2, 2, 6)
        )

    def read(self) -> list[Page]:
        samples = imagecodecs.avif_decode(self._data)
        page = Page.of_array(samples, 2**self._bits - 1, metadata.orientation_of(self._image))
        page.take_tags(self._primaries, self._transfer)
        return [page]

    def carried(self) -> PortableMetadata:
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
        # A blank picture of the same shape holds the metadata, and then gives way.
        blank = Image.new("RGBA" if b"auxC" in coded else "RGB", page.size)
        options = options_for(self.carried(), page) | {
            "subsampling": ":".join(sampling),
            "speed": 10,
        }
        blank.save(shell := io.BytesIO(), "AVIF", **options)
        path.write_bytes(_grafted(shell.getvalue(), bytes(coded)))
        notes = [SIGNATURE] * (b"c2pa.signature" in self._data)
        has_gain_map = b"tmap" in self._data[: self._data.find(b"mdat")]
        return notes + ["Its gain map cannot be written, and was left out."] * has_gain_map


def _grafted(shell: bytes, coded: bytes) -> bytes:
    """Point the shell's picture and alpha at those of `coded`. libavif lays both out alike."""
    boxes = [[*FORMAT_BOXES.finditer(data, 0, data.index(b"mdat"))] for data in (shell, coded)]
    output, payload = bytearray(shell), b""
    for old, new in zip(
        *(sorted(found, key=lambda box: box[0][:4]) for found in boxes), strict=True
    ):
        output[old.start() : old.end()] = new[0][: len(old[0])]
    shell_table, table = (data.index(b"iloc") + 12 for data in (shell, coded))
    for row in range(int.from_bytes(coded[table - 2 : table])):
        *names, start, length = ITEM.unpack_from(coded, table + row * ITEM.size)
        place = len(shell) + len(payload), length
        ITEM.pack_into(output, shell_table + row * ITEM.size, *names, *place)
        payload += coded[start : start + length]
    last = shell.index(b"mdat") - 4
    struct.pack_into(">I", output, last, len(shell) + len(payload) - last)
    return bytes(output) + payload
