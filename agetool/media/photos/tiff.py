"""TIFF. New strips or tiles go into a copy of the source, whose tags and pages do not move."""

import io
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import TiffImagePlugin
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from agetool.media import xmp
from agetool.media.alteration_notice import CREDENTIALS_NOTE
from agetool.media.colour import LINEAR
from agetool.media.photos import metadata
from agetool.media.photos.ifd import XMP, IfdEditor
from agetool.media.photos.page import Page, PortableMetadata, UnsupportedError

RAW_MESSAGE = "is camera RAW, which agetool does not develop. Export it as TIFF"
DNG_VERSION, PHOTOSHOP, LAYERS, CREDENTIALS = 50706, 34377, 37724, 52545
GREYS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE)
COLOURS = (PHOTOMETRIC.RGB, PHOTOMETRIC.SEPARATED, PHOTOMETRIC.YCBCR)
ADDITIVE = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
JPEG, DEFLATE = 7, 8
WRITABLE_COMPRESSIONS = (1, 5, JPEG, DEFLATE, 32773, 32946, 34925, 50000)
LAYOUT_TAGS = (  # left out of the EXIF that goes into another format
    *(254, 256, 257, 258, 259, 262, 273, 277, 278, 279, 284, 317, 320, 322, 323, 324, 325, 330),
    *(338, 339, 347, 530, 532, XMP, PHOTOSHOP, LAYERS, 34675),
)
DROPPED = {
    LAYERS: "Its Photoshop layers were left out, since they hold the old face.",
    CREDENTIALS: CREDENTIALS_NOTE,
}
JPEG_QUALITY = 95  # of pages that are JPEG-compressed
# A file whose only page is a thumbnail is camera RAW if it is over this many times the page's size.
RAW_SIZE_RATIO = 20
# Premultiplied colour cannot exceed alpha. A file that claims it is disbelieved if at least
# this share of its pixels exceed alpha by this margin, which is a share of full scale.
MAX_SHARE_OVER_ALPHA, ALPHA_MARGIN = 0.01, 0.02
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class Tiff:
    """A `PhotoFile` for TIFF and BigTIFF. Each full-size image is a page."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        with TiffFile(io.BytesIO(data)) as file:
            every = list(_every_page(file))
            is_mosaic = any(
                page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW) for page in every
            )
            if is_mosaic or DNG_VERSION in every[0].tags or data[8:10] == b"CR":
                raise UnsupportedError(RAW_MESSAGE)
            if (
                every[0].is_reduced
                and len(every) == 1 < len(data) / every[0].nbytes / RAW_SIZE_RATIO
            ):
                raise UnsupportedError(
                    RAW_MESSAGE
                )  # a thumbnail, and much else that cannot be read
            self.pixels = sum(page.imagewidth * page.imagelength for page in every)

    def read(self) -> list[Page]:
        with TiffFile(io.BytesIO(self._data)) as file:
            return [_read(page) for page, _ in _with_previews(file)]

    def portable_metadata(self) -> PortableMetadata:
        try:
            image = TiffImagePlugin.TiffImageFile(io.BytesIO(self._data))
        except SyntaxError:  # a layout that Pillow does not know
            return PortableMetadata()
        exif = image.getexif()
        for tag in LAYOUT_TAGS:
            exif.pop(tag, None)
        return PortableMetadata.of({**image.info, "exif": exif.tobytes()})

    def write(self, pages: list[Page], path: Path) -> list[str]:
        buffer, notes = io.BytesIO(self._data), set[str]()
        with TiffFile(buffer) as file:
            for (stored, previews), page in zip(_with_previews(file), pages, strict=True):
                if page.is_edited:
                    notes |= _replace_samples(
                        stored, page.array(), buffer
                    ) | _remove_unedited_pictures(stored, page)
                    for preview in previews:
                        notes |= _replace_samples(preview, _preview_samples(page, preview), buffer)
        editor = IfdEditor(bytearray(buffer.getbuffer()))
        editor.mark(with_xmp=True)
        path.write_bytes(editor.data)
        return sorted(notes)


def _every_page(file: TiffFile) -> Iterator[TiffPage]:
    for page in file.pages:
        yield page.aspage()
        yield from (inner.aspage() for inner in page.aspage().pages or ())


def _with_previews(file: TiffFile) -> list[tuple[TiffPage, list[TiffPage]]]:
    """Return each picture, with its smaller copies. Masks and infrared scans are neither."""
    every = [page for page in _every_page(file) if not page.is_mask]
    pictures: list[tuple[TiffPage, list[TiffPage]]] = [(p, []) for p in every if not p.is_reduced]
    if not pictures:
        return [(every[0], every[1:])]
    for number, page in enumerate(every):
        if page.is_reduced:
            pictures[max(sum(not p.is_reduced for p in every[:number]) - 1, 0)][1].append(page)
    return pictures


def _read(stored: TiffPage) -> Page:
    kind = stored.photometric
    is_supported = kind in (*GREYS, *COLOURS) and (
        kind != PHOTOMETRIC.YCBCR or stored.compression == JPEG
    )
    is_float = stored.dtype in (np.float16, np.float32) and kind in ADDITIVE
    is_integer = stored.dtype in (bool, np.uint8, np.uint16)
    if not is_supported or not (is_integer or is_float) or stored.imagedepth > 1:
        name = getattr(kind, "name", kind)
        raise UnsupportedError(f"holds {stored.dtype} {name} samples. Save it as 8- or 16-bit RGB")
    ends = map(sum, zip(stored.dataoffsets, stored.databytecounts, strict=True))
    if max(ends) > stored.parent.filehandle.size:
        raise ValueError("it is cut short")
    samples = stored.asarray(maxworkers=1)
    samples = np.moveaxis(samples, 0, 2) if stored.axes.startswith("S") else samples
    samples = samples.astype(np.uint8) if samples.dtype == bool else samples
    page = Page.of_array(samples, 2**stored.bitspersample - 1, int(stored.tags.valueof(274, 1)))
    extra = next(iter(stored.extrasamples), EXTRASAMPLE.UNSPECIFIED)  # such as a scanner's infrared
    page.colours, page.has_alpha = 1 if kind in GREYS else 3, extra != EXTRASAMPLE.UNSPECIFIED
    page.is_premultiplied = extra == EXTRASAMPLE.ASSOCALPHA and kind in ADDITIVE
    if page.is_premultiplied and not is_float:  # some programs mislabel straight alpha
        brighter = page.layers[0] > page.layers[page.colours] + ALPHA_MARGIN * page.highest
        page.is_premultiplied = bool(brighter.mean() < MAX_SHARE_OVER_ALPHA)
    page.colorspace = LINEAR if is_float else None
    page.is_inverted = kind in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.SEPARATED)
    if kind == PHOTOMETRIC.PALETTE and stored.colormap is not None:
        page.palette, page.highest = stored.colormap.T >> 8 * (stored.colormap.max() > 255), 255
    return page


def _preview_samples(page: Page, preview: TiffPage) -> np.ndarray:
    image = page.preview((preview.imagewidth, preview.imagelength))
    mode = (
        "CMYK"
        if preview.photometric == PHOTOMETRIC.SEPARATED
        else "L"
        if preview.photometric in GREYS
        else "RGB"
    )
    samples = np.full((image.height, image.width, preview.samplesperpixel), 255.0)
    samples[..., : len(mode)] = np.atleast_3d(np.asarray(image.convert(mode)))
    if preview.dtype in (np.float16, np.float32):
        return (samples / 255).squeeze() ** 2.2
    return (samples * (2**preview.bitspersample - 1) / 255).round().squeeze()


def _replace_samples(stored: TiffPage, samples: np.ndarray, buffer: io.BytesIO) -> set[str]:
    """Encode `samples` as the page was encoded, in place of its own. Return any notes."""
    compression = stored.compression if stored.compression in WRITABLE_COMPRESSIONS else DEFLATE
    is_jpeg = compression == JPEG
    options: dict[str, Any] = (
        {"tile": (stored.tilelength, stored.tilewidth)}
        if stored.is_tiled
        else {"rowsperstrip": stored.rowsperstrip}
    )
    if is_jpeg:
        is_ycc = stored.photometric == PHOTOMETRIC.YCBCR
        options["subsampling"] = (stored.subsampling or (2, 2)) if is_ycc else None
        options["compressionargs"] = {"level": JPEG_QUALITY} | (
            {"outcolorspace": "RGB"} if stored.photometric == PHOTOMETRIC.RGB else {}
        )
    is_planar, samples = stored.axes.startswith("S"), samples.astype(stored.dtype)
    tifffile.imwrite(
        encoded := io.BytesIO(),
        np.moveaxis(samples, 2, 0) if is_planar else samples,
        byteorder=stored.parent.byteorder,
        photometric="rgb" if is_jpeg and stored.samplesperpixel == 3 else "minisblack",
        planarconfig=None if samples.ndim == 2 else "separate" if is_planar else "contig",
        bitspersample=stored.bitspersample,
        compression=compression,
        predictor=stored.predictor if compression != 1 else None,
        **options,
    )
    with TiffFile(io.BytesIO(new := encoded.getvalue())) as file:
        new_page = file.pages.first
        segments = [
            new[at : at + n]
            for at, n in zip(new_page.dataoffsets, new_page.databytecounts, strict=True)
        ]
    if stored.fillorder == 2:
        segments = [
            bytes(np.packbits(np.unpackbits(np.frombuffer(s, "u1")), bitorder="little"))
            for s in segments
        ]
    offsets = _store_segments(segments, stored, buffer)
    offset_type, tags = (
        "Q" if stored.parent.is_bigtiff else "I",
        (324, 325) if stored.is_tiled else (273, 279),
    )
    for tag, values in zip(tags, (offsets, list(map(len, segments))), strict=True):
        stored.tags[tag].overwrite(values, dtype=offset_type)
    if compression == stored.compression:
        return set()
    stored.tags[259].overwrite(compression)
    return {"Its kind of compression cannot be written, and became Deflate."}


def _store_segments(segments: list[bytes], stored: TiffPage, buffer: io.BytesIO) -> list[int]:
    """Zero the page's strips or tiles, write new ones where they fit, and return offsets."""
    free: list[list[int]] = []
    for at, size in sorted(zip(stored.dataoffsets, stored.databytecounts, strict=True)):
        buffer.seek(at), buffer.write(bytes(size))
        if free and free[-1][1] == at:
            free[-1][1] = at + size
        else:
            free.append([at, at + size])
    offsets = []
    for segment in segments:
        while free and free[0][1] - free[0][0] < len(segment):
            free.pop(0)
        offsets.append(buffer.seek(free[0][0]) if free else buffer.seek(0, io.SEEK_END))
        buffer.write(segment)
        if free:
            free[0][0] += len(segment)
    return offsets


def _remove_unedited_pictures(stored: TiffPage, page: Page) -> set[str]:
    """Blank, redraw or drop the pictures in a page's tags. Return any notes."""
    notes, handle = set(), stored.parent.filehandle
    for tag in (tag for tag in stored.tags if tag.code in (XMP, PHOTOSHOP, *DROPPED)):
        handle.seek(tag.valueoffset)
        old = handle.read(tag.valuebytecount)
        if tag.code in DROPPED:
            tag.overwrite(b"\0")
            notes.add(DROPPED[tag.code])
        else:
            handle.seek(tag.valueoffset)
            handle.write(
                xmp.without_pictures(old)
                if tag.code == XMP
                else metadata.with_new_thumbnails(old, page)
            )
    return notes
