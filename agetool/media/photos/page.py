"""One picture of a photo file, in the samples that the file stores."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np
from PIL import Image

from agetool.imaging.picture import EXIF_TRANSFORMS, Grade, Picture, Plane, orient, rgb_to_ycc
from agetool.media.colour import space_of_tags
from agetool.media.photos.palettes import dithered
from agetool.media.photos.profiles import profile_of_tags

MAX_PIXELS = 300_000_000  # in all of a file's pages


class UnsupportedError(Exception):
    """A file is intact, but of a kind that cannot be edited. The message says what to do."""


class AnimatedError(Exception):
    """A file holds an animation, which has a reader of its own."""


def pixels_of_still(image: Image.Image) -> int:
    """Return the number of pixels, or raise `AnimatedError` for an animation."""
    if getattr(image, "is_animated", False):
        raise AnimatedError
    return image.width * image.height


@dataclass
class Page:
    """One picture of a photo file: a page of a TIFF, a frame of an animation, or the only one.

    It is also a `Frame`, whose timestamp is its page number, or milliseconds in an animation.
    """

    layers: list[np.ndarray]  # each (height, width): the colours, then any black ink, alpha, etc.
    colours: int  # how many layers are colours: 1 or 3
    highest: int  # the largest integer sample, such as 255
    orientation: int = 1  # EXIF's, 1 to 8
    is_inverted: bool = False  # 0 is white, as in CMYK
    is_ycc: bool = False
    has_alpha: bool = False
    palette: np.ndarray | None = None  # (n, 3) RGB in 0..255, where the first layer holds indices
    is_premultiplied: bool = False  # by the first layer after the colours
    colorspace: str | None = None  # OpenColorIO's name, if its tags say that it is linear or HDR
    profile: bytes | None = None  # ICC, made from its colour tags
    grade: Grade | None = None
    aspect: float = 1  # a pixel's width over its height
    stamp: int = 0
    duration: int = 1
    is_damaged: bool = field(default=False, init=False)
    is_edited: bool = field(default=False, init=False)

    @classmethod
    def of(cls, image: Image.Image, orientation: int) -> Page:
        """Make a page from a Pillow image of 8 bits or fewer."""
        image = image.convert("L") if image.mode == "1" else image
        palette = np.reshape(image.getpalette() or [], (-1, 3)) if "P" in image.mode else None
        layers = [np.asarray(band) for band in image.split()]
        has_alpha = image.has_transparency_data
        properties = image.mode == "CMYK", image.mode == "YCbCr", has_alpha, palette
        return cls(layers, 3 if len(layers) > 2 else 1, 255, orientation, *properties)

    @classmethod
    def of_array(cls, samples: np.ndarray, highest: int, orientation: int) -> Page:
        """Make a page from (height, width) or (height, width, channels) samples."""
        layers = list(np.ascontiguousarray(np.atleast_3d(samples).transpose(2, 0, 1)))
        colours = 3 if len(layers) > 2 else 1
        return cls(layers, colours, highest, orientation, has_alpha=len(layers) > colours)

    @property
    def size(self) -> tuple[int, int]:
        """Width and height as stored, before any orientation."""
        return self.layers[0].shape[1], self.layers[0].shape[0]

    @property
    def is_float(self) -> bool:
        return self.layers[0].dtype.kind == "f"

    def set_colour_tags(self, primaries: int, transfer: int) -> None:
        """Set the colour space and the ICC profile from H.273 code points."""
        self.colorspace = space_of_tags(transfer, primaries)
        self.profile = profile_of_tags(primaries, transfer)

    @property
    def _opacity(self) -> np.ndarray:
        return self.layers[self.colours].astype(np.float32) / (1 if self.is_float else self.highest)

    def _cast_like(self, values: np.ndarray, layer: np.ndarray) -> np.ndarray:
        return (values if self.is_float else values.round().clip(0, self.highest)).astype(
            layer.dtype
        )

    @cached_property
    def _working_colours(self) -> list[np.ndarray]:
        """The colours as they are edited: not premultiplied, not indices and not half floats."""
        if self.palette is None:
            channels = [
                c.astype(np.float32) if self.is_float else c for c in self.layers[: self.colours]
            ]
            if self.is_premultiplied:
                opacity = np.where(self._opacity > 0, self._opacity, 1)
                return [self._cast_like(channel / opacity, channel) for channel in channels]
            return channels
        indices = np.minimum(self.layers[0], len(self.palette) - 1)
        return [column.astype(np.uint8)[indices] for column in self.palette.T]

    def picture(self) -> Picture:
        to_stored, size = orient(
            *self.size, np.array(EXIF_TRANSFORMS.get(self.orientation, np.eye(2))), self.aspect
        )
        top = self.highest
        zeros = [0, 128, 128] if self.is_ycc else [top * self.is_inverted] * 3
        planes = [
            Plane(channel, to_stored)
            if self.is_float
            else Plane(channel, to_stored, zero, -top if self.is_inverted else top, top)
            for channel, zero in zip(self._working_colours, zeros, strict=False)
        ]
        return Picture(planes, size, rgb_to_ycc(), len(planes) == 3 and not self.is_ycc, self.grade)

    def editable(self) -> Picture:
        """Return a picture to edit. `layers` stay as they are, so a page can be aged again."""
        if not self.is_edited:
            self._working_colours, self.is_edited = (
                [channel.copy() for channel in self._working_colours],
                True,
            )
        return self.picture()

    def unedited(self) -> Page:
        """Return the page without its edits."""
        return replace(self)

    def stored(self) -> list[np.ndarray]:
        """Return the layers with the edits, as the file stores them. A palette is kept."""
        if self.palette is None:
            channels = [
                channel.astype(self.layers[0].dtype, copy=False)
                for channel in self._working_colours
            ]
            if self.is_premultiplied:  # which rounds, so what is not edited keeps its own samples
                channels = [
                    np.where(now == was, layer, self._cast_like(now * self._opacity, layer))
                    for now, was, layer in zip(
                        self._working_colours,
                        self.unedited()._working_colours,
                        self.layers,
                        strict=False,
                    )
                ]
            return [*channels, *self.layers[self.colours :]]
        indices, rgb = self.layers[0].copy(), cv2.merge(self._working_colours)
        changed = (rgb != cv2.merge(self.unedited()._working_colours)).any(2)
        # A transparent entry would show as a hole, so keep to those that the edited pixels had.
        usable = np.unique(indices[changed]) if self.has_alpha else np.arange(len(self.palette))
        if changed.any():
            indices[changed] = usable[dithered(rgb, changed, self.palette[usable])]
        return [indices, *self.layers[1:]]

    def array(self) -> np.ndarray:
        """Return the edited samples as (height, width) or (height, width, layers)."""
        layers = self.stored()
        return layers[0] if len(layers) == 1 else np.dstack(layers)

    def image(self) -> Image.Image:
        """Return an 8-bit page, with its edits, as a Pillow image."""
        bands = [Image.fromarray(layer) for layer in self.stored()]
        if self.palette is not None:
            bands[0].putpalette(self.palette.astype(np.uint8).tobytes())
            return bands[0]
        mode = ("L", "LA", "RGB", "CMYK" if self.is_inverted else "RGBA")[len(bands) - 1]
        return Image.merge("YCbCr" if self.is_ycc else mode, bands)

    def preview(self, size: tuple[int, int]) -> Image.Image:
        """Return an RGB thumbnail in the stored orientation, fitted into `size` on black."""
        zoom = min(size[0] / self.size[0], size[1] / self.size[1])
        to_stored = np.diag([1 / zoom, 1 / zoom, 1])
        picture = self.picture()
        to_frame = np.linalg.inv(picture.planes[0].frame_to_plane) @ to_stored
        width, height = (max(round(side * zoom), 1) for side in self.size)
        canvas, place = Image.new("RGB", size), ((size[0] - width) // 2, (size[1] - height) // 2)
        canvas.paste(Image.fromarray(picture.rgb(to_frame, (width, height))), place)
        return canvas


@dataclass(frozen=True)
class PortableMetadata:
    """The metadata that goes with the pixels into another format, under Pillow's names."""

    exif: bytes | None = None
    icc_profile: bytes | None = None
    xmp: bytes | None = None
    dpi: tuple[float, float] | None = None
    aspect: tuple[float, float] | None = None  # as `dpi`, for a PNG that states no unit

    @classmethod
    def of(cls, info: dict) -> PortableMetadata:
        xmp = info.get("xmp")
        xmp = xmp.encode() if isinstance(xmp, str) else xmp
        return cls(
            info.get("exif"), info.get("icc_profile"), xmp, info.get("dpi"), info.get("aspect")
        )


class PhotoFile(Protocol):
    """The reader and writer of one format. It is made from a file's bytes, and decodes lazily."""

    pixels: int  # in all of its pages, known before they are decoded

    def read(self) -> list[Page]: ...

    def portable_metadata(self) -> PortableMetadata: ...

    def write(self, pages: list[Page], path: Path) -> list[str]:
        """Write the file again with these pages, and return notes on what could not be kept."""
