"""Training each model from packs, and the loop that they share."""

import itertools
import json
import re
import socket
import subprocess
import sys
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from scipy.stats import entropy
from sets import BAND
from skimage.metrics import structural_similarity

import agetool
from agetool.faces.attributes import estimate_faces
from agetool.faces.landmarks import filled
from agetool.faces.similarity import Embeddings, similarity
from agetool.imaging.picture import Picture
from agetool.networks.embedding import MatcherNetwork
from agetool.networks.runtime import Network, open_session
from agetool.networks.specs import ESTIMATOR
from agetool.networks.weight_files import FILES, built_in
from agetool.pipeline.analyse import analyse_pictures
from agetool.pipeline.caae_loader import load_editor
from agetool.training import run as run_module
from agetool.training.data.packs import Pack
from agetool.training.engine import logger, loop
from agetool.training.engine.recipe import Recipe, built_in_recipes
from agetool.training.models.dssae import class_sparsity, kl_divergence
from agetool.training.models.estimator import EstimatorTask
from agetool.training.models.matcher import MatcherTask
from agetool.training.run import TASKS, train
from agetool.training.ssim import ssim

TRUNK = "widths = [4, 8, 8, 8, 8]\ndepths = [0, 0, 0, 0, 1]\n"
NETWORKS = {
    "detector": TRUNK,
    "estimator": TRUNK,
    "parser": TRUNK,
    "embedding": TRUNK,
    "orientation": TRUNK,
    "dssae": "layers = [8, 4]\n[options]\nclass_term = [0.1, 0.1]\nsparsity = [0.5, 0.8]\n"
    "sparsity_weight = 5\nlabelled = 20\nunlabelled = 20",
    "matcher": "hidden = 8\n[options]\ntakes = [0, 1]\nstrangers = 4\ncohort = 4",
    "mesh": TRUNK + "shapes = 8",
    "caae": "widths = [4, 4, 4, 4, 4]\nlatent = 4\nrank = 6\n"
    "[options]\nfaces = 40\ndonors = 2\ndiscriminator_width = 8",
}


def recipe_for(model, folder, steps=4):
    path = folder / "recipe.toml"
    path.write_text(
        f"steps = {steps}\nbatch_size = 4\n[packs]\nfaces = 1\n[network]\n{NETWORKS[model]}"
    )
    return path


@pytest.mark.parametrize("model", NETWORKS)
def test_each_model_trains_and_its_weights_load(tmp_path, packs, photo, cli, model):
    run = tmp_path / "run"
    command = "train", model, packs, "-o", run, "--recipe", recipe_for(model, tmp_path), "--quiet"
    weights = run / FILES[TASKS[model].MODEL]
    assert cli(*command).out.endswith(f"Wrote {weights}\n")
    assert json.loads((run / "losses.jsonl").read_text())["step"] == 4
    assert "Faces: 40" in weights.with_suffix(".md").read_text()
    assert np.ptp(np.array(Image.open(run / "curves.png"))) > 200
    assert str(weights) in cli("models", "list", "--weights", run).out
    assert cli("age", photo, "-o", tmp_path / "out.png", "--to", 70, "--weights", run).code == 0
    cli(*command).refused("--overwrite")


def darkening(path, portrait, models):
    """Return the band's brightness after over before. The mouth below it must not darken."""
    ratio = np.array(Image.open(path)).sum(2) / (portrait.sum(2) + 1e-6)
    (track,) = analyse_pictures([Picture.of_rgb(portrait)], models).tracks
    assert np.median(ratio[205:240, 140:190]) > 0.99
    return np.median(ratio[filled((480, 360), next(track.observations()).mesh[BAND]) == 1])


def test_the_caae_learns_what_age_does_in_its_data(tmp_path, packs, photo, portrait, models, cli):
    trained = train("caae", packs, tmp_path / "run", recipe_for("caae", tmp_path, steps=0))
    options = "--from", 25, "--to", 75, "--hair", "keep", "--weights", trained.weights
    cli("age", photo, "-o", tmp_path / "out.png", *options)
    assert darkening(tmp_path / "out.png", portrait, models) < 0.95


