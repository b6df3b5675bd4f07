"""The command line. Each command parses, calls one library function and prints."""

import sys

import typer

from agetool import process
from agetool.cli import age, doctor, evaluate, models, preview, scan, train
from agetool.errors import AgetoolError

app = typer.Typer(
    help="Make the faces in film footage and photos older or younger.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("age")(age.run)
app.command("scan")(scan.run)
app.command("save")(scan.save)
app.command("preview")(preview.run)
app.command("train")(train.run)
app.command("evaluate")(evaluate.run)
app.command("doctor")(doctor.run)
app.add_typer(models.app, name="models")


def main() -> None:
    process.tune()
    try:
        app()
    except AgetoolError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
    except ImportError as error:
        from agetool.jobs.doctor import explained

        print(f"Error: {explained(error)}", file=sys.stderr)
        sys.exit(1)
