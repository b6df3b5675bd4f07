"""EXR frames, through OpenEXR's own library, which keeps every part and each channel's type."""

import io
import re
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from agetool.imaging.geometry import shift
from agetool.imaging.picture import Picture, Plane, orient
from agetool.media.alteration_notice import NOTICE
from agetool.media.colour import LINEAR, is_known_space
from agetool.media.sequences.frame_file import (
    DAMAGED,
    REC709,
    FrameHeader,
    UnreadableError,
    frame_rate,
)
from agetool.media.xmp import SOURCE_TYPE

ACES = "ACES2065-1"
RED_PRIMARY_X = {ACES: 0.7347, "ACEScg": 0.713, "Linear Rec.2020": 0.708, "Linear P3-D65": 0.68}
PRIMARY_TOLERANCE = 0.002  # in CIE x; under half the gap between the nearest two
ATTRIBUTE = re.compile(rb"([^\0]{1,255})\0([^\0]{1,255})\0(.{4})", re.DOTALL)
FIRST_ATTRIBUTE, MULTIPART = 8, 0x10  # a byte offset, and a flag in its sixth byte
MIN_COPY_CORRELATION = 0.9  # above this, another layer is taken for a copy of the picture
NEAR_BLACK = 0.01  # linear; keeps the edit's gain finite
NOT_ASCII = bytes(range(128)) + b"?" * 128  # for `bytes.translate`


def _text_attributes(data: bytes | bytearray) -> Iterator[tuple[tuple[int, bytes], slice]]:
    """Yield the part and name of each text attribute, and where its value lies."""
    at, part = FIRST_ATTRIBUTE, 0
    while found := ATTRIBUTE.match(data, at):
        at = found.end() + int.from_bytes(found[3], "little")
        if found[2] == b"string":
            yield (part, bytes(found[1])), slice(found.end(), at)
        if data[5] & MULTIPART and data[at : at + 1] == b"\0":
            at, part = at + 1, part + 1


def _is_utf8(text: bytes | bytearray) -> bool:
    return text.decode(errors="ignore").encode() == text


def _are_correlated(first: np.ndarray, second: np.ndarray) -> bool:
    """Correlate the square roots of linear values, so that a few highlights do not decide."""
    pair = np.sqrt(np.nan_to_num([first, second], posinf=0).clip(0))
    return bool(
        pair.size and np.ptp(pair, 1).all() and np.corrcoef(pair)[0, 1] > MIN_COPY_CORRELATION
    )


