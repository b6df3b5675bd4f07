"""Grouping tracks into people, and finding one person among them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from agetool.faces.recognise import Thresholds
from agetool.faces.similarity import Embeddings, MeanEmbedding, mean_embedding, similarity
from agetool.tracking.track import Track

RIVAL = 0.08  # of likeness; a second match that comes this close leaves a face in doubt
CHILD, CHILDLIKE = 14, 0.1  # years, and how much more alike strangers are below that
UNCLEAR = 0.15  # how much more likeness a face needs when nothing of it is clear


@dataclass(frozen=True)
class TrackGroup:
    """One person's tracks, each with who it seems to be."""

    members: dict[Track, MeanEmbedding]
    identity: MeanEmbedding

    @property
    def tracks(self) -> list[Track]:
        return sorted(self.members, key=lambda track: track.first)

    def __add__(self, other: TrackGroup) -> TrackGroup:
        return TrackGroup(self.members | other.members, self.identity + other.identity)

    def meets(self, tracks: Sequence[Track]) -> bool:
        """Two faces in one frame are two people."""
        return any(own.overlaps(track.frames) for track in tracks for own in self.members)


def scores(face: MeanEmbedding, others: Sequence[MeanEmbedding]) -> np.ndarray:
    """Return the likeness to each of `others`. Unclear faces all look alike, and count for less."""
    if not others:
        return np.zeros(0)
    clarity = np.minimum([other.clarity for other in others], face.clarity)
    embeddings = Embeddings.of_table(np.vstack([other.embeddings.table for other in others]))
    return similarity(face.embeddings, embeddings)[0] - UNCLEAR * (1 - clarity)


def grouped(tracks: Sequence[Track], thresholds: Thresholds) -> list[TrackGroup]:
    """Return the people in the order in which they appear, as `tracks` are."""
    groups = [TrackGroup({track: (identity := track.identity())}, identity) for track in tracks]
    # The surest links come first, so that a weak one is judged against whole people.
    for threshold in (
        thresholds.same + 0.2,
        thresholds.same + 0.1,
        thresholds.same,
        thresholds.same,
    ):
        waiting, groups = sorted(groups, key=lambda group: -group.identity.weight), []
        for group in waiting:
            alike = scores(group.identity, [other.identity for other in groups])
            close = (n for n in np.argsort(-alike)[: (alike >= threshold).sum()])
            if (
                home := next((n for n in close if not groups[n].meets(group.tracks)), None)
            ) is None:
                groups.append(group)
            else:
                groups[home] += group
    order = {track: n for n, track in enumerate(tracks)}
    return sorted(groups, key=lambda group: min(order[track] for track in group.members))


def second_matches(groups: Sequence[TrackGroup], thresholds: Thresholds) -> dict[Track, int]:
    """Return the tracks that could well be someone else's, each with that person's number."""
    found, identities = {}, [group.identity for group in groups]
    for number, group in enumerate(groups):
        for track, identity in group.members.items():
            alike = scores(identity, identities)
            alike[number] = -1
            if alike.max() >= (thresholds.same if len(group.members) > 1 else thresholds.doubt):
                found[track] = int(alike.argmax())
    return found


def matched(
    groups: Sequence[TrackGroup],
    references: Sequence[MeanEmbedding],
    thresholds: Thresholds,
    age_of: Callable[[TrackGroup], float],
) -> tuple[set[Track], dict[Track, str]]:
    """Return the tracks of the person in `references`, and those in doubt with the reason."""
    references = [*references, mean_embedding(references)]
    alike = [float(scores(group.identity, references).max()) for group in groups]
    sure: set[Track] = set()
    doubts: dict[Track, str] = {}
    ranked = sorted(zip(alike, groups, strict=True), key=lambda pair: -pair[0])
    for score, group in (pair for pair in ranked if pair[0] >= thresholds.doubt):
        rivals = [other for s, other in ranked if other is not group and s > score - RIVAL]
        needed = thresholds.match + (
            CHILDLIKE if score >= thresholds.match and age_of(group) < CHILD else 0
        )
        for track, identity in group.members.items():
            if score < needed or scores(identity, references).max() < thresholds.apart:
                doubts[track] = "somewhat like the reference"
            elif any(rival.meets(group.tracks) for rival in rivals):
                doubts[track] = "like the reference, as is someone seen beside them"
            elif _could_be_another(identity, group, groups, alike, thresholds):
                doubts[track] = "like the reference, and as like someone else"
            else:
                sure.add(track)
    return sure, doubts


def _could_be_another(
    identity: MeanEmbedding,
    group: TrackGroup,
    groups: Sequence[TrackGroup],
    alike: Sequence[float],
    thresholds: Thresholds,
) -> bool:
    rest = [other for other in group.members.values() if other is not identity]
    strangers = [
        g.identity for g, score in zip(groups, alike, strict=True) if score < thresholds.apart
    ]
    if not rest or not strangers:
        return False
    return scores(identity, strangers).max() > scores(identity, [mean_embedding(rest)])[0] - RIVAL
