"""A ladder of ages for each person in a photo, or in a moment of a clip."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from agetool.ageing.plan import Change, plan_without_floor
from agetool.errors import AgetoolError
from agetool.faces.framings import AGE_GROUP_ENDS, HEAD
from agetool.faces.landmarks import Framing, Placement
from agetool.faces.track import Track
from agetool.files import staged
from agetool.geometry import transform
from agetool.jobs.cast import renderers_for
from agetool.jobs.models import Models
from agetool.jobs.paths import check_input, check_output, is_photo
from agetool.jobs.photo import faces_in
from agetool.media.clip import Clip
from agetool.media.photo import Photo, save_sheet
from agetool.picture import Picture

GROUPS = {  # each is shown at an age in its middle
    **{f"{low + 1}-{high}": (low + 1 + high) / 2 for low, high in pairwise((-1, *AGE_GROUP_ENDS))},
    f"{AGE_GROUP_ENDS[-1]}+": AGE_GROUP_ENDS[-1] + 8,
}
TILE = Framing(pixels=320, span=1.3, drop=-0.04)  # the face alone, which is why no floor applies
WORK = replace(HEAD, pixels=round(TILE.pixels / TILE.span * HEAD.span))
LABEL_HEIGHT = 30
MOST_AGES, MOST_PEOPLE = 30, 40


def preview(
    source: str | Path,
    output: str | Path,
    ages: Sequence[float] | None = None,
    *,
    at: float = 0,
    change: Change | None = None,
    models: Models | None = None,
    overwrite: bool = False,
) -> int:
    """Write a sheet with a row for each person, and return how many there are.

    `at` is in seconds from a clip's start. Of `change`, everything but the target age is used.
    """
    source, output = Path(source), Path(output)
    rungs = GROUPS if ages is None else {f"{age:g}": age for age in ages}
    if not 1 <= len(rungs) <= MOST_AGES:
        raise AgetoolError(f"--ages takes from 1 to {MOST_AGES} ages, such as 10,30,50,70.")
    changes = [replace(change or Change(by=0), to=age, by=None) for age in rungs.values()]
    check_input(source)
    check_output(source, output, overwrite, as_photo=True)
    if is_photo(source):
        picture = Photo(source).picture
    else:
        clip = Clip(source)
        picture = clip.picture(clip.frame_at(at))
    models = models or Models()
    tracks = faces_in(picture, models)
    if not tracks:
        raise AgetoolError(
            f"No face was found in {source}. Choose another picture, or another --at."
        )
    if len(tracks) > MOST_PEOPLE:
        raise AgetoolError(f"{source} has {len(tracks)} faces. Crop it to {MOST_PEOPLE} or fewer.")
    rows = []
    for number, track in enumerate(tracks, 1):
        age = plan_without_floor(changes[0], track.reading).source_age
        labels = [f"Person {number}, about {age:.0f}", *rungs]
        tiles = _ladder(picture, track, changes, models)
        rows.append(np.hstack([_labelled(*pair) for pair in zip(tiles, labels, strict=True)]))
    with staged(output) as draft:
        save_sheet(np.vstack(rows), draft)
    return len(tracks)


def _ladder(
    picture: Picture, track: Track, changes: list[Change], models: Models
) -> list[np.ndarray]:
    (sighting,) = track.sightings()
    to_frame = track.place.crop_to_frame(WORK)
    head = picture.rgb(to_frame, (WORK.pixels, WORK.pixels))
    sighting = replace(sighting, mesh=transform(np.linalg.inv(to_frame), sighting.mesh))
    heads = [Picture.of_rgb(head) for _ in range(len(changes) + 1)]
    roles = [(track, plan_without_floor(change, track.reading)) for change in changes]
    for renderer, copy in zip(renderers_for(roles, models), heads[1:], strict=True):
        renderer.render(copy, sighting)
    to_head = Placement.of(sighting.mesh).crop_to_frame(TILE)
    to_head[:2] = to_head[:2].round()  # whole pixels, so that nothing is blurred again
    return [copy.rgb(to_head, (TILE.pixels, TILE.pixels)) for copy in heads]


def _labelled(tile: np.ndarray, label: str) -> np.ndarray:
    strip = Image.new("RGB", (TILE.pixels, LABEL_HEIGHT), "#202020")
    middle = TILE.pixels / 2, LABEL_HEIGHT / 2
    ImageDraw.Draw(strip).text(middle, label, "white", ImageFont.load_default(18), anchor="mm")
    return np.vstack([np.asarray(strip), tile])
