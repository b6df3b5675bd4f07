"""Scoring a CAAE on faces that it was not trained on."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from agetool.ageing.model import AgeingModel
from agetool.ageing.paper_edit import PaperEditor
from agetool.cast.age_floor import plan_without_floor
from agetool.cast.change import Change
from agetool.errors import AgetoolError, with_limits_explained
from agetool.faces.attributes import estimate_faces
from agetool.faces.landmarks import Placement
from agetool.faces.similarity import weighted_cosine
from agetool.files import atomic_write, check_outputs
from agetool.imaging.geometry import warp
from agetool.imaging.picture import Picture
from agetool.media.photos.writer import save_png
from agetool.networks.caae_file import Facts
from agetool.networks.devices import gpu_for
from agetool.networks.runtime import Network
from agetool.networks.specs import AGE_GROUPS, EMBEDDING, ESTIMATOR, PORTRAIT, RACES, SEXES, Framing
from agetool.networks.weight_files import Weights, built_in, chosen_estimator
from agetool.pipeline.caae_loader import load_editor
from agetool.progress import Progress, silent
from agetool.training.data.dataset import UNLISTED, digests_in, labellers_of, lineage
from agetool.training.data.packs import Pack
from agetool.training.data.sources import DataSource
from agetool.training.sample_sheets import sheet_of
from agetool.training.ssim import ssim

SCORES = ("age_error", "identity", "ssim", "pixel_cosine")
SHEET_ROWS = 8  # faces on the sheet
MIDDLE = (PORTRAIT.pixels - 1) / 2
IN_TILE = Placement(MIDDLE, MIDDLE, PORTRAIT.pixels / PORTRAIT.span, 0)  # a tile's face


@dataclass(frozen=True)
class FaceScores:
    """The scores of one face, aged to each age group."""

    race: str
    sex: str
    scores: np.ndarray  # (2, age groups, SCORES): for the edited face, then for the unedited


@with_limits_explained
def evaluate(
    data: str | Path,
    output: str | Path | None = None,
    *,
    weights: str | Path | None = None,
    judge: str | Path | None = None,
    faces: int = 80,
    raw: bool = False,
    labels: str | Path | None = None,
    people: bool = False,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Return the scores, and write them and a sheet of samples to the folder `output`.

    `judge` is the estimator that reads the edited faces' ages. `raw` scores the pictures that the
    paper's network generates, instead of the real face with their change applied.
    """
    if faces < 1:
        raise AgetoolError(f"--faces cannot be {faces}. Choose 1 or more.")
    folder = Path(output) if output else None
    files = [folder / "evaluation.json", folder / "evaluation.png"] if folder else []
    check_outputs(files, [], overwrite)
    chosen = Weights.of(weights)
    editor, facts = load_editor(path := chosen["caae"], gpu_for(device))
    if raw and not isinstance(editor, PaperEditor):
        raise AgetoolError(f"{path} makes no picture of its own. Leave out --raw.")
    judge_file = chosen_estimator(judge or "plain")
    parser, estimator, hair = (Network(m, chosen[m]) for m in ("parser", "estimator", "hair"))
    ageing_model = AgeingModel(editor, parser, estimator, hair)
    scorer = _Scorer(Network("estimator", judge_file), Network("embedding", built_in("embedding")))
    source = DataSource(Path(data), Path(labels) if labels else None, people)
    packs, _ = source.read({}, True, weights, folder, progress)
    if not (rows := _unseen_faces(list(packs), facts, faces)):
        raise AgetoolError(
            f"{data} has no near-frontal face that {path} was not trained on. Give other photos."
        )
    results, series = [], list[list[np.ndarray]]()
    for pack, row in rows:
        tiles, race, sex = _age_series(ageing_model, pack, row, raw)
        results.append(FaceScores(race, sex, scorer.scores(tiles)))
        series += [tiles] * (len(series) < SHEET_ROWS)
        progress("Scoring", len(results), len(rows))
    trained_them = lineage(judge_file) in labellers_of(facts)
    estimated = sum(min(pack.sexes[row], pack.races[row]) < 0 for pack, row in rows)
    report = {
        "weights": str(path),
        "judge": {
            "file": str(judge_file),
            "trained_them": trained_them,
            "steers_them": False,  # a documented key; no estimator scales an edit
        },
        "notes": _notes(judge_file, trained_them, facts, estimated),
        **_summary(results),
    }
    if files:
        save_png(sheet_of(series, ["Before", *AGE_GROUPS]), files[1])
        with atomic_write(files[0]) as draft:
            draft.write_text(json.dumps(report, indent=2))
    return report


def _lists_its_pictures(facts: Facts) -> bool:
    return UNLISTED not in facts.get("seen", UNLISTED)


