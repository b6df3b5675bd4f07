"""Running an archive: plan, distribute the remaining work, and store each outcome."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from agetool.cast.archive_sheet import CastFace
from agetool.cast.change import Change
from agetool.errors import AgetoolError, UnsupportedFileError
from agetool.files import locked, unwritable
from agetool.jobs.archive.casting import with_cast
from agetool.jobs.archive.manifest import (
    MANIFEST_FOLDER,
    Entry,
    Manifest,
    as_json,
    damaged_manifest,
    stat_signature,
)
from agetool.jobs.archive.plan import ArchiveRequest, Planner
from agetool.jobs.archive.report import write_report
from agetool.jobs.archive.results_csv import write_results_csv
from agetool.jobs.archive.tasks import ArchiveItem, ItemResult, age_group
from agetool.jobs.command_line import archive_command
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
    run_groups,
)
from agetool.pipeline.request import Target
from agetool.pipeline.summary import FileSummaries, FileSummary
from agetool.progress import Progress, silent

LARGEST_GROUP = 16  # photos in one task
TARGET_GROUPS = 16  # a small archive is split into about this many tasks, for workers to share
BYTES_PER_PIXEL = 30  # memory for a photo in the worst case: 16 bits, with alpha


def age_archive(
    archive: ArchiveRequest,
    job_settings: JobSettings,
    jobs: int | str | None,
    ray: str | None,
    progress: Progress,
) -> tuple[Sequence[FileSummary], list[str]]:
    """Return each file's summary, and the notes on the whole run."""
    archive.check()
    folder = archive.output / MANIFEST_FOLDER
    try:
        with ExitStack() as stack:
            if not archive.dry_run:
                stack.enter_context(locked(folder / "lock", archive.output))
            manifest = stack.enter_context(closing(Manifest(archive.output, archive.dry_run)))
            notes = Planner(archive, job_settings, manifest).plan()
            if archive.dry_run:
                for number, source, task in manifest.waiting():
                    summary = _dry_run_summary(source, archive.output / task["place"], task)
                    manifest.set_summary(number, as_json(summary))
                return FileSummaries(manifest.summaries()), notes
            pool = stack.enter_context(pool_for(jobs, ray, bool(job_settings.models.gpu)))
            _Run(archive, job_settings, manifest, pool, progress).finish()
            files = FileSummaries(manifest.summaries())
            write_results_csv(iter(files), archive.output)
            if archive.report:
                try:
                    table = archive.table.path if archive.table else None
                    job = (
                        archive.inputs,
                        archive.output,
                        archive.changes,
                        job_settings.request,
                        table,
                    )
                    write_report(files, archive.report, pool, progress, archive_command(*job))
                except OSError as error:
                    raise unwritable(archive.report, error) from error
            return files, notes
    except (OSError, sqlite3.OperationalError) as error:
        raise unwritable(archive.output, error) from error
    except sqlite3.DatabaseError as error:
        raise damaged_manifest(archive.output) from error


def _dry_run_summary(source: Path, output: Path, task: dict) -> FileSummary:
    try:
        check_input(source)
    except AgetoolError as error:
        return FileSummary.failure(source, str(error), isinstance(error, UnsupportedFileError))
    asked = Change(**task["change"]).in_words
    if (faces := _faces(task)) is not None:
        asked = ", ".join(f"{f.name} {f.change.in_words}" for f in faces if f.change) or "no edit"
    return FileSummary(source, output, outcome="to do", asked=asked)


