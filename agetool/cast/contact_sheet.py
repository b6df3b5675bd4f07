"""The contact sheet: each person's tracks, a face for each."""

from collections.abc import Iterator, Sequence

import numpy as np

from agetool.cast.role import Role
from agetool.cast.sheet_writer import screen_time
from agetool.imaging.montage import BACKDROP, labelled, strip
from agetool.tracking.analysis import Analysis
from agetool.tracking.track import Track, views_of

ACROSS, ROWS_A_PAGE = 8, 60
TILE = 152
FACE = np.s_[38 : 38 + TILE, 52 : 52 + TILE]  # of a head crop


def _tile(track: Track, role: Role, analysis: Analysis) -> np.ndarray:
    label = f"{track.name}{'?' * (track in role.doubts)} {analysis.timeline.timecode(track.first)}"
    return labelled(views_of([track], 1)[0].head[FACE], label, 14)


def contact_pages(people: Sequence[tuple[Role, float]], analysis: Analysis) -> Iterator[np.ndarray]:
    """`people` holds each one's role and estimated age. There is always one page."""
    rows = [] if people else [strip("No face was found.", ACROSS * TILE)]
    for role, age in people:
        title = f"{role.name}, about {age:.0f}, on screen for {screen_time(role, analysis):g} s"
        for start in range(0, len(role.tracks), ACROSS):
            if len(rows) == ROWS_A_PAGE:
                yield np.vstack(rows)
                rows = []
            tiles = [_tile(track, role, analysis) for track in role.tracks[start : start + ACROSS]]
            tiles += [np.full_like(tiles[0], BACKDROP)] * (ACROSS - len(tiles))
            heading = [] if start and rows else [strip(title, ACROSS * TILE, 22, centred=False)]
            rows.append(np.vstack([*heading, np.hstack(tiles)]))
    yield np.vstack(rows)
