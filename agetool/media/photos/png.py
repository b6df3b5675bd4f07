"""PNG: new picture data among the source's chunks."""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import imagecodecs
from PIL import PngImagePlugin

from agetool.media import xmp
from agetool.media.colour import LINEAR
from agetool.media.notice import SIGNATURE, with_notice
from agetool.media.photos import metadata
from agetool.media.photos.page import Page, PortableMetadata, pixels_of_still
from agetool.media.photos.profiles import profile_of

DEPTH, KIND = 24, 25  # places in the file
SIGNED = (b"caBX", b"dSIG")
BY_DEPTH = (b"tRNS", b"sBIT", b"bKGD")
OLD_EXIF = (b"Raw profile type exif\0", b"Raw profile type APP1\0")
OLD_PICTURES = (b"Raw profile type 8bim\0", b"Raw profile type iptc\0", b"Raw profile type xmp\0")
XMP = b"XML:com.adobe.xmp\0"
TEXTS, COLOURS = (b"tEXt", b"zTXt", b"iTXt"), (b"cICP", b"cHRM", b"gAMA", b"sRGB")


def _chunks(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    at, kind = 8, b""
    while at + 12 <= len(data) and kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", data, at)
        yield kind, data[at + 8 : at + 8 + length]
        at += 12 + length


def colour_chunks(data: bytes) -> list[tuple[bytes, bytes]]:
    before_pixels = takewhile(lambda chunk: chunk[0] != b"IDAT", _chunks(data))
    return [chunk for chunk in before_pixels if chunk[0] in COLOURS]


def _without_pictures(name: bytes, texts: dict, page: Page) -> bytes:
    """ImageMagick keeps Photoshop's resources and XMP as three lines and then hexadecimal."""
    *lines, digits = str(texts.get(name.decode(), "")).split("\n", 3)
    with suppress(ValueError):
        digits = (
            metadata.repainted(xmp.without_pictures(bytes.fromhex(digits)), page).hex("\n", -36)
            + "\n"
        )
    return name + b"\0" + "\n".join([*lines, digits]).encode("latin-1", "replace")


class Png:
    def __init__(self, data: bytes) -> None:
        self._data, self._image = data, PngImagePlugin.PngImageFile(io.BytesIO(data))
        self.pixels = pixels_of_still(self._image)

    def read(self) -> list[Page]:
        orientation = metadata.orientation_of(self._image)
        if self._data[DEPTH] < 16:
            page = Page.of(self._image, orientation)
        else:
            samples = imagecodecs.png_decode(self._data)  # Pillow would cut colour to 8 bits
            page = Page.of_array(samples, 65535, orientation)
            if self._data[KIND] < 4:  # one transparent colour was made into a layer
                page.layers, page.has_alpha = page.layers[: page.colours], False
        info = self._image.info
        if self._tags:
            page.take_tags(*self._tags[:2])
        elif "srgb" not in info and not info.get("icc_profile"):
            gamma = 1 / info["gamma"] if info.get("gamma") else None
            page.colorspace = LINEAR if gamma == 1 else None
            is_usual = gamma is None or abs(gamma - 2.2) < 0.05  # which is meant as sRGB
            with suppress(ValueError, RuntimeError):  # numbers that are no colour space
                page.profile = profile_of(info.get("chromaticity"), None if is_usual else gamma)
        return [page]

    @property
    def _tags(self) -> bytes | None:
        return dict(colour_chunks(self._data)).get(b"cICP")

    def carried(self) -> PortableMetadata:
        carried = PortableMetadata.of(self._image.info)
        return replace(carried, icc_profile=None) if self._tags else carried  # the tags win

    def write(self, pages: list[Page], path: Path) -> list[str]:
        (page,), depth = pages, self._data[DEPTH]
        if depth == 16:
            new = bytes(imagecodecs.png_encode(page.array(), level=3))
        else:
            bits = {"bits": depth} if page.palette is not None else {}
            page.image().save(file := io.BytesIO(), "PNG", compress_level=3, **bits)
            new = file.getvalue()
        header, *rest = _chunks(new)
        pixels = [chunk for chunk in rest if chunk[0] == b"IDAT"]
        dropped = (b"IHDR", b"IEND", b"iDOT", *SIGNED, *BY_DEPTH * (new[DEPTH] != depth))
        own = [(kind, body) for kind, body in _chunks(self._data) if kind not in dropped]
        chunks = [header, *self._mended(own, pixels, page), (b"IEND", b"")]
        with path.open("wb") as output:
            output.write(new[:8])
            for kind, body in chunks:
                check = zlib.crc32(body, zlib.crc32(kind))
                output.writelines([struct.pack(">I4s", len(body), kind), body, check.to_bytes(4)])
        return [SIGNATURE] * any(kind in SIGNED for kind, _ in _chunks(self._data))

    def _mended(
        self, own: list[tuple[bytes, bytes]], pixels: list[tuple[bytes, bytes]], page: Page
    ) -> Iterator[tuple[bytes, bytes]]:
        comments = [chunk for chunk in own if chunk[0] == b"tEXt" and chunk[1][:8] == b"Comment\0"]
        comment = with_notice(comments[0][1][8:].decode("latin-1") if comments else "")
        for kind, body in own:
            if kind == b"IDAT" and pixels:
                tags = self._image.getexif()  # which may be in an older kind of chunk
                if exif := self._image.info.get("exif") or (tags.tobytes() if tags else None):
                    yield b"eXIf", metadata.mended_exif(exif, page)
                yield b"tEXt", b"Comment\0" + comment.encode("latin-1")
                yield b"iTXt", XMP + bytes(4) + xmp.marked(self.carried().xmp)
                yield from pixels
                pixels = []
            elif kind in TEXTS and body.startswith(OLD_PICTURES):
                yield b"tEXt", _without_pictures(body.partition(b"\0")[0], self._image.info, page)
            elif (
                kind not in (b"IDAT", b"eXIf")
                and (kind, body) not in comments[:1]
                and not body.startswith((*OLD_EXIF, XMP))
            ):
                yield kind, body
