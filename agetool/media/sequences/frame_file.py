"""The interface that the file formats of an image sequence share."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, Protocol

from agetool.imaging.picture import Picture, rgb_to_ycc

SUFFIXES = (".dpx", ".exr", ".png", ".tif", ".tiff")
REC709 = rgb_to_ycc(0.2126, 0.0722)


class UnreadableError(Exception):
    """A frame's file cannot be decoded. The message gives the cause and the remedy."""


DAMAGED = "it is damaged. Export it again"


@dataclass(frozen=True)
class FrameHeader:
    """What a frame's file states about the sequence. None means that it is not stated."""

    colorspace: str | None = None  # OpenColorIO's name
    rate: Fraction | None = None  # frames per second
    timecode: str | None = None
    notes: tuple[str, ...] = ()  # sentences for the summary


class FrameFile(Protocol):
    """One decoded file of a sequence, which can be saved again in the same format."""

    picture: Picture  # whose edits `save` writes

    @property
    def header(self) -> FrameHeader: ...

    def save(self, path: Path) -> None: ...


def frame_rate(value: Any) -> Fraction | None:
    """Read a header's number or (numerator, denominator) as frames per second.

    One that is nearer an NTSC rate than a whole rate becomes that rate. One that is missing or
    implausible gives None.
    """
    if isinstance(value, tuple):
        value = value[1] and value[0] / value[1]
    if not value or not 1 <= (value := float(value)) <= 1000:
        return None
    is_ntsc = abs(value * 1.001 - round(value)) < abs(value - round(value))
    return (
        Fraction(round(value) * 1000, 1001) if is_ntsc else Fraction(value).limit_denominator(100)
    )
