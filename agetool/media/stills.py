"""One file of a numbered sequence: read at its own depth, and written with its own header."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal

import numpy as np

from agetool.geometry import shift
from agetool.media.colour import LINEAR
from agetool.media.notice import NOTICE, with_notice
from agetool.picture import TURNS, Picture, Plane, orient, rgb_to_ycc

SUFFIXES = (".dpx", ".exr", ".png", ".tif", ".tiff")
RED_PRIMARIES = {
    "ACES2065-1": 0.7347,
    "ACEScg": 0.713,
    "Linear Rec.2020": 0.708,
    "Linear P3-D65": 0.68,
}
LOG_TRANSFERS = ("Printing density", "Logarithmic", "ADX")
DPX_CREATOR, DPX_KIND, DPX_BITS, DPX_PACKING = slice(160, 260), 800, 803, slice(804, 806)


class UnreadableError(Exception):
    """A file's pixels cannot be had."""


@dataclass(frozen=True)
class Header:
    colorspace: str | None
    rate: Fraction | None
    timecode: str | None


def open_still(path: Path) -> Exr | Raster:
    return Exr(path) if path.suffix.lower() == ".exr" else Raster(path)


def _planes(layers: list[np.ndarray], to_stored: np.ndarray) -> list[Plane]:
    if layers[0].dtype.kind == "f":
        return [Plane(layer, to_stored) for layer in layers]
    highest = np.iinfo(layers[0].dtype).max
    return [Plane(layer, to_stored, 0, highest, highest) for layer in layers]


def _picture(layers: list[np.ndarray], to_stored: np.ndarray, size: tuple) -> Picture:
    return Picture(_planes(layers, to_stored), size, rgb_to_ycc(0.2126, 0.0722), len(layers) == 3)


def _rate(value: Any) -> Fraction | None:
    if isinstance(value, tuple):
        value = value[1] and value[0] / value[1]
    if not value or not 1 <= (value := float(value)) <= 1000:
        return None
    is_ntsc = abs(value * 1.001 - round(value)) < abs(value - round(value))
    return (
        Fraction(round(value) * 1000, 1001) if is_ntsc else Fraction(value).limit_denominator(100)
    )


class Exr:
    """OpenEXR's own library keeps every part, and each channel's type."""

    def __init__(self, path: Path) -> None:
        import OpenEXR

        try:
            self._file = OpenEXR.File(str(path), separate_channels=True)
        except RuntimeError as error:
            raise UnreadableError("it is damaged") from error
        layers = [
            (part, [part.channels[name] for name in names])
            for part in self._file.parts
            for stem in sorted({name[:-1] for name in part.channels}, key=len)
            for names in ([stem + letter for letter in "RGB"], [stem + "Y"] * (not stem))
            if names and all(name in part.channels for name in names)
        ]
        if not layers or any(channel.pixels.dtype.kind != "f" for channel in layers[0][1]):
            raise UnreadableError("it is damaged, or has no flat R, G and B channels")
        self._part, self._channels = layers[0]
        header = self._part.header
        (corner, far), (origin, _) = header["displayWindow"], header["dataWindow"]
        width, height = (far - corner + 1).tolist()
        to_shown, size = orient(width, height, np.eye(2), header.get("pixelAspectRatio", 1))
        colours = [channel.pixels.astype(np.float32) for channel in self._channels]
        self.picture = _picture(colours, shift(*(corner - origin)) @ to_shown, size)

    @property
    def header(self) -> Header:
        header = self._part.header
        red = header.get("chromaticities", [0])[0]
        spaces = (name for name, x in RED_PRIMARIES.items() if abs(x - red) < 0.002)
        timecode = None
        if code := header.get("timeCode"):
            last = ";" if code.dropFrame else ":"
            timecode = f"{code.hours:02}:{code.minutes:02}:{code.seconds:02}{last}{code.frame:02}"
        return Header(next(spaces, LINEAR), _rate(header.get("framesPerSecond")), timecode)

    def save(self, path: Path) -> None:
        for channel, plane in zip(self._channels, self.picture.planes, strict=True):
            channel.pixels[:] = plane.samples
        self._part.header["agetool"] = NOTICE
        self._part.header.pop("preview", None)  # it would show the old face
        try:
            self._file.write(str(path))
        except RuntimeError as error:
            raise OSError(str(error)) from error


