"""Count true and false detections in WIDER FACE scenes, after every check that a photo gets."""

import argparse
import json
from pathlib import Path

import numpy as np
from PIL import Image

import agetool
from agetool.imaging.picture import Picture
from agetool.pipeline.analyse import analyse_pictures

TALL = 48  # pixels; taller and shorter faces are reported apart
# A detection matches a labelled box within these: in box heights, and as the log of a ratio.
MAX_OFFSET, MAX_SIZE_ERROR = 0.4, 0.55


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path, help="a folder with images/ and labels.json")
    parser.add_argument("detectors", nargs="+", help="SCRFD models, or built-in")
    args = parser.parse_args()
    labels = json.loads((args.scenes / "labels.json").read_text())
    for detector in args.detectors:
        models, found, false = agetool.Models(detector=detector), [], []
        for name, label in labels.items():
            image = Image.open(args.scenes / "images" / name).convert("RGB")
            picture = Picture.of_rgb(np.array(image.resize(label["original_size"])))
            faces = [track.place_at(0) for track in analyse_pictures([picture], models).tracks]
            places = np.reshape([(face.x, face.y, face.size) for face in faces], (-1, 1, 3))
            boxes = np.reshape(label["boxes_xyxy_original"], (-1, 4))
            heights = boxes[:, 3] - boxes[:, 1]
            apart = np.linalg.norm(places[..., :2] - (boxes[:, :2] + boxes[:, 2:]) / 2, axis=2)
            hits = (apart < MAX_OFFSET * heights) & (
                abs(np.log(places[..., 2] / np.maximum(heights, 1))) < MAX_SIZE_ERROR
            )
            found += zip(heights, hits.any(0), strict=True)
            false += list(places[~hits.any(1), 0, 2])
        (heights, is_found), false_sizes = np.array(found).T, np.array(false)
        for name, low, high in (
            (f"{TALL} px or more", TALL, np.inf),
            (f"16 to {TALL - 1} px", 16, TALL),
        ):
            within = (low <= heights) & (heights < high)
            print(
                f"{detector}, {name}: found {is_found[within].sum():.0f} of {within.sum()}, "
                f"with {((low <= false_sizes) & (false_sizes < high)).sum()} false",
                flush=True,
            )


if __name__ == "__main__":
    main()
