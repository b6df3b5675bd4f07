"""JPEG. The picture is encoded again with the source's quantisation tables and metadata."""

import io
import re
import struct
from pathlib import Path

from PIL import JpegImagePlugin

from agetool.media import xmp
from agetool.media.alteration_notice import CREDENTIALS_NOTE, NOTICE
from agetool.media.jpeg_markers import END, START, markers
from agetool.media.photos import metadata
from agetool.media.photos.metadata import EXIF
from agetool.media.photos.page import Page, PortableMetadata
from agetool.media.photos.writer import write_image

APP0, APP1, APP2, APP11, ADOBE, COMMENT = 0xE0, 0xE1, 0xE2, 0xEB, 0xEE, 0xFE
METADATA = {*range(0xE0, 0xF0), COMMENT}
XMP, EXTENDED_XMP, MPF = b"http://ns.adobe.com/xap/", b"http://ns.adobe.com/xmp/ext", b"MPF\0"
MOTION = re.compile(rb'(:(?:MotionPhoto|MicroVideo)(?:="|>))1')
MAX_SEGMENT_BYTES = 65_533
PREVIEW, OTHER_VIEW, GAIN_MAP = 1, 2, 5  # MPF's classes of picture; most state none
# What the metadata of a gain map, a depth map or a matte says, and that of a photo does not.
AUXILIARY_MAP = re.compile(
    rb"hdrgm:GainMapMax|urn:iso:std:iso:ts:21496:-1\0.{5}|AuxiliaryImageType|HDRGainMapVersion|depthData:",
    re.DOTALL,
)
XMP_HEADER = b"http://ns.adobe.com/xap/1.0/\0"
# Detects a truncated scan: decoders ignore these bytes after a whole one, and otherwise draw them.
FILLER = b"".join(b"\x55" * 64 + bytes([0xFF, 0xD0 + n % 8]) for n in range(9))
MAX_PADDING_BYTES = 16  # more than this after the last picture, and dropping it is reported
MarkerSegment = tuple[int, bytes]  # its marker's code, and its contents


class Jpeg:
    """A `PhotoFile` for JPEG."""

    def __init__(self, data: bytes) -> None:
        self._data, self._image = data, JpegImagePlugin.JpegImageFile(io.BytesIO(data))
        self.pixels = self._image.width * self._image.height

    def read(self) -> list[Page]:
        try:
            image = self._decoded(self._data)
        except OSError:  # it may lack only its end marker
            data, end = self._data.removesuffix(b"\xff"), bytes([0xFF, END])
            image = self._decoded(data + end)
            if image.tobytes() != self._decoded(data + FILLER + end).tobytes():
                raise
        return [Page.of(image, metadata.orientation_of(image))]

    def _decoded(self, data: bytes) -> JpegImagePlugin.JpegImageFile:
        image = JpegImagePlugin.JpegImageFile(io.BytesIO(data))
        if not self._is_rgb:  # its own luma and chroma are edited, with no trip through RGB
            image.draft("YCbCr", None)
        image.load()
        return image

    def portable_metadata(self) -> PortableMetadata:
        return PortableMetadata.of(self._image.info)

    @property
    def _is_rgb(self) -> bool:
        names = bytes(layer[0] for layer in self._image.layer)
        return len(names) == 3 and (self._image.info.get("adobe_transform") == 0 or names == b"RGB")

    def write(self, pages: list[Page], path: Path) -> list[str]:
        (page,), data, notes = pages, self._data, list[str]()
        found = list(markers(data))
        own = [(kind, data[at + 4 : end]) for kind, at, end in found if kind in METADATA]
        segments, body = _updated_segments(own, page, notes), self._encoded(page, notes)
        index = [at + 8 for k, at, _ in found if k == APP2 and data.startswith(MPF, at + 4)]
        rest = data[found[-1][2] :] if found[-1][0] == END else b""
        extras = _MultiPicture(data, index[0], found[-1][2], page) if index else None
        if extras and extras.is_usable:
            segments, kept = extras.relinked(segments, len(body)), extras.pictures
            notes += extras.notes
        else:
            segments, kept = [s for s in segments if not s[1].startswith(MPF)], b""
        if len(rest[len(kept) :].strip(b"\0\xff")) > MAX_PADDING_BYTES:
            what = "The motion photo's video" if b"ftyp" in rest else "The data after the picture"
            what = (
                "The second picture"
                if rest.startswith(START) and not kept and b"ftyp" not in rest
                else what
            )
            notes.append(f"{what} was left out, since it could show the old face.")
        with path.open("wb") as file:
            file.writelines([b"\xff\xd8", *map(_packed, segments), body, kept])
        return notes

    def _encoded(self, page: Page, notes: list[str]) -> bytes:
        """Encode the page, and return its bytes from the first segment that is not metadata."""
        image, file = self._image, io.BytesIO()
        sampling = JpegImagePlugin.get_sampling(image)
        if sampling < 0 and len({layer[1:3] for layer in image.layer}) > 1:
            notes.append("Its chroma subsampling cannot be written, and became 4:4:4.")
        tables = [layer[3] for layer in image.layer]
        while tables[-2:-1] == tables[-1:]:  # Pillow gives its last table to any that remain
            tables.pop()
        options = {
            "quality": -1,  # use the tables unscaled
            "qtables": [image.quantization[number] for number in tables],
            "subsampling": max(sampling, 0),
            "progressive": "progressive" in image.info,
            "keep_rgb": self._is_rgb,
        }
        write_image("JPEG", page.image(), options, file)
        new = file.getvalue()
        return new[next(at for kind, at, _ in markers(new) if kind not in METADATA) :]


