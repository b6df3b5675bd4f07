"""The channels of `--passes`, from which a compositor can rebuild the result."""

import cv2
import numpy as np

from agetool.ageing.layers import PASS_LAYERS, Layers
from agetool.imaging.filters import displaced
from agetool.imaging.geometry import shift
from agetool.imaging.picture import Picture, Plane

SUBPIXELS = 32  # a movement is rounded to this part of a pixel, so that all programs agree on it
MARGIN = 32  # pixels around an edit, from which its warp may read
# The change in colour depends on the warp's filter, and no smooth one is in every program. This
# says of each layer whether it is for OpenCV's cubic, which Nuke calls Simon, or else for bilinear.
CHANGES = {"change": False, "change_simon": True}


def blank_layers(picture: Picture) -> dict[str, Picture]:
    """Return black layers on the picture's upright grid."""
    to_frame, (width, height) = picture.upright_grid
    return {
        name: Picture(
            [Plane(np.zeros((height, width), np.float32), np.linalg.inv(to_frame))],
            picture.size,
            picture.to_ycc,
            field_rows=picture.field_rows,
        )
        for name in ("edit", *PASS_LAYERS)
    }


def pass_channels(before: Picture, after: Picture, layers: Layers) -> dict[str, np.ndarray]:
    """Return each EXR channel by name, as (height, width) float16 or float32."""
    to_frame, (width, height) = before.upright_grid
    drawn = {name: layer.planes[0].samples for name, layer in layers.items()}
    s, t = np.meshgrid(*(np.arange(n, dtype=np.float32) + 0.5 for n in (width, height)))
    halves = {
        name: np.zeros((height, width), np.float16)
        for name in ("R", "G", "B", "uv.B", *(f"{layer}.{c}" for layer in CHANGES for c in "RGB"))
    }
    touched = (drawn["edit"] > 0) | (drawn["skin"] > 0) | (drawn["hair"] > 0)
    left, top, across, down = cv2.boundingRect(touched.view(np.uint8))
    if across:
        right, bottom = min(left + across + MARGIN, width), min(top + down + MARGIN, height)
        left, top = max(left - MARGIN, 0), max(top - MARGIN, 0)
        box, size = np.s_[top:bottom, left:right], (right - left, bottom - top)
        x, y = (
            np.round(drawn[axis][box] * np.float32(SUBPIXELS / to_frame[n, n])) / SUBPIXELS
            for n, axis in enumerate("xy")
        )
        s[box] += x
        t[box] += y
        plate, result = (each.values(to_frame @ shift(left, top), size) for each in (before, after))
        is_moved = ((x != 0) | (y != 0))[..., None]
        for layer, is_cubic in CHANGES.items():
            warped = np.where(is_moved, displaced(plate, x, y, is_cubic), plate)
            for name, change in zip("RGB", cv2.split(np.nan_to_num(result - warped)), strict=True):
                halves[f"{layer}.{name}"][box] = change
        skin, hair = (displaced(drawn[name][box], x, y, False) for name in ("skin", "hair"))
        halves["R"][box], halves["G"][box] = np.minimum(skin, 1 - hair), hair
        halves["B"][box], halves["uv.B"][box] = drawn["edit"][box], drawn["face"][box]
    return halves | {
        "skin.A": halves["R"],
        "hair.A": halves["G"],
        "st.R": s / width,
        "st.G": 1 - t / height,
        "st.B": np.ones((height, width), np.float16),
        "uv.R": drawn["u"],
        "uv.G": drawn["v"],
    }
