"""Gathering a folder's photos, labels and faces into a pack, and saying what was left out."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np

from agetool.errors import AgetoolError
from agetool.jobs.archive.walk import walk
from agetool.jobs.spreadsheet import NoHeadingsError
from agetool.pipeline.models import Models
from agetool.pipeline.paths import is_photo
from agetool.pipeline.pools import pool_for, results
from agetool.progress import Progress
from agetool.training.data import photo_labels
from agetool.training.data.deduplication import originals
from agetool.training.data.packs import MARK, Pack
from agetool.training.data.photo_faces import SMALLEST_FACE, FaceCrop, PhotoFaces, find_in
from agetool.training.data.photo_labels import Label
from agetool.training.data.statistics import DataStatistics, groups_of

MOST_PHOTOS = 200_000  # their faces are held in memory
CHUNK, WORTH_WORKERS = 8, 100  # photos
RIVAL = 0.4  # a face of this share of the largest one's size may be the one that a label means
HELD_OUT = 0.1
FEWEST_PEOPLE = 5  # to split by person
SAME_AGE = 2  # years by which the labels of two copies may differ
SUSPECT = 18  # years between labels and looks


@dataclass(frozen=True)
class LabelledPhoto:
    name: str
    digest: bytes
    label: Label
    face: FaceCrop


@dataclass
class SkippedPhotos:
    skipped: dict[str, str] = field(default_factory=dict)
    duplicates: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def read_photo_dataset(
    folder: Path,
    table: Path | None,
    people: bool,
    weights: str | Path | None,
    output: Path | None,
    progress: Progress,
) -> tuple[Pack, DataStatistics]:
    findings = SkippedPhotos()
    photos = _labelled(folder, table, people, output, findings)
    found = _found([folder / name for name in photos], Models(weights, "built-in", "cpu"), progress)
    labelled_photos = [
        labelled
        for (name, label), seen in zip(photos.items(), found, strict=True)
        for labelled in _labelled_photos(name, label, seen, findings)
    ]
    if cached := sum(seen.was_cached for seen in found):
        findings.notes.append(f"The faces in {cached:,} photos were already in the cache.")
    if not (
        labelled_photos := _without_copies(labelled_photos, findings) if labelled_photos else []
    ):
        first = next((f" {name}: {why}" for name, why in findings.skipped.items()), "")
        raise AgetoolError(f"{folder} has no photo with a usable face. Check the folder.{first}")
    pack = _packed(labelled_photos)
    return pack, _statistics(pack, labelled_photos, findings)


def _labelled(
    folder: Path, table: Path | None, people: bool, output: Path | None, findings: SkippedPhotos
) -> dict[str, Label]:
    tables = [photo_labels.label_table(table)] if table else []
    for path in [] if table else sorted(folder.glob("[!.]*.[cCtT][sS][vV]")):
        try:
            tables.append(photo_labels.label_table(path))
        except NoHeadingsError as error:
            findings.notes.append(f"Not used: {error}")
    for path in [] if tables else sorted(folder.glob("*.xls*")):
        findings.notes.append(f"Not used: {path} is a workbook. Save it as CSV.")
    findings.notes += [f"Labels are read from {own.path}." for own in tables]
    findings.notes += [note for own in tables for note in own.notes]
    photos, holds_sheets = {}, cache(_holds_sheets)
    for found in walk([folder], [output] if output else []):
        name = found.place.as_posix()
        if any(holds_sheets(folder / inner) for inner in found.place.parents[:-1]):
            continue
        rows = [row.value for own in tables if (row := own.row_for(found.source))]
        label = photo_labels.by_name(found.place).over(photo_labels.by_folders(found.place, people))
        label = rows[0].over(label) if rows else label
        if found.problem or not is_photo(found.source):
            findings.skipped[name] = found.problem or "it is not a photo"
        elif len(set(rows)) > 1:
            findings.skipped[name] = "two tables give it different labels"
        elif label.ages and not label.is_possible:
            ages = " to ".join(f"{age:g}" for age in dict.fromkeys(label.ages))
            findings.skipped[name] = f"an age of {ages} is impossible"
        else:
            photos[name] = label
        if len(photos) > MOST_PHOTOS:
            raise AgetoolError(f"{folder} has over {MOST_PHOTOS:,} photos. Choose some of them.")
    for own in tables:
        if unused := own.unused():
            where = f"{unused[0].name}, on line {unused[0].line}"
            if len(unused) == len(own.rows):
                raise AgetoolError(
                    f"{own.path} names no photo in {folder}, such as {where}. Check it."
                )
            findings.notes.append(
                f"Rows of {own.path} that name no photo: {len(unused):,}, such as {where}."
            )
    return photos


def _holds_sheets(folder: Path) -> bool:
    """The samples of `train` and `evaluate` are full of faces that must not be learned from."""
    is_run = (folder / "data.json").exists() and any(
        (folder / name).exists() for name in ("samples", "curves.png")
    )
    return is_run or (folder / "evaluation.json").exists()


def _found(paths: Sequence[Path], models: Models, progress: Progress) -> list[PhotoFaces]:
    chunks = [tuple(paths[n : n + CHUNK]) for n in range(0, len(paths), CHUNK)]
    found: dict[Path, PhotoFaces] = {}
    with pool_for("auto" if len(paths) > WORTH_WORKERS else None, None) as pool:
        for chunk, seen in results(pool, find_in, chunks, models):
            found.update(
                zip(chunk, seen or [PhotoFaces(problem="reading it crashes")], strict=True)
            )
            progress("Finding faces", len(found), len(paths))
    return [found[path] for path in paths]


def _labelled_photos(
    name: str, label: Label, found: PhotoFaces, findings: SkippedPhotos
) -> Iterator[LabelledPhoto]:
    faces = [face for face in found.faces if face.size > RIVAL * found.faces[0].size]
    if found.problem or not faces:
        findings.skipped[name] = found.problem or "no face was found"
    elif len(faces) > 1 and label != Label():
        findings.skipped[name] = f"its label could mean any of {len(faces)} faces; crop it"
    elif faces[0].size < SMALLEST_FACE:
        findings.skipped[name] = f"the face is under {SMALLEST_FACE} px"
    else:
        yield from (
            LabelledPhoto(name, found.digest, label, f) for f in faces if f.size >= SMALLEST_FACE
        )


def _without_copies(
    labelled_photos: Sequence[LabelledPhoto], findings: SkippedPhotos
) -> list[LabelledPhoto]:
    """Keep the largest of each picture's copies, or none if their labels disagree."""
    groups, kept = defaultdict(list), []
    numbers = originals(np.stack([labelled.face.fingerprint for labelled in labelled_photos]))
    for number, labelled in zip(numbers, labelled_photos, strict=True):
        groups[number].append(labelled)
    for group in groups.values():
        best = max(group, key=lambda one: (bool(one.label.ages), round(one.face.size / 20)))
        bands = [one.label.ages for one in group if one.label.ages] or [(0, 0)]
        if max(low for low, _ in bands) - min(high for _, high in bands) > SAME_AGE:
            for one in group:
                other = next(o.name for o in group if o.label.ages != one.label.ages)
                findings.skipped[one.name] = f"it is the same picture as {other}, with another age"
        else:
            kept.append(best)
            findings.duplicates |= {one.name: best.name for one in group if one is not best}
    return kept


