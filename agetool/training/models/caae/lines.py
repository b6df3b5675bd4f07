"""Collecting lines from many old faces, since an average of faces has none."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from scipy import fft

from agetool.ageing.layout import FEATURES, NECK, TONE_SIZE, Layout
from agetool.imaging.geometry import blur, ramp
from agetool.training.data.packs import Pack
from agetool.training.models.caae.unwrap import Face, Unwrapper, folded, halved, smile_of

ATOM_SIZE = (384, 512)
YOUNGEST_DONOR = 58
BAND_EDGES = (0.45, 1.2, 2.6, 5.0, 9.0)  # Gaussian widths, in pixels of an atom
BAND_GAINS = (1.2, 1.0, 1.0, 0.9)  # small pictures have lost some of the finest band
USUAL_LEVEL = 0.02  # about the donors' own root mean square, in log luma
ANGLES = np.arange(8) * np.pi / 8
# fmt: off
REGIONS = {  # mesh points on the left half
    "forehead": [10, 151, 108, 109, 69, 67, 104, 103, 68],
    "nose": [9, 8, 168, 195, 4, 55, 236],
    "eyes": [226, 124, 143, 111, 118, 230, 232, 223, 156],
    "cheeks": [50, 187, 123, 147, 213, 137, 177],
    "mouth": [164, 203, 206, 216, 92, 57, 212, 167],
    "chin": [199, 200, 210, 211, 170, 136, 148, 135],
    "neck": list(range(NECK.start + 7, NECK.start + 13)),
}
NOSTRILS = [129, 49, 220, 1, 440, 279, 358, 327, 326, 2, 97, 98]
# fmt: on


def region_number(name: str) -> int:
    return list(REGIONS).index(name)


def region_maps(layout: Layout) -> np.ndarray:
    """Return (regions, height, width) soft, symmetric maps that add up to 1."""
    x, y = np.meshgrid(*map(np.arange, TONE_SIZE))
    places = np.dstack([np.minimum(x, TONE_SIZE[0] - 1 - x), y])[:, :, None]
    seeds = layout.pixels(TONE_SIZE)
    nearest = np.argmin([np.square(places - seeds[r]).sum(-1).min(-1) for r in REGIONS.values()], 0)
    return np.stack([blur((nearest == n).astype(np.float32), 2.2) for n in range(len(REGIONS))])


def open_skin(layout: Layout) -> np.ndarray:
    """Return a map that is 0 on the features, whose own edges must be neither copied nor erased."""
    return ramp(blur(layout.area(TONE_SIZE, *FEATURES, NOSTRILS), 1.0), 0.55, 0.03)


@cache
def _filters() -> np.ndarray:
    down, across = fft.fftfreq(ATOM_SIZE[1])[:, None], fft.rfftfreq(ATOM_SIZE[0])
    low = [np.exp(-2 * (np.pi * sigma) ** 2 * (down**2 + across**2)) for sigma in BAND_EDGES]
    wedges = np.cos(np.arctan2(down, across) - ANGLES[:, None, None]) ** 14
    return (-np.diff(low, axis=0)[:, None] * wedges / wedges.sum(0)).astype(np.float32)


def ridges(log_luma: np.ndarray, visible: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keep what runs in one direction; moles, spots, stubble and grain run in none.

    Also return the energy across each of ANGLES, at the tone maps' size.
    """
    around = blur(log_luma * visible, 12) / (blur(visible, 12) + 1e-3)
    spectrum = fft.rfft2(((log_luma - around) * visible).astype(np.float32))
    lines, energy = np.zeros_like(around), np.zeros((len(ANGLES), *TONE_SIZE[::-1]), np.float32)
    for number, (filters, sigma) in enumerate(zip(_filters(), BAND_EDGES[1:], strict=True)):
        waves = fft.irfft2(spectrum * filters)
        power = np.stack(
            [
                blur(
                    cv2.resize(wave**2, TONE_SIZE, interpolation=cv2.INTER_AREA), 0.5 + sigma / 2.5
                )
                for wave in waves
            ]
        )
        kept = 0.12 + 0.88 * ramp(power / (power.mean(0) + 1e-9), 1.1, 2.5)
        lines += BAND_GAINS[number] * sum(
            wave * cv2.resize(share, ATOM_SIZE) for wave, share in zip(waves, kept, strict=True)
        )
        energy += power * kept**2 * (2.0, 1.0, 0.3, 0.0)[number]
    return lines * visible, energy


@dataclass(frozen=True)
class Donor:
    """An old face whose wrinkles may be copied, with what `ridges` extracts from it."""

    face: Face
    lines: np.ndarray
    energy: np.ndarray
    visible: np.ndarray  # at the tone maps' size


@dataclass(frozen=True)
class Atoms:
    """The CAAE's wrinkle maps, each pieced together from one donor for each region of the face."""

    maps: np.ndarray  # (atoms, height, width), log luma
    donors: list[list[Face]]  # for each region, the face in each atom
    grain: np.ndarray  # as the CAAE's


def _at_rest(face: Face) -> float:
    """A smile's lines would stay on a face that is not smiling."""
    return float(np.exp(-1.5 * smile_of(face.mesh)))


