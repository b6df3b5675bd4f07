"""Ageing one photo."""

from collections.abc import Sequence
from contextlib import ExitStack

from agetool.errors import AgetoolError
from agetool.faces.record import Record
from agetool.files import staged
from agetool.jobs.analyse import analyse_photo
from agetool.jobs.production import Brief, Production
from agetool.jobs.request import Target
from agetool.jobs.summary import FileSummary
from agetool.jobs.unchanged import pass_on
from agetool.jobs.wardrobe import Costume, Wardrobe
from agetool.media.photos.photo import Photo, save_sheet


class Sitting:
    """A photo that has been analysed, and waits for its edits."""

    def __init__(self, photo: Photo, targets: Sequence[Target], brief: Brief) -> None:
        self._photo, self._request = photo, brief.request
        for target in targets:
            photo.check_fits(target.output)
        if brief.request.drawings and len(photo.pages) > 1:
            raise AgetoolError(
                f"{photo.path} has several pictures, and a matte or a comparison would show one. "
                "Leave them out, or save it as a clip."
            )
        analysis = brief.sheet.analysis if brief.sheet else analyse_photo(photo, brief.models)
        self._takes = [
            (target, Production(photo, analysis, brief, target.change, Record()))
            for target in targets
        ]

    @property
    def costumes(self) -> list[Costume]:
        return [costume for _, production in self._takes for costume in production.costumes]

    def finish(self, wardrobe: Wardrobe) -> list[FileSummary]:
        """`wardrobe` holds these costumes, and may hold other photos' too."""
        return [self._write(*take, wardrobe) for take in self._takes]

    def _write(self, target: Target, production: Production, wardrobe: Wardrobe) -> FileSummary:
        photo, output, notes = self._photo.fresh(), target.output, list[str]()
        production.begin(wardrobe)
        drawn, *_ = [production.render(*numbered) for numbered in enumerate(photo.pages)]
        is_copy = not production.frames_edited and photo.format_for(output) == photo.format
        is_skipped = not production.frames_edited and self._request.unchanged == "skip"
        with ExitStack() as stack:
            if is_copy and not is_skipped:
                notes = pass_on(
                    photo.path, stack.enter_context(staged(output)), self._request.unchanged
                )
            elif not is_skipped:
                notes = photo.save(stack.enter_context(staged(output)))
            for kind, path in self._request.drawings.items():
                draft = stack.enter_context(staged(path))
                if kind == "matte":  # stored as the photo is, so that the two line up
                    matte = (drawn[kind] >> 8).astype("u1")
                    save_sheet(matte, draft, False, photo.pages[0].orientation)
                else:
                    save_sheet(drawn[kind], draft)
        return production.summary(None if is_skipped else output, notes)
