"""Where rendered frames go: a clip or a sequence, written a segment at a time and then joined."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import av
import numpy as np

from agetool.errors import AgetoolError
from agetool.media.auxiliary import AuxiliaryFrame
from agetool.media.sequences.auxiliary_frames import write_auxiliary_frame
from agetool.media.sequences.sequence import SequenceFrame, SequencePattern
from agetool.media.timeline import FrameClock, Timeline
from agetool.media.video.clip import Clip, ClipFrame, VideoFormat
from agetool.media.video.codecs import Encoding
from agetool.media.video.preflight import Preflight
from agetool.media.video.unedited_streams import ShowsFace, unedited_streams

Put = Callable[[int, Any], None]  # takes a frame's number, and the frame or drawing


class ClipOutput:
    def __init__(
        self,
        path: Path,
        video: VideoFormat,
        encoding: Encoding,
        scratch: Path,
        clip: Clip | None = None,
        has_gpu: bool = False,
        only_video: bool = False,
    ) -> None:
        """Refuses now whatever would fail later. `clip` gives the other streams and the tags."""
        self.path, preflight = (
            path,
            Preflight(path, video, encoding, scratch, clip, has_gpu, only_video),
        )
        self._muxer, self.notes = preflight.muxer, preflight.notes
        self.way: object = self._muxer.encoder.choice  # segments made in another way would not join
        self.bytes_a_frame, self.other_bytes = preflight.bytes_a_frame, preflight.other_bytes

    def leave_out_unedited_streams(self, shows_face: ShowsFace) -> None:
        """Call this before joining a clip with edited faces."""
        muxer = self._muxer
        originals = dict(unedited_streams(muxer.clip, shows_face) if muxer.clip else ())
        self.notes += [
            f"{originals[index]} stream {index} was left out, since it could show the old face."
            for index in (item.index for item in muxer.carried)
            if index in originals
        ]
        self._muxer = replace(muxer, carried=[c for c in muxer.carried if c.index not in originals])

    @contextmanager
    def segment(self, folder: Path) -> Iterator[Put]:
        def put(number: int, frame: ClipFrame | AuxiliaryFrame) -> None:
            if isinstance(frame, AuxiliaryFrame):
                segment.add(number, frame.encodable(self._muxer.suffix), None, True)
            else:
                segment.add(number, frame.frame, frame.packet, frame.is_edited)

        with self._blamed(), self._muxer.encoder.segment(folder) as segment:
            yield put

    def join(
        self, segments: Sequence[Path], timeline: Timeline, part: range, drafts: Path, altered: bool
    ) -> dict[Path, Path]:
        """Return each finished file's draft, by the name that it is to have."""
        draft = drafts / f"output{self._muxer.suffix}"
        with self._blamed():
            self._muxer.join(segments, timeline, part, draft, altered)
        return {self.path: draft}

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            if isinstance(error, OSError):
                raise
            raise AgetoolError(
                f"Cannot write {self.path}: {self._muxer.encoder.choice.encoder} failed "
                f"({error.strerror}). Choose another --codec, or name it .mkv."
            ) from error


class SequenceOutput:
    way = None

    def __init__(self, pattern: SequencePattern, bytes_a_frame: float, is_numbered: bool) -> None:
        """Files take their source's number, or else their frame's."""
        self.path, self._pattern, self._is_numbered = pattern.path, pattern, is_numbered
        self.bytes_a_frame, self.other_bytes, self.notes = bytes_a_frame, 0, list[str]()

    @contextmanager
    def segment(self, folder: Path) -> Iterator[Put]:
        def put(number: int, frame: SequenceFrame | AuxiliaryFrame) -> None:
            path = folder / f"{frame.stamp if self._is_numbered else number}{self.path.suffix}"
            if isinstance(frame, AuxiliaryFrame):
                write_auxiliary_frame(path, frame.pixels)
            elif frame.is_edited and frame.file:
                frame.file.save(path)
            else:
                shutil.copyfile(frame.path, path)

        folder.mkdir(parents=True)
        yield put

    def join(
        self, segments: Sequence[Path], timeline: Timeline, part: range, drafts: Path, altered: bool
    ) -> dict[Path, Path]:
        files = {}
        for path in (path for segment in segments for path in sorted(segment.iterdir())):
            draft = files[self._pattern.file(int(path.stem))] = drafts / path.name
            try:
                os.link(path, draft)
            except OSError:  # another disk, or one without links
                shutil.copyfile(path, draft)
        return files


def auxiliary_output(
    path: Path, sample: np.ndarray, clock: FrameClock, source: VideoFormat | None, scratch: Path
) -> ClipOutput | SequenceOutput:
    """Return an output for drawings like `sample`."""
    if pattern := SequencePattern.of(path):
        packed = 1 if path.suffix.lower() == ".dpx" else 0.6 if sample.ndim == 3 else 0.05
        return SequenceOutput(pattern, sample.nbytes * packed, clock.is_numbered)
    video = AuxiliaryFrame(sample, 0).video(path.suffix.lower(), clock, source)
    return ClipOutput(path, video, Encoding(), scratch)
