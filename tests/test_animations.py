"""GIF, and animated WebP, PNG and AVIF."""

import numpy as np
import pytest
from clips import ffmpeg, moved
from PIL import Image, ImageSequence

import agetool
from agetool import Change

OLD, DURATIONS = Change(to=80), [40, 40, 120, 40, 60, 40]
FACE, FAR = np.s_[:, 150:240, 125:215], np.s_[:, :, 420:]


def played(path):
    with Image.open(path) as image:
        frames = [
            (np.array(f.convert("RGBA"), int), f.info["duration"])
            for f in ImageSequence.Iterator(image)
        ]
        return (
            np.array([pixels for pixels, _ in frames]),
            [time for _, time in frames],
            image.info.get("loop"),
        )


@pytest.mark.parametrize("has_alpha", [False, True])
@pytest.mark.parametrize("suffix", [".gif", ".webp", ".png", ".avif"])
def test_an_animation_stays_one(tmp_path, portrait, models, suffix, has_alpha):
    frames = [Image.fromarray(moved(portrait, 2 * n)) for n in range(6)]
    for number, frame in enumerate(frames if has_alpha else ()):
        frame.putalpha(Image.fromarray(np.tile(np.arange(480) < 470 - 5 * number, (360, 1))))
    options = {"duration": DURATIONS, "loop": 3, "disposal": 2 if suffix == ".gif" else 0}
    frames[0].save(
        source := tmp_path / f"in{suffix}", save_all=True, append_images=frames[1:], **options
    )
    (file,) = agetool.age(source, tmp_path / f"out{suffix}", OLD, models=models).files
    (old, *timing), (new, *new_timing) = played(source), played(file.output)
    assert new_timing == timing and timing[0] == DURATIONS
    assert (file.frames_edited, len(file.people)) == (6, 1)  # one track, so one steady look
    change = np.abs(new - old) * (old[..., 3:] > 127)
    assert change[FACE][..., :3].mean((1, 2, 3)).min() > 3
    assert change[FAR].mean() <= 1.5 * (suffix == ".avif")
    assert np.abs(new - old)[..., 3].mean() <= (suffix == ".avif")
    assert b"compositeWithTrainedAlgorithmicMedia" in file.output.read_bytes()


def test_a_coarse_palette_still_shows_the_edit(tmp_path, clip, aged, portrait, models):
    ffmpeg("-i", clip, "-pix_fmt", "rgb8", source := tmp_path / "in.gif")
    agetool.age(source, tmp_path / "out.gif", OLD, models=models)
    change = (played(tmp_path / "out.gif")[0] - played(source)[0])[:1, ..., :3]
    wanted = (aged(portrait, to=80) - portrait)[None]
    coarse = [
        each[FACE].reshape(9, 10, 9, 10, 3).mean((1, 3, 4)).ravel() for each in (change, wanted)
    ]
    assert np.corrcoef(coarse)[0, 1] > 0.7 and coarse[0].std() > 0.6 * coarse[1].std()


def test_a_still_gif_is_a_photo_and_an_animation_has_no_matte(tmp_path, portrait, clip, cli):
    Image.fromarray(portrait).save(tmp_path / "one.gif")
    assert (
        "edited 1 of 1"
        in cli("age", tmp_path / "one.gif", "-o", tmp_path / "a.gif", "--to", 70).err
    )
    ffmpeg("-i", clip, source := tmp_path / "in.gif")
    command = "age", source, "--to", 70, "-o"
    cli(*command, tmp_path / "b.gif", "--matte", tmp_path / "m.png").refused("several pictures")
    cli(*command, tmp_path / "b.png").refused("several pages")
