"""Running an archive: plan, share out what is left, and record each outcome as it comes."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from agetool.cast.change import Change
from agetool.errors import AgetoolError, UnsupportedFileError
from agetool.files import locked, unwritable
from agetool.jobs.archive.manifest import (
    FOLDER,
    Entry,
    Manifest,
    as_json,
    damaged,
    mark_of,
    write_listing,
)
from agetool.jobs.archive.plan import ArchiveRequest, Planner
from agetool.jobs.archive.report import write_report
from agetool.jobs.archive.tasks import ArchiveItem, ItemResult, age_group
from agetool.media.photos import photo
from agetool.pipeline.job_settings import JobSettings
from agetool.pipeline.paths import check_input, is_photo
from agetool.pipeline.pools import (
    WORKER_BYTES,
    InlinePool,
    RayPool,
    WorkerPool,
    free_memory,
    pool_for,
    results,
)
from agetool.pipeline.request import Target
from agetool.pipeline.summary import FileSummaries, FileSummary
from agetool.progress import Progress, silent

LARGEST_GROUP = 16
GPU_WORKERS = 2  # each takes most of a gigabyte there, and some cards have few encoders
BYTES_A_PIXEL = 30  # at the worst: 16 bits, with alpha


def age_archive(
    archive: ArchiveRequest,
    job_settings: JobSettings,
    jobs: int | str | None,
    ray: str | None,
    progress: Progress,
) -> tuple[Sequence[FileSummary], list[str]]:
    """Return each file's summary, and the notes on the whole run."""
    archive.check()
    folder = archive.output / FOLDER
    try:
        with ExitStack() as stack:
            if not archive.dry_run:
                stack.enter_context(locked(folder / "lock", archive.output))
            manifest = stack.enter_context(closing(Manifest(archive.output, archive.dry_run)))
            notes = Planner(archive, job_settings, manifest).plan()
            if archive.dry_run:
                for number, source, task in manifest.waiting():
                    manifest.settle(
                        number,
                        as_json(
                            _foreseen(
                                source, archive.output / task["place"], Change(**task["change"])
                            )
                        ),
                    )
                return FileSummaries(manifest.summaries()), notes
            jobs = GPU_WORKERS if jobs == "auto" and job_settings.models.gpu else jobs
            pool = stack.enter_context(pool_for(jobs, ray))
            _Run(archive, job_settings, manifest, pool, progress).finish()
            files = FileSummaries(manifest.summaries())
            write_listing(iter(files), archive.output)
            if archive.report:
                try:
                    write_report(files, archive.report, pool, progress)
                except OSError as error:
                    raise unwritable(archive.report, error) from error
            return files, notes
    except (OSError, sqlite3.OperationalError) as error:
        raise unwritable(archive.output, error) from error
    except sqlite3.DatabaseError as error:
        raise damaged(archive.output) from error


def _foreseen(source: Path, output: Path, change: Change) -> FileSummary:
    try:
        check_input(source)
    except AgetoolError as error:
        return FileSummary.failure(source, str(error), isinstance(error, UnsupportedFileError))
    return FileSummary(source, output, outcome="to do", asked=change.in_words)


class _Run:
    def __init__(
        self,
        archive: ArchiveRequest,
        job_settings: JobSettings,
        manifest: Manifest,
        pool: WorkerPool,
        progress: Progress,
    ) -> None:
        self._output, self._job_settings, self._manifest = archive.output, job_settings, manifest
        self._pool, self._progress = pool, progress
        self._total, self._done = manifest.count(waiting=True), 0
        # A film keeps its worker while it waits for its acts, so many films would leave them none.
        films = {path for _, path, _ in manifest.waiting() if not is_photo(path)}
        self._shares_segments = isinstance(pool, RayPool) and len(films) <= pool.slots // 2

    def finish(self) -> None:
        """Very large photos come last, and as few at a time as memory allows."""
        large = self._share_out(self._groups(), is_alone=False)
        if large:
            each = max(pixels for _, pixels in large) * BYTES_A_PIXEL + WORKER_BYTES
            self._share_out(([job] for job, _ in large), True, max(int(free_memory() / each), 1))

    def _share_out(
        self, groups: Iterator[list[ArchiveItem]], is_alone: bool, most: int | None = None
    ) -> list[tuple[ArchiveItem, int]]:
        inner = self._progress if isinstance(self._pool, InlinePool) else silent
        shared, large = (self._job_settings, is_alone, self._shares_segments, inner), []
        for group, done in results(self._pool, age_group, groups, *shared, most=most):
            for job, result in zip(group, done or [_lost(group[0])], strict=True):
                if result.pixels:
                    large.append((job, result.pixels))
                else:
                    self._store(job, result)
            self._manifest.commit(now=False)
        return large

    def _groups(self) -> Iterator[list[ArchiveItem]]:
        """They do not depend on the number of workers, so neither do the CAAE's batches."""
        size, group = min(self._total // 16 + 1, LARGEST_GROUP), list[ArchiveItem]()
        for source, rows in groupby(self._manifest.waiting(), key=lambda row: row[1]):
            tasks = [(number, task) for number, _, task in rows]
            outputs = [self._output / task["place"] for _, task in tasks]
            targets = [
                Target(output, Change(**task["change"]), output.with_name(source.name))
                for output, (_, task) in zip(outputs, tasks, strict=True)
            ]
            job = ArchiveItem(source, targets, tasks[0][1]["sidecars"], tasks)
            if source.suffix.lower() not in photo.FORMATS:
                yield self._begun([job])
            elif len(group := [*group, job]) == size:
                yield self._begun(group)
                group = []
        if group:
            yield self._begun(group)

    def _begun(self, group: list[ArchiveItem]) -> list[ArchiveItem]:
        """Claim the outputs first, so that the next run knows them if this one is killed."""
        for job in group:
            for _, task in job.rows:
                self._manifest.store(os.fsencode(task["place"]), _entry(job, task))
        self._manifest.commit()
        self._progress("Files", self._done, self._total)
        return group

    def _store(self, job: ArchiveItem, result: ItemResult) -> None:
        for (number, task), target, summary in zip(
            job.rows, job.targets, result.summaries, strict=True
        ):
            text = as_json(summary)
            self._manifest.settle(number, text)
            old = [target.output.with_name(name) for name in task["old"]]
            for path in (path for path in old if path != summary.output and not summary.error):
                path.unlink(missing_ok=True)  # it would pass for this run's result
            standing = summary.output or next(iter(old), None)
            mark = mark_of(standing) if standing else None
            entry = replace(_entry(job, task), digest=result.digest, output_mark=mark, summary=text)
            self._manifest.store(os.fsencode(task["place"]), entry)
            self._done += 1
        self._progress("Files", self._done, self._total)


def _entry(job: ArchiveItem, task: dict) -> Entry:
    mark, settings, weights, sidecars = task["entry"]
    return Entry(
        os.fsencode(job.source.absolute()), mark, None, settings, None, None, weights, sidecars
    )


def _lost(job: ArchiveItem) -> ItemResult:
    problem = (
        f"{job.source} crashed or hung its worker twice. Check that it opens, and save it again."
    )
    return ItemResult([FileSummary.failure(job.source, problem)] * len(job.targets))
