"""The summaries that jobs return, which `--json` prints and an archive's manifest stores."""

import json
import tempfile
import weakref
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args

MAX_DAMAGED_RANGES = 30  # ranges of damaged frames that a listing names
REMARKS = ("date", "paint", "unsure", "weak")  # kinds of range that a listing words alike
USERS_NOTE = "Its result is out of date, but was kept since you changed it. Delete it to redo it."
Outcome = Literal[
    "edited", "no face", "no match", "too small", "left alone", "unsupported", "failed", "to do"
]


@dataclass(frozen=True)
class Person:
    """One person's face through one track. Frames count from 0, and ages are in years."""

    first_frame: int
    last_frame: int
    source_age: float
    target_age: float
    edited: bool
    floored: bool  # whether the floor of 18 years held the edit back
    name: str  # the same for each of one person's faces
    track: str
    note: str = ""  # why a chosen face was left alone, or changed less than was asked
    face: str = ""  # its id in a cast sheet, which in a film's is its track
    x: float = 0  # its centre and size in its middle frame, in pixels
    y: float = 0
    size: float = 0


@dataclass(frozen=True)
class Range:
    """Frames that an editor should check, and why. Frames count from 0."""

    kind: str  # damaged, date, doubtful, faded, hair, jump, paint, profile, skipped, unsure or weak
    name: str
    first_frame: int
    last_frame: int
    start: str  # timecodes; the end is the frame after the last, as an out point is
    end: str
    reason: str
    face: str = ""  # as for a `Person`


@dataclass(frozen=True)
class FileSummary:
    """The outcome of one input at one target age. docs/python.md describes the fields."""

    input: Path
    output: Path | None  # None where it failed, or was skipped
    people: list[Person] = field(default_factory=list)
    frames: int = 0
    frames_edited: int = 0
    notes: list[str] = field(default_factory=list)
    error: str | None = None
    ranges: list[Range] = field(default_factory=list)
    outcome: Outcome = "failed"
    done_before: bool = False  # by an earlier run, whose result was kept
    is_users: bool = False  # kept though out of date, since the user has changed it
    asked: str = ""  # in a dry run: the ages that it would be given

    @classmethod
    def failure(cls, source: Path, error: str, is_unsupported: bool = False) -> FileSummary:
        return cls(source, None, error=error, outcome="unsupported" if is_unsupported else "failed")

    @classmethod
    def parsed(cls, text: str | bytes) -> FileSummary:
        """Read its JSON. Raises ValueError, TypeError or LookupError for anything else."""
        fields = json.loads(text)
        fields["input"] = Path(fields["input"])
        fields["output"] = fields["output"] and Path(fields["output"])
        fields["people"] = [Person(**person) for person in fields["people"]]
        fields["ranges"] = [Range(**each) for each in fields["ranges"]]
        fields["notes"] = [str(note) for note in fields["notes"]]
        if fields["outcome"] not in get_args(Outcome):
            raise ValueError("no such outcome")
        return cls(**fields)

    @property
    def doubts(self) -> list[Range]:
        return [each for each in self.ranges if each.kind == "doubtful"]

    @property
    def age_changes(self) -> list[str]:
        """Return each edited person's ages, such as "person-1: 31 to 70"."""
        changes = (
            f"{p.name}: {p.source_age:.0f} to {p.target_age:.0f}" for p in self.people if p.edited
        )
        return list(dict.fromkeys(changes))

    @property
    def held_back(self) -> list[str]:
        """Return a sentence for each person whose edit the floor of 18 held back."""
        notes = (
            f"{p.name}: {p.note or 'held back by the floor of 18'}."
            for p in self.people
            if p.floored
        )
        return list(dict.fromkeys(notes))

    @property
    def remarks(self) -> list[str]:
        """Return all that a listing should say of the file, as sentences."""
        damage = [
            f"{each.first_frame}" + f"-{each.last_frame}" * (each.last_frame > each.first_frame)
            for each in self.ranges
            if each.kind == "damaged"
        ]
        more = " and more" * (len(damage) > MAX_DAMAGED_RANGES)
        damaged = f"Damaged frames, counted from 0: {', '.join(damage[:MAX_DAMAGED_RANGES])}{more}."
        return [
            *filter(None, [self.error]),
            *self.notes,
            *[USERS_NOTE] * self.is_users,
            *self.held_back,
            *dict.fromkeys(f"{r.name}: hair {r.reason}." for r in self.ranges if r.kind == "hair"),
            *dict.fromkeys(f"{r.name}: {r.reason}." for r in self.ranges if r.kind in REMARKS),
            *[damaged] * bool(damage),
        ]


class FileSummaries(Sequence[FileSummary]):
    """A read-only list of summaries in a temporary file, so that a large archive fits in memory."""

    def __init__(self, summaries: Iterable[tuple[str, bool]]) -> None:
        """Each item is a summary's JSON, and whether an earlier run made it."""
        self._file, self._starts = tempfile.TemporaryFile(), array("q")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for text, done_before in summaries:
            self._starts.append(self._file.tell())
            self._file.write(f"{done_before:d}{text}\n".encode())

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, number: Any) -> Any:
        if isinstance(number, slice):
            return [self[n] for n in range(len(self))[number]]
        self._file.seek(self._starts[number])
        done_before = self._file.read(1) == b"1"
        return replace(FileSummary.parsed(self._file.readline()), done_before=done_before)


@dataclass(frozen=True)
class Summary:
    """What `age` returns: each file's outcome, and the device and detector that were used."""

    files: Sequence[FileSummary]
    device: str
    detector: str
    notes: list[str] = field(default_factory=list)  # of the whole run


@dataclass(frozen=True)
class ScannedPerson:
    """One person whom a scan found."""

    name: str
    estimated_age: float
    screen_time: float  # seconds
    shots: list[int]
    tracks: list[str]
    doubts: dict[str, str]  # why a track may be someone else's, by its name


@dataclass(frozen=True)
class Scan:
    """What `scan` returns: the files that it wrote, the number of shots and the people."""

    sheet: Path
    contact_sheets: list[Path]
    analysis: Path
    shots: int
    people: list[ScannedPerson]
    notes: list[str]
    files: int = 1
