"""A training face's twin: the same face as a trained CAAE shows it at another age.

Photos for fine-tuning may all be of one age. Their twins supply the other half of each pair.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from agetool.ageing.caae_edit import CaaeEditor
from agetool.ageing.plan import Plan
from agetool.ageing.skin import Skin, rgb_of, tone_of
from agetool.imaging.filters import resize
from agetool.imaging.geometry import blur
from agetool.networks.specs import TONE_SIZE
from agetool.training.models.caae.faces import Face, as_jpeg
from agetool.training.models.caae.pairs import own_lines

MIDDLE_AGE, YOUNG, OLD = 48, 28, 72  # a face on one side of the first gets a twin on the other
MOST_TWINS = 120


def _plan(face: Face) -> Plan:
    return Plan(
        face.age, YOUNG if face.age > MIDDLE_AGE else OLD, 1, face.sex, face.race, "keep", 0
    )


def _skin(face: Face) -> Skin:
    return Skin(blur(tone_of(resize(face.rgb, TONE_SIZE, True)), 0.6), face.visible)


def _aged(face: Face, plan: Plan, editor: CaaeEditor, code: np.ndarray | None = None) -> Face:
    """Apply the edit in the layout. By default, the code is the face's own."""
    skins, tone = [_skin(face)], tone_of(rgb := face.rgb)
    (edit,) = editor.decode(skins, editor.encode(skins, [plan]) if code is None else code, [plan])
    size, is_older = rgb.shape[1::-1], plan.source_age > plan.target_age
    change = resize(edit.tone, size) * np.float32([face.contrast, face.colour, face.colour])
    change[..., 0] += resize(edit.lines, size, True) * face.contrast
    change[..., 0] += resize(edit.own_lines, size) * own_lines(rgb, len(rgb), is_older)
    tone[..., 1:] *= 1 - face.colour * edit.warmth * change[..., :1]
    tone += change
    return replace(face, jpeg=as_jpeg(rgb_of(tone)), age=plan.target_age)


def twins_of(faces: Sequence[Face], editor: CaaeEditor, rng: np.random.Generator) -> list[Face]:
    chosen = [faces[n] for n in rng.permutation(len(faces))[:MOST_TWINS].tolist()]
    return [_aged(face, _plan(face), editor) for face in chosen]


def reconstruction_errors(faces: Sequence[Face], editor: CaaeEditor) -> dict[str, float]:
    """Take each older face to its twin and back, and measure how near to itself it ends."""
    errors = []
    for face in (face for face in faces if face.age > MIDDLE_AGE):
        twin = _aged(face, there := _plan(face), editor)
        back, code = (
            replace(there, source_age=YOUNG, target_age=face.age),
            editor.encode([skin := _skin(face)], [there]),
        )
        results = twin, _aged(twin, back, editor, 0 * code), _aged(twin, back, editor, code)
        gaps = (abs(_skin(result).tone - skin.tone).sum(2) for result in results)
        errors.append([np.average(gap, weights=skin.visible) for gap in gaps])
    names = "de-aged", "aged again without its code", "aged again with its code"
    means = np.mean(errors, 0).tolist() if errors else []
    return {f"tone error, {name}": mean for name, mean in zip(names, means, strict=False)}
