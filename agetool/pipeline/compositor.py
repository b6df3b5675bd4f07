"""Compositing each person's edit onto their frames.

Frames are divided into segments on a fixed grid. A segment depends only on its own frames and
`LEAD_IN` frames before it, so it comes out the same whether a run reaches it, resumes at it, or
renders nothing else.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from agetool.ageing.head import HeadCrop
from agetool.ageing.head_state import HeadState, update_heads
from agetool.ageing.layers import Layers, draw_parts
from agetool.ageing.render import Renderer
from agetool.faces.observation import Observation
from agetool.imaging.picture import Picture
from agetool.media.footage import Frame
from agetool.pipeline.edit_cache import EditCache
from agetool.pipeline.models import Models
from agetool.pipeline.person_plan import PersonPlan
from agetool.tracking.analysis import Analysis
from agetool.tracking.smoothing import FlowPatch, flow_residual
from agetool.tracking.track import Track

LEAD_IN = 8  # frames before a segment over which its `HeadState` is warmed up
SEGMENT_SECONDS = 20  # the CPU time to aim for in one segment, at the costs below
PIXEL_COST = 2e-8  # CPU seconds to decode and encode one pixel
FACE_COST = 0.012  # CPU seconds to render one face in one frame
WORKER_START = 3  # seconds to start worker processes
SHORTEST_SEGMENT, LONGEST_SEGMENT = 12, 240  # frames


@dataclass
class _ActiveFace:
    """A track that is being edited in the current frame."""

    track: Track
    person_plan: PersonPlan
    observations: Iterator[Observation]
    state: HeadState
    next_state: HeadState  # replaces `state` at the start of the next segment
    renderer: tuple[tuple, Renderer] | None = None  # with the settings that it was made for


@dataclass(frozen=True)
class VisibleFace:
    """A face as it was rendered in one frame, or in the first field of one."""

    person_plan: PersonPlan
    observation: Observation
    head: HeadCrop
    renderer: Renderer


def edited_face_counts(person_plans: Sequence[PersonPlan], frames: int) -> np.ndarray:
    """Return the number of edited faces in each frame, as (frames,) int16."""
    faces = np.zeros(frames, np.int16)
    for track in (track for person_plan in person_plans for track in person_plan.tracks):
        faces[track.first : track.end] += 1
    return faces


class Compositor:
    """Renders the edits onto frames, in order. `pixels` is the number in one frame."""

    def __init__(
        self,
        person_plans: Sequence[PersonPlan],
        edit_cache: EditCache,
        analysis: Analysis,
        pixels: float,
        models: Models,
    ) -> None:
        self._models, self._edit_cache = models, edit_cache
        self._seconds = analysis.timeline.seconds
        starts = [
            (track, person_plan) for person_plan in person_plans for track in person_plan.tracks
        ]
        self._waiting = deque(sorted(starts, key=lambda start: start[0].first))
        self._stores = {analysis.store, *(t.store for p in person_plans for t in p.role.tracks)}
        self._active: list[_ActiveFace] = []
        self._face_counts = edited_face_counts(person_plans, len(analysis.timeline))
        self._codec_cost = pixels * PIXEL_COST
        cost = self._codec_cost + int(self._face_counts.max()) * FACE_COST
        self._segment_length = int(
            np.clip(SEGMENT_SECONDS / cost, SHORTEST_SEGMENT, LONGEST_SEGMENT)
        )

    def workers_would_help(self, segments: Sequence[range], cores: int) -> bool:
        """Say whether worker processes would be faster than this one.

        The codecs use every core but rendering uses one, so with many faces the codecs wait.
        """
        rendering = FACE_COST * sum(
            int(self._face_counts[segment.start : segment.stop].sum()) for segment in segments
        )
        shared = (rendering + self._codec_cost * sum(map(len, segments))) / cores
        return rendering > shared + WORKER_START

    def segments(self, part: range) -> list[range]:
        """Split a range of frames at the segment grid."""
        starts = range(
            part.start - part.start % self._segment_length, part.stop, self._segment_length
        )
        return [
            range(max(at, part.start), min(at + self._segment_length, part.stop)) for at in starts
        ]

    def first_frame_needed(self, frame: int) -> int:
        """Return the frame from which to call `advance`, in order to `render` from `frame`."""
        return max(frame - frame % self._segment_length - LEAD_IN, 0)

    def advance(
        self, number: int, frame: Frame
    ) -> list[tuple[_ActiveFace, int, Observation, HeadCrop]]:
        """Update each face's state from a frame, without editing it.

        Call this or `render` for each frame in turn. Returns (face, field index, observation, head
        crop) for each face in each field. All are cropped before any is edited.
        """
        self._update_active(number)
        if not self._active:
            return []
        fields, visible = frame.picture().fields(), []
        all_faces = [face for store in self._stores for face in store.everyone_in(number)]
        observations = []
        for active in self._active:
            if number % self._segment_length == 0:
                active.state, active.next_state = active.next_state, HeadState()
            others = [place for other, place in all_faces if other != active.track.tracklet_id]
            observations.append(replace(next(active.observations), others=others))
        for field_index, field in enumerate(fields):
            observations = (
                [_in_second_field(s, *fields) for s in observations]
                if field_index
                else observations
            )
            pairs = list(zip(self._active, observations, strict=True))
            states = [(active.state, observation) for active, observation in pairs]
            if -number % self._segment_length in range(1, LEAD_IN + 1):
                states += [(active.next_state, observation) for active, observation in pairs]
            heads = update_heads(self._models.parser, field, states)
            visible += [
                (a, field_index, s, head) for (a, s), head in zip(pairs, heads, strict=False)
            ]
        return visible

    def render(self, number: int, frame: Frame, layers: Layers | None = None) -> list[VisibleFace]:
        """Edit the frame in place, and draw on any `layers`."""
        visible, faces = self.advance(number, frame), []
        fields = frame.editable().fields() if visible else []
        layers_by_field = [
            {name: layer.fields()[index] for name, layer in (layers or {}).items()}
            for index in range(len(fields))
        ]
        for _, index, _, head in visible if layers and "skin" in layers else ():
            draw_parts(layers_by_field[index], fields[index], head)
        for active, index, observation, head in visible:
            renderer = self._renderer(active, number)
            renderer.render(fields[index], observation, head, layers_by_field[index])
            faces += [VisibleFace(active.person_plan, observation, head, renderer)] * (not index)
        return faces

    def _renderer(self, active: _ActiveFace, number: int) -> Renderer:
        plan, seconds = active.person_plan, self._seconds
        settings = plan.plan_index_at(number, seconds), plan.keyed_at(number, seconds)
        if not active.renderer or active.renderer[0] != settings:
            edit = self._edit_cache.edit(plan, *settings)
            active.renderer = settings, self._models.ageing_model.renderer(edit, plan.retouch)
        return active.renderer[1]

    def _update_active(self, number: int) -> None:
        self._active = [active for active in self._active if active.track.end > number]
        while self._waiting and self._waiting[0][0].first <= number:
            track, person_plan = self._waiting.popleft()
            if track.end > number:
                active = _ActiveFace(
                    track, person_plan, track.observations(number), HeadState(), HeadState()
                )
                self._active.append(active)


def _in_second_field(observation: Observation, first: Picture, second: Picture) -> Observation:
    """Move a mesh to the second field by optical flow, as the fields may show the same instant."""
    motion, _ = flow_residual(
        FlowPatch.of(first, observation.mesh), FlowPatch.of(second, observation.mesh)
    )
    return replace(observation, mesh=observation.mesh + np.pad(motion, ((0, 0), (0, 1))))
