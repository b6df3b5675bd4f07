"""Moving an edit toward the faces of `--like`: their proportions, brows and folds.

A guide is first taken to the target age, so it lends no youth or age of its own. Only what is
symmetric is used, in luma and away from eyes and lips, which leaves out light and make-up.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from agetool.ageing.edit import Edit, Subject
from agetool.ageing.layout import Layout
from agetool.ageing.plan import Plan
from agetool.faces import landmarks
from agetool.faces.landmarks import smile_of
from agetool.imaging.geometry import blur, mean_under, ramp
from agetool.networks.specs import POINTS, TONE_SIZE

SHAPE_SHARE, BROW_SHARE, FOLD_SHARE = 0.8, 0.8, 0.5  # of the way to the guide's
SHAPE_SIGMA, MAX_MOVE = 0.04, 0.035  # face sizes
MAX_TONE = 0.3  # log luma
FOLD_SIGMAS = 0.7, 8  # pixels of TONE_SIZE; light is broader than the second
SMILE_GAPS = 0.5, 0.15  # at which the lower face takes nothing of the guide's, and its whole share
ONSET = 10  # years of change over which a guide comes in


def _squared_gaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.square(first[:, None] - second).sum(2)


def _shape(subject: Subject, edit: Edit) -> np.ndarray:
    """Return the edited face's points, facing the camera, in face sizes."""
    shape = landmarks.frontal(subject.view.mesh)
    return shape / landmarks.Placement.of(shape).size + edit.shape


def _folds(subject: Subject, edit: Edit) -> tuple[np.ndarray, np.ndarray]:
    """Return the edited face's symmetric detail in log luma, and where it is known."""
    luma, visible = subject.skin.tone[..., 0], subject.skin.visible.astype(np.float32) + 1e-4

    def detail(layer: np.ndarray) -> np.ndarray:
        fine, broad = (mean_under(layer, visible, sigma) for sigma in FOLD_SIGMAS)
        return fine - broad

    folds = (detail(luma) * (1 + edit.own_lines / 2) + detail(edit.tone[..., 0])) * visible
    known = visible + visible[:, ::-1]
    return (folds + folds[:, ::-1]) / known, np.minimum(known, 1)


def guided(
    edit: Edit, subject: Subject, plan: Plan, guide_edits: Sequence[Edit], layout: Layout
) -> Edit:
    """`guide_edits` take each of the subject's guides to the plan's target age."""
    if not guide_edits:
        return edit
    pairs = list(zip((guide for guide, _ in subject.guides), guide_edits, strict=True))
    amount = ramp(abs(plan.target_age - plan.source_age), 0, ONSET)
    smile = np.mean([smile_of(guide.view.mesh) for guide, _ in pairs])
    # A smile moves the mouth, and deepens the folds beside it.
    alike = ramp(float(abs(smile - smile_of(subject.view.mesh))), *SMILE_GAPS)
    points, eye_level = layout.points[:POINTS], layout.points[landmarks.LEFT_EYE, 1].mean()

    def share_at(down: np.ndarray) -> np.ndarray:
        return amount * (1 - (1 - alike) * ramp(down - eye_level, 0, 0.08))

    own = _shape(subject, edit)
    moves = np.mean([_shape(*pair) for pair in pairs], 0) - own
    mirror = _squared_gaps(points, points * (-1, 1) + (1, 0)).argmin(1)
    moves = (moves + moves[mirror] * (-1, 1, 1)) * (0.5, 0.5, 0) * share_at(points[:, 1:])
    nearness = np.exp(_squared_gaps(own, own) / (-2 * SHAPE_SIGMA**2))
    moves = SHAPE_SHARE * nearness @ moves / nearness.sum(1, keepdims=True)

    folds, known = np.mean([_folds(*pair) for pair in pairs], 0)
    own_folds, own_known = _folds(subject, edit)
    brows = ramp(blur(layout.area(TONE_SIZE, landmarks.LEFT_BROW, landmarks.RIGHT_BROW), 2), 0, 0.4)
    shares = np.maximum(BROW_SHARE * brows, FOLD_SHARE * blur(layout.cheeks, 1.2))
    shares *= known * own_known * share_at(np.linspace(0, 1, TONE_SIZE[1])[:, None])
    tone = edit.tone.copy()
    tone[..., 0] += MAX_TONE * np.tanh(shares * (folds - own_folds) / MAX_TONE)
    moves = (MAX_MOVE * np.tanh(moves / MAX_MOVE)).astype(np.float32)
    return replace(edit, tone=tone, shape=edit.shape + moves)
