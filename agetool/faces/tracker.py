"""Following every face through a clip: detect now and then, and fit meshes in between."""

from collections import deque
from dataclasses import dataclass

from agetool.faces.cuts import CutFinder
from agetool.faces.detect import Detector, Search
from agetool.faces.landmarks import Placement
from agetool.faces.mesh import Fit, fit_mesh
from agetool.faces.track import Track
from agetool.networks.runtime import Network
from agetool.picture import Picture
from agetool.spool import Spool

DETECT_EVERY = 8  # frames
STARTS, HOLDS = 0.8, 0.3  # the mesh network's sureness that starts a track, and that keeps one
SAME_FACE = 0.4  # face sizes
NEARBY = 1.0  # how far off a lost face may turn up again


@dataclass
class _Lead:
    track: Track
    looks: int = 1  # the detector's looks while the face was in view
    hits: int = 1  # and how many of those saw it


class Tracker:
    def __init__(
        self,
        detector: Detector,
        search: Search,
        mesh: Network,
        estimator: Network,
        spool: Spool,
        longest_gap: int,
    ) -> None:
        """`longest_gap` is the number of frames for which a face may be hidden or turned away."""
        self._mesh, self._estimator, self._spool = mesh, estimator, spool
        self._detector, self._search = detector, search
        self._longest_gap = longest_gap
        self._cuts = CutFinder()
        self._recent: deque[Picture] = deque(maxlen=DETECT_EVERY)
        self._leads: list[_Lead] = []
        self._tracks: list[Track] = []
        self._frame = self._shot_start = 0

    def update(self, picture: Picture) -> None:
        if self._cuts.is_cut(picture):
            self._end_shot()
        for lead in self._leads:
            fit = fit_mesh(self._mesh, picture, lead.track.place)
            needed = HOLDS if lead.track.end == self._frame else STARTS
            if fit.sureness > needed and not self._holder(fit.place):
                lead.track.add(self._frame, picture, fit)
        if (self._frame - self._shot_start) % DETECT_EVERY == 0:
            self._look_for_faces(picture)
        for lead in [
            lead for lead in self._leads if self._frame - lead.track.end > self._longest_gap
        ]:
            self._retire(lead, closes_shot=False)
        self._recent.append(picture)
        self._frame += 1

    def finish(self) -> list[Track]:
        """Return the tracks, by first frame and then from left to right."""
        self._end_shot()
        return sorted(self._tracks, key=lambda track: (track.first, track.place.x))

    def _holder(self, place: Placement) -> _Lead | None:
        """Return the lead that already has this face in this frame."""
        seen = (lead for lead in self._leads if lead.track.end > self._frame)
        return next((lead for lead in seen if lead.track.place.distance(place) < SAME_FACE), None)

    def _look_for_faces(self, picture: Picture) -> None:
        places = self._detector.find(picture, self._search)
        for lead in self._leads:
            if lead.track.end > self._frame:
                lead.looks += 1
                lead.hits += any(lead.track.place.distance(place) < SAME_FACE for place in places)
        for place in places:
            if self._holder(place):
                continue
            fit = fit_mesh(self._mesh, picture, place)
            agreed = fit.sureness > STARTS and fit.place.distance(place) < SAME_FACE
            if (
                agreed
                and not self._holder(fit.place)
                and self._detector.confirms(picture, fit.place, self._search)
            ):
                (self._lost_near(fit.place) or self._begin(fit)).add(self._frame, picture, fit)

    def _lost_near(self, place: Placement) -> Track | None:
        lost = [
            track
            for track in (lead.track for lead in self._leads)
            if track.end <= self._frame
            and track.place.distance(place) < NEARBY
            and 0.7 < track.place.size / place.size < 1.4
        ]
        return min(lost, key=lambda track: track.place.distance(place), default=None)

    def _begin(self, fit: Fit) -> Track:
        """Start a track as far back as the face can be followed, since detection came late."""
        earlier: list[tuple[int, Picture, Fit]] = []
        for picture in reversed(self._recent):
            fit, frame = fit_mesh(self._mesh, picture, fit.place), self._frame - len(earlier) - 1
            others = (lead.track for lead in self._leads if lead.track.end > frame)
            if fit.sureness < HOLDS or any(t.place.distance(fit.place) < SAME_FACE for t in others):
                break
            earlier.append((frame, picture, fit))
        first = self._frame - len(earlier)
        track = Track(first, first == self._shot_start, self._spool, self._estimator)
        for step in reversed(earlier):
            track.add(*step)
        self._leads.append(_Lead(track))
        return track

    def _retire(self, lead: _Lead, closes_shot: bool) -> None:
        self._leads.remove(lead)
        track = lead.track
        track.close(closes_shot)
        # The mesh can cling to a pattern that the detector took for a face just once.
        is_brief = lead.looks == 1 and (track.opens_shot or closes_shot)
        if is_brief or (lead.hits > 1 and lead.hits > 0.15 * lead.looks):
            self._tracks.append(track)

    def _end_shot(self) -> None:
        for lead in list(self._leads):
            self._retire(lead, closes_shot=lead.track.end == self._frame)
        self._recent.clear()
        self._shot_start = self._frame
