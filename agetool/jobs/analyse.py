"""Following the faces through any footage, from where a stopped run left off."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

import numpy as np

from agetool.faces.analysis import Analysis
from agetool.faces.detect import IN_CLIPS, IN_PHOTOS
from agetool.faces.pieces import pieces_of
from agetool.faces.record import Record
from agetool.faces.tracker import DETECT_EVERY, Tracker
from agetool.jobs.models import Models
from agetool.jobs.paths import is_photo
from agetool.jobs.work import Work
from agetool.media.clip import SUFFIXES, Clip
from agetool.media.footage import Footage
from agetool.media.photos.photo import Photo, format_of
from agetool.media.sequence import Pattern, Sequence
from agetool.picture import Picture
from agetool.progress import Progress, silent
from agetool.times import STILL

LONGEST_GAP = 1.5  # seconds
SAVE_EVERY = 10  # seconds of work
BYTES_A_FRAME = 10_000  # with one face
FILE = "analysis.db"


def open_footage(path: Path, colorspace: str | None) -> Clip | Sequence | Photo:
    if pattern := Pattern.of(path):
        return Sequence(pattern, colorspace)
    # A photo may be misnamed as a clip, which FFmpeg would open as a video of one frame.
    return (
        Photo(path, colorspace) if is_photo(path) or _holds_photo(path) else Clip(path, colorspace)
    )


def _holds_photo(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and format_of(path) is not None


def longest_gap(footage: Footage) -> int:
    """Return the frames for which a face may be hidden or turned away."""
    return max(round(LONGEST_GAP * footage.clock.rate), 1)


def conditions_of(footage: Footage) -> tuple:
    """Return all of the footage that work on it depends on."""
    grade = footage.frame_at(0).grade
    return footage.digest, footage.clock, grade and grade.fingerprint


def analyse_pictures(pictures: Iterable[Picture], models: Models) -> Analysis:
    """A photo is a clip with a shot of one frame for each of its pages."""
    record = Record()
    tracker = Tracker(models.senses, IN_PHOTOS, record, 0)
    for number, picture in enumerate(pictures):
        record.add_frame(number, number, 1, tracker.update(picture.fields()[0], True), False)
    Analysis.finish(record, tracker.finish(), "", STILL)
    return Analysis(record)


def shows_face(rgb: np.ndarray, models: Models) -> bool:
    analysis = analyse_pictures([Picture.of_rgb(rgb)], models)
    return bool(analysis.tracks) or analysis.has_specks


def analyse_photo(photo: Photo, models: Models) -> Analysis:
    """The faces in an animation are followed as a clip's are."""
    if photo.clock == STILL:
        return analyse_pictures((page.picture() for page in photo.pages), models)
    _finish(photo, record := Record(), models, silent)
    return Analysis(record)


@contextmanager
def analysed(
    footage: Footage, work: Work, models: Models, progress: Progress
) -> Iterator[tuple[Analysis, Path]]:
    """Yield the analysis, and the file that holds it."""
    path = work.kept("analysis", conditions_of(footage), models.digest) / FILE
    with closing(Record(path)) as record:
        if not Analysis.is_finished(record):
            work.check_space(footage.expected_frames * BYTES_A_FRAME - path.stat().st_size)
            _finish(footage, record, models, progress)
        yield Analysis(record), path


def _finish(footage: Footage, record: Record, models: Models, progress: Progress) -> None:
    tracks, bars = _follow(footage, record, models, progress).finish(), models.senses.recognise.bars
    pieces = [piece for track in tracks for piece in pieces_of(track, bars)]
    Analysis.finish(record, pieces, footage.digest, footage.clock)


def _follow(footage: Footage, record: Record, models: Models, progress: Progress) -> Tracker:
    is_paged = isinstance(footage, Photo) and footage.clock == STILL
    search, gap = (IN_PHOTOS, 0) if is_paged else (IN_CLIPS, longest_gap(footage))
    tracker = Tracker(models.senses, search, record, gap)
    saved, stamps = record.fact("tracker"), record.stamps()
    done = saved["frame"] if saved else 0
    frames = footage.frames(max(done - DETECT_EVERY, 0), stamps)
    if saved:
        recent = islice(frames, min(done, DETECT_EVERY))
        tracker.restore(saved, [frame.picture().fields()[0] for frame in recent])
    last, saved_at = int(stamps[-2]) if saved else 0, time.monotonic()
    for frame in frames:
        follows_gap = is_paged or (footage.clock.is_numbered and frame.stamp != last + 1)
        # Both fields together are combed wherever anything moves.
        is_cut = tracker.update(frame.picture().fields()[0], follows_gap)
        record.add_frame(done, frame.stamp, frame.duration, is_cut, frame.is_damaged)
        done, last = done + 1, frame.stamp
        if time.monotonic() - saved_at > SAVE_EVERY:
            record.set_fact("tracker", tracker.saved())
            record.commit()
            saved_at = time.monotonic()
        progress("Finding faces", done, max(footage.expected_frames, done))
    progress("Finding faces", done, done)
    return tracker
