"""Greying and darkening hair, brows and beards, through the picture's own strands."""

from dataclasses import dataclass

import cv2
import numpy as np

from agetool.ageing.head import Head
from agetool.ageing.light import Light
from agetool.ageing.matte import matte
from agetool.ageing.plan import Plan
from agetool.ageing.skin import BLACK
from agetool.ageing.strands import strands
from agetool.faces.framings import HEAD, Part
from agetool.geometry import blur, grid, mean_under, ramp
from agetool.picture import Picture, Window

_PLACES = np.abs((grid((HEAD.pixels,) * 2) + 0.5) / HEAD.pixels * 2 - 1)
REACH = ramp(_PLACES[..., 0], 0.86, 0.72) * ramp(_PLACES[..., 1], 1.0, 0.85)
FLESH = Part.SKIN, Part.NECK
DARK_HAIR = 0.34  # the luma of hair that has its colour back, as a share of white hair's
DARK_TINT = np.array([-0.05, 0.08])


def usual_grey(age: float) -> float:
    """Return the share of grey: the first strands at 35, half by the mid fifties."""
    return float(ramp(age, 30, 82))


@dataclass(frozen=True)
class Greying:
    gained: float = 0  # the share of the coloured strands that turn grey
    lost: float = 0  # the share of the grey strands that get their colour back
    wanted: float | None = None  # or the share to end with, whatever the hair has now
    strength: float = 1

    @classmethod
    def of(cls, plan: Plan) -> "Greying":
        strength = min(plan.strength, 1)
        if plan.hair == "keep":
            return cls()
        if plan.hair != "auto":
            return cls(wanted=plan.hair, strength=strength)
        return cls._between(usual_grey(plan.source_age), usual_grey(plan.target_age), strength)

    @classmethod
    def _between(cls, before: float, after: float, strength: float) -> "Greying":
        if after >= before:
            return cls(gained=strength * (after - before) / max(1 - before, 1e-6))
        return cls(lost=strength * (1 - after / before))

    def settled(self, head: Head) -> "Greying":
        if self.wanted is None:
            return self
        return self._between(_grey_now(head), self.wanted, self.strength)


def _mean_colour(head: Head) -> np.ndarray:
    weights = head[Part.HAIR] ** 2 + 1e-9
    return np.tensordot(weights, head.ycc, 2) / weights.sum()


def _grey_now(head: Head) -> float:
    """Hair is grey if it is pale and has no more colour than the light. Blond has more."""
    mean = _mean_colour(head)
    colour = np.hypot(*(mean[1:] / (mean[0] + BLACK) - head.light.tint))
    return float(ramp(colour, 0.17, 0.08) * ramp(mean[0] / head.light.white, 0.2, 0.6))


def _redness(head: Head) -> np.ndarray:
    """Return each cell's redness over the skin's."""
    redness = head.ycc[..., 2] / (np.abs(head.luma) + BLACK)
    return (redness + 0.01) / (abs(np.average(redness, weights=head[Part.SKIN] ** 2 + 1e-6)) + 0.01)


def recolour_scalp(picture: Picture, whole: Head, greying: Greying, presence: float) -> None:
    head = whole.around(whole[Part.HAIR] * REACH > 0.15, margin=8)
    if not head or not (greying.gained or greying.lost):
        return
    hair, flesh = head[Part.HAIR], head[FLESH]
    if greying.lost:  # the parser takes thin white hair for skin
        thin = flesh * ramp(blur(hair, 4), 0.03, 0.2) * ramp(_redness(head), 0.8, 0.4)
        hair, flesh = hair + thin * head.light.colour, flesh - thin * head.light.colour
    # Loose strands reach over the background, but little may fall on skin.
    gate = ramp(blur(hair, 2), 0.03, 0.25) * ramp(flesh, 0.85, 0.35)
    gate *= REACH[head.box] * ramp(head[Part.OCCLUDER] + head[Part.GLASSES], 0.6, 0.2) * presence
    gate[[0, -1]] = gate[:, [0, -1]] = 0
    with picture.editing(head.outline) as windows:
        if not windows:
            return
        luma = head.reduced(windows[0])
        cover = matte([luma, *windows[1:]], head.to_frame, head.ycc, hair)
        cover *= luma.spread(gate, head.to_frame)
        if greying.gained:
            lift, contrast = _greyed(luma, head, cover, greying.gained)
            bleached = cover * (1 - (1 - greying.gained) ** 1.5)
            _relight(windows, luma, lift, contrast, bleached, head.light.tint)
        else:
            darker = min(DARK_HAIR * head.light.white / (float(_mean_colour(head)[0]) + 0.01), 1)
            # Scalp shows through sparse hair, where dark paint would look like a cap.
            cover *= luma.spread(ramp(blur(hair, 3), 0.0, 0.85), head.to_frame)
            _darken(windows, luma, head.light, cover * (greying.lost * _grey_now(head)), darker)


