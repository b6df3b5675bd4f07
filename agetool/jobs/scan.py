"""`scan`, which writes a cast sheet of the people in footage, and `save_person`."""

import os
import shutil
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from itertools import count
from pathlib import Path

from agetool.cast import contact_sheet, sheet_writer
from agetool.cast.role import Role
from agetool.cast.saved_person import SUFFIX, SavedPerson
from agetool.cast.sheet import CastSheet
from agetool.errors import AgetoolError, with_limits_explained
from agetool.files import check_outputs, relative_path
from agetool.jobs.archive.scan import FolderScan
from agetool.media.photos.photo import save_picture
from agetool.pipeline.analyse import cached_analysis, open_footage
from agetool.pipeline.models import Models
from agetool.pipeline.paths import Paths, as_paths, check_input, inputs_of
from agetool.pipeline.pools import check_jobs
from agetool.pipeline.references import Reference
from agetool.pipeline.selection import age_of, roles_for_groups, split_off_match
from agetool.pipeline.summary import Scan, ScannedPerson
from agetool.pipeline.work_folder import delivered_outputs, open_work_folder
from agetool.progress import Progress, silent
from agetool.tracking.analysis import Analysis
from agetool.tracking.grouping import grouped
from agetool.tracking.track import views_of


@with_limits_explained
def scan(
    source: str | Path,
    sheet: str | Path,
    *,
    match: Paths = (),
    colorspace: str | None = None,
    work_dir: str | Path | None = None,
    jobs: int | str | None = None,
    models: Models | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Scan:
    """Write a cast sheet, and beside it the contact sheet and the analysis.

    Each file in `match` is one person, who takes that file's name. A folder's sheet that is
    there already is brought up to date.
    """
    source, sheet, work_folder = Path(source), Path(sheet), Path(work_dir) if work_dir else None
    if not (is_folder := os.path.isdir(source)):  # noqa: PTH112
        check_input(source)
    if sheet.suffix.lower() != ".toml":
        raise AgetoolError(f"Cannot write a cast sheet as {sheet}. End it in .toml.")
    if is_folder:
        check_jobs(jobs)
        models = models or Models()
        examples = [Reference.read(path, models) for path in as_paths(match)]
        return FolderScan(
            source, sheet, examples, colorspace, models, jobs, overwrite, progress
        ).run()
    analysis_path, first_page = sheet.with_suffix(".analysis"), sheet.with_suffix(".contacts.png")
    inputs, ours = [*inputs_of(source), *as_paths(match)], delivered_outputs(sheet, work_folder)
    check_outputs([sheet, analysis_path, first_page], inputs, overwrite, ours)
    footage, models = open_footage(source, colorspace), models or Models()
    references = [Reference.read(path, models) for path in as_paths(match)]
    with open_work_folder(sheet, work_folder) as work:
        with cached_analysis(footage, work, models, progress) as (analysis, file):
            roles, looks = _named_roles(analysis, references, sheet, models)
            ages = [age_of(role.tracks, models) for role in roles]
            folder, drafts = work.drafts(sheet), {}
            pages = contact_sheet.contact_pages(list(zip(roles, ages, strict=True)), analysis)
            for number, page in enumerate(pages, 1):
                path = sheet.with_suffix(f".contacts-{number}.png") if number > 1 else first_page
                drafts[path] = folder / f"{number}.png"
                save_picture(page, drafts[path], altered=False)
            check_outputs(list(drafts), inputs, overwrite, ours)
            header = {
                "source": relative_path(source, sheet.parent),
                "analysis": analysis_path.name,
                "colorspace": colorspace,
            }
            people = [
                (role, age, looks.get(role.name)) for role, age in zip(roles, ages, strict=True)
            ]
            text = sheet_writer.sheet_text(
                header | {"fingerprint": analysis.fingerprint}, people, analysis
            )
            scanned_people = [_scanned_person(role, age, analysis) for role, age, _ in people]
            result = Scan(
                sheet,
                list(drafts),
                analysis_path,
                len(analysis.cuts),
                scanned_people,
                footage.notes,
            )
        work.check_space(0, [(analysis_path, file.stat().st_size)])
        drafts[analysis_path], drafts[sheet] = (
            shutil.copyfile(file, folder / "analysis"),
            folder / "sheet",
        )
        drafts[sheet].write_text(text, "utf-8")
        work.deliver(drafts)
    return result


def _named_roles(
    analysis: Analysis, references: Sequence[Reference], sheet: Path, models: Models
) -> tuple[list[Role], dict[str, str]]:
    """Return the roles, matches named after their references, and `.person` paths by name.

    The paths are relative to the sheet.
    """
    groups = grouped(analysis.tracks, models.face_models.recognise.thresholds)
    roles, named, looks = roles_for_groups(groups, models), list[Role](), {}
    for reference in references:
        matched, roles = split_off_match(roles, groups, [reference], models)
        if matched:
            taken = {role.name for role in (*named, *roles)}
            names = (f"{matched.name}-{n}" if n > 1 else matched.name for n in count(1))
            named.append(replace(matched, name=next(name for name in names if name not in taken)))
            if matched.saved:
                looks[named[-1].name] = relative_path(reference.path, sheet.parent)
    return [*named, *roles], looks


def _scanned_person(role: Role, age: float, analysis: Analysis) -> ScannedPerson:
    return ScannedPerson(
        role.name,
        round(age, 1),
        sheet_writer.screen_time(role, analysis),
        sheet_writer.shots_of(role, analysis),
        [track.name for track in role.tracks],
        {track.name: doubt for track, doubt in role.doubts.items() if track in role.tracks},
    )


def save_person(
    sheet: str | Path, name: str, output: str | Path, *, overwrite: bool = False
) -> None:
    """Save a person's face crops and look, for `match` and for the `look` of other sheets."""
    sheet, output = Path(sheet), Path(output)
    if output.suffix.lower() != SUFFIX:
        raise AgetoolError(f"Cannot save a person as {output}. End it in {SUFFIX}.")
    cast = CastSheet(sheet)
    with closing(cast.analysis.store):
        check_outputs([output], cast.files, overwrite)
        role = cast.role_of(name)
        if not role.tracks and not role.saved:
            raise AgetoolError(f"{role.name} has no tracks in {sheet}. Choose someone who has.")
        change = role.saved.fill_defaults(cast.look_of(role)) if role.saved else cast.look_of(role)
        views = role.saved.views if role.saved else views_of(role.tracks)
    SavedPerson.of(views, change).write(output)
