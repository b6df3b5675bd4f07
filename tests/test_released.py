"""What users stored with each release still opens and works. released/make.py makes the zips."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from clips import read_clip
from PIL import Image
from safetensors.torch import load_file

import agetool
from agetool import Change

OLD = Change(to=70)


@pytest.fixture(
    params=sorted(Path(__file__).parent.glob("released/*.zip")), ids=lambda p: p.stem, autouse=True
)
def stored(request, tmp_path, monkeypatch):
    shutil.unpack_archive(request.param, tmp_path)
    monkeypatch.chdir(tmp_path)


def test_a_cast_sheet_and_its_analysis_render(models):
    (file,) = agetool.age("clip.mp4", "out.mp4", cast="cast.toml", models=models).files
    assert [(face.source_age, face.target_age) for face in file.people] == [(38, 70)]
    assert np.abs(read_clip("out.mp4") - read_clip("clip.mp4")).mean((1, 2, 3)).min() > 3


def test_a_saved_person_is_matched_with_their_settings(models):
    (file,) = agetool.age("photos/face.png", "o.png", OLD, match="lead.person", models=models).files
    assert [(face.name, face.source_age, face.edited) for face in file.people] == [
        ("lead", 38, True)
    ]


def test_a_manifests_results_are_kept_until_overwrite(models):
    result = Path("aged/face.png").read_bytes()
    for dry_run in (True, False, False):
        summary = agetool.age("photos", "aged", Change(to=90), dry_run=dry_run, models=models)
        assert summary.files[0].done_before and summary.files[0].people[0].target_age == 70
        assert "--overwrite redoes them" in summary.notes[0]
    assert Path("aged/face.png").read_bytes() == result
    summary = agetool.age("photos", "aged", Change(to=90), overwrite=True, models=models)
    assert Path("aged/face.png").read_bytes() != result and not summary.notes
    assert agetool.age("photos", "aged", Change(to=90), models=models).files[0].done_before


def test_a_users_models_load_and_are_used(cli, models):
    lines = cli("models", "list", "--weights", "weights").out.splitlines()
    assert sum("yours" in line for line in lines) == 7
    assert cli("age", "clip.mp4", "-o", "all.mp4", "--to", 70, "--weights", "weights").code == 0
    (usual,) = agetool.age("photos/face.png", "usual.png", OLD, models=models).files
    for name in ("caae.safetensors", "parser.onnx", "estimator.onnx"):
        own = agetool.Models(f"weights/{name}")
        (file,) = agetool.age("photos/face.png", f"{name}.png", OLD, models=own).files
        assert not np.array_equal(Image.open(file.output), Image.open(usual.output))
    facts = json.loads(Path("facts.json").read_text())
    assert file.people[0].source_age == pytest.approx(facts["own estimator's age"], abs=0.2)


@pytest.mark.parametrize("model", ["estimator", "dssae"])
def test_a_checkpoint_carries_on_from_its_pack(model):
    said = []
    trained = agetool.train(
        model, "packs", f"stopped/{model}", f"recipes/{model}.toml", say=said.append
    )
    assert "Carrying on from step 2." in said and trained.weights.exists()


def test_a_checkpoint_of_the_caaes_refining_stage_opens_as_its_weights(cli):
    """A real one is 5 MB. It holds each refined tensor as a start and a change."""
    tensors = {f"0.{name}": t.float() for name, t in load_file("weights/caae.safetensors").items()}
    tensors["0.layout_triangles"] = tensors["0.layout_triangles"].int()
    curve = tensors.pop("0.tone_curve")
    tensors["0.parametrizations.tone_curve.0.start"] = start = curve / 2
    tensors["0.parametrizations.tone_curve.original"] = start / (0.2 * start.std())
    torch.save({"version": 1, "network": tensors}, "checkpoint.pt")
    for name, weights in (("a.png", "checkpoint.pt"), ("b.png", "weights/caae.safetensors")):
        assert cli("age", "photos/face.png", "-o", name, "--to", 80, "--weights", weights).code == 0
    a, b, source = (np.array(Image.open(p), int) for p in ("a.png", "b.png", "photos/face.png"))
    assert np.abs(a - b).max() <= 1 < np.abs(b - source).max()


def test_what_version_1_weights_cannot_do_is_refused(cli):
    old = "--weights", "weights/caae.safetensors"
    command = "age", "photos/face.png", "-o", "a.png", "--to", 80, "--like", "photos/face.png"
    cli(*command, *old).refused("cannot follow --like")
    command = "train", "caae", "packs/faces.npz", "-o", "run", "--init", "--steps", 0, "-q"
    cli(*command, *old).refused("version 1")
