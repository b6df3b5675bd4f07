import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from skimage import data as samples

from agetool.faces.framings import RACES, SEXES
from agetool.faces.landmarks import OVAL, filled
from agetool.faces.likeness import Marks, likeness
from agetool.geometry import blur
from agetool.jobs.analyse import analyse_pictures
from agetool.networks.embedding import MatcherNetwork
from agetool.networks.store import FILES, built_in
from agetool.picture import Picture
from agetool.training import loop
from agetool.training.matcher import MatcherTask
from agetool.training.models import train
from agetool.training.recipe import Recipe

BAND = [50, 101, 4, 330, 280, 347, 197, 118]
TRUNK = "widths = [4, 8, 8, 8, 8]\ndepths = [0, 0, 0, 0, 1]\n"
NETWORKS = {
    "detector": TRUNK,
    "estimator": TRUNK,
    "parser": TRUNK,
    "embedding": TRUNK,
    "matcher": "hidden = 8\n[options]\ntakes = [0, 1]\nstrangers = 4\ncohort = 4",
    "mesh": TRUNK + "shapes = 8",
    "caae": "latent = 4\ntones = 6\nshapes = 4\natoms = 3\ndonors = { faces = 1 }\n"
    "line_contrast = 1\ngains = { growth = 1, shading = 1, folds = 1, sag = 1 }\n"
    "[options]\nfaces = 40",
}


def write_pack(path, pictures, meshes, ages, boxes, masks):
    arrays = {}
    for kind, images in (("image", pictures), ("mask", masks)):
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
        people=(rows % 4).astype(str),
        vectors=np.random.default_rng(0).normal(size=(len(rows), 128)),
        held_out=rows % 10 == 0,
        boxes=np.concatenate(boxes).astype(np.float32),
        box_offsets=np.cumsum([0, *map(len, boxes)]),
        **arrays,
    )


@pytest.fixture(scope="module")
def packs(tmp_path_factory, portrait, models):
    """One portrait, labelled with many ages. A band across its cheeks darkens with the label."""
    folder, rng = tmp_path_factory.mktemp("packs"), np.random.default_rng(0)
    face = portrait[40:300, 40:300]
    (track,) = analyse_pictures([Picture.of_rgb(face)], models).tracks
    mesh, ages = next(track.sightings()).mesh, np.linspace(5, 95, 40)
    band = blur(filled((260, 260), mesh[BAND]), 4)[..., None]
    pictures = [
        (face * (1 - band * age / 400) + rng.normal(0, 2, face.shape)).clip(0, 255).astype("u1")
        for age in ages
    ]
    mask = (filled((260, 260), mesh[OVAL]).round()[..., None] * (204, 0, 0)).astype("u1")
    box = np.r_[1, mesh[:, :2].min(0), mesh[:, :2].max(0), mesh[[33, 263, 1, 61, 291], :2].ravel()]
    meshes = mesh + rng.normal(0, 0.2, (40, *mesh.shape))
    write_pack(folder / "faces.npz", pictures, meshes, ages, [box[None]] * 40, [mask] * 40)
    views = [samples.coffee(), samples.rocket()]
    blank = np.full((2, 468, 3), np.nan), [np.nan] * 2, [np.zeros((0, 15))] * 2
    write_pack(folder / "backgrounds.npz", views, *blank, views)
    return folder


def recipe_for(model, folder, steps=4):
    path = folder / "recipe.toml"
    path.write_text(
        f"steps = {steps}\nbatch_size = 4\n[packs]\nfaces = 1\n[network]\n{NETWORKS[model]}"
    )
    return path


@pytest.mark.parametrize("model", FILES)
def test_each_model_trains_and_its_weights_load(tmp_path, packs, photo, cli, model):
    run = tmp_path / "run"
    command = "train", model, packs, "-o", run, "--recipe", recipe_for(model, tmp_path), "--quiet"
    assert cli(*command).out.endswith(f"Wrote {run / FILES[model]}\n")
    assert json.loads((run / "losses.jsonl").read_text())["step"] == 4
    assert str(run / FILES[model]) in cli("models", "list", "--weights", run).out
    assert cli("age", photo, "-o", tmp_path / "out.png", "--to", 70, "--weights", run).code == 0
    cli(*command).refused("--overwrite")


