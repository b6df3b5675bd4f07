"""Writing a matte or a comparison as numbered frames."""

from pathlib import Path
from typing import Any

import numpy as np

from agetool.media.alteration_notice import NOTICE
from agetool.media.sequences.exr import write_new_exr


def write_auxiliary_frame(path: Path, pixels: np.ndarray) -> None:
    """Write (height, width) uint16 grey or (height, width, 3) uint8 RGB as a new file.

    DPX, PNG and TIFF go through OpenImageIO. `Dpx` can only edit an existing file, and the photo
    writer gives PNG and TIFF other tags than these frames have.
    """
    pixels = np.atleast_3d(pixels)
    if path.suffix.lower() == ".exr":
        write_new_exr(path, pixels)
        return
    import OpenImageIO as oiio

    height, width, channels = pixels.shape
    spec = oiio.ImageSpec(width, height, channels, pixels.dtype.name)
    spec["Software"] = NOTICE
    file: Any = oiio.ImageOutput.create(str(path))
    if not (file.open(str(path), spec) and file.write_image(pixels) and file.close()):
        raise OSError(" ".join(file.geterror().split()))
