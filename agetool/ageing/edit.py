"""Computing each person's edit: the difference between the CAAE's outputs for two ages."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from agetool.ageing.greying import Greying
from agetool.ageing.layout import DETAIL_SIZE, FEATURES, TONE_SIZE, Layout
from agetool.ageing.plan import Plan
from agetool.ageing.skin import Skin
from agetool.ageing.weathering import Weathering
from agetool.faces.views import View
from agetool.imaging.filters import positive
from agetool.imaging.geometry import blur, ramp
from agetool.networks.arrays import Array, library, to_device, to_numpy
from agetool.networks.caae import Caae, Condition

GROWN_UP_AGE = 25  # years; from here on a face ages, and before it a face grows
YOUNG_DEPTH = 0.1  # young skin's own relief, in the unit of `Look.depth`
DEEPENING = 0.35  # the share of existing lines that is added for each unit of depth gained
SEED_NOISE = 1.5  # the scale of the noise that a seed adds to the choice of lines
SEEDING_AXES = 4  # of the code, for the finest marks; with more, a new scan of a print moves them
# `Edit.headroom`. De-ageing gets less: it should lift a fold only to the level of the skin around.
AGEING_HEADROOM, DEAGEING_HEADROOM = 1.28, 1.06
# A change of depth is scaled by (EMPHASIS_PIVOT / (its size + EMPHASIS_OFFSET)) ** EMPHASIS_POWER.
EMPHASIS_PIVOT, EMPHASIS_OFFSET, EMPHASIS_POWER = 0.93, 0.1, 0.62
DEAGEING_EMPHASIS = 1, 1.4  # the least and the most of that factor in de-ageing
# The most that de-ageing darkens, in log luma. Bare skin soon looks dirty; eyes, brows and lips can
# take more.
SKIN_DARKENING, EXTRA_FEATURE_DARKENING = 0.05, 0.25
REMOVAL_GAIN = 1.7  # times `Caae.lined`; more removes lines fully over more of the face


@dataclass(frozen=True)
class Subject:
    """What an editor is given of one person: their unwrapped skin, and their best view."""

    skin: Skin
    view: View


@dataclass(frozen=True)
class Edit:
    """One person's change of age, as float32 maps in the skin layout. It holds for any pose.

    The maps are at TONE_SIZE, unless a field says otherwise.
    """

    tone: np.ndarray  # (height, width, 3) to add, as the CAAE defines tone
    lines: np.ndarray  # log luma to add, at DETAIL_SIZE
    own_lines: np.ndarray  # the share of the face's existing lines to add; -1 removes them
    shape: np.ndarray  # (468, 3) to add, in the head's own axes and in face sizes
    headroom: float  # the most that a pixel is brightened to, as a multiple of the skin around
    greying: Greying = field(default_factory=Greying)
    achieved: float = 1  # the share of the asked years that the estimator sees in the result

    @staticmethod
    def headroom_for(plan: Plan) -> float:
        return AGEING_HEADROOM if plan.target_age > plan.source_age else DEAGEING_HEADROOM

    def toward(self, other: Edit, share: float) -> Edit:
        """Mix in `share` of the same person's edit for another age."""

        def mixed(mine: Any, theirs: Any) -> Any:
            if isinstance(mine, Greying):
                return mine.toward(theirs, share)
            return mine + share * (theirs - mine)

        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Edit(*(mixed(*pair) for pair in pairs))


def _emphasis(deepening: Array) -> Array:
    """Return a gain that is larger for a small change, which a face's own features would hide."""
    change = deepening.mean((1, 2, 3))[:, None, None, None]
    emphasis = (EMPHASIS_PIVOT / (abs(change) + EMPHASIS_OFFSET)) ** EMPHASIS_POWER
    return library(change).where(change < 0, emphasis.clip(*DEAGEING_EMPHASIS), emphasis)


