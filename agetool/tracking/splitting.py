"""Splitting a track where its face becomes someone else's: a dissolve, a jump cut, a crossing."""

from collections import deque
from dataclasses import replace

import cv2

from agetool.faces.recognise import Thresholds
from agetool.faces.similarity import MeanEmbedding, mean_embedding
from agetool.tracking.store import IdentitySample
from agetool.tracking.track import Track
from agetool.tracking.tracklet import SAMPLE_EVERY

MIN_CLARITY = 0.35  # from which a sample counts
PROOF_CLARITY = 0.7  # a less clear piece, such as a head thrown back, cannot break an unbroken face
MIN_OUTLIER_FRAMES = 4  # frames that must disagree, in two samples or more
SUDDEN_FRAMES = 4  # within which no one face changes beyond recognition
MEAN_LAG = 24  # frames that are kept out of the mean embedding, or it would drift in a dissolve
MIXED_MARGIN = 0.2  # of similarity; a sample that is no nearer to one face than this mixes both
NEW_SCENE_DISTANCE = 0.4  # Bhattacharyya distance between head crops' colours in different scenes


def split_by_identity(track: Track, thresholds: Thresholds) -> list[Track]:
    """Return a piece of `track` for each person in turn. Frames that mix two belong to none."""
    pieces: list[Track] = []
    for piece in _split(track, thresholds):
        # A few frames can mislead, in a fast turn of the head, so compare the whole pieces.
        if pieces and _is_one_person(last := pieces[-1], piece, thresholds):
            pieces[-1] = replace(last, end=piece.end, closes_shot=piece.closes_shot)
        else:
            pieces.append(replace(piece, piece=len(pieces)))
    return pieces


def _is_one_person(first: Track, second: Track, thresholds: Thresholds) -> bool:
    is_new_scene = _is_new_scene(second, first.end - 1, second.first)
    one, other = first.identity(), second.identity()
    between = first.store.confidence(first.tracklet_id, range(first.end, second.first))
    is_unbroken = len(between) <= SAMPLE_EVERY and between.all() and not is_new_scene
    if is_unbroken and min(one.clarity, other.clarity) < PROOF_CLARITY:
        return True
    needed = thresholds.same if is_new_scene else (thresholds.apart + thresholds.doubt) / 2
    return one.embeddings.similarity_to(other.embeddings) >= needed


def _split(track: Track, thresholds: Thresholds) -> list[Track]:
    """Split wherever a run of samples disagrees with the mean of the earlier ones."""
    pieces: list[Track] = []
    mean: MeanEmbedding | None = None
    recent: deque[IdentitySample] = deque()
    outliers: list[IdentitySample] = []
    for sample in track.store.samples(track.tracklet_id, track.frames):
        if sample.clarity < MIN_CLARITY:
            continue
        if not mean:
            mean, recent = sample.identity, deque([sample])
            continue
        if not outliers:
            # One face changes little from frame to frame, so a jump needs less proof.
            last = recent[-1].embeddings
            earlier = next(
                (s.embeddings for s in recent if s.frame >= recent[-1].frame - SUDDEN_FRAMES + 1),
                last,
            )
            is_sudden = (
                last.similarity_to(sample.embeddings) < thresholds.same
                or earlier.similarity_to(sample.embeddings) < thresholds.apart
            )
        if mean.embeddings.similarity_to(sample.embeddings) < (
            thresholds.doubt if is_sudden else thresholds.apart
        ):
            outliers.append(sample)
            if (
                len(outliers) < 2
                or sum(outlier.frames for outlier in outliers) < MIN_OUTLIER_FRAMES
            ):
                continue
            # A turn of the head can look like a slow change of person, but keeps its surroundings.
            if is_sudden or _is_new_scene(track, recent[0].frame, sample.frame):
                new = mean_embedding(outlier.identity for outlier in outliers)
                while len(recent) > 1 and _is_mixed(recent[-1], mean, new):
                    recent.pop()
                end, first = recent[-1].frame + recent[-1].frames, outliers[0].frame
                pieces.append(replace(track, end=end, closes_shot=end == first))
                track = replace(track, first=first, opens_shot=end == first)
                mean, recent, outliers = new, deque(outliers), []
                continue
        outliers.clear()
        recent.append(sample)
        while len(recent) > 1 and recent[1].frame <= sample.frame - MEAN_LAG:
            mean += recent.popleft().identity
    return [*pieces, track]


def _is_mixed(sample: IdentitySample, old: MeanEmbedding, new: MeanEmbedding) -> bool:
    return (
        old.embeddings.similarity_to(sample.embeddings)
        - new.embeddings.similarity_to(sample.embeddings)
        < MIXED_MARGIN
    )


def _is_new_scene(track: Track, before: int, after: int) -> bool:
    """Compare the colours of the last view up to frame `before` and the first from `after`."""
    store = track.store
    frames = [frame for _, frame in store.view_qualities(track.tracklet_id, range(track.end))]
    ends = (
        max(f for f in frames if f <= before),
        min((f for f in frames if f >= after), default=frames[-1]),
    )
    heads = (store.view(track.tracklet_id, frame).head for frame in ends)
    first, second = (cv2.calcHist([head], [0, 1, 2], None, [8] * 3, [0, 256] * 3) for head in heads)
    return cv2.compareHist(first, second, cv2.HISTCMP_BHATTACHARYYA) > NEW_SCENE_DISTANCE
