import hashlib
import io
import json
import shutil
import sys
import threading
import warnings
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
import torch
from clips import write_clip

from agetool.install import pretrained
from agetool.networks.weight_files import FILES, Weights, built_in

INSIGHTFACE = Path(__file__).parents[2] / "shared/models/det_500m.onnx"


def recognition_model():
    """Takes a face as InsightFace's does, and returns its coarse edges."""

    class Edges(torch.nn.Module):
        def forward(self, faces):
            coarse = torch.nn.functional.avg_pool2d(faces[:, 1:2, 28:100, 24:88], 4)
            return (coarse[..., 1:] - coarse[..., :-1]).flatten(1)

    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(Edges(), (torch.zeros(1, 3, 112, 112),), file, dynamo=False)
    return file.getvalue()


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Serve a pack and two broken ones on loopback. Yield the address and the paths asked for."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with zipfile.ZipFile(tmp_path / "pack.zip", "w") as pack:
        pack.write(built_in("detector"), "buffalo/det_500m.onnx")
        pack.writestr("buffalo/w600k_mbf.onnx", recognition_model())
        pack.writestr("buffalo/genderage.onnx", "another model")
    with zipfile.ZipFile(tmp_path / "hollow.zip", "w") as pack:
        pack.writestr("det_500m.onnx", "not a model")
    (tmp_path / "cut.zip").write_bytes((tmp_path / "pack.zip").read_bytes()[:9000])
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


def test_every_model_ships_with_a_card(cli):
    lines = cli("models", "list").out.splitlines()
    assert [line.split()[:2] for line in lines] == [[model, "built-in"] for model in FILES]
    for model in FILES:
        assert "commercial" in built_in(model).with_suffix(".md").read_text("utf-8")


def test_a_fetched_detector_is_used(tmp_path, photo, mirror, cli):
    result = cli("models", "fetch", "--yes", "--url", f"{mirror[0]}/pack.zip")
    assert result.code == 0 and "non-commercial" in result.err
    assert "InsightFace" in cli("models", "list").out
    own = "--detector", "built-in", "--recogniser", "built-in"
    assert "InsightFace" not in cli("models", "list", *own).out
    summary = json.loads(cli("age", photo, "-o", tmp_path / "out.png", "--to", 70, "--json").out)
    assert "InsightFace" in summary["detector"] and summary["files"][0]["frames_edited"] == 1


def test_a_fetched_recognition_model_is_used(tmp_path, portrait, other, mirror, cli, monkeypatch):
    def people():
        result = cli("scan", clip, "-o", tmp_path / "cast.toml", "--json", "--overwrite")
        return [person["tracks"] for person in json.loads(result.out)["people"]]

    clip = write_clip(
        tmp_path / "in.mp4", [portrait] * 4 + [other] * 4 + [np.rot90(portrait, 2)] * 4
    )
    cli("models", "fetch", "--yes", "--url", f"{mirror[0]}/pack.zip")
    assert "embedding   InsightFace" in cli("models", "list").out
    monkeypatch.setattr("agetool.faces.recognise.BuiltInRecogniser.__call__", None)
    assert people() == [["1a", "3a"], ["2a"]]
    cli("scan", clip, "-o", tmp_path / "x.toml", "--recogniser", built_in("mesh")).refused("112 px")


def test_the_critic_is_fetched_once_and_checked(tmp_path, mirror, cli, monkeypatch):
    (served := tmp_path / "maker/model/resolve/main/model.safetensors").parent.mkdir(parents=True)
    source = "maker/model", hashlib.sha256(b"weights").hexdigest()
    monkeypatch.setattr(pretrained, "SOURCES", {"vgg16.safetensors": source})
    command = "models", "fetch", "critic", "--yes", "--url", mirror[0]
    served.write_bytes(b"something else")
    assert "not the expected file" in cli(*command).err
    assert not any(path.is_file() for path in (tmp_path / "home").rglob("*"))
    served.write_bytes(b"weights")
    assert cli(*command).code == cli(*command).code == 0 and len(mirror[1]) == 2
    assert pretrained.pretrained_file(tmp_path, "vgg16.safetensors").read_bytes() == b"weights"


def test_nothing_is_fetched_until_the_terms_are_accepted(mirror, cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("n\n"))
    result = cli("models", "fetch", "--url", f"{mirror[0]}/pack.zip")
    assert result.code != 0 and "non-commercial" in result.err
    assert mirror[1] == []


@pytest.mark.parametrize("name", ["missing.zip", "cut.zip", "hollow.zip"])
def test_a_bad_download_installs_nothing(tmp_path, mirror, cli, name):
    result = cli("models", "fetch", "--yes", "--url", f"{mirror[0]}/{name}")
    assert result.code == 1 and name in result.err.splitlines()[-1]
    assert not any(path.is_file() for path in (tmp_path / "home").rglob("*"))


@pytest.mark.skipif(not INSIGHTFACE.exists(), reason="InsightFace's det_500m.onnx is not at hand")
def test_insightfaces_own_detector_loads(tmp_path, photo, cli):
    result = cli("age", photo, "-o", tmp_path / "out.png", "--to", 70, "--detector", INSIGHTFACE)
    assert "edited 1 of 1" in result.err and "det_500m.onnx" in result.err


def test_weights_are_known_by_their_metadata_and_gaps_are_named(tmp_path, photo, cli):
    def aged(name, weights):
        result = cli("age", photo, "-o", tmp_path / name, "--to", 70, "-q", "--weights", weights)
        return result.err, (tmp_path / name).read_bytes()

    (own := tmp_path / "own").mkdir()
    shutil.copy(Weights.of("open")["caae"], own / "studio.bin")
    shutil.copy(built_in("mesh"), own / "parser.onnx")
    said, result = aged("own.png", own)
    assert result == aged("open.png", "open")[1] != aged("usual.png", "built-in")[1]
    assert said.endswith(
        "non-commercial ones stand in: detector, estimator, parser, hair, embedding, matcher.\n"
    )
    shutil.copy(built_in("caae"), own / "second.safetensors")
    cli("models", "list", "--weights", own).refused("both hold caae weights")
    (own / "second.safetensors").write_bytes(b"cut short")
    cli("models", "list", "--weights", own).refused("not a whole weights file")
