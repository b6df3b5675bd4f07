"""The finished analysis: its shots and its named tracks."""

import hashlib
import sqlite3
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from string import ascii_lowercase

from agetool.errors import AgetoolError
from agetool.media.timeline import FrameClock, Timeline
from agetool.tracking.store import ANALYSIS_VERSION, TrackStore
from agetool.tracking.track import Track


class Analysis:
    """The shots, timeline and named tracks of a piece of footage, read from a finished store."""

    def __init__(self, store: TrackStore) -> None:
        self.store, self.cuts = store, store.cuts()  # the first frame of each shot
        self.has_tiny_faces = bool(store.fact("has_specks"))  # faces that are too small to edit
        self.digest: str = store.fact("digest")  # of the footage
        rate, time_base, *rest = store.fact("clock")
        self.timeline = Timeline(
            FrameClock(Fraction(rate), Fraction(time_base), *rest), store.stamps()
        )
        self.tracks = [Track(store, *arguments) for arguments in store.fact("tracks")]

    @staticmethod
    def is_finished(store: TrackStore) -> bool:
        return store.fact("tracks") is not None

    @classmethod
    def finish(
        cls, store: TrackStore, tracks: Sequence[Track], digest: str, clock: FrameClock
    ) -> None:
        """Name the tracks and write them to `store`, in place of the tracker's checkpoint.

        A name is the shot's number and a letter, in order of entry and then from the left.
        """
        cuts, counts, named = store.cuts(), Counter[int](), []
        for track in sorted(tracks, key=lambda track: (track.first, track.place_at(track.first).x)):
            shot = bisect_right(cuts, track.first)
            counts[shot] += 1
            named.append(replace(track, name=f"{shot}{_letters(counts[shot])}"))
        store.set_fact("digest", digest)
        store.set_fact(
            "clock", [str(clock.rate), str(clock.time_base), clock.timecode, clock.is_numbered]
        )
        store.set_fact("tracks", [list(vars(track).values())[1:] for track in named])
        store.set_fact("tracker", None)
        store.commit()

    @classmethod
    def load(cls, path: Path) -> Analysis:
        try:
            store = TrackStore(path, read_only=True)
            if store.version > ANALYSIS_VERSION:
                raise AgetoolError(f"{path} is from a newer agetool. Upgrade to use it.")
            return cls(store)
        except (sqlite3.Error, TypeError, ValueError, IndexError) as error:
            raise AgetoolError(
                f"{path} is missing or is not a whole analysis. Keep it beside its cast sheet, "
                "or run `agetool scan` again."
            ) from error

    @property
    def fingerprint(self) -> str:
        """Ties a cast sheet to its footage, and to the tracks that its names mean."""
        tracks = [(track.name, track.first, track.end) for track in self.tracks]
        return f"{self.digest[:16]}-{hashlib.sha256(repr(tracks).encode()).hexdigest()[:8]}"

    def shot_of(self, frame: int) -> int:
        """Shots count from 1."""
        return bisect_right(self.cuts, frame)


def _letters(number: int) -> str:
    """Count a, b, ... z, aa, ab."""
    before, last = divmod(number - 1, len(ascii_lowercase))
    return (_letters(before) if before else "") + ascii_lowercase[last]
