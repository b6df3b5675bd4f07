"""Applying one person's edit to their own pixels, frame after frame."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import cv2
import numpy as np

from agetool.ageing.body_skin import age_body_skin, body_skin_grids
from agetool.ageing.edit import Edit
from agetool.ageing.existing_lines import lines_to_deepen, lines_to_remove
from agetool.ageing.facial_hair import facial_hair_box, recolour_facial_hair
from agetool.ageing.hair import recolour_scalp, scalp_box
from agetool.ageing.head import Box, HeadCrop
from agetool.ageing.layers import Layers, draw_geometry, draw_matte
from agetool.ageing.layout import Layout
from agetool.ageing.light import LINE_BLUR, Light
from agetool.ageing.retouch import Retouch, apply_retouch
from agetool.ageing.skin import BLACK
from agetool.ageing.skin_grids import ceiling_of, constrained, seen_skin, visible_skin
from agetool.ageing.uv_map import MAX_STRETCH, UvMap
from agetool.faces.landmarks import CHIN, TOP, turn_of
from agetool.faces.observation import Observation
from agetool.imaging.filters import displaced, positive, resize
from agetool.imaging.geometry import blur, ramp
from agetool.imaging.picture import Picture
from agetool.imaging.windows import Window, enclosing, sub_windows
from agetool.networks.runtime import Network
from agetool.networks.specs import DETAIL_SIZE, HEAD, TONE_SIZE, Part

NEGLIGIBLE = 0.004  # a weight, or a movement in cells, that is not worth rendering
# A change of shape fades in this many steps, and a face's size is rounded to a quarter as many in
# each doubling, so that what was computed for one frame can serve the next.
STEPS = 32
# An edit of the face fades by this share as the head turns between these angles, in degrees.
# The mesh reads a full profile as about 70, and is less exact there.
PROFILE_FADE, PROFILE_TURNS = 0.2, (48, 70)
MIN_BLUR = 0.45  # pixels of the picture; the least sigma by which the texture is blurred
BLACK_FADE = 0.4  # in shadows, the raised black is at most this share of the luma
# A crop and a box of it, the function that edits that box, and the function's setting and amount.
Step = tuple[HeadCrop, Box, Callable, Any, Any]


class Renderer:
    """Renders one person's `Edit` in any frame: hair, then the face's shape, then its shading.

    It keeps only caches, so its result does not depend on earlier frames.
    """

    def __init__(
        self, edit: Edit, layout: Layout, hair_network: Network, retouch: Retouch | None
    ) -> None:
        self.edit, self.layout, self._retouch = edit, layout, retouch
        self._recolour_scalp = partial(recolour_scalp, hair_network)
        self._face_pixels = float(np.ptp(layout.pixels(DETAIL_SIZE)[[TOP, CHIN], 1]))
        tone = cv2.resize(edit.tone[..., 0], DETAIL_SIZE, interpolation=cv2.INTER_CUBIC)
        self._texture = tone + edit.lines
        # Lit from one side, a crease is bright on one wall and dark on the other.
        self._relief = cv2.Sobel(blur(edit.lines, 1.2), -1, 1, 0, scale=-0.25)
        self._coarse = np.dstack([edit.tone[..., 1:], edit.own_lines]).astype(np.float32)
        self._removes_lines = edit.own_lines.min() < 0
        self._cache: dict[str, tuple[Any, float, Any]] = {}

    def _cached(self, name: str, source: Any, setting: Any, make: Callable[[], Any]) -> Any:
        """Cache the result of `make` until `source` is another object or `setting` changes."""
        entry = self._cache.get(name)
        if not entry or entry[0] is not source or entry[1] != setting:
            entry = self._cache[name] = source, setting, make()
        return entry[2]

    def render(
        self,
        picture: Picture,
        observation: Observation,
        head: HeadCrop,
        layers: Layers | None = None,
    ) -> None:
        """Edit `picture` in place, and draw the edit on any `layers`."""
        steps, layers = self._steps(observation, head, layers or {}), layers or {}
        if not (wanted := [(c.within(box), f, s, n) for c, box, f, s, n in steps if box]):
            return
        patch = enclosing([each[0].region for each in wanted])
        with picture.graded(patch) as shown, shown.editing(patch) as windows:
            for crop, apply, setting, amount in wanted if windows else ():
                if boxed := sub_windows(windows, crop.region):
                    strength = apply(boxed, crop, setting, amount)
                    for name in layers.keys() & ("matte", "edit"):
                        draw_matte(layers[name], crop, strength)

    def _steps(self, observation: Observation, head: HeadCrop, layers: Layers) -> Iterator[Step]:
        edit, greying = self.edit, self.edit.greying
        facing = 1 - PROFILE_FADE * ramp(float(turn_of(head.mesh)), *PROFILE_TURNS)
        amount = (seen := observation.presence * observation.confidence) * facing
        recolours = greying.gained or greying.lost
        if recolours and (scalp := observation.presence * greying.scalp):
            yield head.wide, scalp_box(head.wide), self._recolour_scalp, greying, scalp
        if not seen:
            return
        share = round(amount * STEPS) / STEPS
        uv_map = self._cached(
            "uv_map", head.pose, share, lambda: UvMap(self.layout, head.pose, edit.shape * share)
        )
        painted = None if edit.painted is None else seen * uv_map.spread(edit.painted)
        if recolours and (greying.brows or greying.beard) and (box := facial_hair_box(head)):
            yield (
                head,
                box,
                recolour_facial_hair,
                greying,
                seen if painted is None else painted[box],
            )
        if edit.body_lines.any() and (box := (body := body_skin_grids(head))[0]):
            weight = np.tensordot(edit.body_lines, body[1], 1)
            yield head, box, age_body_skin, weight, seen if painted is None else painted[box]
        across, down = np.linalg.solve(head.to_frame[:2, :2], observation.motion)
        moving = replace(
            head, light=head.light.moving(across / HEAD.face_pixels, down / HEAD.face_pixels)
        )
        yield moving, uv_map.box, partial(self._age_skin, layers), uv_map, amount
        if self._retouch:
            yield moving, uv_map.box, partial(self._lay_retouch, self._retouch), uv_map, seen

    def _skin_grids(self, uv_map: UvMap, head: HeadCrop) -> tuple[list[np.ndarray], Box, Box]:
        """Return the grids of the skin's edit, and the boxes that move and that are shaded.

        The grids are x and y movement, skin coordinates across and down, the weight, the share of
        existing lines to add, and the Cb and Cr to add. Whatever hides the skin is masked out.
        """
        x, y = constrained(uv_map.movement, head)
        weight = uv_map.weight * displaced(visible_skin(head), -x, -y, False)
        across, down = (p * n - 0.5 for p, n in zip(uv_map.places, TONE_SIZE, strict=True))
        *tints, own_lines = (
            layer * weight
            for layer in cv2.split(cv2.remap(self._coarse, across, down, cv2.INTER_LINEAR))
        )
        own_lines *= ramp(head[Part.GLASSES], 0.4, 0.05)  # a thin rim is a line too
        boxes = (
            head.box_around(mask, MAX_STRETCH + 1)
            for mask in (abs(x) + abs(y) > NEGLIGIBLE, weight > NEGLIGIBLE)
        )
        return [x, y, *uv_map.places, weight, own_lines, *tints], next(boxes), next(boxes)

    def _age_skin(
        self, layers: Layers, windows: list[Window], head: HeadCrop, uv_map: UvMap, amount: float
    ) -> np.ndarray:
        grids, moved, shaded = self._cached(
            "grids", head.cache, uv_map, lambda: self._skin_grids(uv_map, head)
        )
        x, y, across, down, *strengths = uv_map.stretched(grids, head.mesh)
        if "face" in layers:
            draw_geometry(layers, head, (x, y, across, down), self._paintable(uv_map, head))
        strengths = [layer * amount for layer in strengths] if amount < 1 else strengths
        if moved and (boxed := sub_windows(windows, head.patch_of(moved))):
            _warp(boxed, head.to_frame, x, y)
        if shaded and (boxed := sub_windows(windows, head.patch_of(shaded))):
            self._shade(boxed, head, across, down, *strengths)
        return strengths[0] + abs(x) + abs(y)

    def _paintable(self, uv_map: UvMap, head: HeadCrop) -> np.ndarray:
        """Return a grid of where the skin layout is seen, bearded or not."""
        return uv_map.stretched([uv_map.weight], head.mesh)[0] * seen_skin(head)

    def _lay_retouch(
        self, retouch: Retouch, windows: list[Window], head: HeadCrop, uv_map: UvMap, amount: float
    ) -> np.ndarray:
        """Add the artist's paint, blurred by as much as this shot is softer than theirs."""
        light, luma = head.light, windows[0]
        blurs = np.square([light.blur_across, light.blur_down]) - retouch.blur**2
        least = MIN_BLUR / (face_size := head.cell(luma) * HEAD.face_pixels)
        sigmas = (np.sqrt(np.maximum(blurs, least**2 / 4)) * self._face_pixels).round(1).tolist()
        tone = self._cached(
            "retouch",
            None,
            sigmas,
            lambda: cv2.GaussianBlur(retouch.tone, (0, 0), sigmas[0] + 0.1, sigmaY=sigmas[1] + 0.1),
        )
        weight, places = self._paintable(uv_map, head), uv_map.stretched(uv_map.places, head.mesh)
        pixels = (share * n - 0.5 for share, n in zip(places, DETAIL_SIZE, strict=True))
        x, y, weights = luma.resample(head.to_frame, *pixels, weight * amount)
        paint = cv2.remap(tone, x, y, cv2.INTER_LINEAR) * weights[..., None]
        apply_retouch(windows, paint, face_size)
        return weight

    def _lit_texture(self, light: Light, face_size: float) -> np.ndarray:
        """Return the log luma to add, as this shot would show it at `face_size` pixels."""
        texture = cv2.addWeighted(
            self._texture, light.contrast, self._relief, light.contrast * light.side, 0
        )
        blurs = LINE_BLUR * np.array([light.blur_across, light.blur_down])
        blurs = np.hypot(blurs, MIN_BLUR / face_size) * self._face_pixels
        if blurs.min() > 1.4:  # a soft texture needs only half the resolution
            texture, blurs = cv2.resize(texture, None, fx=0.5, fy=0.5), blurs / 2.1
        return cv2.GaussianBlur(texture, (0, 0), blurs[0], sigmaY=blurs[1])

    def _shade(
        self,
        windows: list[Window],
        head: HeadCrop,
        across: np.ndarray,
        down: np.ndarray,
        weight: np.ndarray,
        own_lines: np.ndarray,
        *tints: np.ndarray,
    ) -> None:
        """Apply the edit's tone and lines in place. The grids are those of `_skin_grids`."""
        (luma, *chromas), to_frame, light = windows, head.to_frame, head.light
        face_size = head.cell(luma) * HEAD.face_pixels
        size = 2 ** (round(math.log2(face_size) * STEPS / 4) * 4 / STEPS)
        texture = self._cached(
            "texture", None, (light, size), lambda: self._lit_texture(light, size)
        )
        height, width = texture.shape
        # A lookup on the very edge takes a slow path.
        places = (
            (share * n - 0.5).clip(1, n - 3) for share, n in ((across, width), (down, height))
        )
        x, y, weights = luma.resample(to_frame, *places, weight)
        gain: np.ndarray = cv2.remap(texture, x, y, cv2.INTER_LINEAR)
        gain *= weights

        small = head.reduced(luma)
        source = luma if self._removes_lines else small  # removing a line takes its finest edge too
        find = lines_to_remove if self._removes_lines else lines_to_deepen
        lines = find(positive(source.values) + BLACK, face_size * source.size[0] / luma.size[0])
        gain += luma.resize_to_fit(lines * source.resample(to_frame, own_lines)[0])

        # Brightening lifts what is darker than the skin around, and so never burns a highlight.
        (ceiling,) = small.resample(to_frame, ceiling_of(head, self.edit.headroom), detail=4)
        room = -np.minimum(small.values - ceiling, 0.05 * small.values - 0.05)
        easing = positive(gain)
        easing *= luma.resize_to_fit((abs(small.values) + BLACK) / room.clip(1e-3, np.inf))
        easing += 1
        gain /= easing
        change = cv2.exp(gain)
        change -= 1
        # Tone is learned on luma + BLACK, so it is applied on that too, or dark skin would change
        # too little. The offset fades out in shadows, so that black stays black.
        lift = (BLACK_FADE * luma.values).clip(-np.inf, BLACK)
        lift += luma.values
        lift *= change
        luma.values += lift
        if chromas:
            level, change = chromas[0].resize_to_fit(luma.values), chromas[0].resize_to_fit(change)
            colours = chromas[0].resample(to_frame, *(tint * light.colour for tint in tints))
            follows = light.colour * (1 - self.edit.warmth) + (1 - light.colour) * light.toning
            for chroma, colour in zip(chromas, colours, strict=True):
                chroma.values += chroma.values * change * follows + colour * level


def _warp(windows: list[Window], to_frame: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
    """Warp the windows in place, by grids of movement in cells."""
    luma, *chromas = windows
    to_luma = -(luma.frame_to_window @ to_frame)[:2, :2]
    x, y = luma.resample(to_frame, *(a * x + b * y for a, b in to_luma.tolist()))
    luma.values[:] = displaced(luma.values, x, y, True)  # linear sampling would wipe out grain
    if chromas and (size := chromas[0].size) != luma.size:
        x, y = (
            resize(m, size) * (n / of) for m, n, of in zip((x, y), size, luma.size, strict=True)
        )
    for chroma in chromas:
        chroma.values[:] = displaced(chroma.values, x, y, False)
