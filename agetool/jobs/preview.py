"""A grid of each person at several ages, from a photo, one frame of a clip, or a cast sheet."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from agetool.cast.age_floor import plan_without_floor
from agetool.cast.change import Change
from agetool.cast.sheet import CastSheet
from agetool.errors import AgetoolError, with_limits_explained
from agetool.faces.attributes import estimate_person
from agetool.files import atomic_write, check_outputs
from agetool.imaging.montage import labelled
from agetool.media.footage import Footage
from agetool.media.photos.photo import save_picture
from agetool.networks.specs import AGE_GROUPS, Framing
from agetool.pipeline.analyse import analyse_pictures, open_footage
from agetool.pipeline.examples import example_of, picture_at
from agetool.pipeline.models import Models
from agetool.pipeline.paths import check_input, check_suffix, inputs_of
from agetool.pipeline.person_plan import PersonPlan, with_keyed
from agetool.pipeline.references import files_of
from agetool.pipeline.request import MAX_AGES
from agetool.pipeline.retouches import with_retouches
from agetool.pipeline.selection import sheet_roles
from agetool.tracking.store import TrackStore
from agetool.tracking.track import views_of

MAX_PEOPLE = 40  # rows in the grid
CAST_TILE = Framing(pixels=640, span=2.1, drop=0.05)  # with the hair and the neck


@with_limits_explained
def preview(
    source: str | Path,
    output: str | Path,
    ages: Sequence[float] | None = None,
    *,
    at: str | float | None = None,
    change: Change | None = None,
    cast: str | Path | None = None,
    colorspace: str | None = None,
    models: Models | None = None,
    overwrite: bool = False,
) -> int:
    """Write a sheet with a row for each person, and return how many there are.

    Of `change`, everything but the target age is used.
    """
    source, output, look = Path(source), Path(output), change or Change(by=0)
    ages_by_label = AGE_GROUPS if ages is None else {f"{age:g}": age for age in ages}
    if not 1 <= len(ages_by_label) <= MAX_AGES:
        raise AgetoolError(f"--ages takes from 1 to {MAX_AGES} ages, such as 10,30,50,70.")
    changes = {label: replace(look, to=age, by=None) for label, age in ages_by_label.items()}
    if cast and replace(look, to=None, by=0) != Change(by=0):
        raise AgetoolError(f"With --cast, looks go in {cast}. Leave them out here.")
    check_input(source)
    check_outputs([output], [*inputs_of(source), *look.files], overwrite)
    check_suffix(output, as_photo=True)
    if cast:
        with closing((sheet := CastSheet(Path(cast))).analysis.store):
            check_outputs([output], sheet.files, overwrite)
            footage = open_footage(source, colorspace or sheet.colorspace)
            rows = list(_cast_rows(sheet, footage, ages, at, models or Models()))
    else:
        footage = open_footage(source, colorspace)
        rows = list(_frame_rows(footage, changes, at, models or Models()))
    if not rows:
        raise AgetoolError(
            f"No face was found in {source}. Choose another picture, or another --at."
        )
    width = max(row.shape[1] for row in rows)
    with atomic_write(output) as draft:
        save_picture(
            np.vstack([np.pad(row, ((0, 0), (0, width - row.shape[1]), (0, 0))) for row in rows]),
            draft,
        )
    return len(rows)


def _row(tiles: Sequence[np.ndarray], labels: Sequence[str]) -> np.ndarray:
    return np.hstack([labelled(*pair) for pair in zip(tiles, labels, strict=True)])


def _frame_rows(
    footage: Footage, changes: dict[str, Change], at: str | float | None, models: Models
) -> Iterator[np.ndarray]:
    """Yield each face of one frame, in tiles so tight that the age floor does not apply."""
    picture = picture_at(footage, at)
    tracks = analyse_pictures([picture], models).tracks
    if len(tracks) > MAX_PEOPLE:
        raise AgetoolError(
            f"{footage.path} has {len(tracks)} faces. Crop it to {MAX_PEOPLE} or fewer."
        )
    files = files_of(next(iter(changes.values())), models)
    for number, track in enumerate(tracks, 1):
        attributes = estimate_person(models.estimator, views_of([track]))
        plans = [replace(plan_without_floor(c, attributes), **files) for c in changes.values()]
        tiles = models.ageing_model.age_series(picture, next(track.observations()).mesh, plans)
        yield _row(tiles, [f"Person {number}, about {plans[0].source_age:.0f}", *changes])


def _cast_rows(
    sheet: CastSheet,
    footage: Footage,
    ages: Sequence[float] | None,
    at: str | float | None,
    models: Models,
) -> Iterator[np.ndarray]:
    """Yield the head of each person who has an age, as `age` would render it."""
    analysis = sheet.analysis
    roles = [role for role in sheet_roles(sheet, footage, TrackStore(), models) if role.change]
    if not 1 <= len(roles) <= MAX_PEOPLE:
        raise AgetoolError(
            f"{sheet.path} gives {len(roles)} people an age. Give 1 to {MAX_PEOPLE} of them one, "
            "such as `to = 70`."
        )
    planned = with_retouches([PersonPlan.of(r, models) for r in roles], footage, analysis, models)
    for person in planned:
        role, plans = person.role, list(person.plans.values())
        if not (example := example_of(person.tracks or role.tracks, footage, analysis, at)):
            continue
        number, picture, mesh = example
        if ages and role.change:
            others = (
                replace(role, change=replace(role.change, to=a, by=None), ages=()) for a in ages
            )
            plans = [
                plan for other in others for plan in PersonPlan.of(other, models).plans.values()
            ]
        keyed = person.keyed_at(number, analysis.timeline.seconds)
        plans = [with_keyed(plan, keyed) for plan in plans]
        views = person.views or views_of(role.tracks)
        tiles = models.ageing_model.age_series(
            picture, mesh, plans, CAST_TILE, views, person.retouch
        )
        name = f"{role.name}, {person.source_age:.0f}, in {analysis.timeline.name_of(number)}"
        labels = (f"{p.target_age:.0f}" + ", held back" * bool(p.held_back) for p in plans)
        yield _row(tiles, [name, *labels])
