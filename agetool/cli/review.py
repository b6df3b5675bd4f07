"""`agetool review`."""

import sys
import webbrowser
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Annotated

from typer import Argument, Option

import agetool
from agetool.cli import options


def run(
    sheet: Annotated[Path, Argument(metavar="SHEET", readable=False, help="A cast sheet.")],
    source: Annotated[
        Path | None, Option(metavar="PATH", help="Its footage or folder, if that has been moved.")
    ] = None,
    port: Annotated[int, Option(help="The port to listen on. By default, any free one.")] = 0,
    no_browser: Annotated[
        bool, Option("--no-browser", help="Only print the page's address.")
    ] = False,
    weights: options.Weights = None,
    detector: options.Detector = None,
    estimator: options.Estimator = None,
    recogniser: options.Recogniser = None,
    device: options.Device = "auto",
) -> None:
    """Open a page on which to correct who is who, set each look by eye, and check a run.

    Example: agetool review cast.toml
    """

    def show(address: str) -> None:
        print(address, flush=True)
        print(f"Changes there are saved to {sheet}. Press Ctrl-C to stop.", file=sys.stderr)
        if not no_browser:
            # A text browser would hold this thread, and never be answered.
            Thread(target=webbrowser.open, args=[address], daemon=True).start()

    models = agetool.Models(weights, detector, device.lower(), 8, recogniser, estimator)
    with suppress(KeyboardInterrupt):
        agetool.serve_review(sheet, source=source, port=port, models=models, on_ready=show)
