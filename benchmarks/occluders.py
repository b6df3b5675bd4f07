"""Measure how much of the edit lands on things in front of a face.

The occluders are photographs, unlike the drawn ones in training: discs cut from scikit-image's
samples, and any cut-outs with an alpha channel, such as hands, that are named.
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from skimage import data

import agetool
from agetool.faces.landmarks import OVAL, filled
from agetool.imaging.picture import Picture
from agetool.pipeline.analyse import analyse_pictures
from agetool.tracking.track import Track


def discs() -> list[np.ndarray]:
    disc = cv2.circle(np.zeros((256, 256), np.uint8), (128, 128), 110, 255, -1, cv2.LINE_AA)
    photos = data.coffee(), data.chelsea(), data.rocket(), data.immunohistochemistry()
    return [np.dstack([photo[40:296, 160:416], disc]) for photo in photos]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("portraits", type=Path, help="a folder of JPEG files")
    parser.add_argument("cutouts", type=Path, nargs="*")
    args = parser.parse_args()
    cutouts = [np.array(Image.open(path).convert("RGBA")) for path in args.cutouts]
    occluders, reach = (cutouts, 0.9) if cutouts else (discs(), 0.5)
    models, rng, shares = agetool.Models(), np.random.default_rng(0), []
    for number, path in enumerate(sorted(args.portraits.glob("*.jpg"))):
        rgb = np.array(Image.open(path).convert("RGB"))
        track = max(analyse_pictures([Picture.of_rgb(rgb)], models).tracks, key=Track.area)
        place, occluder = track.place_at(0), occluders[number % len(occluders)]
        middle = np.array(occluder.shape[1::-1]) / 2
        matrix = cv2.getRotationMatrix2D(
            middle, rng.normal(0, 25), reach * place.size / len(occluder)
        )
        matrix[:, 2] += (place.x, place.y) + rng.normal((0, 0.25), 0.12) * place.size - middle
        layer = cv2.warpAffine(occluder, matrix, rgb.shape[1::-1])
        alpha = layer[..., 3] / 255
        covered = (rgb + alpha[..., None] * (layer[..., :3].astype(int) - rgb)).astype(np.uint8)
        with tempfile.TemporaryDirectory() as scratch:
            before, after = Path(scratch, "before.tiff"), Path(scratch, "after.tiff")
            Image.fromarray(covered).save(before)
            agetool.age(before, after, agetool.Change(to=75), models=models)
            edit = np.abs(np.array(Image.open(after), int) - covered).mean(2)
        face = filled(rgb.shape[1::-1], next(track.observations()).mesh[OVAL]) == 1
        if edit.any():
            shares.append(edit[face & (alpha > 0.98)].mean() / edit[face & (alpha == 0)].mean())
    print(f"On {len(shares)} faces, the edit on the cover is {np.mean(shares):.1%} of the skin's.")


if __name__ == "__main__":
    main()
