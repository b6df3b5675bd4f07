"""Grouping tracks into people, and finding one person among them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

from agetool.faces.recognise import Thresholds
from agetool.faces.similarity import MeanEmbedding, mean_embedding
from agetool.tracking.clustering import clustered, scores
from agetool.tracking.track import Track

RIVAL_MARGIN = 0.08  # of similarity; a second match that comes this close makes the first uncertain
# Unrelated children score higher than adults, so under this age a match needs this much more.
CHILD_AGE, CHILD_MARGIN = 14, 0.1


@dataclass(frozen=True)
class TrackGroup:
    """One person's tracks, each with its own mean embedding, and the mean of them all."""

    members: dict[Track, MeanEmbedding]
    identity: MeanEmbedding

    @property
    def tracks(self) -> list[Track]:
        return sorted(self.members, key=lambda track: track.first)

    def __add__(self, other: TrackGroup) -> TrackGroup:
        return TrackGroup(self.members | other.members, self.identity + other.identity)

    def excludes(self, other: TrackGroup) -> bool:
        return self.meets(other.tracks)

    def meets(self, tracks: Sequence[Track]) -> bool:
        """Say whether any of `tracks` shares a frame with this group, and so is someone else."""
        pairs = product(self.members, tracks)
        return any(own.store is other.store and own.overlaps(other.frames) for own, other in pairs)


def grouped(tracks: Sequence[Track], thresholds: Thresholds) -> list[TrackGroup]:
    """Cluster tracks into people, who are returned in the order of their first in `tracks`."""
    groups = [TrackGroup({track: (identity := track.identity())}, identity) for track in tracks]
    groups = clustered(groups, thresholds.same)
    order = {track: n for n, track in enumerate(tracks)}
    return sorted(groups, key=lambda group: min(order[track] for track in group.members))


def second_matches(groups: Sequence[TrackGroup], thresholds: Thresholds) -> dict[Track, int]:
    """Return the tracks that could well be someone else's, each with that group's index."""
    found, identities = {}, [group.identity for group in groups]
    for number, group in enumerate(groups):
        for track, identity in group.members.items():
            similarities = scores(identity, identities)
            similarities[number] = -1
            if similarities.max() >= (
                thresholds.same if len(group.members) > 1 else thresholds.doubt
            ):
                found[track] = int(similarities.argmax())
    return found


def matched(
    groups: Sequence[TrackGroup],
    references: Sequence[MeanEmbedding],
    thresholds: Thresholds,
    age_of: Callable[[TrackGroup], float],
) -> tuple[set[Track], dict[Track, str]]:
    """Return the tracks of the person in `references`, and the uncertain ones with a reason."""
    references = [*references, mean_embedding(references)]
    similarities = [float(scores(group.identity, references).max()) for group in groups]
    certain: set[Track] = set()
    uncertain: dict[Track, str] = {}
    ranked = sorted(zip(similarities, groups, strict=True), key=lambda pair: -pair[0])
    for score, group in (pair for pair in ranked if pair[0] >= thresholds.doubt):
        rivals = [other for s, other in ranked if other is not group and s > score - RIVAL_MARGIN]
        needed = thresholds.match + (
            CHILD_MARGIN if score >= thresholds.match and age_of(group) < CHILD_AGE else 0
        )
        for track, identity in group.members.items():
            if score < needed or scores(identity, references).max() < thresholds.apart:
                uncertain[track] = "somewhat like the reference"
            elif any(rival.meets(group.tracks) for rival in rivals):
                uncertain[track] = "like the reference, as is someone seen beside them"
            elif _could_be_another(identity, group, groups, similarities, thresholds):
                uncertain[track] = "like the reference, and as like someone else"
            else:
                certain.add(track)
    return certain, uncertain


def _could_be_another(
    identity: MeanEmbedding,
    group: TrackGroup,
    groups: Sequence[TrackGroup],
    similarities: Sequence[float],
    thresholds: Thresholds,
) -> bool:
    """Say whether a track is about as like a non-matching person as like its own group."""
    rest = [other for other in group.members.values() if other is not identity]
    non_matches = [
        g.identity
        for g, score in zip(groups, similarities, strict=True)
        if score < thresholds.apart
    ]
    if not rest or not non_matches:
        return False
    return (
        scores(identity, non_matches).max()
        > scores(identity, [mean_embedding(rest)])[0] - RIVAL_MARGIN
    )
