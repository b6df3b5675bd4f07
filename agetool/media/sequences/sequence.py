"""Numbered sequences of stills, named by a pattern such as plate.%04d.exr or plate.####.exr."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np

from agetool.errors import AgetoolError
from agetool.imaging.picture import Picture
from agetool.media.colour import grade_for, is_known_space
from agetool.media.photos.photo import Photo
from agetool.media.sequences.dpx import Dpx
from agetool.media.sequences.exr import Exr
from agetool.media.sequences.frame_file import SUFFIXES, FrameFile, UnreadableError
from agetool.media.sequences.png_tiff import PngOrTiff
from agetool.media.timeline import FrameClock

DEFAULT_RATE = Fraction(24)  # frames per second, where the files state none
MAX_GAPS_LISTED = 10


@dataclass(frozen=True)
class SequencePattern:
    """A sequence's file name, split into the text before and after the frame number."""

    path: Path
    before: str
    digits: int  # the width to which numbers are padded with zeros
    after: str

    @classmethod
    def of(cls, path: Path) -> SequencePattern | None:
        """Return None if `path` is not a pattern, or if a file has this very name."""
        parts = re.fullmatch(r"(.*?)(#+|%0?(\d?)d)([^#%]*)", path.name)
        if not parts or path.suffix.lower() not in SUFFIXES or os.path.lexists(path):
            return None
        digits = parts[2].count("#") or int(parts[3] or 1)
        return cls(path, parts[1], digits, parts[4])

    def file(self, number: int) -> Path:
        return self.path.with_name(f"{self.before}{number:0{self.digits}}{self.after}")

    def files(self) -> dict[int, Path]:
        """Return the files that exist, by number."""
        form = re.compile(rf"{re.escape(self.before)}([0-9]{{1,9}}){re.escape(self.after)}")
        paths = self.path.parent.iterdir() if self.path.parent.is_dir() else ()
        found = {int(parts[1]) for path in paths if (parts := form.fullmatch(path.name))}
        return {n: self.file(n) for n in sorted(found) if os.path.lexists(self.file(n))}


def _open_frame_file(path: Path) -> FrameFile:
    readers: dict[str, Callable[[Path], FrameFile]] = {".dpx": Dpx, ".exr": Exr}
    return readers.get(path.suffix.lower(), PngOrTiff)(path)


def read_frame(path: Path) -> Picture:
    """Return the picture of one EXR or DPX file or of any photo, in the colour space it states."""
    if not path.is_file():
        raise AgetoolError(f"{path} is missing. Check the path.")
    if path.suffix.lower() not in (".dpx", ".exr"):
        return Photo(path).frame_at(0)
    try:
        file = _open_frame_file(path)
    except UnreadableError as error:
        raise AgetoolError(f"Cannot read {path}: {error}.") from error
    return replace(file.picture, grade=grade_for(None, file.header.colorspace))


class SequenceFrame:
    """A `Frame` of an image sequence. Its file is read only if its pixels are asked for.

    Its timestamp is its file's number. A file that cannot be read gives a black picture.
    """

    def __init__(self, sequence: ImageSequence, number: int, path: Path) -> None:
        self._sequence, self.path = sequence, path
        self.stamp, self.duration, self.is_edited = number, 1, False

    @cached_property
    def file(self) -> FrameFile | None:
        try:
            return _open_frame_file(self.path)
        except UnreadableError:
            return None

    @property
    def is_damaged(self) -> bool:
        return self.file is None

    def picture(self) -> Picture:
        picture = self.file.picture if self.file else self._sequence.first.picture.blank()
        return replace(picture, grade=self._sequence.grade)

    def editable(self) -> Picture:
        self.is_edited = not self.is_damaged
        return self.picture()


class ImageSequence:
    """`Footage` from numbered files. The first file gives the rate, timecode and colour space."""

    def __init__(self, pattern: SequencePattern, colorspace: str | None = None) -> None:
        self.path, self.files = pattern.path, pattern.files()
        if not self.files:
            raise AgetoolError(
                f"No file matches {self.path}. Check the folder, and the number of digits."
            )
        path = next(iter(self.files.values()))
        try:
            self.first = _open_frame_file(path)
        except UnreadableError as error:
            raise AgetoolError(f"Cannot read {path}: {error}.") from error
        header = self.first.header
        rate, self.states_rate = header.rate or DEFAULT_RATE, bool(header.rate)
        self.clock = FrameClock(rate, 1 / rate, header.timecode, is_numbered=True)
        if header.colorspace and not colorspace and not is_known_space(header.colorspace):
            raise AgetoolError(
                f"{path} is in the colour space {header.colorspace}, which OpenColorIO does not "
                "know. Name it with --colorspace."
            )
        self.grade = grade_for(colorspace, header.colorspace)
        self.expected_frames = len(self.files)
        self.span: range | None = None  # if this is an `excerpt`
        gaps = [
            f"{last + 1}" if last + 2 == number else f"{last + 1}-{number - 1}"
            for last, number in pairwise(self.files)
            if number > last + 1
        ]
        listed = ", ".join(gaps[:MAX_GAPS_LISTED]) + " and more" * (len(gaps) > MAX_GAPS_LISTED)
        self.notes = [f"The sequence has a gap: frames {listed} are missing."] if gaps else []
        self.notes += header.notes

    def excerpt(self, span: range) -> ImageSequence:
        """Return the files whose numbers lie so far after the first, as a sequence of their own."""
        excerpt, first = copy(self), next(iter(self.files))
        vars(excerpt).pop("digest", None)
        excerpt.files = {n: path for n, path in self.files.items() if n - first in span}
        if not excerpt.files:
            raise AgetoolError(f"{self.path} has no frame {first + span.start}. Export it again.")
        excerpt.span, excerpt.expected_frames = span, len(excerpt.files)
        excerpt.clock = self.clock.starting_at(next(iter(excerpt.files)) - first)
        return excerpt

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256()
        for number, path in self.files.items():
            try:
                digest.update(b"%d" % number + hashlib.sha256(path.read_bytes()).digest())
            except OSError as error:
                raise AgetoolError(f"Cannot read {path}: {error.strerror}. Check it.") from error
        return digest.hexdigest()

    def frames(self, start: int = 0, stamps: np.ndarray | None = None) -> Iterator[SequenceFrame]:
        for number, path in list(self.files.items())[start:]:
            yield SequenceFrame(self, number, path)

    def unedited(self) -> ImageSequence:
        return self  # it reads each frame anew

    def frame_at(self, seconds: float) -> Picture:
        number = next(iter(self.files)) + int(seconds * self.clock.rate + 1e-3)
        if number not in self.files:
            raise AgetoolError(f"{self.path} has no frame {number}. Choose another --at.")
        return SequenceFrame(self, number, self.files[number]).picture()
