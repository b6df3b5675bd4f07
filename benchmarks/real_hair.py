"""Measure real grey, blond and dark hair, to check the levels that agetool gives hair."""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np

import agetool
from agetool.ageing.hair_colour import HairColour
from agetool.ageing.head_state import head_in
from agetool.faces.attributes import estimate_faces
from agetool.imaging.picture import Picture
from agetool.networks.specs import ESTIMATOR
from agetool.training.data.packs import Pack

MIN_AREA = 0.13  # square face sizes of hair


def kind_of(hair: HairColour, age: float) -> str | None:
    """Take pale hair for blond on the young, and for grey on the old if it has little colour."""
    if hair.area < MIN_AREA or hair.colour < 0.9:
        return None
    if hair.lightness < 0.5:
        return "dark" if hair.lightness < 0.25 else None
    return "blond" if age < 38 else "grey" if age > 55 and hair.tint < 0.5 else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packs", type=Path, nargs="+", help="of sharp portraits")
    models, rows = agetool.Models(), defaultdict(list)
    for pack in map(Pack.read, parser.parse_args().packs):
        for index in np.flatnonzero(pack.has_mesh).tolist():
            head = head_in(models.parser, Picture.of_rgb(pack.image(index)), pack.meshes[index])
            (estimate,) = estimate_faces(models.estimator, pack.crop(index, ESTIMATOR)[None])
            if kind := kind_of(hair := HairColour.of([head]), estimate.age):
                rows[kind].append((hair.lightness, hair.strands, hair.tint, hair.grey))
    print(f"| Hair | Heads | Lightness | Contrast | Tint | Taken for grey |\n{'|---' * 6}|")
    for kind, own in rows.items():
        quartiles = np.quantile(own, (0.25, 0.75), axis=0).T[:3]
        ranges = " | ".join(f"{low:.2f} to {high:.2f}" for low, high in quartiles)
        print(f"| {kind} | {len(own)} | {ranges} | {np.mean(np.array(own)[:, 3] > 0.5):.0%} |")


if __name__ == "__main__":
    main()
