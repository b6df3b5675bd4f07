"""The contact sheet: pictures of each person, with one thumbnail for each of their tracks."""

from collections.abc import Callable, Iterator, Sequence

import cv2
import numpy as np

from agetool.cast.role import Role
from agetool.cast.sheet_writer import screen_time
from agetool.faces.views import View
from agetool.imaging.montage import BACKDROP, labelled, strip
from agetool.tracking.analysis import Analysis
from agetool.tracking.track import Track, views_of

COLUMNS, ROWS_PER_PAGE = 8, 60
TILE = 152  # a thumbnail's side, in pixels
FACE = np.s_[38 : 38 + TILE, 52 : 52 + TILE]  # where the face lies in a `View.head` crop


def _tile(track: Track, role: Role, analysis: Analysis) -> np.ndarray:
    label = f"{track.name}{'?' * (track in role.doubts)} {analysis.timeline.timecode(track.first)}"
    return labelled(views_of([track], 1)[0].head[FACE], label, 14)


def contact_pages(people: Sequence[tuple[Role, float]], analysis: Analysis) -> Iterator[np.ndarray]:
    """Yield at least one page, as (height, width, 3) uint8 RGB.

    `people` holds each person's role and estimated age.
    """
    rows = [] if people else [strip("No face was found.", COLUMNS * TILE)]
    for role, age in people:
        title = f"{role.name}, about {age:.0f}, on screen for {screen_time(role, analysis):g} s"
        for start in range(0, len(role.tracks), COLUMNS):
            if len(rows) == ROWS_PER_PAGE:
                yield np.vstack(rows)
                rows = []
            tiles = [_tile(track, role, analysis) for track in role.tracks[start : start + COLUMNS]]
            tiles += [np.full_like(tiles[0], BACKDROP)] * (COLUMNS - len(tiles))
            heading = [] if start and rows else [strip(title, COLUMNS * TILE, 22, centred=False)]
            rows.append(np.vstack([*heading, np.hstack(tiles)]))
    yield np.vstack(rows)


def face_jpeg(view: View) -> bytes:
    """Return a face's thumbnail, by which it can be told who it is."""
    return cv2.imencode(".jpg", view.head[FACE][..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, 82))[
        1
    ].tobytes()


def archive_page(
    people: Sequence[tuple[str, Sequence[str]]], jpeg_of: Callable[[str], bytes | None]
) -> np.ndarray:
    """Return a row for each of the first people: their faces, from the surest to the least."""
    rows = [] if people else [strip("No face was found.", COLUMNS * TILE)]
    for name, faces in people[:ROWS_PER_PAGE]:
        picks = np.unique(np.linspace(0, len(faces) - 1, COLUMNS).round().astype(int))
        jpegs = (np.frombuffer(jpeg_of(faces[n]) or b"", np.uint8) for n in picks)
        tiles = [np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB)) for jpeg in jpegs]
        tiles += [np.full_like(tiles[0], BACKDROP)] * (COLUMNS - len(tiles))
        rows += [strip(f"{name}: {len(faces)}", COLUMNS * TILE, 22, False), np.hstack(tiles)]
    return np.vstack(rows)
