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
from agetool.media.clip import Clip, ClipFrame, Video
from agetool.media.codecs import Encoding
from agetool.media.drawing import Drawing
from agetool.media.originals import ShowsFace, originals_in
from agetool.media.rehearsal import Rehearsal
from agetool.media.sequence import Pattern, Still
from agetool.media.stills.drawn import write_drawing
from agetool.times import Clock, Timeline

Put = Callable[[int, Any], None]  # takes a frame's number, and the frame or drawing


class ClipOutput:
    def __init__(
        self,
        path: Path,
        video: Video,
        encoding: Encoding,
        scratch: Path,
        clip: Clip | None = None,
        has_gpu: bool = False,
        only_video: bool = False,
    ) -> None:
        """Refuses now whatever would fail later. `clip` gives the other streams and the tags."""
        self.path, rehearsal = (
            path,
            Rehearsal(path, video, encoding, scratch, clip, has_gpu, only_video),
        )
        self._muxer, self.notes = rehearsal.muxer, rehearsal.notes
        self.way: object = self._muxer.encoder.choice  # segments made in another way would not join
        self.bytes_a_frame, self.other_bytes = rehearsal.bytes_a_frame, rehearsal.other_bytes

    def leave_out_originals(self, shows_face: ShowsFace) -> None:
        """Call this before joining a clip with edited faces."""
        muxer = self._muxer
        originals = dict(originals_in(muxer.clip, shows_face) if muxer.clip else ())
        self.notes += [
            f"{originals[index]} stream {index} was left out, since it could show the old face."
            for index in (item.index for item in muxer.carried)
            if index in originals
        ]
        self._muxer = replace(muxer, carried=[c for c in muxer.carried if c.index not in originals])

    @contextmanager
    def segment(self, folder: Path) -> Iterator[Put]:
        def put(number: int, frame: ClipFrame | Drawing) -> None:
            if isinstance(frame, Drawing):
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

    def __init__(self, pattern: Pattern, bytes_a_frame: float, is_numbered: bool) -> None:
        """Files take their source's number, or else their frame's."""
        self.path, self._pattern, self._is_numbered = pattern.path, pattern, is_numbered
        self.bytes_a_frame, self.other_bytes, self.notes = bytes_a_frame, 0, list[str]()

    @contextmanager
    def segment(self, folder: Path) -> Iterator[Put]:
        def put(number: int, frame: Still | Drawing) -> None:
            path = folder / f"{frame.stamp if self._is_numbered else number}{self.path.suffix}"
            if isinstance(frame, Drawing):
                write_drawing(path, frame.pixels)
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


def drawn_output(
    path: Path, sample: np.ndarray, clock: Clock, source: Video | None, scratch: Path
) -> ClipOutput | SequenceOutput:
    """Return an output for drawings like `sample`."""
    if pattern := Pattern.of(path):
        packed = 1 if path.suffix.lower() == ".dpx" else 0.6 if sample.ndim == 3 else 0.05
        return SequenceOutput(pattern, sample.nbytes * packed, clock.is_numbered)
    video = Drawing(sample, 0).video(path.suffix.lower(), clock, source)
    return ClipOutput(path, video, Encoding(), scratch)
