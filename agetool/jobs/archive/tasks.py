"""What a worker does with a group of files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from agetool.errors import AgetoolError, UnsupportedFileError, explaining_limits
from agetool.files import file_digest
from agetool.jobs.analyse import open_footage
from agetool.jobs.archive.sidecars import with_sidecars
from agetool.jobs.film import age_film
from agetool.jobs.paths import check_input
from agetool.jobs.photo import Sitting
from agetool.jobs.pools import Cluster, alive
from agetool.jobs.production import Brief
from agetool.jobs.request import Target
from agetool.jobs.summary import FileSummary
from agetool.jobs.wardrobe import Wardrobe
from agetool.media.photos.photo import Photo
from agetool.progress import Progress

HELD_PIXELS = 50_000_000  # of photos that wait for a batch to fill
SLOWEST = 2e6, 2e5  # the bytes and the pixels a second below which work counts as hung


@dataclass(frozen=True)
class Job:
    source: Path
    targets: Sequence[Target]
    sidecars: Sequence[str]
    rows: Sequence[tuple[int, dict]]  # each target's number in the plan, and its details there


@dataclass
class Done:
    summaries: Sequence[FileSummary] = ()
    digest: str | None = None
    pixels: int = 0  # of a photo that was too large to be done beside others


def age_group(
    jobs: Sequence[Job], brief: Brief, is_alone: bool, shares_acts: bool, progress: Progress
) -> list[Done]:
    """No file's fault reaches another's."""
    brief.models.load()
    done, held, pixels = [Done() for _ in jobs], list[tuple[Job, Done, Sitting]](), 0
    for job, result in zip(jobs, done, strict=True):
        with _blamed(job, result):
            alive()
            check_input(job.source)
            alive(slack := job.source.stat().st_size / SLOWEST[0])
            footage = open_footage(job.source, brief.colorspace)
            if not isinstance(footage, Photo):
                result.digest = file_digest(job.source)

                def told(stage: str, count: int, total: int | None, slack: float = slack) -> None:
                    alive(slack + 3600 * shares_acts)  # its acts may queue behind other files
                    progress(stage, count, total)

                pool = Cluster(None) if shares_acts else None
                summaries = age_film(footage, job.targets, brief, told, pool, keeps_date=True)
                result.summaries = [with_sidecars(each, job.sidecars) for each in summaries]
            elif footage.pixels > HELD_PIXELS and not is_alone:
                result.pixels = footage.pixels
            else:
                alive(footage.pixels / SLOWEST[1])
                result.digest, pixels = footage.digest, pixels + footage.pixels
                held.append((job, result, Sitting(footage, job.targets, brief)))
        costumes = [costume for *_, sitting in held for costume in sitting.costumes]
        is_full = sum(bool(costume.tracks) for costume in costumes) >= brief.models.batch_size
        if is_full or pixels > HELD_PIXELS or job is jobs[-1]:
            wardrobe = Wardrobe(costumes, brief.models)
            for each, its_result, sitting in held:
                with _blamed(each, its_result):
                    alive(pixels / SLOWEST[1] + len(costumes))
                    its_result.summaries = [
                        with_sidecars(s, each.sidecars) for s in sitting.finish(wardrobe)
                    ]
            held, pixels = [], 0
    return done


@contextmanager
def _blamed(job: Job, result: Done) -> Iterator[None]:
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
