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
from agetool.media.video.clip import Clip, ClipFrame, VideoSpec
from agetool.media.video.codecs import Encoding
from agetool.media.video.preflight import Preflight
from agetool.media.video.unedited_streams import ShowsFace, unedited_streams

WriteFrame = Callable[[int, Any], None]  # takes a frame's number, and the frame
# File size over raw size, to estimate the disk space for compressed auxiliary frames.
COMPARISON_SIZE_RATIO, MATTE_SIZE_RATIO = 0.6, 0.05


class ClipOutput:
    """A video file that is encoded in segments, which are then muxed with the source's streams."""

    def __init__(
        self,
        path: Path,
        video: VideoSpec,
        encoding: Encoding,
        scratch: Path,
        clip: Clip | None = None,
        has_gpu: bool = False,
        only_video: bool = False,
    ) -> None:
        """Run the preflight, which raises now for whatever would fail later.

        `clip` is the source of the other streams and the tags.
        """
        self.path = path
        preflight = Preflight(path, video, encoding, scratch, clip, has_gpu, only_video)
        self._muxer, self.notes = preflight.muxer, preflight.notes
        # Segments can be joined only if all were made with the same encoder and settings.
        self.encoder_settings: object = self._muxer.encoder.choice
        self.bytes_per_frame, self.other_bytes = preflight.bytes_per_frame, preflight.other_bytes

    def leave_out_unedited_streams(self, shows_face: ShowsFace) -> None:
        """Drop the streams that could show an unedited face. Call it before `join`."""
        muxer = self._muxer
        unedited = dict(unedited_streams(muxer.clip, shows_face) if muxer.clip else ())
        self.notes += [
            f"{unedited[index]} stream {index} was left out, since it could show the old face."
            for index in (item.index for item in muxer.kept_streams)
            if index in unedited
        ]
        self._muxer = replace(
            muxer, kept_streams=[c for c in muxer.kept_streams if c.index not in unedited]
        )

    @contextmanager
    def segment(self, folder: Path) -> Iterator[WriteFrame]:
        """Yield a function that encodes frames into a new segment in `folder`."""

        def write_frame(number: int, frame: ClipFrame | AuxiliaryFrame) -> None:
            if isinstance(frame, AuxiliaryFrame):
                segment.add(number, frame.encodable(self._muxer.suffix), None, True)
            else:
                segment.add(number, frame.frame, frame.packet, frame.is_edited)

        with self._explaining_errors(), self._muxer.encoder.segment(folder) as segment:
            yield write_frame

    def join(
        self, segments: Sequence[Path], timeline: Timeline, part: range, drafts: Path, altered: bool
    ) -> dict[Path, Path]:
        """Mux the segments into a file in `drafts`, and return {final path: draft}.

        `part` holds the numbers of the segments' frames. `altered` adds the notice to the tags.
        """
        draft = drafts / f"output{self._muxer.suffix}"
        with self._explaining_errors():
            self._muxer.join(segments, timeline, part, draft, altered)
        return {self.path: draft}

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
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
    """An image sequence, with the interface of `ClipOutput`. A segment is a folder of frames."""

    encoder_settings = None  # it has no encoder settings that segments must share

    def __init__(self, pattern: SequencePattern, bytes_per_frame: float, is_numbered: bool) -> None:
        """Files take their source file's number if `is_numbered`, or else their frame's."""
        self.path, self._pattern, self._is_numbered = pattern.path, pattern, is_numbered
        self.bytes_per_frame, self.other_bytes, self.notes = bytes_per_frame, 0, list[str]()

    @contextmanager
    def segment(self, folder: Path) -> Iterator[WriteFrame]:
        def write_frame(number: int, frame: SequenceFrame | AuxiliaryFrame) -> None:
            path = folder / f"{frame.stamp if self._is_numbered else number}{self.path.suffix}"
            if isinstance(frame, AuxiliaryFrame):
                write_auxiliary_frame(path, frame.pixels)
            elif frame.is_edited and frame.file:
                frame.file.save(path)
            else:
                shutil.copyfile(frame.path, path)

        folder.mkdir(parents=True)
        yield write_frame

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
    path: Path, sample: np.ndarray, clock: FrameClock, source: VideoSpec | None, scratch: Path
) -> ClipOutput | SequenceOutput:
    """Return an output for a matte or a comparison whose frames are like `sample`."""
    if pattern := SequencePattern.of(path):
        compressed = COMPARISON_SIZE_RATIO if sample.ndim == 3 else MATTE_SIZE_RATIO
        ratio = 1 if path.suffix.lower() == ".dpx" else compressed
        return SequenceOutput(pattern, sample.nbytes * ratio, clock.is_numbered)
    video = AuxiliaryFrame(sample, 0).video_spec(path.suffix.lower(), clock, source)
    return ClipOutput(path, video, Encoding(), scratch)
