"""Small training sets, made from one portrait."""

import itertools

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from skimage import data as samples

from agetool.faces.landmarks import OVAL, filled
from agetool.imaging.geometry import blur, grid
from agetool.imaging.picture import Picture
from agetool.networks.specs import RACES, SEXES
from agetool.pipeline.analyse import analyse_pictures
from agetool.training.models.dino import PRETRAINED_GRID, Dino

BAND = [50, 101, 4, 330, 280, 347, 197, 118]


def write_pack(path, pictures, meshes, ages, boxes, masks=()):
    arrays = {"mask_bytes": np.zeros(0, "u1"), "mask_offsets": np.zeros(len(pictures) + 1, int)}
    for kind, images in (("image", pictures), ("mask", masks))[: 1 + bool(masks)]:
        files = [cv2.imencode(".png", image[..., ::-1])[1] for image in images]
        arrays[f"{kind}_bytes"] = np.concatenate(files)
        arrays[f"{kind}_offsets"] = np.cumsum([0, *map(len, files)])
    rows = np.arange(len(pictures))
    np.savez(
        path,
        version=1,
        meshes=np.array(meshes, np.float32),
        ages=np.array([ages, ages], np.float32).T,
        sexes=np.array(SEXES)[rows % 2],
        races=np.array(RACES)[rows // 2 % 4],
        people=(rows % 9).astype(str),
        vectors=np.random.default_rng(0).normal(size=(len(rows), 128)),
        held_out=rows % 10 == 0,
        boxes=np.concatenate(boxes).astype(np.float32),
        box_offsets=np.cumsum([0, *map(len, boxes)]),
        **arrays,
    )


@pytest.fixture(scope="session")
def packs(tmp_path_factory, portrait, models):
    """One portrait, labelled with many ages. A band across its cheeks darkens with the label."""
    folder, rng = tmp_path_factory.mktemp("packs"), np.random.default_rng(0)
    face = portrait[40:300, 40:300]
    (track,) = analyse_pictures([Picture.of_rgb(face)], models).tracks
    mesh, ages = next(track.observations()).mesh, np.linspace(5, 95, 40)
    band = blur(filled((260, 260), mesh[BAND]), 4)[..., None]
    pictures = [
        (face * (1 - band * age / 400) + rng.normal(0, 2, face.shape)).clip(0, 255).astype("u1")
        for age in ages
    ]
    for n in range(0, 40, 10):  # held out, so they must not be copies of the rest
        mottle = 1 + 3 * blur(rng.normal(size=(260, 260)).astype("f4"), 4)[..., None]
        pictures[n] = (pictures[n] * mottle).clip(0, 255).astype("u1")
    mask = (filled((260, 260), mesh[OVAL]).round()[..., None] * (204, 0, 0)).astype("u1")
    box = np.r_[1, mesh[:, :2].min(0), mesh[:, :2].max(0), mesh[[33, 263, 1, 61, 291], :2].ravel()]
    meshes = mesh + rng.normal(0, 0.2, (40, *mesh.shape))
    write_pack(folder / "faces.npz", pictures, meshes, ages, [box[None]] * 40, [mask] * 40)
    views = [samples.coffee(), samples.rocket()]
    blank = np.full((2, 468, 3), np.nan), [np.nan] * 2, [np.zeros((0, 15))] * 2
    write_pack(folder / "backgrounds.npz", views, *blank, views)
    return folder


@pytest.fixture(scope="session")
def vgg(packs):
    """Random weights in VGG-16's places."""
    sizes = [3, 64, 64, 128, 128, 256, 256, 256, 512, 512, 512]
    numbers, tensors = (0, 2, 5, 7, 10, 12, 14, 17, 19, 21), {}
    for number, (inputs, outputs) in zip(numbers, itertools.pairwise(sizes), strict=True):
        tensors[f"features.{number}.weight"] = torch.randn(outputs, inputs, 3, 3) / 2 / inputs**0.5
        tensors[f"features.{number}.bias"] = torch.zeros(outputs)
    save_file(tensors, packs / "vgg16.safetensors")


@pytest.fixture(scope="session")
def dinov2(packs):
    """Random weights in DINOv2's places."""
    tensors = Dino((PRETRAINED_GRID,) * 2).state_dict() | {"mask_token": torch.zeros(1)}
    save_file(tensors, packs / "dinov2-small.safetensors")


@pytest.fixture(scope="session")
def snapshot(portrait):
    """Write one of many different photos. The cheeks darken with `age`."""
    cheeks = np.exp(-np.square((grid((260, 260)) - (125, 135)) / (45, 14)).sum(2))[..., None]

    def write(path, number, age=0):
        noise = np.random.default_rng(number).normal(size=(260, 260, 3)).astype(np.float32)
        bent = grid((260, 260)) + 130 * blur(noise[..., :2], 14)
        face = cv2.remap(portrait[40:300, 40:300], bent, None, 1, None, cv2.BORDER_REPLICATE)
        face = face * (1 + blur(noise[..., 2], 4))[..., None] * (1 - cheeks * age / 250)
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(face.clip(0, 255).astype("u1")).save(path, quality=95)

    return write


@pytest.fixture(scope="session")
def photo_dataset(tmp_path_factory, snapshot):
    folder = tmp_path_factory.mktemp("photos")
    for number, age in enumerate(np.linspace(10, 95, 30, dtype=int)):
        snapshot(folder / str(age) / "photo.jpg", number, age)
    return folder


@pytest.fixture
def shared_cache(own_home, tmp_path_factory, monkeypatch):
    """So that these photos' faces are found only once."""
    monkeypatch.setenv("AGETOOL_HOME", str(tmp_path_factory.getbasetemp() / "faces"))