def _packed(segment: MarkerSegment) -> bytes:
    return struct.pack(">BBH", 0xFF, segment[0], len(segment[1]) + 2) + segment[1]


def _updated_segments(
    segments: list[MarkerSegment], page: Page, notes: list[str]
) -> list[MarkerSegment]:
    """Mark the metadata as altered, and drop or redraw the pictures in it. Adds to `notes`."""
    if not any(body.startswith(EXIF) for _, body in segments):
        segments.insert(sum(kind == APP0 for kind, _ in segments[:2]), (APP1, EXIF))
    if not any(body.startswith(XMP) for _, body in segments):
        after_exif = 1 + next(n for n, (_, body) in enumerate(segments) if body.startswith(EXIF))
        segments.insert(after_exif, (APP1, XMP_HEADER))
    has_original = any(b.startswith(EXTENDED_XMP) and b"GImage:Data" in b for _, b in segments)
    if has_original:
        notes.append("The camera's second copy of the picture was left out, with its depth map.")
    if is_signed := any(kind == APP11 and b"c2pa" in body for kind, body in segments):
        notes.append(CREDENTIALS_NOTE)
    updated: list[MarkerSegment] = []
    for kind, body in segments:
        if (is_signed and kind == APP11) or (has_original and body.startswith(EXTENDED_XMP)):
            continue
        if kind == APP1 and body.startswith(EXIF):
            exif = EXIF + metadata.marked_exif(body, page)
            if len(exif) > MAX_SEGMENT_BYTES:  # no room for the notice
                updated.append((COMMENT, NOTICE.encode()))
                exif = metadata.with_new_thumbnails(body, page)
            body = exif
        elif kind == APP1 and body.startswith(XMP):
            body = MOTION.sub(rb"\g<1>0", _marked_xmp(body.removeprefix(XMP_HEADER)))
        elif kind == ADOBE and page.is_inverted:  # inks are written as they are, not as YCCK
            body = body[:11] + b"\0"
        elif kind == APP0 and body.startswith(b"JFIF\0") and len(body) > 14:
            body = body[:12] + bytes(2)  # without its raw thumbnail
        elif kind == APP2 and body.startswith(b"FPXR"):  # a preview, spread over segments
            continue
        elif not body.startswith(b"ICC_PROFILE"):
            body = metadata.with_new_thumbnails(body, page)
        updated.append((kind, body))
    return updated


def _marked_xmp(packet: bytes) -> bytes:
    """Return the marked XMP segment. A full one gives up its padding to make room."""
    marked = xmp.marked(packet)
    for text in (marked, re.sub(rb"\s{64,}", b"\n", marked)):
        if len(XMP_HEADER + text) <= MAX_SEGMENT_BYTES:
            return XMP_HEADER + text
    return XMP_HEADER + xmp.without_pictures(packet)


class _MultiPicture:
    """The pictures after the first, such as a gain map, and the MPF index that lists them."""

    def __init__(self, data: bytes, index: int, start: int, page: Page) -> None:
        self._origin, self._order = start - index, "<" if data[index : index + 1] == b"I" else ">"
        listing = struct.pack(f"{self._order}HH", 0xB002, 7)
        self.is_usable, self.pictures, self.notes = False, b"", list[str]()
        try:
            entry = data.index(listing, index, index + 200)
            size, self._table = struct.unpack_from(f"{self._order}II", data, entry + 4)
            table = data[index + self._table :][:size]
            self._rows = list(struct.iter_unpack(f"{self._order}IIIHH", table))
        except ValueError, struct.error:
            return
        spans = [
            (kind >> 16 & 0xFF, index + at, index + at + n) for kind, n, at, *_ in self._rows[1:]
        ]
        maps = [
            span for span in spans if span[0] == GAIN_MAP or AUXILIARY_MAP.search(data, *span[1:])
        ]
        photos = [span for span in spans if span[0] != PREVIEW and span not in maps]
        self.is_usable = len(photos) < len(spans) and all(
            kind != OTHER_VIEW and low >= start and data.startswith(START, low)
            for kind, low, _ in spans
        )
        if self.is_usable:
            pictures = bytearray(data[start : max(high for *_, high in spans)])
            self.notes = ["The second picture was redrawn from the result."] * bool(photos)
            for low, high in (span[1:] for span in spans if span not in maps):
                pictures[low - start : high - start] = metadata.with_new_thumbnails(
                    data[low:high], page
                )
            self.pictures = bytes(pictures)

    def relinked(self, segments: list[MarkerSegment], body: int) -> list[MarkerSegment]:
        """Return the segments with the index's offsets corrected.

        `body` is the number of bytes between the segments and the further pictures.
        """
        number = next(n for n, (_, data) in enumerate(segments) if data.startswith(MPF))
        lengths = [len(data) + 4 for _, data in segments]
        moved = sum(lengths[number:]) - 8 + body - self._origin
        index = bytearray(segments[number][1])
        for row, (kind, size, at, *links) in enumerate(self._rows):
            values = (kind, size, at + moved) if row else (kind, 2 + sum(lengths) + body, 0)
            struct.pack_into(
                f"{self._order}IIIHH", index, 4 + self._table + 16 * row, *values, *links
            )
        return [*segments[:number], (APP2, bytes(index)), *segments[number + 1 :]]
