"""What a worker does with a group of files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from agetool.errors import AgetoolError, UnsupportedFileError, explaining_limits
from agetool.files import atomic_write, file_digest
from agetool.jobs.archive.sidecars import with_sidecars
from agetool.jobs.photo import PhotoJob
from agetool.jobs.video import age_video
from agetool.media.photos.photo import Photo
from agetool.pipeline.analyse import open_footage
from agetool.pipeline.edit_cache import EditCache
from agetool.pipeline.job_settings import JobSettings
from agetool.pipeline.paths import check_input, is_photo
from agetool.pipeline.pools import RayPool, heartbeat
from agetool.pipeline.request import Target
from agetool.pipeline.summary import FileSummary, Person
from agetool.pipeline.unchanged import copy_or_link
from agetool.progress import Progress

MAX_BATCH_PIXELS = 50_000_000  # the most that photos may total while they wait for a batch to fill
SLOWEST_BYTES, SLOWEST_PIXELS = 2e6, 2e5  # rates a second, below which a worker counts as hung
QUEUE_SECONDS = 3600  # how long a video's segments may wait on a cluster behind other files


@dataclass(frozen=True)
class ArchiveItem:
    """One input file, with every output that is to be made from it."""

    source: Path
    targets: Sequence[Target]
    sidecars: Sequence[str]
    rows: Sequence[tuple[int, dict]]  # each target's number in the plan, and its details there


@dataclass
class ItemResult:
    """What a worker returns for an `ArchiveItem`: a summary for each target."""

    summaries: Sequence[FileSummary] = ()
    digest: str | None = None  # of the source's content
    pixels: int = 0  # set only for a photo that was deferred, as too large to run beside others


def age_group(
    items: Sequence[ArchiveItem],
    job_settings: JobSettings,
    is_alone: bool,
    shares_segments: bool,
    progress: Progress,
) -> list[ItemResult]:
    """Age each item, batching the edits of photos. One file's error does not stop the others.

    Unless `is_alone`, a very large photo is deferred. With `shares_segments`, a video's segments
    are rendered across the Ray cluster.
    """
    job_settings.models.load()
    done = [ItemResult() for _ in items]
    held, pixels = list[tuple[ArchiveItem, ItemResult, PhotoJob]](), 0
    for item, result in zip(items, done, strict=True):
        with _catching_failure(item, result):
            heartbeat()
            check_input(item.source)
            heartbeat(slack := item.source.stat().st_size / SLOWEST_BYTES)
            footage = (
                None if _needs_no_edit(item) else open_footage(item.source, job_settings.colorspace)
            )
            if not footage:
                result.digest = file_digest(item.source)
                summary = _copied(item.source, item.targets[0], job_settings.request.unchanged)
                result.summaries = [with_sidecars(summary, item.sidecars)]
            elif not isinstance(footage, Photo):
                result.digest = file_digest(item.source)

                def report_progress(
                    stage: str, count: int, total: int | None, slack: float = slack
                ) -> None:
                    heartbeat(slack + QUEUE_SECONDS * shares_segments)
                    progress(stage, count, total)

                pool = RayPool(None) if shares_segments else None
                summaries = age_video(
                    footage, item.targets, job_settings, report_progress, pool, keeps_date=True
                )
                result.summaries = [with_sidecars(s, item.sidecars) for s in summaries]
            elif footage.pixels > MAX_BATCH_PIXELS and not is_alone:
                result.pixels = footage.pixels
            else:
                heartbeat(footage.pixels / SLOWEST_PIXELS)
                result.digest, pixels = footage.digest, pixels + footage.pixels
                held.append((item, result, PhotoJob(footage, item.targets, job_settings)))
        person_plans = [
            person_plan for *_, photo_job in held for person_plan in photo_job.person_plans
        ]
        is_full = (
            sum(bool(person_plan.tracks) for person_plan in person_plans)
            >= job_settings.models.batch_size
        )
        if is_full or pixels > MAX_BATCH_PIXELS or item is items[-1]:
            edit_cache = EditCache(person_plans, job_settings.models)
            for held_item, held_result, photo_job in held:
                with _catching_failure(held_item, held_result):
                    heartbeat(pixels / SLOWEST_PIXELS + len(person_plans))
                    held_result.summaries = [
                        with_sidecars(s, held_item.sidecars) for s in photo_job.finish(edit_cache)
                    ]
            held, pixels = [], 0
    return done


def _needs_no_edit(item: ArchiveItem) -> bool:
    """Say whether a cast sheet asks nothing of a photo, which then need not be decoded."""
    faces = item.targets[0].faces
    return (
        is_photo(item.source) and faces is not None and not any(f.change or f.frame for f in faces)
    )


def _copied(source: Path, target: Target, mode: str) -> FileSummary:
    notes, output = [], None if mode == "skip" else target.output
    if output:
        with atomic_write(output) as draft:
            notes = copy_or_link(source, draft, mode)
    people = [
        Person(
            0,
            0,
            round(face.age, 1),
            round(face.age, 1),
            edited=False,
            floored=False,
            name=face.name,
            track=face.id.rpartition("-")[2],
            note=face.note and f"left alone: {face.note}",
            face=face.id,
            x=face.place.x,
            y=face.place.y,
            size=face.place.size,
        )
        for face in target.faces or ()
    ]
    return FileSummary(
        source, output, people, 1, 0, notes, outcome="left alone" if people else "no face"
    )


def problem_with(source: Path, error: Exception) -> str:
    if isinstance(error, AgetoolError):
        return str(error)
    cause = " ".join(f"{type(error).__name__}: {error}".split())
    return f"{source} could not be done ({cause}). Save it again in a usual form."


@contextmanager
def _catching_failure(item: ArchiveItem, result: ItemResult) -> Iterator[None]:
    """Store any exception as the item's failure, and do not raise it."""
    try:
        with explaining_limits(item.source):
            yield
    except Exception as error:  # whatever it is, the other files carry on
        problem = problem_with(item.source, error)
        failure = FileSummary.failure(item.source, problem, isinstance(error, UnsupportedFileError))
        result.summaries = [failure] * len(item.targets)
