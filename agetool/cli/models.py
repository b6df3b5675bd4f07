"""`agetool models`."""

from typing import Annotated, Literal

import typer

from agetool.cli import options
from agetool.cli.progress_bars import show_progress
from agetool.errors import AgetoolError
from agetool.install import pretrained
from agetool.install.fetch import TERMS, URL, fetch_pack
from agetool.networks import weight_files

app = typer.Typer(help="See the models in use, or download optional ones.", no_args_is_help=True)


@app.command("list")
def list_models(
    weights: options.Weights = None,
    detector: options.Detector = None,
    estimator: options.Estimator = None,
    recogniser: options.Recogniser = None,
) -> None:
    """Show the files that `age` will use, given the same options.

    Example: agetool models list --weights open
    """
    given = weight_files.Weights.of(weights)
    for model, path in weight_files.chosen_files(given, detector, recogniser, estimator).items():
        origin = weight_files.origin_of(model, path) or "yours"
        if not path.is_file():
            raise AgetoolError(f"{path} does not exist. Check the path.")
        print(f"{model:<11} {origin:<9} {path}")
    for sentence in given.unused:
        typer.echo(sentence, err=True)


@app.command()
def fetch(
    what: Annotated[
        Literal["insightface", "critic"],
        typer.Argument(
            metavar="[insightface|critic]",
            case_sensitive=False,
            help="InsightFace's detector and recognition model, which are then used, or the "
            "pretrained networks that `agetool train caae` needs.",
        ),
    ] = "insightface",
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Accept the terms without being asked.")
    ] = False,
    url: Annotated[
        str | None,
        typer.Option(help="A mirror: of InsightFace's zip file, or of the Hugging Face hub."),
    ] = None,
) -> None:
    """Download optional models."""
    is_critic = what == "critic"
    typer.echo(pretrained.TERMS if is_critic else TERMS, err=True)
    if not yes:
        typer.confirm("Accept these terms and download?", abort=True, err=True)
    with show_progress(quiet=False) as progress:
        if is_critic:
            paths = pretrained.fetch_pretrained(url or pretrained.HUB, progress)
        else:
            paths = fetch_pack(url or URL, progress)
    for path in paths:
        undo = "" if is_critic else " Delete it to go back to the built-in one."
        typer.echo(f"Installed {path}.{undo}", err=True)
