"""Write commands.md from the commands' own help."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from typer.main import get_command

from agetool.cli import app


def sections(command: Any, name: str) -> Iterator[str]:
    context = command.context_class(command, info_name=name, terminal_width=100)
    yield f"## `{name}`\n\n```text\n{command.get_help(context)}\n```\n"
    for word, inner in getattr(command, "commands", {}).items():
        yield from sections(inner, f"{name} {word}")


def page() -> str:
    heading = (
        "# Command reference\n\n`python docs/make_commands.py` writes this page from `--help`.\n"
    )
    return "\n".join([heading, *sections(get_command(app), "agetool")])


if __name__ == "__main__":
    Path(__file__).with_name("commands.md").write_text(page(), "utf-8")
