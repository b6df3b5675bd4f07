"""Scoring a CAAE on faces that it was not trained on."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from skimage.metrics import structural_similarity

from agetool.ageing.edit import Editor
from agetool.ageing.model import AgeingModel
from agetool.cast.age_floor import plan_without_floor
from agetool.cast.change import Change
from agetool.errors import AgetoolError, with_limits_explained
from agetool.faces.attributes import estimate_faces
from agetool.faces.landmarks import Placement
from agetool.faces.similarity import weighted_cosine
from agetool.files import check_free, staged
from agetool.imaging.geometry import warp
from agetool.imaging.montage import save_png
from agetool.imaging.picture import Picture
from agetool.networks.caae_file import Facts
from agetool.networks.devices import gpu_for
from agetool.networks.runtime import Network
from agetool.networks.specs import AGE_GROUPS, EMBEDDING, ESTIMATOR, PORTRAIT, RACES, SEXES, Framing
from agetool.networks.weight_files import Weights, built_in, chosen_estimator
from agetool.pipeline.caae_loader import load_editor
from agetool.progress import Progress, silent
from agetool.training.data.dataset import UNLISTED, labellers_of, lineage, marks_in
from agetool.training.data.packs import Pack
from agetool.training.data.sources import DataSource
from agetool.training.samples import sheet_of

SCORES = ("age_error", "identity", "ssim", "pixel_cosine")
SHOWN = 8  # faces on the sheet
MIDDLE = (PORTRAIT.pixels - 1) / 2
IN_TILE = Placement(MIDDLE, MIDDLE, PORTRAIT.pixels / PORTRAIT.span, 0)


@dataclass(frozen=True)
class Trial:
    """One face, taken to each age group."""

    race: str
    sex: str
    scores: np.ndarray  # (edited and left alone, age groups, SCORES)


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
    """Return the scores, and write them and a sheet to the folder `output`.

    `raw` scores the faces that the paper's network makes, and not their ratio on the real face.
    """
    if faces < 1:
        raise AgetoolError(f"--faces cannot be {faces}. Choose 1 or more.")
    folder = Path(output) if output else None
    files = [folder / "evaluation.json", folder / "evaluation.png"] if folder else []
    check_free(files, [], overwrite)
    chosen = Weights.of(weights)
    editor, facts = load_editor(path := chosen["caae"], gpu_for(device))
    if raw and isinstance(editor, Editor):
        raise AgetoolError(f"{path} makes no picture of its own. Leave out --raw.")
    own, judging = chosen["estimator"], chosen_estimator(judge or "plain")
    ageing_model = AgeingModel(
        editor, Network("parser", chosen["parser"]), Network("estimator", own)
    )
    critic = _Scorer(Network("estimator", judging), Network("embedding", built_in("embedding")))
    source = DataSource(Path(data), Path(labels) if labels else None, people)
    packs, _ = source.read({}, True, weights, folder, progress)
    if not (rows := _unseen(list(packs), facts, faces)):
        raise AgetoolError(
            f"{data} has no near-frontal face that {path} was not trained on. Give other photos."
        )
    trials, series = [], list[list[np.ndarray]]()
    for pack, row in rows:
        tiles, race, sex = _age_series(ageing_model, pack, row, raw)
        trials.append(Trial(race, sex, critic.scores(tiles)))
        series += [tiles] * (len(series) < SHOWN)
        progress("Scoring", len(trials), len(rows))
    kin = lineage(judging)
    trained_them = kin in labellers_of(facts)
    steers_them = kin == lineage(own) and not raw
    estimated = sum(min(pack.sexes[row], pack.races[row]) < 0 for pack, row in rows)
    report = {
        "weights": str(path),
        "judge": {"file": str(judging), "trained_them": trained_them, "steers_them": steers_them},
        "notes": _notes(judging, trained_them, steers_them, facts, estimated),
        **_summary(trials),
    }
    if files:
        save_png(sheet_of(series, ["Before", *AGE_GROUPS]), files[1])
        with staged(files[0]) as draft:
            draft.write_text(json.dumps(report, indent=2))
    return report


def _lists_its_pictures(facts: Facts) -> bool:
    return UNLISTED not in facts.get("seen", UNLISTED)


def _unseen(packs: Sequence[Pack], facts: Facts, count: int) -> list[tuple[Pack, int]]:
    """Take from each race and sex in turn."""
    seen, kinds = marks_in(facts.get("seen", "")), defaultdict(list)
    for pack in packs:
        # The shipped weights held out the same part of each public set as a folder of it does.
        is_known = _lists_its_pictures(facts) and pack.is_photo_dataset
        fair = pack.held_out | ~pack.of_a_public_set | is_known
        for row in np.flatnonzero(pack.frontal & fair & ~pack.copied).tolist():
            if (mark := pack.mark(row)) not in seen:
                kinds[pack.races[row], pack.sexes[row]].append((mark[::-1], pack, row))
    labelled = [rows for kind, rows in kinds.items() if min(kind) >= 0]
    others = [rows for kind, rows in kinds.items() if min(kind) < 0]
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
    (reading,) = estimate_faces(ageing_model.estimator, pack.crop(row, ESTIMATOR)[None])
    race = pack.races[row] if pack.races[row] >= 0 else reading.race.argmax()
    sex = pack.sexes[row] if pack.sexes[row] >= 0 else reading.sex.argmax()
    ages = list(AGE_GROUPS.values())
    if raw and not isinstance(ageing_model.editor, Editor):
        crop = pack.crop(row, PORTRAIT)
        made = ageing_model.editor.faces(
            np.stack([crop] * len(ages)), ages, np.eye(len(RACES))[[race] * len(ages)]
        )
        return [crop, *made.round().astype(np.uint8)], RACES[race], SEXES[sex]
    plans = [plan_without_floor(Change(to=age), reading) for age in ages]
    tiles = ageing_model.age_series(
        Picture.of_rgb(pack.image(row)), pack.meshes[row], plans, PORTRAIT
    )
    return tiles, RACES[race], SEXES[sex]


@dataclass(frozen=True)
class _Scorer:
    estimator: Network
    embedding: Network

    def scores(self, tiles: Sequence[np.ndarray]) -> np.ndarray:
        def crops(framing: Framing) -> np.ndarray:
            size = (framing.pixels, framing.pixels)
            return np.stack([warp(tile, IN_TILE.crop_to_frame(framing), size) for tile in tiles])

        ages = np.array(
            [reading.age for reading in estimate_faces(self.estimator, crops(ESTIMATOR))]
        )
        (vectors,), wanted = self.embedding(crops(EMBEDDING)), np.array([*AGE_GROUPS.values()])
        pixels = np.stack(tiles).reshape(len(tiles), -1).astype(np.float32)
        edited = (
            np.abs(ages[1:] - wanted),
            weighted_cosine(vectors[0], vectors[1:], 1),
            [structural_similarity(tiles[0], tile, channel_axis=2) for tile in tiles[1:]],
            weighted_cosine(pixels[0], pixels[1:], 1),
        )
        untouched = np.abs(ages[0] - wanted), *np.ones((len(SCORES) - 1, len(wanted)))
        return np.array([edited, untouched]).transpose(0, 2, 1)


def _summary(trials: Sequence[Trial]) -> dict[str, Any]:
    def means(scores: np.ndarray) -> dict[str, Any]:
        edited, untouched = (
            dict(zip(SCORES, side.reshape(-1, len(SCORES)).mean(0).round(3).tolist(), strict=True))
            for side in scores.swapaxes(0, 1)
        )
        return {"faces": len(scores), **edited, "doing_nothing": untouched}

    def of(own: Sequence[Trial]) -> dict[str, Any]:
        scores = np.stack([trial.scores for trial in own])
        ages = {name: means(scores[:, :, n]) for n, name in enumerate(AGE_GROUPS)}
        return {"all": means(scores), "by_age": ages}

    return of(trials) | {
        f"by_{kind}": {
            name: of(own)
            for name in names
            if (own := [t for t in trials if getattr(t, kind) == name])
        }
        for kind, names in (("race", RACES), ("sex", SEXES))
    }


def _notes(judge: Path, trained: bool, steers: bool, facts: Facts, estimated: int) -> list[str]:
    notes = [f"Ages were judged by {judge}, and identity by the built-in embedding."]
    parts = ["labelled the faces that these weights learned from"] * trained
    if parts := parts + ["sets how strongly each edit is laid on"] * steers:
        notes.append(
            f"That estimator, or the one whose features it uses, {' and '.join(parts)}, so the age "
            "error may flatter them. For an independent one, give --judge a file from "
            "`agetool train estimator`."
        )
    if not _lists_its_pictures(facts):
        notes.append(
            "These weights do not list all their training pictures. Of a public set whose names "
            "are known, only the held-out part is scored; any other photo is taken to be unseen."
        )
    return notes + [f"Sex or race is model-labelled for {estimated} faces."] * bool(estimated)
