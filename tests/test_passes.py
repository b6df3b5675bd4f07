"""What a compositor gets: passes that rebuild the result, the mesh, and converted footage."""

import json

import cv2
import numpy as np
import OpenEXR
import OpenImageIO as oiio
import pytest
from clips import facts, ffmpeg, moved, read_clip, write_clip
from PIL import Image
from pxr import Usd, UsdGeom

import agetool
from agetool import Change, Encoding

FACE, HAIR, WALL = np.s_[170:185, 125:140], np.s_[60:85, 140:190], np.s_[:, 330:]


def read(path):
    return oiio.ImageBuf(str(path)).get_pixels(oiio.FLOAT)


def layers(path):
    channels = OpenEXR.File(str(path), separate_channels=True).channels()
    return {name: channel.pixels.astype("f4") for name, channel in channels.items()}


def rebuilt(plate, passes, layer, kernel):
    """The manual's two nodes, with another library's STMap."""
    st = oiio.ImageBuf(np.dstack([passes["st.R"], passes["st.G"]]))
    warped = oiio.ImageBufAlgo.st_warp(oiio.ImageBuf(plate), st, kernel, flip_t=True)
    return warped.get_pixels() + np.dstack([passes[f"{layer}.{name}"] for name in "RGB"])


@pytest.mark.parametrize("suffix", [".exr", ".dpx", ".mov"])
def test_plate_and_passes_rebuild_the_result(tmp_path, clip, models, suffix):
    def age(source, output, change, **options):
        agetool.age(tmp_path / source, tmp_path / output, change, models=models, **options)

    ffmpeg("-i", clip, "-frames:v", 2, "-c:v", "prores_ks", tmp_path / "in.mov")
    frames = ".tif" if suffix == ".mov" else suffix
    age("in.mov", f"plate.#{frames}", Change(by=0))
    source = "in.mov" if suffix == ".mov" else f"plate.#{suffix}"
    Image.fromarray(np.uint8([[255, 128, 0, 0]] * 3)).save(holdout := tmp_path / "holdout.png")
    age(source, f"aged.#{frames}", Change(to=85), passes=tmp_path / "p.#.exr", holdout=holdout)
    plate, result = (read(tmp_path / f"{name}.1{frames}") for name in ("plate", "aged"))
    passes = layers(tmp_path / "p.1.exr")
    assert np.abs(result - plate).max() > 0.1
    assert np.abs(passes["st.G"] * 360 - np.arange(359.5, 0, -1)[:, None]).max() > 0.5
    unclipped = (plate > 0) & (plate < 1) | (suffix != ".mov")
    unclipped = cv2.erode(unclipped.astype("u1"), np.ones((11, 11))) > 0
    for layer, kernel in (("change", "triangle"), ("change_simon", "simon")):
        gaps = np.abs(rebuilt(plate, passes, layer, kernel) - result)
        assert gaps[unclipped & (result > 0) & (result < 1)].max() < 1 / 1023


def test_the_mattes_are_tight_and_the_uvs_match_the_unwrapped_face(cli, photo, portrait):
    output, path, face = (photo.with_name(name) for name in ("a.png", "p.exr", "face.png"))
    options = "--to", 70, "--hair", "keep", "--region", "shape=0"
    assert cli("age", photo, "-o", output, *options, "--passes", path).code == 0
    passes = layers(path)
    skin, hair = passes["skin.A"], passes["hair.A"]
    assert skin[FACE].min() > 0.99 and hair[HAIR].mean() > 0.95
    assert max(skin[HAIR].max(), hair[FACE].max(), skin[WALL].max(), hair[WALL].max()) < 0.05
    assert (skin + hair).max() < 1.002
    assert skin[214:222, 160:172].min() < 0.1  # her teeth
    assert cli("unwrap", photo, "-o", face).code == 0
    x, y = passes["uv.R"] * 576 - 0.5, (1 - passes["uv.G"]) * 768 - 0.5
    wrapped = cv2.remap(np.array(Image.open(face))[..., 1], x, y, cv2.INTER_LINEAR)
    on_face = passes["uv.B"] > 0.9
    assert (
        on_face.sum() > 8000 and np.abs(wrapped - portrait[..., 1].astype(int))[on_face].mean() < 3
    )


