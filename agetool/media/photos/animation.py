"""GIF, and animated WebP, PNG and AVIF. Each frame, composited as it is displayed, is a page."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageSequence

from agetool.media.alteration_notice import CREDENTIALS_NOTE, with_notice
from agetool.media.photos import metadata
from agetool.media.photos.metadata import metadata_options
from agetool.media.photos.page import Page, PortableMetadata, UnsupportedError
from agetool.media.photos.palettes import dithered
from agetool.media.photos.png import BIT_DEPTH_AT, colour_chunks
from agetool.media.photos.writer import write_image

DEFAULT_DURATION = 100  # milliseconds; what browsers give a frame that states none
GIF_XMP, GIF_XMP_END = b"!\xff\x0bXMP DataXMP", b"\1" + bytes(range(255, -1, -1)) + b"\0"


class Animation:
    """A `PhotoFile` for GIF and other 8-bit animations, through Pillow."""

    def __init__(self, data: bytes) -> None:
        self._data, self._image = data, Image.open(io.BytesIO(data))
        self._format, self._info = self._image.format or "", dict(self._image.info)
        self.pixels = self._image.width * self._image.height * getattr(self._image, "n_frames", 1)
        self._durations: list[float] = []  # milliseconds, as the file states them
        is_deep_avif = self._format == "AVIF" and data[data.index(b"av1C") + 6] & 0x40
        if is_deep_avif or (self._format == "PNG" and data[BIT_DEPTH_AT] > 8):
            raise UnsupportedError("is an animation of over 8 bits. Save it as a clip")

    def read(self) -> list[Page]:
        pages, self._durations = [], []
        orientation = metadata.orientation_of(self._image)
        for frame in ImageSequence.Iterator(self._image):
            pages.append(page := Page.of(frame.convert("RGBA"), orientation))
            self._durations.append(frame.info.get("duration", 0))
            page.duration = round(self._durations[-1]) or DEFAULT_DURATION
        if all(page.layers[3].min() == 255 for page in pages):
            for page in pages:
                page.layers, page.has_alpha = page.layers[:3], False
        return pages

    def portable_metadata(self) -> PortableMetadata:
        if self._format == "GIF" and GIF_XMP in self._data:
            xmp = self._data.partition(GIF_XMP)[2].partition(GIF_XMP_END[:-1])[0]
            return PortableMetadata(xmp=xmp)
        return PortableMetadata.of(self._info)

    def write(self, pages: list[Page], path: Path) -> list[str]:
        options: dict[str, Any] = metadata_options(self.portable_metadata(), pages[0])
        options |= {key: self._info[key] for key in ("loop", "default_image") if key in self._info}
        # A PNG's default image is not part of its animation, and has no duration.
        options |= {
            "save_all": True,
            "duration": self._durations[bool(options.get("default_image")) :],
        }
        if self._format == "GIF":
            self._write_gif(pages, options, path)
        else:
            first, *options["append_images"] = (page.image() for page in pages)
            if self._format == "PNG":
                options["chunks"] = colour_chunks(self._data)
            write_image(self._format, first, options, path)
        return [CREDENTIALS_NOTE] * (b"c2pa.signature" in self._data)

    def _write_gif(self, pages: list[Page], options: dict[str, Any], path: Path) -> None:
        has_alpha = pages[0].has_alpha
        palette_size = 256 - has_alpha
        used = [_colours_in(page) for page in pages]
        shared = np.unique(np.concatenate(used))
        first, *options["append_images"] = (
            _indexed(page, shared if len(shared) <= palette_size else own, palette_size)
            for page, own in zip(pages, used, strict=True)
        )
        comment = with_notice(self._info.get("comment", b"").decode("latin-1")).encode("latin-1")
        clear = (
            {"transparency": palette_size, "disposal": 2, "optimize": False} if has_alpha else {}
        )
        if len(pages) == 1:
            options["duration"] = self._durations[0]
        write_image("GIF", first, {**options, **clear, "comment": comment}, file := io.BytesIO())
        body, end = file.getvalue()[:-1], b";"
        path.write_bytes(body + GIF_XMP + options["xmp"] + GIF_XMP_END + end)


def _colours_in(page: Page) -> np.ndarray:
    """Return the unedited page's visible colours, each as one number."""
    red, green, blue = (layer.astype(np.int32) for layer in page.layers[:3])
    colours = red << 16 | green << 8 | blue
    return np.unique(colours[page.layers[3] > 0] if page.has_alpha else colours)


def _indexed(page: Page, colours: np.ndarray, palette_size: int) -> Image.Image:
    """Use the source's colours where they fit a palette. Index `palette_size` is transparent."""
    rgb = page.array()[..., :3]
    palette = colours[:, None] >> (16, 8, 0) & 255
    if not 0 < len(colours) <= palette_size:
        palette = np.reshape(
            Image.fromarray(rgb).quantize(palette_size).getpalette() or [], (-1, 3)
        )
    indices = np.full(rgb.shape[:2], palette_size % 256, np.uint8)
    shown = page.layers[3] > 0 if page.has_alpha else np.ones(indices.shape, bool)
    indices[shown] = dithered(rgb, shown, palette)
    image = Image.fromarray(indices)
    image.putpalette(palette.astype(np.uint8).tobytes().ljust(768, b"\0"))
    return image
