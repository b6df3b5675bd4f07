"""Where rendered frames go: a clip or a sequence, written a segment at a time and then joined."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from agetool.errors import AgetoolError
from agetool.media.auxiliary import AuxiliaryFrame
from agetool.media.conversion import Conversion
from agetool.media.footage import Footage, Frame
from agetool.media.sequences.frame_file import FrameHeader
from agetool.media.sequences.new_frames import write_new_frame
from agetool.media.sequences.sequence import ImageSequence, SequenceFrame, SequencePattern
from agetool.media.timeline import Timeline
from agetool.media.video.clip import Clip, ClipFrame, VideoSpec
from agetool.media.video.codecs import Encoding
from agetool.media.video.planes import has_alpha
from agetool.media.video.preflight import Preflight
from agetool.media.video.unedited_streams import ShowsFace, unedited_streams

WriteFrame = Callable[[int, Any], None]  # takes a frame's number, and the frame
# File size over raw size, to estimate the disk space for compressed auxiliary frames.
COMPARISON_SIZE_RATIO, MATTE_SIZE_RATIO = 0.6, 0.05
PASSES_BYTES = 4  # likewise for a pixel of the passes
LINEAR_ID = "lin_rec709_scene"  # OpenEXR's name for the space of converted frames
MAX_TIMECODE_RATE = 30  # the frames that a timecode in a file's header can count to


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
        conversion: Conversion | None = None,
    ) -> None:
        """Run the preflight, which raises now for whatever would fail later.

        `clip` is the source of the other streams and the tags. `conversion` is for a sequence's
        frames.
        """
        self.path, self._conversion, self._clock = path, conversion, video.clock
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

        def write_frame(number: int, frame: Frame | AuxiliaryFrame) -> None:
            if isinstance(frame, AuxiliaryFrame):
                segment.add(number, frame.encodable(self._muxer.suffix), None, True)
            elif isinstance(frame, ClipFrame):
                segment.add(number, frame.frame, frame.packet, frame.is_edited)
            else:
                assert self._conversion
                segment.add(number, self._conversion.video_frame(frame), None, True)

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
            self._muxer.join(segments, Timeline(self._clock, timeline.stamps), part, draft, altered)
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

    def __init__(
        self,
        pattern: SequencePattern,
        bytes_per_frame: float,
        footage: Footage,
        conversion: Conversion | None = None,
    ) -> None:
        """Files take the numbers of the footage's files, or else of its frames."""
        self.path, self._pattern, self._conversion = pattern.path, pattern, conversion
        self.bytes_per_frame, self.other_bytes, self.notes = bytes_per_frame, 0, list[str]()
        first = next(footage.frames())
        self._clock, self._origin = footage.clock, first.stamp
        self._aspect = float(first.picture().pixel_aspect)

    def _header(self, stamp: int, colorspace: str | None = None) -> FrameHeader:
        clock, timecode = self._clock, None
        start = clock.count_of(clock.timecode or "")
        if start is not None and round(clock.rate) <= MAX_TIMECODE_RATE:
            timecode = clock.label(
                start + round((stamp - self._origin) * clock.time_base * clock.rate)
            )
        return FrameHeader(colorspace, clock.rate, timecode)

    @contextmanager
    def segment(self, folder: Path) -> Iterator[WriteFrame]:
        def write_frame(number: int, frame: Frame | AuxiliaryFrame) -> None:
            path = (
                folder / f"{frame.stamp if self._clock.is_numbered else number}{self.path.suffix}"
            )
            if isinstance(frame, AuxiliaryFrame):
                aspect = 1 if isinstance(frame.pixels, np.ndarray) else self._aspect
                write_new_frame(path, frame.pixels, self._header(frame.stamp), aspect)
            elif conversion := self._conversion:
                header, pixels = self._header(frame.stamp, LINEAR_ID), conversion.pixels(frame)
                write_new_frame(path, pixels, header, self._aspect, conversion.bits)
            else:
                assert isinstance(frame, SequenceFrame)
                if frame.is_edited and frame.file:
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


def result_output(
    path: Path,
    footage: Footage,
    encoding: Encoding,
    rate: Fraction | None,
    scratch: Path,
    has_gpu: bool,
    only_video: bool,
) -> ClipOutput | SequenceOutput:
    """Return the output for the edited frames. `rate` is that of a clip made from a sequence."""
    pattern = SequencePattern.of(path)
    if isinstance(footage, Clip) and not pattern:
        return ClipOutput(path, footage.video, encoding, scratch, footage, has_gpu, only_video)
    if isinstance(footage, ImageSequence) and pattern and is_same_format(path, footage.path):
        size = np.mean([file.stat().st_size for file in footage.files.values()])
        return SequenceOutput(pattern, float(size), footage)
    first = next(footage.frames())
    conversion = Conversion(first.picture(), path.suffix.lower())
    if pattern:
        output = SequenceOutput(pattern, conversion.pixels(first).size * 2, footage, conversion)
        output.notes += [*conversion.notes, *_lost_in_frames(footage)]
        return output
    clock = footage.clock.at_rate(rate)
    video = conversion.video_spec(first, clock, encoding)
    clip = ClipOutput(path, video, encoding, scratch, conversion=conversion)
    clip.notes += [*conversion.notes, *_lost_in_frames(footage)]
    if not rate and isinstance(footage, ImageSequence) and not footage.states_rate:
        clip.notes.append(f"The files state no frame rate, so it is {clock.rate}. --fps sets it.")
    return clip


def is_same_format(first: Path, second: Path) -> bool:
    return len({path.suffix.lower().replace(".tiff", ".tif") for path in (first, second)}) == 1


def _lost_in_frames(footage: Footage) -> Iterator[str]:
    if not isinstance(footage, Clip):
        yield "Only the picture was converted: not its alpha, other layers or metadata."
        return
    alpha = "its alpha, " * has_alpha(footage.video.first.format)
    yield f"Only the picture was converted: not {alpha}its tags, or any sound."
    if not footage.probe.has_constant_rate:
        yield "Its frame rate varies, which a sequence cannot hold. Each frame is one file."


def auxiliary_output(
    path: Path, sample: np.ndarray | None, footage: Footage, rate: Fraction | None, scratch: Path
) -> ClipOutput | SequenceOutput:
    """Return an output for frames like `sample`: a matte or a comparison, or None for passes."""
    pattern, clock = SequencePattern.of(path), footage.clock.at_rate(rate)
    if sample is None:
        assert pattern
        return SequenceOutput(pattern, PASSES_BYTES * np.prod(footage.frame_at(0).size), footage)
    if pattern:
        compressed = COMPARISON_SIZE_RATIO if sample.ndim == 3 else MATTE_SIZE_RATIO
        ratio = 1 if path.suffix.lower() == ".dpx" else compressed
        return SequenceOutput(pattern, sample.nbytes * ratio, footage)
    source = footage.video if isinstance(footage, Clip) else None
    video = AuxiliaryFrame(sample, 0).video_spec(path.suffix.lower(), clock, source)
    return ClipOutput(path, video, Encoding(), scratch)
