"""Watching heads from frame to frame: their parts, their pose and the light on them.

Each of these is measured again only when it has changed enough to show.
"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from agetool.ageing.head import HeadCrop
from agetool.ageing.light import measure_light
from agetool.ageing.uv_map import STRETCH
from agetool.faces.landmarks import Placement
from agetool.faces.magnify import magnify_thumbnail
from agetool.faces.observation import Observation
from agetool.faces.parse import Parts, parse_heads
from agetool.imaging.geometry import blur, ramp, scale_of, scaling, transform
from agetool.imaging.picture import Picture
from agetool.networks.runtime import Network
from agetool.networks.specs import HEAD, Part

LIGHT_FOLLOWS = 0.45  # of a change in the measured light, each time
LIGHT_EVERY = 3  # parses, but for a sudden change
NEIGHBOURLY = 2.2  # face sizes; a face further off is outside the head crop
THUMBNAIL = (HEAD.pixels // 2, HEAD.pixels // 2)
STILL = 9  # levels of 255; a smaller change moves no edge by much
MOVED = 400, 120, 60, 30, 12  # changed outputs that call for a parse, by the frames since the last
SHARP_CELL = 2.5  # pixels
UNSETTLED = 0.06  # a gap between the light in use and the measured one that is worth closing


class MaskSmoother:
    """Says when one head has to be parsed again, and keeps its masks from flickering."""

    def __init__(self) -> None:
        self._last: tuple[np.ndarray, Parts] | None = None
        self._waited, self.was_sudden = 0, False

    def holds(self, thumbnail: np.ndarray, cell: float) -> bool:
        """`thumbnail` is the grey head crop at half size, and `cell` a cell's width in pixels."""
        self._seen = magnify_thumbnail(thumbnail)
        if not self._last:
            return False
        self._change = blur(cv2.absdiff(self._seen, self._last[0]).astype(np.float32), 1.2)
        moved = int(np.count_nonzero((self._change > STILL) & self._last[1].near))
        # Large movements are followed in each frame, and small ones later, the more so if tiny.
        needed = MOVED[min(self._waited, len(MOVED) - 1)] * min(max(SHARP_CELL / cell, 1), 2)
        self._waited, self.was_sudden = self._waited + 1, moved > 2 * MOVED[0]
        return moved < needed

    def steadied(self, parts: Parts) -> Parts:
        """Hold the masks where the picture holds still, and follow at once where it moves."""
        if self._last:
            fresh, last = 0.3 + 0.7 * ramp(self._change[..., None], 2, 20), self._last[1].chances
            parts = Parts(last + fresh * (parts.chances - last))
        self._last, self._waited = (self._seen, parts), 0
        return parts


class HeadState:
    """All that rendering remembers from earlier frames is here."""

    def __init__(self) -> None:
        self._smoother, self._parses = MaskSmoother(), 0
        self._head: HeadCrop | None = None
        self._is_settled = True

    def thumbnail(self, picture: Picture, observation: Observation) -> np.ndarray | None:
        """Return the head crop, if it has to be parsed for `look`."""
        self._place = Placement.of(observation.mesh)
        self._to_frame = to_frame = self._place.crop_to_frame(HEAD)
        thumbnail = picture.grey(to_frame @ scaling(2, 2), THUMBNAIL)
        if self._smoother.holds(thumbnail, scale_of(to_frame)) and self._is_settled:
            return None
        return picture.rgb(to_frame, (HEAD.pixels, HEAD.pixels))

    def look(
        self, picture: Picture, observation: Observation, parsed: tuple[np.ndarray, Parts] | None
    ) -> HeadCrop:
        last, mesh = self._head, transform(np.linalg.inv(self._to_frame), observation.mesh)
        pose = last.pose if last and np.abs(mesh - last.pose)[:, :2].max() < STRETCH else mesh
        if last and not parsed:
            self._head = replace(last, to_frame=self._to_frame, mesh=mesh, pose=pose)
            return self._head
        assert parsed
        parts, place = self._smoother.steadied(parsed[1]), self._place
        if near := [other for other in observation.others if other.distance(place) < NEIGHBOURLY]:
            parts = parts.without(near, place)
        ycc = cv2.transform(parsed[0].astype(np.float32), picture.to_ycc / 255)
        if (
            last
            and self._parses % LIGHT_EVERY
            and self._is_settled
            and not self._smoother.was_sudden
        ):
            light = last.light
        else:
            seen = measure_light(picture, observation.mesh, ycc, parts[Part.SKIN])
            light = last.light.toward(seen, LIGHT_FOLLOWS) if last else seen
            self._is_settled = light.gap_to(seen) < UNSETTLED
        self._head = HeadCrop(ycc, parts, light, self._to_frame, mesh, pose)
        self._parses += 1
        return self._head


def update_heads(
    parser: Network, picture: Picture, faces: Sequence[tuple[HeadState, Observation]]
) -> list[HeadCrop]:
    """Look at the heads in one picture, and parse those that need it in one batch."""
    crops = [state.thumbnail(picture, observation) for state, observation in faces]
    parts = iter(parse_heads(parser, [crop for crop in crops if crop is not None]))
    return [
        state.look(picture, observation, None if crop is None else (crop, next(parts)))
        for (state, observation), crop in zip(faces, crops, strict=True)
    ]
