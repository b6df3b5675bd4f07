"""HEIC, through pillow-heif."""

import io
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import Image

from agetool.media import xmp
from agetool.media.alteration_notice import CREDENTIALS_NOTE
from agetool.media.photos import metadata
from agetool.media.photos.page import Page, PortableMetadata
from agetool.media.photos.writer import DEFAULT_OPTIONS

QUALITY = DEFAULT_OPTIONS["HEIF"]["quality"]
UNDO_ORIENTATION = {  # by EXIF orientation, which libheif applies on reading
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a),
    7: lambda a: a[::-1, ::-1].swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


class Heic:
    """A `PhotoFile` for HEIC and HEIF. Each top-level image is a page."""

    def __init__(self, data: bytes) -> None:
        self._data, self._file = data, self._opened(data)
        self.pixels = sum(image.size[0] * image.size[1] for image in self._file)

    @staticmethod
    def _opened(data: bytes) -> pillow_heif.HeifFile:
        return pillow_heif.open_heif(io.BytesIO(data), convert_hdr_to_8bit=False)

    def read(self) -> list[Page]:
        pages = []
        for image in self._opened(self._data):
            stated = Image.new("1", (1, 1))
            stated.info = {key: image.info[key] for key in ("exif", "xmp") if image.info.get(key)}
            orientation, samples = metadata.orientation_of(stated), np.asarray(image)
            samples = UNDO_ORIENTATION[orientation](samples) if orientation > 1 else samples
            page = Page.of_array(samples, np.iinfo(samples.dtype).max, orientation)
            if tags := image.info.get("nclx_profile"):
                page.set_colour_tags(tags["color_primaries"], tags["transfer_characteristics"])
            page.is_premultiplied = image.premultiplied_alpha
            pages.append(page)
        return pages

    def portable_metadata(self) -> PortableMetadata:
        return PortableMetadata.of(self._file.info)

    def write(self, pages: list[Page], path: Path) -> list[str]:
        output, notes = pillow_heif.HeifFile(), []
        for page, old in zip(pages, self._file, strict=True):
            new = output.add_frombytes(old.mode, page.size, page.array().tobytes())
            new.info = old.info | {
                "exif": metadata.EXIF + metadata.marked_exif(old.info.get("exif"), page)
            }
            new.info["xmp"] = xmp.marked(old.info.get("xmp"))
            if old.info.get("aux") or old.info["depth_images"]:
                notes = ["Its gain map, depth map or mattes cannot be written, and were left out."]
        chroma = self._file.info.get("chroma", 420)
        output.save(path, quality=QUALITY, chroma=chroma, enc_params={"preset": "faster"})
        if b"mpvd" in self._data or b"MotionPhoto_Data" in self._data:
            notes.append("The motion photo's video was left out, since it could show the old face.")
        return notes + [CREDENTIALS_NOTE] * (b"c2pa.signature" in self._data)
