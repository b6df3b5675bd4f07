"""Laying each person's edit on their frames.

Frames fall into acts, on a fixed grid. An act depends only on its own frames and a few before it,
so it comes out the same whether a run reaches it, resumes at it, or renders nothing else.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from agetool.ageing.head import Head
from agetool.ageing.render import Renderer
from agetool.ageing.watch import Watcher, watch
from agetool.faces.analysis import Analysis
from agetool.faces.smooth import Glimpse, slip_between
from agetool.faces.track import Sighting, Track
from agetool.jobs.models import Models
from agetool.jobs.wardrobe import Costume, Wardrobe
from agetool.media.footage import Frame
from agetool.picture import Picture

LEAD_IN = 8  # frames for which the next act's watcher learns the head before it takes over
ACT_SECONDS = 20  # of processor time, at the costs below
PIXEL_COST, FACE_COST, WORKER_START = 2e-8, 0.012, 3
SHORTEST_ACT, LONGEST_ACT = 12, 240


@dataclass
class _Actor:
    track: Track
    costume: Costume
    sightings: Iterator[Sighting]
    watcher: Watcher
    understudy: Watcher
    dressed: tuple[float, Renderer] | None = None


def faces_on(costumes: Sequence[Costume], frames: int) -> np.ndarray:
    """Count the faces that are edited in each frame."""
    faces = np.zeros(frames, np.int16)
    for track in (track for costume in costumes for track in costume.tracks):
        faces[track.first : track.end] += 1
    return faces


class Stage:
    def __init__(
        self,
        costumes: Sequence[Costume],
        wardrobe: Wardrobe,
        analysis: Analysis,
        pixels: float,
        models: Models,
    ) -> None:
        self._models, self._wardrobe = models, wardrobe
        self._seconds = analysis.timeline.seconds
        entrances = [(track, costume) for costume in costumes for track in costume.tracks]
        self._waiting = deque(sorted(entrances, key=lambda entrance: entrance[0].first))
        self._records = {analysis.record, *(t.record for c in costumes for t in c.role.tracks)}
        self._on: list[_Actor] = []
        self._faces, self._codec_cost = (
            faces_on(costumes, len(analysis.timeline)),
            pixels * PIXEL_COST,
        )
        cost = self._codec_cost + int(self._faces.max()) * FACE_COST
        self._act = int(np.clip(ACT_SECONDS / cost, SHORTEST_ACT, LONGEST_ACT))

    def would_idle(self, acts: Sequence[range], cores: int) -> bool:
        """Say whether the codecs, which use every core, would wait on rendering, which uses one."""
        rendering = FACE_COST * sum(int(self._faces[act.start : act.stop].sum()) for act in acts)
        shared = (rendering + self._codec_cost * sum(map(len, acts))) / cores
        return rendering > shared + WORKER_START

    def acts(self, part: range) -> list[range]:
        starts = range(part.start - part.start % self._act, part.stop, self._act)
        return [range(max(at, part.start), min(at + self._act, part.stop)) for at in starts]

    def cue(self, frame: int) -> int:
        """Return the frame from which to `watch`, so as to `render` from this one."""
        return max(frame - frame % self._act - LEAD_IN, 0)

    def watch(self, number: int, frame: Frame) -> list[tuple[_Actor, int, Sighting, Head]]:
        """Call this or `render` for each frame in turn. Every head is seen before any is edited."""
        self._enter(number)
        if not self._on:
            return []
        fields, seen = frame.picture().fields(), []
        everyone = [face for record in self._records for face in record.everyone_in(number)]
        sightings = []
        for actor in self._on:
            if number % self._act == 0:
                actor.watcher, actor.understudy = actor.understudy, Watcher()
            others = [place for path, place in everyone if path != actor.track.path]
            sightings.append(replace(next(actor.sightings), others=others))
        for row, field in enumerate(fields):
            sightings = [_moved_on(s, *fields) for s in sightings] if row else sightings
            pairs = list(zip(self._on, sightings, strict=True))
            watchers = [(actor.watcher, sighting) for actor, sighting in pairs]
            if -number % self._act in range(1, LEAD_IN + 1):
                watchers += [(actor.understudy, sighting) for actor, sighting in pairs]
            heads = watch(self._models.parser, field, watchers)
            seen += [(a, row, s, head) for (a, s), head in zip(pairs, heads, strict=False)]
        return seen

    def render(self, number: int, frame: Frame, matte: Picture | None = None) -> None:
        seen = self.watch(number, frame)
        fields = frame.editable().fields() if seen else []
        for actor, row, sighting, head in seen:
            place = actor.costume.place_at(number, self._seconds)
            if not actor.dressed or actor.dressed[0] != place:
                edit = self._wardrobe.edit(actor.costume, place)
                actor.dressed = place, self._models.artist.renderer(edit)
            actor.dressed[1].render(fields[row], sighting, head, matte and matte.fields()[row])

    def _enter(self, number: int) -> None:
        self._on = [actor for actor in self._on if actor.track.end > number]
        while self._waiting and self._waiting[0][0].first <= number:
            track, costume = self._waiting.popleft()
            if track.end > number:
                actor = _Actor(track, costume, track.sightings(number), Watcher(), Watcher())
                self._on.append(actor)


def _moved_on(sighting: Sighting, first: Picture, second: Picture) -> Sighting:
    """Carry a mesh to the second field. It is measured, since both may show the same instant."""
    slip, _ = slip_between(Glimpse.of(first, sighting.mesh), Glimpse.of(second, sighting.mesh))
    return replace(sighting, mesh=sighting.mesh + np.pad(slip, ((0, 0), (0, 1))))
