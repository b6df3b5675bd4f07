"""Laying each person's edit on their frames.

Frames fall into acts of equal length. An act depends only on its own frames and a few before it,
so it comes out the same whether a run reaches it, resumes at it, or renders nothing else.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from agetool.ageing.head import Head
from agetool.ageing.render import Renderer
from agetool.ageing.watch import Watcher
from agetool.faces.analysis import Analysis
from agetool.faces.smooth import Glimpse, slip_between
from agetool.faces.track import Sighting, Track
from agetool.jobs.models import Models
from agetool.jobs.wardrobe import Costume, Wardrobe
from agetool.media.footage import Frame
from agetool.picture import Picture

LEAD_IN = 8  # frames for which the next act's watcher learns the head before it takes over
ACT_SECONDS = 40  # of work on two slow cores, at the costs below
PIXEL_COST, FACE_COST = 1.5e-7, 0.04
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
        most = int(faces_on(costumes, len(analysis.timeline)).max())
        cost = pixels * PIXEL_COST + most * FACE_COST
        self._act = int(np.clip(ACT_SECONDS / cost, SHORTEST_ACT, LONGEST_ACT))

    def acts(self, part: range) -> list[range]:
        starts = range(part.start - part.start % self._act, part.stop, self._act)
        return [range(max(at, part.start), min(at + self._act, part.stop)) for at in starts]

    def cue(self, frame: int) -> int:
        """Return the frame from which to `watch`, so as to `render` from this one."""
        return max(frame - frame % self._act - LEAD_IN, 0)

    def watch(self, number: int, frame: Frame) -> list[tuple[_Actor, int, Sighting, Head]]:
        """Call this or `render` for each frame in turn. Every head is seen before any is edited."""
        self._enter(number)
        fields, seen = frame.picture().fields() if self._on else [], []
        for actor in self._on:
            if number % self._act == 0:
                actor.watcher, actor.understudy = actor.understudy, Watcher(self._models.parser)
            others = [o for r in self._records for o in r.everyone_in(number, but=actor.track.path)]
            sighting = replace(next(actor.sightings), others=others)
            for row, field in enumerate(fields):
                sighting = _moved_on(sighting, *fields) if row else sighting
                seen.append((actor, row, sighting, actor.watcher.look(field, sighting)))
                if -number % self._act in range(1, LEAD_IN + 1):
                    actor.understudy.look(field, sighting)
        return seen

    def render(self, number: int, frame: Frame, matte: Picture | None = None) -> None:
        seen = self.watch(number, frame)
        fields = frame.editable().fields() if seen else []
        for actor, row, sighting, head in seen:
            place = actor.costume.place_at(number, self._seconds)
            if not actor.dressed or actor.dressed[0] != place:
                edit = self._wardrobe.edit(actor.costume, place)
                actor.dressed = place, Renderer(edit, self._models.artist.editor.layout)
            actor.dressed[1].render(fields[row], sighting, head, matte and matte.fields()[row])

    def _enter(self, number: int) -> None:
        self._on = [actor for actor in self._on if actor.track.end > number]
        while self._waiting and self._waiting[0][0].first <= number:
            track, costume = self._waiting.popleft()
            if track.end > number:
                watchers = Watcher(self._models.parser), Watcher(self._models.parser)
                self._on.append(_Actor(track, costume, track.sightings(number), *watchers))


def _moved_on(sighting: Sighting, first: Picture, second: Picture) -> Sighting:
    """Carry a mesh to the second field. It is measured, since both may show the same instant."""
    slip, _ = slip_between(Glimpse.of(first, sighting.mesh), Glimpse.of(second, sighting.mesh))
    return replace(sighting, mesh=sighting.mesh + np.pad(slip, ((0, 0), (0, 1))))
