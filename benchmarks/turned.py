"""Age photos turned by 90, 180 and 270 degrees, and compare each with its upright result."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import agetool


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--side", type=int, default=1350, help="the longest, in pixels")
    args, models, shares = parser.parse_args(), agetool.Models(), {}
    with tempfile.TemporaryDirectory() as scratch:
        source, output = Path(scratch, "in.bmp"), Path(scratch, "out.bmp")
        for path in (path for folder in args.folders for path in sorted(folder.glob("*.jpg"))):
            image = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
            image.thumbnail((args.side, args.side))
            results = []
            for turns in range(4):
                Image.fromarray(np.rot90(image, turns)).save(source)
                agetool.age(source, output, agetool.Change(to=90), models=models, overwrite=True)
                results.append(np.rot90(Image.open(output), -turns).astype(np.int16))
            edit = np.abs(results[0] - image).mean()
            for turns in (1, 2, 3) if edit else ():
                shares[path.name, 90 * turns] = np.abs(results[turns] - results[0]).mean() / edit
    print(f"{len(shares)} turned photos. Difference from the upright result, over the edit's size:")
    print(f"median {np.median([*shares.values()]):.1%}, and the worst:")
    for (name, degrees), share in sorted(shares.items(), key=lambda item: -item[1])[:8]:
        print(f"  {name} at {degrees}: {share:.1%}")


if __name__ == "__main__":
    main()
