"""The options that several commands share, and reading them as people type them."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from agetool.errors import AgetoolError

SourceAge = Annotated[
    float | None, Option("--from", metavar="AGE", help="The faces' age now. Estimated otherwise.")
]
Sex = Annotated[
    str, Option(metavar="NAME", help="auto, female or male: whose pattern of ageing to follow.")
]
Race = Annotated[
    str,
    Option(
        metavar="NAME",
        help="auto, african, asian-latino, european-mena or indian: likewise.",
    ),
]
Strength = Annotated[float, Option(metavar="0..2", help="Scales the edit.")]
Hair = Annotated[
    str,
    Option(
        metavar="auto|keep|0..1",
        help="Follow the age, leave hair alone, or end with this share of grey.",
    ),
]
Seed = Annotated[int, Option(help="Another number gives other wrinkles.")]
Weights = Annotated[
    str | None,
    Option(metavar="open|PATH", help="open, or a file or a folder from `agetool train`."),
]
Estimator = Annotated[
    str | None,
    Option(metavar="NAME|PATH", help="What reads age, sex and race: plain, dssae or a file."),
]
Detector = Annotated[str | None, Option(metavar="PATH", help="An SCRFD model, or built-in.")]
Recogniser = Annotated[
    str | None, Option(metavar="PATH", help="A recognition model of InsightFace's, or built-in.")
]
Colorspace = Annotated[
    str | None,
    Option(metavar="NAME", help="The OpenColorIO space of log or ACES footage, such as ACEScct."),
]
WorkDir = Annotated[
    Path | None,
    Option(metavar="FOLDER", help="Where work files go. By default, beside the output."),
]
Faces = Annotated[
    Path,
    Argument(metavar="DATA", help="A folder of photos or of packs, or a CSV that lists photos."),
]
Labels = Annotated[
    Path | None, Option(metavar="FILE", help="A CSV of the photos' ages. By default, any in DATA.")
]
People = Annotated[
    bool, Option("--people", help="Each folder at the top of DATA holds one person.")
]
Json = Annotated[bool, Option("--json", help="Print the summary as JSON on standard output.")]
Device = Annotated[str, Option(metavar="auto|cpu|cuda", help="Where the networks run.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an output that exists.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress and no summary.")]


def traits(sex: str, race: str, hair: str) -> dict[str, Any]:
    """Return these options as `Change` takes them."""
    sex, race, hair = sex.lower(), race.lower(), hair.lower()
    return {
        "sex": None if sex == "auto" else sex,
        "race": None if race == "auto" else race,
        "hair": float(hair) if re.fullmatch(r"-?(\d+\.?\d*|\.\d+)", hair) else hair,
    }


def numbers_in(text: str | None, option: str) -> list[float | None]:
    try:
        return [None] if text is None else [float(word) for word in re.split(r"\s*[,;]\s*", text)]
    except ValueError as error:
        raise AgetoolError(
            f"{option} cannot be {text}. Give a number, or several: 40,60."
        ) from error


def ages_in(text: str) -> list[float]:
    words = re.findall(r"[^,;\s]+", text)
    if not all(re.fullmatch(r"\d+(\.\d+)?", word) and float(word) <= 100 for word in words):
        raise AgetoolError(f"--ages cannot be {text}. List ages up to 100, such as 10,30,50,70.")
    return [float(word) for word in words]
