"""Evening out how strongly an edit shows, which differs from face to face."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from agetool.ageing.edit import Edit
from agetool.ageing.head import HeadCrop
from agetool.ageing.plan import ADULT, Plan
from agetool.ageing.render import Renderer
from agetool.faces.attributes import estimate_faces
from agetool.faces.landmarks import Placement
from agetool.faces.observation import Observation
from agetool.faces.views import View
from agetool.imaging.picture import Picture
from agetool.networks.runtime import Network
from agetool.networks.specs import ESTIMATOR

NOISE = 8  # years; a smaller miss says more about the estimator than about the edit
LEAST, MOST = 0.87, 1.38  # past these, an edit vanishes or looks drawn on


def balanced(
    edit: Edit,
    plan: Plan,
    view: View,
    head: HeadCrop,
    renderer: Callable[[Edit], Renderer],
    estimator: Network,
) -> Edit:
    """Try the edit on one view, read the result, and scale the skin's part by what it missed.

    A beard, dark skin or flat light hides much of the same edit.
    """
    wanted = (plan.target_age - plan.source_age) * plan.strength
    if not wanted or min(plan.source_age, plan.target_age) < ADULT:
        return edit
    before, after = Picture.of_rgb(view.head), Picture.of_rgb(view.head)
    renderer(edit).render(after, Observation(view.mesh, 1, 1), head)
    to_view = Placement.of(view.mesh).crop_to_frame(ESTIMATOR)
    crops = np.stack(
        [p.rgb(to_view, (ESTIMATOR.pixels, ESTIMATOR.pixels)) for p in (before, after)]
    )
    was, now = (estimate.age for estimate in estimate_faces(estimator, crops))
    shown = max((now - was) * np.sign(wanted), 0)
    gain = float(np.clip((abs(wanted) + NOISE) / (shown + NOISE), LEAST, MOST))
    own_lines = np.maximum(edit.own_lines * gain, -1)
    achieved = (gain * shown + NOISE / 2) / (abs(wanted) + NOISE / 2)
    return replace(
        edit, tone=edit.tone * gain, lines=edit.lines * gain, own_lines=own_lines, achieved=achieved
    )
