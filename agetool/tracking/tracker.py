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
ESTABLISHED_HITS = 3  # the detector's hits, after which a face is no longer new
MIN_HIT_RATE = 0.15  # the share of searches that must see a face, or its tracklet is dropped
START_CONFIDENCE, KEEP_CONFIDENCE = 0.8, 0.3  # of a mesh, to start a tracklet and to continue one
SAME_FACE_DISTANCE = 0.4  # face sizes within which two placements are of one face
REACQUIRE_DISTANCE = 1.0  # face sizes within which a lost face may turn up again
REACQUIRE_CLARITY = 0.9  # from which a face may continue a lost tracklet that it does not resemble
LOCAL_SEARCH_FRAMES = 3  # for which a lost face is looked for around its predicted place
ACROSS_CUT_SIMILARITY = 0.8  # for a face to be picked up across a cut without the detector
UPRIGHT_COSINE = 0.8  # of the roll of a face that the upright search should see
STILL_REFITS = 2  # so that a still's mesh does not depend on the detection that it started from
QUICK_SIDES = (224,)  # `SearchSettings.turned_sides` for a search that finds only large faces


@dataclass(frozen=True)
class FaceModels:
    """The models that tracking needs."""

    detector: Detector
    mesh: Network
    orientation: Network
    recognise: Recogniser