def _greyed(luma: Window, head: Head, cover: np.ndarray, gained: float) -> tuple[np.ndarray, ...]:
    """Return the luma to add, and the contrast to add to what is finer than `luma` can hold."""
    white, mean = head.light.white, max(float(_mean_colour(head)[0]), 0)
    own = np.maximum(mean_under(head.luma, np.square(np.square(head[Part.HAIR])) + 1e-6, 2), 0)
    # Light spreads through grey hair, so its shine and its shadows are both a little softer.
    level = 1.3 * (mean / white + 0.04) ** 0.2 * cv2.pow((own + 0.01) / (mean + 0.01), 0.62)
    level *= 0.95 * white / np.sqrt(np.sqrt(1 + np.square(level * level)))
    # Beside the skin the hair is in its own shadow, and a pale rim would look pasted on.
    apart = ramp(blur(head[FLESH], 2.5), 0.55, 0.05)
    own, level, apart = (luma.spread(layer, head.to_frame) for layer in (own, level, apart))
    locks = cv2.GaussianBlur(luma.values, (0, 0), max(0.4 * head.cell(luma), 0.7))
    relief = (locks - own) / (own + 0.03)
    relief /= 0.8 + np.abs(relief)
    fine = np.clip((luma.values - locks) / (np.abs(locks) + 0.04), -0.3, 0.3) * 1.5
    relief = np.minimum(relief + fine, (relief + fine) * apart)
    if lacking := float(ramp(mean, 0.3, 0.12)):
        shown = cv2.blur(np.abs(fine), (7, 7))
        relief += (
            strands(head, luma, head[Part.HAIR]) * (0.2 * lacking) * np.clip(1 - shown * 5, 0.15, 1)
        )
    # Strands turn one at a time, and those that catch the light are seen to turn first.
    share = cover * np.clip(gained + relief * (3 * gained * (1 - gained)), 0, 1)
    lift = np.maximum(np.minimum(level * (1 + 0.8 * relief), 0.96) - luma.values, 0)
    lift *= share * (0.65 + 0.35 * apart)
    return lift, np.minimum(lift / (own + 0.08), 1.6)


def _darken(
    windows: list[Window], luma: Window, light: Light, share: np.ndarray, darker: float
) -> None:
    # Dark hair shows its strands far more than white does, so they keep their contrast.
    change = share * (darker - 1)
    lift = change * np.maximum(blur(luma.values, 2.5), 0)
    lift = np.clip(lift, -0.85 * np.abs(luma.values), 0)
    _relight(windows, luma, lift, 0.1 * share, share, light.tint + light.colour * DARK_TINT)


def _relight(
    windows: list[Window],
    luma: Window,
    lift: np.ndarray,
    contrast: np.ndarray,
    tinted: np.ndarray,
    tint: np.ndarray,
) -> None:
    """Carry a change that was worked out on the reduced `luma` to the picture's own pixels."""
    full, *chromas = windows
    cv2.accumulateProduct(full.values, full.fitted(contrast), full.values)
    full.values += full.fitted(lift - contrast * luma.values)
    # Added luma has the tint already, and `tinted` of the old colour gives way to it.
    gained = lift + tinted * luma.values
    for chroma, ratio in zip(chromas, tint.tolist(), strict=False):
        chroma.values += ratio * chroma.fitted(gained) - chroma.fitted(tinted) * chroma.values


def recolour_whiskers(picture: Picture, whole: Head, greying: Greying, amount: float) -> None:
    """Recolour the brows and the beard, whose hairs are told from the skin between them."""
    head = whole.around((whole[Part.BROWS] > 0.05) | (whole[Part.BEARD] > 0.12), margin=6)
    if not head or not (greying.gained or greying.lost):
        return
    brows, beard = ramp(head[Part.BROWS], 0.05, 0.6), ramp(head[Part.BEARD], 0.12, 0.7)
    bare = np.square(np.square(head[Part.SKIN])) + 1e-6
    with picture.editing(head.outline) as windows:
        if not windows:
            return
        luma = head.reduced(windows[0])
        around = np.maximum(mean_under(head.luma, bare, 3.5), 0) + 0.01
        around = luma.spread(around, head.to_frame)
        if greying.lost:
            paler = ramp(_redness(head), 0.95, 0.5)
            where = beard * np.maximum(paler, 0.6 - head.light.colour) + brows * (
                0.25 + 0.6 * paler
            )
            share = luma.spread(np.minimum(where, 1) * (greying.lost * amount), head.to_frame)
            _darken(
                windows,
                luma,
                head.light,
                share * np.clip(luma.values / around * 2 - 0.5, 0, 1),
                0.5,
            )
            return
        where = np.minimum(0.8 * brows + beard, 1) * (greying.gained * amount)
        fine = luma.values - blur(luma.values, max(0.5 * head.cell(luma), 0.7))
        darker = np.clip(1 - luma.values / around, 0, 1)
        share = luma.spread(where, head.to_frame) * np.minimum(darker * 2.5, 1)
        lift = share * (0.55 * darker * around + np.clip(fine, -0.1, 0.1))
        _relight(windows, luma, lift, 0.4 * share, 0.4 * share, head.light.tint)
