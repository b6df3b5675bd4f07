"""Sheets of faces at several ages."""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from agetool.ageing.model import AgeingModel
from agetool.cast.age_floor import plan_without_floor
from agetool.cast.change import Change
from agetool.faces.attributes import estimate_faces
from agetool.faces.landmarks import Placement
from agetool.imaging.montage import labelled
from agetool.imaging.picture import Picture
from agetool.networks.specs import ESTIMATOR
from agetool.training.data.packs import Pack

AGES = (8, 25, 45, 60, 78)  # years, of a sheet's columns
COMPARED_AGES = 28, 78
SHEET_ROWS = 6
UNLABELLED_AGE = 35  # years, at which a face without a label is sorted


def sample_faces(packs: Iterable[Pack]) -> list[tuple[Pack, int]]:
    """Choose a few of the larger frontal faces across the ages, held out if any are."""
    packs = list(packs)
    has_held_out = any((pack.held_out & pack.frontal).any() for pack in packs)
    rows = [
        (p, int(n)) for p in packs for n in np.flatnonzero(p.frontal & (p.held_out == has_held_out))
    ]
    sizes = [Placement.of(p.meshes[n]).size for p, n in rows]
    median_size = np.median(sizes)
    rows = [row for row, size in zip(rows, sizes, strict=True) if size >= median_size]
    rows.sort(key=lambda row: np.nan_to_num(row[0].ages[row[1], 0], nan=UNLABELLED_AGE))
    return [
        rows[n] for n in np.unique(np.linspace(0.15, 0.95, SHEET_ROWS) * len(rows) // 1).astype(int)
    ]


def _series(
    ageing_model: AgeingModel, pack: Pack, row: int, ages: Sequence[int]
) -> list[np.ndarray]:
    (attributes,) = estimate_faces(ageing_model.estimator, pack.crop(row, ESTIMATOR)[None])
    plans = [plan_without_floor(Change(to=age), attributes) for age in ages]
    return ageing_model.age_series(Picture.of_rgb(pack.image(row)), pack.meshes[row], plans)


def age_series_sheet(ageing_model: AgeingModel, rows: Iterable[tuple[Pack, int]]) -> np.ndarray:
    """Return a uint8 RGB sheet with a row for each face: the original, then each of AGES."""
    tiles = [_series(ageing_model, *row, AGES) for row in rows]
    return sheet_of(tiles, ["Before", *map(str, AGES)])


def fine_tuning_sheet(
    start: AgeingModel, tuned: AgeingModel, rows: Iterable[tuple[Pack, int]]
) -> np.ndarray:
    """Return a sheet like `age_series_sheet`, with the starting weights' work beside the new."""
    tiles = []
    for row in rows:
        (before, *olds), (_, *news) = (_series(m, *row, COMPARED_AGES) for m in (start, tuned))
        tiles.append([before, *chain(*zip(olds, news, strict=True))])
    headings = (f"{age}, {which}" for age in COMPARED_AGES for which in ("start", "new"))
    return sheet_of(tiles, ["Before", *headings])


def sheet_of(rows: Sequence[Sequence[np.ndarray]], headings: Sequence[str]) -> np.ndarray:
    """Join rows of equal uint8 RGB tiles into one picture, with a heading for each column."""
    columns = zip(map(np.vstack, zip(*rows, strict=True)), headings, strict=True)
    return np.hstack([labelled(column, heading) for column, heading in columns])
