"""BMP, which has no place for the notice that it was altered."""

import io
from pathlib import Path
from typing import Any

from PIL import BmpImagePlugin

from agetool.media.photos.page import Page, PortableMetadata
from agetool.media.photos.writer import write_image


class Bmp:
    """A `PhotoFile` for BMP."""

    def __init__(self, data: bytes) -> None:
        self._data, self._image = data, BmpImagePlugin.BmpImageFile(io.BytesIO(data))
        self._tile: Any = self._image.tile[0]
        self.pixels = self._image.width * self._image.height

    def read(self) -> list[Page]:
        return [Page.of(self._image, 1)]

    def portable_metadata(self) -> PortableMetadata:
        return PortableMetadata.of(self._image.info)

    def write(self, pages: list[Page], path: Path) -> list[str]:
        """Uncompressed 8-bit samples replace the source's rows, so its header and profile stay."""
        (codec, _, start, layout), image = self._tile, pages[0].image()
        order, stride, direction = layout[:3]
        if codec != "raw" or order not in ("L", "P", "BGR", "BGRA"):
            write_image("BMP", image, {"dpi": self._image.info.get("dpi", (96, 96))}, path)
            return []
        rows = image.tobytes("raw", order, stride, direction)
        path.write_bytes(self._data[:start] + rows + self._data[start + len(rows) :])
        return []
