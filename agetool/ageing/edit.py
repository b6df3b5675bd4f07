"""Decoding each person's edit: the difference between their look at two ages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from agetool.ageing.greying import Greying
from agetool.ageing.layout import DETAIL_SIZE, FEATURES, TONE_SIZE, Layout
from agetool.ageing.plan import Plan
from agetool.ageing.skin import Skin
from agetool.ageing.weathering import Weather
from agetool.faces.views import View
from agetool.imaging.filters import positive
from agetool.imaging.geometry import blur, ramp
from agetool.networks.arrays import Array, library, to_device, to_numpy
from agetool.networks.caae import Caae, Condition

GROWN_UP = 25  # years; from here on a face ages, and before it a face grows
BARE_DEPTH = 0.1  # young skin's own relief, in the unit of a look's depth
DEEPENING = 0.35  # of lines that are already there, for each unit of depth gained


@dataclass(frozen=True)
class Subject:
    skin: Skin
    view: View  # the clearest


@dataclass(frozen=True)
class Edit:
    """Maps in the skin layout."""

    tone: np.ndarray  # (height, width, 3) to add, as the CAAE defines tone
    lines: np.ndarray  # log luma to add, at DETAIL_SIZE
    own_lines: np.ndarray  # the share of the face's own lines to add; -1 takes them away
    shape: np.ndarray  # (468, 3) to add, in the head's own axes and in face sizes
    greying: Greying
    headroom: float  # the most that a pixel is brightened to, as a multiple of the skin around

    @staticmethod
    def headroom_for(plan: Plan) -> float:
        return 1.28 if plan.target_age > plan.source_age else 1.06  # a fold is filled, not lit

    def toward(self, other: Edit, share: float) -> Edit:
        """Mix in `share` of the same person's edit for another age."""

        def mixed(mine: Any, theirs: Any) -> Any:
            if isinstance(mine, Greying):
                return replace(
                    mine,
                    gained=mixed(mine.gained, theirs.gained),
                    lost=mixed(mine.lost, theirs.lost),
                )
            return mine + share * (theirs - mine)

        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Edit(*(mixed(*pair) for pair in pairs))


def _emphasis(deepening: Array) -> Array:
    """A face's own features hide a small change and not a large one: even that out."""
    change = deepening.mean((1, 2, 3))[:, None, None, None]
    emphasis = (0.93 / (abs(change) + 0.1)) ** 0.62
    return library(change).where(change < 0, emphasis.clip(1, 1.4), emphasis)


class Editor:
    def __init__(self, arrays: dict[str, np.ndarray], device: str | None = None) -> None:
        """With a torch `device`, the CAAE runs there."""
        self.layout = Layout(arrays["layout_points"], arrays["layout_triangles"])
        self._weather = Weather(arrays["grain"], arrays["lined"])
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
        """Return each person's latent code, in one batch."""
        tone = self._tensor([subject.skin.tone.transpose(2, 0, 1) for subject in subjects])
        visible = self._tensor([subject.skin.visible for subject in subjects])[:, None]
        return to_numpy(self.caae.encode(tone, visible, self._source(plans)))

    def decode(self, codes: np.ndarray, plans: Sequence[Plan]) -> list[Edit]:
        """Return each person's edit, in one batch."""
        z, source = self._tensor(list(codes)), self._source(plans)
        ages = [source.age, self._tensor([plan.target_age for plan in plans])]
        ages += [age.clip(GROWN_UP, np.inf) for age in ages]
        before, after, grown, aged = (self.caae.generate(z, source.aged(age)) for age in ages)
        extra = _emphasis(aged.depth - grown.depth) - 1
        choices = self.caae.atom_keys.shape[1:]
        luck = [np.random.default_rng(p.seed).gumbel(0, 1.5 * bool(p.seed), choices) for p in plans]
        batch = (
            after.tone - before.tone + extra * (aged.tone - grown.tone),
            after.shape - before.shape,
            before.depth[:, 0],
            positive(after.depth + extra * (aged.depth - grown.depth))[:, 0],
            self.caae.lines(z, source, self._tensor(luck))[:, 0],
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
        tone, gained = cv2.merge(list(tone)), positive(depth_after - depth_before)
        lines = np.zeros(DETAIL_SIZE[::-1], np.float32)
        if plan.target_age > plan.source_age:
            rng = np.random.default_rng([plan.seed, *np.packbits(code > 0)])
            lines = self._weather.lines(tone[..., 0], pattern, gained, rng)
            own_lines = DEEPENING * gained * self._lined
        else:
            # The face's own folds are taken out where they lie, which is not where the cohort's do.
            tone = 0.5 * (tone + blur(tone, 2.5))
            # Bare skin that is darkened much looks dirty. Lashes and lips can take it.
            floor = 0.05 + 0.25 * self._features
            tone[..., 0] = np.maximum(tone[..., 0], floor * np.tanh(tone[..., 0] / floor))
            own_lines = (depth_after + BARE_DEPTH) / (depth_before + BARE_DEPTH) - 1
            own_lines *= np.minimum(1.7 * self._lined, 1)
        strength = plan.strength
        return Edit(
            tone * strength,
            lines * strength,
            np.maximum(own_lines * strength, -1),
            shape * strength,
            Greying.of(plan),
            Edit.headroom_for(plan),
        )
