"""Choosing the old faces that lend their lines, and filling in what each one does not show."""

from collections.abc import Sequence

import cv2
import numpy as np

from agetool.ageing.existing_lines import line_share
from agetool.ageing.layout import FACE_HEIGHT, Layout
from agetool.ageing.relief import REGIONS, Donors, as_jpeg, open_skin, region_maps, relief_of
from agetool.ageing.skin import tone_of
from agetool.faces import landmarks
from agetool.imaging.filters import resize
from agetool.imaging.geometry import blur, grid, ramp
from agetool.networks.specs import DETAIL_SIZE, SEXES, TONE_SIZE
from agetool.training.models.caae.faces import Face

YOUNGEST = 55
SOFT = 0.003  # the blur, in face sizes, that halves a face's worth as a donor
NECK_REACH = 0.29, 0.19  # from the chin, in layout heights: no lines, and all. Necklaces lie beyond
NECKLACE = 2.7  # a neck's strongest marks over its usual ones, from which it may wear one
SPOT_SIGMAS, SPOT_FADE = (1, 7), 0.8  # in pixels of DETAIL_SIZE; and the share taken off
THROAT_WIDTHS = 0.15, 0.07  # from the middle. One throat's hollow is a patch on any other
# Much of the shading that is broader than BROAD_SIGMA is one donor's shine or bone, and would show
# as blotches. PULLS of it are taken off, and a share of the donors' median is added.
BROAD_SIGMA, USUAL_SHARE, CRACK_SIGMA = 3.5, 0.9, 4.5
PULLS = 0.65, 0.5, 0.75, 0.4, 0.9  # these two are for each of REGIONS
DEEPEST_CRACKS = 0.026, 0.044, 0.034, 0.038, 0.016  # in log luma, as a root mean square
FILLERS = 4  # other donors that fill in each one


def _worth(face: Face) -> float:
    """Prefer deep lines, seen sharply and whole. A smile's would stay on a face at rest."""
    sharpness = 1 / (1 + (face.blur / SOFT) ** 2)
    return face.age * face.lined * sharpness * face.shown[1:6].mean() * np.exp(-0.7 * face.smile)


def _above_jaw(layout: Layout) -> np.ndarray:
    return np.maximum.accumulate(layout.area(TONE_SIZE, landmarks.OVAL)[::-1])[::-1].copy()


def _lending(layout: Layout) -> np.ndarray:
    """Return where lines are taken: on open skin, but not on the ears or the chest."""
    chin, places = layout.pixels(TONE_SIZE)[landmarks.CHIN], grid(TONE_SIZE)
    throat = np.linalg.norm((places - chin + (0, 16)) * (0.85, 1), axis=2) / TONE_SIZE[1]
    above = cv2.erode(_above_jaw(layout), np.ones((1, 11)), borderValue=0)
    return open_skin(layout) * np.maximum(ramp(throat, *NECK_REACH), blur(above, 1))


def _shown(face: Face, log_luma: np.ndarray, neck: np.ndarray) -> np.ndarray:
    """Return where a face shows skin. The parser misses a thin necklace, which has beads."""
    visible = cv2.erode(face.visible, np.ones((5, 5)))
    log_luma = resize(log_luma, DETAIL_SIZE)
    xx, xy, yy = (cv2.Sobel(log_luma, -1, n, 2 - n) for n in (2, 1, 0))
    beads = blur(np.sqrt(abs(xx * yy - xy * xy)), 3)[resize(neck * visible, DETAIL_SIZE) > 0.3]
    if beads.size and np.quantile(beads, 0.99) > NECKLACE * np.median(beads):
        visible *= neck < 0.01
    return blur(visible, 1.2)


def _calmed(relief: np.ndarray, deepest: np.ndarray) -> np.ndarray:
    """On another skin, a donor's spots would look like dirt, and its deepest cracks like scars."""
    marks = blur(relief, SPOT_SIGMAS[0]) - blur(relief, SPOT_SIGMAS[1])
    relief = relief - SPOT_FADE * marks * (1 - line_share(marks, 3))
    cracks = relief - blur(relief, CRACK_SIGMA)
    return relief - cracks * (1 - 1 / np.sqrt(1 + blur(cracks**2, 3) / deepest**2))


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
    regions = region_maps(layout) ** 2 * lending
    neck = 1 - blur(_above_jaw(layout), 0.7)
    shown = np.stack([_shown(*pair, neck * lending) for pair in zip(chosen, lumas, strict=True)])
    inside = resize(lending, DETAIL_SIZE)
    reliefs = [relief_of(y, own * lending) * inside for y, own in zip(lumas, shown, strict=True)]
    labels = np.array([np.concatenate([face.sex, face.race]) for face in chosen])
    alike = labels[:, : len(SEXES)] @ labels[:, : len(SEXES)].T + 0.3
    filled = [_filled(n, reliefs, shown, alike[n]) for n in range(len(chosen))]
    broads = np.stack([blur(relief, BROAD_SIGMA) for relief, _ in filled])
    on_neck = resize(neck, DETAIL_SIZE)
    weights = np.dstack([resize(region**2, DETAIL_SIZE) for region in region_maps(layout)])
    weights = weights + on_neck[..., None] * (np.eye(len(REGIONS))[-1] - weights)
    pull, deepest = weights @ PULLS, weights @ DEEPEST_CRACKS
    usual = np.median(np.concatenate([broads, broads[..., ::-1]]), 0) * (1 - on_neck)
    across = abs(np.linspace(-0.5, 0.5, DETAIL_SIZE[0], dtype=np.float32))
    beside_throat = 1 - on_neck * ramp(across, *THROAT_WIDTHS)
    jpegs = []
    for number, (face, (relief, lacking)) in enumerate(zip(chosen, filled, strict=True)):
        relief = _calmed(relief - pull * broads[number], deepest) * beside_throat
        relief += USUAL_SHARE * usual
        if earlier:
            other = earlier.relief(
                np.random.default_rng(number).normal(size=8), face.sex, face.race
            )
            finer = other - blur(other, face.blur * FACE_HEIGHT * DETAIL_SIZE[1])
            relief += finer + resize(lacking, DETAIL_SIZE) * (other - finer)
        jpegs.append(as_jpeg(relief))
    wanted = regions * shown.mean(0)
    cover = np.tensordot(shown, wanted, ((1, 2), (1, 2))) / (wanted.sum((1, 2)) + 1e-6)
    merits = 4 * np.log(cover + 0.02) + [
        [2.5 * np.log(f.lined + 1e-3) + f.age / 25 - f.smile] for f in chosen
    ]
    merits = (merits - merits.max(0)).astype(np.float32)
    if earlier:
        kept = [
            n for n, sex in enumerate(earlier.labels[:, : len(SEXES)]) if not by_sex[sex.argmax()]
        ]
        jpegs += [earlier.jpegs[n] for n in kept]
        labels = np.vstack([labels, earlier.labels[kept]])
        merits = np.vstack([merits, earlier.merits[kept]])
    return Donors(jpegs, labels, merits, layout)
