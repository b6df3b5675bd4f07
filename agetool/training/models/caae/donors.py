"""Choosing the old faces that lend their lines, and filling in what each one does not show."""

from collections.abc import Sequence

import cv2
import numpy as np

from agetool.ageing.layout import FACE_HEIGHT, Layout
from agetool.ageing.relief import Donors, as_jpeg, open_skin, region_maps, relief_of
from agetool.ageing.skin import tone_of
from agetool.faces import landmarks
from agetool.imaging.filters import resize
from agetool.imaging.geometry import blur, grid, ramp
from agetool.networks.specs import DETAIL_SIZE, SEXES, TONE_SIZE
from agetool.training.models.caae.faces import Face

YOUNGEST = 55
SOFT = 0.003  # the blur, in face sizes, that halves a face's worth as a donor
NECK_REACH = 0.29, 0.19  # from the chin, in layout heights: no lines, and all. Necklaces lie beyond
GLINT = 0.42  # log luma over the skin around, which only jewellery and white hairs have
FILLERS = 4  # other donors that fill in each one


def _worth(face: Face) -> float:
    """Prefer deep lines, seen sharply and whole. A smile's would stay on a face at rest."""
    sharpness = 1 / (1 + (face.blur / SOFT) ** 2)
    return face.lined * sharpness * face.shown[1:6].mean() * np.exp(-0.7 * face.smile)


def _lending(layout: Layout) -> np.ndarray:
    """Return where lines are taken: on open skin, but not on the ears or the chest."""
    chin, places = layout.pixels(TONE_SIZE)[landmarks.CHIN], grid(TONE_SIZE)
    throat = np.linalg.norm((places - chin + (0, 16)) * (0.85, 1), axis=2) / TONE_SIZE[1]
    above = np.maximum.accumulate(layout.area(TONE_SIZE, landmarks.OVAL)[::-1])[::-1]
    above = cv2.erode(above, np.ones((1, 11)), borderValue=0)
    return open_skin(layout) * np.maximum(ramp(throat, *NECK_REACH), blur(above, 1))


def _shown(face: Face, log_luma: np.ndarray) -> np.ndarray:
    over = resize(log_luma - blur(log_luma, len(log_luma) / 200), DETAIL_SIZE)
    glints = blur(resize((over > GLINT).astype(np.float32), TONE_SIZE, True), 2)
    return blur(cv2.erode(face.visible, np.ones((5, 5))), 1.2) * ramp(glints, 0.01, 0)


def _filled(
    number: int, reliefs: Sequence[np.ndarray], shown: np.ndarray, alike: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fill in a donor from its mirror image, and then from others. Also return what is lacking."""
    relief, lacking = np.zeros_like(reliefs[0]), np.ones_like(shown[0])
    for _ in range(1 + FILLERS):
        for side in (1, -1):
            share = lacking * shown[number, :, ::side]
            relief += resize(share, DETAIL_SIZE) * reliefs[number][:, ::side]
            lacking -= share
        number = int((alike * np.tensordot(shown, lacking, 2)).argmax())
    return relief, lacking


def collect_donors(
    faces: Sequence[Face], count: int, layout: Layout, earlier: Donors | None = None
) -> Donors:
    """Return up to `count` donors, of which about half are of each sex.

    `earlier` donors supply what these faces lack: a sex, a neck, or the finest lines.
    """
    old = sorted((face for face in faces if face.age >= YOUNGEST), key=_worth, reverse=True)
    by_sex = [[face for face in old if face.sex.argmax() == sex] for sex in range(len(SEXES))]
    chosen = [face for group in by_sex for face in group[: -(-count // 2)]]
    if earlier and not chosen:
        return earlier
    lending, lumas = _lending(layout), [tone_of(face.rgb)[..., 0] for face in chosen]
    shown = np.stack([_shown(*pair) for pair in zip(chosen, lumas, strict=True)])
    inside = resize(lending, DETAIL_SIZE)
    reliefs = [relief_of(y, own * lending) * inside for y, own in zip(lumas, shown, strict=True)]
    labels = np.array([np.concatenate([face.sex, face.race]) for face in chosen])
    jpegs = []
    for number, face in enumerate(chosen):
        alike = labels[:, : len(SEXES)] @ face.sex + 0.3
        relief, lacking = _filled(number, reliefs, shown, alike)
        if earlier:
            other = earlier.relief(
                np.random.default_rng(number).normal(size=8), face.sex, face.race
            )
            finer = other - blur(other, face.blur * FACE_HEIGHT * DETAIL_SIZE[1])
            relief += finer + resize(lacking, DETAIL_SIZE) * (other - finer)
        jpegs.append(as_jpeg(relief))
    wanted = region_maps(layout) ** 2 * lending * shown.mean(0)
    cover = np.tensordot(shown, wanted, ((1, 2), (1, 2))) / (wanted.sum((1, 2)) + 1e-6)
    merits = 4 * np.log(cover + 0.02) + 2 * np.log([[face.lined + 1e-3] for face in chosen])
    merits = (merits - merits.max(0)).astype(np.float32)
    if earlier:
        kept = [
            n for n, sex in enumerate(earlier.labels[:, : len(SEXES)]) if not by_sex[sex.argmax()]
        ]
        jpegs += [earlier.jpegs[n] for n in kept]
        labels = np.vstack([labels, earlier.labels[kept]])
        merits = np.vstack([merits, earlier.merits[kept]])
    return Donors(jpegs, labels, merits, layout)
