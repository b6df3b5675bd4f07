"""Training and scoring from folders of ordinary photos."""

import json
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import agetool
from agetool.networks.runtime import Network
from agetool.networks.weight_files import built_in
from agetool.progress import silent
from agetool.training.data import photo_faces
from agetool.training.data.photo_labels import Label, ages_in, label_table
from agetool.training.data.sources import DataSource
from agetool.training.engine.recipe import Recipe

pytestmark = pytest.mark.usefixtures("shared_cache")
SMALL = "steps=0", "network.widths=[4, 4, 4, 4, 4]", "options.donors=4"
NO_CRITIC = "options.vgg=''", "options.dinov2=''", "options.discriminator_width=8"


@pytest.fixture(scope="module")
def mine(photo_dataset, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AGETOOL_HOME", str(tmp_path_factory.getbasetemp() / "faces"))
        return agetool.train(
            "caae", photo_dataset, tmp_path_factory.mktemp("mine"), settings=SMALL
        ).weights


def read(folder, **options):
    packs, statistics = DataSource(folder, **options).read({}, True, None, None, silent)
    return next(iter(packs)), statistics


def test_a_folder_of_photos_gives_weights_that_work(tmp_path, mine, photo, portrait, cli):
    options = "--from", 25, "--to", 80, "--hair", "keep", "--weights", mine
    assert cli("age", photo, "-o", tmp_path / "out.png", *options).code == 0
    ratio = np.array(Image.open(tmp_path / "out.png")).sum(2) / (portrait.sum(2) + 1e-6)
    assert np.median(ratio[165:185, 125:205]) < 0.96
    card = safe_open(mine, "pt").metadata()["card"]
    assert card == mine.with_suffix(".md").read_text()
    assert "Model-labelled, by the estimator: sex for 30, race for 30" in card
    assert (
        "fairface" not in card and "photo.jpg" not in card and str(mine.parent.parent) not in card
    )
    assert Image.open(mine.parent / "samples/000000.png").width > 1000


def test_labels_come_from_names_and_folders(tmp_path, snapshot):
    wanted = {
        "34_1_3_20170116174525125.jpg.chip.jpg": ([34, 34], 1, 3, ""),
        "007A12b.JPG": ([12, 12], -1, -1, "007"),
        "09000A61.jpg": ([61, 61], 0, 1, ""),
        "Women/Age 30-39/a.png": ([30, 39], 1, -1, ""),
        "70+/b.jpg": ([70, 85], -1, -1, ""),
    }
    for number, name in enumerate([*wanted, "1987/c.jpg"]):
        snapshot(tmp_path / name, number)
    pack, statistics = read(tmp_path)
    rows = list(zip(pack.ages.tolist(), pack.sexes, pack.races, pack.people, strict=True))
    assert all(row in rows for row in wanted.values())
    assert statistics.estimated == {"age": 1, "sex": 3, "race": 4}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("file,age,sex,race\né.jpg,30-39,female,east asian\n", "utf-8"),
        ("My photos;;\r\n\r\nFile name;Age (years);Gender;Ethnicity\r\n"
         "É.JPG;30 \N{EN DASH} 39;F;Latino\r\n", "cp1252"),
        ("Race\tImage\tAge group\tSex\tNotes\nAsian\té\t30s\tWoman\tok\n\t\t\t\t\n", "utf-16"),
    ],
)  # fmt: skip
def test_a_table_is_read_as_people_save_it(tmp_path, text, encoding):
    (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
    row = label_table(tmp_path / "labels.csv").row_for(tmp_path / "é.jpg")
    assert row.value == Label((30, 39), "female", "asian-latino")


@pytest.mark.parametrize(
    ("row", "words"),
    [("a.jpg,Oct-19,m", "a date"), ("a.jpg,30,1", "a number"), ("b.jpg,3,m", "names no photo")],
)
def test_an_unclear_table_is_refused(tmp_path, snapshot, cli, row, words):
    snapshot(tmp_path / "in/a.jpg", 0)
    (tmp_path / "in/labels.csv").write_text(f"file,age,sex\n{row}\n")
    cli("train", "caae", tmp_path / "in", "-o", tmp_path / "run", "-q").refused(words)


@given(
    st.integers(0, 100), st.integers(0, 20), st.sampled_from(["{}-{}", "({}, {})", "{} to {} yrs"])
)
def test_a_band_reads_back(low, width, form):
    assert ages_in(form.format(low, low + width)) == (low, low + width)


@given(st.text("0123456789-+.,_ esy<>()", max_size=12))
def test_any_text_is_an_age_or_none(text):
    assert (ages := ages_in(text)) is None or np.isfinite(ages).all()


def test_what_is_left_out_is_named(tmp_path, photo_dataset, portrait, other, wall, cli):
    shutil.copytree(photo_dataset, folder := tmp_path / "in")
    Image.open(folder / "10/photo.jpg").resize((200, 200)).save(folder / "10/copy.jpg", quality=80)
    shutil.copy(folder / "95/photo.jpg", folder / "12/conflict.jpg")
    Image.fromarray(np.hstack([portrait, other])).save(folder / "10/group.png")
    Image.fromarray(wall).save(folder / "10/wall.png")
    (folder / "10/broken.jpg").write_bytes(b"not a photo")
    shutil.copy(folder / "12/photo.jpg", folder / "250_0_0_2017.jpg")
    small = [word for setting in SMALL for word in ("--set", setting)]
    result = cli("train", "caae", folder, "-o", tmp_path / "run", "--dry-run", *small)
    assert result.code == 0 and not (tmp_path / "run").exists()
    for words in (
        "Faces: 29",
        "10/copy.jpg: the same picture as 10/photo.jpg",
        "12/conflict.jpg: it is the same picture as 95/photo.jpg, with another age",
        "10/group.png: its label could mean any of 2 faces",
        "10/wall.png: no face",
        "10/broken.jpg: ",
        "an age of 250 is impossible",
        "Thin groups",
        "options.donors = 4",
    ):
        assert words in result.err


def test_faces_are_found_once(photo_dataset, monkeypatch):
    first, _ = read(photo_dataset)
    monkeypatch.delattr(photo_faces, "analyse_pictures")
    assert np.array_equal(read(photo_dataset)[0].meshes, first.meshes)


def test_too_few_faces_are_refused(tmp_path, photo_dataset, cli):
    shutil.copytree(
        photo_dataset, young := tmp_path / "in", ignore=shutil.ignore_patterns("[6-9]?")
    )
    cli("train", "caae", young, "-o", tmp_path / "run", "-q").refused("Too few faces")
    cli("train", "caae", photo_dataset / "10", "-o", tmp_path / "run", "--init", "-q").refused(
        "least is 8"
    )
    (tmp_path / "empty").mkdir()
    cli("train", "caae", tmp_path / "empty", "-o", tmp_path / "run", "-q").refused("no photo")


def test_people_are_split_whole_and_train_the_matcher(tmp_path, photo_dataset, cli):
    for number, path in enumerate(sorted(photo_dataset.glob("*/*"))):
        (person := tmp_path / "in" / f"person {number % 10}").mkdir(parents=True, exist_ok=True)
        shutil.copy(path, person / f"{number}.jpg")
    pack, _ = read(tmp_path / "in", people=True)
    assert pack.held_out.any() and not {*pack.people[pack.held_out]} & {
        *pack.people[~pack.held_out]
    }
    result = cli("train", "matcher", tmp_path / "in", "-o", tmp_path / "run", "--steps", 3)
    assert "30 of 10 people" in result.err and "pairs right" in result.out
    vector = np.random.default_rng(0).normal(0, 0.05, (1, 128)).astype(np.float32)
    ours, theirs = (
        Network("matcher", p)(vector) for p in (built_in("matcher"), tmp_path / "run/matcher.onnx")
    )
    assert ours[2] == pytest.approx(theirs[2], abs=1e-3) and not np.allclose(ours[1], theirs[1])


def test_fine_tuning_takes_on_the_photos_trait(tmp_path, photo_dataset, photo, cli):
    """These old faces all have upright stripes on their foreheads."""

    def stripes(weights):
        out = tmp_path / "out.png"
        cli("age", photo, "-o", out, "--to", 80, "--weights", weights, "--overwrite")
        change = np.array(Image.open(out), int) - np.array(Image.open(photo))
        return np.abs(np.diff(change[122:135, 140:195].mean((0, 2)))).mean()

    (folder := tmp_path / "in/80").mkdir(parents=True)
    for number, path in enumerate(sorted(photo_dataset.glob("*/*"))[:12]):
        pixels = np.array(Image.open(path), float)
        pixels[70:100, 90:165] *= 1 - 0.2 * (np.arange(75)[:, None] % 6 < 2)
        Image.fromarray(pixels.astype("u1")).save(folder / f"{number}.png")
    settings = [*NO_CRITIC, "options.donors=4"]
    run = agetool.train(
        "caae", folder.parent, tmp_path / "run", init=True, steps=2, settings=settings
    )
    assert stripes(run.weights) > 1.5 * stripes("built-in")
    assert not torch.equal(*(load_file(p)["head.weight"] for p in (run.weights, built_in("caae"))))
    assert "inherits their terms" in run.weights.with_suffix(".md").read_text()
    assert Image.open(tmp_path / "run/samples/000002.png").width == 5 * 320


def test_a_run_that_could_learn_nothing_fails(tmp_path, photo_dataset, cli):
    shutil.copytree(
        photo_dataset, young := tmp_path / "in", ignore=shutil.ignore_patterns("[4-9]?")
    )
    result = cli("train", "caae", young, "-o", tmp_path / "run", "--init", "--steps", 0, "-q")
    result.refused("would learn nothing")
    assert not (tmp_path / "run/caae.safetensors").exists()


def test_evaluate_scores_only_unseen_faces_and_names_its_judge(tmp_path, photo_dataset, mine, cli):
    result = cli(
        "evaluate", photo_dataset, "--weights", mine.parent, "-o", tmp_path, "--judge", "plain"
    )
    report = json.loads((tmp_path / "evaluation.json").read_text())
    assert report["all"]["faces"] == json.loads((mine.parent / "data.json").read_text())["held_out"]
    assert (
        report["judge"]["trained_them"]
        and "estimator.onnx" in result.out
        and "flatter" in result.out
    )
    assert all(word in result.out for word in ("to 70+", "female", "Doing nothing", "SSIM"))
    assert Image.open(tmp_path / "evaluation.png").width == 11 * 224
    cli("evaluate", photo_dataset, "--weights", mine, "-o", tmp_path).refused("--overwrite")
    cli("evaluate", photo_dataset, "--raw").refused("--raw")


@pytest.mark.parametrize("weights", ["built-in", "open"])
def test_the_shipped_weights_beat_doing_nothing(photo, weights):
    old = agetool.evaluate(photo.parent, weights=weights)["by_age"]["70+"]
    assert old["age_error"] < old["doing_nothing"]["age_error"] - 15
    assert 0.3 < old["identity"] < 0.99 and 0.5 < old["ssim"] < 0.99


def test_an_independent_judge_is_reported_as_independent(tmp_path, photo_dataset, photo):
    judge = agetool.train(
        "estimator", photo_dataset, tmp_path / "run", steps=1, settings=["batch_size=2"]
    )
    report = agetool.evaluate(tmp_path, judge=judge.weights)
    assert report["all"]["faces"] == 1
    assert not report["judge"]["trained_them"] and not report["judge"]["steers_them"]


def test_damaged_weights_are_refused(tmp_path, mine, photo, cli):
    data, command = (
        bytearray(mine.read_bytes()),
        ("age", photo, "-o", tmp_path / "o.png", "--to", 70),
    )
    data[-1000] ^= 1
    (tmp_path / "flipped").write_bytes(data)
    cli(*command, "--weights", tmp_path / "flipped").refused("not a whole weights file")
    facts = {"agetool_model": "caae", "agetool_version": "1", "paper": '{"width": 1000000}'}
    save_file(load_file(mine), tmp_path / "mixed", facts)
    cli(*command, "--weights", tmp_path / "mixed").refused("not a whole weights file")


def test_either_estimator_can_be_chosen(tmp_path, photo, cli):
    command = "age", photo, "-o", tmp_path / "o.png", "--to", 70, "--json", "--overwrite"
    ages = [
        json.loads(cli(*command, "--estimator", name).out)["files"][0]["people"][0]["source_age"]
        for name in ("plain", "dssae")
    ]
    assert 0 < abs(ages[0] - ages[1]) < 8


@given(st.text("abes=[]{}.\"'1-\n tpk", max_size=30))
def test_any_setting_is_a_recipe_or_a_clear_error(setting):
    try:
        assert Recipe.read("caae", [setting]).steps >= 0
    except agetool.AgetoolError as error:
        assert "Cannot read the recipe" in str(error)


def test_age_folders_are_not_taken_for_people(tmp_path, photo_dataset, cli):
    cli("train", "caae", photo_dataset, "-o", tmp_path, "--init", "--people", "-q").refused(
        "like ages"
    )


def test_every_mistake_in_a_table_is_named_at_once(tmp_path):
    (path := tmp_path / "labels.csv").write_text("file,age\na.jpg,4O\nb.jpg,0s\nc.jpg,old\n")
    with pytest.raises(agetool.AgetoolError, match=r"line 2: .*'4O'.* line 4: .*'old'"):
        label_table(path)
