"""Laying one person's edit on their own pixels, frame after frame."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np

from agetool.ageing.edit import Edit
from agetool.ageing.existing_lines import deepened_lines, whole_lines
from agetool.ageing.facial_hair import facial_hair_box, recolour_facial_hair
from agetool.ageing.hair import recolour_scalp, scalp_box
from agetool.ageing.head import Area, Box, HeadCrop, cached_per_parse, unhidden
from agetool.ageing.layout import DETAIL_SIZE, TONE_SIZE, Layout
from agetool.ageing.light import Light
from agetool.ageing.skin import BARE, BLACK
from agetool.ageing.uv_map import STRETCH, UvMap
from agetool.faces.landmarks import CHIN, TOP, turn_of
from agetool.faces.observation import Observation
from agetool.imaging.filters import displaced, positive, resize
from agetool.imaging.geometry import blur, mean_under, ramp
from agetool.imaging.picture import Picture
from agetool.imaging.windows import Window, within
from agetool.networks.specs import HEAD, Part

CREASE_WARMTH = 0.25, 0.45  # light that scatters in a crease comes out redder
SLIGHT = 0.004  # of a weight, or of a cell
STEPS = 32  # in which a change of shape fades, and a face's size is followed through each doubling


class Renderer:
    def __init__(self, edit: Edit, layout: Layout) -> None:
        self._edit, self._layout = edit, layout
        self._face_pixels = float(np.ptp(layout.pixels(DETAIL_SIZE)[[TOP, CHIN], 1]))
        tone = cv2.resize(edit.tone[..., 0], DETAIL_SIZE, interpolation=cv2.INTER_CUBIC)
        self._texture = tone + edit.lines
        # Lit from one side, a crease is bright on one wall and dark on the other.
        self._walls = cv2.Sobel(blur(edit.lines, 1.2), -1, 1, 0, scale=-0.25)
        self._coarse = np.dstack([edit.tone[..., 1:], edit.own_lines]).astype(np.float32)
        self._removes_lines = edit.own_lines.min() < 0
        self._held: dict[str, tuple[Any, float, Any]] = {}

    def _hold(self, name: str, source: Any, setting: Any, make: Callable[[], Any]) -> Any:
        """Keep what `make` gives, for as long as it is asked for with this object and setting."""
        held = self._held.get(name)
        if not held or held[0] is not source or held[1] != setting:
            held = self._held[name] = source, setting, make()
        return held[2]

    def render(
        self,
        picture: Picture,
        observation: Observation,
        head: HeadCrop,
        matte: Picture | None = None,
    ) -> None:
        """Edit `picture` in place, and whiten `matte` wherever that may change it."""
        greying, jobs = self._edit.greying.settled(head), list[tuple[Any, Callable, Any, float]]()
        turned = 1 - 0.6 * ramp(float(turn_of(head.mesh)), 45, 80)
        amount = observation.presence * observation.confidence * turned
        if greying.gained or greying.lost:
            jobs.append((scalp_box(head), recolour_scalp, greying, observation.presence))
            jobs.append((facial_hair_box(head), recolour_facial_hair, greying, amount))
        if amount:
            share = round(amount * STEPS) / STEPS
            uv_map = self._hold(
                "surface",
                head.pose,
                share,
                lambda: UvMap(self._layout, head.pose, self._edit.shape * share),
            )
            jobs.append((uv_map.box, self._age_skin, uv_map, amount))
        if not (jobs := [job for job in jobs if job[0] and job[3]]):
            return
        rows, columns = (
            slice(min(s.start for s in sides), max(s.stop for s in sides))
            for sides in zip(*(job[0] for job in jobs), strict=True)
        )
        patch, areas = head.patch_of((rows, columns)), []
        with picture.graded(patch) as shown, shown.editing(patch) as windows:
            for box, work, *arguments in jobs if windows else ():
                if own := within(windows, head.patch_of(box)):
                    areas.append(work(own, head.within(box), *arguments))
        if matte:
            _paint(matte, head, areas)

    def _dressed(self, uv_map: UvMap, head: HeadCrop) -> tuple[list[np.ndarray], Box, Box]:
        """Return the surface's grids less what hides the skin, and the boxes to move and shade."""
        x, y = _steadied(uv_map.movement, head)
        weight = uv_map.weight * displaced(_visible_skin(head), -x, -y, False)
        across, down = (p * n - 0.5 for p, n in zip(uv_map.places, TONE_SIZE, strict=True))
        *tints, own = (
            layer * weight
            for layer in cv2.split(cv2.remap(self._coarse, across, down, cv2.INTER_LINEAR))
        )
        own *= ramp(head[Part.GLASSES], 0.4, 0.05)  # a thin rim is a line too
        boxes = (
            head.box_around(mask, STRETCH + 1)
            for mask in (abs(x) + abs(y) > SLIGHT, weight > SLIGHT)
        )
        return [x, y, *uv_map.places, weight, own, *tints], next(boxes), next(boxes)

    def _age_skin(
        self, windows: list[Window], head: HeadCrop, uv_map: UvMap, amount: float
    ) -> Area:
        grids, moved, shaded = self._hold(
            "grids", head.memo, uv_map, lambda: self._dressed(uv_map, head)
        )
        x, y, across, down, *strengths = uv_map.stretched(grids, head.mesh)
        strengths = [layer * amount for layer in strengths] if amount < 1 else strengths
        if moved and (own := within(windows, head.patch_of(moved))):
            _move(own, head.to_frame, x, y)
        if shaded and (own := within(windows, head.patch_of(shaded))):
            self._shade(own, head, across, down, *strengths)
        return head.box, strengths[0] + abs(x) + abs(y)

    def _lit_texture(self, light: Light, face: float) -> np.ndarray:
        """Return the log luma to add, as this shot would show it on a face of `face` pixels."""
        texture = cv2.addWeighted(
            self._texture, light.contrast, self._walls, light.contrast * light.side, 0
        )
        blurs = np.hypot([light.blur_across, light.blur_down], 0.3 / face) * self._face_pixels
        if blurs.min() > 1.4:
            texture, blurs = cv2.resize(texture, None, fx=0.5, fy=0.5), blurs / 2.1
        return cv2.GaussianBlur(texture, (0, 0), blurs[0], sigmaY=blurs[1])

    def _shade(
        self,
        windows: list[Window],
        head: HeadCrop,
        across: np.ndarray,
        down: np.ndarray,
        weight: np.ndarray,
        own: np.ndarray,
        *tints: np.ndarray,
    ) -> None:
        (luma, *chromas), to_frame, light = windows, head.to_frame, head.light
        face = head.cell(luma) * HEAD.pixels / HEAD.span
        size = 2 ** (round(math.log2(face) * STEPS / 4) * 4 / STEPS)
        texture = self._hold("texture", light, size, lambda: self._lit_texture(light, size))
        height, width = texture.shape
        # A lookup on the very edge takes a slow path.
        places = (
            (share * n - 0.5).clip(1, n - 3) for share, n in ((across, width), (down, height))
        )
        x, y, weights = luma.spread(to_frame, *places, weight)
        gain: np.ndarray = cv2.remap(texture, x, y, cv2.INTER_LINEAR)
        gain *= weights

        small = head.reduced(luma)
        source = luma if self._removes_lines else small  # removing a line takes its finest edge too
        find = whole_lines if self._removes_lines else deepened_lines
        lines = find(positive(source.values) + BLACK, face * source.size[0] / luma.size[0])
        gain += luma.fitted(lines * source.spread(to_frame, own)[0])

        # Brightening lifts what is darker than the skin around, and so never burns a highlight.
        (ceiling,) = small.spread(to_frame, _ceiling(head, self._edit.headroom), grain=4)
        room = -np.minimum(small.values - ceiling, 0.05 * small.values - 0.05)
        easing = positive(gain)
        easing *= luma.fitted((abs(small.values) + BLACK) / room.clip(1e-3, np.inf))
        easing += 1
        gain /= easing
        change = cv2.exp(gain)
        change -= 1
        # Tone is learned above a raised black, which gives dark skin its due. Black stays black.
        lift = (0.4 * luma.values).clip(-np.inf, BLACK)
        lift += luma.values
        lift *= change
        luma.values += lift
        if chromas:
            level, change = chromas[0].fitted(luma.values), chromas[0].fitted(change)
            colours = chromas[0].spread(to_frame, *(tint * light.colour for tint in tints))
            for chroma, colour, warmth in zip(chromas, colours, CREASE_WARMTH, strict=True):
                follows = light.colour * (1 - warmth) + (1 - light.colour) * light.toning
                chroma.values += chroma.values * change * follows + colour * level