def test_the_caae_learns_what_age_does_in_its_data(tmp_path, packs, photo, portrait, models, cli):
    trained = train("caae", packs, tmp_path / "run", recipe_for("caae", tmp_path, steps=0))
    options = "--from", 25, "--to", 75, "--hair", "keep", "--weights", trained.weights
    cli("age", photo, "-o", tmp_path / "out.png", *options)
    ratio = np.array(Image.open(tmp_path / "out.png")).sum(2) / (portrait.sum(2) + 1e-6)
    (track,) = analyse_pictures([Picture.of_rgb(portrait)], models).tracks
    band = filled((480, 360), next(track.sightings()).mesh[BAND]) == 1
    assert np.median(ratio[band]) < 0.95
    assert np.median(ratio[205:240, 140:190]) > 0.99


def test_the_offset_and_weight_networks_learn_to_see_past_a_nuisance():
    """Half of each vector says who it is. The rest is noise and a shift that all profiles share."""
    torch.manual_seed(0)
    network, task = MatcherNetwork(torch.randn(9, 16), 32), object.__new__(MatcherTask)
    task.network, optimiser = network, torch.optim.Adam(network.parameters(), 0.01)

    def pairs():
        people, noise = torch.randn(64, 8) / 4, torch.randn(2, 64, 8) / 3
        return torch.cat([people, noise[0]], 1), torch.cat([people + 0.2, noise[1]], 1)

    def share_right():
        first, second = (Marks(*(a.detach().numpy() for a in network.eval()(v))) for v in pairs())
        return (likeness(first, second).argmax(1) == np.arange(64)).mean()

    before = share_right()
    for _ in range(200):
        network.train().zero_grad()
        sum(task.losses(torch.arange(64), *pairs()).values()).backward()
        optimiser.step()
    assert before < 0.3 and share_right() > 0.6


def test_the_adversarial_stage_refines_fitted_weights(tmp_path, packs):
    recipe = tmp_path / "recipe.toml"
    recipe.write_text(
        'steps = 3\nbatch_size = 2\n[packs]\nfaces = 1\n[options]\nstart = "built-in"\nfaces = 8'
    )
    after = load_file(train("caae", packs, tmp_path / "run", recipe).weights)
    before = load_file(built_in("caae"))
    assert {name for name in before if not torch.equal(before[name], after[name])} == {
        "encoder", "tone_curve", "depth_curve", "spread_curve", "atom_keys",
    }  # fmt: skip
    assert (after["tone_curve"] - before["tone_curve"]).std() < 0.01 * before["tone_curve"].std()


def test_a_stopped_run_resumes_exactly(tmp_path, packs, monkeypatch):
    def stop(stage, done, total):
        if done == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "CHECKPOINT_EVERY", 2)
    recipe, steps = recipe_for("estimator", tmp_path, steps=6), []
    unbroken = train("estimator", packs, tmp_path / "a", recipe)
    with pytest.raises(KeyboardInterrupt):
        train("estimator", packs, tmp_path / "b", recipe, progress=stop)
    resumed = train(
        "estimator", packs, tmp_path / "b", recipe, progress=lambda *s: steps.append(s[1])
    )
    assert steps == [0, 3, 4, 5, 6]
    assert resumed.weights.read_bytes() == unbroken.weights.read_bytes()


def test_bad_training_input_is_refused(tmp_path, packs, cli):
    rest = "-o", tmp_path / "run", "--quiet"
    cli("train", "nose", packs, *rest).refused("no model called nose")
    cli("train", "mesh", tmp_path, *rest).refused("fairface.npz is missing")
    cli("train", "mesh", packs, *rest, "--recipe", "nonesuch").refused("caae-adversarial-gpu")
    cli("train", "mesh", packs, *rest, "--recipe", recipe_for("parser", tmp_path)).refused("shapes")


@pytest.mark.parametrize("name", [*FILES, "caae-adversarial-cpu", "caae-adversarial-gpu"])
def test_built_in_recipes_share_out_their_packs(name):
    assert sum(Recipe.read(name).packs.values()) == pytest.approx(1)


def test_training_needs_neither_pyav_nor_insightface():
    code = "import sys, agetool.cli, agetool.training.models\n"
    code += "print({'av', 'insightface'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
