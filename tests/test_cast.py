"""Scanning, editing the cast sheet, and saving people."""

import json
import shutil
import tomllib
from contextlib import closing

import numpy as np
import pytest
from clips import moved, read_clip, write_clip
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from PIL import Image

import agetool
from agetool import AgetoolError, Change, Encoding
from agetool.cast.role import Role
from agetool.cast.sheet import PERSON_KEYS, CastSheet
from agetool.cast.sheet_writer import sheet_text
from agetool.faces.attributes import Attributes
from agetool.tracking.analysis import Analysis

LOSSLESS = Encoding(lossless=True)
FACE = np.s_[150:240, 120:210]


@pytest.fixture(scope="module")
def scanned(tmp_path_factory, portrait, other, models):
    """Twenty frames of one person, five of another, and five of the first beside herself."""
    folder = tmp_path_factory.mktemp("scanned")
    mirror = np.hstack([portrait[:, 50:290], portrait[:, 290:50:-1]])
    source = write_clip(folder / "edit.mp4", [portrait] * 20 + [other] * 5 + [mirror] * 5)
    return source, agetool.scan(source, folder / "cast.toml", models=models)


@pytest.fixture
def sheet(tmp_path, scanned):
    """Write the scan's sheet with other people in it."""

    def write(people):
        shutil.copy(scanned[1].analysis, tmp_path)
        head = scanned[1].sheet.read_text().partition("[people.")[0]
        (tmp_path / "cast.toml").write_text(head + people, "utf-8")
        return tmp_path / "cast.toml"

    return write


@pytest.fixture
def rendered(tmp_path, scanned, sheet, models):
    def run(people):
        output, stages = tmp_path / "out.mkv", set()
        options = {"encoding": LOSSLESS, "models": models, "overwrite": True}
        summary = agetool.age(
            scanned[0], output, cast=sheet(people), progress=lambda s, *_: stages.add(s), **options
        )
        assert "Finding faces" not in stages
        return summary.files[0], read_clip(output) - read_clip(scanned[0])

    return run


def strength(change):
    return np.abs(change).mean((1, 2, 3))


def test_a_scan_lists_the_people(tmp_path, scanned, cli):
    result = cli("scan", scanned[0], "-o", tmp_path / "cast.toml", "--json")
    assert "3 people in 3 shots" in result.err and json.loads(result.out)["shots"] == 3
    text = (tmp_path / "cast.toml").read_text()
    assert (tmp_path / tomllib.loads(text)["source"]).samefile(scanned[0])
    assert text.split("analysis =")[1] == scanned[1].sheet.read_text().split("analysis =")[1]
    first, second, third = tomllib.loads(text)["people"].values()
    assert (first["shots"], first["screen_time"], second["tracks"]) == ([1, 3], 1.0, ["2a"])
    assert 20 < first["estimated_age"] < 55 < second["estimated_age"]
    assert third["shots"] == [3] and "CHECK: also like person-1" in text
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "cast.analysis",
        "cast.contacts.png",
        "cast.toml",
    ]
    assert np.array(Image.open(tmp_path / "cast.contacts.png")).std() > 20
    cli("scan", scanned[0], "-o", tmp_path / "cast.toml").refused("cast.toml exists")
    command = "age", scanned[0], "--cast", tmp_path / "cast.toml", "-o", tmp_path / "out.mp4"
    cli(*command).refused("gives nobody an age")
    cli(*command, "--to", 70).refused("Leave them out")
    (tmp_path / "cast.toml").write_text(text.replace("# to = 70", "to = 70", 1))
    assert "edited 1 of 3 people" in cli(*command).err


def test_each_person_gets_what_the_sheet_says(rendered):
    file, change = rendered("""
        [people.Eileen]
        To = "70"
        from = 40
        hair = "keep"
        tracks = ["1A"]
        [people.Grace]
        by = -15
        sex = "Female"
        tracks = "2a"
        [people.extra]
        tracks = ["3a", "3b"]
    """)
    eileen, grace = file.people[:2]
    assert (eileen.name, eileen.source_age, eileen.target_age) == ("Eileen", 40, 70)
    assert grace.target_age == pytest.approx(grace.source_age - 15, abs=0.11)
    assert strength(change)[:25].min() > 0.1 and not change[25:].any()
    assert not change[:20, :60].any()


def test_a_face_ages_during_a_shot(rendered):
    _, change = rendered(
        '[people.a]\nfrom = 35\nages = { "2f" = 35, "0.68" = 80 }\ntracks = ["1a"]'
    )
    rise = strength(change)[:20]
    assert rise[:3].max() < 0.01 and (np.diff(rise[2:18]) > 0).all()
    assert np.diff(rise).max() < 0.25 * rise[-1]
    _, steady = rendered('[people.a]\nfrom = 35\nto = 80\ntracks = ["1a"]')
    assert np.abs(change[19] - steady[19]).mean() < 0.01


