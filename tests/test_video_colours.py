"""Colours come out as a player shows the source, whatever the range, matrix and encoder."""

import av
import numpy as np
import pytest
from clips import ffmpeg

import agetool
from agetool import Change, Encoding
from agetool.media.auxiliary import comparison_half
from agetool.media.video.clip import Clip

PATCHES = np.array([(24, 24, 24), (230, 230, 230), (200, 40, 40), (40, 180, 60), (50, 70, 210)])
WEIGHTS = {1: (0.2126, 0.0722), 5: (0.299, 0.114), 6: (0.299, 0.114), 9: (0.2627, 0.0593)}
SOURCES = [(m, r) for m in ("bt709", "smpte170m", "bt2020nc") for r in ("tv", "pc")]
TARGETS = [
    ("libx264", ".mp4"),
    ("libx264rgb", ".mkv"),
    ("libx265", ".mov"),
    ("libvpx-vp9", ".webm"),
    ("libsvtav1", ".mkv"),
    ("prores_ks", ".mov"),
    ("prores_ks", ".mxf"),
    ("dnxhd", ".mov"),
    ("dnxhd", ".mxf"),
    ("mjpeg", ".avi"),
    ("mjpeg", ".mov"),
    ("mpeg2video", ".mkv"),
    ("mpeg2video", ".mxf"),
    ("mpeg4", ".avi"),
    ("mpeg4", ".mp4"),
    ("ffv1", ".mkv"),
    ("ffv1", ".avi"),
    ("png", ".mov"),
    ("qtrle", ".mov"),
]


def as_played(path):
    """Work each patch out from the file's samples and tags, without FFmpeg's own conversion."""
    with av.open(path) as container:
        frame = next(container.decode(video=0))
    places = (np.arange(len(PATCHES)) + 0.5) / len(PATCHES)
    if frame.format.is_rgb:
        return frame.to_ndarray(format="rgb24")[
            frame.height // 2, (places * frame.width).astype(int)
        ]
    bits, values = frame.format.components[0].bits, []
    for plane in frame.planes[:3]:
        rows = np.frombuffer(plane, "u1" if bits == 8 else "<u2").reshape(plane.height, -1)
        values.append(rows[plane.height // 2, (places * plane.width).astype(int)] / 2 ** (bits - 8))
    is_full = frame.color_range == 2
    luma = values[0] / 255 if is_full else (values[0] - 16) / 219
    cb, cr = ((value - 128) / (255 if is_full else 224) for value in values[1:])
    kr, kb = WEIGHTS.get(frame.colorspace, WEIGHTS[1 if frame.width >= 1280 else 5])
    red, blue = luma + 2 * (1 - kr) * cr, luma + 2 * (1 - kb) * cb
    return 255 * np.column_stack([red, (luma - kr * red - kb * blue) / (1 - kr - kb), blue])


def patches(path, *options, size=(320, 128)):
    row = np.repeat(PATCHES, size[0] // len(PATCHES), 0).astype("u1")
    (raw := path.with_suffix(".rgb")).write_bytes(np.tile(row, (2 * size[1], 1)).tobytes())
    ffmpeg(
        "-f",
        "rawvideo",
        "-pix_fmt",
        "rgb24",
        "-s",
        "{}x{}".format(*size),
        "-i",
        raw,
        *options,
        path,
    )
    return path


@pytest.mark.parametrize(("matrix", "levels"), [*SOURCES, ("rgb", "pc")])
def test_patches_keep_their_colours_through_every_encoder(tmp_path, models, matrix, levels):
    scale = f"scale=out_color_matrix={matrix}:out_range={levels}:flags=accurate_rnd,format=yuv420p"
    options = ("-c:v", "png") if matrix == "rgb" else ("-vf", scale, "-qp", 1)
    source = patches(tmp_path / "in.mov", *options)
    assert np.abs(as_played(source) - PATCHES).max() < 2
    errors = {}
    for codec, suffix in TARGETS:
        output = tmp_path / f"{codec}{suffix}"
        agetool.age(source, output, Change(to=70), encoding=Encoding(codec), models=models)
        errors[output.name] = np.abs(as_played(output) - as_played(source)).max().round(1)
    assert not {name: error for name, error in errors.items() if error > 3}


def test_untagged_hd_is_taken_for_bt709(tmp_path, models):
    scale = "scale=out_color_matrix=bt709:flags=accurate_rnd,format=yuv420p,setparams=colorspace=2"
    source = patches(tmp_path / "in.mp4", "-vf", scale, "-qp", 1, size=(1280, 64))
    agetool.age(
        source, tmp_path / "out.mov", Change(to=70), encoding=Encoding("png"), models=models
    )
    assert np.abs(as_played(tmp_path / "out.mov") - PATCHES).max() <= 3


def test_untagged_hd_is_shown_to_the_models_as_bt709(tmp_path):
    scale = "scale=out_color_matrix=bt709:flags=accurate_rnd,format=yuv420p,setparams=colorspace=2"
    source = patches(tmp_path / "in.mp4", "-vf", scale, "-qp", 1, size=(1280, 64))
    shown = comparison_half(next(Clip(source).frames()).picture())
    assert np.abs(shown[32, 128::256] - PATCHES).max() <= 3


def test_colours_that_would_be_misread_are_refused(tmp_path, clip, cli):
    command = "-o", tmp_path / "out.mp4", "--to", 70
    ffmpeg(
        "-i",
        clip,
        "-c",
        "copy",
        "-bsf:v",
        "h264_metadata=matrix_coefficients=14",
        tmp_path / "a.mp4",
    )
    cli("age", tmp_path / "a.mp4", *command).refused("ICtCp")
    ffmpeg(
        "-i", clip, "-c:v", "libx265", "-x265-params", "log-level=none", plain := tmp_path / "b.mp4"
    )
    data = plain.read_bytes()
    # Dolby Vision's record takes the place of boxes that nothing needs.
    start = data.rindex(b"fiel") - 4  # x265 names the word in its settings too
    end = data.index(b"stts") - 4
    store = b"dvcC\1\0" + (5 << 9 | 6 << 3 | 0b101).to_bytes(2)
    store = ((end - start).to_bytes(4) + store).ljust(end - start, b"\0")
    plain.write_bytes(data[:start] + store + data[end:])
    cli("age", plain, *command).refused("Dolby Vision profile 5")
