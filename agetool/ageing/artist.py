"""From views of a person and a plan to a finished edit, with either kind of CAAE."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from agetool.ageing.balance import balanced
from agetool.ageing.edit import Edit, Editor, Subject
from agetool.ageing.paper_edit import PaperEditor
from agetool.ageing.plan import Plan
from agetool.ageing.render import Renderer
from agetool.ageing.skin import Skin
from agetool.ageing.watch import Watcher
from agetool.faces.framings import HEAD
from agetool.faces.landmarks import Framing, Placement
from agetool.faces.parse import HeadParser
from agetool.faces.track import Sighting
from agetool.faces.views import View
from agetool.geometry import transform
from agetool.networks.caae import Caae
from agetool.networks.paper_caae import PaperCaae
from agetool.networks.runtime import Network
from agetool.networks.tensors import Facts, damaged, read_tensors
from agetool.picture import Picture

SKIN_VIEWS = 3


def load_editor(path: Path, device: str) -> tuple[Editor | PaperEditor, Facts]:
    tensors, facts = read_tensors(path)
    try:
        if "paper" not in facts:
            return Editor(Caae(tensors), device), facts
        layout = tensors["layout_points"], tensors["layout_triangles"]
        sizes = json.loads(facts["paper"])
        if sizes["width"] != len(tensors["encoder.0.0.weight"]):  # before memory is spent on it
            raise damaged(path)
        (caae := PaperCaae(*layout, **sizes)).load_state_dict(tensors)
        return PaperEditor(caae.eval(), device), facts
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise damaged(path) from error


@dataclass(frozen=True)
class Artist:
    editor: Editor | PaperEditor
    parser: Network
    estimator: Network
    batch_size: int = 8

    def edits(self, orders: Sequence[tuple[Sequence[View], Plan]]) -> list[Edit]:
        """Run the CAAE on one batch."""
        looks, plans = zip(*orders, strict=True)
        people = {views[0]: views for views in looks}  # one person may come at several ages
        subjects = {first: Subject(self._skin(views), first) for first, views in people.items()}
        edits = self.editor.edits([subjects[views[0]] for views in looks], plans)
        return [
            balanced(edit, plan, views[0], self.editor.layout, self.parser, self.estimator)
            for views, plan, edit in zip(looks, plans, edits, strict=True)
        ]

    def ladder(
        self, picture: Picture, mesh: np.ndarray, plans: Sequence[Plan], tile: Framing
    ) -> list[np.ndarray]:
        """Return uint8 RGB tiles of one face: as it is, and then by each plan."""
        views, work = [View.of(picture, mesh)], round(tile.pixels / tile.span * HEAD.span)
        to_frame = Placement.of(mesh).crop_to_frame(replace(HEAD, pixels=work))
        rgb = picture.rgb(to_frame, (work, work))
        sighting = Sighting(transform(np.linalg.inv(to_frame), mesh), 1, 1)
        copies = [Picture.of_rgb(rgb) for _ in range(len(plans) + 1)]
        head = Watcher(self.parser).look(copies[0], sighting)
        for start in range(0, len(plans), self.batch_size):
            orders = [(views, plan) for plan in plans[start : start + self.batch_size]]
            for edit, copy in zip(self.edits(orders), copies[start + 1 :], strict=False):
                Renderer(edit, self.editor.layout).render(copy, sighting, head)
        to_head = Placement.of(sighting.mesh).crop_to_frame(tile)
        to_head[:2] = to_head[:2].round()  # whole pixels, so that nothing is blurred again
        return [copy.rgb(to_head, (tile.pixels, tile.pixels)) for copy in copies]

    def _skin(self, views: Sequence[View]) -> Skin:
        """Average the clearest views."""
        skins = [
            Skin.of(
                head := view.head,
                view.mesh,
                HeadParser(self.parser).parse(head),
                self.editor.layout,
            )
            for view in views[:SKIN_VIEWS]
        ]
        visible = np.array([skin.visible for skin in skins])
        tone = sum(skin.tone * skin.visible[..., None] for skin in skins)
        return Skin(tone / (visible.sum(0)[..., None] + 1e-3), visible.max(0))
