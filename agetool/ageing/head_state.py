"""Keeping each head's parts, pose and light up to date from frame to frame.

Each of these is measured again only when it has changed enough to show.
"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from agetool.ageing.head import HeadCrop
from agetool.ageing.light import measure_light
from agetool.ageing.uv_map import MAX_STRETCH
from agetool.faces.landmarks import Placement
from agetool.faces.magnify import HeadCrops, Magnification
from agetool.faces.observation import Observation
from agetool.faces.parse import Parts, magnification_of, parse_heads
from agetool.imaging.geometry import blur, corners, ramp, scale_of, transform
from agetool.imaging.picture import Picture
from agetool.networks.runtime import Network
from agetool.networks.specs import HEAD, Part

LIGHT_RATE = 0.45  # the share of a change in the measured light that is followed each time
LIGHT_EVERY = 3  # parses between measurements of the light, unless the head changes suddenly
LIGHT_TOLERANCE = 0.06  # of `Light.gap_to`; with a larger gap, each frame is measured again
NEIGHBOUR_DISTANCE = 2.2  # face sizes; a face further off is outside the head crop
THUMBNAIL_SHRINK = 2, 4  # of the head crop and the wide crop, in which to look for a change
PIXEL_CHANGE = 9  # levels of 255; a smaller change moves no edge by much
# How many of the parser's output pixels must change for a new parse, by the frames since the last.
CHANGED_PIXELS = 400, 120, 60, 30, 12
SMALL_CELL = 2.5  # frame pixels; with smaller cells, up to twice as many pixels must change
# A new parse's weight against the last masks is the first where the picture is still. The second is
# added as the picture's change goes over MOTION_RAMP, in levels of 255.
STILL_WEIGHT, MOTION_WEIGHT, MOTION_RAMP = 0.3, 0.7, (2, 20)


class MaskSmoother:
    """Says when one head has to be parsed again, and keeps its masks from flickering."""

    def __init__(self) -> None:
        self._last: tuple[np.ndarray, Parts] | None = None
        self._waited, self.was_sudden = 0, False

    def can_reuse(self, thumbnail: np.ndarray, cell: float) -> bool:
        """Say whether the last masks will do for this frame. Call it once a frame, before `smooth`.

        `thumbnail` is the uint8 grey picture under the parser's output, and `cell` a cell's width
        in frame pixels.
        """
        self._thumbnail = thumbnail
        if not self._last:
            return False
        self._change = blur(cv2.absdiff(self._thumbnail, self._last[0]).astype(np.float32), 1.2)
        moved = int(np.count_nonzero((self._change > PIXEL_CHANGE) & self._last[1].head_mask))
        # Large movements are followed in each frame, and small ones after a delay.
        small_head_factor = min(max(SMALL_CELL / cell, 1), 2)
        needed = CHANGED_PIXELS[min(self._waited, len(CHANGED_PIXELS) - 1)] * small_head_factor
        self._waited, self.was_sudden = self._waited + 1, moved > 2 * CHANGED_PIXELS[0]
        return moved < needed

    def smooth(self, parts: Parts) -> Parts:
        """Hold the masks where the picture holds still, and follow at once where it moves."""
        if self._last:
            weight = STILL_WEIGHT + MOTION_WEIGHT * ramp(self._change[..., None], *MOTION_RAMP)
            last = self._last[1].probabilities
            parts = Parts(last + weight * (parts.probabilities - last), parts.magnification)
        self._last, self._waited = (self._thumbnail, parts), 0
        return parts


class HeadState:
    """All that rendering carries from one frame to the next for one head. See `update_heads`."""

    def __init__(self) -> None:
        self._smoother, self._parses = MaskSmoother(), 0
        self._head: HeadCrop | None = None
        self._is_light_settled = True

    def crop_to_parse(
        self, picture: Picture, observation: Observation, magnification: Magnification
    ) -> HeadCrops | None:
        """Start a frame. Return the head's uint8 RGB crops if it has to be parsed, or else None."""
        self._place = Placement.of(observation.mesh)
        self._to_frame = to_frame = self._place.crop_to_frame(HEAD)
        small = HeadCrops.of(picture.grey, to_frame, THUMBNAIL_SHRINK)
        thumbnail = magnification.magnify(small, magnification.pixels // 2)
        if self._smoother.can_reuse(thumbnail, scale_of(to_frame)) and self._is_light_settled:
            return None
        return HeadCrops.of(picture.rgb, to_frame)

    def update(
        self, picture: Picture, observation: Observation, parsed: tuple[HeadCrops, Parts] | None
    ) -> HeadCrop:
        """Finish a frame. `parsed` is the result of `crop_to_parse` with its parts, if any."""
        last, mesh = self._head, transform(np.linalg.inv(self._to_frame), observation.mesh)
        pose = last.pose if last and np.abs(mesh - last.pose)[:, :2].max() < MAX_STRETCH else mesh
        if last and not parsed:
            self._head = replace(last, to_frame=self._to_frame, mesh=mesh, pose=pose)
            return self._head
        assert parsed
        parts, place = self._smoother.smooth(parsed[1]), self._place
        if neighbours := [
            other for other in observation.others if other.distance(place) < NEIGHBOUR_DISTANCE
        ]:
            parts = parts.without(neighbours, place)
        ycc, wide = (cv2.transform(c.astype(np.float32), picture.to_ycc / 255) for c in parsed[0])
        if (
            last
            and self._parses % LIGHT_EVERY
            and self._is_light_settled
            and not self._smoother.was_sudden
        ):
            light = last.light
        else:
            measured = measure_light(picture, observation.mesh, ycc, parts[Part.SKIN])
            light = last.light.toward(measured, LIGHT_RATE) if last else measured
            self._is_light_settled = light.gap_to(measured) < LIGHT_TOLERANCE
        outline = transform(np.linalg.inv(self._to_frame), corners(picture.size))
        self._head = HeadCrop(ycc, wide, outline, parts, light, self._to_frame, mesh, pose)
        self._parses += 1
        return self._head


def head_in(parser: Network, picture: Picture, mesh: np.ndarray) -> HeadCrop:
    """Return the head of a still picture."""
    return update_heads(parser, picture, [(HeadState(), Observation(mesh, 1, 1))])[0]


def update_heads(
    parser: Network, picture: Picture, faces: Sequence[tuple[HeadState, Observation]]
) -> list[HeadCrop]:
    """Advance each head's state to `picture`, and parse those that need it in one batch."""
    magnification = magnification_of(parser)
    crops = [
        state.crop_to_parse(picture, observation, magnification) for state, observation in faces
    ]
    parts = iter(parse_heads(parser, [crop for crop in crops if crop is not None]))
    return [
        state.update(picture, observation, None if crop is None else (crop, next(parts)))
        for (state, observation), crop in zip(faces, crops, strict=True)
    ]
