"""The faces that the CAAE learns from: each one unwrapped once, labelled and kept as a JPEG."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from agetool.ageing.head_state import head_in
from agetool.ageing.layout import FACE_HEIGHT, Layout, sample
from agetool.ageing.skin import Skin, tone_of
from agetool.faces import landmarks
from agetool.faces.attributes import estimate_faces
from agetool.faces.landmarks import Placement, smile_of
from agetool.imaging.filters import resize
from agetool.imaging.geometry import blur, mean_under
from agetool.imaging.picture import Picture
from agetool.networks.runtime import Network
from agetool.networks.specs import DETAIL_SIZE, ESTIMATOR, RACES, SEXES, TONE_SIZE, Part
from agetool.training.data.packs import Pack

SWAY = 1 / 3  # a face teaches the age that it looks, and its label keeps the estimator honest
MIN_VISIBLE = 0.4  # of the cheeks; a face that shows less is left out
GLASSES_CHANCE = 0.45  # the parser's probability, anywhere, from which a face wears them
JPEG_QUALITY = 91
DEEPEST_MARK = 0.06  # log luma; a stronger edge counts for no more as a line
PIXEL_BLUR = 0.45  # the sigma, in pixels, of the sharpest picture


@dataclass(frozen=True)
class Face:
    """One training face, in the skin layout."""

    jpeg: bytes  # at about the picture's own resolution, up to DETAIL_SIZE
    visible_png: bytes  # `Skin.visible`
    source: str  # the name of its pack
    age: float
    sex: np.ndarray
    race: np.ndarray
    smile: float
    blur: float  # a sigma in face sizes, from focus and from few pixels
    contrast: float  # these two are its `Light`'s
    colour: float
    shading: float  # how hard the light is: the deviation of log luma, over broad areas
    lined: float  # how deep its lines are, for the hardness of its light
    shown: np.ndarray  # the mean of `visible` over a few coarse cells, from the top down
    mesh: np.ndarray

    @property
    def rgb(self) -> np.ndarray:
        return _decoded(self.jpeg, cv2.IMREAD_COLOR_RGB)

    @property
    def visible(self) -> np.ndarray:
        """At TONE_SIZE, float32 in 0..1."""
        return _decoded(self.visible_png, cv2.IMREAD_GRAYSCALE) / np.float32(255)


def _decoded(data: bytes, mode: int) -> np.ndarray:
    return np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), mode))


def as_jpeg(rgb: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", rgb[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY))[
        1
    ].tobytes()


def choose_rows(pack: Pack, count: int, held_out: bool, rng: np.random.Generator) -> np.ndarray:
    """Pick near-frontal faces, mostly at rest, with the ages as even as the pack allows."""
    rows = np.flatnonzero(pack.frontal & (pack.held_out == held_out))
    rarity = np.where(np.isnan(pack.ages[rows, 0]), 1, pack.age_balance()[rows] ** 3)
    rarity = rarity * np.exp(-2 * smile_of(pack.meshes[rows]))
    return rows[np.argsort(rng.exponential(size=len(rows)) / rarity)[:count]]


def labels_of(
    pack: Pack, index: int, estimator: Network, sway: float = 0
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return a face's age, sex and race, from the estimator wherever its pack has none.

    The estimator also places a face within its band of ages, and has the share `sway` beyond it.
    """
    (lowest, highest), sex, race = pack.ages[index], pack.sexes[index], pack.races[index]
    age, sexes, races = lowest, np.eye(len(SEXES))[sex], np.eye(len(RACES))[race]
    if sway or lowest != highest or min(sex, race) < 0:
        (seen,) = estimate_faces(estimator, pack.crop(index, ESTIMATOR)[None])
        age = seen.age if np.isnan(lowest) else np.clip(seen.age, lowest, highest)
        age += sway * (seen.age - age)
        sexes, races = sexes if sex >= 0 else seen.sex, races if race >= 0 else seen.race
    return float(age), sexes.astype(np.float32), races.astype(np.float32)


def _under_glasses(layout: Layout) -> np.ndarray:
    """Return all that glasses may cover. The parser misses thin rims, which would teach lines."""
    eyes = layout.area(TONE_SIZE, landmarks.LEFT_EYE, landmarks.RIGHT_EYE)
    return cv2.dilate(eyes, np.ones((30, 45)), anchor=(22, 22))


def _outline(
    rgb: np.ndarray, visible: np.ndarray, layout: Layout
) -> tuple[float, float, np.ndarray]:
    """Return `Face.shading`, `Face.lined` and `Face.shown`."""
    luma = tone_of(resize(rgb, TONE_SIZE, True))[..., 0]
    broad = mean_under(luma, visible, 4) - mean_under(luma, visible, 14)
    shading = float(np.average(abs(broad), weights=visible))
    marks = np.minimum(abs(luma - blur(luma, 1.1)), DEEPEST_MARK)
    lined = np.average(marks, weights=cv2.erode(visible * layout.cheeks, np.ones((5, 5))) + 1e-6)
    shown = resize((visible + visible[:, ::-1]) / 2, (3, 8), True)[:, :2].ravel()
    return shading, float(lined) / (shading + 0.03) ** 0.5, shown


def unwrapped(
    pack: Pack, index: int, layout: Layout, parser: Network, estimator: Network
) -> Face | None:
    """Return a pack's face, unless most of it is covered. Glasses hide only what they cover."""
    rgb, mesh = pack.image(index), pack.meshes[index]
    head = head_in(parser, Picture.of_rgb(rgb), mesh)
    visible = cv2.erode(Skin.of(rgb, mesh, head.parts, layout).visible, np.ones((3, 3)))
    if head[Part.GLASSES].max() > GLASSES_CHANCE:
        visible *= 1 - _under_glasses(layout)
    if np.average(visible, weights=layout.cheeks) < MIN_VISIBLE:
        return None
    light, face_size = head.light, Placement.of(mesh).size
    scale = face_size / (FACE_HEIGHT * DETAIL_SIZE[1])
    quarters = min(max(round(4 * scale + 0.2), 2), 4)
    size = DETAIL_SIZE[0] * quarters // 4, DETAIL_SIZE[1] * quarters // 4
    if (shrink := 4 * scale / quarters) > 1.3:
        rgb = blur(rgb, 0.35 * shrink)
    skin = sample(rgb, layout.locate(mesh, size), cv2.INTER_CUBIC)
    # What is not skin is never looked at, and costs few bytes once it is smooth.
    near = resize(blur(cv2.dilate(visible, np.ones((11, 11))), 1.5), size)
    smooth = mean_under(resize(skin, visible.shape[::-1]).astype("f4"), visible + 1e-3, 8)
    skin = cv2.blendLinear(skin, resize(smooth.astype(np.uint8), size), near, 1 - near)
    return Face(
        as_jpeg(skin),
        cv2.imencode(".png", (3 * visible).round().astype(np.uint8) * 85)[1].tobytes(),
        pack.name,
        *labels_of(pack, index, estimator, SWAY),
        float(smile_of(mesh)),
        math.hypot((light.blur_across + light.blur_down) / 2, PIXEL_BLUR / face_size),
        light.contrast,
        light.colour,
        *_outline(skin, visible, layout),
        mesh,
    )
