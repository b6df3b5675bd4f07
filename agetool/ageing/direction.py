"""Scaling a network's edit by what the user asks: the strength, the regions and a painted map."""

from dataclasses import replace

import cv2
import numpy as np

from agetool.ageing.edit import Edit
from agetool.ageing.greying import Greying
from agetool.ageing.layout import Layout, sample
from agetool.ageing.plan import Plan
from agetool.ageing.regions import SKIN_REGIONS, region_shares
from agetool.imaging.filters import resize
from agetool.imaging.geometry import blur
from agetool.networks.specs import DETAIL_SIZE, POINTS, TONE_SIZE

SHAPE_BLEND = 1.5  # pixels of TONE_SIZE; a sudden end to a movement would stretch the skin there


def directed(edit: Edit, plan: Plan, layout: Layout) -> Edit:
    """Return the edit as the plan asks for it. No part is scaled by more than `Plan.limit`."""
    amounts = plan.strength * np.array([plan.amount_of(name) for name in SKIN_REGIONS], "f4")
    coarse = fine = at_points = amounts[0]
    if np.ptp(amounts) or plan.painted is not None:
        coarse = np.tensordot(amounts, region_shares(layout), 1)
        # At a border the lower amount prevails, so that a region at 0 is clean to its edge.
        coarse = cv2.erode(coarse, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
        fine = resize(coarse, DETAIL_SIZE)
        if plan.painted is not None:
            fine, coarse = fine * plan.painted, coarse * resize(plan.painted, TONE_SIZE, True)
        at_points = sample(blur(coarse, SHAPE_BLEND), layout.pixels(TONE_SIZE)[:POINTS, None])
    body = plan.strength * np.array([plan.amount_of("neck"), plan.amount_of("forehead")])
    coarse, fine, at_points, body = (
        np.minimum(amount, plan.limit, dtype=np.float32)
        for amount in (coarse, fine, at_points * plan.amount_of("shape"), body)
    )
    return replace(
        edit,
        tone=edit.tone * coarse[..., None],
        lines=edit.lines * fine,
        own_lines=np.maximum(edit.own_lines * coarse, -1),
        shape=edit.shape * at_points,
        body_lines=np.maximum(edit.body_lines * body, -1),
        greying=Greying.of(plan, edit.hair) if edit.hair else Greying(),
        painted=None if plan.painted is None else resize(plan.painted.clip(0, 1), TONE_SIZE, True),
    )
