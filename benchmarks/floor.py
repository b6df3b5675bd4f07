"""See whom `--by -20` edits, by true age, in folders of photos that are named by age."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import agetool
from agetool.training.data.photo_labels import by_name

BANDS = (0, 11), (12, 17), (18, 24), (25, 39), (40, 120)
ENOUGH = 10  # years lost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="FG-NET's, UTKFace's or the like")
    print(f"| Set | True age | Photos | Edited | Lose {ENOUGH} years or more |\n{'|---' * 5}|")
    for folder in parser.parse_args().folders:
        with tempfile.TemporaryDirectory() as output:
            summary = agetool.age(folder, output, agetool.Change(by=-20), unchanged="skip")
        rows = [
            (label.ages[0], max(face.source_age - face.target_age for face in file.people))
            for file in summary.files
            if file.people and (label := by_name(Path(file.input.name))).ages
        ]
        ages, lost = np.array(rows).T
        for low, high in BANDS:
            if len(own := lost[(low <= ages) & (ages <= high)]):
                shares = f"{np.mean(own > 0):.1%} | {np.mean(own >= ENOUGH):.1%}"
                print(f"| {folder.name} | {low} to {high} | {len(own)} | {shares} |")


if __name__ == "__main__":
    main()
