"""What a worker does with a group of files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from agetool.errors import AgetoolError, UnsupportedFileError, explaining_limits
from agetool.files import file_digest
from agetool.jobs.archive.sidecars import with_sidecars
from agetool.jobs.photo import PhotoJob
from agetool.jobs.video import age_video
from agetool.media.photos.photo import Photo
from agetool.pipeline.analyse import open_footage
from agetool.pipeline.edit_cache import EditCache
from agetool.pipeline.job_settings import JobSettings
from agetool.pipeline.paths import check_input
from agetool.pipeline.pools import RayPool, heartbeat
from agetool.pipeline.request import Target
from agetool.pipeline.summary import FileSummary
from agetool.progress import Progress

HELD_PIXELS = 50_000_000  # of photos that wait for a batch to fill
SLOWEST = 2e6, 2e5  # the bytes and the pixels a second below which work counts as hung


@dataclass(frozen=True)
class ArchiveItem:
    source: Path
    targets: Sequence[Target]
    sidecars: Sequence[str]
    rows: Sequence[tuple[int, dict]]  # each target's number in the plan, and its details there


@dataclass
class ItemResult:
    summaries: Sequence[FileSummary] = ()
    digest: str | None = None
    pixels: int = 0  # of a photo that was too large to be done beside others


def age_group(
    jobs: Sequence[ArchiveItem],
    job_settings: JobSettings,
    is_alone: bool,
    shares_segments: bool,
    progress: Progress,
) -> list[ItemResult]:
    """No file's fault reaches another's."""
    job_settings.models.load()
    done, held, pixels = (
        [ItemResult() for _ in jobs],
        list[tuple[ArchiveItem, ItemResult, PhotoJob]](),
        0,
    )
    for job, result in zip(jobs, done, strict=True):
        with _blamed(job, result):
            heartbeat()
            check_input(job.source)
            heartbeat(slack := job.source.stat().st_size / SLOWEST[0])
            footage = open_footage(job.source, job_settings.colorspace)
            if not isinstance(footage, Photo):
                result.digest = file_digest(job.source)

                def told(stage: str, count: int, total: int | None, slack: float = slack) -> None:
                    heartbeat(
                        slack + 3600 * shares_segments
                    )  # its acts may queue behind other files
                    progress(stage, count, total)

                pool = RayPool(None) if shares_segments else None
                summaries = age_video(
                    footage, job.targets, job_settings, told, pool, keeps_date=True
                )
                result.summaries = [with_sidecars(each, job.sidecars) for each in summaries]
            elif footage.pixels > HELD_PIXELS and not is_alone:
                result.pixels = footage.pixels
            else:
                heartbeat(footage.pixels / SLOWEST[1])
                result.digest, pixels = footage.digest, pixels + footage.pixels
                held.append((job, result, PhotoJob(footage, job.targets, job_settings)))
        person_plans = [
            person_plan for *_, photo_job in held for person_plan in photo_job.person_plans
        ]
        is_full = (
            sum(bool(person_plan.tracks) for person_plan in person_plans)
            >= job_settings.models.batch_size
        )
        if is_full or pixels > HELD_PIXELS or job is jobs[-1]:
            edit_cache = EditCache(person_plans, job_settings.models)
            for each, its_result, photo_job in held:
                with _blamed(each, its_result):
                    heartbeat(pixels / SLOWEST[1] + len(person_plans))
                    its_result.summaries = [
                        with_sidecars(s, each.sidecars) for s in photo_job.finish(edit_cache)
                    ]
            held, pixels = [], 0
    return done


@contextmanager
def _blamed(job: ArchiveItem, result: ItemResult) -> Iterator[None]:
    try:
        with explaining_limits(job.source):
            yield
    except Exception as error:  # whatever it is, the other files carry on
        problem = str(error)
        if not isinstance(error, AgetoolError):
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            problem = f"{job.source} could not be done ({cause}). Save it again in a usual form."
        failure = FileSummary.failure(job.source, problem, isinstance(error, UnsupportedFileError))
        result.summaries = [failure] * len(job.targets)
