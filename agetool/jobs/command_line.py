"""Writing out the `age` command for a job, to show on a page."""

import os
import shlex
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from agetool.cast.change import Change
from agetool.cast.flags import LastRun
from agetool.media.sequences.sequence import SequencePattern
from agetool.pipeline.paths import output_name_for
from agetool.pipeline.request import Request, non_default_fields

ONLY_ADULTS = ["--only", "adults"]
OPTIONS = {"source_age": "from", "exclude": "except", "regions": "region"}  # where names differ


def _word(value: object) -> str:
    """A path inside the working folder is given from there."""
    if isinstance(value, float):
        return f"{value:g}"
    if isinstance(value, tuple):
        return "=".join(map(_word, value))
    path = Path(os.path.normpath(value)) if isinstance(value, str | Path) else None
    if path and path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    text = str(path or value)
    return f"./{text}" if isinstance(value, Path) and text.startswith("-") else text


def _joined(words: Iterable[object]) -> str:
    every = ["agetool", "age", *map(_word, words)]
    return subprocess.list2cmdline(every) if os.name == "nt" else shlex.join(every)


def _options(settings: dict[str, object]) -> Iterator[object]:
    for name, value in settings.items():
        for each in value if isinstance(value, tuple) else [value]:
            yield f"--{OPTIONS.get(name, name).replace('_', '-')}"
            yield from [] if each is True else [each]


def options_in(request: Request) -> list[str]:
    """Return the options that decide an archive's results, but for its cast sheet."""
    settings = non_default_fields(replace(request, cast=None))
    settings |= non_default_fields(settings.pop("encoding"))
    return list(map(_word, _options(settings)))


def cast_command(source: Path, sheet: Path, last: LastRun, only_adults: bool) -> str:
    """Return the command that renders a cast sheet. By default, the output is beside the sheet."""
    name = Path(output_name_for(source, False))
    is_folder = source.is_dir() or SequencePattern.of(source)
    default = f"{source.resolve().name}-aged" if source.is_dir() else "aged"
    output = last.output or sheet.with_name(
        default if is_folder else f"{name.stem}-aged{name.suffix}"
    )
    options = last.options if source.is_dir() else ["--overwrite"] * bool(last.output)
    options = [word for word in options if word not in ONLY_ADULTS] + ONLY_ADULTS * only_adults
    return _joined([source, "--cast", sheet, "-o", output, *options])


def archive_command(
    inputs: Sequence[Path],
    output: Path,
    changes: Sequence[Change],
    request: Request,
    table: Path | None,
) -> str:
    """Return a command that asks for the same faces and ages as an archive's run did."""
    settings = {} if changes == [Change(by=0)] else non_default_fields(changes[0])
    for name in settings.keys() & {"to", "by"}:
        settings[name] = ",".join(_word(getattr(change, name)) for change in changes)
    settings |= {name: path for name, path in (("table", table), ("cast", request.cast)) if path}
    return _joined([*inputs, "-o", output, *_options(settings), *options_in(request)])
