"""Following every face through a clip: detect now and then, and fit meshes in between."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from agetool.faces.detect import Detector, SearchSettings
from agetool.faces.landmarks import Placement
from agetool.faces.mesh import SMALLEST_FACE, MeshFit, fit_mesh, fit_meshes
from agetool.faces.orientation import quarters_of, upright_fit
from agetool.faces.recognise import Recogniser
from agetool.imaging.picture import Picture
from agetool.networks.runtime import Network
from agetool.tracking.cuts import CutDetector
from agetool.tracking.store import TrackStore
from agetool.tracking.track import Track
from agetool.tracking.tracklet import Tracklet

# Frames between searches: while a face is new or lost, while the picture changes, and at most.
DETECT_SOON, DETECT_EVERY, DETECT_ANYWAY = 8, 12, 36
SETTLED = 3  # the detector's hits, after which a face is no longer new
STARTS, HOLDS = 0.8, 0.3  # the mesh network's sureness that starts a track, and that keeps one
SAME_FACE = 0.4  # face sizes
NEARBY = 1.0  # how far off a lost face may turn up again
VERY_SAME = 0.8  # likeness
THUMBNAIL = (224,)  # the side of a quick search
CHASE = 3  # frames for which a lost face is looked for around its place


@dataclass(frozen=True)
class FaceModels:
    detector: Detector
    mesh: Network
    orientation: Network
    recognise: Recogniser


class Tracker:
    def __init__(
        self, face_models: FaceModels, search: SearchSettings, store: TrackStore, longest_gap: int
    ) -> None:
        """`longest_gap` is the number of frames for which a face may be hidden or turned away.

        Where it is 0, the pictures are stills, and no cuts are looked for.
        """
        self._face_models, self._search, self._store = face_models, search, store
        self._longest_gap = longest_gap
        self._cuts = CutDetector()
        self._recent: deque[Picture] = deque(maxlen=DETECT_EVERY)
        self._tracklets: list[Tracklet] = []
        self._ended: list[list] = []  # the arguments of each finished track
        self._frame = self._shot_start = self._paths = 0
        self._searched = self._rounds = 0  # the last search's frame, and this shot's searches

    def update(self, picture: Picture, follows_gap: bool = False) -> bool:
        """Take the next frame, and say whether it starts a shot."""
        if is_cut := (self._longest_gap > 0 and self._cuts.is_cut(picture)) or follows_gap:
            before = [tracklet for tracklet in self._tracklets if tracklet.end == self._frame]
            self._end_shot()
            self._carry_on(before, picture)
        self._follow(picture)
        # A face that is suddenly gone may mean a cut that was not seen.
        if self._is_due() or any(tracklet.end == self._frame for tracklet in self._tracklets):
            self._look_for_faces(picture)
        for tracklet in [tracklet for tracklet in self._tracklets if tracklet.end <= self._frame]:
            # Bridging a gap in which someone else passes would put the edit on them.
            is_crowded = self._holder(tracklet.expected(self._frame), NEARBY)
            if is_crowded or self._frame - tracklet.end > self._longest_gap:
                self._retire(tracklet, closes_shot=False)
        self._recent.append(picture)
        self._frame += 1
        return is_cut

    def _is_due(self) -> bool:
        waited = self._frame - self._searched
        if not self._rounds or waited >= DETECT_ANYWAY:
            return True
        if any(
            tracklet.hits < SETTLED or tracklet.end <= self._frame for tracklet in self._tracklets
        ):
            return waited >= DETECT_SOON
        is_searched = self._rounds > 3  # each way up, in more than the shot's first frame
        return waited >= DETECT_EVERY and (not is_searched or self._cuts.has_changed())

    def finish(self) -> list[Track]:
        self._end_shot()
        return [Track(self._store, *arguments) for arguments in self._ended]

    def saved(self) -> dict[str, Any]:
        """Return what `restore` needs to carry on exactly, beside the last frames."""
        return {
            "frame": self._frame,
            "shot_start": self._shot_start,
            "paths": self._paths,
            "searches": [self._searched, self._rounds],
            "cuts": vars(self._cuts),
            "trails": [tracklet.saved() for tracklet in self._tracklets],
            "ended": self._ended,
        }

    def restore(self, saved: dict[str, Any], recent: Sequence[Picture]) -> None:
        """`recent` holds the `DETECT_EVERY` frames before `saved["frame"]`, or all there are."""
        self._frame, self._shot_start = saved["frame"], saved["shot_start"]
        self._paths, self._ended = saved["paths"], saved["ended"]
        self._searched, self._rounds = saved["searches"]
        thumbnails = {name: np.float32(saved["cuts"][name]) for name in ("last", "marked")}
        self._cuts = CutDetector(**saved["cuts"] | thumbnails)
        self._tracklets = [Tracklet.restored(tracklet, recent[-1]) for tracklet in saved["trails"]]
        self._recent.extend(recent[self._shot_start - self._frame :])

    def _holder(self, place: Placement, within: float = SAME_FACE) -> Tracklet | None:
        """Return the trail that already has this face in this frame."""
        seen = (tracklet for tracklet in self._tracklets if tracklet.end > self._frame)
        return next(
            (tracklet for tracklet in seen if tracklet.place.distance(place) < within), None
        )

    def _add(self, tracklet: Tracklet, frame: int, picture: Picture, fit: MeshFit) -> None:
        tracklet.add(frame, picture, fit, self._store, self._face_models.recognise)

    def _similarity(self, tracklet: Tracklet, picture: Picture, fit: MeshFit) -> float:
        embeddings, _ = self._face_models.recognise(picture, fit.mesh)
        return tracklet.identity.embeddings.similarity_to(embeddings) if tracklet.identity else 1

    def _carry_on(self, before: list[Tracklet], picture: Picture) -> None:
        """A flash can pass for a cut. The very same face in the same place starts a new trail."""
        for tracklet in before:
            fit = fit_mesh(self._face_models.mesh, picture, tracklet.place)
            is_there = (
                fit.confidence > STARTS and fit.place.distance(tracklet.place) < SAME_FACE / 2
            )
            if (
                is_there
                and tracklet.hits > 1
                and not self._holder(fit.place)
                and self._similarity(tracklet, picture, fit) > VERY_SAME
            ):
                self._add(self._begin(fit), self._frame, picture, fit)

    def _follow(self, picture: Picture) -> None:
        behind, claims = [], []
        for tracklet in (tracklet for tracklet in self._tracklets if tracklet.end <= self._frame):
            if fit := tracklet.carried(self._frame, picture):
                claims.append((tracklet, fit))
            else:
                behind.append(tracklet)
        places = [
            t.expected(self._frame) if self._frame - t.end < CHASE else t.place for t in behind
        ]
        tries = zip(
            behind, places, fit_meshes(self._face_models.mesh, picture, places), strict=True
        )
        claims += [(one[0], fit) for one in tries if (fit := self._next_fit(*one, picture))]

        def right(claim: tuple[Tracklet, MeshFit]) -> float:
            """Where people cross, two meshes settle on the nearer face. It goes to its owner."""
            rivals = (fit for tracklet, fit in claims if tracklet is not claim[0])
            contested = any(fit.place.distance(claim[1].place) < SAME_FACE for fit in rivals)
            return self._similarity(claim[0], picture, claim[1]) if contested else 1

        for tracklet, fit in sorted(claims, key=right, reverse=True):
            if not self._holder(fit.place):
                self._add(tracklet, self._frame, picture, fit)

    def _next_fit(
        self, tracklet: Tracklet, expected: Placement, fit: MeshFit, picture: Picture
    ) -> MeshFit | None:
        face_models, missed = self._face_models, self._frame - tracklet.end
        if not missed and fit.confidence > HOLDS and fit.place.is_sized_as(expected):
            return fit
        if fit.confidence <= STARTS and missed < CHASE:
            for place in face_models.detector.around(picture, expected)[:1]:
                fit = fit_mesh(face_models.mesh, picture, place)
        return fit if fit.confidence > STARTS and self._is_back(tracklet, picture, fit) else None

    def _is_back(self, tracklet: Tracklet, picture: Picture, fit: MeshFit) -> bool:
        """Say whether what turns up near a lost face may be it.

        A clear face is let through, since the finished track is cut wherever it is someone else's.
        """
        embeddings, clarity = self._face_models.recognise(picture, fit.mesh)
        is_alike = (
            not tracklet.identity
            or tracklet.identity.embeddings.similarity_to(embeddings)
            > self._face_models.recognise.thresholds.apart
        )
        return (is_alike or clarity > 0.9) and fit.place.is_sized_as(tracklet.place)

    def _look_for_faces(self, picture: Picture) -> None:
        detector, rounds = self._face_models.detector, self._rounds
        self._searched, self._rounds, self._cuts.marked = self._frame, rounds + 1, self._cuts.last
        places = detector.find(picture, self._search)
        for tracklet in self._tracklets:
            if tracklet.first < self._frame < tracklet.end:
                is_upright = np.cos(tracklet.place.roll) > 0.8
                seen = places if is_upright else detector.around(picture, tracklet.place)
                tracklet.looks += 1
                tracklet.hits += any(tracklet.place.distance(place) < SAME_FACE for place in seen)
        self._take_up(picture, places, self._search)
        # Turned heads are rare. After a shot's first frame each way up waits its turn, and beside
        # upright faces only large ones are looked for.
        has_upright = any(np.cos(tracklet.place.roll) > 0.8 for tracklet in self._tracklets)
        search = replace(self._search, turned_sides=THUMBNAIL) if has_upright else self._search
        for quarters in [rounds % 3 + 1] if rounds else (1, 2, 3):
            self._take_up(picture, detector.find(picture, search, quarters), search)
        if not self._longest_gap:
            self._search_turned_still(picture)

    def _search_turned_still(self, picture: Picture) -> None:
        """A turned face may mean a print that was scanned so. Search it as if it were upright."""
        for way_up in sorted({quarters_of(tracklet.place) for tracklet in self._tracklets} - {0}):
            turned = [
                tracklet for tracklet in self._tracklets if quarters_of(tracklet.place) == way_up
            ]
            self._tracklets = [
                tracklet for tracklet in self._tracklets if quarters_of(tracklet.place) != way_up
            ]
            for tracklet in turned:
                self._store.forget(tracklet.path)
            search = replace(self._search, way_up=way_up)
            places = self._face_models.detector.find(picture, search)
            self._take_up(picture, places + [tracklet.place for tracklet in turned], search)

    def _take_up(self, picture: Picture, places: list[Placement], search: SearchSettings) -> None:
        face_models, detector = self._face_models, self._face_models.detector
        for place in places:
            if self._holder(place):
                continue
            if place.size < SMALLEST_FACE and detector.confirms_tiny_face(picture, place):
                self._store.set_fact("has_specks", True)
            fit = fit_mesh(face_models.mesh, picture, place)
            if fit.confidence <= STARTS or fit.place.distance(place) >= SAME_FACE:
                continue
            fit = upright_fit(
                face_models.orientation, face_models.mesh, picture, fit, search.way_up, STARTS
            )
            if not self._holder(fit.place) and detector.confirms(picture, fit, search):
                tracklet = self._lost_near(picture, fit) or self._begin(fit)
                self._add(tracklet, self._frame, picture, fit)

    def _lost_near(self, picture: Picture, fit: MeshFit) -> Tracklet | None:
        lost = [
            tracklet
            for tracklet in self._tracklets
            if tracklet.end <= self._frame
            and tracklet.place.distance(fit.place) < NEARBY
            and self._is_back(tracklet, picture, fit)
        ]
        return min(lost, key=lambda tracklet: tracklet.place.distance(fit.place), default=None)

    def _begin(self, fit: MeshFit) -> Tracklet:
        """Start a trail as far back as the face can be followed, since detection came late."""
        earlier: list[tuple[int, Picture, MeshFit]] = []
        mesh = fit.mesh
        for picture in reversed(self._recent):
            frame = self._frame - len(earlier) - 1
            fit = fit_mesh(self._face_models.mesh, picture, fit.place)
            others = self._store.everyone_in(frame)
            if fit.confidence < HOLDS or any(o.distance(fit.place) < SAME_FACE for _, o in others):
                break
            earlier.append((frame, picture, fit))
            mesh = fit.mesh
        first, self._paths = self._frame - len(earlier), self._paths + 1
        tracklet = Tracklet(self._paths, first, first, first == self._shot_start, mesh)
        for step in reversed(earlier):
            self._add(tracklet, *step)
        self._tracklets.append(tracklet)
        return tracklet

    def _retire(self, tracklet: Tracklet, closes_shot: bool) -> None:
        self._tracklets = [other for other in self._tracklets if other is not tracklet]
        # The mesh can cling to a pattern that the detector took for a face just once.
        is_brief = tracklet.looks == 1 and (tracklet.opens_shot or closes_shot)
        if is_brief or (tracklet.hits > 1 and tracklet.hits > 0.15 * tracklet.looks):
            self._ended.append(
                [tracklet.path, tracklet.first, tracklet.end, tracklet.opens_shot, closes_shot]
            )
        else:
            self._store.forget(tracklet.path)

    def _end_shot(self) -> None:
        for tracklet in self._tracklets:
            self._retire(tracklet, closes_shot=tracklet.end == self._frame)
        self._recent.clear()
        self._shot_start, self._rounds = self._frame, 0
