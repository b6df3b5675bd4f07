"""Following every face through a clip: detect now and then, and fit meshes in between."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from agetool.faces.cuts import CutFinder
from agetool.faces.detect import Detector, Search
from agetool.faces.landmarks import Placement
from agetool.faces.mesh import SMALLEST_FACE, Fit, fit_mesh, fit_meshes
from agetool.faces.orientation import quarters_of, righted
from agetool.faces.recognise import Recogniser
from agetool.faces.record import Record
from agetool.faces.track import Track
from agetool.faces.trail import Trail
from agetool.networks.runtime import Network
from agetool.picture import Picture

# Frames between searches: while a face is new or lost, while the picture changes, and at most.
DETECT_SOON, DETECT_EVERY, DETECT_ANYWAY = 8, 12, 36
SETTLED = 3  # the detector's hits, after which a face is no longer new
STARTS, HOLDS = 0.8, 0.3  # the mesh network's sureness that starts a track, and that keeps one
SAME_FACE = 0.4  # face sizes
NEARBY = 1.0  # how far off a lost face may turn up again
VERY_SAME = 0.8  # likeness
GLANCE = (224,)  # the side of a quick search
CHASE = 3  # frames for which a lost face is looked for around its place


@dataclass(frozen=True)
class Senses:
    detector: Detector
    mesh: Network
    orientation: Network
    recognise: Recogniser


class Tracker:
    def __init__(self, senses: Senses, search: Search, record: Record, longest_gap: int) -> None:
        """`longest_gap` is the number of frames for which a face may be hidden or turned away.

        Where it is 0, the pictures are stills, and no cuts are looked for.
        """
        self._senses, self._search, self._record = senses, search, record
        self._longest_gap = longest_gap
        self._cuts = CutFinder()
        self._recent: deque[Picture] = deque(maxlen=DETECT_EVERY)
        self._trails: list[Trail] = []
        self._ended: list[list] = []  # the arguments of each finished track
        self._frame = self._shot_start = self._paths = 0
        self._searched = self._rounds = 0  # the last search's frame, and this shot's searches

    def update(self, picture: Picture, follows_gap: bool = False) -> bool:
        """Take the next frame, and say whether it starts a shot."""
        if is_cut := (self._longest_gap > 0 and self._cuts.is_cut(picture)) or follows_gap:
            before = [trail for trail in self._trails if trail.end == self._frame]
            self._end_shot()
            self._carry_on(before, picture)
        self._follow(picture)
        # A face that is suddenly gone may mean a cut that was not seen.
        if self._is_due() or any(trail.end == self._frame for trail in self._trails):
            self._look_for_faces(picture)
        for trail in [trail for trail in self._trails if trail.end <= self._frame]:
            # Bridging a gap in which someone else passes would put the edit on them.
            is_crowded = self._holder(trail.expected(self._frame), NEARBY)
            if is_crowded or self._frame - trail.end > self._longest_gap:
                self._retire(trail, closes_shot=False)
        self._recent.append(picture)
        self._frame += 1
        return is_cut

    def _is_due(self) -> bool:
        waited = self._frame - self._searched
        if not self._rounds or waited >= DETECT_ANYWAY:
            return True
        if any(trail.hits < SETTLED or trail.end <= self._frame for trail in self._trails):
            return waited >= DETECT_SOON
        is_searched = self._rounds > 3  # each way up, in more than the shot's first frame
        return waited >= DETECT_EVERY and (not is_searched or self._cuts.has_changed())

    def finish(self) -> list[Track]:
        self._end_shot()
        return [Track(self._record, *arguments) for arguments in self._ended]

    def saved(self) -> dict[str, Any]:
        """Return what `restore` needs to carry on exactly, beside the last frames."""
        return {
            "frame": self._frame,
            "shot_start": self._shot_start,
            "paths": self._paths,
            "searches": [self._searched, self._rounds],
            "cuts": vars(self._cuts),
            "trails": [trail.saved() for trail in self._trails],
            "ended": self._ended,
        }

    def restore(self, saved: dict[str, Any], recent: Sequence[Picture]) -> None:
        """`recent` holds the `DETECT_EVERY` frames before `saved["frame"]`, or all there are."""
        self._frame, self._shot_start = saved["frame"], saved["shot_start"]
        self._paths, self._ended = saved["paths"], saved["ended"]
        self._searched, self._rounds = saved["searches"]
        thumbnails = {name: np.float32(saved["cuts"][name]) for name in ("last", "marked")}
        self._cuts = CutFinder(**saved["cuts"] | thumbnails)
        self._trails = [Trail.restored(trail, recent[-1]) for trail in saved["trails"]]
        self._recent.extend(recent[self._shot_start - self._frame :])

    def _holder(self, place: Placement, within: float = SAME_FACE) -> Trail | None:
        """Return the trail that already has this face in this frame."""
        seen = (trail for trail in self._trails if trail.end > self._frame)
        return next((trail for trail in seen if trail.place.distance(place) < within), None)

    def _add(self, trail: Trail, frame: int, picture: Picture, fit: Fit) -> None:
        trail.add(frame, picture, fit, self._record, self._senses.recognise)

    def _likeness(self, trail: Trail, picture: Picture, fit: Fit) -> float:
        marks, _ = self._senses.recognise(picture, fit.mesh)
        return trail.pool.marks.like(marks) if trail.pool else 1

    def _carry_on(self, before: list[Trail], picture: Picture) -> None:
        """A flash can pass for a cut. The very same face in the same place starts a new trail."""
        for trail in before:
            fit = fit_mesh(self._senses.mesh, picture, trail.place)
            is_there = fit.sureness > STARTS and fit.place.distance(trail.place) < SAME_FACE / 2
            if (
                is_there
                and trail.hits > 1
                and not self._holder(fit.place)
                and self._likeness(trail, picture, fit) > VERY_SAME
            ):
                self._add(self._begin(fit), self._frame, picture, fit)

    def _follow(self, picture: Picture) -> None:
        behind, claims = [], []
        for trail in (trail for trail in self._trails if trail.end <= self._frame):
            if fit := trail.carried(self._frame, picture):
                claims.append((trail, fit))
            else:
                behind.append(trail)
        places = [
            t.expected(self._frame) if self._frame - t.end < CHASE else t.place for t in behind
        ]
        tries = zip(behind, places, fit_meshes(self._senses.mesh, picture, places), strict=True)
        claims += [(one[0], fit) for one in tries if (fit := self._next_fit(*one, picture))]

        def right(claim: tuple[Trail, Fit]) -> float:
            """Where people cross, two meshes settle on the nearer face. It goes to its owner."""
            rivals = (fit for trail, fit in claims if trail is not claim[0])
            contested = any(fit.place.distance(claim[1].place) < SAME_FACE for fit in rivals)
            return self._likeness(claim[0], picture, claim[1]) if contested else 1

        for trail, fit in sorted(claims, key=right, reverse=True):
            if not self._holder(fit.place):
                self._add(trail, self._frame, picture, fit)

    def _next_fit(
        self, trail: Trail, expected: Placement, fit: Fit, picture: Picture
    ) -> Fit | None:
        senses, missed = self._senses, self._frame - trail.end
        if not missed and fit.sureness > HOLDS and fit.place.is_sized_as(expected):
            return fit
        if fit.sureness <= STARTS and missed < CHASE:
            for place in senses.detector.around(picture, expected)[:1]:
                fit = fit_mesh(senses.mesh, picture, place)
        return fit if fit.sureness > STARTS and self._is_back(trail, picture, fit) else None

    def _is_back(self, trail: Trail, picture: Picture, fit: Fit) -> bool:
        """Say whether what turns up near a lost face may be it.

        A clear face is let through, since the finished track is cut wherever it is someone else's.
        """
        marks, clarity = self._senses.recognise(picture, fit.mesh)
        is_alike = (
            not trail.pool or trail.pool.marks.like(marks) > self._senses.recognise.bars.apart
        )
        return (is_alike or clarity > 0.9) and fit.place.is_sized_as(trail.place)

    def _look_for_faces(self, picture: Picture) -> None:
        detector, rounds = self._senses.detector, self._rounds
        self._searched, self._rounds, self._cuts.marked = self._frame, rounds + 1, self._cuts.last
        places = detector.find(picture, self._search)
        for trail in self._trails:
            if trail.first < self._frame < trail.end:
                is_upright = np.cos(trail.place.roll) > 0.8
                seen = places if is_upright else detector.around(picture, trail.place)
                trail.looks += 1
                trail.hits += any(trail.place.distance(place) < SAME_FACE for place in seen)
        self._take_up(picture, places, self._search)
        # Turned heads are rare. After a shot's first frame each way up waits its turn, and beside
        # upright faces only large ones are looked for.
        has_upright = any(np.cos(trail.place.roll) > 0.8 for trail in self._trails)
        search = replace(self._search, turned_sides=GLANCE) if has_upright else self._search
        for quarters in [rounds % 3 + 1] if rounds else (1, 2, 3):
            self._take_up(picture, detector.find(picture, search, quarters), search)
        if not self._longest_gap:
            self._search_turned_still(picture)

    def _search_turned_still(self, picture: Picture) -> None:
        """A turned face may mean a print that was scanned so. Search it as if it were upright."""
        for way_up in sorted({quarters_of(trail.place) for trail in self._trails} - {0}):
            turned = [trail for trail in self._trails if quarters_of(trail.place) == way_up]
            self._trails = [trail for trail in self._trails if quarters_of(trail.place) != way_up]
            for trail in turned:
                self._record.forget(trail.path)
            search = replace(self._search, way_up=way_up)
            places = self._senses.detector.find(picture, search)
            self._take_up(picture, places + [trail.place for trail in turned], search)

    def _take_up(self, picture: Picture, places: list[Placement], search: Search) -> None:
        senses, detector = self._senses, self._senses.detector
        for place in places:
            if self._holder(place):
                continue
            if place.size < SMALLEST_FACE and detector.confirms_speck(picture, place):
                self._record.set_fact("has_specks", True)
            fit = fit_mesh(senses.mesh, picture, place)
            if fit.sureness <= STARTS or fit.place.distance(place) >= SAME_FACE:
                continue
            fit = righted(senses.orientation, senses.mesh, picture, fit, search.way_up, STARTS)
            if not self._holder(fit.place) and detector.confirms(picture, fit, search):
                trail = self._lost_near(picture, fit) or self._begin(fit)
                self._add(trail, self._frame, picture, fit)

    def _lost_near(self, picture: Picture, fit: Fit) -> Trail | None:
        lost = [
            trail
            for trail in self._trails
            if trail.end <= self._frame
            and trail.place.distance(fit.place) < NEARBY
            and self._is_back(trail, picture, fit)
        ]
        return min(lost, key=lambda trail: trail.place.distance(fit.place), default=None)

    def _begin(self, fit: Fit) -> Trail:
        """Start a trail as far back as the face can be followed, since detection came late."""
        earlier: list[tuple[int, Picture, Fit]] = []
        mesh = fit.mesh
        for picture in reversed(self._recent):
            frame = self._frame - len(earlier) - 1
            fit = fit_mesh(self._senses.mesh, picture, fit.place)
            others = self._record.everyone_in(frame)
            if fit.sureness < HOLDS or any(o.distance(fit.place) < SAME_FACE for _, o in others):
                break
            earlier.append((frame, picture, fit))
            mesh = fit.mesh
        first, self._paths = self._frame - len(earlier), self._paths + 1
        trail = Trail(self._paths, first, first, first == self._shot_start, mesh)
        for step in reversed(earlier):
            self._add(trail, *step)
        self._trails.append(trail)
        return trail

    def _retire(self, trail: Trail, closes_shot: bool) -> None:
        self._trails = [other for other in self._trails if other is not trail]
        # The mesh can cling to a pattern that the detector took for a face just once.
        is_brief = trail.looks == 1 and (trail.opens_shot or closes_shot)
        if is_brief or (trail.hits > 1 and trail.hits > 0.15 * trail.looks):
            self._ended.append([trail.path, trail.first, trail.end, trail.opens_shot, closes_shot])
        else:
            self._record.forget(trail.path)

    def _end_shot(self) -> None:
        for trail in self._trails:
            self._retire(trail, closes_shot=trail.end == self._frame)
        self._recent.clear()
        self._shot_start, self._rounds = self._frame, 0
