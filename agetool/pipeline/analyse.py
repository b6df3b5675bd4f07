"""The analysis pass: tracking every face through footage, resumably, into a `TrackStore`."""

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
from agetool.pipeline.reduced_frames import ReducedFrames
from agetool.pipeline.work_folder import WorkFolder
from agetool.progress import Progress, silent
from agetool.tracking.analysis import Analysis
from agetool.tracking.hidden_heads import HeadFollower
from agetool.tracking.splitting import split_by_identity
from agetool.tracking.store import TrackStore
from agetool.tracking.tracker import DETECT_EVERY, Tracker

LONGEST_GAP = 1.5  # seconds for which a face may be lost before its track ends
SAVE_EVERY = 10  # seconds of work between checkpoints
ANALYSIS_BYTES_PER_FRAME = (
    10_000  # the store's growth with one face in view, for the disk space check
)
ANALYSIS_FILE = "analysis.db"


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
    """Return `LONGEST_GAP` in frames."""
    return max(round(LONGEST_GAP * footage.clock.rate), 1)


def footage_key(footage: Footage) -> tuple:
    """Return the footage's part of a cache key: its content, timing and colour transform."""
    grade = footage.frame_at(0).grade
    return footage.digest, footage.clock, grade and grade.fingerprint


def analyse_pictures(pictures: Iterable[Picture], models: Models) -> Analysis:
    """Analyse unrelated pictures in memory, each as a shot of one frame."""
    store = TrackStore()
    tracker = Tracker(models.face_models, IN_PHOTOS, store, 0)
    for number, picture in enumerate(pictures):
        store.add_frame(number, number, 1, tracker.update(picture.fields()[0], True), False)
    Analysis.finish(store, tracker.finish(), "", STILL)
    return Analysis(store)


def shows_face(rgb: np.ndarray, models: Models) -> bool:
    """Say whether (height, width, 3) uint8 RGB holds a face, even one too small to edit."""
    analysis = analyse_pictures([Picture.of_rgb(rgb)], models)
    return bool(analysis.tracks) or analysis.has_tiny_faces


def analyse_photo(photo: Photo, models: Models) -> Analysis:
    """Analyse a photo in memory. An animation's faces are tracked as a clip's are."""
    if photo.clock == STILL:
        return analyse_pictures((page.picture() for page in photo.pages), models)
    analyse_into(photo, store := TrackStore(), models, silent)
    return Analysis(store)


@contextmanager
def cached_analysis(
    footage: Footage, work: WorkFolder, models: Models, progress: Progress, number: int = 0
) -> Iterator[tuple[Analysis, Path]]:
    """Run, resume or reuse the analysis in the work folder. Yield it with its database's path.

    `number` sets apart the analyses of several files in one work folder.
    """
    folder = work.cache_folder(f"analysis{number or ''}", footage_key(footage), models.digest)
    path = folder / ANALYSIS_FILE
    with closing(TrackStore(path)) as store:
        if not Analysis.is_finished(store):
            work.check_space(
                footage.expected_frames * ANALYSIS_BYTES_PER_FRAME - path.stat().st_size
            )
            analyse_into(footage, store, models, progress)
        yield Analysis(store), path


def analyse_into(footage: Footage, store: TrackStore, models: Models, progress: Progress) -> None:
    tracks = _run_tracker(footage, store, models, progress).finish()
    thresholds = models.face_models.recognise.thresholds
    pieces = [piece for track in tracks for piece in split_by_identity(track, thresholds)]
    pieces.sort(key=lambda piece: piece.first)
    frames = ReducedFrames(footage, stamps := store.stamps())

    def picture_at(number: int) -> Picture:
        progress("Finding faces", len(stamps) - 1, len(stamps) - 1)  # a worker's sign of life
        return frames(number)

    pieces = list(map(HeadFollower(models.parser, picture_at).extended, pieces))
    Analysis.finish(store, pieces, footage.digest, footage.clock)


def _run_tracker(
    footage: Footage, store: TrackStore, models: Models, progress: Progress
) -> Tracker:
    """Feed every frame to a tracker, starting from the store's checkpoint if it has one."""
    is_paged = isinstance(footage, Photo) and footage.clock == STILL
    search, gap = (IN_PHOTOS, 0) if is_paged else (IN_CLIPS, longest_gap(footage))
    tracker = Tracker(models.face_models, search, store, gap)
    saved, stamps = store.fact("tracker"), store.stamps()
    done = saved["frame"] if saved else 0
    frames = footage.frames(max(done - DETECT_EVERY, 0), stamps)
    if saved:
        recent = islice(frames, min(done, DETECT_EVERY))
        tracker.restore(saved, [frame.picture().fields()[0] for frame in recent])
    last_stamp, saved_at = int(stamps[-2]) if saved else 0, time.monotonic()
    for frame in frames:
        follows_gap = is_paged or (footage.clock.is_numbered and frame.stamp != last_stamp + 1)
        # Track on the first field only, since an interlaced frame is combed where things move.
        is_cut = tracker.update(frame.picture().fields()[0], follows_gap)
        store.add_frame(done, frame.stamp, frame.duration, is_cut, frame.is_damaged)
        done, last_stamp = done + 1, frame.stamp
        if time.monotonic() - saved_at > SAVE_EVERY:
            store.set_fact("tracker", tracker.saved())
            store.commit()
            saved_at = time.monotonic()
        progress("Finding faces", done, max(footage.expected_frames, done))
    progress("Finding faces", done, done)
    return tracker
