"""Score the embedding, alone and with the offset and weight networks, on CFP's and MFR2's pairs."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

import agetool
from agetool.faces.detect import IN_PHOTOS
from agetool.faces.landmarks import Placement
from agetool.faces.mesh import fit_mesh
from agetool.faces.similarity import Embeddings, weighted_cosine
from agetool.imaging.picture import Picture
from agetool.networks.runtime import Network
from agetool.networks.specs import EMBEDDING
from agetool.networks.weight_files import built_in
from agetool.training.models.embedding import accuracy

HELD_OUT_FOLDS = ("09", "10")  # CFP's people 401 to 500
Pair = tuple[Path, Path, bool]


def cfp_pairs(folder: Path) -> list[list[Pair]]:
    def listed(kind: str) -> dict[str, Path]:
        rows = map(str.split, (folder / f"Protocol/Pair_list_{kind}.txt").read_text().splitlines())
        return {number: files[Path(name).parts[-3:]] for number, name in rows}

    files = {path.parts[-3:]: path for path in folder.glob("Data/Images/**/*.jpg")}
    frontal, profile = listed("F"), listed("P")
    return [
        [
            (frontal[line.split(",")[0]], profile[line.split(",")[1]], kind == "same")
            for kind in ("same", "diff")
            for line in (folder / f"Protocol/Split/FP/{fold}/{kind}.txt").read_text().split()
        ]
        for fold in HELD_OUT_FOLDS
    ]


def mfr2_pairs(folder: Path) -> list[list[Pair]]:
    def file(name: str, number: str) -> Path:
        return folder / name / f"{name}_{int(number):04}.png"

    rows = [line.split() for line in (folder / "pairs.txt").read_text().splitlines() if line]
    pairs = [
        (file(*row[:2]), file(row[0 if len(row) == 3 else 2], row[-1]), len(row) == 3)
        for row in rows
    ]
    return [pairs[::2], pairs[1::2]]


def crop_of(path: Path, models: agetool.Models) -> np.ndarray:
    """Each picture holds one face, so where none is detected the mesh starts from the middle."""
    picture = Picture.of_rgb(np.array(Image.open(path).convert("RGB")))
    middle = Placement(picture.size[0] / 2, picture.size[1] * 0.55, picture.size[1] * 0.7, 0)
    found = models.face_models.detector.find(picture, replace(IN_PHOTOS, sides=(128,)))
    fits = [fit_mesh(models.face_models.mesh, picture, place) for place in [*found[:2], middle]]
    place = max(fits, key=lambda fit: fit.confidence).place
    return picture.rgb(place.crop_to_frame(EMBEDDING), (EMBEDDING.pixels,) * 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cfp", type=Path, help="the cfp-dataset folder")
    parser.add_argument("mfr2", type=Path, help="the mfr2 folder")
    parser.add_argument("matchers", type=Path, nargs="*", help="more matchers, such as ablations")
    args, models = parser.parse_args(), agetool.Models(detector="built-in")
    embedding = Network("embedding", built_in("embedding"))
    for name, halves in (("CFP", cfp_pairs(args.cfp)), ("MFR2", mfr2_pairs(args.mfr2))):
        rows = {
            p: n for n, p in enumerate({p: 0 for half in halves for pair in half for p in pair[:2]})
        }
        crops = np.stack([crop_of(path, models) for path in rows])
        vectors = (embedding(crops)[0] + embedding(crops[:, :, ::-1].copy())[0]) / 2
        for matcher in (None, *args.matchers, built_in("matcher")):
            embeddings = (
                Embeddings(*Network("matcher", matcher)(vectors))
                if matcher
                else Embeddings.plain(vectors)
            )
            scored = []
            for half in halves:
                first, second, same = np.array([(rows[a], rows[b], s) for a, b, s in half]).T
                shared = np.minimum(embeddings.weights[first], embeddings.weights[second])
                scored.append(
                    (
                        weighted_cosine(
                            embeddings.vectors[first], embeddings.vectors[second], shared
                        ),
                        same == 1,
                    )
                )
            # Each half is scored at the threshold that is best for the other.
            right = [
                (s > accuracy(*scored[1 - n])[1]) == same for n, (s, same) in enumerate(scored)
            ]
            right = np.concatenate(right)
            print(f"{name}, {len(right)} pairs, {matcher or 'embedding alone'}: {right.mean():.1%}")


if __name__ == "__main__":
    main()
