"""`agetool scan` and `agetool save`."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import agetool
from agetool.cli import options
from agetool.cli.progress_bars import show_progress
from agetool.cli.summary_text import MAX_LISTED, counted


def run(
    source: Annotated[
        Path,
        Argument(metavar="INPUT", readable=False, help="A clip, a sequence, a photo or a folder."),
    ],
    output: Annotated[
        Path, Option("--output", "-o", readable=False, help="The cast sheet to write, a .toml.")
    ],
    match: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE", help="Name someone after this photo or .person file. May be repeated."
        ),
    ] = None,
    colorspace: options.Colorspace = None,
    work_dir: options.WorkDir = None,
    jobs: options.Jobs = "auto",
    weights: options.Weights = None,
    detector: options.Detector = None,
    estimator: options.Estimator = None,
    recogniser: options.Recogniser = None,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
    as_json: options.Json = False,
) -> None:
    """Find the people, and write a cast sheet in which to give them ages.

    Beside it go a contact sheet of their faces, and the analysis that `age` reuses. Scan a folder
    again to take in its new files.

    Example: agetool scan edit.mov -o cast.toml
    """
    models = agetool.Models(
        weights, detector, device.lower(), recogniser=recogniser, estimator=estimator
    )
    with show_progress(quiet) as progress:
        found = agetool.scan(
            source,
            output,
            match=match or (),
            colorspace=colorspace,
            work_dir=work_dir,
            jobs=options.workers(jobs),
            models=models,
            overwrite=overwrite,
            progress=progress,
        )
    if as_json:
        print(json.dumps(asdict(found), default=str))
    extent = counted(found.shots, "shot") if found.shots else counted(found.files, "file")
    lines = [f"{output}: {counted(len(found.people), 'person')} in {extent}."]
    for person in sorted(found.people, key=lambda person: -person.screen_time)[:MAX_LISTED]:
        check = f"; check {', '.join(person.doubts)}" if person.doubts else ""
        seen = f"{person.screen_time:g} s in {counted(len(person.shots), 'shot')}"
        seen = seen if found.shots else counted(len(person.tracks), "face")
        lines.append(f"  {person.name}: about {person.estimated_age:.0f}, {seen}{check}.")
    lines.append(
        f"Their faces are in {found.contact_sheets[0]}. Give them ages in the sheet, or run "
        f"`agetool review {output}`."
    )
    notes = [*(f"{source}: {note}" for note in found.notes), *models.notes]
    for line in ([] if quiet else lines) + notes:
        print(line, file=sys.stderr)


def save(
    sheet: Annotated[Path, Argument(metavar="SHEET", readable=False, help="A cast sheet.")],
    name: Annotated[str, Argument(metavar="NAME", help="A person in it.")],
    output: Annotated[Path, Option("--output", "-o", readable=False, help="A .person file.")],
    overwrite: options.Overwrite = False,
) -> None:
    """Save a person, to find them in other files and give them the same wrinkles there.

    Example: agetool save cast.toml person-1 -o lead.person
    """
    agetool.save_person(sheet, name, output, overwrite=overwrite)
    print(f"Wrote {output}. Use it with --match, or as a sheet's `look`.", file=sys.stderr)
