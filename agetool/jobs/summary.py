"""What a job did."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Person:
    """One face through one shot. Frames count from 0."""

    first_frame: int
    last_frame: int
    source_age: float
    target_age: float
    edited: bool
    floored: bool  # whether the floor of 18 years held the edit back
    name: str  # the same for each of one person's faces
    track: str


@dataclass(frozen=True)
class Range:
    """Frames that an editor should know of."""

    kind: str  # skipped, faded, doubtful or damaged
    name: str
    first_frame: int
    last_frame: int
    start: str  # timecodes; the end is the frame after the last, as an out point is
    end: str
    reason: str


@dataclass(frozen=True)
class FileSummary:
    input: Path
    output: Path | None  # None where it failed
    people: list[Person] = field(default_factory=list)
    frames: int = 0
    frames_edited: int = 0
    notes: list[str] = field(default_factory=list)
    error: str | None = None
    ranges: list[Range] = field(default_factory=list)


@dataclass(frozen=True)
class Summary:
    files: list[FileSummary]
    device: str
    detector: str


@dataclass(frozen=True)
class Member:
    """One person of a scan."""

    name: str
    estimated_age: float
    screen_time: float  # seconds
    shots: list[int]
    tracks: list[str]
    doubts: dict[str, str]  # by track


@dataclass(frozen=True)
class Scan:
    sheet: Path
    contact_sheets: list[Path]
    analysis: Path
    shots: int
    people: list[Member]
    notes: list[str]
