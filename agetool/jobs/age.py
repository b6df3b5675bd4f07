"""`age`, the entry point: checks the request, then runs a photo, video, archive or timeline."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from fractions import Fraction
from pathlib import Path
from typing import Any

from agetool.cast.archive_sheet import ArchiveSheet
from agetool.cast.catalogue import open_catalogue
from agetool.cast.change import Change
from agetool.cast.flags import write_flags
from agetool.cast.role import Role
from agetool.cast.sheet import CastSheet
from agetool.cast.sheet_file import is_archive_sheet
from agetool.errors import AgetoolError, explaining_limits
from agetool.files import check_outputs
from agetool.jobs.archive.age_table import AgeTable
from agetool.jobs.archive.casting import Casting
from agetool.jobs.archive.plan import ArchiveRequest
from agetool.jobs.archive.report import check_report
from agetool.jobs.archive.run import age_archive
from agetool.jobs.archive.walk import is_pattern
from agetool.jobs.command_line import options_in
from agetool.jobs.conform.run import ConformRequest, age_timeline
from agetool.jobs.photo import PhotoJob
from agetool.jobs.video import age_video
from agetool.media.holdout import Holdout
from agetool.media.photos.photo import Photo
from agetool.media.sequences.frame_file import frame_rate
from agetool.media.timeline import Moment
from agetool.media.video.codecs import Encoding
from agetool.pipeline.analyse import open_footage
from agetool.pipeline.edit_cache import EditCache
from agetool.pipeline.findings import flags_in
from agetool.pipeline.job_settings import JobSettings
from agetool.pipeline.models import Models
from agetool.pipeline.paths import Paths, as_paths, inputs_of, targets_for
from agetool.pipeline.pools import check_jobs, pool_for
from agetool.pipeline.references import Reference, files_of
from agetool.pipeline.request import MAX_AGES, Request, Target
from agetool.pipeline.summary import FileSummary, Summary
from agetool.progress import Progress, silent

MAX_HANDLES = 10_000  # frames


def age(
    source: Paths,
    output: str | Path,
    change: Change | Sequence[Change] | None = None,
    *,
    cast: str | Path | None = None,
    table: str | Path | None = None,
    match: Paths = (),
    exclude: Paths = (),
    only: str | None = None,
    start: str | float | None = None,
    end: str | float | None = None,
    matte: str | Path | None = None,
    compare: str | Path | None = None,
    passes: str | Path | None = None,
    mesh: str | Path | None = None,
    holdout: str | Path | None = None,
    retouch: Mapping[Any, str | Path] | None = None,
    timeline: str | Path | None = None,
    handles: int = 0,
    fps: float | None = None,
    colorspace: str | None = None,
    work_dir: str | Path | None = None,
    encoding: Encoding | None = None,
    unchanged: str = "copy",
    report: str | Path | None = None,
    jobs: int | str | None = None,
    ray: str | None = None,
    dry_run: bool = False,
    models: Models | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Summary:
    """Make the faces in `source` older or younger, and write the result to `output`.

    Raises `AgetoolError`. In an archive, a file that fails is listed with its `error` instead.
    """
    request = Request(
        encoding or Encoding(),
        _path(cast),
        as_paths(match),
        as_paths(exclude),
        only and only.lower(),
        None if start is None else Moment.of(start, "--start"),
        None if end is None else Moment.of(end, "--end"),
        _path(matte),
        _path(compare),
        colorspace,
        _path(work_dir),
        unchanged.lower(),
        _path(passes),
        _path(mesh),
        _path(holdout),
        tuple((Moment.of(at, "--retouch"), Path(path)) for at, path in (retouch or {}).items()),
        _rate(fps),
    )
    sources, output, report_path = as_paths(source), Path(output), _path(report)
    changes = _changes(change, request, bool(table))
    check_jobs(jobs)
    if not timeline and (handles or not sources):
        raise AgetoolError(
            "--handles is for --timeline. Give both." if handles else "Name an input."
        )
    with explaining_limits(timeline or sources[0]), ExitStack() as stack:
        if timeline:
            _check_timeline(request, handles, len(changes) > 1 or bool(table or report))
            conform = ConformRequest(
                Path(timeline), sources, output, changes[0], handles, overwrite, dry_run
            )
            job_settings = _job_settings(request, changes, models, stack)
            if job_settings.sheet:
                job_settings.sheet.check_untimed()
            pool = stack.enter_context(pool_for(None, ray)) if ray else None
            files: Sequence[FileSummary]
            files, notes = age_timeline(conform, job_settings, pool, jobs, progress)
        elif _is_many(sources) or table or report:
            _check_archive(request, report_path, overwrite, bool(table))
            age_table = AgeTable(Path(table)) if table else None
            job_settings = _job_settings(request, changes, models, stack, is_archive=True)
            casting = _casting(request.cast, job_settings, stack) if request.cast else None
            if casting:
                job_settings = job_settings.with_colorspace(casting.sheet.colorspace)
            archive = ArchiveRequest(
                sources, output, changes, age_table, overwrite, dry_run, report_path, casting
            )
            files, notes = age_archive(archive, job_settings, jobs, ray, progress)
        else:
            targets = targets_for(sources[0], output, changes, request, overwrite)
            job_settings = _job_settings(request, changes, models, stack)
            if sheet := job_settings.sheet:
                paths = [*(target.output for target in targets), *request.extra_outputs]
                check_outputs([file for p in paths for file in inputs_of(p)], sheet.files, True)
            files = _age_one(sources[0], targets, job_settings, jobs, ray, dry_run, progress)
            notes = []
    if request.cast and not (timeline or dry_run):
        options = [] if job_settings.sheet else options_in(request)
        write_flags(request.cast, output, options, flags_in(files))
    models = job_settings.models
    if models.has_own_estimator and any(_used_age_floor(file) for file in files):
        notes.append("The floor of 18 went by the built-in estimator, which is non-commercial.")
    return Summary(files, models.device, models.detector_name, [*notes, *models.notes])


def _is_many(sources: Sequence[Path]) -> bool:
    return len(sources) > 1 or os.path.isdir(sources[0]) or is_pattern(sources[0])  # noqa: PTH112


def _used_age_floor(file: FileSummary) -> bool:
    return any(face.floored or face.target_age < face.source_age for face in file.people)


def _path(given: str | Path | None) -> Path | None:
    return None if given is None else Path(given)


def _rate(fps: float | None) -> Fraction | None:
    if not (rate := frame_rate(fps)) and fps is not None:
        raise AgetoolError(f"--fps cannot be {fps:g}. Choose from 1 to 1000.")
    return rate


def _changes(
    given: Change | Sequence[Change] | None, request: Request, has_table: bool
) -> list[Change]:
    """Return the distinct changes. A sheet or a table alone gets one that does nothing."""
    changes = list(dict.fromkeys([given] if isinstance(given, Change) else given or ()))
    if request.cast and changes:
        raise AgetoolError(
            f"With --cast, ages and looks go in {request.cast}. Leave them out here."
        )
    if not (changes or request.cast or has_table):
        raise AgetoolError("Give one of --to AGE and --by YEARS, or a sheet with --cast.")
    distinct_ages = {(change.to, change.by) for change in changes}
    if len(changes) > MAX_AGES or len(distinct_ages) < len(changes):
        raise AgetoolError(f"One run writes up to {MAX_AGES} ages, each once. Give fewer.")
    if len(changes) > 1 and request.extra_outputs:
        raise AgetoolError("--matte, --compare, --passes and --mesh are for one age. Give one.")
    return changes or [Change(by=0)]


def _check_timeline(request: Request, handles: int, is_many: bool) -> None:
    if not 0 <= handles <= MAX_HANDLES:
        raise AgetoolError(f"--handles cannot be {handles}. Choose from 0 to {MAX_HANDLES}.")
    if is_many:
        raise AgetoolError("--timeline takes one age, and no --table or --report. Leave them out.")
    if given := request.options_for_one_file - {"--fps"}:
        raise AgetoolError(f"{min(given)} is for one file, not for a timeline. Leave it out.")


def _check_archive(request: Request, report: Path | None, overwrite: bool, has_table: bool) -> None:
    if request.cast and (has_table or not is_archive_sheet(request.cast)):
        raise AgetoolError(
            "--cast and --table each give ages. Give one."
            if has_table
            else f"{request.cast} is the cast sheet of one file, without --report. Scan the folder."
        )
    if given := request.options_for_one_file:
        raise AgetoolError(
            f"{min(given)} is for one file, without --table or --report. For a sequence, give a "
            "pattern such as plate.####.exr."
        )
    if report:
        check_report(report, overwrite)


def _casting(path: Path, job_settings: JobSettings, stack: ExitStack) -> Casting:
    sheet, models = ArchiveSheet(path), job_settings.models
    _check_roles(sheet.roles, path, models)
    catalogue = stack.enter_context(open_catalogue(sheet.analysis_path))
    return Casting(sheet, catalogue, models.face_models.recognise.thresholds.same)


def _check_roles(roles: Sequence[Role], path: Path, models: Models) -> None:
    if not (changes := {role.change for role in roles if role.change}):
        raise AgetoolError(f"{path} gives nobody an age. Give someone `to = 70`, say.")
    for change in changes:
        files_of(change, models)  # a bad one is refused before the long work


def _job_settings(
    request: Request,
    changes: Sequence[Change],
    models: Models | None,
    stack: ExitStack,
    is_archive: bool = False,
) -> JobSettings:
    sheet, models = (
        CastSheet(request.cast) if request.cast and not is_archive else None,
        models or Models(),
    )
    if sheet:
        stack.enter_context(closing(sheet.analysis.store))
        _check_roles(sheet.roles, sheet.path, models)
    for change in changes:
        files_of(change, models)
    references, excluded = (
        [Reference.read(p, models) for p in ps] for ps in (request.match, request.exclude)
    )
    return JobSettings(request, models, sheet, references, excluded)


def _asked(target: Target, job_settings: JobSettings) -> str:
    """Describe the ages that a dry run would apply."""
    if not job_settings.sheet:
        return target.change.in_words
    return ", ".join(
        f"{role.name} to {' to '.join(f'{age:g}' for _, age in role.ages)}"
        if role.ages
        else f"{role.name} {role.change.in_words}"
        for role in job_settings.sheet.roles
        if role.change
    )


def _age_one(
    source: Path,
    targets: Sequence[Target],
    job_settings: JobSettings,
    jobs: int | str | None,
    ray: str | None,
    dry_run: bool,
    progress: Progress,
) -> Sequence[FileSummary]:
    footage = open_footage(source, job_settings.colorspace)
    if holdout := job_settings.request.holdout:
        Holdout(holdout, footage)  # a bad one is refused before the long work
    if dry_run:
        return [
            FileSummary(
                source,
                target.output,
                notes=footage.notes,
                outcome="to do",
                asked=_asked(target, job_settings),
            )
            for target in targets
        ]
    if isinstance(footage, Photo):
        photo_job = PhotoJob(footage, targets, job_settings)
        return photo_job.finish(EditCache(photo_job.person_plans, job_settings.models))
    with pool_for(None, ray) as pool:
        return age_video(footage, targets, job_settings, progress, pool if ray else None, jobs=jobs)
