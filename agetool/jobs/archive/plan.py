"""Deciding whether each file of an archive is already done, needs work, or must be refused."""

import hashlib
import json
import os
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from agetool.cast.archive_sheet import CastFace
from agetool.cast.change import Change
from agetool.errors import AgetoolError, UnsupportedFileError
from agetool.files import DRAFT_PREFIX, file_digest
from agetool.jobs.archive.age_table import AgeTable, with_row
from agetool.jobs.archive.casting import Casting, with_cast
from agetool.jobs.archive.manifest import MANIFEST_FOLDER, Entry, Manifest, as_json, stat_signature
from agetool.jobs.archive.walk import InputFile, root_of, walk
from agetool.pipeline.analyse import open_footage
from agetool.pipeline.job_settings import JobSettings
from agetool.pipeline.paths import check_input, label_of, output_name_for
from agetool.pipeline.request import settings_of
from agetool.pipeline.summary import FileSummary

MAX_SUFFIXES = 12  # suffixes that the note on ignored files lists
CAST_MARK = "+"  # in an entry's settings, before the digest of what a cast sheet asks


@dataclass(frozen=True)
class ArchiveRequest:
    """The arguments of `age` that concern an archive as a whole. `output` is a folder."""

    inputs: Sequence[Path]
    output: Path
    changes: Sequence[Change]
    table: AgeTable | None
    overwrite: bool
    dry_run: bool
    report: Path | None
    casting: Casting | None = None

    def check(self) -> None:
        """Raise if the output folder could overwrite an input, or the table conflicts with --to."""
        output = self.output.resolve()
        if self.output.is_file():
            raise AgetoolError(f"{self.output} is a file, and needs to be a folder. Change -o.")
        for root in (root_of(path).resolve() for path in self.inputs):
            if output == root:
                raise AgetoolError(
                    f"{self.output} is the input, which is never overwritten. Change -o."
                )
            is_new = not (output / MANIFEST_FOLDER).exists()
            if (
                output.is_relative_to(root)
                and is_new
                and output.is_dir()
                and any(walk([output], []))
            ):
                raise AgetoolError(
                    f"{self.output} is inside the input and holds inputs. Put -o outside it."
                )
        if self.table and self.table.has_targets and len(self.changes) > 1:
            raise AgetoolError(f"{self.table.path} gives targets of its own. Give --to one age.")


