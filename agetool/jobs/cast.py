"""The people of one file: deciding each one's edit, and laying it on their frames."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from agetool.ageing.balance import balanced
from agetool.ageing.plan import Change, Plan, plan_for
from agetool.ageing.render import Renderer
from agetool.ageing.skin import Skin
from agetool.faces.parse import HeadParser
from agetool.faces.track import Sighting, Track
from agetool.jobs.models import Models
from agetool.jobs.summary import Person
from agetool.picture import Picture


def skin_of(track: Track, models: Models) -> Skin:
    """Average the track's clearest views."""
    skins = [
        Skin.of(
            view.head, view.mesh, HeadParser(models.parser).parse(view.head), models.editor.layout
        )
        for view in track.views()
    ]
    visible = np.array([skin.visible for skin in skins])
    tone = sum(skin.tone * skin.visible[..., None] for skin in skins)
    return Skin(tone / (visible.sum(0)[..., None] + 1e-3), visible.max(0))


def renderers_for(roles: Sequence[tuple[Track, Plan]], models: Models) -> Iterator[Renderer]:
    """Run the CAAE a batch at a time, as the renderers are needed."""
    for start in range(0, len(roles), models.batch_size):
        tracks, plans = zip(*roles[start : start + models.batch_size], strict=True)
        skins = {track: skin_of(track, models) for track in set(tracks)}  # a preview repeats one
        codes = models.editor.encode([skins[track] for track in tracks], plans)
        layout, edits = models.editor.layout, models.editor.decode(codes, plans)
        for track, plan, edit in zip(tracks, plans, edits, strict=True):
            edit = balanced(edit, plan, track.views()[-1], layout, models.parser, models.estimator)
            yield Renderer(edit, layout, models.parser)


class Cast:
    def __init__(self, tracks: Sequence[Track], change: Change, models: Models) -> None:
        """`tracks` are in order of their first frame."""
        roles = [(track, plan_for(change, track.reading)) for track in tracks]
        self.people = [
            Person(
                track.first,
                track.end - 1,
                round(plan.source_age, 1),
                round(plan.target_age, 1),
                plan.changes_anything,
                plan.floored,
            )
            for track, plan in roles
        ]
        roles = [role for role in roles if role[1].changes_anything]
        self.is_edited, self.frames_edited = bool(roles), 0
        self._waiting = deque(track for track, _ in roles)
        self._renderers = renderers_for(roles, models)
        self._on: dict[Track, tuple[Renderer, Iterator[Sighting]]] = {}

    def is_on(self, frame: int) -> bool:
        return bool(self._on) or (bool(self._waiting) and self._waiting[0].first <= frame)

    def render(self, frame: int, picture: Picture) -> None:
        """Edit `picture` in place. Call this in order, for each frame in which the cast is on."""
        for track in list(self._on):
            self._render(track, frame, picture)
        while self._waiting and self._waiting[0].first <= frame:
            track = self._waiting.popleft()
            self._on[track] = next(self._renderers), track.sightings()
            self._render(track, frame, picture)
        self.frames_edited += 1

    def _render(self, track: Track, frame: int, picture: Picture) -> None:
        renderer, sightings = self._on[track]
        renderer.render(picture, next(sightings))
        if frame + 1 == track.end:
            del self._on[track]
