"""Ageing a clip or a sequence: a pass to follow the faces, and one to render, an act at a time."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path

import numpy as np

from agetool.errors import AgetoolError
from agetool.faces.analysis import Analysis
from agetool.faces.record import Record
from agetool.jobs.analyse import BYTES_A_FRAME, analysed, conditions_of
from agetool.jobs.production import Brief, Production
from agetool.jobs.summary import FileSummary
from agetool.jobs.work import Work, working
from agetool.media.ahead import ahead
from agetool.media.clip import Clip
from agetool.media.codecs import Encoding
from agetool.media.drawing import Drawing, as_shown
from agetool.media.footage import Footage, Frame
from agetool.media.outputs import ClipOutput, SequenceOutput, drawn_output
from agetool.media.sequence import Pattern
from agetool.media.sequence import Sequence as Stills
from agetool.progress import Progress

Outputs = dict[str, ClipOutput | SequenceOutput]


def age_film(footage: Clip | Stills, output: Path, brief: Brief, progress: Progress) -> FileSummary:
    request, conditions = brief.request, conditions_of(footage)
    with working(output, request.work_dir) as work, ExitStack() as stack:
        outputs = _rehearsed(footage, output, brief, work)
        if brief.sheet:
            analysis = brief.sheet.analysis
        else:
            if work.is_new and not (request.start or request.end):
                _check_space(
                    work, outputs, footage.expected_frames, footage.expected_frames, BYTES_A_FRAME
                )
            found = analysed(footage, work, brief.models, progress)
            analysis, _ = stack.enter_context(found)
        placed = stack.enter_context(closing(Record(work.scratch / "placed.db")))
        production = Production(footage, analysis, brief, placed)
        part, is_edited, drafts = production.part, bool(production.frames_edited), {}
        if not is_edited and _could_copy(footage, output, brief, analysis, part):
            drafts[output] = work.drafts(output) / "copy"
            shutil.copyfile(footage.path, drafts[output])
            del outputs["output"]
        if outputs:
            folder = work.kept("render", conditions, output.suffix, brief.conditions)
            acts = {folder / str(act.start): act for act in production.stage.acts(part)}
            _render(footage, analysis, production, acts, outputs, work, progress)
            progress("Joining", 0, len(outputs))
            for done, (kind, target) in enumerate(outputs.items(), 1):
                segments, altered = [act / kind for act in acts], is_edited and kind != "matte"
                drafts |= target.join(
                    segments, analysis.timeline, part, work.drafts(target.path), altered
                )
                progress("Joining", done, len(outputs))
        summary = production.summary(output, outputs["output"].notes if "output" in outputs else ())
        stack.close()
        work.deliver(drafts)
    return summary


def _rehearsed(footage: Clip | Stills, output: Path, brief: Brief, work: Work) -> Outputs:
    outputs: Outputs = {}
    if isinstance(footage, Clip):
        video, encoding = footage.video, brief.request.encoding
        outputs["output"] = ClipOutput(output, video, encoding, work.scratch / "output", footage)
    else:
        video, pattern = None, Pattern.of(output)
        assert pattern
        size = np.mean([path.stat().st_size for path in footage.files.values()])
        outputs["output"] = SequenceOutput(pattern, float(size), is_numbered=True)
    picture = footage.frame_at(0)
    for kind, path in brief.request.drawings.items():
        sample = (
            picture.blank().planes[0].samples
            if kind == "matte"
            else np.hstack([as_shown(picture)] * 2)
        )
        outputs[kind] = drawn_output(path, sample, footage.clock, video, work.scratch / kind)
    return outputs


def _check_space(work: Work, outputs: Outputs, left: int, frames: int, more: float = 0) -> None:
    """A clip needs its video's room twice, as segments and joined."""
    segments = left * (more + sum(output.bytes_a_frame for output in outputs.values()))
    work.check_space(
        segments,
        [
            (output.path, frames * (output.bytes_a_frame + output.other_bytes))
            for output in outputs.values()
            if isinstance(output, ClipOutput) or not work.shares_disk(output.path)
        ],
    )


def _could_copy(
    footage: Footage, output: Path, brief: Brief, analysis: Analysis, part: range
) -> bool:
    is_whole = len(part) == len(analysis.timeline) and brief.request.encoding == Encoding()
    return (
        is_whole
        and isinstance(footage, Clip)
        and footage.path.suffix.lower() == output.suffix.lower()
    )


def _render(
    footage: Footage,
    analysis: Analysis,
    production: Production,
    acts: dict[Path, range],
    outputs: Outputs,
    work: Work,
    progress: Progress,
) -> None:
    """An act's folder appears only when all of it is written."""
    left = [(folder, act) for folder, act in acts.items() if not folder.exists()]
    if not left:
        return
    numbers = range(left[0][1].start, production.part.stop)
    _check_space(work, outputs, len(numbers), len(production.part))
    with closing(ahead(_rendered(footage, analysis, production, numbers, progress))) as rendered:
        for folder, act in acts.items():
            if act.start < numbers.start:
                continue
            draft = work.scratch / folder.name
            with ExitStack() as stack:
                puts = {k: stack.enter_context(o.segment(draft / k)) for k, o in outputs.items()}
                for number, frame, drawn in islice(rendered, len(act)):
                    for kind, put in puts.items():
                        put(number, Drawing(drawn[kind], frame.stamp) if kind in drawn else frame)
            work.keep(draft, folder)


def _rendered(
    footage: Footage, analysis: Analysis, production: Production, numbers: range, progress: Progress
) -> Iterator[tuple[int, Frame, dict[str, np.ndarray]]]:
    part, stamps, cue = (
        production.part,
        analysis.timeline.stamps,
        production.stage.cue(numbers.start),
    )
    frames = footage.frames(cue, stamps)
    for number in range(cue, numbers.stop):
        if not (frame := next(frames, None)) or frame.stamp != stamps[number]:
            raise AgetoolError(
                f"{footage.path} no longer reads as it did, at frame {number}. "
                "Wait until nothing else is writing it, and run this again."
            )
        if number < numbers.start:
            production.stage.watch(number, frame)
        else:
            yield number, frame, production.render(number, frame)
            progress("Rendering", number + 1 - part.start, len(part))