def test_a_time_range_fades_in_and_out(rendered):
    _, change = rendered('[people.a]\nto = 80\nduring = [["3f", "00:00:00:17"]]\ntracks = ["1a"]')
    level = strength(change)
    assert not level[:3].any() and not level[17:].any() and level[3:17].all()
    assert np.abs(np.diff(level)).max() < 0.4 * level.max()


def test_people_can_be_joined_and_tracks_cut(rendered):
    file, change = rendered("""
        [people.a]
        to = 80
        tracks = [{ track = "1a", end = "9f" }, "3a"]
        [people.mirror]
        same_as = "A"
        tracks = ["3b"]
        [people.b]
        tracks = [{ track = "1a", start = "10f" }]
    """)
    assert [(face.name, face.first_frame) for face in file.people] == [
        ("a", 0),
        ("b", 10),
        ("a", 25),
        ("a", 25),
    ]
    assert change[:10].any((1, 2, 3)).all() and not change[10:25].any()
    assert min(np.abs(half).mean() for half in np.split(change[27], 2, 1)) > 1


def test_a_missed_face_can_be_placed(tmp_path, portrait, models, cli, monkeypatch):
    source = write_clip(tmp_path / "in.mp4", [moved(portrait, 3 * n) for n in range(10)])
    with monkeypatch.context() as patch:
        patch.setattr(models.face_models.detector, "find", lambda *_: [])
        assert not agetool.scan(source, path := tmp_path / "cast.toml", models=models).people
    head = f"{path.read_text()}\n[people.a]\nto = 75\n"
    command = "age", source, "--cast", path, "-o", tmp_path / "out.mkv", "--lossless", "-q"
    path.write_text(head + "faces = [{ at = 0, x = 9000, y = 195, size = 130 }]")
    cli(*command).refused("people.a.faces at 0 shows no face")
    path.write_text(head + "faces = [{ at = 0, x = 175, y = 195, size = 130 }]")
    assert cli(*command).code == 0
    change = np.abs(read_clip(tmp_path / "out.mkv") - read_clip(source))
    assert change[:, *FACE].mean((1, 2, 3)).min() > 3 and not change[:, :, 420:].any()


def test_a_saved_person_has_the_same_wrinkles_in_another_file(
    tmp_path, sheet, rendered, portrait, other, cli
):
    _, wanted = rendered(people := '[people.lead]\nto = 75\nseed = 4\ntracks = ["1a"]')
    assert cli("save", sheet(people), "Lead", "-o", saved := tmp_path / "lead.person").code == 0
    cli("save", sheet(people), "leed", "-o", tmp_path / "x.person").refused("Did you mean lead?")
    plate = write_clip(tmp_path / "plate.mp4", [other] * 2 + [moved(portrait, 40)] * 3)

    def wrinkle_error(*options):
        assert (
            cli(
                "age", plate, "-o", tmp_path / "plate.mkv", "--lossless", "--overwrite", *options
            ).code
            == 0
        )
        change = read_clip(tmp_path / "plate.mkv") - read_clip(plate)
        assert not change[:2].any()
        return (
            np.abs(change[3][:, 40:][FACE] - wanted[3][FACE]).mean()
            / np.abs(wanted[3][FACE]).mean()
        )

    assert wrinkle_error("--match", saved, "--to", 75) < 0.15
    assert wrinkle_error("--match", saved, "--to", 75, "--seed", 5) > 0.2
    assert (
        "lead: about"
        in cli("scan", plate, "-o", path := tmp_path / "b/plate.toml", "--match", saved).err
    )
    path.write_text(path.read_text().replace("# to = 70", "to = 75", 1))
    assert wrinkle_error("--cast", path) < 0.15


def test_a_sheet_is_for_its_own_footage(tmp_path, scanned, sheet, clip, cli):
    path, rest = sheet('[people.a]\nto = 70\ntracks = ["1a"]'), ("-o", tmp_path / "out.mp4", "-q")
    cli("age", clip, "--cast", path, *rest).refused("was made for edit.mp4")
    assert (
        cli("age", shutil.copy(scanned[0], tmp_path / "renamed.mp4"), "--cast", path, *rest).code
        == 0
    )
    rest = *rest, "--overwrite"
    (tmp_path / "cast.analysis").write_bytes(b"SQLite format 3")
    cli("age", scanned[0], "--cast", path, *rest).refused("not a whole analysis")
    cli("scan", clip, "-o", tmp_path / "other.toml")
    (tmp_path / "other.analysis").replace(tmp_path / "cast.analysis")
    cli("age", scanned[0], "--cast", path, *rest).refused("from another scan")
    path.write_text(path.read_text().replace("version = 1", "version = 2\nnovelty = 1"))
    cli("age", scanned[0], "--cast", path, *rest).refused("newer agetool")


