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
from agetool.pipeline.pools import pool_for, run_groups
from agetool.progress import Progress
from agetool.training.data import photo_labels
from agetool.training.data.deduplication import duplicate_groups
from agetool.training.data.packs import DIGEST_BYTES, Pack
from agetool.training.data.photo_faces import SMALLEST_FACE, FaceCrop, PhotoFaces, find_in
from agetool.training.data.photo_labels import Label
from agetool.training.data.statistics import DataStatistics, groups_of

MAX_PHOTOS = 200_000  # their faces are held in memory
CHUNK = 8  # photos in a worker's task
PARALLEL_ABOVE = 100  # photos; fewer are not worth starting workers for
AMBIGUOUS_SIZE = 0.4  # of the largest face's size; a label could mean any face above it
HELD_OUT_SHARE = 0.1
MIN_PEOPLE = 5  # to split by person
SAME_AGE = 2  # years by which the labels of two copies may differ
SUSPECT_AGE_GAP = 18  # years, on average, between labels and estimates; above it, a warning
SAME_SIZE = 20  # pixels to which the sizes of copies are rounded; among equals the first is kept


@dataclass(frozen=True)
class LabelledPhoto:
    """One usable face in a photo, with the photo's label."""

    name: str  # its path within the folder
    digest: bytes  # the file's SHA-256
    label: Label
    face: FaceCrop


@dataclass
class SkippedPhotos:
    """The photos that were left out, and notes for the user, as `DataStatistics` takes them."""

    skipped: dict[str, str] = field(default_factory=dict)  # each file, and why
    duplicates: dict[str, str] = field(default_factory=dict)  # each copy, and the one that is kept
    notes: list[str] = field(default_factory=list)


def read_photo_dataset(
    folder: Path,
    table: Path | None,
    people: bool,
    weights: str | Path | None,
    output: Path | None,
    progress: Progress,
) -> tuple[Pack, DataStatistics]:
    """Return the faces under `folder`, less the run's `output`, as a pack with its statistics.

    `table` is a spreadsheet of labels; without one, any in the folder are read. `people` says that
    each top folder holds one person.
    """
    omitted = SkippedPhotos()
    labels = _read_labels(folder, table, people, output, omitted)
    models = Models(weights, "built-in", "cpu")
    found = _find_faces([folder / name for name in labels], models, progress)
    photos = [
        photo
        for (name, label), faces in zip(labels.items(), found, strict=True)
        for photo in _usable_faces(name, label, faces, omitted)
    ]
    if cached := sum(faces.was_cached for faces in found):
        omitted.notes.append(f"The faces in {cached:,} photos were already in the cache.")
    if not (photos := _without_copies(photos, omitted) if photos else []):
        first = next((f" {name}: {why}" for name, why in omitted.skipped.items()), "")
        raise AgetoolError(f"{folder} has no photo with a usable face. Check the folder.{first}")
    pack = _packed(photos)
    return pack, _statistics(pack, photos, omitted)


def _read_labels(
    folder: Path, table: Path | None, people: bool, output: Path | None, omitted: SkippedPhotos
) -> dict[str, Label]:
    tables = [photo_labels.label_table(table)] if table else []
    for path in [] if table else sorted(folder.glob("[!.]*.[cCtT][sS][vV]")):
        try:
            tables.append(photo_labels.label_table(path))
        except NoHeadingsError as error:
            omitted.notes.append(f"Not used: {error}")
    for path in [] if tables else sorted(folder.glob("*.xls*")):
        omitted.notes.append(f"Not used: {path} is a workbook. Save it as CSV.")
    omitted.notes += [f"Labels are read from {own.path}." for own in tables]
    omitted.notes += [note for own in tables for note in own.notes]
    photos, is_run_output = {}, cache(_is_run_output)
    for found in walk([folder], [output] if output else []):
        name = found.place.as_posix()
        if any(is_run_output(folder / inner) for inner in found.place.parents[:-1]):
            continue
        rows = [row.value for own in tables if (row := own.row_for(found.source))]
        label = photo_labels.by_name(found.place).over(photo_labels.by_folders(found.place, people))
        label = rows[0].over(label) if rows else label
        if found.problem or not is_photo(found.source):
            omitted.skipped[name] = found.problem or "it is not a photo"
        elif len(set(rows)) > 1:
            omitted.skipped[name] = "two tables give it different labels"
        elif label.ages and not label.is_possible:
            ages = " to ".join(f"{age:g}" for age in dict.fromkeys(label.ages))
            omitted.skipped[name] = f"an age of {ages} is impossible"
        else:
            photos[name] = label
        if len(photos) > MAX_PHOTOS:
            raise AgetoolError(f"{folder} has over {MAX_PHOTOS:,} photos. Choose some of them.")
    for own in tables:
        if unused := own.unused():
            where = f"{unused[0].name}, on line {unused[0].line}"
            if len(unused) == len(own.rows):
                raise AgetoolError(
                    f"{own.path} names no photo in {folder}, such as {where}. Check it."
                )
            omitted.notes.append(
                f"Rows of {own.path} that name no photo: {len(unused):,}, such as {where}."
            )
    return photos


def _is_run_output(folder: Path) -> bool:
    """The samples of `train` and `evaluate` are full of faces that must not be learned from."""
    is_run = (folder / "data.json").exists() and any(
        (folder / name).exists() for name in ("samples", "curves.png")
    )
    return is_run or (folder / "evaluation.json").exists()


