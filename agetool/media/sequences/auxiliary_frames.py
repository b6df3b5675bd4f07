"""Writing a matte or a comparison as numbered frames."""

from pathlib import Path
from typing import Any

import numpy as np

from agetool.media.notice import NOTICE


def write_auxiliary_frame(path: Path, pixels: np.ndarray) -> None:
    """Write a new picture: uint16 grey or uint8 RGB."""
    import OpenImageIO as oiio

    pixels, is_exr = np.atleast_3d(pixels), path.suffix.lower() == ".exr"
    spec = oiio.ImageSpec(
        pixels.shape[1], pixels.shape[0], pixels.shape[2], "half" if is_exr else pixels.dtype.name
    )
    spec["Software"] = NOTICE
    file: Any = oiio.ImageOutput.create(str(path))
    if not (file.open(str(path), spec) and file.write_image(pixels) and file.close()):
        raise OSError(" ".join(file.geterror().split()))
