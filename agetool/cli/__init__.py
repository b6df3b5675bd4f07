"""The command line. Each command parses, calls one library function and prints."""

import io
import sys

import typer

from agetool.cli import age, doctor, evaluate, models, preview, review, scan, train, unwrap
from agetool.errors import AgetoolError
from agetool.pipeline import process_settings

app = typer.Typer(
    help="Make the faces in film footage and photos older or younger.\n\n"
    "Example: agetool age interview.mp4 -o older.mp4 --to 75",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("age")(age.run)
app.command("scan")(scan.run)
app.command("review")(review.run)
app.command("save")(scan.save)
app.command("preview")(preview.run)
app.command("unwrap")(unwrap.run)
app.command("train")(train.run)
app.command("evaluate")(evaluate.run)
app.command("doctor")(doctor.run)
app.add_typer(models.app, name="models")


def main() -> None:
    process_settings.use_utf8_names()
    process_settings.tune()
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every name fits every encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # The archive job expands patterns itself, so that it can reproduce their folders.
        app(prog_name="agetool", windows_expand_args=False)
    except AgetoolError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
    except (ImportError, MemoryError) as error:
        from agetool.install.doctor import explain_import_error

        print(f"Error: {explain_import_error(error)}", file=sys.stderr)
        sys.exit(1)
