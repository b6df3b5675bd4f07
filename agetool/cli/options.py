"""The options that several commands share, and their parsers."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from agetool.errors import AgetoolError

SourceAge = Annotated[
    float | None,
    Option("--from", metavar="AGE", help="The age in the source. By default, it is estimated."),
]
Sex = Annotated[
    str, Option(metavar="NAME", help="auto, female or male: whose pattern of ageing to follow.")
]
Race = Annotated[
    str,
    Option(
        metavar="NAME",
        help="auto, african, asian-latino, european-mena or indian: "
        "whose pattern of ageing to follow.",
    ),
]
Strength = Annotated[
    float, Option(metavar="0..2", help="How strong the edit is. 0 is none, and 1 is normal.")
]
Hair = Annotated[
    str,
    Option(
        metavar="NAME|0..1",
        help="auto greys hair to suit the age, and keep leaves it. Or salt-and-pepper, grey, "
        "white, or the share of grey.",
    ),
]
HairColour = Annotated[
    str | None,
    Option(
        "--hair-colour",
        "--hair-color",
        metavar="NAME|PHOTO",
        help="The colour to de-age hair toward: black, dark-brown, brown, auburn, red, blond, or "
        "that in a photo.",
    ),
]
Regions = Annotated[
    list[str] | None,
    Option(
        "--region",
        metavar="NAME=0..2",
        help="How much of the edit goes to the forehead, eyes, cheeks, mouth, jaw, neck, brows, "
        "beard or shape. May be repeated.",
    ),
]
Map = Annotated[
    Path | None,
    Option(
        "--map", metavar="PICTURE", help="Scale the edit by a painted face from `agetool unwrap`."
    ),
]
At = Annotated[
    str | None,
    Option(
        metavar="TIME",
        help="The time in a clip: seconds, H:MM:SS or a frame such as 86f. By default, the start, "
        "or with --cast each person's best frame.",
    ),
]
Seed = Annotated[int, Option(help="A different number gives a different pattern of wrinkles.")]
Like = Annotated[
    list[Path] | None,
    Option(
        metavar="PHOTO",
        help="A face for the result to take after, such as a parent's. May be repeated.",
    ),
]
Weights = Annotated[
    str | None,
    Option(
        metavar="open|PATH",
        help="Other models to use: the set named open, or a file or folder from `agetool train`.",
    ),
]
Estimator = Annotated[
    str | None,
    Option(
        metavar="NAME|PATH",
        help="The model that estimates age, sex and race: plain, dssae or a file.",
    ),
]
Detector = Annotated[
    str | None, Option(metavar="PATH", help="The face detector: built-in, or an SCRFD model file.")
]
Recogniser = Annotated[
    str | None,
    Option(metavar="PATH", help="The face recognition model: built-in, or an InsightFace file."),
]
Colorspace = Annotated[
    str | None,
    Option(metavar="NAME", help="The OpenColorIO space of log or ACES footage, such as ACEScct."),
]
WorkDir = Annotated[
    Path | None,
    Option(metavar="FOLDER", help="Where work files go. By default, beside the output."),
]
Jobs = Annotated[
    str,
    Option(metavar="N|auto", help="Worker processes. auto uses as many as cores and memory allow."),
]
Faces = Annotated[
    Path,
    Argument(
        metavar="DATA",
        help="A folder of photos or of packs (.npz data sets), or a CSV that lists photos.",
    ),
]
Labels = Annotated[
    Path | None, Option(metavar="FILE", help="A CSV of the photos' ages. By default, any in DATA.")
]
People = Annotated[
    bool, Option("--people", help="Each folder at the top of DATA holds one person.")
]
Json = Annotated[bool, Option("--json", help="Print the summary as JSON on standard output.")]
Device = Annotated[
    str, Option(metavar="auto|cpu|cuda", help="Run on the CPU or on an NVIDIA GPU (cuda).")
]
Overwrite = Annotated[
    bool,
    Option("--overwrite", help="Replace an existing output. In an archive, only outdated ones."),
]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress and no summary.")]


def traits(sex: str, race: str, hair: str, regions: list[str] | None) -> dict[str, Any]:
    """Return these options as `Change` takes them."""
    sex, race, hair = sex.lower(), race.lower(), hair.lower()
    return {
        "sex": None if sex == "auto" else sex,
        "race": None if race == "auto" else race,
        "hair": float(hair) if re.fullmatch(r"-?(\d+\.?\d*|\.\d+)", hair) else hair,
        "regions": _regions(regions or []),
    }


def _regions(given: list[str]) -> dict[str, float]:
    amounts: dict[str, float] = {}
    for text in (part for each in given for part in re.split(r"[,;](?=\s*[A-Za-z])", each)):
        if not (parts := re.fullmatch(r"\s*([A-Za-z]+)\s*[=:]\s*(-?(\d+\.?\d*|\.\d+))\s*", text)):
            raise AgetoolError(f"--region cannot be {text}. Give a name and an amount: eyes=0.5.")
        if amounts.setdefault(parts[1].lower(), float(parts[2])) != float(parts[2]):
            raise AgetoolError(f"--region gives {parts[1]} two amounts. Keep one.")
    return amounts


def retouched_frames(given: list[str] | None) -> dict[str, str]:
    """Parse each TIME=FILE of --retouch."""
    for text in given or ():
        if "=" not in text:
            raise AgetoolError(f"--retouch needs the frame's time too, as in 10f={text}.")
    return dict(text.split("=", 1) for text in given or ())


def workers(jobs: str) -> int | str:
    return int(jobs) if jobs.isdecimal() else jobs.lower()


def numbers_in(text: str | None, option: str) -> list[float | None]:
    """Parse a list such as 40,60. An option that was not given is [None]."""
    try:
        return [None] if text is None else [float(word) for word in re.split(r"\s*[,;]\s*", text)]
    except ValueError as error:
        raise AgetoolError(
            f"{option} cannot be {text}. Give a number, or several: 40,60."
        ) from error


def parse_ages(text: str) -> list[float]:
    words = re.findall(r"[^,;\s]+", text)
    if not all(re.fullmatch(r"\d+(\.\d+)?", word) and float(word) <= 100 for word in words):
        raise AgetoolError(f"--ages cannot be {text}. List ages up to 100, such as 10,30,50,70.")
    return [float(word) for word in words]