class Exr:
    """A `FrameFile` for EXR. The picture is its first RGB or Y layer, as float32."""

    def __init__(self, path: Path) -> None:
        import OpenEXR

        try:
            data = bytearray(path.read_bytes())
            # The library takes only UTF-8. Other text is masked here, and restored on saving.
            self._masked = {
                key: data[at] for key, at in _text_attributes(data) if not _is_utf8(data[at])
            }
            for at in [at for key, at in _text_attributes(data) if key in self._masked]:
                data[at] = data[at].translate(NOT_ASCII)
            self._file = OpenEXR.File(io.BytesIO(data), separate_channels=True)
        except UnicodeError as error:
            raise UnreadableError("a name in its header is not UTF-8. Export it again") from error
        except (RuntimeError, OSError) as error:
            raise UnreadableError(DAMAGED) from error
        self._layers = [
            (part, stem, [part.channels[name] for name in names])
            for part in self._file.parts
            for stem in sorted({name[:-1] for name in part.channels}, key=lambda s: (len(s), s))
            for names in ([stem + letter for letter in "RGB"], [stem + "Y"] * (not stem))
            if names and all(name in part.channels for name in names)
        ]
        if not self._layers or any(c.pixels.dtype.kind != "f" for c in self._layers[0][2]):
            raise UnreadableError(
                "it is damaged, or has no flat R, G and B channels. Export it again"
            )
        self._part, _, self._channels = self._layers[0]
        header = self._part.header
        views = {part.header.get("view") for part, *_ in self._layers} - {None}
        if max(len(views), len(header.get("multiView", ()))) > 1:
            raise UnreadableError("its other views would keep the old face. Export each view alone")
        (corner, far), (origin, _) = header["displayWindow"], header["dataWindow"]
        width, height = (far - corner + 1).tolist()
        to_shown, size = orient(width, height, np.eye(2), header.get("pixelAspectRatio", 1))
        to_stored = shift(*(corner - origin)) @ to_shown
        planes = [Plane(channel.pixels.astype(np.float32), to_stored) for channel in self._channels]
        self.picture = Picture(planes, size, REC709, len(planes) == 3)

    @property
    def header(self) -> FrameHeader:
        header, timecode = self._part.header, None
        if code := header.get("timeCode"):
            last = ";" if code.dropFrame else ":"
            timecode = f"{code.hours:02}:{code.minutes:02}:{code.seconds:02}{last}{code.frame:02}"
        others = ", ".join(stem.rstrip(".") or part.name() for part, stem, _ in self._layers[1:])
        note = (
            "Other colour layers are edited only where they repeat the picture, so check these "
            f"for the old face: {others}."
        )
        rate = frame_rate(header.get("framesPerSecond"))
        return FrameHeader(_colorspace(header), rate, timecode, (note,) * bool(others))

    def _edit_copies(self) -> None:
        """Repeat the edit in layers that are copies of the picture, such as a denoised one.

        They would keep the unedited face, whereas normals and mattes must not change. The edit is
        applied as a gain, which holds whatever the layer's exposure or tint.
        """
        old = [channel.pixels for channel in self._channels]
        new = [plane.samples for plane in self.picture.planes]
        edited = np.any([np.abs(now - was) > 0 for now, was in zip(new, old, strict=True)], 0)
        before, after = (np.array([p[edited] for p in planes], "f4") for planes in (old, new))
        gains = (after.clip(0) + NEAR_BLACK) / (before.clip(0) + NEAR_BLACK)
        for *_, channels in self._layers[1:]:
            layer = [channel.pixels for channel in channels]
            if all(pixels.shape == edited.shape and pixels.dtype.kind == "f" for pixels in layer):
                own = np.array([pixels[edited] for pixels in layer], "f4")
                if _are_correlated(own.mean(0), before.mean(0)):
                    own *= gains if len(gains) == len(own) else gains.mean(0)
                    for pixels, values in zip(layer, own, strict=True):
                        pixels[edited] = values

    def save(self, path: Path) -> None:
        if len(self._layers) > 1:
            self._edit_copies()
        for channel, plane in zip(self._channels, self.picture.planes, strict=True):
            channel.pixels[:] = plane.samples
        self._part.header.update({"agetool": NOTICE, "DigitalSourceType": SOURCE_TYPE})
        for part in self._file.parts:
            part.header.pop("preview", None)  # it would show the unedited face
        data = _encoded(self._file)
        for key, at in [(key, at) for key, at in _text_attributes(data) if key in self._masked]:
            data[at] = self._masked[key]
        path.write_bytes(data)


def write_new_exr(
    path: Path, channels: Mapping[str, np.ndarray], stated: FrameHeader, aspect: float
) -> None:
    """Write (height, width) float16 or float32 channels, with the notice."""
    import OpenEXR

    header = {
        "Software": NOTICE,
        "agetool": NOTICE,
        "DigitalSourceType": SOURCE_TYPE,
        "capDate": time.strftime("%Y:%m:%d %H:%M:%S"),
        "compression": OpenEXR.ZIP_COMPRESSION,
        "pixelAspectRatio": float(aspect),
    }
    if stated.colorspace:
        header["colorInteropID"] = stated.colorspace
    if stated.rate:
        header["framesPerSecond"] = stated.rate
    if stated.timecode:
        header["timeCode"] = code = OpenEXR.TimeCode()
        fields = map(int, re.findall(r"\d+", stated.timecode))
        code.hours, code.minutes, code.seconds, code.frame = fields
        code.dropFrame = ";" in stated.timecode
    path.write_bytes(_encoded(OpenEXR.File(header, dict(channels))))


def _encoded(file: Any) -> bytearray:
    """Return the bytes of an `OpenEXR.File`."""
    try:
        file.write(buffer := io.BytesIO())
    except RuntimeError as error:
        raise OSError(str(error)) from error
    return bytearray(buffer.getbuffer())


def _colorspace(header: dict[str, Any]) -> str:
    """Name the header's colour space. An unknown interop ID is returned as it is."""
    red = header.get("chromaticities", [0])[0]
    spaces = [name for name, x in RED_PRIMARY_X.items() if abs(x - red) < PRIMARY_TOLERANCE]
    spaces += [ACES] * bool(header.get("acesImageContainerFlag"))
    if (stated := header.get("colorInteropID", "")) in ("", "unknown", "data"):
        return next(iter(spaces), LINEAR)
    # OpenColorIO has linear light only as a scene's, which has the same primaries.
    names = stated, stated.rpartition(":")[2], re.sub("^(lin_.*)_display$", r"\1_scene", stated)
    return next(filter(is_known_space, names), stated)