def test_the_mesh_opens_as_usd_and_its_camera_lines_it_up_with_the_frame(cli, clip, tmp_path):
    path = tmp_path / "faces.usda"
    options = "--to", 70, "--start", "1f", "--mesh", path
    assert cli("age", clip, "-o", tmp_path / "out.mp4", *options).code == 0
    stage = Usd.Stage.Open(str(path))
    assert (stage.GetStartTimeCode(), stage.GetEndTimeCode(), stage.GetFramesPerSecond()) == (
        1,
        5,
        25,
    )
    (mesh,) = (UsdGeom.Mesh(prim) for prim in stage.Traverse() if prim.IsA(UsdGeom.Mesh))
    frustum = UsdGeom.Camera(stage.GetPrimAtPath("/camera")).GetCamera(1).frustum
    matrix = np.array(frustum.ComputeViewMatrix() * frustum.ComputeProjectionMatrix())
    for frame in (1, 5):
        nose = np.array([*mesh.GetPointsAttr().Get(frame)[4], 1]) @ matrix
        pixel = (nose[:2] / nose[3] * (1, -1) + 1) / 2 * (480, 360)
        assert np.abs(pixel - (168 + 2 * frame, 190)).max() < 6
    assert [mesh.ComputeVisibility(t) for t in (0, 3, 6)] == ["invisible", "inherited", "invisible"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--passes", "p.exr"], "passes.####.exr"),
        (["--passes", "p.####.png"], "passes.####.exr"),
        (["--mesh", "m.obj"], ".usda"),
        (["--fps", 24], "not a sequence"),
        (["--handles", 8], "--timeline"),
    ],
)
def test_an_option_that_does_not_suit_a_clip_is_refused(cli, clip, options, words):
    cli("age", clip, "-o", clip.with_name("out.mp4"), "--to", 70, *options).refused(words)


@pytest.mark.parametrize(("suffix", "bits"), [(".exr", None), (".dpx", 10), (".png", 8)])
def test_a_clip_becomes_frames_and_comes_back(cli, clip, tmp_path, suffix, bits):
    source, back = tmp_path / "in.mov", tmp_path / "back.mov"
    ffmpeg("-i", clip, "-c", "copy", "-timecode", "01:00:00:10", source)
    frames = tmp_path / f"f.####{suffix}"
    assert "sound" in cli("age", source, "-o", frames, "--by", 0, "--start", "2f").err
    spec = oiio.ImageBuf(str(first := tmp_path / f"f.0002{suffix}")).spec()
    shown, wanted = read(first), read_clip(clip)[2:]
    if bits:
        assert spec.get_int_attribute("oiio:BitsPerSample", 8) == bits
    else:
        shown = np.where(shown > 0.00313, 1.055 * shown.clip(0) ** (1 / 2.4) - 0.055, 12.92 * shown)
    assert np.abs(shown * 255 - wanted[0]).mean() < 1.5
    rate = ["--fps", 25] * (suffix == ".png")
    assert cli("age", frames, "-o", back, "--by", 0, *rate).code == 0
    found = facts(back)
    assert (found["codec"], found["profile"], found["times"]) == (
        "prores",
        "HQ",
        [0, 0.04, 0.08, 0.12],
    )
    assert suffix == ".png" or found["timecode"] == "01:00:00:12"
    assert np.abs(read_clip(back) - wanted).mean() < 2


def test_a_turned_clip_gives_upright_frames_with_its_edit(tmp_path, portrait, models):
    stored = write_clip(tmp_path / "stored.mp4", [np.rot90(portrait, -1)] * 2)
    ffmpeg("-display_rotation", 90, "-i", stored, "-c", "copy", source := tmp_path / "phone.mp4")
    agetool.age(source, tmp_path / "f.#.dpx", Change(to=80), models=models)
    gaps = np.abs(read(tmp_path / "f.1.dpx") * 255 - portrait)
    assert gaps[WALL].mean() < 3 < gaps[HAIR].mean()


@pytest.mark.parametrize(
    ("name", "encoding"), [("a.mkv", Encoding(lossless=True)), ("a.mp4", None)]
)
def test_frames_of_odd_size_become_a_clip_with_the_same_edit(
    tmp_path, portrait, models, name, encoding
):
    for n in range(2):
        Image.fromarray(moved(portrait, n)[:359, :479]).save(tmp_path / f"in.{1001 + n}.png")
    source, change = tmp_path / "in.####.png", Change(to=75)
    agetool.age(source, tmp_path / "out.####.png", change, models=models)
    summary = agetool.age(source, tmp_path / name, change, encoding=encoding, models=models)
    assert "--fps" in json.dumps(summary.files[0].notes)
    gaps = np.abs(read_clip(tmp_path / name)[1] - np.array(Image.open(tmp_path / "out.1002.png")))
    assert gaps.max() == 0 if encoding else gaps.mean() < 2