def test_the_offset_and_weight_networks_learn_to_ignore_noise():
    """Half of each vector says who it is. The rest is noise and a shift that all profiles share."""
    torch.manual_seed(0)
    network, task = MatcherNetwork(torch.randn(9, 16), 32), object.__new__(MatcherTask)
    task.network, optimiser = network, torch.optim.Adam(network.parameters(), 0.01)

    def pairs():
        people, noise = torch.randn(64, 8) / 4, torch.randn(2, 64, 8) / 3
        return torch.cat([people, noise[0]], 1), torch.cat([people + 0.2, noise[1]], 1)

    def share_right():
        first, second = (
            Embeddings(*(a.detach().numpy() for a in network.eval()(v))) for v in pairs()
        )
        return (similarity(first, second).argmax(1) == np.arange(64)).mean()

    before = share_right()
    for _ in range(200):
        network.train().zero_grad()
        sum(task.losses(torch.arange(64), *pairs()).values()).backward()
        optimiser.step()
    assert before < 0.3 and share_right() > 0.6


def test_every_part_of_the_caae_learns_from_pretrained_critics(tmp_path, packs, vgg, dinov2):
    recipe = recipe_for("caae", tmp_path)
    critics = "options.vgg='vgg16.safetensors'", "options.dinov2='dinov2-small.safetensors'"
    settings = [
        *critics,
        "options.shrink=4",
        "options.vgg_share=0.1",
        "batch_size=2",
        "schedule='constant'",
    ]
    before, after = (
        load_file(
            train("caae", packs, tmp_path / str(n), recipe, steps=n, settings=settings).weights
        )
        for n in (0, 2)
    )
    kept = {re.split("[_.]", key)[0] for key in before if torch.equal(before[key], after[key])}
    assert kept == {"tone", "shape", "coverage", "layout", "donors", "graph"}
    assert after["head.weight"].flatten(1).any(1).all()
    losses = json.loads((tmp_path / "2/losses.jsonl").read_text())
    assert min(losses[name] for name in ("realism", "age", "reconstruction", "latent")) > 0


def test_a_run_without_its_critic_names_the_command(tmp_path, photo_dataset, shared_cache, cli):
    result = cli("train", "caae", photo_dataset, "-o", tmp_path / "run", "--init", "-q")
    result.refused("agetool models fetch critic")


def test_a_stopped_run_resumes_exactly(tmp_path, packs, monkeypatch):
    def stop(stage, done, total):
        if done == 4 and stage.startswith("Training: age"):
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "CHECKPOINT_EVERY", 2)
    recipe, steps = recipe_for("estimator", tmp_path, steps=6), []
    unbroken = train("estimator", packs, tmp_path / "a", recipe)
    with pytest.raises(KeyboardInterrupt):
        train("estimator", packs, tmp_path / "b", recipe, progress=stop)
    resumed = train(
        "estimator", packs, tmp_path / "b", recipe, progress=lambda *s: steps.append(s[1])
    )
    assert steps == [0, 1, 3, 4, 5, 6]
    assert (tmp_path / "a/losses.jsonl").read_text() == (tmp_path / "b/losses.jsonl").read_text()
    assert resumed.weights.read_bytes() == unbroken.weights.read_bytes()


def test_a_checkpoint_of_the_first_release_resumes(tmp_path, packs):
    recipe = recipe_for("estimator", tmp_path)
    first = train("estimator", packs, tmp_path, recipe).weights
    before, state = first.read_bytes(), torch.load(tmp_path / "checkpoint.pt")
    state = {key: state[key] for key in ("version", "recipe", "step", "network", "optimisers")}
    for newer in ("minutes", "method", "schedule", "precision"):
        del state["recipe"][newer]
    torch.save(state, tmp_path / "checkpoint.pt")
    first.unlink()
    stages = []
    train("estimator", packs, tmp_path, recipe, progress=lambda *s: stages.append(s[0]))
    assert set(stages) == {"Preparing"} and first.read_bytes() == before


