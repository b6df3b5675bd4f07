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
from agetool.faces.record import ANALYSIS_VERSION, Record
from agetool.faces.track import Track
from agetool.times import Clock, Timeline


class Analysis:
    def __init__(self, record: Record) -> None:
        self.record, self.cuts = record, record.cuts()
        self.has_specks = bool(record.fact("has_specks"))  # faces that are too small to edit
        self.digest: str = record.fact("digest")
        rate, time_base, *rest = record.fact("clock")
        self.timeline = Timeline(Clock(Fraction(rate), Fraction(time_base), *rest), record.stamps())
        self.tracks = [Track(record, *arguments) for arguments in record.fact("tracks")]

    @staticmethod
    def is_finished(record: Record) -> bool:
        return record.fact("tracks") is not None

    @classmethod
    def finish(cls, record: Record, tracks: Sequence[Track], digest: str, clock: Clock) -> None:
        """Name each track by its shot and a letter, in order of entry and then from the left."""
        cuts, counts, named = record.cuts(), Counter[int](), []
        for track in sorted(tracks, key=lambda track: (track.first, track.place_at(track.first).x)):
            shot = bisect_right(cuts, track.first)
            counts[shot] += 1
            named.append(replace(track, name=f"{shot}{_letters(counts[shot])}"))
        record.set_fact("digest", digest)
        record.set_fact(
            "clock", [str(clock.rate), str(clock.time_base), clock.timecode, clock.is_numbered]
        )
        record.set_fact("tracks", [list(vars(track).values())[1:] for track in named])
        record.set_fact("tracker", None)
        record.commit()

    @classmethod
    def load(cls, path: Path) -> Analysis:
        try:
            record = Record(path, read_only=True)
            if record.version > ANALYSIS_VERSION:
                raise AgetoolError(f"{path} is from a newer agetool. Upgrade to use it.")
            return cls(record)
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

    def shot_end(self, frame: int) -> int:
        return [*self.cuts, len(self.timeline)][self.shot_of(frame)]


def _letters(number: int) -> str:
    """Count a, b, ... z, aa, ab."""
    before, last = divmod(number - 1, len(ascii_lowercase))
    return (_letters(before) if before else "") + ascii_lowercase[last]
