"""`agetool preview`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import agetool
from agetool.cli import options
from agetool.cli.summary_text import counted


def run(
    source: Annotated[Path, Argument(metavar="INPUT", readable=False, help="A photo or a clip.")],
    output: Annotated[Path, Option("--output", "-o", readable=False, help="The picture to write.")],
    ages: Annotated[
        str | None,
        Option(metavar="LIST", help="The ages to show. By default, ten groups from 0-5 to 70+."),
    ] = None,
    at: options.At = None,
    cast: Annotated[
        Path | None,
        Option(metavar="SHEET", help="Show each person as this cast sheet asks for them."),
    ] = None,
    source_age: options.SourceAge = None,
    sex: options.Sex = "auto",
    race: options.Race = "auto",
    strength: options.Strength = 1.0,
    hair: options.Hair = "auto",
    hair_colour: options.HairColour = None,
    regions: options.Regions = None,
    painted: options.Map = None,
    seed: options.Seed = 0,
    like: options.Like = None,
    colorspace: options.Colorspace = None,
    weights: options.Weights = None,
    detector: options.Detector = None,
    estimator: options.Estimator = None,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
) -> None:
    """Show each face at several ages, in a grid of close crops.

    Example: agetool preview photo.jpg --ages 10,30,50,70 -o sheet.png
    """
    look = options.traits(sex, race, hair, regions)
    look |= {"map": painted, "hair_colour": hair_colour}
    change = agetool.Change(
        by=0, source_age=source_age, strength=strength, seed=seed, like=like or (), **look
    )
    people = agetool.preview(
        source,
        output,
        None if ages is None else options.parse_ages(ages),
        at=at,
        cast=cast,
        change=change,
        colorspace=colorspace,
        models=(models := agetool.Models(weights, detector, device.lower(), estimator=estimator)),
        overwrite=overwrite,
    )
    for note in models.notes:
        print(note, file=sys.stderr)
    if not quiet:
        print(f"{output}: {counted(people, 'person')}.", file=sys.stderr)
