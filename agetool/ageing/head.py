"""A head in one frame, as the coarse grids that steer its edit."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any, Concatenate

import cv2
import numpy as np

from agetool.ageing.light import Light
from agetool.faces.landmarks import filled
from agetool.faces.magnify import WIDE_TO_HEAD
from agetool.faces.parse import Parts
from agetool.imaging.geometry import blur, ramp, scale_of, shift, transform
from agetool.imaging.windows import Region, Window
from agetool.networks.specs import HEAD, WIDE, Framing, Part

Box = tuple[slice, slice] | None  # rows and columns of a grid, or None if empty
HEAD_TO_WIDE = np.linalg.inv(WIDE_TO_HEAD)
OCCLUDER_RAMP = 0.04, 0.25  # the parser's probabilities at which an edit starts to go, and is gone


@dataclass(frozen=True)
class HeadCrop:
    """One head's crop, parts and light, or a box cut from them.

    Indexing by a `Part` gives its grid of probabilities. `ycc`, `outline` and `parts` are from the
    last frame that was parsed, while `to_frame` and `mesh` are this frame's.
    """

    ycc: np.ndarray  # (height, width, 3) float32 YCbCr, of the box
    wide_ycc: np.ndarray  # likewise, of the whole wide crop
    outline: np.ndarray  # (4, 2): the frame's corners, in the box's cells
    parts: Parts
    light: Light
    to_frame: np.ndarray  # 3x3, from the box's cells to frame coordinates
    mesh: np.ndarray  # (468, 3), in the whole head crop's coordinates
    pose: np.ndarray  # a recent mesh near `mesh`; it stays one object, to serve as a cache key
    box: tuple[slice, slice] = (slice(0, HEAD.pixels), slice(0, HEAD.pixels))
    cache: dict[tuple, Any] = field(default_factory=dict)  # for `cached_per_parse`
    framing: Framing = HEAD

    @property
    def wide(self) -> HeadCrop:
        """The same head as grids over the wide crop. Ask this of the whole head crop."""
        to_frame = self.to_frame @ WIDE_TO_HEAD
        outline = transform(HEAD_TO_WIDE, self.outline)
        return replace(self, ycc=self.wide_ycc, outline=outline, to_frame=to_frame, framing=WIDE)

    def within(self, box: tuple[slice, slice]) -> HeadCrop:
        """Cut a box from the whole crop."""
        to_frame = self.to_frame @ shift(box[1].start, box[0].start)
        outline = self.outline - (box[1].start, box[0].start)
        return replace(self, ycc=self.ycc[box], outline=outline, to_frame=to_frame, box=box)

    def __getitem__(self, parts: Part | tuple[Part, ...]) -> np.ndarray:
        return self.parts.over(self.framing, parts)[self.box]

    @property
    def in_frame(self) -> np.ndarray:
        """A grid that is 1 inside the picture, and 0 beyond its edges."""
        return filled(self.ycc.shape[1::-1], self.outline)

    def cell(self, window: Window) -> float:
        """Return the width of a grid's cell in the window's pixels."""
        return scale_of(window.frame_to_window @ self.to_frame)

    def reduced(self, window: Window) -> Window:
        """Return the window with as few pixels as will do for anything but the finest detail."""
        cell = self.cell(window) * HEAD.span / self.framing.span
        return window.reduced(1 if cell < 2 else 2 if cell < 7 else 4)

    def box_around(self, mask: np.ndarray, margin: int, step: int = 1) -> Box:
        """Return the box around what is true in `mask`, which is one of this head's grids.

        Its sides fall on multiples of `step`.
        """
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        rows, columns = (
            slice(
                max((start - margin) // step * step, 0),
                min(-((start + length + margin) // -step) * step, end),
            )
            for start, length, end in zip((top, left), (height, width), mask.shape, strict=True)
        )
        return (rows, columns) if width else None

    def patch_of(self, box: tuple[slice, slice]) -> Region:
        """Return a box's matrix to frame coordinates, and its size in cells."""
        rows, columns = box
        size = columns.stop - columns.start, rows.stop - rows.start
        return self.to_frame @ shift(columns.start, rows.start), size

    @property
    def region(self) -> Region:
        """The area of the frame that this box covers."""
        return self.to_frame, (self.ycc.shape[1], self.ycc.shape[0])

    @property
    def luma(self) -> np.ndarray:
        return np.ascontiguousarray(self.ycc[..., 0])


def cached_per_parse[**Options, Result](
    function: Callable[Concatenate[HeadCrop, Options], Result],
) -> Callable[Concatenate[HeadCrop, Options], Result]:
    """Cache a function of a head's grids until the head is parsed again."""

    @wraps(function)
    def cached(head: HeadCrop, /, *args: Options.args, **kwargs: Options.kwargs) -> Result:
        key = (
            function,
            head.framing,
            head.box[0].start,
            head.box[1].start,
            head.ycc.shape,
            args,
            tuple(kwargs.items()),
        )
        if key not in head.cache:
            head.cache[key] = function(head, *args, **kwargs)
        return head.cache[key]

    return cached


@cached_per_parse
def unoccluded(head: HeadCrop, margin: int) -> np.ndarray:
    """Return a grid that is 0 within about `margin` / 2 cells of an occluder, and 1 elsewhere."""
    front = cv2.dilate(ramp(head[Part.OCCLUDER], *OCCLUDER_RAMP), np.ones((margin, margin)))
    return ramp(blur(front, margin / 4), 0.8, 0.05)
