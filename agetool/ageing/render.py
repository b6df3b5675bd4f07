"""Laying one person's edit on their own pixels, frame after frame."""

import cv2
import numpy as np

from agetool.ageing.edit import Edit
from agetool.ageing.hair import recolour_scalp, recolour_whiskers
from agetool.ageing.layout import DETAIL_SIZE, TONE_SIZE, Layout, sample
from agetool.ageing.light import Light, measure_light
from agetool.ageing.relief import own_lines
from agetool.ageing.skin import BLACK
from agetool.ageing.surface import Surface, surface_of
from agetool.faces.framings import HEAD, Part
from agetool.faces.landmarks import CHIN, TOP, Placement, turn_of
from agetool.faces.parse import HeadParser, Parts
from agetool.faces.track import Sighting
from agetool.geometry import blur, corners, grid, ramp, scale_of, shift, transform
from agetool.networks.runtime import Network
from agetool.picture import Picture, Window

LIGHT_FOLLOWS = 0.35  # of a change in the measured light, each frame
CREASE_WARMTH = 0.45  # light that scatters in a crease comes out redder


class Renderer:
    def __init__(self, edit: Edit, layout: Layout, parser: Network) -> None:
        self._edit, self._layout, self._parser = edit, layout, HeadParser(parser)
        self._light: Light | None = None
        self._face_pixels = float(np.ptp(layout.pixels(DETAIL_SIZE)[[TOP, CHIN], 1]))
        tone = cv2.resize(edit.tone[..., 0], DETAIL_SIZE, interpolation=cv2.INTER_CUBIC)
        self._texture = tone + edit.lines
        # Lit from one side, a crease is bright on one wall and dark on the other.
        self._walls = cv2.Sobel(blur(edit.lines, 1.2), -1, 1, 0, scale=-0.25)
        self._coarse = np.dstack([edit.tone[..., 1:], edit.own_lines])

    def render(self, picture: Picture, sighting: Sighting) -> None:
        place = Placement.of(sighting.mesh)
        to_frame = place.crop_to_frame(HEAD)
        rgb = picture.rgb(to_frame, (HEAD.pixels, HEAD.pixels))
        parts = self._parser.parse(rgb)
        head = cv2.transform(rgb.astype(np.float32), picture.to_ycc / 255)
        light = measure_light(picture, sighting.mesh, head, parts[Part.SKIN])
        light = self._light = self._light.toward(light, LIGHT_FOLLOWS) if self._light else light
        recolour_scalp(picture, to_frame, head, parts, self._edit.greying, light, sighting.presence)
        turned = 1 - 0.6 * float(ramp(turn_of(sighting.mesh), 45, 80))
        if amount := sighting.presence * sighting.sureness * turned:
            mesh = transform(np.linalg.inv(to_frame), sighting.mesh)
            surface = surface_of(self._layout, mesh, self._edit.shape * amount)
            to_frame = to_frame @ shift(surface.box[1].start, surface.box[0].start)
            with picture.editing(
                transform(to_frame, corners(surface.weight.shape[::-1]))
            ) as windows:
                if windows:
                    self._age_face(windows, to_frame, head, parts, surface, light, amount)

    def _age_face(
        self,
        windows: list[Window],
        to_frame: np.ndarray,
        head: np.ndarray,
        parts: Parts,
        surface: Surface,
        light: Light,
        amount: float,
    ) -> None:
        box = surface.box
        luma, bare = np.ascontiguousarray(head[box][..., 0]), parts[Part.SKIN][box]
        whiskers = ramp(parts[Part.BROWS, Part.BEARD][box], 0.05, 0.6) * amount
        recolour_whiskers(windows, to_frame, luma, whiskers, bare**4, self._edit.greying, light)
        movement = _steadied(surface.movement, parts, box)
        _move(windows, to_frame, movement)
        visible = sample(_visible_skin(parts, box, luma), grid(luma.shape[::-1]) - movement)
        self._shade(windows, to_frame, surface.places, surface.weight * visible * amount, light)

    def _shade(
        self,
        windows: list[Window],
        to_frame: np.ndarray,
        places: np.ndarray,
        weight: np.ndarray,
        light: Light,
    ) -> None:
        luma, *chromas = windows
        face = scale_of(luma.frame_to_window @ to_frame) * HEAD.pixels / HEAD.span
        texture = cv2.addWeighted(
            self._texture, light.contrast, self._walls, light.contrast * light.side, 0
        )
        across, down = (
            np.hypot(b, 0.3 / face) * self._face_pixels
            for b in (light.blur_across, light.blur_down)
        )
        if min(across, down) > 1.4:
            texture, across, down = (
                cv2.resize(texture, None, fx=0.5, fy=0.5),
                across / 2.1,
                down / 2.1,
            )
        texture = cv2.GaussianBlur(texture, (0, 0), across, sigmaY=down)
        x, y = (luma.spread(places[..., n] * texture.shape[1 - n] - 0.5, to_frame) for n in (0, 1))
        gain = cv2.remap(texture, x, y, cv2.INTER_LINEAR) * luma.spread(weight, to_frame)
        coarse = (
            sample(self._coarse, places * np.array(TONE_SIZE, np.float32) - 0.5) * weight[..., None]
        )
        level = np.maximum(luma.values, 0) + BLACK
        gain += own_lines(level, luma.spread(coarse[..., 2], to_frame), face)
        change = level * (cv2.exp(gain) - 1)
        # Brightening eases off toward white, so no highlight burns, and black stays black.
        room = np.maximum(1 - luma.values, 1e-3) * 0.8
        change *= room / (room + np.maximum(change, 0)) * np.clip(luma.values * 8, 0, 1)
        luma.values += change
        if chromas:
            size = chromas[0].values.shape[::-1]
            level, change = cv2.resize(level, size), cv2.resize(change, size)
            factor = 1 + change / level * (1 - CREASE_WARMTH * light.colour)
            for n, chroma in enumerate(chromas):
                chroma.values *= factor
                chroma.values += chroma.spread(coarse[..., n] * light.colour, to_frame) * level


