"""Making edits with the trained CAAE."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from agetool.ageing.edit import Edit, Subject
from agetool.ageing.guides import guided
from agetool.ageing.plan import Plan
from agetool.ageing.relief import Donors
from agetool.ageing.skin import Skin
from agetool.networks.caae_runtime import CaaeRuntime

SEED_SHARE = 0.5  # of the latent code that a seed draws anew


def _seeded(code: np.ndarray, seed: int) -> np.ndarray:
    chances, drawn = np.random.default_rng(seed).random((2, len(code)), np.float32)
    return np.where(chances < SEED_SHARE * bool(seed), 2 * drawn - 1, code)


def _stacked(skins: Sequence[Skin]) -> np.ndarray:
    return np.stack([np.dstack([skin.tone, skin.visible]).transpose(2, 0, 1) for skin in skins])


class CaaeEditor:
    """Encodes each person, or their guides, and generates the change between their two ages."""

    def __init__(self, caae: CaaeRuntime, donors: Donors) -> None:
        self._caae, self._donors, self.layout = caae, donors, donors.layout

    def edits(self, subjects: Sequence[Subject], plans: Sequence[Plan]) -> list[Edit]:
        pairs = list(zip(subjects, plans, strict=True))
        guides = [
            (number, guide.skin, replace(plan, source_age=age))
            for number, (subject, plan) in enumerate(pairs)
            for guide, age in subject.guides
        ]
        owners = np.array([-1] * len(pairs) + [number for number, _, _ in guides])
        skins = [subject.skin for subject in subjects] + [skin for _, skin, _ in guides]
        every_plan = [*plans, *(plan for _, _, plan in guides)]
        coded_skins, coded_plans = list(skins), list(every_plan)
        for number, (subject, plan) in enumerate(pairs):
            if subject.look:
                coded_skins[number], age = subject.look
                coded_plans[number] = replace(plan, source_age=age)
        codes = self.encode(coded_skins, coded_plans)
        for number in np.unique(owners[len(pairs) :]).tolist():
            codes[number] = codes[owners == number].mean(0)
        edits = self.decode(skins, codes, every_plan)
        return [
            guided(edits[n], *pair, list(compress(edits, owners == n)), self.layout)
            for n, pair in enumerate(pairs)
        ]

    def encode(self, skins: Sequence[Skin], plans: Sequence[Plan]) -> np.ndarray:
        """Return the (faces, latent) codes, in one batch."""
        labels = zip(*((plan.source_age, plan.race, plan.sex) for plan in plans), strict=True)
        return self._caae.encode(_stacked(skins), *labels)

    def decode(self, skins: Sequence[Skin], codes: np.ndarray, plans: Sequence[Plan]) -> list[Edit]:
        """Return each face's edit, in one batch."""
        codes = np.array([_seeded(z, plan.seed) for z, plan in zip(codes, plans, strict=True)])
        ages, races, sexes = zip(
            *(((p.source_age, p.target_age), p.race, p.sex) for p in plans), strict=True
        )
        reliefs = np.stack(list(map(self._donors.relief, codes, sexes, races, strict=True)))[
            :, None
        ]
        skin = _stacked(skins)

        def generated(side: int) -> list[np.ndarray]:
            *maps, shape, warmth = self._caae.generate(
                skin[..., ::side], codes, ages, races, sexes, reliefs[..., ::side]
            )
            return [*(each[..., ::side] for each in maps), shape, warmth]

        # The generator's small faults differ for a face's mirror image, and cancel in the mean.
        means = ((a + b) / 2 for a, b in zip(generated(1), generated(-1), strict=True))
        return [
            Edit.of(plan, tone.transpose(1, 2, 0), lines[0], own_lines[0], *rest)
            for plan, tone, lines, own_lines, *rest in zip(plans, *means, strict=True)
        ]
