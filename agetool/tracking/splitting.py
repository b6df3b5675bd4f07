"""Cutting a track wherever its face becomes someone else's: a dissolve, a jump cut, a crossing."""

from collections import deque
from dataclasses import replace

import cv2

from agetool.faces.recognise import Thresholds
from agetool.faces.similarity import MeanEmbedding, mean_embedding
from agetool.tracking.store import IdentitySample
from agetool.tracking.track import Track

CLEAR = 0.35  # the clarity from which a sample counts
RUN = 4  # frames that must disagree, in two samples or more
QUICK = 4  # frames within which no one face changes beyond recognition
LAG = 24  # frames that are kept out of the pool, or it would drift through a dissolve
MARGIN = 0.2  # of likeness; a sample that is no nearer to one face than this is a mix of both
NEW_SCENE = 0.4  # the Bhattacharyya distance between the colours around a head


def split_by_identity(track: Track, thresholds: Thresholds) -> list[Track]:
    """Frames that could be either person's belong to no piece."""
    pieces: list[Track] = []
    for piece in _cut(track, thresholds):
        # A few frames can mislead, in a whip of the head. The whole of each side settles it.
        if pieces and _is_one_person(last := pieces[-1], piece, thresholds):
            pieces[-1] = replace(last, end=piece.end, closes_shot=piece.closes_shot)
        else:
            pieces.append(replace(piece, piece=len(pieces)))
    return pieces


def _is_one_person(first: Track, second: Track, thresholds: Thresholds) -> bool:
    is_new_scene = _is_new_scene(second, first.end - 1, second.first)
    needed = thresholds.same if is_new_scene else (thresholds.apart + thresholds.doubt) / 2
    return first.identity().embeddings.similarity_to(second.identity().embeddings) >= needed


def _cut(track: Track, thresholds: Thresholds) -> list[Track]:
    pieces: list[Track] = []
    known: MeanEmbedding | None = None
    recent: deque[IdentitySample] = deque()
    strangers: list[IdentitySample] = []
    for sample in track.store.samples(track.path, track.frames):
        if sample.clarity < CLEAR:
            continue
        if not known:
            known, recent = sample.identity, deque([sample])
            continue
        if not strangers:
            # One face changes little from frame to frame, so a jump needs less proof.
            last = recent[-1].embeddings
            earlier = next(
                (s.embeddings for s in recent if s.frame >= recent[-1].frame - QUICK + 1), last
            )
            is_sudden = (
                last.similarity_to(sample.embeddings) < thresholds.same
                or earlier.similarity_to(sample.embeddings) < thresholds.apart
            )
        if known.embeddings.similarity_to(sample.embeddings) < (
            thresholds.doubt if is_sudden else thresholds.apart
        ):
            strangers.append(sample)
            if len(strangers) < 2 or sum(stranger.frames for stranger in strangers) < RUN:
                continue
            # A turn of the head can look like a slow change of person, but keeps its surroundings.
            if is_sudden or _is_new_scene(track, recent[0].frame, sample.frame):
                new = mean_embedding(stranger.identity for stranger in strangers)
                while len(recent) > 1 and _is_mixed(recent[-1], known, new):
                    recent.pop()
                end, first = recent[-1].frame + recent[-1].frames, strangers[0].frame
                pieces.append(replace(track, end=end, closes_shot=end == first))
                track = replace(track, first=first, opens_shot=end == first)
                known, recent, strangers = new, deque(strangers), []
                continue
        strangers.clear()
        recent.append(sample)
        while len(recent) > 1 and recent[1].frame <= sample.frame - LAG:
            known += recent.popleft().identity
    return [*pieces, track]


def _is_mixed(sample: IdentitySample, old: MeanEmbedding, new: MeanEmbedding) -> bool:
    return (
        old.embeddings.similarity_to(sample.embeddings)
        - new.embeddings.similarity_to(sample.embeddings)
        < MARGIN
    )


def _is_new_scene(track: Track, before: int, after: int) -> bool:
    """Compare the last view by one frame with the first from the other."""
    store, frames = (
        track.store,
        [frame for _, frame in track.store.view_qualities(track.path, range(track.end))],
    )
    ends = (
        max(f for f in frames if f <= before),
        min((f for f in frames if f >= after), default=frames[-1]),
    )
    heads = (store.view(track.path, frame).head for frame in ends)
    first, second = (cv2.calcHist([head], [0, 1, 2], None, [8] * 3, [0, 256] * 3) for head in heads)
    return cv2.compareHist(first, second, cv2.HISTCMP_BHATTACHARYYA) > NEW_SCENE