def test_a_seed_gives_one_file(tmp_path, packs):
    recipe = recipe_for("caae", tmp_path, steps=2)
    files = [
        train("caae", packs, tmp_path / str(n), recipe, seed=seed).weights.read_bytes()
        for n, seed in enumerate((1, 1, 2))
    ]
    assert files[0] == files[1] != files[2]


def test_a_loss_that_is_not_finite_keeps_the_last_good_weights(tmp_path, packs, cli, monkeypatch):
    def losses(self, *batch):
        return {
            name: loss / (self.fraction_done < 0.6) for name, loss in real(self, *batch).items()
        }

    real = EstimatorTask.losses
    monkeypatch.setattr(EstimatorTask, "losses", losses)
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY", 2)
    recipe = recipe_for("estimator", tmp_path, steps=10)
    result = cli("train", "estimator", packs, "-o", tmp_path / "run", "--recipe", recipe, "-q")
    result.refused("finite at step 6")
    assert "step 4" in result.err and not (tmp_path / "run/estimator.onnx").exists()
    kept = Network("estimator", tmp_path / "run/last-good/estimator.onnx")
    assert np.isfinite(kept(np.zeros((1, 96, 96, 3), np.uint8))[0]).all()


def test_a_time_budget_ends_the_run_with_its_learning_rate_decayed(tmp_path, packs, monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: next(ticks)))
    monkeypatch.setattr(run_module, "time", loop.time)
    train("estimator", packs, tmp_path, recipe_for("estimator", tmp_path, 10_000), minutes=0.5)
    state = torch.load(tmp_path / "checkpoint.pt")
    assert 20 < state["step"] <= 30
    assert state["optimisers"][0]["param_groups"][0]["lr"] < 0.1 * 0.004


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_sixteen_bits_learn_about_the_same(tmp_path, packs, precision):
    recipe, losses = recipe_for("estimator", tmp_path), []
    for name in ("float32", precision):
        train("estimator", packs, tmp_path / name, recipe, settings=[f"precision = '{name}'"])
        losses.append(json.loads((tmp_path / name / "losses.jsonl").read_text())["age"])
    assert 0 < abs(losses[0] - losses[1]) < 0.1


def train_in_two_processes(folder, *arguments):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = str(free.getsockname()[1])
    launch = "--nproc-per-node", "2", "--master-addr", "127.0.0.1", "--master-port", port
    command = "-m", "agetool", "train", *arguments, "-o", folder / "two", "--device", "cpu"
    torchrun = [sys.executable, "-m", "torch.distributed.run", *launch, *command]
    out = subprocess.check_output(torchrun, text=True, timeout=300, cwd=folder)
    assert out.count("Wrote") == 1


def test_two_processes_train_a_network_whose_layers_take_turns(tmp_path, packs):
    recipe = recipe_for("dssae", tmp_path, steps=8)
    train_in_two_processes(tmp_path, "dssae", packs, "--recipe", recipe)
    train("dssae", packs, tmp_path / "one", recipe, device="cpu")
    one, two = (torch.load(tmp_path / name / "checkpoint.pt") for name in ("one", "two"))
    assert two["step"] == 8 and list(two["network"]) == list(one["network"])
    updates = [[s["step"] for s in run["optimisers"][0]["state"].values()] for run in (one, two)]
    assert updates[0] == updates[1]


def test_two_processes_learn_what_one_does(tmp_path, packs):
    recipe = recipe_for("orientation", tmp_path)
    train_in_two_processes(tmp_path, "orientation", packs, "--recipe", recipe)
    train("orientation", packs, tmp_path / "one", recipe, device="cpu")
    one, two = (json.loads((tmp_path / n / "losses.jsonl").read_text()) for n in ("one", "two"))
    assert two == pytest.approx(one, rel=0.2)


