"""A holdout matte: a clip, a sequence or one picture, which is white where nothing may change."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from agetool.errors import AgetoolError
from agetool.files import file_digest
from agetool.imaging.geometry import scaling, warp
from agetool.imaging.picture import Picture, Plane
from agetool.media.footage import Footage
from agetool.media.sequences.sequence import SequencePattern
from agetool.media.stills import read_still
from agetool.media.video.clip import SUFFIXES, Clip, ClipFrame
from agetool.media.video.planes import alpha_of

MARGIN = 0.02  # a codec leaves black and white this far off
MAX_STRETCH = 0.01  # the share by which its proportions may differ from the footage's
MAX_SKIP = 128  # frames; to go further ahead, a seek is quicker than decoding on


class Holdout:
    """The matte for each frame of some footage. Its alpha is used if any of that is transparent."""

    def __init__(self, path: Path, footage: Footage) -> None:
        """Raises `AgetoolError` if it does not fit the footage."""
        self.path, self._footage = path, footage
        self._pattern = SequencePattern.of(path)
        self._files = self._pattern.files() if self._pattern else {}
        if self._pattern and not self._files:
            raise AgetoolError(f"No file matches {path}. Check the folder, and the digits.")
        self._clip = Clip(path) if path.suffix.lower() in SUFFIXES else None
        self._frames: Iterator[ClipFrame] = iter(())
        self._next = -MAX_SKIP - 1  # the number of the frame that `_frames` gives next
        picture, (height, width) = footage.frame_at(0), self._first.shape
        shapes = (across / down for across, down in (picture.size, picture.upright_grid[1]))
        if all(abs(width / height / shape - 1) > MAX_STRETCH for shape in shapes):
            raise AgetoolError(
                f"{path} is {width}x{height}, which is not the shape of {footage.path}. "
                "Export it at {}x{}.".format(*picture.upright_grid[1])
            )

    @cached_property
    def _first(self) -> np.ndarray:
        if self._clip:
            return _of_clip(next(self._clip.frames()))
        return _of_still(next(iter(self._files.values()), self.path))

    @property
    def digest(self) -> list[str | None]:
        return [file_digest(path) for path in self._files.values() or [self.path]]

    def check_covers(self, part: range, stamps: np.ndarray) -> None:
        """Raise unless it has a matte for each of these frames, whose timestamps are given."""
        if self._clip and (count := self._clip.expected_frames) < part.stop:
            raise AgetoolError(
                f"{self.path} has {count} frames, and {part.stop} are needed. Export it from the "
                f"first frame of {self._footage.path} to the last."
            )
        for number in part if self._pattern else ():
            if not (file := self._file(number, int(stamps[number]))).exists():
                raise AgetoolError(f"The holdout has no {file}. Export a matte for every frame.")

    def _file(self, number: int, stamp: int) -> Path:
        """A sequence's holdout is matched by number. A clip's starts at its own first file."""
        assert self._pattern
        is_numbered = self._footage.clock.is_numbered
        return self._pattern.file(stamp if is_numbered else next(iter(self._files)) + number)

    def at(self, number: int, stamp: int) -> np.ndarray:
        """Return a frame's matte, as upright float32 in 0..1."""
        if self._pattern:
            return _of_still(self._file(number, stamp))
        if not (clip := self._clip):
            return self._first
        if not 0 <= number - self._next <= MAX_SKIP:
            stamps = next(clip.frames()).stamp + np.arange(number + 1) * clip.clock.step
            self._frames, self._next = clip.frames(number, stamps), number
        for frame in self._frames:
            self._next += 1
            if self._next > number:
                return _of_clip(frame)
        raise AgetoolError(f"{self.path} ends before frame {number}. Export all of it.")


def _matte(grey: np.ndarray, alpha: np.ndarray | None) -> np.ndarray:
    values = alpha if alpha is not None and alpha.min() < 1 - MARGIN else grey
    return ((values - MARGIN) / (1 - 2 * MARGIN)).clip(0, 1)


def _of_still(path: Path) -> np.ndarray:
    colour, alpha = read_still(path)
    return _matte(colour.max(2), alpha)


def _of_clip(frame: ClipFrame) -> np.ndarray:
    picture, alpha = frame.picture(), alpha_of(frame.frame)
    (to_frame, size), plane = picture.upright_grid, picture.planes[picture.is_rgb]
    to_plane = plane.frame_to_plane @ to_frame
    grey = warp(plane.read(), to_plane, size)
    return _matte(grey, None if alpha is None else warp(alpha, to_plane, size))


def hold_out(matte: np.ndarray, picture: Picture, before: Picture | None = None) -> None:
    """Put the samples of `before`, or else 0, back into `picture` through the matte, in place."""
    to_matte = scaling(*np.divide(matte.shape[::-1], picture.size))
    for number, plane in enumerate(picture.planes):
        old = before.planes[number].samples if before else np.zeros_like(plane.samples)
        _blend(plane, old, matte, to_matte)


def _blend(plane: Plane, old: np.ndarray, matte: np.ndarray, to_matte: np.ndarray) -> None:
    new = plane.samples
    shares = warp(matte, to_matte @ np.linalg.inv(plane.frame_to_plane), new.shape[::-1])
    where = (shares > 0) & (new != old)
    values = old[where] + (1 - shares[where]) * (new[where].astype(np.float32) - old[where])
    new[where] = values if new.dtype.kind == "f" else values.round()
