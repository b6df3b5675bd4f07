"""Making edits with the trained CAAE."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from agetool.ageing.edit import Edit, Subject
from agetool.ageing.guides import guided
from agetool.ageing.layout import Layout
from agetool.ageing.plan import Plan
from agetool.ageing.skin import Skin
from agetool.networks.caae_runtime import CaaeRuntime
from agetool.networks.specs import DETAIL_SIZE

NOISE_FIELDS = 4  # that a person's code mixes, so that people differ and two scans of one do not
SEED_SHARE = 0.5  # of the latent code that a seed draws anew


@lru_cache(2)
def _noise_fields(seed: int) -> np.ndarray:
    shape = NOISE_FIELDS, DETAIL_SIZE[0] * DETAIL_SIZE[1]
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def _noise(code: np.ndarray, seed: int) -> np.ndarray:
    shares = np.resize(code, (len(code), NOISE_FIELDS))[: -(-len(code) // NOISE_FIELDS)].sum(0)
    return shares / (np.linalg.norm(shares) + 1e-6) @ _noise_fields(seed)


def _seeded(code: np.ndarray, seed: int) -> np.ndarray:
    chances, drawn = np.random.default_rng(seed).random((2, len(code)), np.float32)
    return np.where(chances < SEED_SHARE * bool(seed), 2 * drawn - 1, code)


def _stacked(skins: Sequence[Skin]) -> np.ndarray:
    return np.stack([np.dstack([skin.tone, skin.visible]).transpose(2, 0, 1) for skin in skins])


class CaaeEditor:
    """Encodes each person, or their guides, and generates the change between their two ages."""

    def __init__(self, caae: CaaeRuntime, layout: Layout) -> None:
        self._caae, self.layout = caae, layout

    def edits(self, subjects: Sequence[Subject], plans: Sequence[Plan]) -> list[Edit]:
        rows = [
            (number, face.skin, replace(plan, source_age=age))
            for number, (subject, plan) in enumerate(zip(subjects, plans, strict=True))
            for face, age in subject.guides or [(subject, plan.source_age)]
        ]
        numbers, *columns = zip(*rows, strict=True)
        codes = self.encode(*columns)
        codes = np.stack([codes[np.equal(numbers, n)].mean(0) for n in range(len(plans))])
        edits = self.decode([subject.skin for subject in subjects], codes, plans)
        return [guided(*row, self.layout) for row in zip(edits, subjects, plans, strict=True)]

    def encode(self, skins: Sequence[Skin], plans: Sequence[Plan]) -> np.ndarray:
        """Return the (faces, latent) codes, in one batch."""
        labels = zip(*((plan.source_age, plan.race, plan.sex) for plan in plans), strict=True)
        return self._caae.encode(_stacked(skins), *labels)

    def decode(self, skins: Sequence[Skin], codes: np.ndarray, plans: Sequence[Plan]) -> list[Edit]:
        """Return each face's edit, in one batch."""
        rows = (
            (_seeded(z, p.seed), (p.source_age, p.target_age), p.race, p.sex, _noise(z, p.seed))
            for z, p in zip(codes, plans, strict=True)
        )
        maps = self._caae.generate(_stacked(skins), *zip(*rows, strict=True))
        return [
            Edit.of(plan, tone.transpose(1, 2, 0), lines[0], own_lines[0], shape)
            for plan, tone, lines, own_lines, shape in zip(plans, *maps, strict=True)
        ]
