"""Drawing pairs of faces that differ in age and in little else, and the arrays of one example."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from agetool.ageing.existing_lines import lines_to_deepen, lines_to_remove
from agetool.ageing.layout import FACE_HEIGHT
from agetool.ageing.light import LINE_BLUR
from agetool.ageing.relief import Donors, relief_of
from agetool.ageing.skin import BLACK
from agetool.imaging.filters import resize
from agetool.imaging.geometry import scaling, shift, warp
from agetool.networks.specs import DETAIL_SIZE, TONE_SIZE
from agetool.training.data.augment import LUMA
from agetool.training.models.caae.faces import Face

WHOLE_SIZE = DETAIL_SIZE[0] // 2, DETAIL_SIZE[1] // 2  # at which a whole face is judged
PATCH = 192  # the side of the part that is also judged at DETAIL_SIZE
LEAST_GAP = 7  # years between a pair
OLDER_WEIGHTS = (12, 25, 45, 60, 75), (0.02, 0.05, 0.15, 0.6, 2.2)  # ages, and their weights
YOUNGER_AGES = (0, 0.1, 0.82, 1), (3, 18, 40, 65)  # quantiles, and the ages at them
# The costs of differences within a pair. Each unit makes a partner e times less likely.
YEAR_COST, SOURCE_COST, SEX_COST, RACE_COST = 0.3, 2.5, 8, 4
SMILE_COST, BLUR_COST, COLOUR_COST, CONTRAST_COST = 8, 5, 4, 8
SHADING_COST, HIDDEN_COST = 5, 2.5
SHARP, SOFT = (
    0.002,
    0.007,
)  # blurs in face sizes: that makes no difference, and that halves a weight
LINED_POWER, MOST_LINED = 2, 1.4  # an older face's weight grows with its lines, up to this share
JITTER = 0.004  # of the layout, as a mesh's error; it also keeps JPEG's blocks from lining up


class Example(NamedTuple):
    """A pair of faces. All but the last have a row for the younger, and then the older."""

    whole: np.ndarray  # uint8 RGB, at WHOLE_SIZE
    whole_lines: np.ndarray  # the face's own lines, as the renderer finds them in log luma
    patch: np.ndarray  # these two are likewise, of PATCH pixels at DETAIL_SIZE
    patch_lines: np.ndarray
    visible: np.ndarray  # at TONE_SIZE
    ages: np.ndarray
    race: np.ndarray
    sex: np.ndarray
    light: np.ndarray  # the blur of its lines, `Light.contrast` and `Light.colour`
    relief: np.ndarray  # a donor's lines for the younger, and the older's own
    corner: np.ndarray  # x and y of the patch, in pixels of TONE_SIZE


class Pairs:
    """Draws an older face, and then a younger one that is as like it as can be found.

    Whatever else differs between young and old photos, a discriminator would take for age.
    """

    def __init__(self, faces: Sequence[Face], shares: Mapping[str, float]) -> None:
        """`shares` has each source's share of the older faces."""
        self.faces, self._ages = faces, np.array([face.age for face in faces])
        names, self._sources = np.unique([face.source for face in faces], return_inverse=True)
        sex, race = np.array([f.sex for f in faces]), np.array([f.race for f in faces])
        self._traits = np.column_stack(
            [
                SEX_COST * sex[:, 0],
                RACE_COST / 2 * race,
                BLUR_COST * np.log(np.hypot([face.blur for face in faces], SHARP)),
                SHADING_COST * np.log([face.shading + 0.01 for face in faces]),
                np.array([(face.smile, face.colour, face.contrast) for face in faces])
                * (SMILE_COST, COLOUR_COST, CONTRAST_COST),
            ]
        ).astype(np.float32)
        shown = np.array([face.shown for face in faces])
        self._hidden, self._wanted = 1 - shown, shown / np.sqrt(shown.mean(0) + 0.02)
        # Necks are seldom shown, and so count for more.
        weights = np.interp(self._ages, *OLDER_WEIGHTS) * self._wanted.sum(1) ** 1.5
        weights /= 1 + np.square([face.blur / SOFT for face in faces])
        weights *= self._ages >= self._ages.min() + LEAST_GAP
        # Photos of the old are often soft or retouched, and then smoother than old skin is.
        lined = np.log([face.lined / face.contrast**0.5 + 1e-3 for face in faces])
        causes = np.array([(1, face.age, face.blur) for face in faces])
        lined -= causes @ np.linalg.lstsq(causes, lined)[0]
        weights *= np.minimum(np.exp(lined), MOST_LINED) ** LINED_POWER
        groups = sex.argmax(1) * race.shape[1] + race.argmax(1)
        weights /= np.sqrt(np.bincount(groups, weights)[groups] + 1)  # rare groups count for more
        totals = np.bincount(self._sources, weights) + 1e-9
        weights *= (np.array([shares[name] for name in names]) / totals)[self._sources]
        self._cumulative = weights.cumsum()

    def draw(self, rng: np.random.Generator) -> tuple[Face, Face]:
        """Return the younger, and the older."""
        older = np.searchsorted(self._cumulative, rng.random() * self._cumulative[-1])
        costs = np.abs(self._traits - self._traits[older]).sum(1)
        costs += HIDDEN_COST * self._hidden @ self._wanted[older]
        costs += SOURCE_COST * (self._sources != self._sources[older])
        costs += YEAR_COST * np.abs(self._ages - np.interp(rng.random(), *YOUNGER_AGES))
        chances = np.exp(-costs.astype(float)) * (self._ages <= self._ages[older] - LEAST_GAP)
        younger = np.searchsorted(total := chances.cumsum(), rng.random() * total[-1])
        return self.faces[younger], self.faces[older]


