"""Measuring how much of an edit shows on a face. A beard or burnt-out skin can hide most of it."""

import numpy as np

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

NOISE = 4  # years; a smaller miss says more about the estimator than about the edit


def achieved_share(
    renderer: Renderer, plan: Plan, view: View, head: HeadCrop, estimator: Network
) -> float:
    """Render the edit on one view, and return the share of the asked years that it then shows."""
    wanted = plan.target_age - plan.source_age
    if not wanted or min(plan.source_age, plan.target_age) < ADULT:
        return 1
    pictures = Picture.of_rgb(view.head), Picture.of_rgb(view.head)
    renderer.render(pictures[1], Observation(view.mesh, 1, 1), head)
    to_view = Placement.of(view.mesh).crop_to_frame(ESTIMATOR)
    crops = np.stack([picture.rgb(to_view, (ESTIMATOR.pixels,) * 2) for picture in pictures])
    before, after = (estimate.age for estimate in estimate_faces(estimator, crops))
    return (max((after - before) * np.sign(wanted), 0) + NOISE) / (abs(wanted) + NOISE)
