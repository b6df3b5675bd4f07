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
from agetool.cli.progress_bars import show_progress
from agetool.cli.summary_text import MAX_LISTED, Tally, summary_lines

PARTLY_DONE = 3  # the exit status when some files failed, but not all


def run(
    output: Annotated[
        Path, Option("--output", "-o", readable=False, help="The file or folder to write.")
    ],
    sources: Annotated[
        list[Path] | None,
        Argument(
            metavar="INPUT...",
            readable=False,
            help="Clips, photos, folders and patterns, or one sequence such as plate.####.exr.",
        ),
    ] = None,
    to: Annotated[
        str | None, Option(metavar="AGES", help="The target age, up to 100, or several: 40,60,80.")
    ] = None,
    by: Annotated[
        str | None,
        Option(metavar="YEARS", help="Years to add. A negative number makes faces younger."),
    ] = None,
    table: Annotated[
        Path | None,
        Option(metavar="CSV", help="Each file's ages and regions, in columns such as file and to."),
    ] = None,
    cast: Annotated[
        Path | None,
        Option(
            metavar="SHEET",
            help="Take people and ages from a cast sheet, which `agetool scan` writes.",
        ),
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
        str | None,
        Option(
            metavar="largest|adults",
            help="Edit only the person whose face fills the most of the footage, or no children.",
        ),
    ] = None,
    source_age: options.SourceAge = None,
    sex: options.Sex = "auto",
    race: options.Race = "auto",
    strength: options.Strength = 1.0,
    hair: options.Hair = "auto",
    hair_colour: options.HairColour = None,
    regions: options.Regions = None,
    painted: options.Map = None,
    retouch: Annotated[
        list[str] | None,
        Option(
            metavar="TIME=FILE",
            help="Carry what is painted on this frame through every shot, as in 10f=frame.png. "
            "May be repeated.",
        ),
    ] = None,
    holdout: Annotated[
        Path | None,
        Option(metavar="PATH", help="A matte that is white wherever nothing may change."),
    ] = None,
    seed: options.Seed = 0,
    like: options.Like = None,
    start: Annotated[
        str | None,
        Option(metavar="TIME", help="Start here: seconds, a timecode, or a frame such as 86f."),
    ] = None,
    end: Annotated[
        str | None, Option(metavar="TIME", help="End here, given as for --start.")
    ] = None,
    matte: Annotated[
        Path | None, Option(metavar="PATH", help="Also write the edit's mask.")
    ] = None,
    compare: Annotated[
        Path | None, Option(metavar="PATH", help="Also write before and after, side by side.")
    ] = None,
    passes: Annotated[
        Path | None,
        Option(metavar="EXR", help="Also write mattes, the warp, UVs and the change in colour."),
    ] = None,
    mesh: Annotated[
        Path | None, Option(metavar="USDA", help="Also write the tracked mesh of each face.")
    ] = None,
    timeline: Annotated[
        Path | None,
        Option(
            metavar="CUT",
            help="Age what this OTIO, EDL or FCP XML file uses. Each INPUT is then a folder in "
            "which to look for its media.",
        ),
    ] = None,
    handles: Annotated[
        int, Option(metavar="FRAMES", help="With --timeline, more frames at each end of a range.")
    ] = 0,
    fps: Annotated[
        float | None,
        Option(metavar="RATE", help="The frame rate of a clip made from a sequence, or of an EDL."),
    ] = None,
    colorspace: options.Colorspace = None,
    work_dir: options.WorkDir = None,
    codec: Annotated[
        str | None,
        Option(metavar="NAME", help="An FFmpeg encoder. By default, one like the source's."),
    ] = None,
    crf: Annotated[
        float | None, Option(help="Quality; lower is better. By default, visually lossless.")
    ] = None,
    preset: Annotated[
        str | None, Option(metavar="NAME", help="The encoder's speed preset.")
    ] = None,
    lossless: Annotated[
        bool, Option("--lossless", help="Write lossless video: FFV1, in an .mkv file.")
    ] = False,
    unchanged: Annotated[
        str, Option(metavar="copy|link|skip", help="What to do with a file that has no edit.")
    ] = "copy",
    report: Annotated[
        Path | None,
        Option(metavar="HTML", help="Write a web page that shows each file before and after."),
    ] = None,
    jobs: options.Jobs = "auto",
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Do the work on this Ray cluster.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Say what would be done, and write nothing.")
    ] = False,
    weights: options.Weights = None,
    detector: options.Detector = None,
    estimator: options.Estimator = None,
    recogniser: options.Recogniser = None,
    device: options.Device = "auto",
    batch_size: Annotated[int, Option(help="How many faces the ageing model takes at once.")] = 8,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
    as_json: options.Json = False,
) -> None:
    """Make faces older or younger. De-ageing stops at 18, and skips faces that may be younger.

    If a run is stopped, the same command resumes it.

    Example: agetool age interview.mp4 -o older.mp4 --to 75
    """
    look: dict[str, Any] = {"source_age": source_age, "strength": strength, "seed": seed}
    look |= options.traits(sex, race, hair, regions)
    look |= {"like": like or (), "map": painted, "hair_colour": hair_colour}
    if to is None and by is None and (cast or table):
        # Pass these options on only if one was set, since a cast sheet cannot be used with any.
        changes = [given] if (given := agetool.Change(by=0, **look)) != agetool.Change(by=0) else []
    else:
        targets = product(options.numbers_in(to, "--to"), options.numbers_in(by, "--by"))
        changes = [agetool.Change(*target, **look) for target in targets]
    encoding = agetool.Encoding(codec, crf, preset, lossless)
    with show_progress(quiet) as progress:
        summary = agetool.age(
            sources or (),
            output,
            changes,
            cast=cast,
            table=table,
            exclude=exclude or (),
            unchanged=unchanged,
            report=report,
            jobs=options.workers(jobs),
            ray=ray,
            dry_run=dry_run,
            match=match or (),
            only=only,
            start=start,
            end=end,
            matte=matte,
            compare=compare,
            passes=passes,
            mesh=mesh,
            holdout=holdout,
            retouch=options.retouched_frames(retouch),
            timeline=timeline,
            handles=handles,
            fps=fps,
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
        for line in summary_lines(file, quiet, is_one_of_many=len(summary.files) > MAX_LISTED):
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
