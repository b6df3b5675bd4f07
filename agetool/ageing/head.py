"""A head in one frame, as the coarse grids that steer its edit."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, Concatenate

import cv2
import numpy as np

from agetool.ageing.light import Light
from agetool.faces.parse import Parts
from agetool.imaging.geometry import blur, ramp, scale_of, shift
from agetool.imaging.windows import Patch, Window
from agetool.networks.specs import HEAD, Part

Box = tuple[slice, slice] | None  # rows and columns of a grid
Area = tuple[tuple[slice, slice], np.ndarray]  # a box of the head crop, and an edit's strength


@dataclass(frozen=True)
class HeadCrop:
    """The head crop, or a box cut from it."""

    ycc: np.ndarray  # (height, width, 3) float32
    parts: Parts
    light: Light
    to_frame: np.ndarray
    mesh: np.ndarray  # in the whole head crop
    pose: np.ndarray  # a recent mesh that is much like it, and is the same object while it is
    box: tuple[slice, slice] = (slice(0, HEAD.pixels), slice(0, HEAD.pixels))
    memo: dict[tuple, Any] = field(default_factory=dict)

    def within(self, box: tuple[slice, slice]) -> HeadCrop:
        to_frame = self.to_frame @ shift(box[1].start, box[0].start)
        return HeadCrop(
            self.ycc[box], self.parts, self.light, to_frame, self.mesh, self.pose, box, self.memo
        )

    def __getitem__(self, parts: Part | tuple[Part, ...]) -> np.ndarray:
        return self.parts[parts][self.box]

    def cell(self, window: Window) -> float:
        """Return the width of a grid's cell in the window's pixels."""
        return scale_of(window.frame_to_window @ self.to_frame)

    def reduced(self, window: Window) -> Window:
        """Return the window with as few pixels as will do for anything but the finest detail."""
        cell = self.cell(window)
        return window.reduced(1 if cell < 2 else 2 if cell < 7 else 4)

    def box_around(self, mask: np.ndarray, margin: int) -> Box:
        """Return the box around what is true in `mask`, which is one of this head's grids."""
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        rows, columns = (
            slice(max(start - margin, 0), min(start + length + margin, end))
            for start, length, end in zip((top, left), (height, width), mask.shape, strict=True)
        )
        return (rows, columns) if width else None

    def patch_of(self, box: tuple[slice, slice]) -> Patch:
        rows, columns = box
        size = columns.stop - columns.start, rows.stop - rows.start
        return self.to_frame @ shift(columns.start, rows.start), size

    @property
    def luma(self) -> np.ndarray:
        return np.ascontiguousarray(self.ycc[..., 0])


def cached_per_parse[**Options, Result](
    work: Callable[Concatenate[HeadCrop, Options], Result],
) -> Callable[Concatenate[HeadCrop, Options], Result]:
    """Remember work on a head's grids, which stay the same while the head only moves."""

    @wraps(work)
    def remembered(head: HeadCrop, /, *args: Options.args, **kwargs: Options.kwargs) -> Result:
        key = (
            work,
            head.box[0].start,
            head.box[1].start,
            head.ycc.shape,
            args,
            tuple(kwargs.items()),
        )
        if key not in head.memo:
            head.memo[key] = work(head, *args, **kwargs)
        return head.memo[key]

    return remembered


@cached_per_parse
def unhidden(head: HeadCrop, margin: int) -> np.ndarray:
    """Return 0 on and around whatever may be in front of the head. `margin` is in cells."""
    front = cv2.dilate(ramp(head[Part.OCCLUDER], 0.04, 0.25), np.ones((margin, margin)))
    return ramp(blur(front, margin / 4), 0.8, 0.05)
