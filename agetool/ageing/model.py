"""From views of a person and a plan to a finished edit, with any kind of CAAE."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from itertools import chain

import numpy as np

from agetool.ageing.achieved import achieved_share
from agetool.ageing.caae_edit import CaaeEditor
from agetool.ageing.direction import directed
from agetool.ageing.edit import Edit, Editor, Subject
from agetool.ageing.hair_colour import HairColour
from agetool.ageing.head import HeadCrop
from agetool.ageing.head_state import head_in
from agetool.ageing.plan import Plan
from agetool.ageing.render import Renderer
from agetool.ageing.retouch import Retouch
from agetool.ageing.skin import Skin
from agetool.faces.attributes import estimate_person
from agetool.faces.landmarks import Placement
from agetool.faces.observation import Observation
from agetool.faces.views import View
from agetool.imaging.geometry import transform
from agetool.imaging.picture import Picture
from agetool.networks.runtime import Network, run_splitting_on_oom
from agetool.networks.specs import HEAD, Framing

SKIN_VIEWS = 3  # the best views, whose skin is averaged for the encoder
# A tile shows the face alone, which is why the age floor of 18 does not apply to it.
TILE = Framing(pixels=320, span=1.3, drop=-0.04)


def _head_of(parser: Network, view: View) -> HeadCrop:
    return head_in(parser, Picture.of_rgb(view.head), view.mesh)


@dataclass(frozen=True)
class AgeingModel:
    """A CAAE with the networks that it needs to make an `Edit` from views of a person."""

    editor: Editor
    parser: Network
    estimator: Network
    hair_network: Network
    batch_size: int = 8

    @property
    def follows_guides(self) -> bool:
        return isinstance(self.editor, CaaeEditor)

    def directed(self, edit: Edit, plan: Plan) -> Edit:
        return directed(edit, plan, self.editor.layout)

    def renderer(self, edit: Edit, retouch: Retouch | None = None) -> Renderer:
        """`edit` is from `directed`."""
        return Renderer(edit, self.editor.layout, self.hair_network, retouch)

    def edits(
        self, requests: Sequence[tuple[Sequence[View], Plan]], measures: bool = True
    ) -> list[Edit]:
        """Return an edit for each pair of a person's views, the best first, and a plan.

        The CAAE runs on them as one batch. They are still to be `directed`. Without `measures`,
        `Edit.achieved` is left at 1.
        """
        view_sets, plans = zip(*requests, strict=True)
        people = {views[0]: views for views in view_sets}  # one person may come at several ages
        heads = {first: self._heads(views) for first, views in people.items()}
        hair = {first: HairColour.of(own) for first, own in heads.items()}
        skins = {first: self._skin(views, heads[first]) for first, views in people.items()}
        subjects = [
            Subject(
                skins[best],
                best,
                [self._guide(view) for view in plan.guides],
                plan.look and (self._skin(plan.look[0], self._heads(plan.look[0])), plan.look[1]),
            )
            for (best, *_), plan in requests
        ]
        edits = []
        for edit, subject, plan in zip(
            chain(*run_splitting_on_oom(self.editor.edits, subjects, plans)),
            subjects,
            plans,
            strict=True,
        ):
            best = subject.view
            edit = replace(edit, hair=hair[best])
            if measures:
                normal = replace(plan, strength=1, regions={}, painted=None, limit=1)
                renderer = self.renderer(self.directed(edit, normal))
                share = achieved_share(renderer, plan, best, heads[best][0], self.estimator)
                edit = replace(edit, achieved=share)
            edits.append(edit)
        return edits

    def _guide(self, view: View) -> tuple[Subject, float]:
        skin = self._skin([view], self._heads([view]))
        return Subject(skin, view), estimate_person(self.estimator, [view]).age

    def hair_of(self, views: Sequence[View]) -> HairColour:
        return HairColour.of(self._heads(views))

    def age_series(
        self,
        picture: Picture,
        mesh: np.ndarray,
        plans: Sequence[Plan],
        tile: Framing = TILE,
        views: Sequence[View] = (),
        retouch: Retouch | None = None,
    ) -> list[np.ndarray]:
        """Return uint8 RGB tiles of one face: as it is, and then by each plan.

        The edits are made from `views`, or else from this picture.
        """
        views = views or [View.of(picture, mesh)]
        crop_side = round(tile.pixels / tile.span * HEAD.span)
        to_frame = Placement.of(mesh).crop_to_frame(replace(HEAD, pixels=crop_side))
        rgb = picture.rgb(to_frame, (crop_side, crop_side))
        observation = Observation(transform(np.linalg.inv(to_frame), mesh), 1, 1)
        copies = [Picture.of_rgb(rgb) for _ in range(len(plans) + 1)]
        head = head_in(self.parser, copies[0], observation.mesh)
        for start in range(0, len(plans), self.batch_size):
            requests = [(views, plan) for plan in plans[start : start + self.batch_size]]
            for number, edit in enumerate(self.edits(requests), start):
                renderer = self.renderer(self.directed(edit, plans[number]), retouch)
                renderer.render(copies[number + 1], observation, head)
        to_head = Placement.of(observation.mesh).crop_to_frame(tile)
        to_head[:2] = to_head[:2].round()  # whole pixels, so that nothing is blurred again
        return [copy.rgb(to_head, (tile.pixels, tile.pixels)) for copy in copies]

    @cached_property
    def _head_of(self) -> Callable[[View], HeadCrop]:
        """Parses a view. A person's are needed for their plan, and soon after for their edit."""
        return lru_cache(SKIN_VIEWS * self.batch_size)(partial(_head_of, self.parser))

    def _heads(self, views: Sequence[View]) -> list[HeadCrop]:
        return list(map(self._head_of, views[:SKIN_VIEWS]))

    def _skin(self, views: Sequence[View], heads: Sequence[HeadCrop]) -> Skin:
        """Unwrap the best views, and average each pixel over those that show it."""
        skins = [
            Skin.of(view.head, view.mesh, head.parts, self.editor.layout)
            for view, head in zip(views, heads, strict=False)
        ]
        visible = np.array([skin.visible for skin in skins])
        tone = sum(skin.tone * skin.visible[..., None] for skin in skins)
        return Skin(tone / (visible.sum(0)[..., None] + 1e-3), visible.max(0))