def _paint(matte: Picture, head: HeadCrop, areas: list[Area]) -> None:
    """The matte is solid over the whole edit and soft outside it, so it can key the result back."""
    touched = np.zeros((HEAD.pixels, HEAD.pixels), np.float32)
    for box, strength in areas:
        touched[box] += strength
    touched = blur(cv2.dilate(ramp(touched, 0.005, 0.05), np.ones((3, 3))), 0.8)
    touched[[0, -1]] = touched[:, [0, -1]] = 0
    with matte.editing(head.patch_of(head.box)) as windows:
        for window in windows:
            window.values[:] = np.maximum(window.values, window.spread(head.to_frame, touched)[0])


@cached_per_parse
def _ceiling(head: HeadCrop, headroom: float) -> np.ndarray:
    skin = mean_under(head.luma, head[Part.SKIN] ** 2 + 1e-4, 7)
    return np.minimum(skin + (headroom - 1) * np.maximum(skin, 0.45), 0.92)


@cached_per_parse
def _visible_skin(head: HeadCrop) -> np.ndarray:
    luma = head.luma
    skin = head[BARE]
    # The parser marks lenses and frame alike. A lens is as bright as the skin around.
    glasses = head[Part.GLASSES]
    around = mean_under(luma, skin, 6)
    lens = ramp(cv2.erode(luma, np.ones((2, 2))) / (around + 0.01), 0.55, 0.8)
    hairy = head[Part.BROWS] + head[Part.BEARD]
    whole = ramp(skin + hairy + glasses, 0.5, 0.93) * unhidden(head, 5)
    whole *= ramp(luma, 0.97, 0.8)  # what is blown out shows no relief, and would only turn grey
    return whole * (1 - 0.6 * hairy) * (1 - glasses * (1 - 0.8 * lens))


