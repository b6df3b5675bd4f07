"""Ageing the used ranges of a timeline's sources, with one look for each person across them."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

from agetool.cast.change import Change
from agetool.errors import AgetoolError
from agetool.files import check_outputs
from agetool.jobs.conform.cut import ADAPTERS, Cut
from agetool.jobs.conform.excerpts import Excerpt, Source, excerpts_of
from agetool.jobs.conform.media_finder import MediaFinder, url_of
from agetool.jobs.photo import PhotoJob
from agetool.jobs.video import TargetWriter
from agetool.media.photos.photo import Photo
from agetool.media.video.clip import Clip
from agetool.pipeline.analyse import analyse_photo, cached_analysis, footage_key, open_footage
from agetool.pipeline.edit_cache import EditCache
from agetool.pipeline.job_settings import JobSettings
from agetool.pipeline.paths import check_input, inputs_of
from agetool.pipeline.person_plan import PersonPlan
from agetool.pipeline.pools import WorkerPool
from agetool.pipeline.request import Target
from agetool.pipeline.selection import chosen_roles, recognised_roles, without_children
from agetool.pipeline.summary import FileSummary
from agetool.pipeline.work_folder import WorkFolder, delivered_outputs, open_work_folder
from agetool.progress import Progress
from agetool.tracking.analysis import Analysis


@dataclass(frozen=True)
class ConformRequest:
    """The arguments of `age` that concern a timeline."""

    timeline: Path
    folders: Sequence[Path]  # in which to look for its media
    output: Path  # the new timeline, or the folder for it
    change: Change
    handles: int
    overwrite: bool
    dry_run: bool

    @property
    def new_timeline(self) -> Path:
        is_file = self.output.suffix.lower() in ADAPTERS
        return self.output if is_file else self.output / self.timeline.name


def age_timeline(
    conform: ConformRequest,
    job_settings: JobSettings,
    pool: WorkerPool | None,
    jobs: int | str | None,
    progress: Progress,
) -> tuple[list[FileSummary], list[str]]:
    """Write each excerpt that has an edit, and then the timeline. Return summaries and notes."""
    request, path = job_settings.request, conform.new_timeline

    @lru_cache(1)  # excerpts come by source, and each open source holds a frame
    def opened(source: Path) -> Source:
        check_input(source)
        return open_footage(source, request.colorspace)

    cut, excerpts = _read(conform, job_settings, opened)
    outputs = [path.parent / excerpt.name for excerpt in excerpts]
    inputs = [conform.timeline, *{excerpt.source for excerpt in excerpts}, *request.files]
    check_outputs(
        [path, *(file for output in outputs for file in inputs_of(output))],
        [file for each in (*inputs, *conform.change.files) for file in inputs_of(each)],
        conform.overwrite,
        delivered_outputs(path, request.work_dir),
    )
    cut.text_for(path)  # which raises now if the format cannot hold it
    notes = [f"{path} holds no sound events, since it is an EDL. Name it .otio to keep them."]
    notes *= bool(cut.sound_clips) and path.suffix.lower() == ".edl"
    if conform.dry_run:
        asked = "as in the cast sheet" if request.cast else conform.change.in_words
        pairs = zip(excerpts, outputs, strict=True)
        return [FileSummary(e.source, o, outcome="to do", asked=asked) for e, o in pairs], notes

    def footage_of(excerpt: Excerpt) -> Source:
        source = opened(excerpt.source)
        return (
            source
            if isinstance(source, Photo) or not excerpt.span
            else source.excerpt(excerpt.span)
        )

    with open_work_folder(path, request.work_dir) as work, ExitStack() as stack:
        analyses, keys = [], [job_settings.cache_key]
        for number, footage in enumerate(map(footage_of, excerpts)):
            keys.append(footage_key(footage))
            counted = partial(_counting, progress, number, len(excerpts))
            analyses.append(_analysed(footage, number, work, job_settings, counted, stack))
        people = _people([analysis for analysis, _ in analyses], conform.change, job_settings)
        # A range without an edit is not written, and its clips go on showing the source.
        settings = replace(
            job_settings, request=replace(request, unchanged="skip", fps=None), sheet=None
        )
        summaries, drafts = [], dict[Path, Path]()
        for number, (excerpt, (analysis, file)) in enumerate(zip(excerpts, analyses, strict=True)):
            footage, target = footage_of(excerpt), Target(outputs[number], conform.change)
            plans = [own for each in people if (own := each.within(analysis.store)).role.tracks]
            if isinstance(footage, Photo):
                summary = _write_still(footage, target, settings, analysis, plans, work, drafts)
            else:
                counted = partial(_counting, progress, number, len(excerpts))
                writer = TargetWriter(work, settings, analysis, file, pool, jobs, counted, drafts)
                summary = writer.write(footage, target, number, person_plans=plans, key=keys)
            summaries.append(summary)
            excerpt.point_at(summary.output, summary.frames)
        drafts[path] = work.drafts(path) / "timeline"
        drafts[path].write_text(cut.text_for(path), "utf-8")
        stack.close()
        work.deliver(drafts)
    return summaries, [*notes, f"Wrote the timeline {path}."]


def _counting(
    progress: Progress, number: int, count: int, stage: str, *amounts: int | None
) -> None:
    progress(f"{stage} {number + 1}/{count}", amounts[0] or 0, amounts[1])


def _read(
    conform: ConformRequest, job_settings: JobSettings, opened: Callable[[Path], Source]
) -> tuple[Cut, list[Excerpt]]:
    request = job_settings.request
    cut, finder = Cut(conform.timeline, request.fps), MediaFinder(conform.timeline, conform.folders)
    if not (sources := finder.find_all(list(cut.video_clips))):
        raise AgetoolError(f"{cut.path} has no video clips. Export the timeline with its picture.")
    rates = (each.clock.rate for each in map(opened, sources) if isinstance(each, Clip))
    if request.fps and (others := set(rates)) and round(request.fps) not in map(round, others):
        raise AgetoolError(
            f"--fps is {float(request.fps):g}, but the clips of {cut.path} are at "
            f"{float(min(others)):g}. Leave it out."
        )
    if cut.lacks_rate:
        moving = (each for each in map(opened, sources) if not isinstance(each, Photo))
        cut = Cut(cut.path, next((each.clock.rate for each in moving), None))
        sources = finder.find_all(list(cut.video_clips))
    for clip in cut.sound_clips:  # a relative path would not hold from the new timeline's folder
        reference = clip.media_reference
        if hasattr(reference, "target_url") and (file := finder.stated(url_of(reference))):
            reference.target_url = file.as_uri()
    lossless = request.encoding.lossless
    return cut, excerpts_of(list(cut.video_clips), sources, conform.handles, lossless, opened)


def _analysed(
    footage: Source,
    number: int,
    work: WorkFolder,
    job_settings: JobSettings,
    progress: Progress,
    stack: ExitStack,
) -> tuple[Analysis, Path]:
    models = job_settings.models
    if isinstance(footage, Photo):
        return analyse_photo(footage, models), Path()
    return stack.enter_context(cached_analysis(footage, work, models, progress, number))


def _people(
    analyses: Sequence[Analysis], change: Change, job_settings: JobSettings
) -> list[PersonPlan]:
    """Plan each person once, from all of their tracks."""
    tracks, models = [t for each in analyses for t in each.tracks], job_settings.models
    if job_settings.sheet:
        roles = recognised_roles(tracks, job_settings.sheet, models)
    else:
        selection = job_settings.references, job_settings.excluded, job_settings.request.only
        roles = chosen_roles(tracks, change, *selection, models)
    if job_settings.request.only == "adults":
        roles = without_children(roles, models)
    return [PersonPlan.of(role, models) for role in roles]


def _write_still(
    photo: Photo,
    target: Target,
    job_settings: JobSettings,
    analysis: Analysis,
    plans: Sequence[PersonPlan],
    work: WorkFolder,
    drafts: dict[Path, Path],
) -> FileSummary:
    draft = work.drafts(target.output) / target.output.name
    job = PhotoJob(photo, [replace(target, output=draft)], job_settings, analysis, plans)
    (summary,) = job.finish(EditCache(plans, job_settings.models))
    if not summary.output:
        return summary
    drafts[target.output] = draft
    return replace(summary, output=target.output)
