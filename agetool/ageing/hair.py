"""Greying and darkening hair, brows and beards, through the picture's own strands."""

from dataclasses import dataclass

import cv2
import numpy as np

from agetool.ageing.light import Light
from agetool.ageing.plan import Plan
from agetool.ageing.skin import BLACK
from agetool.faces.framings import HEAD, Part
from agetool.faces.parse import Parts
from agetool.geometry import blur, corners, grid, ramp, scale_of, shift, transform
from agetool.picture import Picture, Window

_PLACES = (grid((HEAD.pixels,) * 2) + 0.5) / HEAD.pixels * 2 - 1
REACH = ramp(np.abs(_PLACES[..., 0]), 0.86, 0.72) * ramp(np.abs(_PLACES[..., 1]), 1.0, 0.85)
DARK_HAIR = 0.36  # the luma of hair that has its colour back, as a share of white hair's
DARK_TINT = (-0.06, 0.07)


def usual_grey(age: float) -> float:
    """Return the share of grey: the first strands at 35, half by the mid fifties."""
    return float(ramp(age, 30, 84))


@dataclass(frozen=True)
class Greying:
    gained: float  # the share of the coloured strands that turn grey
    lost: float  # the share of the grey strands that get their colour back

    @classmethod
    def of(cls, plan: Plan) -> "Greying":
        if plan.hair == "keep":
            return cls(0, 0)
        strength = min(plan.strength, 1)
        if plan.hair != "auto":
            return cls(float(plan.hair) * strength, (1 - float(plan.hair)) * strength)
        before, after = usual_grey(plan.source_age), usual_grey(plan.target_age)
        if after >= before:
            return cls(strength * (after - before) / max(1 - before, 1e-6), 0)
        return cls(0, strength * (1 - after / before))


def _mean_under(values: np.ndarray, weights: np.ndarray, sigma: float) -> np.ndarray:
    return blur(values * weights, sigma) / (blur(weights, sigma) + 1e-5)


