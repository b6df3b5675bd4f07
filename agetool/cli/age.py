"""`agetool age`."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import agetool
from agetool.cli import options
from agetool.cli.bars import shown
from agetool.cli.words import described


def run(
    source: Annotated[
        Path,
        Argument(
            metavar="INPUT",
            readable=False,
            help="A clip, a photo, a folder of them, or a sequence such as plate.####.exr.",
        ),
    ],
    output: Annotated[
        Path, Option("--output", "-o", readable=False, help="The file or folder to write.")
    ],
    to: Annotated[float | None, Option(metavar="AGE", help="The age to show, up to 100.")] = None,
    by: Annotated[
        float | None, Option(metavar="YEARS", help="Years to add; may be negative.")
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
    weights: options.Weights = None,
    detector: options.Detector = None,
    recogniser: options.Recogniser = None,
    device: options.Device = "auto",
    batch_size: Annotated[int, Option(help="People in each run of the CAAE.")] = 8,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
    as_json: options.Json = False,
) -> None:
    """Make faces older or younger. Nobody is de-aged below 18.

    If a run is stopped, the same command carries on from there.

    Example: agetool age interview.mp4 -o older.mp4 --to 75
    """
    look: dict[str, Any] = {"source_age": source_age, "strength": strength, "seed": seed}
    look |= options.traits(sex, race, hair)
    if to is None and by is None and cast:  # the library refuses any look beside a sheet
        change = None if (given := agetool.Change(by=0, **look)) == agetool.Change(by=0) else given
    else:
        change = agetool.Change(to, by, **look)
    encoding = agetool.Encoding(codec, crf, preset, lossless)
    with shown(quiet) as progress:
        summary = agetool.age(
            source,
            output,
            change,
            cast=cast,
            match=match or (),
            only=only,
            start=start,
            end=end,
            matte=matte,
            compare=compare,
            colorspace=colorspace,
            work_dir=work_dir,
            encoding=encoding,
            models=agetool.Models(weights, detector, device.lower(), batch_size, recogniser),
            overwrite=overwrite,
            progress=progress,
        )
    if as_json:
        print(json.dumps(asdict(summary), default=str))
    for file in summary.files:
        for line in described(file, quiet):
            print(line, file=sys.stderr)
    if not quiet:
        print(f"Device: {summary.device}. Detector: {summary.detector}.", file=sys.stderr)
    if any(file.error for file in summary.files):
        raise Exit(1)