class Editor:
    """Runs the CAAE at a person's source and target ages, and makes an `Edit` of the difference."""

    def __init__(self, arrays: dict[str, np.ndarray], device: str | None = None) -> None:
        """`arrays` are the tensors of a CAAE's file. With a torch `device`, the CAAE runs there."""
        self.layout = Layout(arrays["layout_points"], arrays["layout_triangles"])
        self._weathering = Weathering(arrays["grain"], arrays["lined"], self.layout)
        self._lined, self._device = arrays["lined"], device
        self._features = ramp(blur(self.layout.area(TONE_SIZE, *FEATURES), 2), 0.02, 0.4)
        self.caae = Caae({name: to_device(array, device) for name, array in arrays.items()})

    def _tensor(self, values: Sequence) -> Array:
        return to_device(np.array(values, np.float32), self._device)

    def _source(self, plans: Sequence[Plan]) -> Condition:
        columns = zip(*((plan.source_age, plan.race, plan.sex) for plan in plans), strict=True)
        return Condition(*map(self._tensor, columns))

    def edits(self, subjects: Sequence[Subject], plans: Sequence[Plan]) -> list[Edit]:
        return self.decode(self.encode(subjects, plans), plans)

    def encode(self, subjects: Sequence[Subject], plans: Sequence[Plan]) -> np.ndarray:
        """Return the (people, latent) codes, in one batch."""
        tone = self._tensor([subject.skin.tone.transpose(2, 0, 1) for subject in subjects])
        visible = self._tensor([subject.skin.visible for subject in subjects])[:, None]
        return to_numpy(self.caae.encode(tone, visible, self._source(plans)))

    def decode(self, codes: np.ndarray, plans: Sequence[Plan]) -> list[Edit]:
        """Return each person's edit, in one batch."""
        z, source = self._tensor(list(codes)), self._source(plans)
        ages = [source.age, self._tensor([plan.target_age for plan in plans])]
        # Only the part of the change that is ageing is emphasised, and not growth.
        ages += [age.clip(GROWN_UP_AGE, np.inf) for age in ages]
        before, after, adult_before, adult_after = (
            self.caae.generate(z, source.aged(age)) for age in ages
        )
        extra = _emphasis(adult_after.depth - adult_before.depth) - 1
        choices = self.caae.atom_keys.shape[1:]
        noise = [
            np.random.default_rng(p.seed).gumbel(0, SEED_NOISE * bool(p.seed), choices)
            for p in plans
        ]
        batch = (
            after.tone - before.tone + extra * (adult_after.tone - adult_before.tone),
            after.shape - before.shape,
            before.depth[:, 0],
            positive(after.depth + extra * (adult_after.depth - adult_before.depth))[:, 0],
            self.caae.lines(z, source, self._tensor(noise))[:, 0],
        )
        rows = zip(plans, codes, *map(to_numpy, batch), strict=True)
        return [self._finish(*row) for row in rows]

    def _finish(
        self,
        plan: Plan,
        code: np.ndarray,
        tone: np.ndarray,
        shape: np.ndarray,
        depth_before: np.ndarray,
        depth_after: np.ndarray,
        pattern: np.ndarray,
    ) -> Edit:
        """Make one person's `Edit` from their row of the CAAE's outputs."""
        tone, gained = cv2.merge(list(tone)), positive(depth_after - depth_before)
        lines = np.zeros(DETAIL_SIZE[::-1], np.float32)
        if plan.target_age > plan.source_age:
            rng = np.random.default_rng([plan.seed, *np.packbits(code[:SEEDING_AXES] > 0)])
            lines = self._weathering.lines(tone[..., 0], pattern, gained, rng)
            lines += self._weathering.neck(rng) * np.average(gained, weights=self.layout.cheeks)
            own_lines = DEEPENING * gained * self._lined
        else:
            # The cohort's folds do not line up with this face's, so they are blurred, and the
            # face's own are removed through `own_lines`.
            tone = 0.5 * (tone + blur(tone, 2.5))
            limit = SKIN_DARKENING + EXTRA_FEATURE_DARKENING * self._features
            tone[..., 0] = np.maximum(tone[..., 0], limit * np.tanh(tone[..., 0] / limit))
            own_lines = (depth_after + YOUNG_DEPTH) / (depth_before + YOUNG_DEPTH) - 1
            own_lines *= np.minimum(REMOVAL_GAIN * self._lined, 1)
        strength = plan.strength
        return Edit(
            tone * strength,
            lines * strength,
            np.maximum(own_lines * strength, -1),
            shape * strength,
            Edit.headroom_for(plan),
        )
