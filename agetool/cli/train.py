"""`agetool train`."""

import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import agetool
from agetool.cli import options
from agetool.cli.progress_bars import show_progress

MODELS = (
    "caae (the ageing model), detector, "
    "dssae, embedding, estimator, hair, matcher, mesh, orientation or parser."
)


def run(
    model: Annotated[str, Argument(metavar="MODEL", help=MODELS)],
    data: options.Faces,
    output: Annotated[
        Path, Option("--output", "-o", help="The folder for weights and checkpoints.")
    ],
    init: Annotated[
        bool,
        Option("--init", help="Fine-tune the built-in weights, or those from --weights."),
    ] = False,
    labels: options.Labels = None,
    people: options.People = False,
    recipe: Annotated[
        str | None,
        Option(
            metavar="NAME|FILE",
            help="The training settings. By default, the recipe with the model's name.",
        ),
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option(
            "--set", metavar="KEY=VALUE", help="Change one setting, as in network.by_race=false."
        ),
    ] = None,
    steps: Annotated[int | None, Option(min=0, help="Train for this many steps.")] = None,
    minutes: Annotated[
        float | None, Option(help="Finish in about this long, once the faces are found.")
    ] = None,
    seed: Annotated[int | None, Option(help="The same number gives the same weights.")] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show the data and the recipe, and train nothing.")
    ] = False,
    weights: options.Weights = None,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
) -> None:
    """Train a model on your own photos. Run it again to resume after a stop.

    Example: agetool train caae photos -o mine
    """
    quiet = quiet or os.environ.get("RANK", "0") != "0"  # under torchrun, only rank 0 prints

    def say(text: str) -> None:
        if not quiet:
            print(text, file=sys.stderr)

    with show_progress(quiet) as progress:
        trained = agetool.train(
            model.lower(),
            data,
            output,
            recipe,
            settings=settings or (),
            steps=steps,
            minutes=minutes,
            seed=seed,
            init=init,
            weights=weights,
            labels=labels,
            people=people,
            dry_run=dry_run,
            device=device.lower(),
            overwrite=overwrite,
            progress=progress,
            say=say,
        )
    for name, value in trained.figures.items():
        print(f"{name}: {value:g}")
    if trained.weights:
        print(f"Wrote {trained.weights}")
        if model.lower() == "caae":
            say(f"Look in {output / 'samples'}, and score it with `agetool evaluate`.")
