"""Opening a photo in the format that its bytes show, and saving it in that format or another."""

import hashlib
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from fractions import Fraction
from importlib import import_module
from itertools import accumulate
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from agetool.errors import AgetoolError, UnsupportedFileError, is_lack_of_memory
from agetool.files import copy_date
from agetool.imaging.picture import Picture
from agetool.media import xmp
from agetool.media.alteration_notice import NOTICE
from agetool.media.colour import HLG, P3_PQ, PQ, grade_for
from agetool.media.photos.metadata import metadata_options
from agetool.media.photos.page import (
    MAX_PIXELS,
    AnimatedError,
    Page,
    PhotoFile,
    PortableMetadata,
    UnsupportedError,
)
from agetool.media.photos.writer import write_image
from agetool.media.timeline import STILL, FrameClock

FORMATS = {
    **dict.fromkeys((".jpg", ".jpeg", ".jpe", ".jfif"), "JPEG"),
    ".png": "PNG",
    **dict.fromkeys((".tif", ".tiff"), "TIFF"),
    ".webp": "WEBP",
    **dict.fromkeys((".heic", ".heif", ".hif"), "HEIF"),
    ".avif": "AVIF",
    ".bmp": "BMP",
    ".gif": "GIF",
}
RAW = {
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".fff", ".iiq", ".kdc"),
    *(".mef", ".mos", ".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl"),
    *(".sr2", ".srf", ".srw", ".x3f"),
}
# Stills that FFmpeg would open as a one-frame video, or as their own thumbnail.
UNSUPPORTED = {*RAW, ".jp2", ".jxl", ".mpo", ".pcx", ".psd", ".tga"}
READERS = {  # each format's first bytes, and its class, whose module is imported when needed
    "JPEG": (rb"\xff\xd8\xff", "jpeg.Jpeg"),
    "PNG": (rb"\x89PNG", "png.Png"),
    "TIFF": (rb"II[*+]\0|MM\0[*+]", "tiff.Tiff"),
    "WEBP": (rb"RIFF....WEBP", "webp.WebP"),
    "AVIF": (rb"....ftyp(avi[fs]|mif1.{4,24}avif)", "avif.Avif"),
    "HEIF": (rb"....ftyp(hei[cxms]|mif1)", "heic.Heic"),
    "BMP": (rb"BM.{12}[\x0c-\x7c]\0\0\0", "bmp.Bmp"),
    "GIF": (rb"GIF8[79]a", "animation.Animation"),
}
MAX_FILE_BYTES = 2**32
MAX_SIDES = {"JPEG": 65_500, "WEBP": 16_383, "HEIF": 16_384, "AVIF": 16_384}  # pixels
FORMATS_WITH = {  # the formats into which a photo with each feature can be converted
    "alpha": ("PNG", "TIFF", "WEBP", "HEIF", "AVIF"),
    "CMYK inks": ("JPEG", "TIFF"),
    "16-bit grey": ("PNG", "TIFF"),
    "a turned picture": ("JPEG", "PNG", "TIFF", "WEBP", "HEIF", "AVIF"),
    "over 8 bits a colour": (),
    "several pages": (),
    "HDR colours": (),
    "an extra channel": (),
}


def format_of(path: Path) -> str | None:
    """Name a photo's format by its first bytes, whatever the file is called."""
    with path.open("rb") as file:
        start = file.read(48)
    return next((name for name, (form, _) in READERS.items() if re.match(form, start, re.S)), None)


def _open_as(kind: str, data: bytes) -> PhotoFile:
    module, name = READERS[kind][1].split(".")
    return getattr(import_module(f"{__package__}.{module}"), name)(data)


@contextmanager
def _without_pillow_limit() -> Iterator[None]:
    """Pillow's limit on pixels is lower than ours, and it has only a setting for the process."""
    previous, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        Image.MAX_IMAGE_PIXELS = previous


