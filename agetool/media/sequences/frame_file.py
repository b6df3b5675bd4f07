"""What the formats of a sequence's frames have in common."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, Protocol

from agetool.imaging.picture import Picture, rgb_to_ycc

SUFFIXES = (".dpx", ".exr", ".png", ".tif", ".tiff")
REC709 = rgb_to_ycc(0.2126, 0.0722)


class UnreadableError(Exception):
    """A file's pixels cannot be had. The message gives the cause and the remedy."""


DAMAGED = "it is damaged. Export it again"


@dataclass(frozen=True)
class FrameHeader:
    colorspace: str | None = None
    rate: Fraction | None = None
    timecode: str | None = None
    notes: tuple[str, ...] = ()


class FrameFile(Protocol):
    picture: Picture  # whose edits `save` writes

    @property
    def header(self) -> FrameHeader: ...

    def save(self, path: Path) -> None: ...


def frame_rate(value: Any) -> Fraction | None:
    """Take a number or a ratio. One that is near an NTSC rate is that rate."""
    if isinstance(value, tuple):
        value = value[1] and value[0] / value[1]
    if not value or not 1 <= (value := float(value)) <= 1000:
        return None
    is_ntsc = abs(value * 1.001 - round(value)) < abs(value - round(value))
    return (
        Fraction(round(value) * 1000, 1001) if is_ntsc else Fraction(value).limit_denominator(100)
    )
