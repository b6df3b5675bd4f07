"""Rendering a film's acts, each into a folder of its own: in this process, or over a cluster."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np

from agetool.errors import AgetoolError
from agetool.faces.analysis import Analysis
from agetool.faces.record import Record
from agetool.files import new_folder
from agetool.jobs.analyse import open_footage
from agetool.jobs.pools import Pool, alive, results
from agetool.jobs.production import Brief, Production
from agetool.jobs.request import Target
from agetool.jobs.work import keep
from agetool.media.ahead import ahead
from agetool.media.clip import Clip
from agetool.media.drawing import Drawing, as_shown
from agetool.media.footage import Footage, Frame
from agetool.media.outputs import ClipOutput, SequenceOutput, drawn_output
from agetool.media.sequence import Pattern
from agetool.media.sequence import Sequence as Stills
from agetool.progress import Progress

Outputs = dict[str, ClipOutput | SequenceOutput]


def rehearsed(
    footage: Footage,
    output: Path,
    brief: Brief,
    scratch: Path,
    has_gpu: bool = False,
    only_video: bool = False,
) -> Outputs:
    outputs: Outputs = {}
    picture = next(footage.frames()).picture()
    if isinstance(footage, Clip):
        video, encoding = footage.video, brief.request.encoding
        outputs["output"] = ClipOutput(
            output, video, encoding, scratch / "output", footage, has_gpu, only_video
        )
    else:
        video, pattern = None, Pattern.of(output)
        assert pattern and isinstance(footage, Stills)
        size = np.mean([path.stat().st_size for path in footage.files.values()])
        outputs["output"] = SequenceOutput(pattern, float(size), is_numbered=True)
    samples = {"matte": lambda: picture.blank().planes[0].samples}
    samples["compare"] = lambda: np.hstack([as_shown(picture)] * 2)
    for kind, path in brief.request.drawings.items():
        outputs[kind] = drawn_output(path, samples[kind](), footage.clock, video, scratch / kind)
    return outputs


def folder_of(act: range, kept: Path) -> Path:
    """It appears only when all of the act is written."""
    return kept / str(act.start)


def render_here(
    production: Production,
    acts: Sequence[range],
    outputs: Outputs,
    kept: Path,
    scratch: Path,
    progress: Progress,
) -> None:
    """Decode once, from the first of these acts to the last."""
    # An encoder takes a burst of frames when it starts an act. Stills are too large to queue.
    depth = 12 if isinstance(production.footage, Clip) else 4
    with closing(ahead(_rendered(production, acts, progress), depth)) as rendered:
        for act in acts:
            draft = new_folder(scratch)
            with ExitStack() as stack:
                puts = {k: stack.enter_context(o.segment(draft / k)) for k, o in outputs.items()}
                for number, frame, drawn in islice(rendered, len(act)):
                    for kind, put in puts.items():
                        put(number, Drawing(drawn[kind], frame.stamp) if kind in drawn else frame)
            keep(draft, folder_of(act, kept))


def _rendered(
    production: Production, acts: Sequence[range], progress: Progress
) -> Iterator[tuple[int, Frame, dict[str, np.ndarray]]]:
    footage, part, stamps = production.footage, production.part, production.timeline.stamps
    cue, wanted = production.stage.cue(acts[0].start), iter(acts)
    frames, act = footage.frames(cue, stamps), next(wanted)
    for number in range(cue, acts[-1].stop):
        if not (frame := next(frames, None)) or frame.stamp != stamps[number]:
            raise AgetoolError(
                f"{footage.path} no longer reads as it did, at frame {number}. "
                "Wait until nothing else is writing it, and run this again."
            )
        act = next(wanted) if number == act.stop else act
        if number < act.start:
            production.stage.watch(number, frame)
        else:
            yield number, frame, production.render(number, frame)
            progress("Rendering", number + 1 - part.start, len(part))


@dataclass(frozen=True)
class Shoot:
    """What a worker needs to render any act. Its paths are on storage that all workers share."""

    source: Path
    target: Target
    brief: Brief
    analysis: Path
    kept: Path  # named for all that decides the frames
    scratch: Path
    ways: dict[str, object]  # how each output is encoded

    def __hash__(self) -> int:
        return hash(self.kept)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Shoot) and (other.kept, other.scratch) == (self.kept, self.scratch)


def render_on(
    pool: Pool, shoot: Shoot, acts: Sequence[range], part: range, progress: Progress
) -> None:
    done = len(part) - sum(map(len, acts))
    for (act,), is_rendered in results(pool, _render_act, ([act] for act in acts), shoot):
        if not is_rendered:
            raise AgetoolError(
                f"Two workers died rendering frames {act.start} to {act.stop - 1} of "
                f"{shoot.source}. Check their memory, and run this again."
            )
        done += len(act)
        progress("Rendering", done, len(part))


@lru_cache(1)
def _set_up(shoot: Shoot) -> tuple[Production, Outputs]:
    shoot.brief.models.load()
    footage, brief = open_footage(shoot.source, shoot.brief.colorspace), shoot.brief
    analysis = brief.sheet.analysis if brief.sheet else Analysis.load(shoot.analysis)
    outputs = rehearsed(
        footage, shoot.target.output, brief, new_folder(shoot.scratch), only_video=True
    )
    if any(outputs[kind].way != way for kind, way in shoot.ways.items()):
        raise AgetoolError("A worker has other encoders. Install the same PyAV everywhere.")
    outputs = {kind: outputs[kind] for kind in shoot.ways}
    return Production(footage, analysis, brief, shoot.target.change, Record()), outputs


def _render_act(acts: Sequence[range], shoot: Shoot) -> bool:
    if not shoot.scratch.is_dir():
        raise AgetoolError(f"A worker cannot see {shoot.scratch}. Put it on shared storage.")
    production, outputs = _set_up(shoot)
    production.begin()
    render_here(production, acts, outputs, shoot.kept, shoot.scratch, lambda *_: alive())
    return True