def _shortlist(faces: Sequence[Face], focus: np.ndarray, count: int) -> list[Face]:
    weights = halved(folded(focus))
    scores = [
        np.average(face.roughness, weights=weights)
        * np.average(halved(face.visible), weights=weights) ** 4
        * _at_rest(face)
        for face in faces
    ]
    return [faces[n] for n in np.argsort(scores)[::-1][:count]]


def collect_atoms(
    faces: Sequence[Face],
    shares: Mapping[Pack, float],
    count: int,
    focus: np.ndarray,
    unwrapper: Unwrapper,
    cohort_luma: Callable[[Face], np.ndarray],
) -> Atoms:
    """`focus` is (regions, height, width): where in each region lines come with age."""
    quotas = {pack: share * count / sum(shares.values()) for pack, share in shares.items()}
    old = {p: [f for f in faces if f.pack is p and f.age >= YOUNGEST_DONOR] for p in quotas}
    listed = {
        id(face): face
        for pack, quota in quotas.items()
        for region in focus
        for face in _shortlist(old[pack], region, round(4 * quota + 1))
    }
    clear, donors = cv2.resize(open_skin(unwrapper.layout), ATOM_SIZE), []
    for face in listed.values():
        if skin := unwrapper.skin(face.pack, face.index, ATOM_SIZE):
            own = skin.tone[..., 0] - cv2.resize(
                cohort_luma(face), ATOM_SIZE, interpolation=cv2.INTER_CUBIC
            )
            visible = blur(cv2.erode(skin.visible, np.ones((3, 3))), 2)
            lines, energy = ridges(own, (visible * clear).astype(np.float32))
            donors.append(Donor(face, lines, energy, cv2.resize(visible, TONE_SIZE)))
    usual = _usual_directions(donors)
    regions = np.stack([cv2.resize(region, ATOM_SIZE) for region in region_maps(unwrapper.layout)])
    maps, chosen = np.zeros((count, *ATOM_SIZE[::-1]), np.float32), []
    level = np.sqrt(
        sum(blur(donor.lines**2, 14) for donor in donors)
        / (sum(blur(cv2.resize(donor.visible, ATOM_SIZE), 14) for donor in donors) + 1)
    )
    # Around the eyes the donors' own features add to their lines, and would stand out.
    level = np.sqrt(level / np.average(level, weights=cv2.resize(focus.sum(0), ATOM_SIZE)))
    levels = np.asarray(level * np.float32(USUAL_LEVEL))
    within = cv2.resize(blur(ramp(blur(focus.sum(0), 2), 0.0, 0.65), 1.5), ATOM_SIZE)
    for region, weights in zip(
        within * regions / np.linalg.norm(regions, axis=0), focus, strict=True
    ):
        best = _best(donors, usual, weights, quotas, count)
        chosen.append([donor.face for donor in best])
        maps += np.stack([_levelled(donor, levels) for donor in best]) * region
    doubled = np.stack([np.cos(2 * ANGLES), np.sin(2 * ANGLES)])
    return Atoms(maps, chosen, -np.tensordot(doubled, usual, 1))


def _usual_directions(donors: list[Donor]) -> np.ndarray:
    """Return the share of the lines' energy across each of ANGLES, at each place."""
    shares = (donor.energy / (donor.energy.sum(0) + 2e-4) for donor in donors)
    total = sum(shares, np.full_like(donors[0].energy, 1e-3))
    total = total + np.roll(total[::-1, :, ::-1], 1, axis=0)  # with its mirror image
    total = np.stack([blur(layer, 1.5) for layer in total])
    return total / total.sum(0)


def _best(
    donors: list[Donor],
    usual: np.ndarray,
    weights: np.ndarray,
    quotas: Mapping[Pack, float],
    count: int,
) -> list[Donor]:
    """Prefer strong lines that run the usual way. Hair, hats and hands run across them."""
    agreement = usual / usual.max(0)

    def merit(donor: Donor) -> float:
        total = donor.energy.sum(0) + 1e-9
        along = (donor.energy * agreement**2).sum(0) / total
        strength = np.average(np.minimum(np.sqrt(total), 0.03), weights=weights)
        fit = np.average(along, weights=weights * total**0.5)
        shown = np.average(donor.visible, weights=weights)
        return float(strength**0.7 * fit**3 * shown**3 * _at_rest(donor.face))

    ranked = sorted(donors, key=merit, reverse=True)
    places = {
        id(donor): (place + 0.5) / quota
        for pack, quota in quotas.items()
        for place, donor in enumerate(donor for donor in ranked if donor.face.pack is pack)
    }
    return sorted(ranked, key=lambda donor: places[id(donor)])[:count]


def _levelled(donor: Donor, level: np.ndarray) -> np.ndarray:
    """Take out the donor's own lighting and contrast, and limit any mark that stands out."""
    lines = donor.lines * level / (0.8 * np.sqrt(blur(donor.lines**2, 18)) + 0.15 * level + 1e-6)
    limit = np.where(lines > 0, 1.8, 5.0) * level + 1e-6  # a shine belongs to the donor's light
    lines = limit * np.tanh(lines / limit)
    return lines - blur(lines, 10)
