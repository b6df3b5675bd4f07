"""Rendering a film's acts, each into a folder of its own: in this process, or over a cluster."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np

from agetool.errors import AgetoolError
from agetool.files import new_folder
from agetool.media.auxiliary import AuxiliaryFrame, as_shown
from agetool.media.footage import Footage, Frame
from agetool.media.outputs import ClipOutput, SequenceOutput, auxiliary_output
from agetool.media.prefetch import prefetched
from agetool.media.sequences.sequence import ImageSequence, SequencePattern
from agetool.media.video.clip import Clip
from agetool.pipeline.analyse import open_footage
from agetool.pipeline.file_job import FileJob
from agetool.pipeline.job_settings import JobSettings
from agetool.pipeline.pools import WorkerPool, heartbeat, results
from agetool.pipeline.request import Target
from agetool.pipeline.work_folder import keep
from agetool.progress import Progress
from agetool.tracking.analysis import Analysis
from agetool.tracking.store import TrackStore

Outputs = dict[str, ClipOutput | SequenceOutput]


def prepared_outputs(
    footage: Footage,
    output: Path,
    job_settings: JobSettings,
    scratch: Path,
    has_gpu: bool = False,
    only_video: bool = False,
) -> Outputs:
    outputs: Outputs = {}
    picture = next(footage.frames()).picture()
    if isinstance(footage, Clip):
        video, encoding = footage.video, job_settings.request.encoding
        outputs["output"] = ClipOutput(
            output, video, encoding, scratch / "output", footage, has_gpu, only_video
        )
    else:
        video, pattern = None, SequencePattern.of(output)
        assert pattern and isinstance(footage, ImageSequence)
        size = np.mean([path.stat().st_size for path in footage.files.values()])
        outputs["output"] = SequenceOutput(pattern, float(size), is_numbered=True)
    samples = {"matte": lambda: picture.blank().planes[0].samples}
    samples["compare"] = lambda: np.hstack([as_shown(picture)] * 2)
    for kind, path in job_settings.request.auxiliaries.items():
        outputs[kind] = auxiliary_output(
            path, samples[kind](), footage.clock, video, scratch / kind
        )
    return outputs


def folder_of(segment: range, kept: Path) -> Path:
    """It appears only when all of the act is written."""
    return kept / str(segment.start)


def render_here(
    file_job: FileJob,
    segments: Sequence[range],
    outputs: Outputs,
    kept: Path,
    scratch: Path,
    progress: Progress,
) -> None:
    """Decode once, from the first of these acts to the last."""
    # An encoder takes a burst of frames when it starts an act. Stills are too large to queue.
    depth = 12 if isinstance(file_job.footage, Clip) else 4
    with closing(prefetched(_rendered(file_job, segments, progress), depth)) as rendered:
        for segment in segments:
            draft = new_folder(scratch)
            with ExitStack() as stack:
                puts = {k: stack.enter_context(o.segment(draft / k)) for k, o in outputs.items()}
                for number, frame, drawn in islice(rendered, len(segment)):
                    for kind, put in puts.items():
                        put(
                            number,
                            AuxiliaryFrame(drawn[kind], frame.stamp) if kind in drawn else frame,
                        )
            keep(draft, folder_of(segment, kept))


def _rendered(
    file_job: FileJob, segments: Sequence[range], progress: Progress
) -> Iterator[tuple[int, Frame, dict[str, np.ndarray]]]:
    footage, part, stamps = file_job.footage, file_job.part, file_job.timeline.stamps
    first_frame_needed, wanted = (
        file_job.compositor.first_frame_needed(segments[0].start),
        iter(segments),
    )
    frames, segment = footage.frames(first_frame_needed, stamps), next(wanted)
    for number in range(first_frame_needed, segments[-1].stop):
        if not (frame := next(frames, None)) or frame.stamp != stamps[number]:
            raise AgetoolError(
                f"{footage.path} no longer reads as it did, at frame {number}. "
                "Wait until nothing else is writing it, and run this again."
            )
        segment = next(wanted) if number == segment.stop else segment
        if number < segment.start:
            file_job.compositor.watch(number, frame)
        else:
            yield number, frame, file_job.render(number, frame)
            progress("Rendering", number + 1 - part.start, len(part))


@dataclass(frozen=True)
class RenderTask:
    """What a worker needs to render any act. Its paths are on storage that all workers share."""

    source: Path
    target: Target
    job_settings: JobSettings
    analysis: Path
    kept: Path  # named for all that decides the frames
    scratch: Path
    ways: dict[str, object]  # how each output is encoded

    def __hash__(self) -> int:
        return hash(self.kept)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RenderTask) and (other.kept, other.scratch) == (
            self.kept,
            self.scratch,
        )


def render_on(
    pool: WorkerPool,
    render_task: RenderTask,
    segments: Sequence[range],
    part: range,
    progress: Progress,
) -> None:
    done = len(part) - sum(map(len, segments))
    for (segment,), is_rendered in results(
        pool, _render_segment, ([segment] for segment in segments), render_task
    ):
        if not is_rendered:
            raise AgetoolError(
                f"Two workers died rendering frames {segment.start} to {segment.stop - 1} of "
                f"{render_task.source}. Check their memory, and run this again."
            )
        done += len(segment)
        progress("Rendering", done, len(part))


@lru_cache(1)
def _set_up(render_task: RenderTask) -> tuple[FileJob, Outputs]:
    render_task.job_settings.models.load()
    footage, job_settings = (
        open_footage(render_task.source, render_task.job_settings.colorspace),
        render_task.job_settings,
    )
    analysis = (
        job_settings.sheet.analysis if job_settings.sheet else Analysis.load(render_task.analysis)
    )
    outputs = prepared_outputs(
        footage,
        render_task.target.output,
        job_settings,
        new_folder(render_task.scratch),
        only_video=True,
    )
    if any(outputs[kind].way != way for kind, way in render_task.ways.items()):
        raise AgetoolError("A worker has other encoders. Install the same PyAV everywhere.")
    outputs = {kind: outputs[kind] for kind in render_task.ways}
    return FileJob(
        footage, analysis, job_settings, render_task.target.change, TrackStore()
    ), outputs


def _render_segment(segments: Sequence[range], render_task: RenderTask) -> bool:
    if not render_task.scratch.is_dir():
        raise AgetoolError(f"A worker cannot see {render_task.scratch}. Put it on shared storage.")
    file_job, outputs = _set_up(render_task)
    file_job.begin()
    render_here(
        file_job, segments, outputs, render_task.kept, render_task.scratch, lambda *_: heartbeat()
    )
    return True
