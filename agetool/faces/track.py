"""One face's path through one shot."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import grey_closing, uniform_filter1d

from agetool.faces.estimate import Reading, blended, read_faces
from agetool.faces.framings import ESTIMATOR, HEAD
from agetool.faces.landmarks import POINTS, turn_of
from agetool.faces.mesh import Fit
from agetool.faces.smooth import Glimpse, slip_between, smoothed
from agetool.geometry import ramp, transform
from agetool.networks.runtime import Network
from agetool.picture import Picture
from agetool.spool import Spool

READ_EVERY = 6  # frames
VIEWS = 3
FADE = 5  # frames
WINDOW, MARGIN = 200, 30  # frames smoothed at a time, and the context on each side
NO_SLIP = np.zeros((POINTS, 2), np.float32)


@dataclass(frozen=True)
class View:
    """A head crop, and the mesh in its coordinates."""

    head: np.ndarray
    mesh: np.ndarray


@dataclass(frozen=True)
class Sighting:
    """A face in one frame."""

    mesh: np.ndarray  # frame coordinates
    sureness: float  # that the mesh is on the face, 0..1
    presence: float  # below 1 as a face enters or leaves in the middle of a shot


class Track:
    reading: Reading

    def __init__(self, first: int, opens_shot: bool, spool: Spool, estimator: Network) -> None:
        self.first, self.opens_shot, self.closes_shot = first, opens_shot, False
        self._spool, self._estimator = spool, estimator
        self._tickets, self._trust, self._sureness = array("q"), array("f"), array("f")
        self._glimpse: Glimpse | None = None
        self._views: list[tuple[float, int]] = []  # the best ones' quality and ticket
        self._weight = 0.0

    def __len__(self) -> int:
        return len(self._tickets)

    @property
    def end(self) -> int:
        return self.first + len(self)

    def add(self, frame: int, picture: Picture, fit: Fit) -> None:
        """Record the face in `frame`, and bridge any frames since it was last seen."""
        glimpse, slip, trust = Glimpse.of(picture, fit.mesh), NO_SLIP, 0.0
        if self._glimpse and frame == self.end:
            slip, trust = slip_between(self._glimpse, glimpse)
        elif self._glimpse:
            for mesh in np.linspace(self._glimpse.mesh, fit.mesh, frame - self.end + 2)[1:-1]:
                self._append(mesh, NO_SLIP, 0, 0)
        if len(self) % READ_EVERY == 0:
            self._read(picture, fit)
        self._append(fit.mesh, slip, trust, fit.sureness)
        self._glimpse, self.place = glimpse, fit.place

    def close(self, closes_shot: bool) -> None:
        self.closes_shot, self._glimpse = closes_shot, None

    def _append(self, mesh: np.ndarray, slip: np.ndarray, trust: float, sureness: float) -> None:
        self._tickets.append(self._spool.put(np.hstack([mesh, slip], dtype=np.float32)))
        self._trust.append(trust)
        self._sureness.append(sureness)

    def _read(self, picture: Picture, fit: Fit) -> None:
        facing = max(np.cos(np.radians(turn_of(fit.mesh))), 0.2)
        quality = float(fit.sureness**8 * facing**4 * min(fit.place.size, 120)) + 1e-6
        crop = picture.rgb(fit.place.crop_to_frame(ESTIMATOR), (ESTIMATOR.pixels,) * 2)
        (reading,) = read_faces(self._estimator, crop[None])
        self._weight += quality
        self.reading = blended(self.reading, reading, quality / self._weight) if self else reading
        if len(self._views) < VIEWS or quality > 1.03 * self._views[0][0]:
            crop_to_frame = fit.place.crop_to_frame(HEAD)
            head = picture.rgb(crop_to_frame, (HEAD.pixels, HEAD.pixels))
            ticket = self._spool.put(head, transform(np.linalg.inv(crop_to_frame), fit.mesh))
            self._views = sorted([*self._views, (quality, ticket)])[-VIEWS:]

    def views(self) -> list[View]:
        """Return the clearest looks at this face, the best last."""
        return [View(*self._spool.get(ticket, 2)) for _, ticket in self._views]

    def sightings(self) -> Iterator[Sighting]:
        """Yield the steadied face for each frame from `first` to `end`."""
        # A doubt of a few frames is a flash or a blur; a longer one fades the edit.
        sureness = grey_closing(np.array(self._sureness), 7, mode="nearest")
        sureness = uniform_filter1d(ramp(sureness, 0.2, 0.7), FADE, mode="nearest")
        frames, presence = np.arange(len(self)), np.ones(len(self))
        if not self.opens_shot:
            presence *= ramp(frames, -1, FADE)
        if not self.closes_shot:
            presence *= ramp(frames[::-1], -1, FADE)
        for start in range(0, len(self), WINDOW):
            around = slice(max(start - MARGIN, 0), start + WINDOW + MARGIN)
            stored = np.stack([self._spool.get(ticket, 1)[0] for ticket in self._tickets[around]])
            meshes = smoothed(stored[..., :3], stored[..., 3:], np.array(self._trust[around]))
            for frame in frames[start : start + WINDOW]:
                yield Sighting(
                    meshes[frame - around.start], float(sureness[frame]), float(presence[frame])
                )
