"""The command line. Each command parses, calls one library function and prints."""

import os
import signal
import sys

import typer

from agetool.cli import age, models, preview, train
from agetool.errors import AgetoolError

app = typer.Typer(
    help="Make the faces in film footage and photos older or younger.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("age")(age.run)
app.command("preview")(preview.run)
app.command("train")(train.run)
app.add_typer(models.app, name="models")


def main() -> None:
    # Idle BLAS threads spin, and take the cores that the codecs need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("SVT_LOG", "1")  # the AV1 encoder prints its settings otherwise
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that drafts are removed
    try:
        app()
    except AgetoolError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
