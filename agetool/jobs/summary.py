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


@dataclass(frozen=True)
class FileSummary:
    input: Path
    output: Path | None  # None where it failed
    people: list[Person] = field(default_factory=list)
    frames: int = 0
    frames_edited: int = 0
    notes: list[str] = field(default_factory=list)
    error: str | None = None


@dataclass(frozen=True)
class Summary:
    files: list[FileSummary]
    device: str
    detector: str
