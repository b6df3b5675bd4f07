"""`agetool age`."""

import json
import sys
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import agetool
from agetool.cli import options
from agetool.cli.progress_bars import shown
from agetool.cli.summary_text import MOST_LISTED, Tally, described

PARTLY_DONE = 3


def run(
    sources: Annotated[
        list[Path],
        Argument(
            metavar="INPUT...",
            readable=False,
            help="Clips, photos, folders and patterns, or one sequence such as plate.####.exr.",
        ),
    ],
    output: Annotated[
        Path, Option("--output", "-o", readable=False, help="The file or folder to write.")
    ],
    to: Annotated[
        str | None, Option(metavar="AGES", help="The age to show, up to 100, or several: 40,60,80.")
    ] = None,
    by: Annotated[
        str | None, Option(metavar="YEARS", help="Years to add; may be negative.")
    ] = None,
    table: Annotated[
        Path | None, Option(metavar="CSV", help="Gives files their own ages: file, from, to, by.")
    ] = None,
    cast: Annotated[
        Path | None,
        Option(metavar="SHEET", help="Take people and ages from `agetool scan`'s sheet."),
    ] = None,
    match: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="Edit only the person in this photo or .person file. May be repeated.",
        ),
    ] = None,
    exclude: Annotated[
        list[Path] | None,
        Option("--except", metavar="FILE", help="Leave this person alone. May be repeated."),
    ] = None,
    only: Annotated[
        str | None, Option(metavar="largest", help="Edit only the main person.")
    ] = None,
    source_age: options.SourceAge = None,
    sex: options.Sex = "auto",
    race: options.Race = "auto",
    strength: options.Strength = 1.0,
    hair: options.Hair = "auto",
    seed: options.Seed = 0,
    start: Annotated[
        str | None,
        Option(metavar="TIME", help="Render from here: seconds, a timecode, or a frame as 86f."),
    ] = None,
    end: Annotated[str | None, Option(metavar="TIME", help="And up to here.")] = None,
    matte: Annotated[
        Path | None, Option(metavar="PATH", help="Also write the edit's mask.")
    ] = None,
    compare: Annotated[
        Path | None, Option(metavar="PATH", help="Also write before and after, side by side.")
    ] = None,
    colorspace: options.Colorspace = None,
    work_dir: options.WorkDir = None,
    codec: Annotated[
        str | None,
        Option(metavar="NAME", help="An FFmpeg encoder. By default, the source's family."),
    ] = None,
    crf: Annotated[
        float | None, Option(help="Quality; lower is better. By default, visually lossless.")
    ] = None,
    preset: Annotated[
        str | None, Option(metavar="NAME", help="The encoder's speed preset.")
    ] = None,
    lossless: Annotated[bool, Option("--lossless", help="Write FFV1, in .mkv.")] = False,
    unchanged: Annotated[
        str, Option(metavar="copy|link|skip", help="What to do with a file that has no edit.")
    ] = "copy",
    report: Annotated[
        Path | None, Option(metavar="HTML", help="Write a page of before and after.")
    ] = None,
    jobs: Annotated[
        str,
        Option(metavar="N|auto", help="Processes. By default, as many as cores and memory allow."),
    ] = "auto",
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Do the work on this Ray cluster.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would be done.")] = False,
    weights: options.Weights = None,
    detector: options.Detector = None,
    estimator: options.Estimator = None,
    recogniser: options.Recogniser = None,
    device: options.Device = "auto",
    batch_size: Annotated[int, Option(help="People in each run of the CAAE.")] = 8,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
    as_json: options.Json = False,
) -> None:
    """Make faces older or younger. De-ageing stops at 18, and skips faces that may be younger.

    If a run is stopped, the same command carries on from there.

    Example: agetool age interview.mp4 -o older.mp4 --to 75
    """
    look: dict[str, Any] = {"source_age": source_age, "strength": strength, "seed": seed}
    look |= options.traits(sex, race, hair)
    if to is None and by is None and (cast or table):
        # The library refuses any look beside a sheet.
        changes = [given] if (given := agetool.Change(by=0, **look)) != agetool.Change(by=0) else []
    else:
        aims = product(options.numbers_in(to, "--to"), options.numbers_in(by, "--by"))
        changes = [agetool.Change(*aim, **look) for aim in aims]
    encoding = agetool.Encoding(codec, crf, preset, lossless)
    with shown(quiet) as progress:
        summary = agetool.age(
            sources,
            output,
            changes,
            cast=cast,
            table=table,
            exclude=exclude or (),
            unchanged=unchanged,
            report=report,
            jobs=int(jobs) if jobs.isdecimal() else jobs.lower(),
            ray=ray,
            dry_run=dry_run,
            match=match or (),
            only=only,
            start=start,
            end=end,
            matte=matte,
            compare=compare,
            colorspace=colorspace,
            work_dir=work_dir,
            encoding=encoding,
            models=agetool.Models(
                weights, detector, device.lower(), batch_size, recogniser, estimator
            ),
            overwrite=overwrite,
            progress=progress,
        )
    if as_json:  # a file at a time, since an archive's would fill the memory
        before, _, after = json.dumps(asdict(replace(summary, files=[]))).partition("]")
        print(before, end="")
        for number, file in enumerate(summary.files):
            print(", " * bool(number) + json.dumps(asdict(file), default=str), end="")
        print(f"]{after}")
    tally = Tally()
    for file in summary.files:
        tally.add(file)
        for line in described(file, quiet, is_one_of_many=len(summary.files) > MOST_LISTED):
            print(line, file=sys.stderr)
    for note in summary.notes:
        print(note, file=sys.stderr)
    if len(summary.files) > 1 and (tally.failed or not quiet):
        print(tally, file=sys.stderr)
    if not quiet and not dry_run:
        if report:
            print(f"Open {report} to see before and after.", file=sys.stderr)
        print(f"Device: {summary.device}. Detector: {summary.detector}.", file=sys.stderr)
    if tally.failed:
        raise Exit(PARTLY_DONE if tally.failed < len(summary.files) else 1)
