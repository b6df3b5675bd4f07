"""Ageing one clip: one pass to follow the faces, and one to render and encode."""

import shutil
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from av import VideoFrame

from agetool.ageing.plan import Change
from agetool.faces.detect import IN_CLIPS
from agetool.files import staged
from agetool.jobs.cast import Cast
from agetool.jobs.models import Models
from agetool.jobs.summary import FileSummary
from agetool.media.ahead import ahead
from agetool.media.clip import Clip
from agetool.media.encode import Encoder, Encoding
from agetool.media.mux import Muxer
from agetool.progress import Progress
from agetool.spool import Spool

LONGEST_GAP = 1.5  # seconds


def age_clip(
    source: Path,
    output: Path,
    change: Change,
    encoding: Encoding,
    models: Models,
    progress: Progress,
) -> FileSummary:
    clip = Clip(source)
    encoder = Encoder(clip, output, encoding)
    muxer = Muxer(clip, output, encoder.codec.canonical_name)
    with staged(output) as draft, draft.with_name("analysis").open("w+b") as analysis:
        video = draft.with_stem("video")
        encoder.write([clip.first], video)
        muxer.rehearse(video, draft)

        tracker = models.tracker(IN_CLIPS, Spool(analysis), round(LONGEST_GAP * clip.rate))
        for frames, frame in enumerate(clip.frames(), 1):
            tracker.update(clip.picture(frame))
            progress("Finding faces", frames, clip.expected_frames)
        progress("Finding faces", frames, frames)
        cast = Cast(tracker.finish(), change, models)

        if not cast.is_edited and encoding == Encoding() and source.suffix.lower() == draft.suffix:
            shutil.copyfile(source, draft)
            return FileSummary(source, output, cast.people, frames)
        with closing(ahead(_rendered(clip, cast, frames, progress))) as rendered:
            encoder.write(rendered, video)
        muxer.join(video, draft, cast.is_edited)
    return FileSummary(source, output, cast.people, frames, cast.frames_edited, muxer.notes)


def _rendered(clip: Clip, cast: Cast, total: int, progress: Progress) -> Iterator[VideoFrame]:
    for index, frame in enumerate(clip.frames()):
        if cast.is_on(index):
            frame.make_writable()  # the decoder may still predict from it
            cast.render(index, clip.picture(frame))
        progress("Rendering", index + 1, total)
        yield frame
