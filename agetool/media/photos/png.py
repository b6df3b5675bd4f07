"""PNG. The image data is encoded again, and the source's other chunks are kept."""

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
from agetool.media.alteration_notice import CREDENTIALS_NOTE, with_notice
from agetool.media.colour import LINEAR
from agetool.media.photos import metadata
from agetool.media.photos.page import Page, PortableMetadata, pixels_of_still
from agetool.media.photos.profiles import profile_of
from agetool.media.photos.writer import write_image

BIT_DEPTH_AT, COLOUR_TYPE_AT = 24, 25  # byte offsets in the file
SRGB_GAMMA, GAMMA_TOLERANCE = 2.2, 0.05  # a stated gamma this near is taken to mean sRGB
SIGNATURE_CHUNKS = (b"caBX", b"dSIG")
DEPTH_DEPENDENT_CHUNKS = (b"tRNS", b"sBIT", b"bKGD")
LEGACY_EXIF = (b"Raw profile type exif\0", b"Raw profile type APP1\0")
LEGACY_PROFILES = (
    b"Raw profile type 8bim\0",
    b"Raw profile type iptc\0",
    b"Raw profile type xmp\0",
)
XMP = b"XML:com.adobe.xmp\0"
TEXTS, COLOURS = (b"tEXt", b"zTXt", b"iTXt"), (b"cICP", b"cHRM", b"gAMA", b"sRGB")


def _chunks(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    at, kind = 8, b""
    while at + 12 <= len(data) and kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", data, at)
        yield kind, data[at + 8 : at + 8 + length]
        at += 12 + length


def colour_chunks(data: bytes) -> list[tuple[bytes, bytes]]:
    """Return the type and contents of each chunk that describes a PNG's colour space."""
    before_pixels = takewhile(lambda chunk: chunk[0] != b"IDAT", _chunks(data))
    return [chunk for chunk in before_pixels if chunk[0] in COLOURS]


def _without_pictures(name: bytes, texts: dict, page: Page) -> bytes:
    """ImageMagick keeps Photoshop's resources and XMP as three lines and then hexadecimal."""
    *lines, digits = str(texts.get(name.decode(), "")).split("\n", 3)
    with suppress(ValueError):
        digits = (
            metadata.with_new_thumbnails(xmp.without_pictures(bytes.fromhex(digits)), page).hex(
                "\n", -36
            )
            + "\n"
        )
    return name + b"\0" + "\n".join([*lines, digits]).encode("latin-1", "replace")


class Png:
    """A `PhotoFile` for still PNG of any depth."""

    def __init__(self, data: bytes) -> None:
        self._data, self._image = data, PngImagePlugin.PngImageFile(io.BytesIO(data))
        self.pixels = pixels_of_still(self._image)

    def read(self) -> list[Page]:
        orientation = metadata.orientation_of(self._image)
        if self._data[BIT_DEPTH_AT] < 16:
            page = Page.of(self._image, orientation)
        else:
            samples = imagecodecs.png_decode(self._data)  # Pillow would cut colour to 8 bits
            page = Page.of_array(samples, 65535, orientation)
            if self._data[COLOUR_TYPE_AT] < 4:  # one transparent colour was made into a layer
                page.layers, page.has_alpha = page.layers[: page.colours], False
        info = self._image.info
        if self._cicp:
            page.set_colour_tags(*self._cicp[:2])
        elif "srgb" not in info and not info.get("icc_profile"):
            gamma = 1 / info["gamma"] if info.get("gamma") else None
            page.colorspace = LINEAR if gamma == 1 else None
            is_srgb = gamma is None or abs(gamma - SRGB_GAMMA) < GAMMA_TOLERANCE
            with suppress(ValueError, RuntimeError):  # numbers that are no colour space
                page.profile = profile_of(info.get("chromaticity"), None if is_srgb else gamma)
        return [page]

    @property
    def _cicp(self) -> bytes | None:
        return dict(colour_chunks(self._data)).get(b"cICP")

    def portable_metadata(self) -> PortableMetadata:
        stated = PortableMetadata.of(self._image.info)
        return replace(stated, icc_profile=None) if self._cicp else stated  # cICP overrides ICC

    def write(self, pages: list[Page], path: Path) -> list[str]:
        (page,), depth = pages, self._data[BIT_DEPTH_AT]
        if depth == 16:
            new = bytes(imagecodecs.png_encode(page.array(), level=3))
        else:
            bits = {"bits": depth} if page.palette is not None else {}
            write_image("PNG", page.image(), bits, file := io.BytesIO())
            new = file.getvalue()
        header, *rest = _chunks(new)
        pixels = [chunk for chunk in rest if chunk[0] == b"IDAT"]
        dropped = (
            b"IHDR",
            b"IEND",
            b"iDOT",
            *SIGNATURE_CHUNKS,
            *DEPTH_DEPENDENT_CHUNKS * (new[BIT_DEPTH_AT] != depth),
        )
        own = [(kind, body) for kind, body in _chunks(self._data) if kind not in dropped]
        chunks = [header, *self._updated_chunks(own, pixels, page), (b"IEND", b"")]
        with path.open("wb") as output:
            output.write(new[:8])
            for kind, body in chunks:
                check = zlib.crc32(body, zlib.crc32(kind))
                output.writelines([struct.pack(">I4s", len(body), kind), body, check.to_bytes(4)])
        return [CREDENTIALS_NOTE] * any(kind in SIGNATURE_CHUNKS for kind, _ in _chunks(self._data))

    def _updated_chunks(
        self, own: list[tuple[bytes, bytes]], pixels: list[tuple[bytes, bytes]], page: Page
    ) -> Iterator[tuple[bytes, bytes]]:
        comments = [chunk for chunk in own if chunk[0] == b"tEXt" and chunk[1][:8] == b"Comment\0"]
        comment = with_notice(comments[0][1][8:].decode("latin-1") if comments else "")
        for kind, body in own:
            if kind == b"IDAT" and pixels:
                tags = self._image.getexif()  # which may be in an older kind of chunk
                if exif := self._image.info.get("exif") or (tags.tobytes() if tags else None):
                    yield b"eXIf", metadata.marked_exif(exif, page)
                yield b"tEXt", b"Comment\0" + comment.encode("latin-1")
                yield b"iTXt", XMP + bytes(4) + xmp.marked(self.portable_metadata().xmp)
                yield from pixels
                pixels = []
            elif kind in TEXTS and body.startswith(LEGACY_PROFILES):
                yield b"tEXt", _without_pictures(body.partition(b"\0")[0], self._image.info, page)
            elif (
                kind not in (b"IDAT", b"eXIf")
                and (kind, body) not in comments[:1]
                and not body.startswith((*LEGACY_EXIF, XMP))
            ):
                yield kind, body
