"""Measure how much of an edit is left in each region of the face when one region is set to 0.

    python benchmarks/regions.py FOLDER [--to 75]

The edit is the mean absolute change of the pixels outside the hair, with `beard` at 0 throughout.
A pixel belongs to the
region that has the largest share of it, so the soft borders count too.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import OpenEXR
from PIL import Image

import agetool
from agetool.ageing.layout import sample
from agetool.ageing.regions import SKIN_REGIONS, region_shares
from agetool.networks.specs import TONE_SIZE


def regions_in(passes: Path, models: agetool.Models) -> np.ndarray:
    """Return each pixel's index in SKIN_REGIONS, or -1 off the skin."""
    channels = OpenEXR.File(str(passes), separate_channels=True).channels()
    u, v, cover = (channels[f"uv.{name}"].pixels for name in "RGB")
    places = np.dstack([u, 1 - v]) * np.float32(TONE_SIZE) - 0.5
    shares = [sample(each, places) for each in region_shares(models.ageing_model.editor.layout)]
    return np.where((cover > 0.5) & (channels["hair.A"].pixels < 0.02), np.argmax(shares, 0), -1)


def changes(photo: Path, to: float, models: agetool.Models, folder: Path) -> np.ndarray:
    """Return the summed change in each region: as usual, and then with each region at 0."""
    source, rows = np.array(Image.open(photo).convert("RGB"), float), []
    output, passes = folder / "aged.png", folder / "passes.exr"
    for name in (None, *SKIN_REGIONS):
        change = agetool.Change(to=to, regions=dict.fromkeys(["beard", name or "beard"], 0))
        options = {"passes": None if name else passes, "models": models, "overwrite": True}
        agetool.age(photo, output, change, **options)
        if not name:
            regions = regions_in(passes, models)
        gaps = abs(np.array(Image.open(output).convert("RGB")) - source).mean(2)
        rows.append([gaps[regions == number].sum() for number in range(len(SKIN_REGIONS))])
    return np.array(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--to", type=float, default=75)
    arguments, models = parser.parse_args(), agetool.Models()
    with tempfile.TemporaryDirectory() as folder:
        photos = sorted(arguments.folder.glob("*.jpg"))
        usual, *rows = sum(changes(photo, arguments.to, models, Path(folder)) for photo in photos)
    print("At 0      " + "".join(f"{name:>10}" for name in SKIN_REGIONS))
    for name, row in zip(SKIN_REGIONS, rows, strict=True):
        print(f"{name:10}" + "".join(f"{share:10.0%}" for share in row / usual))


if __name__ == "__main__":
    main()
