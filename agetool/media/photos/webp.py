"""Still WebP, which is always written losslessly."""

import io
from pathlib import Path

from PIL import WebPImagePlugin

from agetool.media.alteration_notice import CREDENTIALS_NOTE
from agetool.media.photos import metadata
from agetool.media.photos.metadata import metadata_options
from agetool.media.photos.page import Page, PortableMetadata, pixels_of_still
from agetool.media.photos.writer import write_image


class WebP:
    """A `PhotoFile` for still WebP."""

    def __init__(self, data: bytes) -> None:
        self._data, self._image = data, WebPImagePlugin.WebPImageFile(io.BytesIO(data))
        self.pixels = pixels_of_still(self._image)

    def read(self) -> list[Page]:
        return [Page.of(self._image, metadata.orientation_of(self._image))]

    def portable_metadata(self) -> PortableMetadata:
        return PortableMetadata.of(self._image.info)

    def write(self, pages: list[Page], path: Path) -> list[str]:
        write_image(
            "WEBP", pages[0].image(), metadata_options(self.portable_metadata(), pages[0]), path
        )
        return [CREDENTIALS_NOTE] * (b"c2pa.signature" in self._data)