def _scalp_matte(luma: np.ndarray, hair: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return maps for: coverage = gate * clip(base + slope * luma); and the hair's own luma.

    The parser's edge is coarse. Near it, a pixel's place between the luma of the hair and that of
    what is beside the hair says how much of it is hair, so no halo lights the background.
    """
    inside, outside = ramp(hair, 0.6, 0.95) + 1e-4 * hair, ramp(hair, 0.4, 0.05)
    own, beside = _mean_under(luma, inside, 4), _mean_under(luma, outside, 3)
    edge = ramp(blur(outside, 2.2), 0.0, 0.12)
    distinct = ramp(np.abs(own - beside), 0.04, 0.16)
    keyed = edge * distinct
    slope = keyed / np.where(np.abs(own - beside) < 0.02, 1, own - beside)
    base = (1 - keyed) * ramp(hair, 0.35, 0.9) - slope * beside
    gate = ramp(blur(hair, 1.5), 0.03, 0.3)
    return gate, 1.12 * base - 0.12, 1.12 * slope, own, 1 - 0.85 * keyed


def recolour_scalp(
    picture: Picture,
    head_to_frame: np.ndarray,
    head: np.ndarray,
    parts: Parts,
    greying: Greying,
    light: Light,
    presence: float,
) -> None:
    """`head` is the head crop as float YCbCr."""
    hair = parts[Part.HAIR]
    left, top, width, height = cv2.boundingRect(
        cv2.dilate((hair * REACH > 0.1).view("u1"), np.ones((9, 9)))
    )
    if not width or not (greying.gained or greying.lost):
        return
    box = np.s_[top : top + height, left : left + width]
    head, hair, to_frame = head[box], hair[box], head_to_frame @ shift(left, top)
    gate, base, slope, own, inner = _scalp_matte(np.ascontiguousarray(head[..., 0]), hair)
    gate *= REACH[box] * presence
    gate[[0, -1]] = gate[:, [0, -1]] = 0
    weights = hair**2 / (hair**2).sum()
    mean = np.tensordot(weights, head, 2)
    shade = _Shade.of(mean, greying, light)
    with picture.editing(transform(to_frame, corners((width, height)))) as windows:
        if not windows:
            return
        luma = windows[0].values
        gate, base, slope, own, inner = (
            windows[0].spread(m, to_frame) for m in (gate, base, slope, own, inner)
        )
        cover = gate * np.clip(base + slope * luma, 0, 1)
        strand = own + inner * (luma - own)
        fine = luma - blur(luma, max(0.9 * scale_of(windows[0].frame_to_window @ to_frame), 1))
        shaded = shade.luma(strand, np.clip(fine, -0.06, 0.06) * inner)
        luma += cover * (shaded - strand)
        _tint(windows[1:], cover, shaded, shade, mean[1:] / (mean[0] + BLACK), strand)


@dataclass(frozen=True)
class _Shade:
    """How a head of hair of this mean colour changes."""

    now: float  # its mean luma
    wanted: float
    bleached: float  # the share of its own chroma that gives way to `tint`
    tint: np.ndarray

    @classmethod
    def of(cls, mean: np.ndarray, greying: Greying, light: Light) -> "_Shade":
        now, neutral = float(mean[0]), np.array([light.tint_blue, light.tint_red])
        # Hair that is pale and has no more colour than the light is grey already; blond is not.
        colourless = ramp(np.linalg.norm(mean[1:] / (now + BLACK) - neutral), 0.13, 0.07)
        restored = greying.lost * float(colourless * ramp(now / light.white, 0.3, 0.55))
        dark = min(now, DARK_HAIR * light.white)
        young = now + restored * (dark - now)
        grey = max(0.8 * light.white * (now / light.white + 0.1) ** 0.22, now)
        wanted = young + greying.gained**1.3 * (grey - young)
        bleached = 1 - (1 - greying.gained) ** 1.6
        tint = neutral + restored * (1 - bleached) * light.colour * np.array(DARK_TINT)
        return cls(now, wanted, 1 - (1 - bleached) * (1 - restored), tint)

    def luma(self, strand: np.ndarray, fine: np.ndarray) -> np.ndarray:
        """Bend the tone curve, so that shadows between locks stay dark and no shine burns out."""
        odds = self.wanted / (1 - self.wanted) * max(1 - self.now, 0.01) / (self.now + 0.015)
        lifted = np.clip(strand + 0.015 * min(max(odds - 1, 0), 1), 0, 1)
        curved = odds * lifted / (1 + (odds - 1) * lifted)
        # Strands turn one at a time, so those that catch the light go furthest.
        return curved + fine * (4 * curved * (1 - curved)) * min(max(odds - 1, 0), 1.5) * 0.8


def _tint(
    chromas: list[Window],
    cover: np.ndarray,
    shaded: np.ndarray,
    shade: _Shade,
    own_tint: np.ndarray,
    strand: np.ndarray,
) -> None:
    if not chromas:
        return
    size = chromas[0].values.shape[::-1]
    cover, after, before = (
        cv2.resize(m, size, interpolation=cv2.INTER_LINEAR) for m in (cover, shaded, strand)
    )
    for window, tint in zip(chromas, shade.tint.tolist(), strict=True):
        kept = (1 - shade.bleached) * np.minimum((after + BLACK) / (np.abs(before) + BLACK), 1.2)
        window.values += cover * (
            window.values * (kept - 1) + shade.bleached * tint * (after + BLACK)
        )


def recolour_whiskers(
    windows: list[Window],
    to_frame: np.ndarray,
    luma: np.ndarray,
    whiskers: np.ndarray,
    skin: np.ndarray,
    greying: Greying,
    light: Light,
) -> None:
    """Recolour brows and beard, given grids of the luma, the whiskers and the bare skin."""
    if not (greying.gained or greying.lost):
        return
    around = _mean_under(luma, skin + 1e-4, 3.5)
    where, around = (windows[0].spread(m, to_frame) for m in (whiskers, around))
    values = windows[0].values
    cell = scale_of(windows[0].frame_to_window @ to_frame)
    fine = values - blur(values, max(0.5 * cell, 0.8))
    darker = np.clip(1 - values / (around + 0.01), 0, 1)
    greyed = where * greying.gained * np.minimum(darker * 2.5, 1)
    values += greyed * (0.5 * darker * around + 0.9 * fine)
    if not windows[1:]:
        return
    size = windows[1].values.shape[::-1]
    greyed, level = cv2.resize(greyed, size), cv2.resize(values, size) + BLACK
    for window, tint in zip(windows[1:], (light.tint_blue, light.tint_red), strict=True):
        window.values += 0.45 * greyed * (tint * level - window.values)
