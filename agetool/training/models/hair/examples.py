"""The hair network's examples: a head to recolour, a real head to compare, and one to restore."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from agetool.ageing.hair import PIXEL_BLUR, wanted_level
from agetool.ageing.hair_scene import PLACES, HairScene
from agetool.ageing.matte import HairMatte
from agetool.ageing.pigment import DARK
from agetool.ageing.skin import BLACK
from agetool.ageing.strands import ZOOM, flow_of, strands
from agetool.imaging.filters import positive, resize
from agetool.imaging.geometry import blur, ramp, scaling
from agetool.imaging.picture import rgb_to_ycc
from agetool.imaging.windows import Window
from agetool.networks.specs import WIDE
from agetool.training.models.hair.heads import BOX, Head

CELLS = 64  # the side of an example
DARKENING_CHANCE, TRUE_GREY_CHANCE, DAMAGE_CHANCE = 0.25, 0.4, 0.4
FLOW_SIGMA, FAINT = 2, 2e-6  # cells; and the energy of detail that tells no direction
BEST = 97  # the JPEG quality of a picture that is not damaged
PALE = "blond", "grey"
CANDIDATES = 12  # of which the real head that is most like the source is taken


def _flow(luma: np.ndarray, hair: np.ndarray) -> np.ndarray:
    """Measure which way the hair runs, by detail that is finer than the network sees."""
    logs = np.log(positive(luma) + BLACK)
    detail = (blur(logs, 0.6) - blur(logs, 1.6)).clip(-0.1, 0.1) * resize(hair, luma.shape)
    return np.array(
        [resize(axis, hair.shape) for axis in flow_of(detail, ZOOM * FLOW_SIGMA, FAINT)]
    )


class Cut(NamedTuple):
    """A square of a head."""

    ycc: np.ndarray  # (ZOOM * CELLS, ZOOM * CELLS, 3)
    hair: np.ndarray  # the rest are `Head.grids_png`
    flesh: np.ndarray
    labelled: np.ndarray
    in_frame: np.ndarray
    places: np.ndarray  # as `HairScene` takes them
    flow: np.ndarray  # as `strands` takes it, measured before any damage

    @classmethod
    def of(cls, head: Head, rng: np.random.Generator) -> Cut:
        rgb = cv2.imdecode(np.frombuffer(head.jpeg, np.uint8), cv2.IMREAD_COLOR_RGB)
        grids = cv2.imdecode(np.frombuffer(head.grids_png, np.uint8), cv2.IMREAD_UNCHANGED)
        assert rgb is not None and grids is not None
        chances = (grids[..., 0] * (grids[..., 3] > 0) + 1e-3).cumsum()
        centre = divmod(np.searchsorted(chances, rng.random() * chances[-1]), grids.shape[1])
        corner = centre + rng.integers(-6, 7, 2) - CELLS // 2
        (top, left), step = corner.clip(0, np.array(grids.shape[:2]) - CELLS), rng.choice([-1, 1])
        rgb = rgb[ZOOM * top :, ZOOM * left :][: ZOOM * CELLS, : ZOOM * CELLS][:, ::step]
        grids = grids[top : top + CELLS, left : left + CELLS][:, ::step] / np.float32(255)
        ycc = cv2.transform(rgb.astype(np.float32), rgb_to_ycc() / 255)
        places = PLACES[:, *BOX][:, top : top + CELLS, left : left + CELLS][..., ::step]
        hair, flesh, labelled, in_frame = cv2.split(grids)
        flow = _flow(ycc[..., 0], labelled * in_frame)
        return cls(ycc, hair, flesh, labelled, in_frame, places * [[[step]], [[1]]], flow)

    def damaged(self, softness: float, quality: int) -> Cut:
        """Blur it and compress it, as footage is."""
        offset = np.array([0, 128, 128], np.float32)
        planes = (
            (255 * blur(self.ycc, max(softness, 0.1)) + offset).round().clip(0, 255).astype("u1")
        )
        encoded = cv2.imencode(".jpg", planes[..., 0], (cv2.IMWRITE_JPEG_QUALITY, quality))[1]
        planes[..., 0] = cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE)
        return self._replace(ycc=(planes - offset) / 255)

    def darkened(self, rng: np.random.Generator) -> Cut:
        """Make pale hair dark, with its deepest shadows lost in the black."""
        matte = self.matte(HairMatte(resize(self.ycc, (CELLS, CELLS), True), self.labelled))
        luma = positive(self.ycc[..., 0])
        relative = luma / (np.average(luma, weights=matte + 1e-6) + 1e-3)
        dark = rng.uniform(0.02, 0.2) * relative ** rng.uniform(0.9, 1.9) + rng.uniform(-0.01, 0.06)
        dark = (
            np.minimum(positive(dark), luma)[..., None]
            * np.r_[1, np.array(DARK[1:]) * rng.uniform(0, 2)]
        )
        return self._replace(ycc=(self.ycc + matte[..., None] * (dark - self.ycc)).astype("f4"))

    def matte(self, matte: HairMatte) -> np.ndarray:
        return matte.over([Window(p, scaling(ZOOM, ZOOM)) for p in cv2.split(self.ycc)], np.eye(3))

    @property
    def level(self) -> float:
        logs = np.log(positive(resize(self.ycc, (CELLS, CELLS), True)[..., 0]) + BLACK)
        return float(np.average(logs, weights=self.hair**4 * self.in_frame + 1e-6))

    @property
    def masks(self) -> np.ndarray:
        """Grids of what is surely not hair, what surely is, and the hair with a rim around it."""
        near, wide = blur(self.labelled, 1), blur(self.labelled, 2)
        masks = ramp(near, 0.12, 0.02), ramp(near, 0.7, 0.95), ramp(wide, 0.04, 0.3)
        return np.array(masks) * cv2.erode(self.in_frame, np.ones((3, 3)))


class Recolouring(NamedTuple):
    """What `recolour_scalp` has of a head, and the picture to compare the result with."""

    inputs: np.ndarray
    pixels: np.ndarray  # Y, Cb, Cr, the matte and the strands
    cells: np.ndarray  # the scene's reach, own, behind and level
    light: np.ndarray  # the sign of the change, `Light.colour`, the tint, and `Light.white`
    masks: np.ndarray
    flow: np.ndarray
    other: np.ndarray  # YCbCr
    other_masks: np.ndarray
    levels: np.ndarray  # the mean that is wanted, and the other's


def _recolouring(
    head: Head,
    cut: Cut,
    other: Cut,
    levels: tuple[float, float],
    softness: float,
    rng: np.random.Generator,
) -> Recolouring:
    # The grids are from the last frame that was parsed, and so are a little out of place.
    stale = resize(np.roll(cut.ycc, rng.integers(-1, 2, 2).tolist(), (0, 1)), (CELLS, CELLS), True)
    is_darkened = levels[1] < levels[0] and head.kind in PALE
    scene = HairScene.of(
        stale, cut.hair, cut.flesh, cut.places, levels, is_darkened, head.tint, head.colour
    )
    softness = math.hypot(softness, PIXEL_BLUR * ZOOM * WIDE.face_pixels / head.face_size)
    drawn = strands(cut.flow, (int(rng.integers(CELLS)), 0), levels[1] - levels[0], softness)
    return Recolouring(
        scene.inputs,
        np.dstack([cut.ycc, cut.matte(scene.matte), drawn]).transpose(2, 0, 1),
        np.array([scene.reach, scene.own, *scene.behind, scene.level], np.float32),
        np.array([1 - 2 * is_darkened, head.colour, *scene.tint, head.white], np.float32),
        cut.masks,
        cut.flow,
        other.ycc.transpose(2, 0, 1),
        other.masks,
        np.array([levels[1], other.level], np.float32),
    )


def restoring(head: Head, softness: float, quality: int, rng: np.random.Generator) -> Recolouring:
    """Darken a head of pale hair, to be compared with itself."""
    truth = Cut.of(head, rng)
    dark, truth = truth.darkened(rng).damaged(softness, quality), truth.damaged(softness, BEST)
    levels = dark.level, max(truth.level, dark.level)
    return _recolouring(head, dark, truth, levels, softness, rng)


def _traits(head: Head) -> np.ndarray:
    sharpness = math.log(min(head.face_size, 170))
    return np.array([2 * sharpness, math.log(head.area), head.sex, 2 * head.colour])


class Examples:
    """Draws examples. Blond hair stands in for grey, since few photos show long, grey hair."""

    def __init__(self, heads: Sequence[Head]) -> None:
        self._coloured, self._grey, self._pale, self._dark = self.groups = [
            [head for head in heads if head.kind in kinds]
            for kinds in (("dark", "brown"), ("grey",), PALE, ("dark",))
        ]

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Return two rows of each of a `Recolouring`'s arrays, and then the first one's labels.

        The first is compared with someone else's real hair. The second is pale hair that has been
        darkened, and is compared with itself.
        """
        chances = DARKENING_CHANCE, TRUE_GREY_CHANCE, DAMAGE_CHANCE
        is_darkened, is_true_grey, is_damaged = (rng.random(3) < chances).tolist()
        light = self._grey if is_true_grey else self._pale
        sources, reals = (light, self._dark) if is_darkened else (self._coloured, light)
        source, pale = (
            sources[rng.integers(len(sources))],
            self._pale[rng.integers(len(self._pale))],
        )
        real = min(
            (reals[n] for n in rng.integers(len(reals), size=CANDIDATES)),
            key=lambda head: abs(_traits(head) - _traits(source)).sum(),
        )
        softness = rng.uniform(0.3, 1.3) * is_damaged
        quality = int(rng.integers(55, 95)) if is_damaged else BEST
        cut, real_cut = (Cut.of(head, rng).damaged(softness, quality) for head in (source, real))
        wanted = wanted_level(source.level, source.white, is_darkened) + rng.normal(0, 0.08)
        rows = (
            _recolouring(source, cut, real_cut, (source.level, wanted), softness, rng),
            restoring(pale, softness, quality, rng),
        )
        labels = is_darkened, is_darkened or real.kind == "grey", softness
        return *map(np.stack, zip(*rows, strict=True)), np.array(labels, np.float32)
