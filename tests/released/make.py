"""Store one small file of each format, as the agetool on the import path writes it.

At each release, run this with that commit and name the zip after it. Never remake an old zip.
"""

import json
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image
from skimage.data import astronaut, coffee

import agetool
from agetool.imaging.picture import Picture
from agetool.pipeline.analyse import analyse_pictures
from agetool.training.engine import loop

START = "steps = {}\nbatch_size = 4\n[packs]\nfaces = 1\n[network]\n"
TRUNK = "widths = [4, 4, 4, 4, 4]\ndepths = [0, 0, 0, 0, 1]\n"
NETWORKS = dict.fromkeys(("detector", "estimator", "parser", "embedding"), TRUNK) | {
    "mesh": TRUNK + "shapes = 4",
    "matcher": "hidden = 4\n[options]\ntakes = [0, 1]\nstrangers = 4\ncohort = 4",
    "dssae": "layers = [4]\n[options]\nclass_term = [0.1]\nsparsity = [0.5]\n"
    "sparsity_weight = 5\nlabelled = 20\nunlabelled = 20",
    "caae": "latent = 2\ntones = 2\nshapes = 2\natoms = 2\ndonors = { faces = 1 }\n"
    "line_contrast = 1\ngains = { growth = 1, shading = 1, folds = 1, sag = 1 }\n"
    "[options]\nfaces = 40",
}


def write_pack(path, pictures, mesh, boxes, mask):
    rows, arrays = np.arange(len(pictures)), {}
    for kind, suffix, images in (("image", ".jpg", pictures), ("mask", ".png", [mask] * len(rows))):
        files = [cv2.imencode(suffix, image[..., ::-1])[1] for image in images]
        arrays[f"{kind}_bytes"] = np.concatenate(files)
        arrays[f"{kind}_offsets"] = np.cumsum([0, *map(len, files)])
    np.savez(
        path,
        version=1,
        meshes=np.tile(mesh, (len(rows), 1, 1)).astype("f4"),
        ages=np.linspace((5, 5), (95, 95), len(rows), dtype="f4"),
        sexes=np.array(["male", "female"])[rows % 2],
        races=np.full(len(rows), "european-mena"),
        people=(rows % 9).astype(str),
        vectors=np.eye(128)[rows],
        held_out=rows % 10 == 0,
        boxes=np.tile(boxes, (len(rows), 1)).astype("f4"),
        box_offsets=np.arange(len(rows) + 1) * len(boxes),
        **arrays,
    )


def make_packs(face):
    (track,) = analyse_pictures([Picture.of_rgb(face)], agetool.Models()).tracks
    mesh = next(track.observations()).mesh
    rows = np.arange(len(face))[:, None, None]
    band = np.exp(-np.square((rows - mesh[4, 1]) / 6))  # darkens with the age
    pictures = [(face * (1 - band * n / 160)).astype("u1") for n in range(40)]
    mask = np.zeros_like(face)
    cv2.fillConvexPoly(mask, cv2.convexHull(mesh[:, :2].astype("i4")), (204, 0, 0))
    box = np.r_[1, mesh[:, :2].min(0), mesh[:, :2].max(0), mesh[[33, 263, 1, 61, 291], :2].ravel()]
    Path("packs").mkdir()
    write_pack("packs/faces.npz", pictures, mesh, box[None], mask)
    scenery = coffee()[::4, ::4]
    write_pack(
        "packs/backgrounds.npz", [scenery] * 2, mesh * np.nan, np.zeros((0, 15)), scenery * 0
    )


def make_models():
    def stop(stage, done, total):
        if stage.startswith("Training") and done == 3:
            raise KeyboardInterrupt

    loop.CHECKPOINT_EVERY = 2
    for folder in ("recipes", "weights"):
        Path(folder).mkdir()
    for model, network in NETWORKS.items():
        (recipe := Path(f"recipes/{model}.toml")).write_text(
            START.format(4 * (model != "caae")) + network
        )
        if model != "dssae":
            shutil.copy(agetool.train(model, "packs", f"run/{model}", recipe).weights, "weights")
        if model in ("dssae", "estimator"):
            with suppress(KeyboardInterrupt):
                agetool.train(model, "packs", f"stopped/{model}", recipe, progress=stop)
    shutil.rmtree("run")


def make_footage(face):
    with av.open("clip.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, width=face.shape[1], height=face.shape[0])
        for number in range(3):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(face, number, 1))))
        container.mux(stream.encode())
    sheet = agetool.scan("clip.mp4", "cast.toml").sheet
    sheet.write_text(sheet.read_text().replace("\n# to = 70", "\nto = 70\nfrom = 38\nseed = 3"))
    agetool.save_person(sheet, "person-1", "lead.person")
    Path("photos").mkdir()
    Image.fromarray(face).save("photos/face.png")
    agetool.age("photos", "aged", agetool.Change(to=70))
    own = agetool.Models(estimator="weights/estimator.onnx")
    (file,) = agetool.age("photos/face.png", "own.png", agetool.Change(to=70), models=own).files
    Path("own.png").unlink()
    Path("facts.json").write_text(json.dumps({"own estimator's age": file.people[0].source_age}))


if __name__ == "__main__":
    archive = Path(sys.argv[1]).absolute().with_suffix("")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        portrait = np.ascontiguousarray(astronaut()[32:208, 144:304])
        make_packs(portrait)
        make_models()
        make_footage(portrait)
        shutil.make_archive(str(archive), "zip")
