"""Grey pictures that are drawn beside a frame, for a compositor: mattes, the warp and the UVs.

"matte" is loose, and holds the whole edit. "skin" and "hair" are tight, before any warp. "x" and
"y" say how far away each pixel is read from, in frame coordinates. "u" and "v" are skin
coordinates, where "face" is over 0.
"""

from collections.abc import Iterator, Mapping, Sequence

import cv2
import numpy as np

from agetool.ageing.hair import scalp_box
from agetool.ageing.hair_mask import hair_mask
from agetool.ageing.head import HeadCrop
from agetool.ageing.matte import HairMatte
from agetool.faces.landmarks import LEFT_EYE, MOUTH, RIGHT_EYE, filled
from agetool.imaging.geometry import blur, ramp, shift, transform
from agetool.imaging.picture import Picture
from agetool.imaging.windows import Window
from agetool.networks.specs import Part

Layers = Mapping[str, Picture]
PASS_LAYERS = ("skin", "hair", "x", "y", "u", "v", "face")
SKIN_PARTS = (Part.SKIN, Part.NECK, Part.BROWS, Part.BEARD, Part.EYES_AND_MOUTH)
MATTE_RAMP = 0.005, 0.05  # an edit's strength at which the matte starts, and is solid
MATTE_MARGIN = 5  # cells around an edit, in which its matte falls to 0
SOLID_RAMP = 0.75, 0.95  # the blurred probability from which a part has no holes


def _windows(layer: Picture, head: HeadCrop) -> Iterator[Window]:
    """Yield the layer's window on a head's box, to edit, unless that is outside the frame."""
    with layer.editing(head.region) as windows:
        yield from windows


def draw_matte(matte: Picture, head: HeadCrop, strength: np.ndarray) -> None:
    """The matte is solid over the whole edit and soft outside it, so it can key the result back."""
    touched = np.pad(ramp(strength, *MATTE_RAMP), MATTE_MARGIN)
    touched = blur(cv2.dilate(touched, np.ones((3, 3))), 0.8)
    to_frame = head.to_frame @ shift(-MATTE_MARGIN, -MATTE_MARGIN)
    with matte.editing((to_frame, touched.shape[::-1])) as windows:
        for window in windows:
            window.values[:] = np.maximum(window.values, window.resample(to_frame, touched)[0])


def draw_geometry(
    layers: Layers, head: HeadCrop, grids: Sequence[np.ndarray], weight: np.ndarray
) -> None:
    """`grids` are a face's x and y movement in cells, and its skin coordinates."""
    x, y, across, down = grids
    for name, (a, b) in zip("xy", (-head.to_frame[:2, :2]).tolist(), strict=True):
        for window in _windows(layers[name], head):
            window.values += window.resample(head.to_frame, _framed(a * x + b * y))[0]
    for face in _windows(layers["face"], head):
        (cover,) = face.resample(head.to_frame, _framed(weight))
        for name, grid in (("u", across), ("v", 1 - down)):
            for window in _windows(layers[name], head):
                (values,) = window.resample(head.to_frame, grid)
                np.copyto(window.values, values, where=cover > face.values)
        face.values[:] = np.maximum(face.values, cover)


def draw_parts(layers: Layers, picture: Picture, head: HeadCrop) -> None:
    """Add one head to the tight mattes. `picture` must not have been edited yet."""
    if box := scalp_box(head.wide):
        scalp = head.wide.within(box)
        for window in _windows(layers["hair"], scalp):
            alpha = _tight(picture, window, scalp, hair_mask(scalp))
            window.values[:] = np.maximum(window.values, alpha)
    for window in _windows(layers["skin"], head):
        mesh = transform(window.frame_to_window @ head.to_frame, head.mesh)
        alpha = _tight(picture, window, head, head[SKIN_PARTS])
        alpha *= 1 - blur(filled(window.size, *(mesh[o] for o in (LEFT_EYE, RIGHT_EYE, MOUTH))), 1)
        window.values[:] = np.maximum(window.values, alpha)


def _framed(grid: np.ndarray) -> np.ndarray:
    """Return a copy whose outermost cells are 0, since resampling repeats them beyond the box."""
    return np.pad(grid[1:-1, 1:-1], 1)


def _tight(picture: Picture, window: Window, head: HeadCrop, mask: np.ndarray) -> np.ndarray:
    """Return a grid of probabilities at the window's size, with edges that follow the picture's."""
    rgb = picture.rgb(np.linalg.inv(window.frame_to_window), window.size)
    ycc = cv2.split(cv2.transform(rgb.astype(np.float32), picture.to_ycc / 255))
    planes = [Window(plane, window.frame_to_window) for plane in ycc]
    near = blur(mask, 1.5)
    reach, solid = window.resample(
        head.to_frame, _framed(ramp(near, 0.04, 0.28)), ramp(near, *SOLID_RAMP)
    )
    return np.maximum(HairMatte(head.ycc, mask).over(planes, head.to_frame), solid) * reach
