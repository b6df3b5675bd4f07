"""Add a teacher's identity vectors to packs, for training the built-in embedding."""

import argparse
from pathlib import Path

import numpy as np

from agetool.faces.arcface import ArcFace
from agetool.imaging.picture import Picture
from agetool.training.data.packs import Pack, add_to_pack


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("teacher", type=Path, help="an ONNX recognition model, as InsightFace's")
    parser.add_argument("packs", type=Path, nargs="+")
    args = parser.parse_args()
    teacher = ArcFace(args.teacher, "cpu")
    for path in args.packs:
        pack = Pack.read(path)
        rows = np.flatnonzero(pack.has_mesh)
        found = np.stack([teacher(Picture.of_rgb(pack.image(i)), pack.meshes[i]) for i in rows])
        vectors = np.zeros((len(pack), found.shape[1]), np.float16)
        vectors[rows] = found / np.linalg.norm(found, axis=1, keepdims=True)
        add_to_pack(path, vectors=vectors)
        print(f"{path}: {len(rows)} vectors")


if __name__ == "__main__":
    main()
