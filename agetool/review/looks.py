"""Rendering one face for the page, and keeping whatever a slider does not change."""

from collections import OrderedDict
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from agetool.ageing.edit import Edit
from agetool.ageing.head import HeadCrop
from agetool.ageing.head_state import head_in
from agetool.ageing.plan import Plan
from agetool.faces.landmarks import Placement
from agetool.imaging.geometry import scaling, shift
from agetool.imaging.picture import Picture
from agetool.pipeline.models import Models
from agetool.pipeline.person_plan import PersonPlan
from agetool.pipeline.selection import without_children
from agetool.review.libraries import Library, Scene

SPAN, MAX_SIDE = (3.2, 2.5), 3000  # of the crop, in face sizes across and down; and in pixels
SCENES_HELD, EDITS_HELD = 2, 12
JPEG = (
    cv2.IMWRITE_JPEG_QUALITY,
    95,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
)


class Looks:
    """Makes the pictures of the Look tab. Each is a JPEG of the head, at the footage's own size."""

    def __init__(self, library: Library, models: Models) -> None:
        self._library, self._models = library, models
        self._scene = lru_cache(SCENES_HELD)(self._read_scene)
        self._edits = OrderedDict[tuple, Edit]()

    def _read_scene(self, face: str, frame: int) -> tuple[Scene, HeadCrop]:
        frames = self._library.info(face).frames
        scene = self._library.scene(face, min(max(frame, frames[0]), frames[-1]))
        return scene, head_in(self._models.parser, scene.picture, scene.observation.mesh)

    def before(self, face: str, frame: int) -> bytes:
        scene, _ = self._scene(face, frame)
        return _jpeg(scene.picture, scene)

    def after(
        self, sheet: Any, face: str, frame: int, trial: Mapping[str, Any], only_adults: bool
    ) -> tuple[bytes, dict[str, Any]]:
        """Return the picture, and the ages and notes to show beside it."""
        scene, head = self._scene(face, frame)
        person, picture = self._library.plan(sheet, face, scene, trial), scene.picture
        if not person:
            return _jpeg(picture, scene), {"notes": ["It is marked as not a face."]}
        if only_adults and not (role := without_children([person.role], self._models)[0]).change:
            person = PersonPlan.of(role, self._models)
        notes = [person.held_back, person.hair_note and f"Hair {person.hair_note}"]
        if any(t.name == scene.track.name and scene.frame in t.frames for t in person.tracks):
            renderer = self._models.ageing_model.renderer(self._edit(person, scene), person.retouch)
            renderer.render(picture := picture.copy(), scene.observation, head)
        elif not person.held_back:
            notes.append(f"Left alone: {person.role.note or 'no other age is asked for here'}")
        facts = {"from": person.source_age, "to": person.age_at(scene.frame, scene.seconds)}
        place, (corner, size) = Placement.of(scene.observation.mesh), _crop(scene)
        facts["centre"] = float((place.x - corner[0]) / size[0])
        sentences = [f"{note[0].upper()}{note[1:]}." for note in notes if note]
        return _jpeg(picture, scene), facts | {"notes": sentences}

    def _edit(self, person: PersonPlan, scene: Scene) -> Edit:
        return person.edit_at(
            person.plan_index_at(scene.frame, scene.seconds),
            person.keyed_at(scene.frame, scene.seconds),
            lambda _, plan: self._network_edit(person, plan),
            self._models,
        )

    def _network_edit(self, person: PersonPlan, plan: Plan) -> Edit:
        """The strength, the regions and the hair are applied later, and are not in the key."""
        look = plan.look and (*plan.look[0], plan.look[1])
        key = (*person.views, plan.source_age, plan.target_age, plan.seed, *plan.guides, look)
        key += (*plan.sex, *plan.race)
        if key not in self._edits:
            requests = [(person.views, plan)]
            (self._edits[key],) = self._models.ageing_model.edits(requests, measures=False)
            if len(self._edits) > EDITS_HELD:
                self._edits.popitem(last=False)
        return self._edits[key]


def _crop(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """Return the corner and the size of what is shown, in frame coordinates."""
    place, whole = Placement.of(scene.observation.mesh), scene.picture.size
    size = np.minimum(np.multiply(SPAN, place.size), whole)
    return np.subtract((place.x, place.y), size / 2).clip(0, whole - size).round(), size


def _jpeg(picture: Picture, scene: Scene) -> bytes:
    corner, size = _crop(scene)
    step = max(size.max() / MAX_SIDE, 1)
    width, height = np.maximum(size // step, 1).astype(int).tolist()
    rgb = picture.rgb(shift(*corner) @ scaling(step, step), (width, height))
    return cv2.imencode(".jpg", rgb[..., ::-1], JPEG)[1].tobytes()
