"""A grid of each person at several ages, from a photo or one frame of a clip."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from agetool.cast.age_floor import plan_without_floor
from agetool.cast.change import Change
from agetool.errors import AgetoolError, with_limits_explained
from agetool.faces.attributes import estimate_person
from agetool.files import atomic_write, check_outputs
from agetool.imaging.montage import labelled
from agetool.media.photos.photo import save_picture
from agetool.networks.specs import AGE_GROUPS
from agetool.pipeline.analyse import analyse_pictures, open_footage
from agetool.pipeline.models import Models
from agetool.pipeline.paths import check_input, check_suffix, inputs_of
from agetool.pipeline.references import guides_of
from agetool.pipeline.request import MAX_AGES
from agetool.tracking.track import views_of

MAX_PEOPLE = 40  # rows in the grid


@with_limits_explained
def preview(
    source: str | Path,
    output: str | Path,
    ages: Sequence[float] | None = None,
    *,
    at: float = 0,
    change: Change | None = None,
    colorspace: str | None = None,
    models: Models | None = None,
    overwrite: bool = False,
) -> int:
    """Write a sheet with a row for each person, and return how many there are.

    `at` is in seconds from a clip's start. Of `change`, everything but the target age is used.
    """
    source, output = Path(source), Path(output)
    ages_by_label = AGE_GROUPS if ages is None else {f"{age:g}": age for age in ages}
    if not 1 <= len(ages_by_label) <= MAX_AGES:
        raise AgetoolError(f"--ages takes from 1 to {MAX_AGES} ages, such as 10,30,50,70.")
    changes = [replace(change or Change(by=0), to=age, by=None) for age in ages_by_label.values()]
    check_input(source)
    check_outputs([output], [*inputs_of(source), *map(Path, changes[0].like)], overwrite)
    check_suffix(output, as_photo=True)
    picture = open_footage(source, colorspace).frame_at(at).fields()[0]
    models = models or Models()
    tracks = analyse_pictures([picture], models).tracks
    if not tracks:
        raise AgetoolError(
            f"No face was found in {source}. Choose another picture, or another --at."
        )
    if len(tracks) > MAX_PEOPLE:
        raise AgetoolError(f"{source} has {len(tracks)} faces. Crop it to {MAX_PEOPLE} or fewer.")
    rows, guides = [], guides_of(changes[0], models)
    for number, track in enumerate(tracks, 1):
        attributes = estimate_person(models.estimator, views_of([track]))
        plans = [
            replace(plan_without_floor(change, attributes), guides=guides) for change in changes
        ]
        labels = [f"Person {number}, about {plans[0].source_age:.0f}", *ages_by_label]
        tiles = models.ageing_model.age_series(picture, next(track.observations()).mesh, plans)
        rows.append(np.hstack([labelled(*pair) for pair in zip(tiles, labels, strict=True)]))
    with atomic_write(output) as draft:
        save_picture(np.vstack(rows), draft)
    return len(tracks)
