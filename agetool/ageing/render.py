"""Applying one person's edit to their own pixels, frame after frame."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import cv2
import numpy as np

from agetool.ageing.body_skin import age_body_skin, body_skin_grid
from agetool.ageing.edit import Edit
from agetool.ageing.existing_lines import lines_to_deepen, lines_to_remove
from agetool.ageing.facial_hair import facial_hair_box, recolour_facial_hair
from agetool.ageing.hair import recolour_scalp, scalp_box
from agetool.ageing.head import Box, HeadCrop, cached_per_parse, unoccluded
from agetool.ageing.layout import Layout
from agetool.ageing.light import LINE_BLUR, Light
from agetool.ageing.skin import BARE_PARTS, BLACK
from agetool.ageing.uv_map import MAX_STRETCH, UvMap
from agetool.faces.landmarks import CHIN, TOP, turn_of
from agetool.faces.observation import Observation
from agetool.imaging.filters import displaced, positive, resize
from agetool.imaging.geometry import blur, mean_under, ramp, shift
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
MIN_HEADROOM_LUMA = 0.45  # darker skin gets as much headroom, in luma, as skin of this luma
MAX_CEILING = 0.92  # luma, however much headroom there is
SKIN_RAMP = 0.5, 0.93  # the probability of being face at which an edit starts, and is full
BLOWN_OUT = 0.98, 0.87  # likewise the luma. A highlight shows no relief, and would only turn grey
LENS_LUMA = 0.55, 0.8  # luma over the nearby skin's at which glasses are frame, and are lens
LENS_SHARE = 0.8  # of an edit that shows through a lens
BEARD_COVER = 0.6  # the share of an edit that a beard hides
MATTE_RAMP = 0.005, 0.05  # an edit's strength at which the matte starts, and is solid
MATTE_MARGIN = 5  # cells around an edit, in which its matte falls to 0


class Renderer:
    """Renders one person's `Edit` in any frame: hair, then the face's shape, then its shading.

    It keeps only caches, so its result does not depend on earlier frames.
    """

    def __init__(self, edit: Edit, layout: Layout, hair_network: Network) -> None:
        self._edit, self._layout = edit, layout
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
        matte: Picture | None = None,
    ) -> None:
        """Edit `picture` in place, and whiten `matte` wherever that may change it."""
        greying = self._edit.greying
        # Each pass is a crop and a box of it, the function that edits that box, and the function's
        # setting and amount.
        passes = list[tuple[HeadCrop, Box, Callable, Any, float]]()
        facing = 1 - PROFILE_FADE * ramp(float(turn_of(head.mesh)), *PROFILE_TURNS)
        amount = (seen := observation.presence * observation.confidence) * facing
        if greying.gained or greying.lost:
            wide, scalp = head.wide, observation.presence * greying.scalp
            passes.append((wide, scalp_box(wide), self._recolour_scalp, greying, scalp))
            passes.append((head, facial_hair_box(head), recolour_facial_hair, greying, seen))
        if self._edit.body_lines and seen:
            box, weight = body_skin_grid(head)
            passes.append((head, box, age_body_skin, weight, seen * self._edit.body_lines))
        if amount:
            share = round(amount * STEPS) / STEPS
            uv_map = self._cached(
                "uv_map",
                head.pose,
                share,
                lambda: UvMap(self._layout, head.pose, self._edit.shape * share),
            )
            across, down = np.linalg.solve(head.to_frame[:2, :2], observation.motion)
            moving = replace(
                head, light=head.light.moving(across / HEAD.face_pixels, down / HEAD.face_pixels)
            )
            passes.append((moving, uv_map.box, self._age_skin, uv_map, amount))
        if not (wanted := [(c.within(box), f, s, n) for c, box, f, s, n in passes if box and n]):
            return
        patch = enclosing([each[0].region for each in wanted])
        with picture.graded(patch) as shown, shown.editing(patch) as windows:
            for crop, apply, setting, amount in wanted if windows else ():
                if boxed := sub_windows(windows, crop.region):
                    strength = apply(boxed, crop, setting, amount)
                    if matte:
                        _paint_matte(matte, crop, strength)

    def _skin_grids(self, uv_map: UvMap, head: HeadCrop) -> tuple[list[np.ndarray], Box, Box]:
        """Return the grids of the skin's edit, and the boxes that move and that are shaded.

        The grids are x and y movement, skin coordinates across and down, the weight, the share of
        existing lines to add, and the Cb and Cr to add. Whatever hides the skin is masked out.
        """
        x, y = _constrained(uv_map.movement, head)
        weight = uv_map.weight * displaced(_visible_skin(head), -x, -y, False)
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
        self, windows: list[Window], head: HeadCrop, uv_map: UvMap, amount: float
    ) -> np.ndarray:
        grids, moved, shaded = self._cached(
            "grids", head.cache, uv_map, lambda: self._skin_grids(uv_map, head)
        )
        x, y, across, down, *strengths = uv_map.stretched(grids, head.mesh)
        strengths = [layer * amount for layer in strengths] if amount < 1 else strengths
        if moved and (boxed := sub_windows(windows, head.patch_of(moved))):
            _warp(boxed, head.to_frame, x, y)
        if shaded and (boxed := sub_windows(windows, head.patch_of(shaded))):
            self._shade(boxed, head, across, down, *strengths)
        return strengths[0] + abs(x) + abs(y)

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
        (ceiling,) = small.resample(to_frame, _ceiling(head, self._edit.headroom), detail=4)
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
            follows = light.colour * (1 - self._edit.warmth) + (1 - light.colour) * light.toning
            for chroma, colour in zip(chromas, colours, strict=True):
                chroma.values += chroma.values * change * follows + colour * level


def _paint_matte(matte: Picture, head: HeadCrop, strength: np.ndarray) -> None:
    """The matte is solid over the whole edit and soft outside it, so it can key the result back."""
    touched = np.pad(ramp(strength, *MATTE_RAMP), MATTE_MARGIN)
    touched = blur(cv2.dilate(touched, np.ones((3, 3))), 0.8)
    to_frame = head.to_frame @ shift(-MATTE_MARGIN, -MATTE_MARGIN)
    with matte.editing((to_frame, touched.shape[::-1])) as windows:
        for window in windows:
            window.values[:] = np.maximum(window.values, window.resample(to_frame, touched)[0])


@cached_per_parse
def _ceiling(head: HeadCrop, headroom: float) -> np.ndarray:
    """Return a grid of the luma that brightening may approach."""
    skin = mean_under(head.luma, head[Part.SKIN] ** 2 + 1e-4, 7)
    return np.minimum(skin + (headroom - 1) * np.maximum(skin, MIN_HEADROOM_LUMA), MAX_CEILING)


@cached_per_parse
def _visible_skin(head: HeadCrop) -> np.ndarray:
    """Return a grid of how much of the skin's edit shows, 0..1."""
    luma = head.luma
    skin = head[BARE_PARTS]
    # The parser marks lenses and frame alike. A lens is as bright as the skin around.
    glasses = head[Part.GLASSES]
    around = mean_under(luma, skin, 6)
    lens = ramp(cv2.erode(luma, np.ones((2, 2))) / (around + 0.01), *LENS_LUMA)
    beard = head[Part.BEARD]
    visible = ramp(skin + head[Part.BROWS] + beard + glasses, *SKIN_RAMP) * unoccluded(head, 5)
    visible *= ramp(luma, *BLOWN_OUT)
    return visible * (1 - BEARD_COVER * beard) * (1 - glasses * (1 - LENS_SHARE * lens))


def _constrained(movement: Sequence[np.ndarray], head: HeadCrop) -> list[np.ndarray]:
    """Keep spectacle frames straight, and leave collars and whatever hides the face in place."""
    near_head = ramp(blur(1 - head[Part.BACKGROUND, Part.NECK], 3), 0.03, 0.45)
    glasses, free = _glasses_mask(head), unoccluded(head, 11) * near_head
    if glasses.max() > 0.05:
        movement = [axis + glasses * (blur(axis, 8) - axis) for axis in movement]
    free[[0, -1]] = free[:, [0, -1]] = 0
    return [axis * free for axis in movement]


@cached_per_parse
def _glasses_mask(head: HeadCrop) -> np.ndarray:
    return (blur(head[Part.GLASSES], 2) * 2.5).clip(0, 1)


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
