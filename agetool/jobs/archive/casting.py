"""Looking up what an archive's cast sheet asks for each file."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from agetool.cast.archive_sheet import ArchiveSheet, CastFace
from agetool.cast.catalogue import Catalogue
from agetool.files import file_digest
from agetool.pipeline.request import settings_of
from agetool.pipeline.summary import FileSummary, Range

CAST_KINDS = ("date", "unsure")  # the ranges that come from the sheet, and not from the pixels


class Casting:
    """`sure` is the sureness under which a face is flagged."""

    def __init__(self, sheet: ArchiveSheet, catalogue: Catalogue, sure: float) -> None:
        self.sheet, self._catalogue, self._sure = sheet, catalogue, sure
        self._settings_of, self._digest = cache(settings_of), cache(file_digest)

    def digest_of(self, source: Path, place: Path) -> str | None:
        return self._catalogue.known_digest(place, source) or file_digest(source)

    def faces_in(self, digest: str | None) -> list[CastFace] | None:
        """Return None if this content has not been scanned."""
        if not self._catalogue.scan_of(digest):
            return None
        faces = (self.sheet.cast(face, self._sure) for face in self._catalogue.faces_in(digest))
        return list(filter(None, faces))

    def edits_in(self, faces: Sequence[CastFace]) -> list[object]:
        """Return what decides a file's pixels. A person's name does not, but sharing one does."""
        names = [face.name for face in faces if face.change]
        return [
            (
                face.id,
                names.index(face.name),
                self._settings_of(face.change),
                face.look and self._digest(Path(face.look)),
            )
            for face in faces
            if face.change
        ]


def with_cast(summary: FileSummary, faces: Sequence[CastFace]) -> FileSummary:
    """Return a summary with the names and the flags that the sheet gives its faces now."""
    cast = {face.id: face for face in faces}
    people = [replace(p, name=cast[p.face].name) for p in summary.people if p.face in cast]
    ranges = [
        replace(each, name=cast[each.face].name) if each.face else each
        for each in summary.ranges
        if each.kind not in CAST_KINDS and (not each.face or each.face in cast)
    ]
    ranges += [
        Range(kind, person.name, person.first_frame, person.last_frame, "", "", why, person.face)
        for person in people
        for kind, why in cast[person.face].flags
    ]
    return replace(summary, people=people, ranges=ranges)
