"""One face's way through one shot, as the record holds it."""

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

FADE = 5  # frames
WINDOW, MARGIN = 200, 30  # frames smoothed at a time, and the context on each side
VIEWS = 9  # that a person's look is drawn from
TRIMMED = -9  # a piece that follows no other, so that what was cut from it is not healed
ENOUGH = 10  # clear frames; a longer take says no more of who someone is


@dataclass(frozen=True)
class Track:
    store: TrackStore = field(repr=False)
    path: int
    first: int
    end: int
    opens_shot: bool
    closes_shot: bool
    piece: int = 0  # of its path, which is cut wherever the face becomes someone else's
    name: str = ""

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

    def place_at(self, frame: int) -> Placement:
        return self.store.places(self.path, range(frame, frame + 1))[0]

    def area(self) -> float:
        """Return the face's size squared, added up over its frames."""
        return sum(place.size**2 for place in self.store.places(self.path, self.frames))

    def identity(self) -> MeanEmbedding:
        samples = self.store.samples(self.path, self.frames)
        return mean_embedding(sample.identity for sample in samples).capped(ENOUGH)

    def best_views(self, count: int) -> list[tuple[float, int]]:
        """Return the quality and frame of the best view in each of `count` stretches."""
        views = self.store.view_qualities(self.path, self.frames)
        views = views or self.store.view_qualities(self.path, range(self.end))[-1:]
        stretches = np.array_split(np.arange(len(views)), min(count, len(views)))
        return [max(views[n] for n in stretch) for stretch in stretches]

    def strength(self, frames: range) -> tuple[np.ndarray, np.ndarray]:
        """Return a `Observation`'s sureness and presence, for each of these frames."""
        # A doubt of a few frames is a flash or a blur; a longer one fades the edit.
        confidence = grey_closing(self.store.confidence(self.path, frames), 7, mode="nearest")
        confidence = uniform_filter1d(ramp(confidence, 0.2, 0.7), FADE, mode="nearest")
        numbers, presence = np.arange(frames.start, frames.stop), np.ones(len(frames))
        if not self.opens_shot:
            presence *= ramp(numbers - self.first, -1, FADE)
        if not self.closes_shot:
            presence *= ramp(self.end - 1 - numbers, -1, FADE)
        return confidence, presence

    def observations(self, start: int = 0) -> Iterator[Observation]:
        """Yield the steadied face for each frame from `start`, the same wherever that is."""
        start = max(start, self.first)
        for low in range(start - (start - self.first) % WINDOW, self.end, WINDOW):
            around = self.part(range(low - MARGIN, low + WINDOW + MARGIN)).frames
            meshes = smoothed(*self.store.meshes(self.path, around))
            confidence, presence = self.strength(around)
            for frame in range(max(low, start), min(low + WINDOW, self.end)):
                at = frame - around.start
                yield Observation(meshes[at], float(confidence[at]), float(presence[at]))


def views_of(tracks: Sequence[Track], count: int = VIEWS) -> list[View]:
    """Return the clearest looks at one person, the best first, from several shots if there are."""
    each = max(count // len(tracks), min(3, count))
    found = [(*view, track) for track in tracks for view in track.best_views(each)]
    found.sort(key=lambda view: -view[0])
    best = [view for view in found[:count] if view[0] > 0.25 * found[0][0]]
    return [track.store.view(track.path, frame) for _, frame, track in best]


def joined_tracks(tracks: Sequence[Track]) -> list[Track]:
    """Join one person's tracks where one runs on into the next, so that the edit does not dip."""
    whole: list[Track] = []
    for track in sorted(tracks, key=lambda track: track.first):
        for n in range(max(len(whole) - 4, 0), len(whole)):
            last = whole[n]
            is_same_path = (last.store, last.path) == (track.store, track.path)
            if is_same_path and (last.piece + 1 == track.piece or last.end == track.first):
                whole[n] = replace(
                    last, end=track.end, closes_shot=track.closes_shot, piece=track.piece
                )
                break
            if (
                last.end == track.first
                and last.place_at(last.end - 1).distance(track.place_at(track.first)) < 0.5
            ):
                whole[n], track = replace(last, closes_shot=True), replace(track, opens_shot=True)
        else:
            whole.append(track)
    return whole
