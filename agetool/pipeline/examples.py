"""Finding a frame that shows a person well, for a preview or for their unwrapped face."""

import re
from collections.abc import Sequence

import numpy as np

from agetool.imaging.picture import Picture
from agetool.media.footage import Footage
from agetool.media.timeline import FRAME_NUMBER, Moment, seconds_in
from agetool.tracking.analysis import Analysis
from agetool.tracking.track import Track


def picture_at(footage: Footage, at: str | float | None) -> Picture:
    """Return the first field at a time or a frame number, in footage that was not analysed."""
    if isinstance(at, str) and (frame := re.fullmatch(FRAME_NUMBER, at.strip().lower())):
        first = next(footage.frames()).stamp if footage.clock.is_numbered else 0
        at = float((int(frame[1]) - first + 0.1) / footage.clock.rate)
    return footage.frame_at(seconds_in(at) if isinstance(at, str) else at or 0).fields()[0]


def picture_numbered(footage: Footage, number: int) -> Picture:
    """Return the first field of a frame, counted from 0, in footage that was not analysed."""
    stamps = next(footage.frames()).stamp + np.arange(number + 1) * footage.clock.step
    frame = next(footage.frames(number, stamps), None)  # a wrong guess at a stamp is only slower
    return (frame.picture() if frame else footage.frame_at(0)).fields()[0]


def example_of(
    tracks: Sequence[Track], footage: Footage, analysis: Analysis, at: str | float | None
) -> tuple[int, Picture, np.ndarray] | None:
    """Return a frame's number, its first field and the person's mesh, unless they are not in it.

    Without a time, it is the frame of their best view.
    """
    if at is None:
        track = max(tracks, key=lambda track: track.best_views(1)[0][0])
        number = track.best_frame
    else:
        number = analysis.timeline.frame_at(Moment.of(at, "--at"))
        if not (shown := [track for track in tracks if number in track.frames]):
            return None
        track = shown[0]
    picture = next(footage.frames(number, analysis.timeline.stamps)).picture().fields()[0]
    return number, picture, next(track.observations(number)).mesh
