"""Grouping tracks into people, and finding one person among them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from agetool.faces.likeness import Marks, Pool, likeness, pooled
from agetool.faces.recognise import Bars
from agetool.faces.track import Track

RIVAL = 0.08  # of likeness; a second match that comes this close leaves a face in doubt
CHILD, CHILDLIKE = 14, 0.1  # years, and how much more alike strangers are below that
UNCLEAR = 0.15  # how much more likeness a face needs when nothing of it is clear


@dataclass(frozen=True)
class Group:
    """One person's tracks, each with who it seems to be."""

    members: dict[Track, Pool]
    pool: Pool

    @property
    def tracks(self) -> list[Track]:
        return sorted(self.members, key=lambda track: track.first)

    def __add__(self, other: Group) -> Group:
        return Group(self.members | other.members, self.pool + other.pool)

    def meets(self, tracks: Sequence[Track]) -> bool:
        """Two faces in one frame are two people."""
        return any(own.overlaps(track.frames) for track in tracks for own in self.members)


def scores(face: Pool, others: Sequence[Pool]) -> np.ndarray:
    """Return the likeness to each of `others`. Unclear faces all look alike, and count for less."""
    if not others:
        return np.zeros(0)
    clarity = np.minimum([other.clarity for other in others], face.clarity)
    marks = Marks.of_table(np.vstack([other.marks.table for other in others]))
    return likeness(face.marks, marks)[0] - UNCLEAR * (1 - clarity)


def grouped(tracks: Sequence[Track], bars: Bars) -> list[Group]:
    """Return the people in the order in which they appear, as `tracks` are."""
    groups = [Group({track: (pool := track.pool())}, pool) for track in tracks]
    # The surest links come first, so that a weak one is judged against whole people.
    for bar in (bars.same + 0.2, bars.same + 0.1, bars.same, bars.same):
        waiting, groups = sorted(groups, key=lambda group: -group.pool.weight), []
        for group in waiting:
            alike = scores(group.pool, [other.pool for other in groups])
            close = (n for n in np.argsort(-alike)[: (alike >= bar).sum()])
            if (
                home := next((n for n in close if not groups[n].meets(group.tracks)), None)
            ) is None:
                groups.append(group)
            else:
                groups[home] += group
    order = {track: n for n, track in enumerate(tracks)}
    return sorted(groups, key=lambda group: min(order[track] for track in group.members))


def second_matches(groups: Sequence[Group], bars: Bars) -> dict[Track, int]:
    """Return the tracks that could well be someone else's, each with that person's number."""
    found, pools = {}, [group.pool for group in groups]
    for number, group in enumerate(groups):
        for track, pool in group.members.items():
            alike = scores(pool, pools)
            alike[number] = -1
            if alike.max() >= (bars.same if len(group.members) > 1 else bars.doubt):
                found[track] = int(alike.argmax())
    return found


def matched(
    groups: Sequence[Group],
    references: Sequence[Pool],
    bars: Bars,
    age_of: Callable[[Group], float],
) -> tuple[set[Track], dict[Track, str]]:
    """Return the tracks of the person in `references`, and those in doubt with the reason."""
    references = [*references, pooled(references)]
    alike = [float(scores(group.pool, references).max()) for group in groups]
    sure: set[Track] = set()
    doubts: dict[Track, str] = {}
    ranked = sorted(zip(alike, groups, strict=True), key=lambda pair: -pair[0])
    for score, group in (pair for pair in ranked if pair[0] >= bars.doubt):
        rivals = [other for s, other in ranked if other is not group and s > score - RIVAL]
        needed = bars.match + (CHILDLIKE if score >= bars.match and age_of(group) < CHILD else 0)
        for track, pool in group.members.items():
            if score < needed or scores(pool, references).max() < bars.apart:
                doubts[track] = "somewhat like the reference"
            elif any(rival.meets(group.tracks) for rival in rivals):
                doubts[track] = "like the reference, as is someone seen beside them"
            elif _could_be_another(pool, group, groups, alike, bars):
                doubts[track] = "like the reference, and as like someone else"
            else:
                sure.add(track)
    return sure, doubts


def _could_be_another(
    pool: Pool, group: Group, groups: Sequence[Group], alike: Sequence[float], bars: Bars
) -> bool:
    rest = [other for other in group.members.values() if other is not pool]
    strangers = [g.pool for g, score in zip(groups, alike, strict=True) if score < bars.apart]
    if not rest or not strangers:
        return False
    return scores(pool, strangers).max() > scores(pool, [pooled(rest)])[0] - RIVAL
