"""The HTML report of before and after. It loads a page of files at a time, with no server."""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from urllib.parse import quote

import numpy as np
from PIL import Image

from agetool.errors import AgetoolError
from agetool.faces.landmarks import Placement
from agetool.files import atomic_write
from agetool.imaging.geometry import scaling
from agetool.imaging.montage import BACKDROP
from agetool.jobs.archive.manifest import stat_signature
from agetool.networks.specs import Framing
from agetool.pipeline.analyse import open_footage
from agetool.pipeline.examples import picture_numbered
from agetool.pipeline.pools import WorkerPool, heartbeat, run_groups
from agetool.pipeline.summary import FileSummary, Person
from agetool.progress import Progress

PAGE_SIZE = 100  # files
TILE = 240  # pixels: the side of a face's crop, and the height of the whole picture beside it
FACE_SPAN = 1.9  # face sizes
MAX_FACES = 250  # of one file; more would not fit in a JPEG
THUMBNAILS_PER_TASK = 16
MAX_LINES = 12  # of edits, and of doubts, under one file
SLOWEST_READ = 1e5  # bytes a second, below which a worker counts as hung
GENERATOR_TAG = '<meta name="generator" content="agetool">'


def check_report(report: Path, overwrite: bool) -> None:
    """Raise unless the report may be written. One that agetool wrote may always be replaced."""
    if report.suffix.lower() not in (".html", ".htm"):
        raise AgetoolError(f"--report cannot be {report}. End it in .html.")
    is_ours = report.is_file() and GENERATOR_TAG.encode() in report.read_bytes()[:400]
    if os.path.lexists(report) and not (is_ours or overwrite):
        raise AgetoolError(f"{report} exists. Choose another name, or pass --overwrite.")


def write_report(
    files: Sequence[FileSummary],
    report: Path,
    pool: WorkerPool,
    progress: Progress,
    command: str = "",
) -> None:
    """Write the page, and a folder beside it of thumbnails and rows. Thumbnails are reused."""
    folder, done = report.with_name(f"{report.stem}-files"), 0
    (folder / "pages").mkdir(parents=True, exist_ok=True)
    missing = (
        each for each in files if not each.error and not (folder / _thumbnail_name(each)).exists()
    )
    for group, _ in run_groups(
        pool, draw_thumbnails, iter(lambda: list(islice(missing, THUMBNAILS_PER_TASK)), []), folder
    ):
        done += len(group)
        progress("Report", done, None)
    progress("Report", done, done)
    current = {Path(_thumbnail_name(each)).name for each in files if not each.error}
    outdated = (path for path in folder.glob(".pictures/*/*.jpg") if path.name not in current)
    for path in chain(outdated, folder.glob("pages/*.js")):
        path.unlink()
    counts, rows = Counter[str](), dict[str, list[dict]]()
    for each in files:
        row = _row(each, report)
        for name in _filters(each):
            counts[name] += 1
            rows.setdefault(name, []).append(row)
            if counts[name] % PAGE_SIZE == 0:
                _write_page(folder, name, counts[name], rows.pop(name))
    for name, rest in rows.items():
        _write_page(folder, name, counts[name], rest)
    facts = {"folder": quote(os.fsencode(folder.name)), "counts": counts, "size": PAGE_SIZE}
    facts |= {"tile": TILE, "command": command}
    template = Path(__file__).with_name("report.html").read_text("utf-8")
    with atomic_write(report) as draft:
        draft.write_text(
            template.replace("FACTS", json.dumps(facts).replace("<", r"\u003c")), "utf-8"
        )


def _filters(file: FileSummary) -> Iterator[str]:
    """Yield the names of the report's filters that list this file."""
    yield from ("all", file.outcome)
    if file.doubts:
        yield "doubtful"
    if file.remarks and not file.error:
        yield "with notes"