class Tracker:
    """Follows faces from frame to frame, and writes their tracklets to a `TrackStore`.

    Call `update` with each frame in turn, and then `finish`.
    """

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
        self._frame = self._shot_start = self._last_id = 0
        self._last_search = 0  # the frame of the detector's last search
        self._shot_searches = 0  # how many this shot has had

    def update(self, picture: Picture, follows_gap: bool = False) -> bool:
        """Take the next frame, and say whether it starts a shot."""
        if is_cut := (self._longest_gap > 0 and self._cuts.is_cut(picture)) or follows_gap:
            before = [tracklet for tracklet in self._tracklets if tracklet.end == self._frame]
            self._end_shot()
            self._continue_across_cut(before, picture)
        self._follow(picture)
        # A face that is suddenly gone may mean a cut that was not seen.
        if self._is_search_due() or any(
            tracklet.end == self._frame for tracklet in self._tracklets
        ):
            self._detect(picture)
        for tracklet in [tracklet for tracklet in self._tracklets if tracklet.end <= self._frame]:
            # Bridging a gap in which someone else passes would put the edit on them.
            is_crowded = self._tracklet_at(tracklet.expected(self._frame), REACQUIRE_DISTANCE)
            if is_crowded or self._frame - tracklet.end > self._longest_gap:
                self._end_tracklet(tracklet, closes_shot=False)
        self._recent.append(picture)
        self._frame += 1
        return is_cut

    def _is_search_due(self) -> bool:
        waited = self._frame - self._last_search
        if not self._shot_searches or waited >= DETECT_ANYWAY:
            return True
        if any(
            tracklet.hits < ESTABLISHED_HITS or tracklet.end <= self._frame
            for tracklet in self._tracklets
        ):
            return waited >= DETECT_SOON
        is_searched = self._shot_searches > 3  # each way up, in more than the shot's first frame
        return waited >= DETECT_EVERY and (not is_searched or self._cuts.has_changed())

    def finish(self) -> list[Track]:
        """End the last shot, and return a track for each tracklet that was kept."""
        self._end_shot()
        return [Track(self._store, *arguments) for arguments in self._ended]

    def saved(self) -> dict[str, Any]:
        """Return a checkpoint for JSON. With the last frames, `restore` resumes from it exactly."""
        return {
            "frame": self._frame,
            "shot_start": self._shot_start,
            "paths": self._last_id,
            "searches": [self._last_search, self._shot_searches],
            "cuts": vars(self._cuts),
            "tracklets": [tracklet.saved() for tracklet in self._tracklets],
            "ended": self._ended,
        }

    def restore(self, saved: dict[str, Any], recent: Sequence[Picture]) -> None:
        """`recent` holds the `DETECT_EVERY` frames before `saved["frame"]`, or all there are."""
        self._frame, self._shot_start = saved["frame"], saved["shot_start"]
        self._last_id, self._ended = saved["paths"], saved["ended"]
        self._last_search, self._shot_searches = saved["searches"]
        thumbnails = {name: np.float32(saved["cuts"][name]) for name in ("last", "marked")}
        self._cuts = CutDetector(**saved["cuts"] | thumbnails)
        self._tracklets = [
            Tracklet.restored(tracklet, recent[-1]) for tracklet in saved["tracklets"]
        ]
        self._recent.extend(recent[self._shot_start - self._frame :])

    def _tracklet_at(self, place: Placement, within: float = SAME_FACE_DISTANCE) -> Tracklet | None:
        """Return the tracklet that already has this face in this frame."""
        seen = (tracklet for tracklet in self._tracklets if tracklet.end > self._frame)
        return next(
            (tracklet for tracklet in seen if tracklet.place.distance(place) < within), None
        )

    def _add(self, tracklet: Tracklet, frame: int, picture: Picture, fit: MeshFit) -> None:
        tracklet.add(frame, picture, fit, self._store, self._face_models.recognise)

    def _similarity(self, tracklet: Tracklet, picture: Picture, fit: MeshFit) -> float:
        embeddings, _ = self._face_models.recognise(picture, fit.mesh)
        return tracklet.identity.embeddings.similarity_to(embeddings) if tracklet.identity else 1

    def _continue_across_cut(self, before: list[Tracklet], picture: Picture) -> None:
        """Start a new tracklet for a face that is unchanged across a cut, which may be a flash."""
        for tracklet in before:
            fit = fit_mesh(self._face_models.mesh, picture, tracklet.place)
            is_there = (
                fit.confidence > START_CONFIDENCE
                and fit.place.distance(tracklet.place) < SAME_FACE_DISTANCE / 2
            )
            if (
                is_there
                and tracklet.hits > 1
                and not self._tracklet_at(fit.place)
                and self._similarity(tracklet, picture, fit) > ACROSS_CUT_SIMILARITY
            ):
                self._add(self._start_tracklet(fit), self._frame, picture, fit)

    def _follow(self, picture: Picture) -> None:
        """Extend each tracklet into this frame: by optical flow if it can be, or else by a fit."""
        to_fit, candidates = [], []
        for tracklet in (tracklet for tracklet in self._tracklets if tracklet.end <= self._frame):
            if fit := tracklet.fit_by_flow(self._frame, picture):
                candidates.append((tracklet, fit))
            else:
                to_fit.append(tracklet)
        places = [
            t.expected(self._frame) if self._frame - t.end < LOCAL_SEARCH_FRAMES else t.place
            for t in to_fit
        ]
        tries = zip(
            to_fit, places, fit_meshes(self._face_models.mesh, picture, places), strict=True
        )
        candidates += [(one[0], fit) for one in tries if (fit := self._next_fit(*one, picture))]

        def priority(candidate: tuple[Tracklet, MeshFit]) -> float:
            """Where people cross, two meshes settle on one face. The more similar gets it."""
            rivals = (fit for tracklet, fit in candidates if tracklet is not candidate[0])
            contested = any(
                fit.place.distance(candidate[1].place) < SAME_FACE_DISTANCE for fit in rivals
            )
            return self._similarity(candidate[0], picture, candidate[1]) if contested else 1

        for tracklet, fit in sorted(candidates, key=priority, reverse=True):
            if not self._tracklet_at(fit.place):
                self._add(tracklet, self._frame, picture, fit)

    def _next_fit(
        self, tracklet: Tracklet, expected: Placement, fit: MeshFit, picture: Picture
    ) -> MeshFit | None:
        """Accept `fit`, or try the detector around the expected place. None means not found."""
        face_models, missed = self._face_models, self._frame - tracklet.end
        if not missed and fit.confidence > KEEP_CONFIDENCE and fit.place.is_sized_as(expected):
            return fit
        if fit.confidence <= START_CONFIDENCE and missed < LOCAL_SEARCH_FRAMES:
            for place in face_models.detector.around(picture, expected)[:1]:
                fit = fit_mesh(face_models.mesh, picture, place)
        if fit.confidence > START_CONFIDENCE and self._may_resume(tracklet, picture, fit):
            return fit
        return None

    def _may_resume(self, tracklet: Tracklet, picture: Picture, fit: MeshFit) -> bool:
        """Say whether what turns up near a lost face may be it.

        A clear face is let through, since the finished track is split where it is someone else's.
        """
        embeddings, clarity = self._face_models.recognise(picture, fit.mesh)
        is_alike = (
            not tracklet.identity
            or tracklet.identity.embeddings.similarity_to(embeddings)
            > self._face_models.recognise.thresholds.apart
        )
        return (is_alike or clarity > REACQUIRE_CLARITY) and fit.place.is_sized_as(tracklet.place)

    def _detect(self, picture: Picture) -> None:
        detector, shot_searches = self._face_models.detector, self._shot_searches
        self._last_search, self._shot_searches = self._frame, shot_searches + 1
        self._cuts.marked = self._cuts.last
        places = detector.find(picture, self._search)
        for tracklet in self._tracklets:
            if tracklet.first < self._frame < tracklet.end:
                is_upright = np.cos(tracklet.place.roll) > UPRIGHT_COSINE
                seen = places if is_upright else detector.around(picture, tracklet.place)
                tracklet.searches += 1
                tracklet.hits += any(
                    tracklet.place.distance(place) < SAME_FACE_DISTANCE for place in seen
                )
        self._add_detections(picture, places, self._search)
        # Rotated heads are rare. After a shot's first frame each search tries one rotation, and
        # beside upright faces only large ones are looked for.
        has_upright = any(
            np.cos(tracklet.place.roll) > UPRIGHT_COSINE for tracklet in self._tracklets
        )
        search = replace(self._search, turned_sides=QUICK_SIDES) if has_upright else self._search
        for quarters in [shot_searches % 3 + 1] if shot_searches else (1, 2, 3):
            self._add_detections(picture, detector.find(picture, search, quarters), search)
        if not self._longest_gap:
            self._search_rotated_still(picture)

    def _search_rotated_still(self, picture: Picture) -> None:
        """A rotated face may mean a print that was scanned so. Search again that way up."""
        for way_up in sorted({quarters_of(tracklet.place) for tracklet in self._tracklets} - {0}):
            turned = [
                tracklet for tracklet in self._tracklets if quarters_of(tracklet.place) == way_up
            ]
            self._tracklets = [
                tracklet for tracklet in self._tracklets if quarters_of(tracklet.place) != way_up
            ]
            for tracklet in turned:
                self._store.forget(tracklet.id)
            search = replace(self._search, way_up=way_up)
            places = self._face_models.detector.find(picture, search)
            self._add_detections(picture, places + [tracklet.place for tracklet in turned], search)

    def _add_detections(
        self, picture: Picture, places: list[Placement], search: SearchSettings
    ) -> None:
        """Start or resume a tracklet for each detection that is confirmed and not yet tracked."""
        face_models, detector = self._face_models, self._face_models.detector
        for place in places:
            if self._tracklet_at(place):
                continue
            if place.size < SMALLEST_FACE and detector.confirms_tiny_face(picture, place):
                self._store.set_fact("has_specks", True)
            fit = fit_mesh(face_models.mesh, picture, place)
            if (
                fit.confidence <= START_CONFIDENCE
                or fit.place.distance(place) >= SAME_FACE_DISTANCE
            ):
                continue
            fit = upright_fit(
                face_models.orientation,
                face_models.mesh,
                picture,
                fit,
                search.way_up,
                START_CONFIDENCE,
            )
            if not self._tracklet_at(fit.place) and detector.confirms(picture, fit, search):
                for _ in range(0 if self._longest_gap else STILL_REFITS):
                    refit = fit_mesh(face_models.mesh, picture, fit.place)
                    fit = refit if refit.confidence > START_CONFIDENCE else fit
                tracklet = self._lost_near(picture, fit) or self._start_tracklet(fit)
                self._add(tracklet, self._frame, picture, fit)

    def _lost_near(self, picture: Picture, fit: MeshFit) -> Tracklet | None:
        lost = [
            tracklet
            for tracklet in self._tracklets
            if tracklet.end <= self._frame
            and tracklet.place.distance(fit.place) < REACQUIRE_DISTANCE
            and self._may_resume(tracklet, picture, fit)
        ]
        return min(lost, key=lambda tracklet: tracklet.place.distance(fit.place), default=None)

    def _start_tracklet(self, fit: MeshFit) -> Tracklet:
        """Start a tracklet as far back as the face can be followed, since detection came late."""
        earlier: list[tuple[int, Picture, MeshFit]] = []
        mesh = fit.mesh
        for picture in reversed(self._recent):
            frame = self._frame - len(earlier) - 1
            fit = fit_mesh(self._face_models.mesh, picture, fit.place)
            others = self._store.everyone_in(frame)
            if fit.confidence < KEEP_CONFIDENCE or any(
                o.distance(fit.place) < SAME_FACE_DISTANCE for _, o in others
            ):
                break
            earlier.append((frame, picture, fit))
            mesh = fit.mesh
        first, self._last_id = self._frame - len(earlier), self._last_id + 1
        tracklet = Tracklet(self._last_id, first, first, first == self._shot_start, mesh)
        for step in reversed(earlier):
            self._add(tracklet, *step)
        self._tracklets.append(tracklet)
        return tracklet

    def _end_tracklet(self, tracklet: Tracklet, closes_shot: bool) -> None:
        self._tracklets = [other for other in self._tracklets if other is not tracklet]
        # The mesh can keep following a pattern that the detector took for a face just once.
        is_short = tracklet.searches == 1 and (tracklet.opens_shot or closes_shot)
        if is_short or (tracklet.hits > 1 and tracklet.hits > MIN_HIT_RATE * tracklet.searches):
            self._ended.append(
                [tracklet.id, tracklet.first, tracklet.end, tracklet.opens_shot, closes_shot]
            )
        else:
            self._store.forget(tracklet.id)

    def _end_shot(self) -> None:
        for tracklet in self._tracklets:
            self._end_tracklet(tracklet, closes_shot=tracklet.end == self._frame)
        self._recent.clear()
        self._shot_start, self._shot_searches = self._frame, 0
