"""The lines of real old skin, from which the CAAE's generator draws a person's new ones.

A donor is an old face that lends its lines. A person's latent code picks one for each region of
the face, so that people get different folds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from agetool.ageing.layout import FEATURES, NECK, Layout
from agetool.ageing.regions import nearest_seeds
from agetool.faces import landmarks
from agetool.imaging.filters import resize
from agetool.imaging.geometry import blur, mean_under, ramp
from agetool.networks.specs import DETAIL_SIZE, TONE_SIZE

# fmt: off
REGIONS = {  # mesh points on the left half
    "forehead": [10, 151, 108, 109, 69, 67, 104, 103, 68, 9, 8, 168, 55],
    "eyes": [226, 124, 143, 111, 118, 230, 232, 223, 156, 195],
    "cheeks": [50, 187, 123, 147, 213, 137, 177],
    "mouth": [164, 203, 206, 216, 92, 57, 212, 167, 199, 200, 210, 211, 170, 136, 148, 135, 4],
    "neck": list(range(NECK.start + 7, NECK.start + 13)),
}
NOSE_TIP = [129, 49, 198, 220, 4, 440, 420, 279, 358, 327, 326, 2, 97, 98]
# fmt: on
# In pixels of DETAIL_SIZE. Shading that is broader than the first is the light's. So is what is
# broader than the second, unless both sides of the face have it.
LIGHT_SIGMA, SIDE_SIGMA = 18, 8
LEVEL, LEVEL_SIGMA = 0.033, 80  # lines are scaled to this mean log luma, over this blur
LIMITS = 0.4, 0.14  # of a line's depth, and of a highlight, which belongs to the donor's light
UNIT, JPEG_QUALITY = 1 / 400, 88  # the log luma of one step of a stored map
KEY_SIZE = 0.7  # how fast the choice of donors changes with the code
SEX_MERIT, RACE_MERIT, CHANCE = 6, 1, 2.5  # what a match adds to a donor's merit, and the code


def open_skin(layout: Layout) -> np.ndarray:
    """Return a TONE_SIZE map that is 0 on the features and the jaw's edge, which are not lines."""
    # The mesh does not follow a wide nose or a thick brow, so those get a margin.
    wider = layout.area(TONE_SIZE, NOSE_TIP, landmarks.LEFT_BROW, landmarks.RIGHT_BROW)
    edges = np.maximum(
        layout.area(TONE_SIZE, *FEATURES), cv2.dilate(wider, np.ones((3, 7)), anchor=(3, 0))
    )
    face = layout.area(TONE_SIZE, landmarks.OVAL)
    jaw = cv2.morphologyEx(face, cv2.MORPH_GRADIENT, np.ones((5, 5)))
    jaw[: round(layout.pixels(TONE_SIZE)[NOSE_TIP[0], 1] - 12)] = 0
    return ramp(blur(np.maximum(edges, jaw), 1.3), 0.5, 0.03)


def relief_of(log_luma: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """Return an unwrapped face's lines at DETAIL_SIZE, without its light or its contrast.

    `shown` is at TONE_SIZE, and is 1 on open skin.
    """
    log_luma = cv2.resize(log_luma, DETAIL_SIZE, interpolation=cv2.INTER_CUBIC)
    shown = resize(shown.astype(np.float32), DETAIL_SIZE) + 1e-4
    lines = log_luma - mean_under(log_luma, shown, LIGHT_SIGMA)
    broad = mean_under(lines, shown, SIDE_SIGMA)
    depth = mean_under(abs(lines - broad), shown, LEVEL_SIGMA)
    lines += (broad * shown + (broad * shown)[:, ::-1]) / (shown + shown[:, ::-1]) - broad
    lines *= LEVEL / (0.8 * depth + 0.2 * LEVEL)
    limits = np.where(lines < 0, *np.float32(LIMITS))
    lines = limits * np.tanh(lines / limits)
    return lines - mean_under(lines, shown, 1.5 * LIGHT_SIGMA)


def region_maps(layout: Layout) -> np.ndarray:
    """Return soft, symmetric TONE_SIZE maps of REGIONS, whose squares add up to 1."""
    maps = np.stack([blur(area, 1.5) for area in nearest_seeds(layout, REGIONS.values())])
    return maps / np.linalg.norm(maps, axis=0)


def as_jpeg(relief: np.ndarray) -> np.ndarray:
    levels = (128 + relief / UNIT).round().clip(0, 255).astype(np.uint8)
    return cv2.imencode(".jpg", levels, (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY))[1]


@dataclass(frozen=True)
class Donors:
    """The donors of one CAAE."""

    jpegs: Sequence[np.ndarray]  # each one's lines, over the whole layout
    labels: np.ndarray  # (donors, sexes + races)
    merits: np.ndarray  # (donors, regions): the logarithm of each one's chance to be picked
    layout: Layout

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray]) -> Donors:
        """Undo `arrays`."""
        layout = Layout(arrays["layout_points"], arrays["layout_triangles"])
        jpegs = np.split(arrays["donors.jpegs"], arrays["donors.starts"])
        return cls(jpegs, arrays["donors.labels"], arrays["donors.merits"], layout)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {
            "layout_points": self.layout.points,
            "layout_triangles": self.layout.triangles,
            "donors.jpegs": np.concatenate(self.jpegs),
            "donors.starts": np.cumsum([len(jpeg) for jpeg in self.jpegs])[:-1],
            "donors.labels": self.labels,
            "donors.merits": self.merits,
        }

    def lines(self, donor: int) -> np.ndarray:
        """Return one donor's lines, as log luma at DETAIL_SIZE."""
        levels = np.asarray(cv2.imdecode(self.jpegs[donor], cv2.IMREAD_GRAYSCALE))
        return (levels - np.float32(128)) * UNIT

    @cached_property
    def open_skin(self) -> np.ndarray:
        return open_skin(self.layout)

    @cached_property
    def _regions(self) -> list[np.ndarray]:
        return [resize(region, DETAIL_SIZE) for region in region_maps(self.layout)]

    def relief(self, code: np.ndarray, sex: np.ndarray, race: np.ndarray) -> np.ndarray:
        """Return a person's lines. Codes that are close mostly pick the same donors."""
        rng, shape = np.random.default_rng(0), (2, *self.merits.shape)  # each may be mirrored
        keys, phases = rng.normal(0, KEY_SIZE, (*shape, len(code))), rng.uniform(0, 7, shape)
        likeness = self.labels @ np.concatenate([SEX_MERIT * sex, RACE_MERIT * race])
        scores = self.merits + likeness[:, None] + CHANCE * np.sin(keys @ code + phases)
        relief = np.zeros(DETAIL_SIZE[::-1], np.float32)
        for region, best in zip(self._regions, np.vstack(scores).argmax(0), strict=True):
            is_mirrored, donor = divmod(best, len(self.jpegs))
            relief += region * self.lines(donor)[:, :: -1 if is_mirrored else 1]
        return relief