class Raster:
    """PNG, TIFF and DPX, through OpenImageIO."""

    def __init__(self, path: Path) -> None:
        import OpenImageIO as oiio

        settings = oiio.ImageSpec()
        settings["oiio:UnassociatedAlpha"] = 1  # leave the colours as they are stored
        self._path, self._pages = path, list[tuple[Any, Any]]()
        file = oiio.ImageInput.open(str(path), settings)
        while file and file.seek_subimage(len(self._pages), 0):
            self._pages.append((oiio.ImageSpec(file.spec()), file.read_image(oiio.UNKNOWN)))
        oiio.geterror(), file and (file.geterror(), file.close())  # or they are printed at exit
        if not self._pages or any(pixels is None for _, pixels in self._pages):
            raise UnreadableError("it is damaged")
        spec, pixels = self._pages[0]
        if pixels.dtype.kind != "f" and pixels.dtype not in (np.uint8, np.uint16):
            raise UnreadableError(f"its samples are {pixels.dtype}")
        colours = pixels.transpose(2, 0, 1)[: 3 if spec.nchannels > 2 else 1]
        layers = colours.astype(np.float32 if pixels.dtype.kind == "f" else pixels.dtype, "C")
        turn = np.array(TURNS.get(spec.get("Orientation", 1), np.eye(2)))
        aspect = spec.get("PixelAspectRatio", 1) or 1
        self.picture = _picture(list(layers), *orient(spec.width, spec.height, turn, aspect))

    @property
    def header(self) -> Header:
        spec, pixels = self._pages[0]
        space = "ADX10" if spec.get("dpx:Transfer") in LOG_TRANSFERS else None
        rate = spec.get("dpx:FrameRate") or spec.get("FramesPerSecond")
        return Header(
            LINEAR if pixels.dtype.kind == "f" else space, _rate(rate), spec.get("dpx:TimeCode")
        )

    def save(self, path: Path) -> None:
        spec, pixels = self._pages[0]
        for channel, plane in enumerate(self.picture.planes):
            pixels[..., channel] = plane.samples
        name = "Comment" if path.suffix.lower() == ".png" else "Software"
        spec[name] = with_notice(spec.get(name, ""))
        if path.suffix.lower() == ".dpx":
            _write_dpx(path, self._pages, self._path.read_bytes())
        else:
            write_pages(path, self._pages)


def write_pages(path: Path, pages: list[tuple[Any, np.ndarray]]) -> None:
    import OpenImageIO as oiio

    file: Any = oiio.ImageOutput.create(str(path))
    for number, (spec, pixels) in enumerate(pages):
        opened = file.open(str(path), spec, "AppendSubimage" if number else "Create")
        if not (opened and file.write_image(pixels)):
            raise OSError(" ".join(file.geterror().split()))
    if not file.close():
        raise OSError(" ".join(file.geterror().split()))


def write_drawing(path: Path, pixels: np.ndarray) -> None:
    """Write a new picture: uint16 grey or uint8 RGB."""
    import OpenImageIO as oiio

    pixels, is_exr = np.atleast_3d(pixels), path.suffix.lower() == ".exr"
    spec = oiio.ImageSpec(
        pixels.shape[1], pixels.shape[0], pixels.shape[2], "half" if is_exr else pixels.dtype.name
    )
    spec["Software"] = NOTICE
    write_pages(path, [(spec, pixels)])


def _write_dpx(path: Path, pages: list[tuple[Any, np.ndarray]], source: bytes) -> None:
    """Put the new samples under the source's own header, where they can be laid out alike."""
    order: Literal["big", "little"] = "big" if source.startswith(b"SDPX") else "little"
    (spec, pixels), bits, packing = pages[0], source[DPX_BITS], source[DPX_PACKING]
    spec["oiio:Endian"] = order
    if bits == 12 and int.from_bytes(packing, order) == 1:  # OpenImageIO would pack these tight
        spec["oiio:BitsPerSample"] = 16
        pixels &= 0xFFF0
    write_pages(path, pages)
    new = path.read_bytes()
    start, new_start = (int.from_bytes(data[4:8], order) for data in (source, new))
    is_alike = new[DPX_KIND] == source[DPX_KIND] and (bits != 10 or new[DPX_PACKING] == packing)
    if is_alike and len(new) - new_start == len(source) - start:
        header = bytearray(source[:start])
        creator = bytes(header[DPX_CREATOR]).split(b"\0")[0].decode("latin-1")
        header[DPX_CREATOR] = with_notice(creator[:70]).encode("latin-1").ljust(100, b"\0")
        path.write_bytes(header + new[new_start:])