@pytest.mark.parametrize(
    ("switch", "lost"),
    [
        ("seed=0", ""),
        ("network.by_race=false", "race"),
        ("options.age_loss=false", "age"),
        ("options.multi_scale=false", "scales"),
    ],
)
def test_the_papers_caae_and_its_ablations(tmp_path, packs, vgg, photo, cli, switch, lost):
    small = "steps=2", "batch_size=2", "network.width=2", "options.vgg_halvings=2", switch
    run = tmp_path / "run"
    weights = train("caae", packs / "faces.npz", run, "caae-paper-cpu", settings=small).weights
    assert ("age" in json.loads((run / "losses.jsonl").read_text())) == (lost != "age")
    state = torch.load(run / "checkpoint.pt")["network"]
    assert ("1.pathways.3.0.0.weight" in state) == (lost != "scales")
    assert cli("preview", photo, "-o", tmp_path / "sheet.png", "--weights", weights).code == 0
    editor, _ = load_editor(weights)
    faces = (
        editor.faces(np.zeros((1, 224, 224, 3), "u1"), [40], race[None]) for race in np.eye(4)[:2]
    )
    assert np.array_equal(*faces) == (lost == "race")


def test_the_papers_caae_learns_what_age_does(tmp_path, packs, photo, portrait, models, cli):
    small = "steps=60", "batch_size=4", "network.width=2", "network.latent=1", "learning_rate=0.02"
    small += "options.multi_scale=false", "options.vgg_halvings=3"
    weights = train("caae", packs / "faces.npz", tmp_path, "caae-paper-cpu", settings=small).weights
    options = "--from", 25, "--to", 80, "--hair", "keep", "--weights", weights
    assert cli("age", photo, "-o", tmp_path / "out.png", *options).code == 0
    assert darkening(tmp_path / "out.png", portrait, models) < 0.995
    report = agetool.evaluate(packs / "faces.npz", weights=weights, raw=True, faces=1)
    assert 0.3 < report["all"]["ssim"] < 0.9 and not report["judge"]["steers_them"]


def test_the_dssaes_terms_are_the_papers():
    responses = torch.tensor([[3.0, 0], [-3, 0], [0, 4], [9, 9]])
    apart, mixed = torch.tensor([0, 0, 1, -1]), torch.tensor([0, 1, 0, -1])
    assert class_sparsity(responses, apart) == pytest.approx(3 + 4, abs=1e-3)
    assert class_sparsity(responses, mixed) == pytest.approx(7 / 2**0.5 + 3, abs=1e-3)
    activations = torch.tensor([[0.1, 0.9], [0.3, 0.9]])
    assert kl_divergence(0.2, activations) == pytest.approx(entropy([0.2, 0.8], [0.9, 0.1]))


def test_the_papers_dssae_learns_age_bands_from_pixels(tmp_path, packs):
    small = "steps=500", "batch_size=32", "options.labelled=100", "options.unlabelled=20"
    trained = train("dssae", packs / "faces.npz", tmp_path, "dssae-paper", settings=small)
    pack = Pack.read(packs / "faces.npz")
    crops = np.stack([pack.crop(row, ESTIMATOR) for row in (7, 35)])
    young, old = estimate_faces(Network("estimator", trained.weights), crops)
    assert young.age + 20 < old.age


def test_bad_training_input_is_refused(tmp_path, packs, cli):
    rest = "-o", tmp_path / "run", "--quiet"
    cli("train", "nose", packs, *rest).refused("no model called nose")
    cli("train", "mesh", tmp_path, *rest).refused("fairface.npz is missing")
    cli("train", "mesh", packs, *rest, "--recipe", "nonesuch").refused("caae-gpu")
    cli("train", "mesh", packs, *rest, "--recipe", recipe_for("parser", tmp_path)).refused("shapes")
    cli("train", "mesh", packs, *rest, "--set", "stpes=3").refused("the nearest is steps")
    cli("train", "caae", packs, *rest, "--set", "network.width=3").refused("the nearest is widths")
    cli("train", "mesh", packs, *rest, "--minutes", 0).refused("minutes cannot be 0")
    cli("train", "embedding", packs, *rest, "--init").refused("--init")


