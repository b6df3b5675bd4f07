"""WebP and BMP, and any photo that goes into another format: all as Pillow writes them."""

import io
from contextlib import suppress
from pathlib import Path
from typing import Any

from PIL import BmpImagePlugin, ExifTags, Image, ImageCms, PngImagePlugin, WebPImagePlugin

from agetool.media import xmp
from agetool.media.notice import NOTICE, SIGNATURE
from agetool.media.photos import metadata
from agetool.media.photos.page import Page, PortableMetadata, pixels_of_still

OPTIONS: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": 95, "subsampling": 0},
    "PNG": {"compress_level": 3},
    "WEBP": {"lossless": True, "exact": True, "quality": 20},
    "AVIF": {"quality": 90, "speed": 8},
    "HEIF": {"quality": 80},
}


def options_for(carried: PortableMetadata, page: Page, altered: bool = True) -> dict[str, Any]:
    exif = metadata.EXIF + metadata.mended_exif(carried.exif, page) if altered else carried.exif
    marks = {"exif": exif, "xmp": xmp.marked(carried.xmp) if altered else carried.xmp}
    return {key: value for key, value in (vars(carried) | marks).items() if value}


def write_as(kind: str, image: Image.Image, options: dict[str, Any], path: Path) -> None:
    options = OPTIONS.get(kind, {}) | options
    if kind == "HEIF":
        from pillow_heif import from_bytes

        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
        from_bytes(image.mode, image.size, image.tobytes()).save(path, **options)
        return
    if kind == "PNG":
        options["pnginfo"] = chunks = PngImagePlugin.PngInfo()
        if NOTICE.encode() in options.get("exif", b""):
            chunks.add_text("Comment", NOTICE)
        if packet := options.get("xmp"):
            chunks.add_itxt("XML:com.adobe.xmp", packet.decode(errors="replace"))
        for chunk in options.pop("chunks", ()):
            chunks.add(*chunk)
    if kind == "TIFF":
        (exif := Image.Exif()).load(options.get("exif", b""))
        # Pillow's compressing writer cannot write those directories.
        if not {ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo} & set(exif):
            options["compression"] = "tiff_adobe_deflate"
        if packet := options.get("xmp"):
            exif[ExifTags.Base.XMLPacket] = packet
        options["exif"] = exif
    if kind in ("BMP", "GIF") and (profile := options.get("icc_profile")):  # which hold none
        with suppress(ImageCms.PyCMSError):
            image = (
                ImageCms.profileToProfile(
                    image, io.BytesIO(profile), ImageCms.createProfile("sRGB")
                )
                or image
            )
    image.save(path, kind, **options)


class WebP:
    def __init__(self, data: bytes) -> None:
        self._data, self._image = data, WebPImagePlugin.WebPImageFile(io.BytesIO(data))
        self.pixels = pixels_of_still(self._image)

    def read(self) -> list[Page]:
        return [Page.of(self._image, metadata.orientation_of(self._image))]

    def carried(self) -> PortableMetadata:
        return PortableMetadata.of(self._image.info)

    def write(self, pages: list[Page], path: Path) -> list[str]:
        write_as("WEBP", pages[0].image(), options_for(self.carried(), pages[0]), path)
        return [SIGNATURE] * (b"c2pa.signature" in self._data)


class Bmp:
    def __init__(self, data: bytes) -> None:
        self._data, self._image = data, BmpImagePlugin.BmpImageFile(io.BytesIO(data))
        self._tile: Any = self._image.tile[0]
        self.pixels = self._image.width * self._image.height

    def read(self) -> list[Page]:
        return [Page.of(self._image, 1)]

    def carried(self) -> PortableMetadata:
        return PortableMetadata.of(self._image.info)

    def write(self, pages: list[Page], path: Path) -> list[str]:
        """Whole bytes go back into the source's own rows, which keeps its header and profile."""
        (codec, _, start, layout), image = self._tile, pages[0].image()
        order, stride, direction = layout[:3]
        if codec != "raw" or order not in ("L", "P", "BGR", "BGRA"):
            image.save(path, "BMP", dpi=self._image.info.get("dpi", (96, 96)))
            return []
        rows = image.tobytes("raw", order, stride, direction)
        path.write_bytes(self._data[:start] + rows + self._data[start + len(rows) :])
        return []
