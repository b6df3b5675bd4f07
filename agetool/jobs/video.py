"""Ageing a clip or a sequence: one pass to track the faces, and one to render each age."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from agetool.files import copy_date, new_folder
from agetool.media.footage import Footage
from agetool.media.outputs import ClipOutput
from agetool.media.video.clip import Clip
from agetool.media.video.codecs import Encoding
from agetool.pipeline.analyse import (
    ANALYSIS_BYTES_PER_FRAME,
    cached_analysis,
    footage_key,
    shows_face,
)
from agetool.pipeline.file_job import FileJob
from agetool.pipeline.job_settings import JobSettings
from agetool.pipeline.person_plan import PersonPlan
from agetool.pipeline.pools import WorkerPool, cores, pool_for
from agetool.pipeline.request import Target, settings_of
from agetool.pipeline.segments import (
    Outputs,
    RenderTask,
    prepared_outputs,
    render_here,
    render_on,
    segment_folder,
)
from agetool.pipeline.summary import FileSummary
from agetool.pipeline.unchanged import copy_or_link
from agetool.pipeline.work_folder import WorkFolder, open_work_folder
from agetool.progress import Progress
from agetool.tracking.analysis import Analysis
from agetool.tracking.store import TrackStore


def age_video(
    footage: Footage,
    targets: Sequence[Target],
    job_settings: JobSettings,
    progress: Progress,
    pool: WorkerPool | None = None,
    keeps_date: bool = False,
    jobs: int | str | None = None,
) -> list[FileSummary]:
    """Write each target, resuming any stopped run.

    Segments are rendered on `pool` if it is given, or else on `jobs` processes if that would be
    faster than this one. `keeps_date` gives an edited output its source's modification time.
    """
    request, summaries = job_settings.request, []
    with open_work_folder(targets[0].output, request.work_dir) as work, ExitStack() as stack:
        has_gpu = _has_gpu(job_settings, pool)
        all_outputs = [
            prepared_outputs(footage, t.output, job_settings, work.scratch / str(n), has_gpu)
            for n, t in enumerate(targets)
        ]
        if job_settings.sheet:
            analysis, analysis_path = job_settings.sheet.analysis, Path()
        else:
            if work.is_new and not (request.start or request.end):
                frames = footage.expected_frames
                _check_space(work, all_outputs, frames, frames, ANALYSIS_BYTES_PER_FRAME)
            analysis, analysis_path = stack.enter_context(
                cached_analysis(footage, work, job_settings.models, progress)
            )
        drafts: dict[Path, Path] = {}
        writer = TargetWriter(
            work, job_settings, analysis, analysis_path, pool, jobs, progress, drafts
        )
        for number, (target, outputs) in enumerate(zip(targets, all_outputs, strict=True)):
            summaries.append(summary := writer.write(footage, target, number, outputs))
            if keeps_date and summary.frames_edited:
                copy_date(footage.path, drafts[target.output])
        stack.close()
        work.deliver(drafts)
    return summaries


def _has_gpu(job_settings: JobSettings, pool: WorkerPool | None) -> bool:
    """A cluster encodes on CPUs, since not every node may have a GPU encoder."""
    return bool(job_settings.models.gpu) and not pool


@dataclass(frozen=True)
class TargetWriter:
    """Renders and joins the drafts of each target, or copies a source that needs no edit."""

    work: WorkFolder
    job_settings: JobSettings
    analysis: Analysis
    analysis_path: Path
    pool: WorkerPool | None
    jobs: int | str | None
    progress: Progress
    drafts: dict[Path, Path]  # by final path

    def write(
        self,
        footage: Footage,
        target: Target,
        number: int,
        outputs: Outputs | None = None,
        person_plans: Sequence[PersonPlan] | None = None,
        key: object = None,
    ) -> FileSummary:
        """`number` sets this target's work apart from that of the others.

        `person_plans` are as for `FileJob`, and `key` then says what else they depend on.
        """
        work, settings = self.work, self.job_settings
        scratch, has_gpu = work.scratch / str(number), _has_gpu(settings, self.pool)
        outputs = outputs or prepared_outputs(footage, target.output, settings, scratch, has_gpu)
        with closing(TrackStore(work.scratch / f"placed-{number}.db")) as placed:
            file_job = FileJob(footage, self.analysis, settings, target, placed, person_plans)
            segment_cache = work.cache_folder(
                f"render{number}",
                footage_key(footage),
                target.output.suffix,
                settings_of(target.change),
                settings.cache_key,
                file_job.holdout and file_job.holdout.digest,
                [o.encoder_settings for o in outputs.values()],
                key or target.faces,
            )
            if mesh := settings.request.mesh:
                self.drafts[mesh] = work.drafts(mesh) / mesh.name
                file_job.write_meshes(self.drafts[mesh])
            return self._write(file_job, target, outputs, segment_cache)

    def _write(
        self, file_job: FileJob, target: Target, outputs: Outputs, segment_cache: Path
    ) -> FileSummary:
        mode, notes = self.job_settings.request.unchanged, outputs["output"].notes
        is_skipped = not file_job.frames_edited and mode == "skip"
        output = target.output
        if is_skipped or self._could_copy(file_job, target.unedited_output or output):
            output = target.unedited_output or output
            outputs, notes = {kind: o for kind, o in outputs.items() if kind != "output"}, []
            if not is_skipped:
                self.drafts[output] = draft = self.work.drafts(target.output) / "copy"
                notes = copy_or_link(file_job.footage.path, draft, mode)
        if outputs:
            file_job.begin()
            segments = file_job.compositor.segments(file_job.part)
            if remaining := [
                segment
                for segment in segments
                if not segment_folder(segment, segment_cache).exists()
            ]:
                self._render(file_job, target, outputs, segment_cache, remaining)
            if file_job.frames_edited and isinstance(clip := outputs.get("output"), ClipOutput):
                clip.leave_out_unedited_streams(
                    partial(shows_face, models=self.job_settings.models)
                )
            self._join(
                file_job, outputs, [segment_folder(segment, segment_cache) for segment in segments]
            )
        return file_job.summary(None if is_skipped else output, notes)

    def _could_copy(self, file_job: FileJob, output: Path) -> bool:
        footage, is_whole = file_job.footage, len(file_job.part) == len(file_job.timeline)
        is_same_container = (
            isinstance(footage, Clip) and footage.path.suffix.lower() == output.suffix.lower()
        )
        is_default_encoding = self.job_settings.request.encoding == Encoding()
        return not file_job.frames_edited and is_whole and is_same_container and is_default_encoding

    def _render(
        self,
        file_job: FileJob,
        target: Target,
        outputs: Outputs,
        segment_cache: Path,
        segments: list[range],
    ) -> None:
        _check_space(self.work, [outputs], sum(map(len, segments)), len(file_job.part))
        scratch = new_folder(self.work.scratch)
        encodings = {kind: output.encoder_settings for kind, output in outputs.items()}
        has_gpu = _has_gpu(self.job_settings, self.pool)
        render_task = RenderTask(
            file_job.footage.path,
            target,
            self.job_settings,
            self.analysis_path,
            segment_cache,
            scratch,
            encodings,
            has_gpu,
            getattr(file_job.footage, "span", None),
            file_job.given_plans,
        )
        may_use_workers = self.jobs not in (None, 1) and len(segments) > 1
        if self.pool:
            render_on(self.pool, render_task, segments, file_job.part, self.progress)
        elif may_use_workers and file_job.compositor.workers_would_help(segments, cores()):
            with pool_for(self.jobs, None, has_gpu) as pool:
                render_on(pool, render_task, segments, file_job.part, self.progress)
        else:
            render_here(file_job, segments, outputs, segment_cache, scratch, self.progress)

    def _join(self, file_job: FileJob, outputs: Outputs, folders: list[Path]) -> None:
        self.progress("Joining", 0, len(outputs))
        for done, (kind, output) in enumerate(outputs.items(), 1):
            segments, folder = [each / kind for each in folders], self.work.drafts(output.path)
            altered = bool(file_job.frames_edited) and kind != "matte"
            self.drafts.update(
                output.join(segments, file_job.timeline, file_job.part, folder, altered)
            )
            self.progress("Joining", done, len(outputs))


def _check_space(
    work: WorkFolder,
    all_outputs: Sequence[Outputs],
    remaining: int,
    frames: int,
    extra_bytes: float = 0,
) -> None:
    """Check for room to render `remaining` of `frames` frames, with `extra_bytes` bytes for each.

    A clip needs room for its video twice: as segments, and joined.
    """
    outputs = [output for outputs in all_outputs for output in outputs.values()]
    work.check_space(
        remaining * (extra_bytes + sum(output.bytes_per_frame for output in outputs)),
        [
            (output.path, frames * (output.bytes_per_frame + output.other_bytes))
            for output in outputs
            if isinstance(output, ClipOutput) or not work.shares_disk(output.path)
        ],
    )