def _write_page(folder: Path, name: str, count: int, rows: list[dict]) -> None:
    """Write rows as a script, since a page opened from disk may not fetch JSON."""
    path = folder / "pages" / f"{name.replace(' ', '-')}-{(count - 1) // PAGE_SIZE + 1}.js"
    path.write_text(f"show({json.dumps(rows)});\n")


def _thumbnail_name(file: FileSummary) -> str:
    """Return the thumbnail's relative path, which changes when either file does."""
    marks = [(path.absolute(), stat_signature(path)) for path in (file.input, file.output) if path]
    name = hashlib.sha256(
        repr((marks, [(f.first_frame, f.x, f.y) for f in _faces(file)])).encode()
    ).hexdigest()
    return f".pictures/{name[:2]}/{name[2:20]}.jpg"  # hidden, or a run could take them for inputs


def _link(path: Path, report: Path) -> str:
    try:
        relative = Path(os.path.relpath(path.resolve(), report.parent.resolve()))
    except ValueError:  # on another drive
        return path.resolve().as_uri()
    return quote(os.fsencode(relative.as_posix()))


def _faces(file: FileSummary) -> list[Person]:
    """Return every face of a photo, or each person's longest track, with the edited ones first.

    A summary from an older manifest has no places, and so no faces to show.
    """
    faces = sorted(file.people, key=lambda face: face.last_frame - face.first_frame)
    if file.frames > 1:
        faces = list({(face.name, face.edited): face for face in faces}.values())
    return sorted((face for face in faces if face.size), key=lambda f: not f.edited)[:MAX_FACES]


def _caption(face: Person) -> str:
    if face.edited:
        return f"{face.source_age:.0f} to {face.target_age:.0f}"
    return face.note or f"about {face.source_age:.0f}, unedited"


def _row(file: FileSummary, report: Path) -> dict:
    doubts = {f"{each.name}, {each.reason}": 0 for each in file.doubts}
    faces = _faces(file)
    return {
        "name": re.sub("[\ud800-\udfff]", "?", str(file.input)),
        "outcome": file.outcome,
        "faces": [[face.name, _caption(face), face.edited] for face in faces],
        "lines": [*([] if faces else file.age_changes), *list(doubts)[:MAX_LINES], *file.remarks],
        "before": _link(file.input, report),
        "after": file.output and _link(file.output, report),
        "picture": None if file.error else _thumbnail_name(file),
    }


def draw_thumbnails(files: Sequence[FileSummary], folder: Path) -> bool:
    """Write each file's thumbnail, skipping any file that can no longer be read."""
    for file in files:
        with suppress(AgetoolError, OSError):
            heartbeat(file.input.stat().st_size / SLOWEST_READ)
            with atomic_write(folder / _thumbnail_name(file)) as draft:
                Image.fromarray(np.vstack(list(_tile_rows(file)))).save(draft, quality=88)
    return True


def _tile_rows(file: FileSummary) -> Iterator[np.ndarray]:
    """Yield rows of two tiles: the whole result across both, then each face before and after."""
    paths = file.input, file.output if file.frames_edited and file.output else file.input
    footages, faces = {path: open_footage(path, None) for path in paths}, _faces(file)

    picture_of = lru_cache(2)(lambda path, frame: picture_numbered(footages[path], frame))
    frames = [(face.first_frame + face.last_frame) // 2 for face in faces]
    whole = picture_of(paths[1], frames[0] if faces else 0)
    zoom = max(whole.size[0] / (2 * TILE), whole.size[1] / TILE)
    width, height = (max(int(side / zoom), 1) for side in whole.size)
    margins = (0, TILE - height), ((2 * TILE - width) // 2, (2 * TILE - width + 1) // 2), (0, 0)
    yield np.pad(
        whole.rgb(scaling(zoom, zoom), (width, height)), margins, constant_values=BACKDROP[0]
    )
    for face, frame in zip(faces, frames, strict=True):
        to_frame = Placement(face.x, face.y, face.size, 0).crop_to_frame(Framing(TILE, FACE_SPAN))
        yield np.hstack([picture_of(path, frame).rgb(to_frame, (TILE, TILE)) for path in paths])