def _visible_skin(parts: Parts, box: tuple[slice, slice], luma: np.ndarray) -> np.ndarray:
    skin = parts[Part.SKIN, Part.NECK, Part.EYES_AND_MOUTH][box]
    # The parser marks lenses and frame alike. Behind a lens is what is as bright as the skin around.
    glasses = parts[Part.GLASSES][box]
    around = blur(luma * skin, 6) / (blur(skin, 6) + 1e-4)
    lens = ramp(cv2.erode(luma, np.ones((2, 2))) / (around + 0.01), 0.55, 0.8)
    hairy = parts[Part.BROWS, Part.BEARD][box]
    whole = ramp(skin + hairy + glasses, 0.45, 0.9)
    return whole * (1 - 0.6 * hairy) * (1 - glasses * (1 - 0.8 * lens))


def _steadied(movement: np.ndarray, parts: Parts, box: tuple[slice, slice]) -> np.ndarray:
    """Keep spectacle frames straight, and leave whatever is in front of the face where it is."""
    glasses = np.minimum(blur(parts[Part.GLASSES][box], 2) * 2.5, 1)[..., None]
    movement = movement + glasses * (blur(movement, 8) - movement)
    front = blur(cv2.dilate(ramp(parts[Part.OCCLUDER][box], 0.1, 0.4), np.ones((11, 11))), 2.5)
    movement *= ramp(front, 0.8, 0.05)[..., None]
    movement[[0, -1]] = movement[:, [0, -1]] = 0
    return movement


def _move(windows: list[Window], to_frame: np.ndarray, movement: np.ndarray) -> None:
    for window in windows:
        moves = movement @ (window.frame_to_window @ to_frame)[:2, :2].T.astype(np.float32)
        height, width = window.values.shape
        x = np.arange(width, dtype=np.float32) - window.spread(moves[..., 0], to_frame)
        y = np.arange(height, dtype=np.float32)[:, None] - window.spread(moves[..., 1], to_frame)
        # Linear sampling would wipe out the grain.
        how = cv2.INTER_CUBIC if window is windows[0] else cv2.INTER_LINEAR
        window.values = cv2.remap(window.values, x, y, how, None, cv2.BORDER_REPLICATE)
