"""De-age FG-NET's oldest people with and without `--like`, for `benchmarks/quality.py` to score.

Each is taken to the age of one young photo, with another as the guide. The folder `young` gets the
first, and `plain` and `guided` the results. Score each with `--against young`.
"""

import argparse
import shutil
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import agetool

OLD, YOUNG = 44, range(18, 34)  # years
LEAST_GAP = 15


def age_of(path: Path) -> int:
    return int(path.name[4:6])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fgnet", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--weights")
    args = parser.parse_args()
    models = agetool.Models(args.weights)
    for folder in ("old", "young", "plain", "guided"):
        (args.output / folder).mkdir(parents=True)
    for person, group in groupby(sorted(args.fgnet.glob("*.JPG")), lambda path: path.name[:3]):
        oldest = (photos := list(group))[-1]
        young = [
            p for p in photos if age_of(p) in YOUNG and age_of(p) <= age_of(oldest) - LEAST_GAP
        ]
        for wanted, guide in zip(young, young[::-1], strict=True):
            if age_of(oldest) < OLD or wanted == guide:
                continue
            name, plain = (
                f"{person}-{wanted.name}",
                agetool.Change(to=age_of(wanted), source_age=age_of(oldest), hair="keep"),
            )
            with suppress(agetool.AgetoolError):  # a guide that looks under 18
                for folder, change in ("guided", replace(plain, like=[guide])), ("plain", plain):
                    agetool.age(oldest, args.output / folder / name, change, models=models)
                shutil.copy(oldest, args.output / "old" / name)
                shutil.copy(wanted, args.output / "young" / name)


if __name__ == "__main__":
    main()