def test_a_child_is_not_de_aged_by_joining_an_adult(rendered, monkeypatch):
    def read(tracks, *_):
        """Together they pass for 45. Alone, the first is most likely 25, but may be 16."""
        years = np.eye(101)
        is_alone = [track.name for track in tracks] == ["1a"]
        return Attributes(0.8 * years[25] + 0.2 * years[16] if is_alone else years[45], None, None)

    monkeypatch.setattr("agetool.pipeline.person_plan._estimate_for_floor", read)
    monkeypatch.setattr("agetool.Models.has_own_estimator", True)
    file, change = rendered('[people.a]\nby = -15\ntracks = ["1a", "2a"]')
    assert not change[:20].any() and change[20:25].any()
    assert [r.reason for r in file.ranges if r.kind == "skipped"] == ["may be under 18"]


def test_a_photo_can_have_a_sheet(tmp_path, photo, aged, portrait, models):
    path = agetool.scan(photo, tmp_path / "cast.toml", models=models).sheet
    path.write_text(path.read_text().replace("# to = 70", "to = 70"))
    agetool.age(photo, tmp_path / "out.png", cast=path, matte=tmp_path / "m.png", models=models)
    assert np.array_equal(Image.open(tmp_path / "out.png"), aged(portrait, to=70))
    assert np.array(Image.open(tmp_path / "m.png"))[200, 130] == 255


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("strenght = 1", "people.a.strenght is not a key. Did you mean strength?"),
        ("to = 170", "people.a.to cannot be 170"),
        ("to = true", "people.a.to cannot be True"),
        ("to = 70\nby = 5", "people.a.to and by are both given"),
        ("to = 70\nTO = 60", "given twice"),
        ('race = "indain"', "Did you mean indian?"),
        ('hair = "kep"', "Did you mean keep?"),
        ("sex = female", "straight quotes"),
        ('tracks = ["1b"]', "has '1b', which is no track"),
        (
            'tracks = ["1a"]\n[people.b]\ntracks = ["1a"]',
            "track 1a is listed for a and again for b",
        ),
        ('tracks = [{ track = "2a", end = 0.1 }]', "takes nothing of 2a"),
        ('same_as = "a"', "leads back"),
        ('same_as = "b"\nto = 60\n[people.b]', "Move it to b"),
        ("ages = { 0.5 = 60 }", "put a time in quotes"),
        ('ages = { "9:00" = 60 }', "people.a.ages.9:00 is 9:00, which is not in the footage"),
        ('to = 70\nduring = ["0:01", "soon"]', "people.a.during cannot be soon"),
        ("to = 70\nduring = [1, 0.5]", "Put it after the start"),
        ("faces = [{ at = 1, x = 5, y = 5 }]", "people.a.faces.size is missing"),
        ('look = "nobody.person"', "nobody.person is missing"),
        ("[poeple.b]", "Did you mean people?"),
    ],
)
def test_a_mistake_is_named(sheet, lines, words):
    with pytest.raises(AgetoolError, match=r"^[^\n]*$") as refusal:
        CastSheet(sheet(f"[people.a]\n{lines}"))
    assert words in str(refusal.value)


SCALARS = st.sampled_from(
    ['"1a"', '"a"', '"0:01"', '""', "-1", "0.5", "70", "nan", "inf", "true", "00:00:01"]
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=2).map(lambda items: f"[{', '.join(items)}]")
        | st.builds("{{ {} = {} }}".format, st.sampled_from(["track", "at", "end", '"1"']), inner)
    ),
    max_leaves=4,
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
@given(st.dictionaries(st.sampled_from(PERSON_KEYS), VALUES, max_size=2), st.booleans())
def test_any_value_is_read_or_refused(sheet, entries, has_target):
    lines = [
        f"{key} = {value}" for key, value in (({"to": 70} if has_target else {}) | entries).items()
    ]
    try:
        (role,) = CastSheet(sheet("\n".join(["[people.a]", *lines]))).roles
        assert isinstance(role.change, Change) or not has_target
    except AgetoolError as error:
        assert "cast.toml" in str(error) or "saved person" in str(error)


def written(name, scanned):
    """Write a sheet with `name` wherever a file's name can appear, and parse it."""
    with closing((analysis := Analysis.load(scanned[1].analysis)).store):
        track = analysis.tracks[0]
        role = Role(name, [track], doubts={track: f"like {name}"})
        text = sheet_text({"source": name}, [(role, 40, name)], analysis)
    return tomllib.loads(text.encode().decode())


@settings(deadline=None)
@given(st.text(min_size=1))
@example('a"\\\n\r\0\x1b\x7f\u2028.b')
@example("a\n")
def test_any_name_stays_text_in_a_sheet(scanned, name):
    content = written(name, scanned)
    assert content["source"] == content["people"][name]["look"] == name


def test_a_name_that_is_not_utf8_can_be_written(scanned):
    assert list(written("caf\udce9", scanned)["people"]) == ["caf?"]


def test_a_dry_run_shows_a_sheets_ages(tmp_path, scanned, sheet, models):
    cast = sheet('[people.a]\ntracks = ["1a"]\nages = { "0f" = 30, "9f" = 60 }')
    summary = agetool.age(scanned[0], tmp_path / "o.mkv", cast=cast, dry_run=True, models=models)
    assert summary.files[0].asked == "a to 30 to 60"
