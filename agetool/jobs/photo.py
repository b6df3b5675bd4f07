"""Ageing one photo."""

import shutil
from contextlib import ExitStack
from pathlib import Path

from agetool.faces.record import Record
from agetool.files import staged
from agetool.jobs.analyse import analyse_picture
from agetool.jobs.production import Brief, Production
from agetool.jobs.summary import FileSummary
from agetool.media.photo import FORMATS, Photo, save_sheet


def age_photo(photo: Photo, output: Path, brief: Brief) -> FileSummary:
    source = photo.path
    photo.check_fits(output)
    analysis = (
        brief.sheet.analysis if brief.sheet else analyse_picture(photo.picture(), brief.models)
    )
    production = Production(photo, analysis, brief, Record())
    drawn, is_edited = production.render(0, photo), bool(production.frames_edited)
    with ExitStack() as stack:
        draft = stack.enter_context(staged(output))
        if not is_edited and FORMATS[source.suffix.lower()] == FORMATS[draft.suffix]:
            shutil.copyfile(source, draft)
        else:
            photo.save(draft, is_edited)
        for kind, path in brief.request.drawings.items():
            draft = stack.enter_context(staged(path))
            if kind == "matte":  # stored as the photo is, so that the two line up
                save_sheet((drawn[kind] >> 8).astype("u1"), draft, False, photo.orientation)
            else:
                save_sheet(drawn[kind], draft)
    return production.summary(output)
