"""Writing frames that have no source file: a matte, a comparison, passes or converted footage.

DPX, PNG and TIFF go through OpenImageIO. `Dpx` can only edit an existing file, and the photo writer
gives PNG and TIFF other tags than these frames have.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from agetool.media.alteration_notice import NOTICE
from agetool.media.sequences.exr import write_new_exr
from agetool.media.sequences.frame_file import FrameHeader

# (height, width) or (height, width, 3): unsigned integers, or floats for EXR. Or EXR channels.
Pixels = np.ndarray | Mapping[str, np.ndarray]


def write_new_frame(
    path: Path, pixels: Pixels, header: FrameHeader, aspect: float = 1, bits: int = 0
) -> None:
    """`aspect` is a pixel's width over its height, and `bits` a DPX's depth if not the array's."""
    if path.suffix.lower() == ".exr":
        write_new_exr(path, _channels(pixels), header, aspect)
        return
    import OpenImageIO as oiio

    assert isinstance(pixels, np.ndarray)
    height, width, channels = (pixels := np.atleast_3d(pixels)).shape
    spec = oiio.ImageSpec(width, height, channels, pixels.dtype.name)
    spec["Software"] = NOTICE
    if aspect != 1:
        spec["PixelAspectRatio"] = aspect
    if path.suffix.lower() == ".dpx":
        if bits:
            spec["oiio:BitsPerSample"] = bits
        if header.rate:
            spec["dpx:FrameRate"] = spec["dpx:TemporalFrameRate"] = float(header.rate)
        if code := header.timecode:  # two decimal digits in each byte, and a flag for drop frame
            packed = int(re.sub(r"\D", "", code)[:8], 16) | 0x40 * (";" in code)
            spec.attribute("smpte:TimeCode", oiio.TypeTimeCode, (packed, 0))
    file: Any = oiio.ImageOutput.create(str(path))
    if not (file.open(str(path), spec) and file.write_image(pixels) and file.close()):
        raise OSError(" ".join(file.geterror().split()))


def _channels(pixels: Pixels) -> Mapping[str, np.ndarray]:
    if not isinstance(pixels, np.ndarray):
        return pixels
    scale = 1 if pixels.dtype.kind == "f" else np.float32(1 / np.iinfo(pixels.dtype).max)
    values = (np.atleast_3d(pixels) * scale).astype(np.float16)
    names = "RGB" if values.shape[2] == 3 else "Y"
    return {name: np.ascontiguousarray(values[..., n]) for n, name in enumerate(names)}
