"""The GPU's code, run where there is none: torch on the CPU, and stand-ins for what CUDA says."""

import importlib.metadata
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import av
import numpy as np
import pytest
import torch
from PIL import Image

import agetool
from agetool.faces.detect import IN_CLIPS, Detector
from agetool.imaging.picture import Picture
from agetool.media.video.clip import Clip
from agetool.media.video.codecs import choices
from agetool.networks import devices, runtime
from agetool.networks.specs import PARSER_PIXELS
from agetool.networks.weight_files import built_in
from agetool.pipeline.caae_loader import load_editor

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


def on(device, monkeypatch):
    """As on a GPU, NumPy may not take a tensor unless it is fetched."""
    monkeypatch.setattr(torch.Tensor, "__array__", None)
    models = agetool.Models(detector="built-in", device=device)
    models.ageing_model = replace(
        models.ageing_model, editor=load_editor(built_in("caae"), device)[0]
    )
    return models


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("face", "age"), [("portrait", 75), ("senior", 30)])
def test_the_caae_in_torch_ages_a_photo_as_in_onnx_runtime(
    tmp_path, request, models, monkeypatch, device, face, age
):
    Image.fromarray(before := request.getfixturevalue(face)).save(source := tmp_path / "in.png")
    results = []
    for number, own in enumerate((models, on(device, monkeypatch))):
        agetool.age(source, tmp_path / f"{number}.png", agetool.Change(to=age), models=own)
        results.append(np.array(Image.open(tmp_path / f"{number}.png")).astype(int))
    ours, torchs = results
    assert np.abs(ours - torchs).mean() < 0.05 * np.abs(ours - before).mean()
    assert (torchs[-20:] == before[-20:]).all()


def test_sixteen_bits_parse_a_head_alike(portrait):
    head = np.array(Image.fromarray(portrait[:, :360]).resize((PARSER_PIXELS,) * 2))[None]
    whole, half = (
        runtime.open_session(built_in("parser"), "cpu", h).run(None, {"input": head})[0]
        for h in (False, True)
    )
    assert 0 < np.abs(whole - half).max() < 0.02


def test_a_batch_shrinks_when_memory_runs_out(monkeypatch):
    def run(outputs, inputs):
        if len(inputs["input"]) > room:
            raise RuntimeError("Failed to allocate memory for requested buffer")
        return session.run(outputs, inputs)

    network = runtime.Network("estimator", built_in("estimator"))
    crops = np.random.default_rng(0).integers(0, 255, (7, 96, 96, 3), np.uint8)
    session, whole, room = network._session, network(crops), 2
    network._session = SimpleNamespace(run=run)
    assert np.allclose(network(crops)[0], whole[0], atol=1e-4)
    room = 0
    with pytest.raises(agetool.AgetoolError, match="Memory ran out"):
        network(crops)


def test_nvenc_is_tried_first_and_done_without(tmp_path, clip, models, monkeypatch):
    video, usual = Clip(clip).video, agetool.Encoding()
    if "h264_nvenc" in av.codecs_available:
        assert [c.encoder for c in choices(video, ".mp4", usual, True)[:2]] == [
            "h264_nvenc",
            "libx264",
        ]
    assert choices(video, ".mp4", agetool.Encoding(crf=20), True)[0].encoder == "libx264"
    monkeypatch.setattr(models, "gpu", "cuda")
    (done,) = agetool.age(clip, tmp_path / "out.mp4", agetool.Change(to=75), models=models).files
    assert done.frames_edited == 6 and Clip(done.output).video.codec == "h264"


def test_ageing_on_a_cpu_does_not_wait_for_torch(tmp_path, photo):
    code = "import sys, agetool\n"
    code += (
        "agetool.age(*sys.argv[1:], agetool.Change(to=70), models=agetool.Models(device='cpu'))\n"
    )
    code += "print('torch' in sys.modules)"
    assert (
        subprocess.check_output([sys.executable, "-c", code, photo, tmp_path / "o.png"]).strip()
        == b"False"
    )


def test_the_doctor_says_what_runs_where(cli, monkeypatch):
    monkeypatch.setattr(devices, "has_driver", lambda: False)
    result = cli("doctor")
    assert result.code == 0 and "CAAE and training" in result.out and "cuda" not in result.out


def test_the_doctor_explains_a_cuda_that_cannot_be_used(cli, monkeypatch):
    monkeypatch.setattr(devices, "has_driver", lambda: True)
    monkeypatch.setattr(torch.version, "cuda", None)
    result = cli("doctor")
    assert (
        result.code == 1
        and "CUDA is present, but torch" in result.out
        and "CUDA build" in result.out
    )
    monkeypatch.setattr(devices, "torch_fault", lambda: None)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "a card")
    monkeypatch.setattr(runtime.onnxruntime, "get_available_providers", lambda: [runtime.CPU])
    assert "pip install onnxruntime-gpu" in cli("doctor").out


def test_the_doctor_sees_two_runtimes(cli, monkeypatch):
    both = [SimpleNamespace(name=name, version="1") for name in ("onnxruntime", "onnxruntime-gpu")]
    monkeypatch.setattr(importlib.metadata, "distributions", lambda: both)
    result = cli("doctor")
    assert (
        result.code == 1 and "onnxruntime and onnxruntime-gpu are installed together" in result.out
    )


@pytest.mark.parametrize("command", [["doctor"], ["age", "a.png", "-o", "b.png", "--to", "70"]])
def test_a_missing_libgl_is_explained(tmp_path, command):
    (tmp_path / "cv2.py").write_text(
        "raise ImportError('libGL.so.1: cannot open shared object file')"
    )
    result = subprocess.run(
        [sys.executable, "-m", "agetool", *command], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "apt install libgl1" in result.stdout + result.stderr


def test_the_detector_finds_the_same_through_a_session_for_each_shape(
    portrait, models, monkeypatch
):
    picture, made, real = Picture.of_rgb(portrait), [], runtime.session_of
    monkeypatch.setattr(
        runtime, "session_of", lambda model, *_: made.append(1) or real(model, "cpu")
    )
    detector = Detector(built_in("detector"), "cuda")
    assert detector.find(picture, IN_CLIPS) == models.face_models.detector.find(picture, IN_CLIPS)
    count = len(made)
    detector.find(picture, IN_CLIPS)
    assert len(made) == count > 2
