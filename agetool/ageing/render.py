"""Laying one person's edit on their own pixels, frame after frame."""

import cv2
import numpy as np

from agetool.ageing.edit import Edit
from agetool.ageing.hair import recolour_scalp
from agetool.ageing.head import Area, Head, once_a_parse, unhidden
from agetool.ageing.layout import DETAIL_SIZE, TONE_SIZE, Layout, sample
from agetool.ageing.light import Light
from agetool.ageing.relief import own_lines
from agetool.ageing.skin import BARE, BLACK
from agetool.ageing.surface import surface_of
from agetool.ageing.whiskers import recolour_whiskers
from agetool.faces.framings import HEAD, Part
from agetool.faces.landmarks import CHIN, TOP, turn_of
from agetool.faces.track import Sighting
from agetool.geometry import blur, grid, mean_under, ramp, transform
from agetool.picture import Picture, Window

GRID = grid((HEAD.pixels, HEAD.pixels))
CREASE_WARMTH = 0.25, 0.45  # light that scatters in a crease comes out redder


class Renderer:
    def __init__(self, edit: Edit, layout: Layout) -> None:
        self._edit, self._layout = edit, layout
        self._face_pixels = float(np.ptp(layout.pixels(DETAIL_SIZE)[[TOP, CHIN], 1]))
        tone = cv2.resize(edit.tone[..., 0], DETAIL_SIZE, interpolation=cv2.INTER_CUBIC)
        self._texture = tone + edit.lines
        # Lit from one side, a crease is bright on one wall and dark on the other.
        self._walls = cv2.Sobel(blur(edit.lines, 1.2), -1, 1, 0, scale=-0.25)
        self._coarse = np.dstack([edit.tone[..., 1:], edit.own_lines])

    def render(
        self, picture: Picture, sighting: Sighting, head: Head, matte: Picture | None = None
    ) -> None:
        """Edit `picture` in place, and whiten `matte` wherever that may change it."""
        with picture.graded(head.outline) as shown:
            greying = self._edit.greying.settled(head)
            areas = [recolour_scalp(shown, head, greying, sighting.presence)]
            turned = 1 - 0.6 * float(ramp(turn_of(sighting.mesh), 45, 80))
            if amount := sighting.presence * sighting.sureness * turned:
                areas.append(recolour_whiskers(shown, head, greying, amount))
                areas.append(self._age_skin(shown, head, sighting.mesh, amount))
        if matte:
            _paint(matte, head, [area for area in areas if area])

    def _age_skin(
        self, picture: Picture, head: Head, mesh: np.ndarray, amount: float
    ) -> Area | None:
        mesh = transform(np.linalg.inv(head.to_frame), mesh)
        surface = surface_of(self._layout, mesh, self._edit.shape * amount)
        head = head.within(surface.box)
        with picture.editing(head.outline) as windows:
            if not windows:
                return None
            movement = _steadied(surface.movement, head)
            _move(windows, head.to_frame, movement)
            cells = GRID[: movement.shape[0], : movement.shape[1]]
            weight = surface.weight * sample(_visible_skin(head), cells - movement)
            self._shade(windows, head, surface.places, weight * amount)
        return head.box, weight + np.abs(movement[..., 0]) + np.abs(movement[..., 1])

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
        self, windows: list[Window], head: Head, places: np.ndarray, weight: np.ndarray
    ) -> None:
        (luma, *chromas), to_frame, light = windows, head.to_frame, head.light
        face = head.cell(luma) * HEAD.pixels / HEAD.span
        texture = self._lit_texture(light, face)
        x, y = (luma.spread(places[..., n] * texture.shape[1 - n] - 0.5, to_frame) for n in (0, 1))
        gain = cv2.remap(texture, x, y, cv2.INTER_LINEAR)
        gain *= luma.spread(weight, to_frame)

        coarse = sample(self._coarse, places * np.array(TONE_SIZE, np.float32) - 0.5)
        *tints, own = (layer * weight for layer in cv2.split(coarse))
        own *= ramp(head[Part.GLASSES], 0.4, 0.05)  # a thin rim is a line too
        small = head.reduced(luma)
        source = luma if own.min() < 0 else small  # removing a line takes its finest edge too
        level = np.maximum(source.values, 0) + BLACK
        pixels = face * head.cell(source) / head.cell(luma)
        gain += luma.fitted(own_lines(level, source.spread(own, to_frame), pixels))

        # Brightening lifts what is darker than the skin around, and so never burns a highlight.
        ceiling = _ceiling(head, self._edit.headroom)
        room = np.maximum(small.spread(ceiling, to_frame) - small.values, 0.05 * (1 - small.values))
        tightness = (np.abs(small.values) + BLACK) / np.maximum(room, 1e-3)
        gain = gain / (np.maximum(gain, 0) * luma.fitted(tightness) + 1)
        factor = cv2.exp(gain)
        # Tone is learned above a raised black, which gives dark skin its due. Black stays black.
        luma.values += (factor - 1) * np.minimum(luma.values + BLACK, 1.4 * luma.values)
        if chromas:
            level = chromas[0].fitted(luma.values)
            change = chromas[0].fitted(factor) - 1
            for chroma, tint, warmth in zip(chromas, tints, CREASE_WARMTH, strict=True):
                follows = light.colour * (1 - warmth) + (1 - light.colour) * light.toning
                chroma.values *= 1 + change * follows
                chroma.values += chroma.spread(tint * light.colour, to_frame) * level


def _paint(matte: Picture, head: Head, areas: list[Area]) -> None:
    """The matte is solid over the whole edit and soft outside it, so it can key the result back."""
    touched = np.zeros((HEAD.pixels, HEAD.pixels), np.float32)
    for box, strength in areas:
        touched[box] += strength
    touched = blur(cv2.dilate(ramp(touched, 0.005, 0.05), np.ones((3, 3))), 0.8)
    touched[[0, -1]] = touched[:, [0, -1]] = 0
    with matte.editing(head.outline) as windows:
        for window in windows:
            window.values = np.maximum(window.values, window.spread(touched, head.to_frame))


@once_a_parse
def _ceiling(head: Head, headroom: float) -> np.ndarray:
    skin = mean_under(head.luma, head[Part.SKIN] ** 2 + 1e-4, 7)
    return np.minimum(skin + (headroom - 1) * np.maximum(skin, 0.45), 0.92)


@once_a_parse
def _visible_skin(head: Head) -> np.ndarray:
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


def _steadied(movement: np.ndarray, head: Head) -> np.ndarray:
    """Keep spectacle frames straight, and leave whatever is in front of the face where it is."""
    glasses = np.minimum(blur(head[Part.GLASSES], 2) * 2.5, 1)[..., None]
    if glasses.max() > 0.05:
        movement = movement + glasses * (blur(movement, 8) - movement)
    movement *= unhidden(head, 11)[..., None]
    movement[[0, -1]] = movement[:, [0, -1]] = 0
    return movement


def _move(windows: list[Window], to_frame: np.ndarray, movement: np.ndarray) -> None:
    for window in windows:
        moves = cv2.transform(movement, -(window.frame_to_window @ to_frame)[:2, :2])
        x, y = (window.spread(layer, to_frame) for layer in cv2.split(moves))
        x += np.arange(x.shape[1], dtype=np.float32)
        y += np.arange(y.shape[0], dtype=np.float32)[:, None]
        # Linear sampling would wipe out the grain.
        how = cv2.INTER_CUBIC if window is windows[0] else cv2.INTER_LINEAR
        window.values = cv2.remap(window.values, x, y, how, None, cv2.BORDER_REPLICATE)
