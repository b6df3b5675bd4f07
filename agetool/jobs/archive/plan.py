"""Deciding what each file of an archive needs: nothing, work, or a refusal."""

import hashlib
import json
import os
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from agetool.cast.change import Change
from agetool.errors import AgetoolError
from agetool.files import DRAFTS, file_digest
from agetool.jobs.archive.manifest import FOLDER, Entry, Manifest, as_json, mark_of
from agetool.jobs.archive.table import AgeTable, applied
from agetool.jobs.archive.walk import InputFile, root_of, walk
from agetool.pipeline.job_settings import JobSettings
from agetool.pipeline.paths import label_of, name_for
from agetool.pipeline.request import beyond_defaults
from agetool.pipeline.summary import FileSummary

MOST_KINDS = 12  # of file that a note names


@dataclass(frozen=True)
class ArchiveRequest:
    inputs: Sequence[Path]
    output: Path
    changes: Sequence[Change]
    table: AgeTable | None
    overwrite: bool
    dry_run: bool
    report: Path | None

    def check(self) -> None:
        """Refuse what could lose an input."""
        output = self.output.resolve()
        if self.output.is_file():
            raise AgetoolError(f"{self.output} is a file, and needs to be a folder. Change -o.")
        for root in (root_of(path).resolve() for path in self.inputs):
            if output == root:
                raise AgetoolError(
                    f"{self.output} is the input, which is never overwritten. Change -o."
                )
            is_new = not (output / FOLDER).exists()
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
    def __init__(
        self, archive: ArchiveRequest, job_settings: JobSettings, manifest: Manifest
    ) -> None:
        self._archive, self._manifest = archive, manifest
        self._lossless = job_settings.request.encoding.lossless
        self._settings, self._weights = (
            job_settings.settings,
            job_settings.models.weights_digest[:16],
        )
        self._of_unknown_settings = self._of_other_weights = 0  # results that were kept
        output = archive.output.resolve()
        roots = {root_of(path).resolve() for path in archive.inputs}
        named = {
            path.resolve() for path in (*job_settings.request.match, *job_settings.request.exclude)
        }
        # Where the output is inside an input, it is never read. Anywhere else it must not land.
        self._forbidden = {root for root in roots if not output.is_relative_to(root)} | named
        self._real: tuple[Path, Path, bool] = (Path(), Path(), False)
        self._ignores_case = (archive.output / FOLDER.upper()).exists()
        self._swept: set[Path] = set()

    def plan(self) -> list[str]:
        """Fill the manifest's plan, and return what the user should know of the whole run."""
        archive, others = self._archive, Counter[str]()
        for found in walk(archive.inputs, [archive.output], others):
            if found.problem:
                self._refuse(found.source, found.problem)
                continue
            row = archive.table and archive.table.row_for(found.source)
            for change in archive.changes:
                folder = Path(label_of(change) if len(archive.changes) > 1 else "")
                place = folder / found.place.with_name(name_for(found.source, self._lossless))
                self._add(found, place, applied(row.value, change) if row else change)
        if not self._manifest.count():
            raise AgetoolError(
                f"{archive.inputs[0]} holds no clips or photos. Name a sequence as plate.####.exr."
            )
        for row in archive.table.unused() if archive.table else ():
            assert archive.table
            where = f"Line {row.line} of {archive.table.path}"
            self._refuse(
                Path(row.name),
                f"{where} names {row.name}, which is not among the inputs. Check it.",
            )
        return [*(archive.table.notes if archive.table else ()), *self._notes(others)]

    def _notes(self, others: Counter[str]) -> Iterator[str]:
        if others:
            kinds = ", ".join(
                f"{n} {suffix or 'without a suffix'}"
                for suffix, n in others.most_common(MOST_KINDS)
            )
            more = ", and more" * (len(others) > MOST_KINDS)
            yield f"Files that are not named as photos or clips were passed over: {kinds}{more}."
        if self._of_unknown_settings:
            yield (
                f"Results kept from an older agetool: {self._of_unknown_settings}. It did not "
                "record their settings, which may differ from these. --overwrite redoes them."
            )
        if self._of_other_weights:
            yield (
                f"Results kept from other built-in models: {self._of_other_weights}. "
                "--overwrite redoes them."
            )

    def _refuse(self, source: Path, problem: str) -> None:
        self._manifest.plan(None, source, summary=as_json(FileSummary.failure(source, problem)))

    def _lands_on_input(self, output: Path) -> bool:
        if output.parent != self._real[0]:
            real = output.parent.resolve()
            self._real = (
                output.parent,
                real,
                any(f in self._forbidden for f in (real, *real.parents)),
            )
        return self._real[2] or self._real[1] / output.name in self._forbidden

    def _add(self, found: InputFile, place: Path, change: Change) -> None:
        source, output, key = (
            found.source,
            self._archive.output / place,
            os.fsencode(place.as_posix()),
        )
        claim = os.fsencode(place.as_posix().casefold()) if self._ignores_case else key
        if other := self._manifest.claimant(claim):
            if other.resolve() != source.resolve():  # one file that was named twice is no fault
                self._refuse(
                    source,
                    f"{source} and {other} would share {output}. Rename one.",
                )
            return
        if self._lands_on_input(output):
            self._refuse(source, f"{output} would overwrite or join the inputs. Put -o elsewhere.")
            return
        sidecars = [(name, _content(mark_of(source.with_name(name)))) for name in found.sidecars]
        marks = os.fsencode(source.absolute()), mark_of(source) or ""
        settings = _digest(self._settings | beyond_defaults(change))
        now = Entry(*marks, None, settings, weights=self._weights, sidecars=_digest(sidecars))
        known = self._manifest.entry(key)
        is_same = bool(known and self._is_same_source(known, now, source))
        names = {output, output.with_name(source.name)}  # a clip keeps its own if it is not edited
        if known and is_same and self._keeps(known, now, any(map(mark_of, names))):
            if (known.source, known.source_mark) != marks:
                self._manifest.store(key, replace(known, source=marks[0], source_mark=marks[1]))
            self._manifest.plan(claim, source, 0, known.summary)
            return
        known = known if known and (is_same or known.source == now.source) else None
        ours = [name for name in names if known and _is_ours(name, source, known)]
        for name in (name for name in names if os.path.lexists(name)):
            if problem := self._obstacle(source, name, known if name in ours else None, now):
                self._refuse(source, problem)
                return
        if known and not known.summary:
            self._sweep(output.parent)
        task = {"place": place.as_posix(), "change": asdict(change), "sidecars": found.sidecars}
        entry = [marks[1], now.settings, now.weights, now.sidecars]
        self._manifest.plan(claim, source, task | {"entry": entry, "old": [n.name for n in ours]})

    def _keeps(self, known: Entry, now: Entry, is_there: bool) -> bool:
        """Say whether an earlier result of the same source is to be kept, and count it."""
        if not known.stands(is_there):
            return False
        if known.settings is None:
            is_kept = is_there and not self._archive.overwrite
            self._of_unknown_settings += is_kept
            return is_kept
        if (known.settings, known.sidecars) != (now.settings, now.sidecars):
            return False
        if known.weights != now.weights:
            self._of_other_weights += not self._archive.overwrite
            return not self._archive.overwrite
        return True

    @staticmethod
    def _is_same_source(known: Entry, now: Entry, source: Path) -> bool:
        """A file that was moved, copied or touched is read, to see if it is the same."""
        if (known.source, known.source_mark) == (now.source, now.source_mark):
            return True
        is_as_long = known.source_mark.partition(" ")[0] == now.source_mark.partition(" ")[0]
        return is_as_long and known.digest is not None and known.digest == file_digest(source)

    def _obstacle(self, source: Path, output: Path, maker: Entry | None, now: Entry) -> str | None:
        """`maker` is the entry of the run that wrote `output`, if nobody has changed it since."""
        if output.is_dir():
            return f"{output} is a folder, where a file has to go. Move it."
        if source.resolve() == output.parent.resolve() / output.name:
            return f"{output} is the input, which is never overwritten. Change -o."
        if self._archive.overwrite or (maker and maker.settings == now.settings):
            return None
        if maker and maker.settings is None and not maker.summary:  # a killed run's, half done
            return None
        if maker:
            which = "other" if maker.settings else "unknown"
            return f"{output} was made with {which} settings. Change -o, or pass --overwrite."
        return f"{output} exists, and is not as agetool left it. Move it, or pass --overwrite."

    def _sweep(self, folder: Path) -> None:
        """Delete the drafts that a killed run left."""
        if folder not in self._swept and not self._archive.dry_run:
            self._swept.add(folder)
            for draft in folder.glob(f"{DRAFTS}*"):
                shutil.rmtree(draft, ignore_errors=True)


def _digest(value: object) -> str:
    text = json.dumps(value, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _is_ours(output: Path, source: Path, known: Entry) -> bool:
    """Only what a run wrote, and nobody has changed since, is replaced unasked."""
    if not (mark := mark_of(output)):
        return False
    is_link = source.exists() and output.samefile(source)
    return is_link or not known.summary or _content(known.output_mark) == _content(mark)


def _content(mark: str | None) -> str | None:
    return mark and mark.rpartition(" ")[0]
