"""A page of before and after. It loads a hundred files at a time, and needs no server."""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from urllib.parse import quote

import cv2
import numpy as np
from PIL import Image

from agetool.errors import AgetoolError
from agetool.files import staged
from agetool.jobs.archive.manifest import mark_of
from agetool.pipeline.analyse import open_footage
from agetool.pipeline.pools import WorkerPool, heartbeat, results
from agetool.pipeline.summary import FileSummary
from agetool.progress import Progress

PAGE, SIDE = 100, 320  # files, and a thumbnail's pixels
SIGN = '<meta name="generator" content="agetool">'


def check_report(report: Path, overwrite: bool) -> None:
    if report.suffix.lower() not in (".html", ".htm"):
        raise AgetoolError(f"--report cannot be {report}. End it in .html.")
    is_ours = report.is_file() and SIGN.encode() in report.read_bytes()[:400]
    if os.path.lexists(report) and not (is_ours or overwrite):
        raise AgetoolError(f"{report} exists. Choose another name, or pass --overwrite.")


def write_report(
    files: Sequence[FileSummary], report: Path, pool: WorkerPool, progress: Progress
) -> None:
    folder, done = report.with_name(f"{report.stem}-files"), 0
    (folder / "pages").mkdir(parents=True, exist_ok=True)
    lacking = (
        each for each in files if not each.error and not (folder / _thumbnail(each)).exists()
    )
    for group, _ in results(
        pool, draw_thumbnails, iter(lambda: list(islice(lacking, 16)), []), folder
    ):
        done += len(group)
        progress("Report", done, None)
    for page in folder.glob("pages/*.js"):
        page.unlink()
    counts, rows = Counter[str](), dict[str, list[dict]]()
    for each in files:
        row = _row(each, report)
        for name in _filters(each):
            counts[name] += 1
            rows.setdefault(name, []).append(row)
            if counts[name] % PAGE == 0:
                _write_page(folder, name, counts[name], rows.pop(name))
    for name, rest in rows.items():
        _write_page(folder, name, counts[name], rest)
    facts = {"folder": quote(os.fsencode(folder.name)), "counts": counts, "size": PAGE}
    template = Path(__file__).with_name("report.html").read_text("utf-8")
    with staged(report) as draft:
        draft.write_text(template.replace("FACTS", json.dumps(facts)), "utf-8")


def _filters(file: FileSummary) -> Iterator[str]:
    yield from ("all", file.outcome)
    if file.doubts:
        yield "doubtful"
    if file.remarks and not file.error:
        yield "with notes"


def _write_page(folder: Path, name: str, count: int, rows: list[dict]) -> None:
    """A script, since a page opened from a disk may not fetch data."""
    path = folder / "pages" / f"{name.replace(' ', '-')}-{(count - 1) // PAGE + 1}.js"
    path.write_text(f"show({json.dumps(rows)});\n")


def _thumbnail(file: FileSummary) -> str:
    marks = [(path.absolute(), mark_of(path)) for path in (file.input, file.output) if path]
    name = hashlib.sha256(repr(marks).encode()).hexdigest()
    return f".pictures/{name[:2]}/{name[2:20]}.jpg"  # hidden, or a run could take them for inputs


def _link(path: Path, report: Path) -> str:
    try:
        relative = Path(os.path.relpath(path.resolve(), report.parent.resolve()))
    except ValueError:  # on another drive
        return path.resolve().as_uri()
    return quote(os.fsencode(relative.as_posix()))


def _row(file: FileSummary, report: Path) -> dict:
    edits = {
        f"{p.name}: {p.source_age:.0f} to {p.target_age:.0f}": 0 for p in file.people if p.edited
    }
    doubts = {f"{each.name}, {each.reason}": 0 for each in file.doubts}
    return {
        "name": re.sub("[\ud800-\udfff]", "?", str(file.input)),
        "outcome": file.outcome,
        "lines": [*list(edits)[:12], *list(doubts)[:12], *file.remarks],
        "before": _link(file.input, report),
        "after": file.output and _link(file.output, report),
        "picture": None if file.error else _thumbnail(file),
    }


def draw_thumbnails(files: Sequence[FileSummary], folder: Path) -> bool:
    """A file that has since gone or broken is left without one."""
    for file in files:
        with suppress(AgetoolError, OSError):
            heartbeat(file.input.stat().st_size / 1e5)
            paths = (
                [file.input, file.output] if file.frames_edited and file.output else [file.input]
            )
            halves = [_small(path, file) for path in paths]
            halves[-1] = cv2.resize(halves[-1], halves[0].shape[1::-1])  # a clip may change size
            with staged(folder / _thumbnail(file)) as draft:
                Image.fromarray(np.hstack(halves)).save(draft, quality=85)
    return True


def _small(path: Path, file: FileSummary) -> np.ndarray:
    """Show a clip in the middle of its first edited face."""
    footage, face = open_footage(path, None), next((p for p in file.people if p.edited), None)
    frame = (face.first_frame + face.last_frame) // 2 if face else 0
    try:
        picture = footage.frame_at(float(frame / footage.clock.rate)).fields()[0]
    except AgetoolError:  # a variable frame rate
        picture = footage.frame_at(0).fields()[0]
    zoom = max(picture.size) / SIDE
    width, height = (max(round(side / zoom), 1) for side in picture.size)
    return picture.rgb(np.diag([zoom, zoom, 1]), (width, height))
