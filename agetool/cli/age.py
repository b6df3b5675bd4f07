"""`agetool age`."""

import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import agetool
from agetool.cli import options
from agetool.cli.bars import shown
from agetool.jobs.summary import FileSummary, Person

MOST_LISTED = 12


def run(
    source: Annotated[
        Path, Argument(metavar="INPUT", readable=False, help="A clip, a photo or a folder of them.")
    ],
    output: Annotated[
        Path, Option("--output", "-o", readable=False, help="The file or folder to write.")
    ],
    to: Annotated[float | None, Option(metavar="AGE", help="The age to show, up to 100.")] = None,
    by: Annotated[
        float | None, Option(metavar="YEARS", help="Years to add; may be negative.")
    ] = None,
    source_age: options.SourceAge = None,
    sex: options.Sex = "auto",
    race: options.Race = "auto",
    strength: options.Strength = 1.0,
    hair: options.Hair = "auto",
    seed: options.Seed = 0,
    codec: Annotated[
        str | None,
        Option(metavar="NAME", help="An FFmpeg encoder. By default, the source's family."),
    ] = None,
    crf: Annotated[
        float | None, Option(help="Quality; lower is better. By default, visually lossless.")
    ] = None,
    preset: Annotated[
        str | None, Option(metavar="NAME", help="The encoder's speed preset.")
    ] = None,
    lossless: Annotated[bool, Option("--lossless", help="Write FFV1, in .mkv.")] = False,
    weights: options.Weights = None,
    detector: options.Detector = None,
    device: options.Device = "auto",
    batch_size: Annotated[int, Option(help="People in each run of the CAAE.")] = 8,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
    as_json: Annotated[
        bool, Option("--json", help="Print the summary as JSON on standard output.")
    ] = False,
) -> None:
    """Make every face older or younger. Nobody is de-aged below 18.

    Example: agetool age interview.mp4 -o older.mp4 --to 75
    """
    from agetool.jobs.paths import pair_up

    traits = options.traits(sex, race, hair)
    change = agetool.Change(to, by, source_age, strength=strength, seed=seed, **traits)
    encoding = agetool.Encoding(codec, crf, preset, lossless)
    pair_up(source, output, overwrite, lossless)  # a wrong path need not wait for the models
    models = agetool.Models(weights, detector, device.lower(), batch_size)
    with shown(quiet) as progress:
        summary = agetool.age(
            source,
            output,
            change,
            encoding=encoding,
            models=models,
            overwrite=overwrite,
            progress=progress,
        )
    if as_json:
        print(json.dumps(asdict(summary), default=str))
    for file in summary.files:
        for line in _described(file, quiet):
            print(line, file=sys.stderr)
    if not quiet:
        print(f"Device: {summary.device}. Detector: {summary.detector}.", file=sys.stderr)
    if any(file.error for file in summary.files):
        raise Exit(1)


def _described(file: FileSummary, quiet: bool) -> Iterator[str]:
    """Whatever differs from what was asked for is said even when quiet."""
    if file.error:
        yield f"Error: {file.error}"
    elif not file.people:
        yield f"No face was found in {file.input}. {file.output} is unedited."
    elif not quiet or any(person.floored for person in file.people):
        edited = sum(person.edited for person in file.people)
        frames = f", in {file.frames_edited} of {file.frames} frames" if file.frames > 1 else ""
        people = "person" if len(file.people) == 1 else "people"
        yield f"{file.output}: edited {edited} of {len(file.people)} {people}{frames}."
        for number, person in enumerate(file.people, 1):
            if person.floored or (number <= MOST_LISTED and not quiet):
                span = f", frames {person.first_frame}-{person.last_frame}" if frames else ""
                yield f"  Person {number}{span}: {_outcome(person)}"
    yield from (f"{file.output}: {note}" for note in file.notes)


def _outcome(person: Person) -> str:
    if person.floored and not person.edited:
        return "left untouched by the floor of 18 years, since they may be a minor."
    floor = ", held back by the floor of 18 years" if person.floored else ""
    return f"from {person.source_age:.0f} to {person.target_age:.0f}{floor}."
