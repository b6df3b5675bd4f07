"""Opening and saving photos, with their orientation, profile and metadata."""

import hashlib
import io
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin, PngImagePlugin

from agetool.errors import AgetoolError
from agetool.media.colour import grade_for
from agetool.media.notice import NOTICE, with_notice
from agetool.picture import Picture, Plane, orient, rgb_to_ycc
from agetool.times import STILL

FORMATS = {
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".png": "PNG",
    ".tif": "TIFF",
    ".tiff": "TIFF",
    ".webp": "WEBP",
}
# Stills that FFmpeg would open as a one-frame video, or as their own thumbnail.
UNSUPPORTED = {".avif", ".bmp", ".cr2", ".cr3", ".dng", ".gif", ".heic", ".heif", ".hif", ".nef"}
MOST_PIXELS = 170_000_000
LONGEST_SIDES = {"JPEG": 65_500, "WEBP": 16_383}
TURNS = {  # by EXIF orientation
    2: [[-1, 0], [0, 1]],
    3: [[-1, 0], [0, -1]],
    4: [[1, 0], [0, -1]],
    5: [[0, 1], [1, 0]],
    6: [[0, -1], [1, 0]],
    7: [[0, -1], [-1, 0]],
    8: [[0, 1], [-1, 0]],
}
TIFF_LAYOUT_TAGS = (
    256, 257, 258, 259, 262, 273, 277, 278, 279, 284, 317, 320, 322, 323, 324, 325, 338, 339, 347,
    530, 532,
)  # fmt: skip


class Photo:
    """Footage of one frame, which is the photo itself."""

    clock = STILL
    expected_frames, stamp, duration, is_damaged = 1, 0, 1, False

    def __init__(self, path: Path, colorspace: str | None = None) -> None:
        self.path, self.notes = path, list[str]()
        self._image, self._source = _open(path)
        self._exif = self._source.getexif()
        samples = np.atleast_3d(np.asarray(self._image))
        self._channels = list(samples.transpose(2, 0, 1).copy())
        colours = self._channels[: 3 if len(self._channels) > 2 else 1]
        highest = int(np.iinfo(samples.dtype).max)
        if self._image.mode == "CMYK":  # less ink is more light
            zero, span = highest, -highest
        else:
            zero, span = 0, highest
        stated = self._exif.get(ExifTags.Base.Orientation)
        self.orientation: int = stated if stated in TURNS else 1
        turn = TURNS.get(self.orientation, np.eye(2))
        to_stored, size = orient(*self._image.size, np.array(turn))
        planes = [Plane(colour, to_stored, zero, span, highest) for colour in colours]
        grade = grade_for(colorspace, None)
        self._picture = Picture(planes, size, rgb_to_ycc(), len(planes) == 3, grade)

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.path.read_bytes()).hexdigest()

    def frames(self, start: int = 0, stamps: np.ndarray | None = None) -> Iterator["Photo"]:
        return iter([self][start:])

    def frame_at(self, seconds: float) -> Picture:
        return self._picture

    def picture(self) -> Picture:
        return self._picture

    editable = picture

    def save(self, path: Path, altered: bool) -> None:
        image = Image.frombytes(
            self._image.mode, self._image.size, np.dstack(self._channels).tobytes()
        )
        kind, source = FORMATS[path.suffix.lower()], self._source
        options: dict[str, Any] = {
            key: source.info[key] for key in ("icc_profile", "dpi", "xmp") if source.info.get(key)
        }
        for tag in TIFF_LAYOUT_TAGS:  # the writer sets its own
            self._exif.pop(tag, None)
        if altered:
            software = ExifTags.Base.Software
            self._exif[software] = with_notice(str(self._exif.get(software, "")))
        if kind == "JPEG" and isinstance(source, JpegImagePlugin.JpegImageFile):
            options |= {"qtables": source.quantization, "comment": source.info.get("comment")}
            options["subsampling"] = JpegImagePlugin.get_sampling(source)
        elif kind == "JPEG":
            options |= {"quality": 95, "subsampling": 0}
        elif kind == "PNG":
            options |= {"pnginfo": _png_text(source, altered), "compress_level": 3}
        elif kind == "WEBP":
            options |= {"lossless": True, "exact": True, "quality": 20}
        elif not {ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo} & set(self._exif):
            # Pillow's compressing writer cannot write those directories.
            options["compression"] = "tiff_adobe_deflate"
        image.save(path, kind, exif=self._exif, **options)

    def check_fits(self, path: Path) -> None:
        """Refuse a format that would lose this photo's alpha, depth or inks."""
        lacking = {"JPEG": ("RGBA", "LA", "I;16"), "PNG": ("CMYK",), "WEBP": ("CMYK", "I;16")}
        if max(self._image.size) > LONGEST_SIDES.get(FORMATS[path.suffix.lower()], MOST_PIXELS):
            raise AgetoolError(f"{path} cannot hold a picture this wide or tall. Name it .tiff.")
        if self._image.mode in lacking.get(FORMATS[path.suffix.lower()], ()):
            raise AgetoolError(f"{path} cannot hold a {self._image.mode} picture. Name it .tiff.")


def save_sheet(pixels: np.ndarray, path: Path, altered: bool = True, orientation: int = 1) -> None:
    """Write a new picture."""
    image, exif = Image.fromarray(pixels), Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    if altered:
        exif[ExifTags.Base.Software] = NOTICE
    image.save(path, exif=exif, quality=95, compress_level=3, pnginfo=_png_text(image, altered))


def _png_text(source: Image.Image, altered: bool) -> PngImagePlugin.PngInfo:
    text = dict(getattr(source, "text", {}))
    if altered:
        text["Comment"] = with_notice(text.get("Comment", ""))
    chunks = PngImagePlugin.PngInfo()
    for key, value in text.items():
        chunks.add_text(key, value)
    return chunks


def _open(path: Path) -> tuple[Image.Image, Image.Image]:
    """Return the pixels in a mode that can be edited, and the file as Pillow opened it."""
    too_large = f"{path} has over {MOST_PIXELS // 10**6} megapixels. Scale it down or crop it."
    try:
        with warnings.catch_warnings(action="ignore"):
            file = io.BytesIO(path.read_bytes())  # a TIFF's tags are read as late as saving
            source = Image.open(file, formats=sorted(set(FORMATS.values())))
            if source.width * source.height > MOST_PIXELS:
                raise AgetoolError(too_large)
            if getattr(source, "n_frames", 1) > 1 and source.format != "MPO":
                raise AgetoolError(f"{path} holds several pictures. Save each as its own file.")
            # Pillow would silently cut these to 8 bits.
            deep = (
                any(";16" in str(tile.args) for tile in source.tile) and "I;16" not in source.mode
            )
            if deep or source.mode in ("I", "F"):
                raise AgetoolError(f"{path} has over 8 bits a colour. Save a copy with 8.")
            source.load()
    except Image.DecompressionBombError as error:
        raise AgetoolError(too_large) from error
    except (OSError, SyntaxError, ValueError) as error:
        raise AgetoolError(
            f"{path} is damaged, or is not the kind of photo that its name says. "
            "Check that it opens in a viewer, and save it again."
        ) from error
    if source.mode == "I;16B":
        return Image.fromarray(np.asarray(source).astype("<u2")), source
    if source.has_transparency_data:
        return source.convert("LA" if source.mode in ("L", "LA") else "RGBA"), source
    if source.mode in ("L", "I;16", "RGB", "CMYK"):
        return source, source
    return source.convert("L" if source.mode == "1" else "RGB"), source
