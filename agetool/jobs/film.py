"""Ageing a clip or a sequence: a pass to follow the faces, and one to render for each age."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from agetool.faces.record import Record
from agetool.files import copy_date, new_folder
from agetool.jobs.acts import Outputs, Shoot, folder_of, rehearsed, render_here, render_on
from agetool.jobs.analyse import BYTES_A_FRAME, analysed, conditions_of, shows_face
from agetool.jobs.pools import Pool, cores, pool_for
from agetool.jobs.production import Brief, Production
from agetool.jobs.request import Target
from agetool.jobs.summary import FileSummary
from agetool.jobs.unchanged import pass_on
from agetool.jobs.work import Work, working
from agetool.media.clip import Clip
from agetool.media.codecs import Encoding
from agetool.media.footage import Footage
from agetool.media.outputs import ClipOutput
from agetool.progress import Progress


def age_film(
    footage: Footage,
    targets: Sequence[Target],
    brief: Brief,
    progress: Progress,
    pool: Pool | None = None,
    keeps_date: bool = False,
    jobs: int | str | None = None,
) -> list[FileSummary]:
    """The acts are shared out over `pool`, or else over `jobs` processes if that would pay."""
    request, conditions, summaries = brief.request, conditions_of(footage), []
    with working(targets[0].output, request.work_dir) as work, ExitStack() as stack:
        has_gpu = bool(brief.models.gpu) and not pool  # not every node of a cluster may encode
        every = [
            rehearsed(footage, t.output, brief, work.scratch / str(n), has_gpu)
            for n, t in enumerate(targets)
        ]
        if brief.sheet:
            analysis, file = brief.sheet.analysis, Path()
        else:
            if work.is_new and not (request.start or request.end):
                frames = footage.expected_frames
                _check_space(work, every, frames, frames, BYTES_A_FRAME)
            analysis, file = stack.enter_context(analysed(footage, work, brief.models, progress))
        finisher = _Finisher(work, brief, file, pool, jobs, progress, drafts := dict[Path, Path]())
        for number, (target, outputs) in enumerate(zip(targets, every, strict=True)):
            placed = stack.enter_context(closing(Record(work.scratch / f"placed-{number}.db")))
            production = Production(footage, analysis, brief, target.change, placed)
            kept = work.kept(
                f"render{number}",
                conditions,
                target.output.suffix,
                target.change,
                brief.conditions,
                [o.way for o in outputs.values()],
            )
            summaries.append(finisher.finish(production, target, outputs, kept))
            if keeps_date and production.frames_edited:
                copy_date(footage.path, drafts[target.output])
        stack.close()
        work.deliver(drafts)
    return summaries


@dataclass(frozen=True)
class _Finisher:
    work: Work
    brief: Brief
    analysis: Path
    pool: Pool | None
    jobs: int | str | None
    progress: Progress
    drafts: dict[Path, Path]  # by the name that each is to have

    def finish(
        self, production: Production, target: Target, outputs: Outputs, kept: Path
    ) -> FileSummary:
        way, notes = self.brief.request.unchanged, outputs["output"].notes
        is_skipped = not production.frames_edited and way == "skip"
        output = target.output
        if is_skipped or self._could_copy(production, target.plain or output):
            output = target.plain or output
            outputs, notes = {kind: o for kind, o in outputs.items() if kind != "output"}, []
            if not is_skipped:
                self.drafts[output] = draft = self.work.drafts(target.output) / "copy"
                notes = pass_on(production.footage.path, draft, way)
        if outputs:
            production.begin()
            acts = production.stage.acts(production.part)
            if left := [act for act in acts if not folder_of(act, kept).exists()]:
                self._render(production, target, outputs, kept, left)
            if production.frames_edited and isinstance(clip := outputs.get("output"), ClipOutput):
                clip.leave_out_originals(partial(shows_face, models=self.brief.models))
            self._join(production, outputs, [folder_of(act, kept) for act in acts])
        return production.summary(None if is_skipped else output, notes)

    def _could_copy(self, production: Production, output: Path) -> bool:
        footage, is_whole = production.footage, len(production.part) == len(production.timeline)
        is_alike = (
            isinstance(footage, Clip) and footage.path.suffix.lower() == output.suffix.lower()
        )
        is_usual = self.brief.request.encoding == Encoding()
        return not production.frames_edited and is_whole and is_alike and is_usual

    def _render(
        self,
        production: Production,
        target: Target,
        outputs: Outputs,
        kept: Path,
        acts: list[range],
    ) -> None:
        _check_space(self.work, [outputs], sum(map(len, acts)), len(production.part))
        scratch = new_folder(self.work.scratch)
        ways, source = {kind: o.way for kind, o in outputs.items()}, production.footage.path
        shoot = Shoot(source, target, self.brief, self.analysis, kept, scratch, ways)
        may_share = self.jobs not in (None, 1) and not self.brief.models.gpu and len(acts) > 1
        if self.pool:
            render_on(self.pool, shoot, acts, production.part, self.progress)
        elif may_share and production.stage.would_idle(acts, cores()):
            with pool_for(self.jobs, None) as pool:
                render_on(pool, shoot, acts, production.part, self.progress)
        else:
            render_here(production, acts, outputs, kept, scratch, self.progress)

    def _join(self, production: Production, outputs: Outputs, folders: list[Path]) -> None:
        self.progress("Joining", 0, len(outputs))
        for done, (kind, output) in enumerate(outputs.items(), 1):
            segments, folder = [own / kind for own in folders], self.work.drafts(output.path)
            altered = bool(production.frames_edited) and kind != "matte"
            self.drafts.update(
                output.join(segments, production.timeline, production.part, folder, altered)
            )
            self.progress("Joining", done, len(outputs))


def _check_space(
    work: Work, every: Sequence[Outputs], left: int, frames: int, more: float = 0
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