class _Run:
    """Runs a manifest's pending tasks on a pool, and stores their outcomes."""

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
        # A video holds a worker while it waits for its segments, so segments are distributed only
        # if the videos leave at least half of the workers free.
        videos = {path for _, path, _ in manifest.waiting() if not is_photo(path)}
        self._shares_segments = isinstance(pool, RayPool) and len(videos) <= pool.slots // 2

    def finish(self) -> None:
        """Run every task. Very large photos come last, as many at a time as memory allows."""
        large = self._run_groups(self._groups(), is_alone=False)
        if large:
            each = max(pixels for _, pixels in large) * BYTES_PER_PIXEL + WORKER_BYTES
            self._run_groups(([item] for item, _ in large), True, max(int(free_memory() / each), 1))

    def _run_groups(
        self, groups: Iterator[list[ArchiveItem]], is_alone: bool, most: int | None = None
    ) -> list[tuple[ArchiveItem, int]]:
        """Run the groups, and return the photos deferred as too large, with their pixel counts."""
        item_progress = self._progress if isinstance(self._pool, InlinePool) else silent
        shared, large = (self._job_settings, is_alone, self._shares_segments, item_progress), []
        for group, done in run_groups(self._pool, age_group, groups, *shared, most=most):
            for item, result in zip(group, done or [_crash_result(group[0])], strict=True):
                if result.pixels:
                    large.append((item, result.pixels))
                else:
                    self._store(item, result)
            self._manifest.commit(now=False)
        return large

    def _groups(self) -> Iterator[list[ArchiveItem]]:
        """Yield each video alone, and photos in groups.

        The groups do not depend on the number of workers, so neither do the CAAE's batches.
        """
        size, group = min(self._total // TARGET_GROUPS + 1, LARGEST_GROUP), list[ArchiveItem]()
        for source, rows in groupby(self._manifest.waiting(), key=lambda row: row[1]):
            tasks = [(number, task) for number, _, task in rows]
            outputs = [self._output / task["place"] for _, task in tasks]
            targets = [
                Target(
                    output, Change(**task["change"]), output.with_name(source.name), _faces(task)
                )
                for output, (_, task) in zip(outputs, tasks, strict=True)
            ]
            item = ArchiveItem(source, targets, tasks[0][1]["sidecars"], tasks)
            if source.suffix.lower() not in photo.FORMATS:
                yield self._mark_started([item])
            elif len(group := [*group, item]) == size:
                yield self._mark_started(group)
                group = []
        if group:
            yield self._mark_started(group)

    def _mark_started(self, group: list[ArchiveItem]) -> list[ArchiveItem]:
        """Store the outputs as started, so that the next run knows them if this one is killed."""
        for item in group:
            for _, task in item.rows:
                self._manifest.store(os.fsencode(task["place"]), _entry(item, task))
        self._manifest.commit()
        self._progress("Files", self._done, self._total)
        return group

    def _store(self, item: ArchiveItem, result: ItemResult) -> None:
        for (number, task), target, summary in zip(
            item.rows, item.targets, result.summaries, strict=True
        ):
            if target.faces is not None:
                summary = with_cast(summary, target.faces)
            text = as_json(summary)
            self._manifest.set_summary(number, text)
            old = [target.output.with_name(name) for name in task["old"]]
            for path in (path for path in old if path != summary.output and not summary.error):
                path.unlink(missing_ok=True)  # it could be mistaken for this run's result
            existing = summary.output or next(iter(old), None)
            signature = stat_signature(existing) if existing else None
            entry = replace(
                _entry(item, task), digest=result.digest, output_mark=signature, summary=text
            )
            self._manifest.store(os.fsencode(task["place"]), entry)
            self._done += 1
        self._progress("Files", self._done, self._total)


def _faces(task: dict) -> list[CastFace] | None:
    return None if task["faces"] is None else list(map(CastFace.parsed, task["faces"]))


def _entry(item: ArchiveItem, task: dict) -> Entry:
    signature, settings, weights, sidecars = task["entry"]
    return Entry(
        os.fsencode(item.source.absolute()),
        signature,
        None,
        settings,
        None,
        None,
        weights,
        sidecars,
    )


def _crash_result(item: ArchiveItem) -> ItemResult:
    problem = (
        f"{item.source} crashed or hung its worker twice. Check that it opens, and save it again."
    )
    return ItemResult([FileSummary.failure(item.source, problem)] * len(item.targets))
