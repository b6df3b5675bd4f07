"""Laying each person's edit on their frames.

Frames fall into acts, on a fixed grid. An act depends only on its own frames and a few before it,
so it comes out the same whether a run reaches it, resumes at it, or renders nothing else.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from agetool.ageing.head import HeadCrop
from agetool.ageing.head_state import HeadState, update_heads
from agetool.ageing.render import Renderer
from agetool.faces.observation import Observation
from agetool.imaging.picture import Picture
from agetool.media.footage import Frame
from agetool.pipeline.edit_cache import EditCache
from agetool.pipeline.models import Models
from agetool.pipeline.person_plan import PersonPlan
from agetool.tracking.analysis import Analysis
from agetool.tracking.smoothing import FlowPatch, slip_between
from agetool.tracking.track import Track

LEAD_IN = 8  # frames for which the next act's watcher learns the head before it takes over
SEGMENT_SECONDS = 20  # of processor time, at the costs below
PIXEL_COST, FACE_COST, WORKER_START = 2e-8, 0.012, 3
SHORTEST_SEGMENT, LONGEST_SEGMENT = 12, 240


@dataclass
class _ActiveFace:
    track: Track
    person_plan: PersonPlan
    observations: Iterator[Observation]
    state: HeadState
    next_state: HeadState
    renderer: tuple[float, Renderer] | None = None


def edited_face_counts(person_plans: Sequence[PersonPlan], frames: int) -> np.ndarray:
    """Count the faces that are edited in each frame."""
    faces = np.zeros(frames, np.int16)
    for track in (track for person_plan in person_plans for track in person_plan.tracks):
        faces[track.first : track.end] += 1
    return faces


class Compositor:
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
        self._stores = {analysis.store, *(t.store for c in person_plans for t in c.role.tracks)}
        self._active: list[_ActiveFace] = []
        self._faces, self._codec_cost = (
            edited_face_counts(person_plans, len(analysis.timeline)),
            pixels * PIXEL_COST,
        )
        cost = self._codec_cost + int(self._faces.max()) * FACE_COST
        self._segment = int(np.clip(SEGMENT_SECONDS / cost, SHORTEST_SEGMENT, LONGEST_SEGMENT))

    def would_idle(self, segments: Sequence[range], cores: int) -> bool:
        """Say whether the codecs, which use every core, would wait on rendering, which uses one."""
        rendering = FACE_COST * sum(
            int(self._faces[segment.start : segment.stop].sum()) for segment in segments
        )
        shared = (rendering + self._codec_cost * sum(map(len, segments))) / cores
        return rendering > shared + WORKER_START

    def segments(self, part: range) -> list[range]:
        starts = range(part.start - part.start % self._segment, part.stop, self._segment)
        return [range(max(at, part.start), min(at + self._segment, part.stop)) for at in starts]

    def first_frame_needed(self, frame: int) -> int:
        """Return the frame from which to `update_heads`, so as to `render` from this one."""
        return max(frame - frame % self._segment - LEAD_IN, 0)

    def watch(
        self, number: int, frame: Frame
    ) -> list[tuple[_ActiveFace, int, Observation, HeadCrop]]:
        """Call this or `render` for each frame in turn. Every head is seen before any is edited."""
        self._enter(number)
        if not self._active:
            return []
        fields, seen = frame.picture().fields(), []
        everyone = [face for store in self._stores for face in store.everyone_in(number)]
        observations = []
        for active in self._active:
            if number % self._segment == 0:
                active.state, active.next_state = active.next_state, HeadState()
            others = [place for path, place in everyone if path != active.track.path]
            observations.append(replace(next(active.observations), others=others))
        for row, field in enumerate(fields):
            observations = [_moved_on(s, *fields) for s in observations] if row else observations
            pairs = list(zip(self._active, observations, strict=True))
            states = [(active.state, observation) for active, observation in pairs]
            if -number % self._segment in range(1, LEAD_IN + 1):
                states += [(active.next_state, observation) for active, observation in pairs]
            heads = update_heads(self._models.parser, field, states)
            seen += [(a, row, s, head) for (a, s), head in zip(pairs, heads, strict=False)]
        return seen

    def render(self, number: int, frame: Frame, matte: Picture | None = None) -> None:
        seen = self.watch(number, frame)
        fields = frame.editable().fields() if seen else []
        for active, row, observation, head in seen:
            place = active.person_plan.place_at(number, self._seconds)
            if not active.renderer or active.renderer[0] != place:
                edit = self._edit_cache.edit(active.person_plan, place)
                active.renderer = place, self._models.ageing_model.renderer(edit)
            active.renderer[1].render(fields[row], observation, head, matte and matte.fields()[row])

    def _enter(self, number: int) -> None:
        self._active = [active for active in self._active if active.track.end > number]
        while self._waiting and self._waiting[0][0].first <= number:
            track, person_plan = self._waiting.popleft()
            if track.end > number:
                active = _ActiveFace(
                    track, person_plan, track.observations(number), HeadState(), HeadState()
                )
                self._active.append(active)


def _moved_on(observation: Observation, first: Picture, second: Picture) -> Observation:
    """Carry a mesh to the second field. It is measured, since both may show the same instant."""
    slip, _ = slip_between(
        FlowPatch.of(first, observation.mesh), FlowPatch.of(second, observation.mesh)
    )
    return replace(observation, mesh=observation.mesh + np.pad(slip, ((0, 0), (0, 1))))
