"""Following the faces through any footage, from where a stopped run left off."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

import numpy as np

from agetool.faces.detect import IN_CLIPS, IN_PHOTOS
from agetool.imaging.picture import Picture
from agetool.media.footage import Footage
from agetool.media.photos.photo import Photo, format_of
from agetool.media.sequences.sequence import ImageSequence, SequencePattern
from agetool.media.timeline import STILL
from agetool.media.video.clip import SUFFIXES, Clip
from agetool.pipeline.models import Models
from agetool.pipeline.paths import is_photo
from agetool.pipeline.work_folder import WorkFolder
from agetool.progress import Progress, silent
from agetool.tracking.analysis import Analysis
from agetool.tracking.splitting import split_by_identity
from agetool.tracking.store import TrackStore
from agetool.tracking.tracker import DETECT_EVERY, Tracker

LONGEST_GAP = 1.5  # seconds
SAVE_EVERY = 10  # seconds of work
BYTES_A_FRAME = 10_000  # with one face
FILE = "analysis.db"


def open_footage(path: Path, colorspace: str | None) -> Clip | ImageSequence | Photo:
    if pattern := SequencePattern.of(path):
        return ImageSequence(pattern, colorspace)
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
    store = TrackStore()
    tracker = Tracker(models.face_models, IN_PHOTOS, store, 0)
    for number, picture in enumerate(pictures):
        store.add_frame(number, number, 1, tracker.update(picture.fields()[0], True), False)
    Analysis.finish(store, tracker.finish(), "", STILL)
    return Analysis(store)


def shows_face(rgb: np.ndarray, models: Models) -> bool:
    analysis = analyse_pictures([Picture.of_rgb(rgb)], models)
    return bool(analysis.tracks) or analysis.has_tiny_faces


def analyse_photo(photo: Photo, models: Models) -> Analysis:
    """The faces in an animation are followed as a clip's are."""
    if photo.clock == STILL:
        return analyse_pictures((page.picture() for page in photo.pages), models)
    _finish(photo, store := TrackStore(), models, silent)
    return Analysis(store)


@contextmanager
def analysed(
    footage: Footage, work: WorkFolder, models: Models, progress: Progress
) -> Iterator[tuple[Analysis, Path]]:
    """Yield the analysis, and the file that holds it."""
    path = work.kept("analysis", conditions_of(footage), models.digest) / FILE
    with closing(TrackStore(path)) as store:
        if not Analysis.is_finished(store):
            work.check_space(footage.expected_frames * BYTES_A_FRAME - path.stat().st_size)
            _finish(footage, store, models, progress)
        yield Analysis(store), path


def _finish(footage: Footage, store: TrackStore, models: Models, progress: Progress) -> None:
    tracks, thresholds = (
        _follow(footage, store, models, progress).finish(),
        models.face_models.recognise.thresholds,
    )
    pieces = [piece for track in tracks for piece in split_by_identity(track, thresholds)]
    Analysis.finish(store, pieces, footage.digest, footage.clock)


def _follow(footage: Footage, store: TrackStore, models: Models, progress: Progress) -> Tracker:
    is_paged = isinstance(footage, Photo) and footage.clock == STILL
    search, gap = (IN_PHOTOS, 0) if is_paged else (IN_CLIPS, longest_gap(footage))
    tracker = Tracker(models.face_models, search, store, gap)
    saved, stamps = store.fact("tracker"), store.stamps()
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
        store.add_frame(done, frame.stamp, frame.duration, is_cut, frame.is_damaged)
        done, last = done + 1, frame.stamp
        if time.monotonic() - saved_at > SAVE_EVERY:
            store.set_fact("tracker", tracker.saved())
            store.commit()
            saved_at = time.monotonic()
        progress("Finding faces", done, max(footage.expected_frames, done))
    progress("Finding faces", done, done)
    return tracker
