"""Rendering a video's segments, each into its own folder, in this process or on a worker pool."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np

from agetool.errors import AgetoolError
from agetool.files import new_folder
from agetool.media.auxiliary import AuxiliaryFrame, comparison_half
from agetool.media.footage import Footage, Frame
from agetool.media.outputs import ClipOutput, SequenceOutput, auxiliary_output, result_output
from agetool.media.photos.photo import Photo
from agetool.media.prefetch import prefetched
from agetool.media.sequences.new_frames import Pixels
from agetool.media.video.clip import Clip
from agetool.pipeline.analyse import open_footage
from agetool.pipeline.file_job import FileJob
from agetool.pipeline.job_settings import JobSettings
from agetool.pipeline.person_plan import PersonPlan
from agetool.pipeline.pools import WorkerPool, heartbeat, run_groups
from agetool.pipeline.request import Target
from agetool.pipeline.work_folder import commit_to_cache
from agetool.progress import Progress
from agetool.tracking.analysis import Analysis
from agetool.tracking.store import TrackStore

Outputs = dict[str, ClipOutput | SequenceOutput]  # by kind: "output", or an auxiliary's

# Rendered frames that may wait for the writer. An encoder takes a burst of frames at the start of
# a segment, and a sequence's frames are too large to queue as many.
CLIP_QUEUE, SEQUENCE_QUEUE = 12, 4


def prepared_outputs(
    footage: Footage,
    output: Path,
    job_settings: JobSettings,
    scratch: Path,
    has_gpu: bool = False,
    only_video: bool = False,
) -> Outputs:
    """Set up a writer for the result, and for each auxiliary output that was asked for."""
    request, picture = job_settings.request, next(footage.frames()).picture()
    settings = request.encoding, request.fps, scratch / "output", has_gpu, only_video
    outputs: Outputs = {"output": result_output(output, footage, *settings)}
    for kind, path in request.auxiliaries.items():
        sample = picture.blank().planes[0].samples if kind == "matte" else None
        if kind == "compare":
            sample = np.hstack([comparison_half(picture)] * 2)
        outputs[kind] = auxiliary_output(path, sample, footage, request.fps, scratch / kind)
    return outputs


def segment_folder(segment: range, cache_folder: Path) -> Path:
    """Return a segment's folder, which exists only once the whole segment is written."""
    return cache_folder / str(segment.start)


def render_here(
    file_job: FileJob,
    segments: Sequence[range],
    outputs: Outputs,
    cache_folder: Path,
    scratch: Path,
    progress: Progress,
) -> None:
    """Render segments in this process, decoding once from the first to the last."""
    depth = (
        CLIP_QUEUE
        if isinstance(file_job.footage, Clip) and "passes" not in outputs
        else SEQUENCE_QUEUE
    )
    with closing(prefetched(_rendered(file_job, segments, progress), depth)) as rendered:
        for segment in segments:
            draft = new_folder(scratch)
            with ExitStack() as stack:
                writers = {k: stack.enter_context(o.segment(draft / k)) for k, o in outputs.items()}
                for number, frame, pictures in islice(rendered, len(segment)):
                    for kind, write in writers.items():
                        write(
                            number,
                            AuxiliaryFrame(pictures[kind], frame.stamp)
                            if kind in pictures
                            else frame,
                        )
            commit_to_cache(draft, segment_folder(segment, cache_folder))


def _rendered(
    file_job: FileJob, segments: Sequence[range], progress: Progress
) -> Iterator[tuple[int, Frame, dict[str, Pixels]]]:
    """Yield each frame's number, the edited frame and its auxiliary pictures."""
    footage, part, stamps = file_job.footage, file_job.part, file_job.timeline.stamps
    first, wanted = file_job.compositor.first_frame_needed(segments[0].start), iter(segments)
    frames, segment = footage.frames(first, stamps), next(wanted)
    for number in range(first, segments[-1].stop):
        if not (frame := next(frames, None)) or frame.stamp != stamps[number]:
            raise AgetoolError(
                f"{footage.path} no longer reads as it did, at frame {number}. "
                "Wait until nothing else is writing it, and run this again."
            )
        segment = next(wanted) if number == segment.stop else segment
        if number < segment.start:
            file_job.compositor.advance(number, frame)
        else:
            yield number, frame, file_job.render(number, frame)
            progress("Rendering", number + 1 - part.start, len(part))


@dataclass(frozen=True)
class RenderTask:
    """What a worker needs to render any segment. Its paths are on storage that workers share."""

    source: Path
    target: Target
    job_settings: JobSettings
    analysis: Path
    cache_folder: Path  # for finished segments; its name hashes everything that affects them
    scratch: Path
    encodings: dict[str, object]  # each output's encoder settings, which a worker must reproduce
    has_gpu: bool  # whether to try the GPU's encoder
    span: range | None  # of the source's frames, if it is an excerpt
    person_plans: Sequence[PersonPlan] | None  # as for `FileJob`

    def __hash__(self) -> int:
        return hash(self.cache_folder)

    def __eq__(self, other: object) -> bool:
        folders = self.cache_folder, self.scratch
        return isinstance(other, RenderTask) and (other.cache_folder, other.scratch) == folders


def render_on(
    pool: WorkerPool,
    render_task: RenderTask,
    segments: Sequence[range],
    part: range,
    progress: Progress,
) -> None:
    """Render segments on a pool, one to a task. `part` is all the frames, for progress."""
    done = len(part) - sum(map(len, segments))
    for (segment,), is_rendered in run_groups(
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
    """Open the job in a worker, once for all the segments that it is given."""
    render_task.job_settings.models.load()
    job_settings = render_task.job_settings
    footage = open_footage(render_task.source, job_settings.colorspace)
    if render_task.span and not isinstance(footage, Photo):
        footage = footage.excerpt(render_task.span)
    analysis = (
        job_settings.sheet.analysis if job_settings.sheet else Analysis.load(render_task.analysis)
    )
    outputs = prepared_outputs(
        footage,
        render_task.target.output,
        job_settings,
        new_folder(render_task.scratch),
        render_task.has_gpu,
        only_video=True,
    )
    if any(
        outputs[kind].encoder_settings != encoding_used
        for kind, encoding_used in render_task.encodings.items()
    ):
        raise AgetoolError("A worker has other encoders. Install the same PyAV everywhere.")
    outputs = {kind: outputs[kind] for kind in render_task.encodings}
    target, plans = render_task.target, render_task.person_plans
    return FileJob(footage, analysis, job_settings, target, TrackStore(), plans), outputs


def _render_segment(segments: Sequence[range], render_task: RenderTask) -> bool:
    if not render_task.scratch.is_dir():
        raise AgetoolError(f"A worker cannot see {render_task.scratch}. Put it on shared storage.")
    file_job, outputs = _set_up(render_task)
    file_job.begin()
    render_here(
        file_job,
        segments,
        outputs,
        render_task.cache_folder,
        render_task.scratch,
        lambda *_: heartbeat(),
    )
    return True
