"""Writing a new cast sheet, with enough comments to edit it without the manual."""

import textwrap
from collections.abc import Iterator, Sequence

import tomlkit

from agetool.cast.role import Role
from agetool.cast.sheet_file import SHEET_VERSION
from agetool.tracking.analysis import Analysis

GUIDE = """\
# A cast sheet. Give each person to be aged one of `to`, `by` and `ages`. The rest are left alone.
# Then: agetool age INPUT --cast THIS_FILE -o OUTPUT
# Or do it by eye: agetool review THIS_FILE
#
#   to = 70
#   by = -15
#   ages = { "0:02" = 35, "0:06" = 80 }     to age between two times
#
# A person may also have:
#   from = 34                               their real age
#   sex = "female"                          or "male"
#   race = "indian"                         or "african", "asian-latino", "european-mena"
#   strength = 0.8                          0 to 2
#   strength = { "40f-60f" = 0.5 }          only then; `regions` and `hair` take times too
#   regions = { forehead = 0, neck = 0.5 }  or eyes, cheeks, mouth, jaw, brows, beard, shape
#   map = "face.png"                        from `agetool unwrap`, painted grey
#   retouch = { "10f" = "frame.png" }       a frame whose paint to carry through every shot
#   hair = 0.5                              the share of grey, 0 to 1, or "keep" or "white"
#   hair_colour = "auburn"                  to de-age toward; or a photo
#   seed = 2                                for other wrinkles
#   during = [["0:10", "0:25"]]             to edit only then
#   like = ["father.jpg"]                   faces for the result to take after
#   look = "lead.person"                    from `agetool save`
#
# A track is one face in one shot; the contact sheet shows each. To correct the grouping:
#   same_as = "person-1"                    joins two people; or move tracks between them
#   tracks = [{ track = "3a", end = "0:12" }]               takes part of one (or `start`)
#   faces = [{ at = "0:04", x = 410, y = 220, size = 90 }]  places a face that was missed
#
# Times are seconds, H:MM:SS.s, timecodes, or frames such as "86f". People may be renamed.
"""
ARCHIVE_GUIDE = """\
# The cast sheet of a folder. The easy way to fill it in is: agetool review THIS_FILE
# Give each person to be aged `to = 70` or `by = -15`. The rest are left alone.
# Then: agetool age FOLDER --cast THIS_FILE -o OUTPUT
#
# A person may also have `born = 1931`, `strength`, `regions`, `hair` and a film's other settings.
# `groups` are the sets of similar faces that the scan found. `same_as = "mother"` joins two people.
# People may be renamed. Scanning again takes in new files, and keeps all that is written here.
"""


def _quoted(text: str) -> str:
    return tomlkit.string(text).as_string()


def screen_time(role: Role, analysis: Analysis) -> float:
    """Return the total length of a person's tracks, in seconds."""
    seconds = analysis.timeline.seconds
    return round(float(sum(seconds[track.end] - seconds[track.first] for track in role.tracks)), 2)


def shots_of(role: Role, analysis: Analysis) -> list[int]:
    return sorted({analysis.shot_of(track.first) for track in role.tracks})


def sheet_text(
    header: dict[str, str | None],
    people: Sequence[tuple[Role, float, str | None]],
    analysis: Analysis,
) -> str:
    """Return the sheet as TOML.

    `header` holds the top-level keys. `people` holds each person's role, estimated age, and the
    path of their `.person` file if they have one.
    """
    # tomlkit only quotes, since its document builder was 17 to 48 times slower on 5,000 tracks.
    lines = [GUIDE, *_header_lines(header)]
    for person in people:
        lines += _person_lines(*person, analysis)
    # A file name that is not UTF-8 holds lone surrogates, which are written as "?".
    return "\n".join([*lines, ""]).encode(errors="replace").decode()


def archive_text(header: dict[str, str | None]) -> str:
    """Return a folder's sheet, with no people yet."""
    lines = [ARCHIVE_GUIDE, *_header_lines(header), "archive = true", ""]
    return "\n".join(lines).encode(errors="replace").decode()


def _header_lines(header: dict[str, str | None]) -> Iterator[str]:
    yield f"version = {SHEET_VERSION}"
    yield from (f"{key} = {_quoted(value)}" for key, value in header.items() if value)


def _person_lines(role: Role, age: float, look: str | None, analysis: Analysis) -> Iterator[str]:
    yield f"\n[people.{tomlkit.key(role.name).as_string()}]"
    yield "# to = 70"
    if look:
        yield f"look = {_quoted(look)}"
    yield f"estimated_age = {age:.0f}"
    yield f"screen_time = {screen_time(role, analysis)}  # seconds"
    yield "\n  ".join(textwrap.wrap(f"shots = {shots_of(role, analysis)}", 96))
    yield "tracks = ["
    for track in role.tracks:
        start, end = map(analysis.timeline.timecode, (track.first, track.end))
        doubt = f"; CHECK: {_quoted(role.doubts[track])[1:-1]}" if track in role.doubts else ""
        yield f'  "{track.name}",  # {start} to {end}{doubt}'
    yield "]"