def own_lines(rgb: np.ndarray, height: int, is_older: bool) -> np.ndarray:
    """Return the lines that the renderer would scale. `height` is the layout's, in these pixels."""
    find = lines_to_remove if is_older else lines_to_deepen
    return find(rgb @ (LUMA / 255) + np.float32(BLACK), FACE_HEIGHT * height).astype(np.float16)


def _view(image: np.ndarray, moved: np.ndarray, to_layout: np.ndarray, size: tuple) -> np.ndarray:
    """Resample a map of the layout. Both matrices are in the pixels of DETAIL_SIZE."""
    matrix = scaling(*[len(image) / DETAIL_SIZE[1]] * 2) @ moved @ to_layout
    if abs(matrix[0, 0]) > 1.6:
        return warp(image, matrix, size)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, matrix[:2], size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def example_of(pair: tuple[Face, Face], donors: Donors, rng: np.random.Generator) -> Example:
    """Mirror and shift each face at random, and cut a patch where both show skin."""
    moves, middle = [], shift(*(np.array(DETAIL_SIZE) - 1) / 2)
    for _ in pair:
        mirror = scaling(1, 1) * (rng.choice([-1, 1]), 1, 1)
        mirror[:2] += rng.normal(0, JITTER, (2, 3)) * (2, 2, DETAIL_SIZE[0])
        moves.append(middle @ mirror @ np.linalg.inv(middle))
    visible = np.stack(
        [_view(f.visible, m, scaling(4, 4), TONE_SIZE) for f, m in zip(pair, moves, strict=True)]
    ).clip(0, 1)
    shared = (visible.prod(0) + 1e-6).cumsum()
    row, column = divmod(np.searchsorted(shared, rng.random() * shared[-1]), TONE_SIZE[0])
    corner = np.clip((column - PATCH // 8, row - PATCH // 8), 0, np.array(TONE_SIZE) - PATCH // 4)
    rows = []
    for is_older, face, moved in zip((False, True), pair, moves, strict=True):
        whole = _view(rgb := face.rgb, moved, scaling(2, 2), WHOLE_SIZE)
        patch = _view(rgb, moved, shift(*4 * corner), (PATCH, PATCH))
        lines = (
            own_lines(whole, WHOLE_SIZE[1], is_older),
            own_lines(patch, DETAIL_SIZE[1], is_older),
        )
        light = LINE_BLUR * face.blur, face.contrast, face.colour
        labels = (np.array(v, np.float32) for v in (face.age, face.race, face.sex, light))
        rows.append((whole, lines[0], patch, lines[1], visible[int(is_older)], *labels))
    shown = visible[1] * donors.open_skin
    relief = [
        donors.relief(rng.normal(size=8), pair[0].sex, pair[0].race),
        relief_of(np.log(whole @ (LUMA / 255) + np.float32(BLACK)), shown)
        * resize(shown, DETAIL_SIZE),
    ]
    return Example._make([*map(np.stack, [*zip(*rows, strict=True), relief]), corner])
