"""`agetool evaluate`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import agetool
from agetool.cli import options
from agetool.cli.progress_bars import show_progress


def run(
    data: options.Faces,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="A folder for evaluation.json and evaluation.png."),
    ] = None,
    weights: options.Weights = None,
    judge: Annotated[
        str | None,
        Option(
            metavar="NAME|PATH",
            help="The age estimator that scores results: plain, dssae or a file.",
        ),
    ] = None,
    faces: Annotated[int, Option(help="The most faces to score.")] = 80,
    raw: Annotated[
        bool, Option("--raw", help="Score the raw output of a model with the CAAE paper's design.")
    ] = False,
    labels: options.Labels = None,
    people: options.People = False,
    device: options.Device = "auto",
    as_json: options.Json = False,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
) -> None:
    """Score an ageing model on faces that it was not trained on.

    Example: agetool evaluate photos --weights mine -o scores
    """
    with show_progress(quiet) as progress:
        report = agetool.evaluate(
            data,
            output,
            weights=weights,
            judge=judge,
            faces=faces,
            raw=raw,
            labels=labels,
            people=people,
            device=device.lower(),
            overwrite=overwrite,
            progress=progress,
        )
    print(json.dumps(report, indent=2) if as_json else _table(report))


def _table(report: dict[str, Any]) -> str:
    groups = report["by_race"] | report["by_sex"]
    rows = {f"to {ages}": scores for ages, scores in report["by_age"].items()}
    rows |= {name: group["all"] for name, group in groups.items()} | {"all": report["all"]}
    lines = [f"{'':<14} Faces  Age error  Doing nothing  Identity   SSIM"]
    lines += [
        f"{name:<14} {row['faces']:5} {row['age_error']:10.1f} "
        f"{row['doing_nothing']['age_error']:14.1f} {row['identity']:9.3f} {row['ssim']:6.3f}"
        for name, row in rows.items()
    ]
    lines += ["", "Age error is in years. Doing nothing scores 1 for identity and for SSIM."]
    return "\n".join([*lines, *report["notes"]])