@pytest.mark.parametrize("name", built_in_recipes())
def test_built_in_recipes_share_out_their_packs_and_print_as_they_read(tmp_path, name):
    recipe = Recipe.read(name)
    assert sum(recipe.packs.values()) == pytest.approx(1)
    (tmp_path / "copy.toml").write_text(recipe.text())
    assert Recipe.read(tmp_path / "copy.toml") == recipe


def test_training_imports_nothing_that_a_gpu_server_lacks():
    code = "import sys, agetool.cli, agetool.training.run, agetool.training.evaluation\n"
    code += "print({'av', 'insightface', 'pydantic', 'skimage'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_ssim_agrees_with_scikit_image(portrait):
    noise = np.random.default_rng(0).integers(0, 256, portrait.shape, np.uint8)
    for changed in (portrait, portrait // 2, np.roll(portrait, 2, 1), noise, 0 * portrait):
        wanted = structural_similarity(portrait, changed, channel_axis=2)
        assert ssim(portrait, changed) == pytest.approx(wanted, abs=1e-9)


def test_curves_are_not_redrawn_at_every_checkpoint_but_end_up_to_date(
    tmp_path, packs, monkeypatch
):
    def curves(log):
        drawn.append(log[-1]["step"])
        return real(log)

    real, drawn = logger._curves, []
    monkeypatch.setattr(logger, "_curves", curves)
    monkeypatch.setattr(logger, "REDRAW_SECONDS", 10**6)
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY", 1)
    train("estimator", packs, tmp_path, recipe_for("estimator", tmp_path))
    assert drawn == [1, 4]


@pytest.mark.parametrize(
    ("model", "recipe"),
    [("detector", "detector-mistakes"), ("mesh", "mesh-profiles"), ("parser", "parser-gpu")],
)
def test_fine_tuning_starts_from_the_built_in_weights(tmp_path, packs, portrait, model, recipe):
    options = {
        "detector": 'options = {lure_views = 4, animals = "", photos = "faces.npz"}',
        "parser": 'options.teacher = ""',
    }
    settings = ["packs = {faces = 1}", "batch_size = 4", options.get(model, "")]
    tuned = train(model, packs, tmp_path / "run", recipe, settings=settings, steps=0, init=True)
    before, after = (open_session(path, "cpu") for path in (built_in(model), tuned.weights))
    side = {"detector": 192, "mesh": 112, "parser": 224}[model]
    crop = cv2.resize(portrait[60:300, 45:285], (side, side))[None]
    crop = crop.transpose(0, 3, 1, 2).astype("f4") / 127.5 - 1 if model == "detector" else crop
    wanted, found = (session.run(None, {"input": crop})[0] for session in (before, after))
    assert np.abs(found - wanted).max() < 0.02 * np.ptp(wanted)


def test_the_detector_is_fine_tuned_on_photos_and_its_own_mistakes(tmp_path, packs):
    with np.load(packs / "faces.npz") as pack:  # without their boxes, these faces are mistakes
        np.savez(photos := tmp_path / "a.npz", **{**pack, "box_offsets": 0 * pack["box_offsets"]})
    settings = ["packs = {faces = 1}", "batch_size = 6", "learning_rate = 0.01"]
    settings += [
        f"options = {{lure_views = 0, animals = '', photos = '{photos}', false_share = 1}}"
    ]
    tuned = train(
        "detector", packs, tmp_path, "detector-mistakes", settings=settings, steps=15, init=True
    )
    assert tuned.figures["faces: faces found, %"] < 50


def test_fine_tuning_needs_a_network_of_the_same_sizes(tmp_path, packs, cli):
    recipe = recipe_for("parser", tmp_path)
    result = cli("train", "parser", packs, "-o", tmp_path, "--recipe", recipe, "--init", "-q")
    result.refused("other sizes")
