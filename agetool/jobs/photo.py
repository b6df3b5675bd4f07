"""Ageing one photo."""

import io
import shutil
from pathlib import Path

from agetool.ageing.plan import Change
from agetool.faces.detect import IN_PHOTOS
from agetool.faces.track import Track
from agetool.files import staged
from agetool.jobs.cast import Cast
from agetool.jobs.models import Models
from agetool.jobs.summary import FileSummary
from agetool.media.photo import FORMATS, Photo
from agetool.picture import Picture
from agetool.spool import Spool


def faces_in(picture: Picture, models: Models) -> list[Track]:
    """A photo is a clip of one frame."""
    tracker = models.tracker(IN_PHOTOS, Spool(io.BytesIO()))
    tracker.update(picture)
    return tracker.finish()


def age_photo(source: Path, output: Path, change: Change, models: Models) -> FileSummary:
    photo = Photo(source)
    photo.check_fits(output)
    cast = Cast(faces_in(photo.picture, models), change, models)
    if cast.is_edited:
        cast.render(0, photo.picture)
    with staged(output) as draft:
        if not cast.is_edited and FORMATS[source.suffix.lower()] == FORMATS[draft.suffix]:
            shutil.copyfile(source, draft)
        else:
            photo.save(draft, cast.is_edited)
    return FileSummary(source, output, cast.people, 1, cast.frames_edited)
