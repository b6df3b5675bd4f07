"""Unwrapping and labelling the faces that the CAAE is fitted to."""

from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from agetool.ageing.layout import TONE_SIZE, Layout
from agetool.ageing.skin import Skin
from agetool.faces import landmarks
from agetool.faces.attributes import estimate_faces
from agetool.faces.landmarks import Placement
from agetool.faces.magnify import HeadCrops
from agetool.faces.parse import parse_heads
from agetool.imaging.geometry import blur, warp
from agetool.networks.runtime import Network
from agetool.networks.specs import ESTIMATOR, HEAD, RACES, SEXES, Part
from agetool.training.data.packs import Pack

SWAY = 1 / 3  # a face teaches the age that it looks, and its label keeps the estimator honest
HALF = TONE_SIZE[0] // 2


@dataclass(frozen=True)
class Face:
    """One training face. Its maps are the mean of the layout's left half and the mirrored right."""

    pack: Pack
    index: int
    age: float
    sex: np.ndarray
    race: np.ndarray
    tone: np.ndarray  # (height, width / 2, 3) float16
    visible: np.ndarray  # (height, width / 2) float16
    roughness: np.ndarray  # (height / 2, width / 4): the contrast of detail about as wide as a line

    @property
    def mesh(self) -> np.ndarray:
        return self.pack.meshes[self.index]


def folded(maps: np.ndarray) -> np.ndarray:
    return (maps + maps[:, ::-1])[:, : maps.shape[1] // 2] / 2


def halved(maps: np.ndarray) -> np.ndarray:
    return cv2.resize(maps.astype(np.float32), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def smile_of(meshes: np.ndarray) -> np.ndarray:
    """Return 0 for a mouth at rest, rising to 1 for a broad smile."""
    shapes = landmarks.frontal(meshes)
    gap, width = shapes[..., 14, 1] - shapes[..., 13, 1], shapes[..., 291, 0] - shapes[..., 61, 0]
    lift = shapes[..., [13, 14], 1].mean(-1) - shapes[..., [61, 291], 1].mean(-1)
    return np.clip(2.5 * gap + 2 * np.maximum(width - 0.92, 0) + 4 * np.maximum(lift, 0), 0, 1)


def choose_rows(pack: Pack, count: int, held_out: bool, rng: np.random.Generator) -> np.ndarray:
    """Pick near-frontal faces, mostly at rest, with the ages as even as the pack allows."""
    rows = np.flatnonzero(pack.frontal & (pack.held_out == held_out))
    rarity = np.where(np.isnan(pack.ages[rows, 0]), 1, pack.age_balance()[rows] ** 3)
    rarity = rarity * np.exp(-2 * smile_of(pack.meshes[rows]))
    return rows[np.argsort(rng.exponential(size=len(rows)) / rarity)[:count]]


class Labeller:
    """Gives a face its age, sex and race, from the estimator wherever its pack has none."""

    def __init__(self, estimator: Network) -> None:
        self._estimator = estimator

    def labels(
        self, pack: Pack, index: int, sway: float = 0
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """The estimator places a face within its band, and has the share `sway` beyond it."""
        (lowest, highest), sex, race = pack.ages[index], pack.sexes[index], pack.races[index]
        age, sexes, races = lowest, np.eye(len(SEXES))[sex], np.eye(len(RACES))[race]
        if sway or lowest != highest or min(sex, race) < 0:
            (attributes,) = estimate_faces(self._estimator, pack.crop(index, ESTIMATOR)[None])
            age = attributes.age if np.isnan(lowest) else np.clip(attributes.age, lowest, highest)
            age += sway * (attributes.age - age)
            sexes, races = (
                sexes if sex >= 0 else attributes.sex,
                races if race >= 0 else attributes.race,
            )
        return float(age), sexes, races


class Unwrapper:
    """Unwraps training faces onto the skin layout, and labels them."""

    def __init__(self, layout: Layout, parser: Network, labeller: Labeller) -> None:
        self.layout, self._parser, self._labeller = layout, parser, labeller

    def skin(self, pack: Pack, index: int, size: tuple[int, int] = TONE_SIZE) -> Skin | None:
        """Return nothing for a face in glasses: they come with age, but are no part of ageing."""
        rgb, mesh = pack.image(index), pack.meshes[index]
        place = Placement.of(mesh)
        crops = HeadCrops.of(partial(warp, rgb), place.crop_to_frame(HEAD))
        (parts,) = parse_heads(self._parser, [crops])
        if (parts[Part.GLASSES] > 0.3).sum() > 60:
            return None
        if (shrink := place.size / (0.61 * size[1])) > 1.3:
            rgb = blur(rgb, 0.35 * shrink)
        return Skin.of(rgb, mesh, parts, self.layout, size)

    def face(self, pack: Pack, index: int) -> Face | None:
        skin = self.skin(pack, index)
        if skin is None or np.average(skin.visible, weights=self.layout.cheeks) < 0.5:
            return None
        luma, visible = skin.tone[..., 0], folded(skin.visible)
        detail = np.minimum(np.abs(luma - blur(luma, 1.6)), 0.15)
        return Face(
            pack,
            index,
            *self._labeller.labels(pack, index, SWAY),
            (folded(skin.tone * skin.visible[..., None]) / (visible[..., None] + 1e-3)).astype(
                "f2"
            ),
            visible.astype(np.float16),
            halved(folded(detail * skin.visible)) / (halved(visible) + 1e-3),
        )