def _held_out(labelled_photos: Sequence[LabelledPhoto]) -> list[bool]:
    """A photo's side depends on its content. People are shuffled by their names."""
    people = sorted(
        {labelled.label.person for labelled in labelled_photos} - {""},
        key=lambda person: hashlib.sha256(person.encode(errors="replace")).digest(),
    )
    unseen = set(people[: max(round(HELD_OUT * len(people)), 2)])
    return [
        labelled.label.person in unseen
        if labelled.label.person and len(people) >= FEWEST_PEOPLE
        else labelled.digest[0] < round(256 * HELD_OUT)
        for labelled in labelled_photos
    ]


def _packed(labelled_photos: Sequence[LabelledPhoto]) -> Pack:
    jpegs, own = (
        [labelled.face.jpeg for labelled in labelled_photos],
        [labelled.label for labelled in labelled_photos],
    )
    arrays = {
        "image_bytes": np.frombuffer(b"".join(jpegs), np.uint8),
        "image_offsets": np.cumsum([0, *map(len, jpegs)]),
        "mask_offsets": np.zeros(len(labelled_photos) + 1, int),
        "meshes": np.stack([labelled.face.mesh for labelled in labelled_photos]),
        "ages": np.array([label.ages or (np.nan, np.nan) for label in own], np.float32),
        "sexes": np.array([label.sex for label in own]),
        "races": np.array([label.race for label in own]),
        "people": np.array([label.person for label in own]),
        "held_out": np.array(_held_out(labelled_photos)),
        "marks": np.array([list(labelled.digest[:MARK]) for labelled in labelled_photos], np.uint8),
        "of_a_public_set": np.array(
            [photo_labels.by_name(Path(s.name)) != Label() for s in labelled_photos]
        ),
    }
    return Pack("photos", arrays)


def _statistics(
    pack: Pack, labelled_photos: Sequence[LabelledPhoto], findings: SkippedPhotos
) -> DataStatistics:
    readings = [labelled.face.attributes for labelled in labelled_photos]
    given = {"age": pack.ages.mean(1), "sex": pack.sexes, "race": pack.races}
    read = np.array([(r.age, r.sex.argmax(), r.race.argmax()) for r in readings]).T
    known = {kind: values >= 0 for kind, values in given.items()}
    ages, sexes, races = (
        np.where(known[kind], given[kind], own) for kind, own in zip(given, read, strict=True)
    )
    if known["age"].any() and (gap := np.abs(ages - read[0])[known["age"]].mean()) > SUSPECT:
        findings.notes.append(
            f"The labels are {gap:.0f} years from how old the faces look, on average. "
            "If the folders number people and not ages, pass --people."
        )
    estimated = {kind: int((~has).sum()) for kind, has in known.items()}
    statistics = DataStatistics.of([pack], estimated=estimated, **vars(findings))
    return replace(
        statistics, ages=ages, groups=groups_of(ages, sexes.astype(int), races.astype(int))
    )
