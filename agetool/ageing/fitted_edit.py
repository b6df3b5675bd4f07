"""Making edits with version 1 weights, which hold fitted curves and maps of lines.

A curve is (sexes, races, knots, values). Averages store the left half of the layout.
"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from scipy.special import erf, erfinv

from agetool.ageing.edit import Edit, Subject
from agetool.ageing.layout import Layout
from agetool.ageing.plan import Plan
from agetool.ageing.skin import Skin
from agetool.imaging.filters import positive, resize
from agetool.imaging.geometry import blur
from agetool.networks.specs import DETAIL_SIZE, TONE_SIZE

TENSORS = (
    *("knots", "layout_points", "layout_triangles", "regions", "lined", "grain", "atoms"),
    *("tone_basis", "shape_basis", "person_basis", "encoder", "atom_keys"),
    *("tone_curve", "shape_curve", "depth_curve", "spread_curve"),
)
ATOM_UNIT = 1 / 250  # the log luma of one step of `atoms`
YOUNG_DEPTH = 0.1  # young skin's own relief, where 1 is the usual depth of lines at 75
DEEPENING, REMOVAL = 0.35, 1.7  # of a face's own lines, for each unit of depth and of `lined`
SEED_NOISE = 1.5  # the scale of the noise that a seed adds to the choice of lines
MAX_DARKENING = 0.08  # by de-ageing, in log luma


def _whole(half: np.ndarray) -> np.ndarray:
    """Take (3, height, width / 2) to (height, width, 3) at TONE_SIZE."""
    return resize(cv2.merge([np.hstack([layer, layer[:, ::-1]]) for layer in half]), TONE_SIZE)


class FittedEditor:
    """The edit is the difference of the curves at two ages, with lines from two old faces."""

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self._arrays = {name: arrays[name] for name in TENSORS}
        self.layout = Layout(arrays["layout_points"], arrays["layout_triangles"])

    def edits(self, subjects: Sequence[Subject], plans: Sequence[Plan]) -> list[Edit]:
        return list(map(self._edit, subjects, plans, strict=True))

    def _read(self, name: str, plan: Plan, age: float) -> np.ndarray:
        knots = self._arrays["knots"]
        ages = [np.interp(age, knots, one) for one in np.eye(len(knots))]
        curve = self._arrays[f"{name}_curve"]
        return np.einsum("s,r,k,srkv->v", plan.sex, plan.race, ages, curve).astype(np.float32)

    def _mixed(self, name: str, basis: str, plan: Plan, age: float) -> np.ndarray:
        return np.tensordot(self._read(name, plan, age), self._arrays[basis], 1)

    def _code(self, skin: Skin, plan: Plan) -> np.ndarray:
        cohort = _whole(self._mixed("tone", "tone_basis", plan, plan.source_age))
        own = (skin.tone - cohort) * skin.visible[..., None]
        own = cv2.resize((own + own[:, ::-1]) / 2, None, fx=0.5, fy=0.5)[:, : TONE_SIZE[0] // 4]
        normal = np.einsum("zchw,hwc->z", self._arrays["encoder"], own)
        return np.asarray(erf(normal / self._read("spread", plan, plan.source_age) / 2**0.5))

    def _lines(self, code: np.ndarray, plan: Plan) -> np.ndarray:
        """Return log luma at a depth of 1. In each region, the two best-matching maps are mixed."""
        atoms, keys = self._arrays["atoms"], self._arrays["atom_keys"]
        scores = np.tensordot(np.hstack([code, plan.sex, plan.race]), keys, 1)
        scores += np.random.default_rng(plan.seed).gumbel(
            0, SEED_NOISE * bool(plan.seed), scores.shape
        )
        lines: np.ndarray = np.zeros(atoms.shape[1:], np.float32)
        for region, chosen in zip(self._arrays["regions"], (-scores).argsort(), strict=True):
            mixed = np.tensordot((0.9, 0.44), atoms[chosen[:2]], 1)  # their squares add up to 1
            lines += resize(region, lines.shape[::-1]) * mixed
        return cv2.resize(lines * ATOM_UNIT, DETAIL_SIZE, interpolation=cv2.INTER_CUBIC)

    def _edit(self, subject: Subject, plan: Plan) -> Edit:
        ages = plan.source_age, plan.target_age
        skin, age = subject.look or (subject.skin, plan.source_age)
        code = self._code(skin, replace(plan, source_age=age))
        tones, shapes, depths = (
            [self._mixed(name, basis, plan, age) for age in ages]
            for name, basis in (
                ("tone", "tone_basis"),
                ("shape", "shape_basis"),
                ("depth", "regions"),
            )
        )
        spread = self._read("spread", plan, ages[1]) - self._read("spread", plan, ages[0])
        own = np.tensordot(erfinv(0.995 * code) * 2**0.5 * spread, self._arrays["person_basis"], 1)
        tone = (_whole(tones[1] - tones[0]) + _whole(own)).astype(np.float32)
        gained, lined = positive(depths[1] - depths[0]), self._arrays["lined"]
        own_lines = DEEPENING * gained * lined
        if ages[1] < ages[0]:  # the cohort's folds do not line up with this face's
            tone = 0.5 * (tone + blur(tone, 2.5))
            tone[..., 0] = tone[..., 0].clip(-MAX_DARKENING)
            own_lines = (positive(depths[1]) + YOUNG_DEPTH) / (depths[0] + YOUNG_DEPTH) - 1
            own_lines *= np.minimum(REMOVAL * lined, 1)
        lines = self._lines(code, plan) * resize(gained, DETAIL_SIZE)
        return Edit.of(plan, tone, lines, own_lines, shapes[1] - shapes[0])
