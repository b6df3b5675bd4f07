"""Reading a painted picture or a matte as plain numbers, with no colour management."""

from pathlib import Path
from typing import Any

import numpy as np

from agetool.errors import AgetoolError

MAX_SIDE = 16_384  # pixels


def read_still(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """Return upright (height, width, 3) colour and any (height, width) alpha, as float32 in 0..1.

    The colour is as stored, so it may or may not be multiplied by the alpha.
    """
    import OpenImageIO as oiio

    hints = oiio.ImageSpec()
    hints["oiio:UnassociatedAlpha"] = 1
    image: Any = oiio.ImageBuf(str(path), 0, 0, hints)
    spec = image.spec()
    if max(spec.width, spec.height, spec.full_width, spec.full_height) > MAX_SIDE:
        raise AgetoolError(f"{path} is over {MAX_SIDE:,} pixels across. Scale it down.")
    if image.has_error or not image.read(force=True):
        image.geterror()  # or the library prints it
        raise AgetoolError(f"{path} is missing, damaged or not a picture. Save it as PNG.")
    image = oiio.ImageBufAlgo.reorient(image)
    pixels = np.nan_to_num(image.get_pixels(oiio.FLOAT, image.roi_full)).clip(0, 1)
    colours = [n for n in range(spec.nchannels) if n != spec.alpha_channel][:3] or [0]
    alpha = pixels[..., spec.alpha_channel] if spec.alpha_channel >= 0 else None
    return pixels[..., colours if len(colours) == 3 else colours[:1] * 3], alpha
