"""A finished track: one face over a range of frames in one shot, read from the track store."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.ndimage import grey_closing, uniform_filter1d

from agetool.faces.landmarks import Placement
from agetool.faces.observation import Observation
from agetool.faces.similarity import MeanEmbedding, mean_embedding
from agetool.faces.views import View
from agetool.imaging.geometry import ramp
from agetool.tracking.smoothing import smoothed
from agetool.tracking.store import TrackStore

FADE_FRAMES = 5  # over which an edit fades in or out
SMOOTH_FRAMES, SMOOTH_MARGIN = 200, 30  # frames smoothed at a time, and the context on each side
DIP_FRAMES = 7  # a shorter dip in confidence is a flash or a blur, and does not fade the edit
CONFIDENCE_RAMP = 0.2, 0.7  # the mesh confidence at which an edit is gone, and is whole
VIEWS = 9  # the most that are used of one person
VIEWS_PER_TRACK = 3  # the least that are considered from each track
MIN_VIEW_QUALITY = 0.25  # as a share of the best view's
MAX_IDENTITY_WEIGHT = 10  # clear frames; a longer track says no more of who someone is
TRIMMED = -9  # a `Track.piece` that is next to no other, so that joining does not undo a trim
JOIN_CANDIDATES = 4  # the latest tracks that the next one may continue
SAME_PLACE = 0.5  # face sizes, within which two placements are of one face


@dataclass(frozen=True)
class Track:
    """A range of one tracklet's frames that shows one person.

    The fields after `store` are stored in this order.
    """

    store: TrackStore = field(repr=False)
    tracklet_id: int
    first: int  # frame
    end: int  # the frame after the last
    opens_shot: bool  # whether it starts at a cut, or the like, so that the edit does not fade in
    closes_shot: bool  # likewise at its end
    piece: int = 0  # its index among the tracks that `split_by_identity` made of the tracklet
    name: str = ""  # as in a cast sheet, such as "3b"
    lead: int = 0  # frames before `first` in which the head was followed without its face
    tail: int = 0  # likewise from `end`

    @property
    def frames(self) -> range:
        return range(self.first, self.end)

    def overlaps(self, frames: range) -> bool:
        return self.first < frames.stop and frames.start < self.end

    def part(self, frames: range) -> Track:
        """Return what lies in `frames`, which it must overlap. It fades where it is cut."""
        return replace(
            self,
            first=max(self.first, frames.start),
            end=min(self.end, frames.stop),
            opens_shot=self.opens_shot and frames.start <= self.first,
            closes_shot=self.closes_shot and frames.stop >= self.end,
            piece=self.piece if frames.start <= self.first and self.end <= frames.stop else TRIMMED,
        )

    def with_hidden_frames(self) -> Track:
        """Return it with its `lead` and `tail` as frames of its own."""
        if not (self.lead or self.tail):
            return self
        first, end = self.first - self.lead, self.end + self.tail
        shot = self.store.shot_around(first)
        opens, closes = self.opens_shot or first == shot.start, self.closes_shot or end == shot.stop
        return replace(
            self, first=first, end=end, opens_shot=opens, closes_shot=closes, lead=0, tail=0
        )

    def place_at(self, frame: int) -> Placement:
        return self.store.places(self.tracklet_id, range(frame, frame + 1))[0]

    def area(self) -> float:
        """Return the face's size squared, added up over its frames."""
        return sum(place.size**2 for place in self.store.places(self.tracklet_id, self.frames))

    def identity(self) -> MeanEmbedding:
        samples = self.store.samples(self.tracklet_id, self.frames)
        return mean_embedding(sample.identity for sample in samples).capped(MAX_IDENTITY_WEIGHT)

    def best_views(self, count: int) -> list[tuple[float, int]]:
        """Return the quality and frame of the best view in each of `count` stretches."""
        views = self.store.view_qualities(self.tracklet_id, self.frames)
        views = views or self.store.view_qualities(self.tracklet_id, range(self.end))[-1:]
        stretches = np.array_split(np.arange(len(views)), min(count, len(views)))
        return [max(views[n] for n in stretch) for stretch in stretches]

    @property
    def best_frame(self) -> int:
        return min(max(self.best_views(1)[0][1], self.first), self.end - 1)

    def confidence_and_presence(self, frames: range) -> tuple[np.ndarray, np.ndarray]:
        """Return `Observation.confidence` and `.presence` for each of these frames."""
        confidence = grey_closing(
            self.store.confidence(self.tracklet_id, frames), DIP_FRAMES, mode="nearest"
        )
        confidence = uniform_filter1d(
            ramp(confidence, *CONFIDENCE_RAMP), FADE_FRAMES, mode="nearest"
        )
        numbers, presence = np.arange(frames.start, frames.stop), np.ones(len(frames))
        if not self.opens_shot:
            presence *= ramp(numbers - self.first, -1, FADE_FRAMES)
        if not self.closes_shot:
            presence *= ramp(self.end - 1 - numbers, -1, FADE_FRAMES)
        return confidence, presence

    def observations(self, start: int = 0) -> Iterator[Observation]:
        """Yield the smoothed face in each frame from `start`, on which no result depends."""
        start = max(start, self.first)
        for low in range(start - (start - self.first) % SMOOTH_FRAMES, self.end, SMOOTH_FRAMES):
            around = self.part(
                range(low - SMOOTH_MARGIN, low + SMOOTH_FRAMES + SMOOTH_MARGIN)
            ).frames
            meshes = smoothed(*self.store.meshes(self.tracklet_id, around))
            centres = meshes[..., :2].mean(1)
            motion = np.gradient(centres, axis=0) if len(centres) > 1 else 0 * centres
            confidence, presence = self.confidence_and_presence(around)
            for frame in range(max(low, start), min(low + SMOOTH_FRAMES, self.end)):
                at = frame - around.start
                x, y = motion[at].tolist()
                yield Observation(
                    meshes[at], float(confidence[at]), float(presence[at]), motion=(x, y)
                )


def views_of(tracks: Sequence[Track], count: int = VIEWS) -> list[View]:
    """Return the best views of one person, the best first, from several tracks if there are any."""
    each = max(count // len(tracks), min(VIEWS_PER_TRACK, count))
    found = [(*view, track) for track in tracks for view in track.best_views(each)]
    found.sort(key=lambda view: -view[0])
    best = [view for view in found[:count] if view[0] > MIN_VIEW_QUALITY * found[0][0]]
    return [track.store.view(track.tracklet_id, frame) for _, frame, track in best]


def joined_tracks(tracks: Sequence[Track]) -> list[Track]:
    """Join one person's tracks where one runs on into the next, so that the edit does not dip."""
    joined: list[Track] = []
    for track in sorted(tracks, key=lambda track: track.first):
        for n in range(max(len(joined) - JOIN_CANDIDATES, 0), len(joined)):
            last = joined[n]
            is_same_tracklet = (last.store, last.tracklet_id) == (track.store, track.tracklet_id)
            if is_same_tracklet and (last.piece + 1 == track.piece or last.end == track.first):
                joined[n] = replace(
                    last, end=track.end, closes_shot=track.closes_shot, piece=track.piece
                )
                break
            if (
                last.end == track.first
                and last.place_at(last.end - 1).distance(track.place_at(track.first)) < SAME_PLACE
            ):
                joined[n], track = replace(last, closes_shot=True), replace(track, opens_shot=True)
        else:
            joined.append(track)
    return joined
