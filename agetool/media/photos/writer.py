"""Writing a Pillow image as a file of any photo format.

A format's own module adds what this cannot write: the source's layout, and deeper samples.
"""

import io
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

from agetool.files import atomic_write
from agetool.media.alteration_notice import NOTICE

DEFAULT_OPTIONS: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": 95, "subsampling": 0},
    "PNG": {"compress_level": 3},
    "WEBP": {"lossless": True, "exact": True, "quality": 20},  # lossless, so quality is effort
    "AVIF": {"quality": 90, "speed": 8},
    "HEIF": {"quality": 80},  # about x265's CRF 10
}


def write_image(
    kind: str, image: Image.Image, options: dict[str, Any], file: Path | IO[bytes]
) -> None:
    """`kind` and `options` are as Pillow names them. `chunks` adds (type, contents) to a PNG."""
    options = DEFAULT_OPTIONS.get(kind, {}) | options
    if kind == "HEIF":
        from pillow_heif import from_bytes

        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
        from_bytes(image.mode, image.size, image.tobytes()).save(file, **options)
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
    if kind in ("BMP", "GIF") and (profile := options.get("icc_profile")):  # written without one
        with suppress(ImageCms.PyCMSError):
            image = (
                ImageCms.profileToProfile(
                    image, io.BytesIO(profile), ImageCms.createProfile("sRGB")
                )
                or image
            )
    image.save(file, kind, **options)


def save_png(pixels: np.ndarray, path: Path) -> None:
    """Write uint8 RGB as a PNG without metadata, whole or not at all."""
    with atomic_write(path) as draft:
        write_image("PNG", Image.fromarray(pixels), {}, draft)
