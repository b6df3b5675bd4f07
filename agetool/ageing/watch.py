"""Watching one head from frame to frame: its parts, and the light on it."""

from dataclasses import replace

import cv2
import numpy as np

from agetool.ageing.head import Head
from agetool.ageing.light import measure_light
from agetool.faces.framings import HEAD, Part
from agetool.faces.landmarks import Placement
from agetool.faces.parse import HeadParser, Parts
from agetool.faces.track import Sighting
from agetool.networks.runtime import Network
from agetool.picture import Picture

LIGHT_FOLLOWS = 0.35  # of a change in the measured light, each time
NEIGHBOURLY = 2.2  # face sizes; a face further off is outside the head crop


class Watcher:
    """All that rendering remembers from earlier frames is here."""

    def __init__(self, parser: Network) -> None:
        self._parser = HeadParser(parser)
        self._last: tuple[Parts, Head] | None = None

    def look(self, picture: Picture, sighting: Sighting) -> Head:
        place = Placement.of(sighting.mesh)
        to_frame = place.crop_to_frame(HEAD)
        rgb = picture.rgb(to_frame, (HEAD.pixels, HEAD.pixels))
        parts = parsed = self._parser.parse(rgb)
        if self._last and parsed is self._last[0]:
            return replace(self._last[1], to_frame=to_frame)
        if neighbours := [
            other for other in sighting.others if other.distance(place) < NEIGHBOURLY
        ]:
            parts = parsed.without(neighbours, place)
        ycc = cv2.transform(rgb.astype(np.float32), picture.to_ycc / 255)
        light = measure_light(picture, sighting.mesh, ycc, parts[Part.SKIN])
        light = self._last[1].light.toward(light, LIGHT_FOLLOWS) if self._last else light
        self._last = parsed, Head(ycc, to_frame, parts, light)
        return self._last[1]