class Photo:
    """`Footage` whose frames are a photo's pages. Pixels are decoded when first asked for."""

    def __init__(self, path: Path, colorspace: str | None = None) -> None:
        self.path, self._colorspace, self.notes = path, colorspace, list[str]()
        self._pages: list[Page] = []
        with self._reading():
            if path.stat().st_size > MAX_FILE_BYTES:
                raise UnsupportedError("is over 4 GB. Scale it down or crop it")
            self.format, data = format_of(path) or "", path.read_bytes()
            try:
                self._file, self._is_animation = _open_as(self.format, data), self.format == "GIF"
            except AnimatedError:
                self._file, self._is_animation = _open_as("GIF", data), True
            self.pixels, self.digest = self._file.pixels, hashlib.sha256(data).hexdigest()
            if self.pixels > MAX_PIXELS:
                limit = MAX_PIXELS // 10**6
                raise UnsupportedError(f"has over {limit} megapixels. Scale it down or crop it")
        if FORMATS.get(path.suffix.lower()) != self.format:
            self.notes.append(f"It is {self.format}, whatever its name says.")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with _without_pillow_limit():
                yield
        except UnsupportedError as error:
            raise UnsupportedFileError(f"{self.path} {error}.") from error
        except Exception as error:  # the decoders' errors share no narrower base
            if isinstance(error, AgetoolError) or is_lack_of_memory(error):
                raise
            raise AgetoolError(
                f"{self.path} is damaged, cut short or not a photo. "
                "Check that it opens in a viewer, and save it again."
            ) from error

    @property
    def pages(self) -> list[Page]:
        if not self._pages:
            with self._reading():
                self._pages = self._file.read()
            stamps = accumulate((page.duration for page in self._pages), initial=0)
            for page, stamp in zip(self._pages, stamps, strict=False):
                page.stamp, page.grade = stamp, grade_for(self._colorspace, page.colorspace)
        return self._pages

    @property
    def clock(self) -> FrameClock:
        """An animation counts in milliseconds. Any other photo has `STILL`."""
        if not self._is_animation or len(self.pages) == 1:
            return STILL
        duration = int(np.median([page.duration for page in self.pages]))
        return FrameClock(Fraction(1000, duration), Fraction(1, 1000))

    @property
    def metadata(self) -> PortableMetadata:
        return self._file.portable_metadata()

    @property
    def pixel_aspect(self) -> float:
        """A pixel's width over its height."""
        stated = self._file.portable_metadata()
        across, down = stated.dpi or stated.aspect or (1, 1)
        return float(down / across) if across > 0 and down > 0 else 1

    @property
    def expected_frames(self) -> int:
        return len(self.pages)

    def frames(self, start: int = 0, stamps: np.ndarray | None = None) -> Iterator[Page]:
        return iter(self.pages[start:])

    def frame_at(self, seconds: float) -> Picture:
        if self.clock == STILL:
            return self.pages[0].picture()
        return [page for page in self.pages if page.stamp <= 1000 * seconds + 0.5][-1].picture()

    def unedited(self) -> Photo:
        """Return the photo without its edits, and without decoding it again."""
        photo = copy(self)
        photo._pages = [page.unedited() for page in self.pages]
        return photo

    def format_for(self, path: Path) -> str:
        """Name the format in which to write `path`.

        A file that keeps its suffix keeps its format, even if the two never agreed.
        """
        wanted = FORMATS.get(path.suffix.lower())
        return wanted if wanted and wanted != FORMATS.get(self.path.suffix.lower()) else self.format

    def check_fits(self, path: Path) -> None:
        """Raise if the format of `path` would lose part of this photo."""
        if (kind := self.format_for(path)) == self.format:
            return
        page, remedy = self.pages[0], f"Name it {self.path.suffix.lower()}."
        is_deep_grey = page.highest == 65535 and len(page.layers) == 1 and not page.is_float
        has = {
            "alpha": page.has_alpha,
            "CMYK inks": (is_cmyk := page.is_inverted and page.colours == 3),
            "16-bit grey": is_deep_grey,
            "a turned picture": page.orientation > 1,
            "over 8 bits a colour": page.highest > 255 and not is_deep_grey,
            "several pages": len(self.pages) > 1,
            "HDR colours": page.colorspace in (PQ, P3_PQ, HLG),
            "an extra channel": len(page.layers) > page.colours + page.has_alpha + is_cmyk,
        }
        for what, kinds in FORMATS_WITH.items():
            if has[what] and kind not in kinds:
                raise AgetoolError(f"{path} cannot be written with {what}. {remedy}")
        if max(page.size) > MAX_SIDES.get(kind, MAX_PIXELS):
            raise AgetoolError(f"{path} cannot hold a picture this wide or tall. {remedy}")

    def write(self, path: Path) -> list[str]:
        """Write the photo with its edits, and return notes on what could not be kept."""
        kind, (page, *_) = self.format_for(path), self.pages
        with _without_pillow_limit():
            if kind == self.format:
                return self._file.write(self.pages, path)
            options = metadata_options(self._file.portable_metadata(), page, page.is_edited)
            if page.profile and (page.colours == 3 or page.palette is not None):
                options.setdefault("icc_profile", page.profile)
            write_image(kind, self._converted(page), options, path)
        return []

    def save(self, path: Path) -> list[str]:
        """As `write`, and give the file the source's date."""
        notes = self.write(path)
        copy_date(self.path, path)
        return notes

    def _converted(self, page: Page) -> Image.Image:
        if page.highest == 65535:
            return Image.fromarray(page.array())
        if page.is_inverted and page.colours == 3:
            return page.image()
        picture = replace(page.picture(), grade=None)
        to_frame = np.linalg.inv(picture.planes[0].frame_to_plane)
        image = Image.fromarray(picture.rgb(to_frame, page.size))
        image = image.convert("L" if len(picture.planes) == 1 else "RGB")
        if page.has_alpha and len(page.layers) > page.colours:
            image.putalpha(Image.fromarray(page.layers[page.colours]))
        elif page.has_alpha:  # a PNG's transparent colours
            image.putalpha(Image.open(self.path).convert("RGBA").getchannel("A"))
        return image


def save_picture(
    pixels: np.ndarray, path: Path, altered: bool = True, orientation: int = 1
) -> None:
    """Write uint8 grey or RGB pixels as a new picture, in the format of the path's suffix.

    `altered` adds the notice that faces were altered. `orientation` is EXIF's.
    """
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    if altered:
        exif[ExifTags.Base.Software] = NOTICE
    options = {"exif": exif.tobytes()} | ({"xmp": xmp.marked(None)} if altered else {})
    write_image(FORMATS[path.suffix.lower()], Image.fromarray(pixels), options, path)
