import os
import sys

import cv2
import pytest
import torch
from safetensors.torch import load_file, save_file

from agetool.networks.weight_files import built_in


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("", "one of --to"),
        ("--to 60 --by 5", "one of --to"),
        ("--to 300", "--to cannot be 300"),
        ("--to -1", "--to cannot be -1"),
        ("--to nan", "--to cannot be nan"),
        ("--by 200", "--by cannot be"),
        ("--to 60 --from -4", "--from cannot be"),
        ("--to 60 --strength -1", "--strength cannot be"),
        ("--to 60 --race martian", "asian-latino"),
        ("--to 60 --sex both", "female"),
        ("--to 60 --hair blue", "keep"),
        ("--to 60 --hair 2", "--hair cannot be 2"),
        ("--to 60 --device tpu", "cpu or cuda"),
        ("--to 60 --batch-size 0", "--batch-size"),
        ("--to 60 --lossless --crf 3", "--lossless sets"),
        ("--to 60 --weights nowhere", "nowhere does not exist"),
        ("--to 60 --detector nowhere", "Cannot read nowhere"),
    ],
)
def test_impossible_options(tmp_path, photo, cli, options, words):
    cli("age", photo, "-o", tmp_path / "out.png", *options.split()).refused(words)
    assert list(tmp_path.iterdir()) == [photo]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("missing.mp4", None, "No such file"),
        ("empty.mp4", b"", "is empty"),
        ("text.mp4", b"hello", "not a video"),
        ("cut.png", b"\x89PNG\r\n\x1a\n\0\0", "damaged"),
        ("phone.heic", b"x", "damaged"),
        ("art.psd", b"x", "Save it as PNG"),
        ("camera.NEF", b"II*\0", "camera RAW"),
    ],
)
def test_bad_inputs(tmp_path, cli, name, content, words):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    result = cli("age", tmp_path / name, "-o", tmp_path / f"out-{name}", "--to", 60)
    result.refused(words)
    assert name in result.err and not (tmp_path / f"out-{name}").exists()


def test_an_input_is_never_overwritten(tmp_path, photo, cli):
    original = photo.read_bytes()
    os.link(photo, tmp_path / "twin.png")
    for source, output in [
        (photo, photo),
        (photo, tmp_path / "twin.png"),
        (photo, tmp_path),
        (tmp_path, tmp_path),
    ]:
        cli("age", source, "-o", output, "--to", 60, "--overwrite").refused("is the input")
    assert photo.read_bytes() == original


def test_a_folder_cannot_land_on_its_own_files(tmp_path, photo, cli):
    (tmp_path / "a/a").mkdir(parents=True)
    for name in ("a/x.png", "a/a/x.png"):
        (tmp_path / name).write_bytes(photo.read_bytes())
    result = cli("age", tmp_path / "a", "-o", tmp_path, "--to", 60, "--overwrite", "--jobs", 1)
    assert result.code == 3 and "would overwrite" in result.err
    assert (tmp_path / "a/x.png").read_bytes() == photo.read_bytes()


def test_an_output_is_replaced_only_when_asked(tmp_path, photo, cli):
    (output := tmp_path / "out.png").write_text("precious")
    cli("age", photo, "-o", output, "--to", 60).refused("--overwrite")
    assert output.read_text() == "precious"
    assert cli("age", photo, "-o", output, "--to", 60, "--overwrite").code == 0
    assert output.read_bytes().startswith(b"\x89PNG")


def test_outputs_that_cannot_be_written(tmp_path, photo, cli):
    cli("age", photo, "-o", tmp_path / "out.mp4", "--to", 60).refused("End it in .jpg")
    cli("age", photo, "-o", photo / "out.png", "--to", 60).refused("Cannot write")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_cuda_is_never_quietly_the_cpu(tmp_path, photo, cli):
    cli("age", photo, "-o", tmp_path / "out.png", "--to", 60, "--device", "cuda").refused(
        "CUDA was asked"
    )


def test_wrong_weights(tmp_path, photo, cli):
    tensors = load_file(built_in("caae"))
    save_file(tensors, tmp_path / "newer", {"agetool_model": "caae", "agetool_version": "3"})
    save_file(tensors, tmp_path / "foreign")
    torch.save(tensors, tmp_path / "pickled")
    command = "age", photo, "-o", tmp_path / "out.png", "--to", 60
    cli(*command, "--weights", tmp_path / "newer").refused("newer agetool")
    cli(*command, "--weights", tmp_path / "foreign").refused("does not hold caae")
    cli(*command, "--weights", tmp_path / "pickled").refused("not a whole weights file")
    cli(*command, "--detector", built_in("mesh")).refused("not an SCRFD")


@pytest.mark.parametrize("error", [MemoryError(), cv2.error("(-4:Insufficient memory) Failed to")])
@pytest.mark.parametrize("command", ["age -o a.png --to 70", "scan -o a.toml", "preview -o a.png"])
def test_a_lack_of_memory_is_one_line(tmp_path, photo, cli, monkeypatch, command, error):
    def fail(*_, **__):
        raise error

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cv2, "warpAffine", fail)
    cli(*command.split(), photo, "-q").refused(f"Memory ran out on {photo}")


def test_a_timeline_without_its_extra_says_how_to_get_it(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "opentimelineio", None)
    (cut := tmp_path / "cut.otio").write_text("{}")
    cli("age", "--timeline", cut, "-o", tmp_path / "out", "--to", 70).refused("`timeline` extra")
