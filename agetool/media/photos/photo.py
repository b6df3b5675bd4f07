"""Opening a photo by what it holds, and saving it in its own format or another."""

import hashlib
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from agetool.errors import AgetoolError, UnsupportedFileError
from agetool.files import copy_date
from agetool.media.colour import grade_for
from agetool.media.notice import NOTICE
from agetool.media.photos.page import MOST_PIXELS, Page, PhotoFile, UnsupportedError
from agetool.media.photos.plain import options_for, write_as
from agetool.picture import Picture
from agetool.times import STILL

FORMATS = {
    **dict.fromkeys((".jpg", ".jpeg", ".jpe", ".jfif"), "JPEG"),
    ".png": "PNG",
    **dict.fromkeys((".tif", ".tiff"), "TIFF"),
    ".webp": "WEBP",
    **dict.fromkeys((".heic", ".heif", ".hif"), "HEIF"),
    ".avif": "AVIF",
    ".bmp": "BMP",
}
RAW = {
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".fff", ".iiq", ".kdc"),
    *(".mef", ".mos", ".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl"),
    *(".sr2", ".srf", ".srw", ".x3f"),
}
# Stills that FFmpeg would open as a one-frame video, or as their own thumbnail.
UNSUPPORTED = {*RAW, ".gif", ".jp2", ".jxl", ".mpo", ".pcx", ".psd", ".tga"}
READERS = {  # each format's first bytes, and its class, whose module is imported when needed
    "JPEG": (rb"\xff\xd8\xff", "jpeg.Jpeg"),
    "PNG": (rb"\x89PNG", "png.Png"),
    "TIFF": (rb"II[*+]\0|MM\0[*+]", "tiff.Tiff"),
    "WEBP": (rb"RIFF....WEBP", "plain.WebP"),
    "AVIF": (rb"....ftyp(avi[fs]|mif1.{4,24}avif)", "avif.Avif"),
    "HEIF": (rb"....ftyp(hei[cxms]|mif1)", "heic.Heic"),
    "BMP": (rb"BM.{12}[\x0c-\x7c]\0\0\0", "plain.Bmp"),
}
LARGEST_FILE = 2**32
LONGEST_SIDES = {"JPEG": 65_500, "WEBP": 16_383, "HEIF": 16_384, "AVIF": 16_384}
HOLDS = {  # from another format
    "alpha": ("PNG", "TIFF", "WEBP", "HEIF", "AVIF"),
    "CMYK inks": ("JPEG", "TIFF"),
    "16-bit grey": ("PNG", "TIFF"),
    "a turned picture": ("JPEG", "PNG", "TIFF", "WEBP", "HEIF", "AVIF"),
    "over 8 bits a colour": (),
    "several pages": (),
}


def format_of(path: Path) -> str | None:
    """Name a photo's format by its first bytes, whatever the file is called."""
    with path.open("rb") as file:
        start = file.read(48)
    return next((name for name, (form, _) in READERS.items() if re.match(form, start, re.S)), None)


@contextmanager
def _own_limits() -> Iterator[None]:
    """Pillow's limit on pixels is lower than ours, and it has only a setting for the process."""
    usual, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        Image.MAX_IMAGE_PIXELS = usual


class Photo:
    """Footage whose frames are its pages. Making one reads only the header."""

    clock = STILL

    def __init__(self, path: Path, colorspace: str | None = None) -> None:
        self.path, self._colorspace, self.notes = path, colorspace, list[str]()
        self._pages: list[Page] = []
        with self._reading():
            if path.stat().st_size > LARGEST_FILE:
                raise UnsupportedError("is over 4 GB. Scale it down or crop it")
            self.format, data = format_of(path) or "", path.read_bytes()
            module, name = READERS[self.format][1].split(".")
            reader = getattr(import_module(f"{__package__}.{module}"), name)
            self._file: PhotoFile = reader(data)
            self.pixels, self.digest = self._file.pixels, hashlib.sha256(data).hexdigest()
            if self.pixels > MOST_PIXELS:
                limit = MOST_PIXELS // 10**6
                raise UnsupportedError(f"has over {limit} megapixels. Scale it down or crop it")
        if FORMATS.get(path.suffix.lower()) != self.format:
            self.notes.append(f"It is {self.format}, whatever its name says.")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with _own_limits():
                yield
        except UnsupportedError as error:
            raise UnsupportedFileError(f"{self.path} {error}.") from error
        except AgetoolError, MemoryError:
            raise
        except Exception as error:  # the decoders' errors share no narrower base
            raise AgetoolError(
                f"{self.path} is damaged, cut short or not a photo. "
                "Check that it opens in a viewer, and save it again."
            ) from error

    @property
    def pages(self) -> list[Page]:
        if not self._pages:
            with self._reading():
                self._pages = self._file.read()
            for number, page in enumerate(self._pages):
                page.stamp, page.grade = number, grade_for(self._colorspace, None) or page.grade
        return self._pages

    @property
    def expected_frames(self) -> int:
        return len(self.pages)

    def frames(self, start: int = 0, stamps: np.ndarray | None = None) -> Iterator[Page]:
        return iter(self.pages[start:])

    def frame_at(self, seconds: float) -> Picture:
        return self.pages[0].picture()

    def fresh(self) -> Photo:
        """Return the photo without its edits, and without decoding it again."""
        photo = copy(self)
        photo._pages = [page.fresh() for page in self.pages]
        return photo

    def format_for(self, path: Path) -> str:
        """A file that keeps its suffix keeps its format, even if the two never agreed."""
        wanted = FORMATS.get(path.suffix.lower())
        return wanted if wanted and wanted != FORMATS.get(self.path.suffix.lower()) else self.format

    def check_fits(self, path: Path) -> None:
        """Refuse a format that would lose part of this photo."""
        if (kind := self.format_for(path)) == self.format:
            return
        page, remedy = self.pages[0], f"Name it {self.path.suffix.lower()}."
        is_deep_grey = page.highest == 65535 and len(page.layers) == 1
        has = {
            "alpha": page.has_alpha,
            "CMYK inks": page.is_inverted and page.colours == 3,
            "16-bit grey": is_deep_grey,
            "a turned picture": page.orientation > 1,
            "over 8 bits a colour": page.highest > 255 and not is_deep_grey,
            "several pages": len(self.pages) > 1,
        }
        for what, kinds in HOLDS.items():
            if has[what] and kind not in kinds:
                raise AgetoolError(f"{path} cannot be written with {what}. {remedy}")
        if max(page.size) > LONGEST_SIDES.get(kind, MOST_PIXELS):
            raise AgetoolError(f"{path} cannot hold a picture this wide or tall. {remedy}")

    def save(self, path: Path) -> list[str]:
        """Return what could not be kept."""
        kind, (page, *_) = self.format_for(path), self.pages
        with _own_limits():
            if kind == self.format:
                notes = self._file.write(self.pages, path)
            else:
                options = options_for(self._file.carried(), page, page.is_edited)
                write_as(kind, self._converted(page), options, path)
                notes = []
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


def save_sheet(pixels: np.ndarray, path: Path, altered: bool = True, orientation: int = 1) -> None:
    """Write a new picture."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    if altered:
        exif[ExifTags.Base.Software] = NOTICE
    write_as(FORMATS[path.suffix.lower()], Image.fromarray(pixels), {"exif": exif.tobytes()}, path)