def _steadied(movement: Sequence[np.ndarray], head: HeadCrop) -> list[np.ndarray]:
    """Keep spectacle frames straight, and leave whatever is in front of the face where it is."""
    glasses, free = _rigid(head), unhidden(head, 11).copy()
    if glasses.max() > 0.05:
        movement = [axis + glasses * (blur(axis, 8) - axis) for axis in movement]
    free[[0, -1]] = free[:, [0, -1]] = 0
    return [axis * free for axis in movement]


@cached_per_parse
def _rigid(head: HeadCrop) -> np.ndarray:
    return (blur(head[Part.GLASSES], 2) * 2.5).clip(0, 1)


def _move(windows: list[Window], to_frame: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
    luma, *chromas = windows
    turn = -(luma.frame_to_window @ to_frame)[:2, :2]
    x, y = luma.spread(to_frame, *(a * x + b * y for a, b in turn.tolist()))
    luma.values[:] = displaced(luma.values, x, y, True)  # linear sampling would wipe out grain
    if chromas and (size := chromas[0].size) != luma.size:
        x, y = (
            resize(m, size) * (n / of) for m, n, of in zip((x, y), size, luma.size, strict=True)
        )
    for chroma in chromas:
        chroma.values[:] = displaced(chroma.values, x, y, False)