class Planner:
    """Compares the inputs with the manifest and the output folder, and lists the work to do."""

    def __init__(
        self, archive: ArchiveRequest, job_settings: JobSettings, manifest: Manifest
    ) -> None:
        self._archive, self._manifest = archive, manifest
        self._lossless = job_settings.request.encoding.lossless
        self._settings = job_settings.choices
        # Like the sheet itself, this says whom to edit, and touches only files with an edit.
        self._only = self._settings.pop("only", None) if archive.casting else None
        self._settings_of = cache(settings_of)  # or a guide would be read again for every file
        self._weights = job_settings.models.weights_digest[:16]
        self._kept_unknown = self._kept_other_weights = 0  # counts of kept results
        output = archive.output.resolve()
        roots = {root_of(path).resolve() for path in archive.inputs}
        named = {
            path.resolve() for path in (*job_settings.request.files, *archive.changes[0].files)
        }
        # No output may go to a reference file or under an input. An input that contains the output
        # folder is exempt, since the walk skips that folder.
        self._forbidden = {root for root in roots if not output.is_relative_to(root)} | named
        # The last output folder checked, its resolved path, and whether that is forbidden.
        self._last_folder: tuple[Path, Path, bool] = (Path(), Path(), False)
        self._ignores_case = (archive.output / MANIFEST_FOLDER.upper()).exists()
        self._cleaned: set[Path] = set()

    def plan(self) -> list[str]:
        """Fill the manifest's plan, and return what the user should know of the whole run."""
        archive, ignored = self._archive, Counter[str]()
        sheet = archive.casting and archive.casting.sheet.path
        contact_sheet = sheet and sheet.with_suffix(".contacts.png").resolve()
        for found in walk(archive.inputs, [archive.output], ignored):
            if found.problem:
                self._refuse(found.source, found.problem)
                continue
            if sheet and found.source.suffix == ".png" and found.source.resolve() == contact_sheet:
                continue
            if archive.casting:
                self._add_cast(found, archive.casting)
                continue
            row = archive.table and archive.table.row_for(found.source)
            for change in archive.changes:
                folder = Path(label_of(change) if len(archive.changes) > 1 else "")
                place = folder / found.place.with_name(
                    output_name_for(found.source, self._lossless)
                )
                self._add(found, place, with_row(row.value, change) if row else change)
        if not self._manifest.count():
            raise AgetoolError(
                f"{archive.inputs[0]} holds no clips or photos. Name a sequence as plate.####.exr."
            )
        for row in archive.table.unused() if archive.table else ():
            assert archive.table
            where = f"Line {row.line} of {archive.table.path}"
            self._refuse(
                Path(row.name),
                f"{where} names {row.name}, which is not among the input files. "
                "Give each file its own row.",
            )
        return [*(archive.table.notes if archive.table else ()), *self._notes(ignored)]

    def _notes(self, ignored: Counter[str]) -> Iterator[str]:
        if ignored:
            kinds = ", ".join(
                f"{n} {suffix or 'without a suffix'}"
                for suffix, n in ignored.most_common(MAX_SUFFIXES)
            )
            more = ", and more" * (len(ignored) > MAX_SUFFIXES)
            yield f"Files that are not named as photos or clips were passed over: {kinds}{more}."
        if self._kept_unknown:
            yield (
                f"Results kept from an older agetool: {self._kept_unknown}. It did not "
                "record their settings, which may differ from these. --overwrite redoes them."
            )
        if self._kept_other_weights:
            yield (
                f"Results kept from other built-in models: {self._kept_other_weights}. "
                "--overwrite redoes them."
            )

    def _refuse(self, source: Path, problem: str) -> None:
        self._manifest.plan(None, source, summary=as_json(FileSummary.failure(source, problem)))

    def _is_forbidden(self, output: Path) -> bool:
        if output.parent != self._last_folder[0]:
            real = output.parent.resolve()
            self._last_folder = (
                output.parent,
                real,
                any(f in self._forbidden for f in (real, *real.parents)),
            )
        return self._last_folder[2] or self._last_folder[1] / output.name in self._forbidden

    def _add_cast(self, found: InputFile, casting: Casting) -> None:
        source = found.source
        if (
            faces := casting.faces_in(digest := casting.digest_of(source, found.place))
        ) is not None:
            place = found.place.with_name(output_name_for(source, self._lossless))
            if not self._archive.dry_run and not self._manifest.entry(
                os.fsencode(place.as_posix())
            ):
                self._follow_move(found, place, digest or "")
            self._add(found, place, self._archive.changes[0], faces)
            return
        try:
            check_input(source)
            open_footage(source, None).frame_at(0)
            problem = f"{source} is new or has changed since the scan. Run `agetool scan` again."
            summary = FileSummary.failure(source, problem)
        except AgetoolError as error:  # which is why the scan passed over it
            summary = FileSummary.failure(
                source, str(error), isinstance(error, UnsupportedFileError)
            )
        self._manifest.plan(None, source, summary=as_json(summary))

    @cached_property
    def _earlier_places(self) -> dict[str, list[bytes]]:
        return self._manifest.places_by_digest()

    def _follow_move(self, found: InputFile, place: Path, digest: str) -> None:
        """Move a cast sheet's result as its source was moved, so that no stale one stays behind."""
        folder = self._archive.output
        for key in self._earlier_places.get(digest, ()):
            entry, old = self._manifest.entry(key), Path(os.fsdecode(key))
            if not entry or not entry.summary or CAST_MARK not in (entry.settings or ""):
                continue
            summary, new = FileSummary.parsed(entry.summary), folder / place
            is_free = not os.path.lexists(new) and not self._is_forbidden(new)
            is_whole = (folder / old).is_file() and old.suffix.lower() == place.suffix.lower()
            if is_free and is_whole and not os.path.lexists(entry.source):
                new.parent.mkdir(parents=True, exist_ok=True)
                (folder / old).rename(new)
                moved = replace(entry, summary=as_json(replace(summary, output=new)))
                self._manifest.forget(key)
                # Its sidecars are copied when it is done again.
                moved = replace(moved, sidecars=None) if found.sidecars else moved
                self._manifest.store(os.fsencode(place.as_posix()), moved)
                self._manifest.commit()
                return

    def _add(
        self, found: InputFile, place: Path, change: Change, faces: Sequence[CastFace] | None = None
    ) -> None:
        """Plan one output: keep an earlier result, refuse it, or add a task."""
        source, output = found.source, self._archive.output / place
        key = os.fsencode(place.as_posix())
        claim = os.fsencode(place.as_posix().casefold()) if self._ignores_case else key
        if other := self._manifest.planned_source(claim):
            if other.resolve() != source.resolve():  # one file may be named twice
                self._refuse(
                    source,
                    f"{source} and {other} would share {output}. Rename one.",
                )
            return
        if self._is_forbidden(output):
            self._refuse(source, f"{output} would overwrite or join the inputs. Put -o elsewhere.")
            return
        sidecars = [
            (name, _size_and_mtime(stat_signature(source.with_name(name))))
            for name in found.sidecars
        ]
        source_state = os.fsencode(source.absolute()), stat_signature(source) or ""
        settings = _digest(self._settings | self._settings_of(change))
        if faces is not None and self._archive.casting:
            edits = self._archive.casting.edits_in(faces)
            settings += f"{CAST_MARK}{_digest(edits and [edits, self._only])}"
        current = Entry(
            *source_state, None, settings, weights=self._weights, sidecars=_digest(sidecars)
        )
        previous = self._manifest.entry(key)
        is_same = bool(previous and self._is_same_source(previous, current, source))
        names = {output, output.with_name(source.name)}  # an unedited clip keeps its name
        if previous and is_same and self._keeps(previous, current, any(map(stat_signature, names))):
            if (previous.source, previous.source_mark) != source_state:
                self._manifest.store(
                    key, replace(previous, source=source_state[0], source_mark=source_state[1])
                )
            self._keep(claim, source, previous, faces)
            return
        previous = previous if previous and (is_same or previous.source == current.source) else None
        ours = [name for name in names if previous and _is_ours(name, source, previous)]
        if previous and self._is_users(previous, current, ours, names):
            self._keep(claim, source, previous, faces, is_users=True)
            return
        for name in (name for name in names if os.path.lexists(name)):
            if problem := self._why_not_replaceable(
                source, name, previous if name in ours else None, current
            ):
                self._refuse(source, problem)
                return
        if previous and not previous.summary:
            self._delete_drafts(output.parent)
        task: dict[str, object] = {
            "place": place.as_posix(),
            "change": asdict(change),
            "sidecars": found.sidecars,
        }
        task["faces"] = None if faces is None else list(map(asdict, faces))
        entry = [source_state[1], current.settings, current.weights, current.sidecars]
        self._manifest.plan(claim, source, task | {"entry": entry, "old": [n.name for n in ours]})

    def _keep(
        self,
        claim: bytes,
        source: Path,
        entry: Entry,
        faces: Sequence[CastFace] | None,
        is_users: bool = False,
    ) -> None:
        text = entry.summary
        if faces is not None and text:
            summary = with_cast(FileSummary.parsed(text), faces)
            text = as_json(replace(summary, input=source, is_users=is_users))
        self._manifest.plan(claim, source, 0, text)

    def _is_users(
        self, previous: Entry, current: Entry, ours: list[Path], names: set[Path]
    ) -> bool:
        """Say whether a cast sheet asks to redo a result that the user has changed since."""
        is_done = (
            previous.is_complete(any(name.is_file() for name in names)) and previous.output_mark
        )
        is_recast = self._archive.casting and _is_same_run(previous, current)
        return bool(is_recast and is_done and not ours and not self._archive.overwrite)

    def _keeps(self, previous: Entry, current: Entry, is_there: bool) -> bool:
        """Say whether an earlier result of the same source is to be kept, and count it."""
        if not previous.is_complete(is_there):
            return False
        if previous.settings is None:
            is_kept = is_there and not self._archive.overwrite
            self._kept_unknown += is_kept
            return is_kept
        if (previous.settings, previous.sidecars) != (current.settings, current.sidecars):
            return False
        if previous.weights != current.weights:
            self._kept_other_weights += not self._archive.overwrite
            return not self._archive.overwrite
        return True

    @staticmethod
    def _is_same_source(previous: Entry, current: Entry, source: Path) -> bool:
        """Compare path, size and times, and then the content if the file was moved or touched."""
        if (previous.source, previous.source_mark) == (current.source, current.source_mark):
            return True
        is_same_size = (
            previous.source_mark.partition(" ")[0] == current.source_mark.partition(" ")[0]
        )
        return (
            is_same_size and previous.digest is not None and previous.digest == file_digest(source)
        )

    def _why_not_replaceable(
        self, source: Path, output: Path, written_by: Entry | None, current: Entry
    ) -> str | None:
        """Return why the existing `output` may not be replaced, or None if it may.

        `written_by` is the entry of the run that wrote it, if nobody has changed it since.
        """
        if output.is_dir():
            return f"{output} is a folder, where a file has to go. Move it."
        if source.resolve() == output.parent.resolve() / output.name:
            return f"{output} is the input, which is never overwritten. Change -o."
        if self._archive.overwrite or (written_by and _is_same_run(written_by, current)):
            return None
        if (
            written_by and written_by.settings is None and not written_by.summary
        ):  # left by a killed run
            return None
        if written_by:
            which = "other" if written_by.settings else "unknown"
            return f"{output} was made with {which} settings. Change -o, or pass --overwrite."
        return f"{output} exists, and is not as agetool left it. Move it, or pass --overwrite."

    def _delete_drafts(self, folder: Path) -> None:
        """Delete the drafts that a killed run left."""
        if folder not in self._cleaned and not self._archive.dry_run:
            self._cleaned.add(folder)
            for draft in folder.glob(f"{DRAFT_PREFIX}*"):
                shutil.rmtree(draft, ignore_errors=True)


def _digest(value: object) -> str:
    text = json.dumps(value, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _is_same_run(previous: Entry, current: Entry) -> bool:
    """Say whether their settings differ at most in what a cast sheet asks."""
    first, second = ((each.settings or "").partition(CAST_MARK)[:2] for each in (previous, current))
    return bool(previous.settings) and first == second


def _is_ours(output: Path, source: Path, previous: Entry) -> bool:
    """Say whether a run wrote `output` and nobody has changed it, so that it may be replaced."""
    if not (signature := stat_signature(output)):
        return False
    is_link = source.exists() and output.samefile(source)
    return (
        is_link
        or not previous.summary
        or _size_and_mtime(previous.output_mark) == _size_and_mtime(signature)
    )


def _size_and_mtime(signature: str | None) -> str | None:
    """Drop the ctime from a signature, since a change of permissions alters it."""
    return signature and signature.rpartition(" ")[0]
