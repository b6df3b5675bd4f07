"""`agetool unwrap`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import agetool
from agetool.cli import options


def run(
    source: Annotated[
        Path, Argument(metavar="INPUT", readable=False, help="A clip, a sequence or a photo.")
    ],
    output: Annotated[Path, Option("--output", "-o", readable=False, help="The picture to write.")],
    cast: Annotated[
        Path | None, Option(metavar="SHEET", help="A cast sheet, in which to find --person.")
    ] = None,
    person: Annotated[
        str | None, Option(metavar="NAME", help="Whose face. By default, the largest.")
    ] = None,
    at: options.At = None,
    colorspace: options.Colorspace = None,
    weights: options.Weights = None,
    detector: options.Detector = None,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
) -> None:
    """Write a face laid flat. Paint grey on it, and give it to --map to scale the edit there.

    Example: agetool unwrap photo.jpg -o face.png
    """
    agetool.unwrap(
        source,
        output,
        cast=cast,
        person=person,
        at=at,
        colorspace=colorspace,
        models=agetool.Models(weights, detector, device.lower()),
        overwrite=overwrite,
    )
    print(f"Wrote {output}. Paint on it, and give it to --map or a sheet's `map`.", file=sys.stderr)