def _find_faces(paths: Sequence[Path], models: Models, progress: Progress) -> list[PhotoFaces]:
    chunks = [tuple(paths[n : n + CHUNK]) for n in range(0, len(paths), CHUNK)]
    found: dict[Path, PhotoFaces] = {}
    with pool_for("auto" if len(paths) > PARALLEL_ABOVE else None, None) as pool:
        for chunk, faces in run_groups(pool, find_in, chunks, models):
            found.update(
                zip(chunk, faces or [PhotoFaces(problem="reading it crashes")], strict=True)
            )
            progress("Finding faces", len(found), len(paths))
    return [found[path] for path in paths]


def _usable_faces(
    name: str, label: Label, found: PhotoFaces, omitted: SkippedPhotos
) -> Iterator[LabelledPhoto]:
    faces = [face for face in found.faces if face.size > AMBIGUOUS_SIZE * found.faces[0].size]
    if found.problem or not faces:
        omitted.skipped[name] = found.problem or "no face was found"
    elif len(faces) > 1 and label != Label():
        omitted.skipped[name] = f"its label could mean any of {len(faces)} faces; crop it"
    elif faces[0].size < SMALLEST_FACE:
        omitted.skipped[name] = f"the face is under {SMALLEST_FACE} px"
    else:
        yield from (
            LabelledPhoto(name, found.digest, label, f) for f in faces if f.size >= SMALLEST_FACE
        )


def _without_copies(photos: Sequence[LabelledPhoto], omitted: SkippedPhotos) -> list[LabelledPhoto]:
    """Keep the largest of each picture's copies, or none if their labels disagree."""
    groups, kept = defaultdict(list), []
    numbers = duplicate_groups(np.stack([photo.face.fingerprint for photo in photos]))
    for number, photo in zip(numbers, photos, strict=True):
        groups[number].append(photo)
    for group in groups.values():
        best = max(group, key=lambda one: (bool(one.label.ages), round(one.face.size / SAME_SIZE)))
        bands = [one.label.ages for one in group if one.label.ages] or [(0, 0)]
        if max(low for low, _ in bands) - min(high for _, high in bands) > SAME_AGE:
            for one in group:
                other = next(o.name for o in group if o.label.ages != one.label.ages)
                omitted.skipped[one.name] = f"it is the same picture as {other}, with another age"
        else:
            kept.append(best)
            omitted.duplicates |= {one.name: best.name for one in group if one is not best}
    return kept


def _held_out(photos: Sequence[LabelledPhoto]) -> list[bool]:
    """Hold out whole people, chosen by a hash of their names, or else photos by their digests."""
    people = sorted(
        {photo.label.person for photo in photos} - {""},
        key=lambda person: hashlib.sha256(person.encode(errors="replace")).digest(),
    )
    unseen = set(people[: max(round(HELD_OUT_SHARE * len(people)), 2)])
    return [
        photo.label.person in unseen
        if photo.label.person and len(people) >= MIN_PEOPLE
        else photo.digest[0] < round(256 * HELD_OUT_SHARE)
        for photo in photos
    ]


def _packed(photos: Sequence[LabelledPhoto]) -> Pack:
    jpegs, own = (
        [photo.face.jpeg for photo in photos],
        [photo.label for photo in photos],
    )
    arrays = {
        "image_bytes": np.frombuffer(b"".join(jpegs), np.uint8),
        "image_offsets": np.cumsum([0, *map(len, jpegs)]),
        "mask_offsets": np.zeros(len(photos) + 1, int),
        "meshes": np.stack([photo.face.mesh for photo in photos]),
        "ages": np.array([label.ages or (np.nan, np.nan) for label in own], np.float32),
        "sexes": np.array([label.sex for label in own]),
        "races": np.array([label.race for label in own]),
        "people": np.array([label.person for label in own]),
        "held_out": np.array(_held_out(photos)),
        "marks": np.array([list(photo.digest[:DIGEST_BYTES]) for photo in photos], np.uint8),
        "of_a_public_set": np.array(
            [photo_labels.by_name(Path(s.name)) != Label() for s in photos]
        ),
    }
    return Pack("photos", arrays)


def _statistics(
    pack: Pack, photos: Sequence[LabelledPhoto], omitted: SkippedPhotos
) -> DataStatistics:
    attributes = [photo.face.attributes for photo in photos]
    given = {"age": pack.ages.mean(1), "sex": pack.sexes, "race": pack.races}
    read = np.array([(r.age, r.sex.argmax(), r.race.argmax()) for r in attributes]).T
    known = {kind: values >= 0 for kind, values in given.items()}
    ages, sexes, races = (
        np.where(known[kind], given[kind], own) for kind, own in zip(given, read, strict=True)
    )
    if (
        known["age"].any()
        and (gap := np.abs(ages - read[0])[known["age"]].mean()) > SUSPECT_AGE_GAP
    ):
        omitted.notes.append(
            f"The labels are {gap:.0f} years from how old the faces look, on average. "
            "If the folders number people and not ages, pass --people."
        )
    estimated = {kind: int((~has).sum()) for kind, has in known.items()}
    statistics = DataStatistics.of([pack], estimated=estimated, **vars(omitted))
    return replace(
        statistics, ages=ages, groups=groups_of(ages, sexes.astype(int), races.astype(int))
    )