def _unseen_faces(packs: Sequence[Pack], facts: Facts, count: int) -> list[tuple[Pack, int]]:
    """Return up to `count` faces that were not trained on, from each race and sex in turn."""
    seen, groups_by_label = digests_in(facts.get("seen", "")), defaultdict(list)
    for pack in packs:
        # The shipped weights held out the same part of each public set as a folder of it does.
        is_known = _lists_its_pictures(facts) and pack.is_photo_dataset
        may_be_scored = pack.held_out | ~pack.of_a_public_set | is_known
        for row in np.flatnonzero(
            pack.frontal & may_be_scored & ~pack.duplicates_training
        ).tolist():
            if (digest := pack.short_digest(row)) not in seen:
                groups_by_label[pack.races[row], pack.sexes[row]].append((digest[::-1], pack, row))
    labelled = [rows for kind, rows in groups_by_label.items() if min(kind) >= 0]
    others = [rows for kind, rows in groups_by_label.items() if min(kind) < 0]
    turns = (
        turn
        for groups in (labelled, others)
        for turn in zip_longest(*(sorted(rows, key=lambda row: row[0]) for rows in groups))
    )
    return [row[1:] for turn in turns for row in turn if row][:count]


def _age_series(
    ageing_model: AgeingModel, pack: Pack, row: int, raw: bool
) -> tuple[list[np.ndarray], str, str]:
    """Return the face before and in each age group, and its race and sex."""
    (attributes,) = estimate_faces(ageing_model.estimator, pack.crop(row, ESTIMATOR)[None])
    race = pack.races[row] if pack.races[row] >= 0 else attributes.race.argmax()
    sex = pack.sexes[row] if pack.sexes[row] >= 0 else attributes.sex.argmax()
    ages = list(AGE_GROUPS.values())
    if raw and isinstance(ageing_model.editor, PaperEditor):
        crop = pack.crop(row, PORTRAIT)
        made = ageing_model.editor.faces(
            np.stack([crop] * len(ages)), ages, np.eye(len(RACES))[[race] * len(ages)]
        )
        return [crop, *made.round().astype(np.uint8)], RACES[race], SEXES[sex]
    plans = [plan_without_floor(Change(to=age), attributes) for age in ages]
    tiles = ageing_model.age_series(
        Picture.of_rgb(pack.image(row)), pack.meshes[row], plans, PORTRAIT
    )
    return tiles, RACES[race], SEXES[sex]


@dataclass(frozen=True)
class _Scorer:
    """The networks that read an edited face's age and identity."""

    estimator: Network
    embedding: Network

    def scores(self, tiles: Sequence[np.ndarray]) -> np.ndarray:
        """Return `FaceScores.scores` for the uint8 RGB tiles of `_age_series`."""

        def crops(framing: Framing) -> np.ndarray:
            size = (framing.pixels, framing.pixels)
            return np.stack([warp(tile, IN_TILE.crop_to_frame(framing), size) for tile in tiles])

        ages = np.array(
            [attributes.age for attributes in estimate_faces(self.estimator, crops(ESTIMATOR))]
        )
        (vectors,), wanted = self.embedding(crops(EMBEDDING)), np.array([*AGE_GROUPS.values()])
        pixels = np.stack(tiles).reshape(len(tiles), -1).astype(np.float32)
        edited = (
            np.abs(ages[1:] - wanted),
            weighted_cosine(vectors[0], vectors[1:], 1),
            [ssim(tiles[0], tile) for tile in tiles[1:]],
            weighted_cosine(pixels[0], pixels[1:], 1),
        )
        untouched = np.abs(ages[0] - wanted), *np.ones((len(SCORES) - 1, len(wanted)))
        return np.array([edited, untouched]).transpose(0, 2, 1)


def _summary(results: Sequence[FaceScores]) -> dict[str, Any]:
    def means(scores: np.ndarray) -> dict[str, Any]:
        edited, untouched = (
            dict(zip(SCORES, side.reshape(-1, len(SCORES)).mean(0).round(3).tolist(), strict=True))
            for side in scores.swapaxes(0, 1)
        )
        return {"faces": len(scores), **edited, "doing_nothing": untouched}

    def of(own: Sequence[FaceScores]) -> dict[str, Any]:
        scores = np.stack([result.scores for result in own])
        ages = {name: means(scores[:, :, n]) for n, name in enumerate(AGE_GROUPS)}
        return {"all": means(scores), "by_age": ages}

    return of(results) | {
        f"by_{kind}": {
            name: of(own)
            for name in names
            if (own := [t for t in results if getattr(t, kind) == name])
        }
        for kind, names in (("race", RACES), ("sex", SEXES))
    }


def _notes(judge: Path, trained: bool, facts: Facts, estimated: int) -> list[str]:
    notes = [f"Ages were judged by {judge}, and identity by the built-in embedding."]
    if trained:
        notes.append(
            "That estimator, or the one whose features it uses, labelled the faces that these "
            "weights learned from, so the age error may flatter them. For an independent one, give "
            "--judge a file from `agetool train estimator`."
        )
    if not _lists_its_pictures(facts):
        notes.append(
            "These weights do not list all their training pictures. Of a public set whose names "
            "are known, only the held-out part is scored; any other photo is taken to be unseen."
        )
    return notes + [f"Sex or race is model-labelled for {estimated} faces."] * bool(estimated)
