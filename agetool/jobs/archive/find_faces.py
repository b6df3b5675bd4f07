"""What a worker does with a group of files when a folder is scanned."""

import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from agetool.cast.catalogue import CataloguedFace, FoundFace
from agetool.cast.contact_sheet import face_jpeg
from agetool.errors import explaining_limits
from agetool.imaging.geometry import transform
from agetool.jobs.archive.tasks import SLOWEST_BYTES, SLOWEST_PIXELS, problem_with
from agetool.media.photos.face_tags import FaceTag, face_tags, year_taken
from agetool.media.photos.photo import Photo
from agetool.pipeline.analyse import analyse_into, analyse_photo, open_footage
from agetool.pipeline.models import Models
from agetool.pipeline.paths import check_input
from agetool.pipeline.pools import heartbeat
from agetool.pipeline.selection import age_of
from agetool.tracking.analysis import Analysis
from agetool.tracking.store import TrackStore
from agetool.tracking.track import views_of

ID_DIGITS = 12  # of a file's digest, in the id of a face


@dataclass(frozen=True)
class FileToScan:
    source: Path
    place: Path  # under the folder
    digest: str
    recipe: str
    xmp_sidecars: Sequence[Path]
    earlier: str | None  # the digest whose faces it may still show


@dataclass(frozen=True)
class FileScan:
    faces: Sequence[FoundFace] = field(default_factory=list)
    year: float | None = None
    frames: int = 1
    problem: str | None = None


def find_faces(
    files: Sequence[FileToScan], models: Models, colorspace: str | None
) -> list[FileScan]:
    """One file's error does not stop the others."""
    models.load()
    scans = []
    for file in files:
        try:
            with explaining_limits(file.source):
                scans.append(_scanned(file, models, colorspace))
        except Exception as error:
            scans.append(FileScan(problem=problem_with(file.source, error)))
    return scans


def _scanned(file: FileToScan, models: Models, colorspace: str | None) -> FileScan:
    check_input(file.source)
    heartbeat(slack := file.source.stat().st_size / SLOWEST_BYTES)
    footage = open_footage(file.source, colorspace)
    packets = [path.read_bytes() for path in file.xmp_sidecars]
    if isinstance(footage, Photo):
        heartbeat(footage.pixels / SLOWEST_PIXELS)
        analysis, metadata = analyse_photo(footage, models), footage.metadata
        packets.append(metadata.xmp or b"")
        faces = _named(_faces(analysis, file.digest, models), face_tags(packets), footage)
        return FileScan(faces, year_taken(packets, metadata.exif), len(analysis.timeline))
    with tempfile.TemporaryDirectory() as folder, closing(TrackStore(Path(folder, "db"))) as store:
        analyse_into(footage, store, models, lambda *_: heartbeat(slack))
        faces = _faces(analysis := Analysis(store), file.digest, models)
    return FileScan(faces, year_taken(packets, None), len(analysis.timeline))


def _faces(analysis: Analysis, digest: str, models: Models) -> list[FoundFace]:
    found = []
    for track in analysis.tracks:
        frame, face = track.best_frame, f"{digest[:ID_DIGITS]}-{track.name}"
        entry = CataloguedFace(face, digest, frame, track.place_at(frame), age_of([track], models))
        found.append(FoundFace(entry, track.identity(), face_jpeg(views_of([track], 1)[0])))
    return found


def _named(faces: list[FoundFace], tags: Sequence[FaceTag], photo: Photo) -> list[FoundFace]:
    """Give each tag's name to the face in its box, if there is just one that is of its size."""
    if not faces or not tags:
        return faces
    picture, places = photo.frame_at(0), [each.face.place for each in faces]
    centres, plane = np.array([(place.x, place.y) for place in places]), picture.planes[0]
    # The standard gives boxes in the picture as it is stored, but some programs turn them upright.
    stored = transform(plane.frame_to_plane, centres) / plane.samples.shape[::-1]
    readings = []
    for shares in (stored, centres / picture.size):
        names = {}
        for tag in tags:
            gaps = (abs(shares - (tag.x, tag.y)) / np.maximum((tag.width, tag.height), 1e-6)).max(1)
            if gaps.min() < 0.5 and (len(faces) == 1 or tag.width * tag.height < 1):
                names[int(gaps.argmin())] = " ".join(tag.name.split())
        readings.append(names)
    names = max(readings, key=len)
    return [
        replace(each, face=replace(each.face, name=names.get(number) or None))
        for number, each in enumerate(faces)
    ]
