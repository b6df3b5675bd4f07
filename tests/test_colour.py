"""Log, HDR, linear and interlaced footage get the edit that ordinary video does."""

import av
import cv2
import numpy as np
import PyOpenColorIO as ocio
import pytest
from clips import ffmpeg, moved, read_clip, write_clip

import agetool
from agetool import Change, Encoding

OLD = Change(to=75, source_age=35, sex="female", race="european-mena")
LOSSLESS = Encoding(lossless=True)
FACE = np.s_[60:260, 80:250]
SRGB = "sRGB Encoded Rec.709 (sRGB)"


def converted(rgb, source, target):
    config, rgb = ocio.Config.CreateFromFile("ocio://studio-config-latest"), np.array(rgb, "f4")
    config.getProcessor(source, target).getDefaultCPUProcessor().applyRGB(rgb)
    return rgb


def same_edit(change, wanted):
    """The wrinkles' finest detail may differ, and nothing else."""
    change, wanted = (cv2.GaussianBlur(c[FACE].astype("f4"), (0, 0), 2) for c in (change, wanted))
    return np.abs(change - wanted).mean() < 0.15 * np.abs(wanted).mean()


@pytest.fixture
def wanted(aged, portrait):
    return aged(portrait, to=75, source_age=35, sex="female", race="european-mena") - portrait


@pytest.mark.parametrize("space", ["ARRI LogC3 (EI800)", "acescct", "S-Log3 S-Gamut3.Cine"])
def test_a_log_plate_once_graded_matches(tmp_path, portrait, wanted, models, space):
    def graded_edit(colorspace):
        paths = tmp_path / "log.#.png", tmp_path / "aged.#.png"
        agetool.age(*paths, OLD, colorspace=colorspace, models=models, overwrite=True)
        log = cv2.imread(str(tmp_path / "aged.1.png"), cv2.IMREAD_UNCHANGED)[..., ::-1] / 65535
        return converted(log.copy(), space, SRGB) * 255 - portrait

    log = converted(portrait / 255, SRGB, space)
    cv2.imwrite(str(tmp_path / "log.1.png"), (log[..., ::-1] * 65535).round().astype("u2"))
    assert same_edit(graded_edit(space), wanted)
    assert not same_edit(graded_edit(None), wanted)


@pytest.mark.parametrize(("transfer", "space"), [(16, "PQ"), (18, "HLG")])
def test_hdr_is_known_by_its_tags(tmp_path, portrait, wanted, models, transfer, space):
    def shown(path):
        with av.open(path) as container:
            rgb = next(container.decode()).to_ndarray(format="rgb48le") / 65535
        return converted(converted(rgb, space, "lin_rec709") / 2.03, "lin_rec709", SRGB) * 255

    space = f"Rec.2100-{space} - Display"
    hdr = converted(converted(portrait / 255, SRGB, "lin_rec709") * 2.03, "lin_rec709", space)
    cv2.imwrite(str(tmp_path / "hdr.png"), (hdr[..., ::-1].clip(0, 1) * 65535).astype("u2"))
    steps = "scale=out_color_matrix=bt2020,format=yuv422p12,setparams=color_primaries=9"
    steps += f":color_trc={transfer}:colorspace=9"
    ffmpeg("-i", tmp_path / "hdr.png", "-vf", steps, "-c:v", "ffv1", source := tmp_path / "hdr.mkv")
    agetool.age(source, tmp_path / "out.mkv", OLD, models=models)
    change = shown(tmp_path / "out.mkv") - shown(source)
    assert same_edit(change, wanted) and not change[:, 420:].any()


@pytest.mark.parametrize(("order", "speed"), [("top", 5), ("bottom", 5), ("top", 0)])
def test_each_field_gets_the_edit_where_its_own_face_is(tmp_path, portrait, models, order, speed):
    """At speed 0 the frames move but both fields show one instant, as film on tape does."""
    shifts = [speed * n or 10 * (n // 2) for n in range(12)]
    fast = write_clip(tmp_path / "fast.mkv", [moved(portrait, x) for x in shifts], codec="ffv1")
    weave = f"tinterlace=interleave_{order},setfield={order[0]}ff"
    ffmpeg("-i", fast, "-vf", weave, "-c:v", "ffv1", source := tmp_path / "woven.mkv")
    agetool.age(source, tmp_path / "out.mkv", OLD, encoding=LOSSLESS, models=models)
    change = (read_clip(tmp_path / "out.mkv") - read_clip(source))[3, 150:240, :, 1].astype("f4")
    first, second = (change[row::2] for row in ((0, 1) if order == "top" else (1, 0)))
    misfits = {
        x: np.abs(second[:, 140 + x : 250 + x] - first[:, 140:250]).mean() for x in range(-8, 9)
    }
    assert min(misfits, key=misfits.get) == speed


def test_an_unknown_space_names_the_nearest(tmp_path, clip, cli):
    command = "age", clip, "-o", tmp_path / "out.mp4", "--to", 70, "--colorspace"
    cli(*command, "ARRI LogC 4").refused('"ARRI LogC4"')
