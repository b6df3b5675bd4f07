"""Following a head while its face is hidden or turned away, so that its hair keeps its edit.

The head is followed outward from each end of a track: by optical flow, and then centred on what
the parser finds there. It is given up as soon as it might be something else.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from agetool.faces.landmarks import Placement, filled
from agetool.faces.magnify import HeadCrops
from agetool.faces.parse import parse_heads
from agetool.imaging.geometry import corners, grid, scaling, shift, transform
from agetool.imaging.picture import Picture
from agetool.networks.runtime import Network
from agetool.networks.specs import HEAD, Part
from agetool.tracking.track import Track
from agetool.tracking.tracklet import NO_RESIDUAL

HEAD_PARTS = Part.HAIR, Part.SKIN, Part.BROWS, Part.BEARD, Part.GLASSES, Part.EYES_AND_MOUTH
# Lengths are in face sizes, and areas in their squares.
SKULL_RISE, SKULL_RADIUS = 0.25, 0.85  # of a circle that holds the skull, above the face's centre
MIN_HAIR_AREA, MIN_HAIR_SHARE = 0.08, 0.3  # the second is of the area when the face was last seen
TAKEN_DISTANCE = 0.9  # a skull whose centre is this near to another track's face is that track's
CENTRING_RATE = 0.4  # the share of the head's offset in its crop that is corrected in each frame
MAX_COLOUR_CHANGE = 0.3  # of the hair's log RGB, from its running mean
COLOUR_RATE = 0.2  # the newest frame's weight in that mean
FLOW_STEP, MIN_FLOW_POINTS = 8, 8  # cells between flow points, and how many must be tracked
MAX_FLOW_ERROR = 2  # cells by which a point may miss its start when it is tracked back
MAX_ZOOM = 1.03  # in one frame
SIZE = (HEAD.pixels, HEAD.pixels)
_CELLS = grid(SIZE)
_MIDDLE = (HEAD.pixels - 1) / 2 - np.array([0, HEAD.drop + SKULL_RISE]) * HEAD.face_pixels
_SKULL = np.linalg.norm(_CELLS - _MIDDLE, axis=2) < SKULL_RADIUS * HEAD.face_pixels


@dataclass(frozen=True)
class _Skull:
    """What the parser finds of a head's skull, in its head crop."""

    mask: np.ndarray  # bool
    centre: np.ndarray  # x and y
    hair_area: float
    hair_colour: np.ndarray  # log RGB

    @classmethod
    def of(cls, parser: Network, picture: Picture, to_frame: np.ndarray) -> _Skull:
        crops = HeadCrops.of(picture.rgb, to_frame)
        (parts,) = parse_heads(parser, [crops])
        inside = filled(SIZE, transform(np.linalg.inv(to_frame), corners(picture.size))) * _SKULL
        head, hair = parts[HEAD_PARTS] * inside + 1e-6, parts[Part.HAIR] ** 2 * inside + 1e-6
        colour = np.log(np.tensordot(hair, crops.head, 2) / hair.sum() + 16)
        centre = np.tensordot(head, _CELLS, 2) / head.sum()
        return cls(head > 0.5, centre, float(hair.sum()) / HEAD.face_pixels**2, colour)


def _motion(before: np.ndarray, after: np.ndarray, mask: np.ndarray) -> np.ndarray | None:
    """Return the 3x3 shift and zoom of what is under `mask`, between two grey crops, or None."""
    points = _CELLS[::FLOW_STEP, ::FLOW_STEP][mask[::FLOW_STEP, ::FLOW_STEP]]
    if len(points) < MIN_FLOW_POINTS:
        return None
    moved, found, _ = cv2.calcOpticalFlowPyrLK(before, after, points, points.copy())
    back, _, _ = cv2.calcOpticalFlowPyrLK(after, before, moved, moved.copy())
    kept = (found[:, 0] > 0) & (np.abs(back - points).max(1) < MAX_FLOW_ERROR)
    if kept.sum() < max(MIN_FLOW_POINTS, len(points) / 5):
        return None
    points, moved = points[kept], moved[kept]
    # A head that turns gets narrower or wider, so only its height tells its distance.
    zoom = np.clip(moved[:, 1].std() / max(points[:, 1].std(), 1), 1 / MAX_ZOOM, MAX_ZOOM)
    return shift(*moved.mean(0)) @ scaling(zoom, zoom) @ shift(*-points.mean(0))


class HeadFollower:
    """Extends tracks over the frames in which the head shows without its face."""

    def __init__(self, parser: Network, picture_at: Callable[[int], Picture]) -> None:
        self._parser, self._picture_at = parser, picture_at

    def extended(self, track: Track) -> Track:
        """Return the track with its `lead` and `tail` set."""
        shot = track.store.shot_around(track.first)
        lead = self._follow(track, range(track.first, shot.start - 1, -1))
        return replace(track, lead=lead, tail=self._follow(track, range(track.end - 1, shot.stop)))

    def _follow(self, track: Track, frames: range) -> int:
        """Store a step for each frame after the first while the head is found, and count them."""
        store, first = track.store, frames[0]
        if len(frames) < 2 or store.places(track.tracklet_id, range(frames[1], frames[1] + 1)):
            return 0
        (mesh,), _, _ = store.meshes(track.tracklet_id, range(first, first + 1))
        picture, to_frame = self._picture_at(first), Placement.of(mesh).crop_to_frame(HEAD)
        in_head = transform(np.linalg.inv(to_frame), mesh)
        start = skull = _Skull.of(self._parser, picture, to_frame)
        colour, least_hair = start.hair_colour, max(MIN_HAIR_AREA, MIN_HAIR_SHARE * start.hair_area)
        if start.hair_area < least_hair:
            return 0
        for count, frame in enumerate(frames[1:]):
            before, picture = picture.grey(to_frame, SIZE), self._picture_at(frame)
            if (motion := _motion(before, picture.grey(to_frame, SIZE), skull.mask)) is None:
                return count
            to_frame = to_frame @ motion
            skull = _Skull.of(self._parser, picture, to_frame)
            to_frame = to_frame @ shift(
                *CENTRING_RATE * (skull.centre - (_MIDDLE[0], start.centre[1]))
            )
            centre = transform(to_frame, _MIDDLE)
            others = (other for _, other in store.everyone_in(frame, or_hidden=True))
            if (
                skull.hair_area < least_hair
                or np.abs(skull.hair_colour - colour).max() > MAX_COLOUR_CHANGE
                or any(other.elliptical_distance(centre) < TAKEN_DISTANCE for other in others)
            ):
                return count
            colour = colour + COLOUR_RATE * (skull.hair_colour - colour)
            store.add_step(track.tracklet_id, frame, transform(to_frame, in_head), NO_RESIDUAL)
        return len(frames) - 1
