"""Scanning a folder: cataloguing its new files, and bringing its cast sheet up to date."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from pathlib import Path

from agetool.cast.archive_sheet import ArchiveSheet
from agetool.cast.catalogue import Catalogue, FoundFace, is_catalogue, open_catalogue, signature_of
from agetool.cast.contact_sheet import archive_page
from agetool.cast.role import default_name
from agetool.cast.sheet_editor import MAX_NAME, SheetEditor, replace_text
from agetool.cast.sheet_file import is_archive_sheet
from agetool.cast.sheet_writer import archive_text
from agetool.errors import AgetoolError
from agetool.faces.similarity import mean_embedding
from agetool.files import atomic_write, check_outputs, file_digest, locked, relative_path
from agetool.jobs.archive.find_faces import FileScan, FileToScan, find_faces
from agetool.jobs.archive.people import group_new_faces
from agetool.jobs.archive.walk import InputFile, walk
from agetool.media.photos.photo import save_picture
from agetool.pipeline.models import Models
from agetool.pipeline.paths import is_photo
from agetool.pipeline.pools import pool_for, run_groups
from agetool.pipeline.references import Reference
from agetool.pipeline.summary import Scan, ScannedPerson
from agetool.progress import Progress
from agetool.tracking.clustering import scores
from agetool.tracking.track import SAME_PLACE

MAX_LISTED = 200  # people that a scan adds to a sheet. The review page shows them all
GROUP_SIZE, COMMIT_EVERY = 16, 5  # photos in one task, and seconds


@dataclass(frozen=True)
class FolderScan:
    """The arguments of `scan`, for a folder."""

    folder: Path
    sheet: Path
    references: Sequence[Reference]
    colorspace: str | None
    models: Models
    jobs: int | str | None
    overwrite: bool
    progress: Progress

    def run(self) -> Scan:
        sheet, page = self._sheet(), self.sheet.with_suffix(".contacts.png")
        lock = self.sheet.with_name(f".{self.sheet.name}.lock")
        with locked(lock, self.sheet), open_catalogue(sheet.analysis_path, True) as catalogue:
            files = [
                each for each in walk([self.folder], []) if each.source.resolve() != page.resolve()
            ]
            if not files:
                raise AgetoolError(f"{self.folder} holds no clips or photos. Check the path.")
            notes = self._catalogue(files, catalogue, self.colorspace or sheet.colorspace)
            if self.sheet.exists():  # it may have been edited during a long scan
                sheet = ArchiveSheet(self.sheet)
            sheet = self._updated(sheet, catalogue)
            people = _people(sheet, catalogue)
            listed = [(name, faces) for name, faces in people.items() if name in sheet.people]
            with atomic_write(page) as draft:
                save_picture(archive_page(listed, catalogue.picture), draft, altered=False)
            found = [_scanned_person(name, faces, catalogue) for name, faces in listed]
        lock.unlink(missing_ok=True)
        if others := len(people) - len(listed):
            notes.append(f"People who are seen less often, and not in the sheet: {others:,}.")
        return Scan(self.sheet, [page], sheet.analysis_path, 0, found, notes, len(files))

    def _sheet(self) -> ArchiveSheet:
        """Return the sheet that is there, or else a new one that is not yet written."""
        if self.sheet.is_file() and is_archive_sheet(self.sheet):
            sheet = ArchiveSheet(self.sheet)
            with open_catalogue(sheet.analysis_path):  # without it, its groups would mean others
                return sheet
        analysis = self.sheet.with_suffix(".analysis")
        is_ours = analysis.is_file() and is_catalogue(analysis)  # from a scan that was stopped
        others = [] if is_ours else [analysis, self.sheet.with_suffix(".contacts.png")]
        check_outputs([self.sheet, *others], [r.path for r in self.references], self.overwrite)
        for path in (self.sheet, *others):
            path.unlink(missing_ok=True)
        header = {"source": self._source, "analysis": analysis.name, "colorspace": self.colorspace}
        return ArchiveSheet(self.sheet, archive_text(header))

    @property
    def _source(self) -> str:
        return relative_path(self.folder, self.sheet.parent)

    def _catalogue(
        self, files: Sequence[InputFile], catalogue: Catalogue, colorspace: str | None
    ) -> list[str]:
        """Find the faces of each file that is new or has changed, and return the problems."""
        problems = [file.problem for file in files if file.problem]
        done, committed = len(problems), time.monotonic()

        def waiting() -> Iterator[FileToScan]:
            nonlocal done
            for file in (file for file in files if not file.problem):
                if task := self._task(file, catalogue, colorspace):
                    yield task
                else:
                    done += 1
                    self.progress("Finding faces", done, len(files))

        def groups() -> Iterator[Sequence[FileToScan]]:
            for group in batched(
                waiting(), min(len(files) // GROUP_SIZE + 1, GROUP_SIZE), strict=False
            ):
                yield from ([task] for task in group if not is_photo(task.source))
                yield from filter(None, [[task for task in group if is_photo(task.source)]])

        with pool_for(self.jobs, None, bool(self.models.gpu)) as pool:
            for group, scans in run_groups(pool, find_faces, groups(), self.models, colorspace):
                crashed = FileScan(problem=f"{group[0].source} crashed its worker. Save it again.")
                for task, scan in zip(group, scans or [crashed], strict=True):
                    problems += filter(None, [scan.problem])
                    if not scan.problem:
                        faces = self._inheriting(scan.faces, task, catalogue)
                        catalogue.add_scan(task.digest, task.recipe, scan.year, scan.frames, faces)
                        catalogue.set_file(task.place, signature_of(task.source), task.digest)
                self.progress("Finding faces", done := done + len(group), len(files))
                if time.monotonic() - committed > COMMIT_EVERY:
                    committed = time.monotonic()
                    catalogue.commit()
        catalogue.keep_files(file.place for file in files)
        catalogue.commit()
        return problems

    def _task(
        self, file: InputFile, catalogue: Catalogue, colorspace: str | None
    ) -> FileToScan | None:
        """Return the work that a file needs. One whose content is known is only noted."""
        signature, before = signature_of(file.source), catalogue.file(file.place)
        digest = catalogue.known_digest(file.place, file.source) or file_digest(file.source) or ""
        sidecars = [file.source.with_name(n) for n in file.sidecars if n.lower().endswith(".xmp")]
        conditions = self.models.recognition_digest, colorspace, list(map(file_digest, sidecars))
        recipe = hashlib.sha256(repr(conditions).encode()).hexdigest()[:16]
        if (scanned := catalogue.scan_of(digest)) and scanned[0] == recipe:
            if before != (signature, digest):
                catalogue.set_file(file.place, signature, digest)
            return None
        earlier = digest if scanned else before and before[1]
        return FileToScan(file.source, file.place, digest, recipe, sidecars, earlier)

    def _inheriting(
        self, found: Sequence[FoundFace], task: FileToScan, catalogue: Catalogue
    ) -> list[FoundFace]:
        """Keep the id and group of each face that the file had before it was tagged or graded."""
        before, faces = catalogue.faces_in(task.earlier), []
        taken, same = {old.id for old in before}, self.models.face_models.recognise.thresholds.match
        for each in found:
            face = each.face
            near = (
                old
                for old in before
                if old.frame == face.frame and old.place.distance(face.place) < SAME_PLACE
            )
            old = next(near, None)
            if old and (
                task.earlier == task.digest
                or scores(each.identity, [catalogue.identity_of(old)])[0] >= same
            ):
                group = old.group if face.name in (old.name, None) else 0
                face = replace(face, id=old.id, group=group, sureness=old.sureness)
                before.remove(old)
            while face.id in taken and (not old or face.id != old.id):  # a decision may name it
                face, old = replace(face, id=f"{face.id}x"), None
            faces.append(replace(each, face=face))
        return faces

    def _updated(self, sheet: ArchiveSheet, catalogue: Catalogue) -> ArchiveSheet:
        """Group the new faces, and write the sheet with any people that it should now list."""
        thresholds, editor = self.models.face_models.recognise.thresholds, SheetEditor(sheet)
        self.progress("Grouping", 0, None)
        for name, group in group_new_faces(catalogue, sheet, thresholds):
            editor.add_group(name, group)
        for group, tag in catalogue.named_groups().items():
            if sheet.name_of_group(group) == default_name(group - 1):
                editor.add_group(_spelling(tag, sheet), group)
        editor.set_source(self._source)
        named = ArchiveSheet(sheet.path, editor.text)
        editor, people = SheetEditor(named), _people(named, catalogue)
        taken = set[str]()
        for reference in self.references:
            name = _spelling(reference.path.stem, named)
            for other in (
                _like(reference, people, named, catalogue, thresholds.match) - taken - {name}
            ):
                editor.merge(other, name)
                taken.add(other)
        unlisted = [
            name for name, faces in people.items() if len(faces) > 1 or len(people) <= MAX_LISTED
        ]
        for name in unlisted[:MAX_LISTED]:
            editor.person(name, f"to = 70    (seen in {_example(people[name][0], catalogue)})")
        updated = ArchiveSheet(sheet.path, editor.text)
        catalogue.commit()
        if updated.text != sheet.text or not sheet.path.exists():
            replace_text(sheet, updated.text)
        self.progress("Grouping", 1, 1)
        return updated


def _spelling(name: str, sheet: ArchiveSheet) -> str:
    """Return the person of that name in the sheet, or else the name as a sheet can hold it."""
    name = "".join(filter(str.isprintable, name))[:MAX_NAME].strip() or "unnamed"
    known = (sheet.owner_of(each) for each in sheet.people if each.casefold() == name.casefold())
    return next(known, name)


def _people(sheet: ArchiveSheet, catalogue: Catalogue) -> dict[str, list[str]]:
    """Return each person's faces, the surest first, with the people who have most first."""
    people = defaultdict[str, list[str]](list)
    for face, group, _ in sorted(catalogue.listing(), key=lambda row: -row[2]):
        if not (face in sheet.decisions and sheet.decisions[face].not_a_face):
            people[sheet.name_of(face, group)].append(face)
    return dict(sorted(people.items(), key=lambda item: -len(item[1])))


def _like(
    reference: Reference,
    people: dict[str, list[str]],
    sheet: ArchiveSheet,
    catalogue: Catalogue,
    threshold: float,
) -> set[str]:
    """Return the people who match a reference, of those whom the user has not named or set."""
    identities = {member.id: member.identity for member in catalogue.members()}
    names = [name for name in people if sheet.is_untouched(name)]
    means = [mean_embedding(identities[face] for face in people[name]) for name in names]
    found = zip(names, scores(reference.identity, means), strict=True)
    return {name for name, score in found if score >= threshold}


def _example(face: str, catalogue: Catalogue) -> str:
    entry = catalogue.face(face)
    return str(entry and catalogue.place_of(entry.digest))


def _scanned_person(name: str, faces: list[str], catalogue: Catalogue) -> ScannedPerson:
    ages = [entry.age for entry in map(catalogue.face, faces[:9]) if entry]
    return ScannedPerson(name, round(sum(ages) / len(ages), 1), 0, [], faces, {})
