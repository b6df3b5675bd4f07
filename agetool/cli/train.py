"""`agetool train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agetool.cli import options
from agetool.cli.bars import shown


def run(
    model: Annotated[
        str,
        Argument(
            metavar="MODEL", help="caae, detector, embedding, estimator, matcher, mesh or parser."
        ),
    ],
    data: Annotated[
        Path, Argument(metavar="DATA", help="The folder of packs that the recipe names.")
    ],
    output: Annotated[
        Path, Option("--output", "-o", help="The folder for weights and checkpoints.")
    ],
    recipe: Annotated[
        str | None, Option(metavar="NAME|FILE", help="By default, the shipped weights' own.")
    ] = None,
    steps: Annotated[int | None, Option(min=1, help="Train for this long instead.")] = None,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
) -> None:
    """Train a model. Run it again to carry on after a stop.

    Example: agetool train caae packs -o runs/caae
    """
    from agetool.training.models import train

    with shown(quiet) as progress:
        trained = train(
            model.lower(), data, output, recipe, steps, device.lower(), overwrite, progress
        )
    for name, value in trained.figures.items():
        print(f"{name}: {value:g}")
    print(f"Wrote {trained.weights}")
