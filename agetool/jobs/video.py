"""Ageing a clip or a sequence: a pass to follow the faces, and one to render for each age."""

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
from agetool.pipeline.analyse import BYTES_A_FRAME, analysed, conditions_of, shows_face
from agetool.pipeline.file_job import FileJob
from agetool.pipeline.job_settings import JobSettings
from agetool.pipeline.pools import WorkerPool, cores, pool_for
from agetool.pipeline.request import Target
from agetool.pipeline.segments import (
    Outputs,
    RenderTask,
    folder_of,
    prepared_outputs,
    render_here,
    render_on,
)
from agetool.pipeline.summary import FileSummary
from agetool.pipeline.unchanged import pass_on
from agetool.pipeline.work_folder import WorkFolder, working
from agetool.progress import Progress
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
    """The acts are shared out over `pool`, or else over `jobs` processes if that would pay."""
    request, conditions, summaries = job_settings.request, conditions_of(footage), []
    with working(targets[0].output, request.work_dir) as work, ExitStack() as stack:
        has_gpu = (
            bool(job_settings.models.gpu) and not pool
        )  # not every node of a cluster may encode
        every = [
            prepared_outputs(footage, t.output, job_settings, work.scratch / str(n), has_gpu)
            for n, t in enumerate(targets)
        ]
        if job_settings.sheet:
            analysis, file = job_settings.sheet.analysis, Path()
        else:
            if work.is_new and not (request.start or request.end):
                frames = footage.expected_frames
                _check_space(work, every, frames, frames, BYTES_A_FRAME)
            analysis, file = stack.enter_context(
                analysed(footage, work, job_settings.models, progress)
            )
        finisher = _Finisher(
            work, job_settings, file, pool, jobs, progress, drafts := dict[Path, Path]()
        )
        for number, (target, outputs) in enumerate(zip(targets, every, strict=True)):
            placed = stack.enter_context(closing(TrackStore(work.scratch / f"placed-{number}.db")))
            file_job = FileJob(footage, analysis, job_settings, target.change, placed)
            kept = work.kept(
                f"render{number}",
                conditions,
                target.output.suffix,
                target.change,
                job_settings.conditions,
                [o.way for o in outputs.values()],
            )
            summaries.append(finisher.finish(file_job, target, outputs, kept))
            if keeps_date and file_job.frames_edited:
                copy_date(footage.path, drafts[target.output])
        stack.close()
        work.deliver(drafts)
    return summaries


@dataclass(frozen=True)
class _Finisher:
    work: WorkFolder
    job_settings: JobSettings
    analysis: Path
    pool: WorkerPool | None
    jobs: int | str | None
    progress: Progress
    drafts: dict[Path, Path]  # by the name that each is to have

    def finish(
        self, file_job: FileJob, target: Target, outputs: Outputs, kept: Path
    ) -> FileSummary:
        way, notes = self.job_settings.request.unchanged, outputs["output"].notes
        is_skipped = not file_job.frames_edited and way == "skip"
        output = target.output
        if is_skipped or self._could_copy(file_job, target.plain or output):
            output = target.plain or output
            outputs, notes = {kind: o for kind, o in outputs.items() if kind != "output"}, []
            if not is_skipped:
                self.drafts[output] = draft = self.work.drafts(target.output) / "copy"
                notes = pass_on(file_job.footage.path, draft, way)
        if outputs:
            file_job.begin()
            segments = file_job.compositor.segments(file_job.part)
            if left := [segment for segment in segments if not folder_of(segment, kept).exists()]:
                self._render(file_job, target, outputs, kept, left)
            if file_job.frames_edited and isinstance(clip := outputs.get("output"), ClipOutput):
                clip.leave_out_unedited_streams(
                    partial(shows_face, models=self.job_settings.models)
                )
            self._join(file_job, outputs, [folder_of(segment, kept) for segment in segments])
        return file_job.summary(None if is_skipped else output, notes)

    def _could_copy(self, file_job: FileJob, output: Path) -> bool:
        footage, is_whole = file_job.footage, len(file_job.part) == len(file_job.timeline)
        is_alike = (
            isinstance(footage, Clip) and footage.path.suffix.lower() == output.suffix.lower()
        )
        is_usual = self.job_settings.request.encoding == Encoding()
        return not file_job.frames_edited and is_whole and is_alike and is_usual

    def _render(
        self,
        file_job: FileJob,
        target: Target,
        outputs: Outputs,
        kept: Path,
        segments: list[range],
    ) -> None:
        _check_space(self.work, [outputs], sum(map(len, segments)), len(file_job.part))
        scratch = new_folder(self.work.scratch)
        ways, source = {kind: o.way for kind, o in outputs.items()}, file_job.footage.path
        render_task = RenderTask(
            source, target, self.job_settings, self.analysis, kept, scratch, ways
        )
        may_share = (
            self.jobs not in (None, 1) and not self.job_settings.models.gpu and len(segments) > 1
        )
        if self.pool:
            render_on(self.pool, render_task, segments, file_job.part, self.progress)
        elif may_share and file_job.compositor.would_idle(segments, cores()):
            with pool_for(self.jobs, None) as pool:
                render_on(pool, render_task, segments, file_job.part, self.progress)
        else:
            render_here(file_job, segments, outputs, kept, scratch, self.progress)

    def _join(self, file_job: FileJob, outputs: Outputs, folders: list[Path]) -> None:
        self.progress("Joining", 0, len(outputs))
        for done, (kind, output) in enumerate(outputs.items(), 1):
            segments, folder = [own / kind for own in folders], self.work.drafts(output.path)
            altered = bool(file_job.frames_edited) and kind != "matte"
            self.drafts.update(
                output.join(segments, file_job.timeline, file_job.part, folder, altered)
            )
            self.progress("Joining", done, len(outputs))


def _check_space(
    work: WorkFolder, every: Sequence[Outputs], left: int, frames: int, more: float = 0
) -> None:
    """A clip needs its video's room twice, as segments and joined."""
    outputs = [output for outputs in every for output in outputs.values()]
    work.check_space(
        left * (more + sum(output.bytes_a_frame for output in outputs)),
        [
            (output.path, frames * (output.bytes_a_frame + output.other_bytes))
            for output in outputs
            if isinstance(output, ClipOutput) or not work.shares_disk(output.path)
        ],
    )
