"""People across a folder: scanning it, ageing it by its sheet, and decisions that last."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from clips import moved, read_clip, write_clip
from hypothesis import assume, given, reject
from hypothesis import strategies as st
from PIL import ExifTags, Image

import agetool
from agetool import AgetoolError, Change
from agetool.cast.archive_sheet import ArchiveSheet
from agetool.cast.sheet_editor import SheetEditor, checked_name
from agetool.faces.similarity import Embeddings, MeanEmbedding
from agetool.jobs.archive.people import FaceGroup
from agetool.tracking.clustering import clustered, directions

ANNAS = {"anna0.png", "anna1.png", "anna2.png", "both.png"}
XMP = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description xmlns:m="http://www.metadataworkinggroup.com/schemas/regions/" '
    'xmlns:a="http://ns.adobe.com/xmp/sType/Area#" xmlns:MP="http://ns.microsoft.com/photo/1.2/">'
    "{}</rdf:Description></rdf:RDF></x:xmpmeta>"
)
LIGHTROOM = (
    '<m:Regions rdf:parseType="Resource"><m:RegionList><rdf:Bag><rdf:li>'
    '<rdf:Description m:Name="{}" m:Type="Face"><m:Area a:x="{}" a:y="0.5" a:w="0.2" a:h="0.4"/>'
    "</rdf:Description></rdf:li></rdf:Bag></m:RegionList></m:Regions>"
)
WINDOWS = (
    '<MP:RegionInfo rdf:parseType="Resource"><MP:Regions><rdf:Bag><rdf:li rdf:parseType="Resource">'
    "<MP:Rectangle>0.2, 0.3, 0.3, 0.4</MP:Rectangle><MP:PersonDisplayName>{}</MP:PersonDisplayName>"
    "</rdf:li></rdf:Bag></MP:Regions></MP:RegionInfo>"
)


def decide(family, face, decision):
    text = family.sheet.read_text("utf-8")
    heading = "" if "[faces]" in text else "\n[faces]\n"
    family.sheet.write_text(f'{text}{heading}"{face}" = {{ {decision} }}\n', "utf-8")


def redone(files):
    return {name for name, file in files.items() if not file.done_before}


def test_each_person_gets_their_own_settings_in_photos_and_clips(cli, family):
    result = cli("scan", family.scans, "-o", family.sheet, "--json", "--jobs", 1)
    assert [len(person["tracks"]) for person in json.loads(result.out)["people"]] == [4, 3]
    cli("age", family.scans, "--cast", family.sheet, "-o", family.out).refused("gives nobody")
    family.write("[people.person-1]", "[people.Anna]\nto = 75")
    family.write("[people.person-2]", "[people.Grace]\nto = 40\nhair = 'keep'")
    edits = family.edits(jobs=2)
    assert edits.pop("both.png") == [("Anna", 75), ("Grace", 40)]
    assert edits.pop("grace.mp4") == edits.pop("grace.png") == [("Grace", 40)]
    assert edits == {name: [("Anna", 75)] for name in ANNAS - {"both.png"}}
    assert (
        np.abs(read_clip(family.out / "grace.mp4") - read_clip(family.scans / "grace.mp4")).max()
        > 15
    )


def test_a_decision_redoes_only_its_file_and_outlasts_moves_and_scans(family, portrait):
    family.write("[people.person-1]", "# my note\n[people.person-1]\nto = 75")
    faces = {name: file.people[0].face for name, file in family.run().items() if file.people}
    decide(family, faces["anna0.png"], "leave = true")
    decide(family, faces["anna1.png"], "to = 50")
    decide(family, faces["anna2.png"], "not_a_face = true")
    decide(family, faces["grace.png"], 'person = "person-1"')
    assert redone(files := family.run()) == {"anna0.png", "anna1.png", "anna2.png", "grace.png"}
    assert not files["anna2.png"].people
    anna0 = "1952/anna0.png"
    assert (family.out / anna0).read_bytes() == (family.scans / anna0).read_bytes()

    family.write("person-1", "Anna")
    assert not redone(files := family.run()) and files["both.png"].people[0].name == "Anna"
    (family.scans / "1952/anna1.png").rename(family.scans / "moved.png")
    Image.open(family.scans / anna0).save(family.scans / anna0, dpi=(300, 300))  # as a tagger does
    Image.fromarray(moved(portrait, 7)).save(family.scans / "new.png")
    files = family.run()
    assert "agetool scan" in files["new.png"].error and files["moved.png"].done_before
    assert (family.out / "moved.png").exists() and not (family.out / "1952/anna1.png").exists()
    before = family.sheet.read_text("utf-8")
    family.scan(match=family.scans / "grace.png", overwrite=True)
    assert all(line in family.sheet.read_text("utf-8") for line in before.splitlines())
    assert family.edits() == {
        "moved.png": [("Anna", 50)],
        **{name: [("Anna", 75)] for name in ("both.png", "grace.png", "new.png")},
    }


def test_a_result_that_the_user_has_changed_is_kept_and_named(cli, family):
    family.write("[people.person-1]", "[people.person-1]\nto = 75")
    family.run()
    (mended := family.out / "both.png").write_bytes(b"my retouching")
    family.write("to = 75", "to = 60")
    result = cli("age", family.scans, "--cast", family.sheet, "-o", family.out, "--jobs", 1)
    assert result.code == 0 and f"{mended}: Its result is out of date" in result.err
    assert mended.read_bytes() == b"my retouching"
    mended.unlink()
    assert redone(family.run()) == {"both.png"}


def test_a_sheet_does_not_replace_the_results_of_another_command(family):
    agetool.age(family.scans / "1952", family.out / "1952", Change(to=50), models=family.models)
    agetool.age(
        [family.scans / "both.png", family.scans / "wall.png"],
        family.out,
        Change(to=50),
        models=family.models,
    )
    family.write("[people.person-1]", "[people.person-1]\nto = 75")
    files = family.run()
    assert "other settings" in files["both.png"].error and "exists" in files["anna0.png"].error


def test_names_in_xmp_name_the_people(tmp_path, portrait, other, models):
    (folder := tmp_path / "in").mkdir()
    both = Image.fromarray(np.hstack([portrait[:, :300], other[:, :300]]))
    both.save(
        folder / "both.jpg", xmp=XMP.format(LIGHTROOM.format("Grace &amp; Co", 0.77)).encode()
    )
    Image.fromarray(portrait).save(folder / "a.jpg")
    (folder / "a.jpg.xmp").write_text(XMP.format(WINDOWS.format("Zoë")), "utf-8")
    Image.fromarray(other).save(folder / "untagged.jpg", xmp=b"<x:xmpmeta <broken></x:xmpmeta>")
    sheet = tmp_path / "cast.toml"

    def scan():
        return {p.name: len(p.tracks) for p in agetool.scan(folder, sheet, models=models).people}

    assert scan() == {"Grace & Co": 2, "Zoë": 2}
    sheet.write_text(sheet.read_text("utf-8").replace('"Zoë"', "mother"), "utf-8")
    (folder / "untagged.xmp").write_text(XMP.format(WINDOWS.format("zoë")), "utf-8")
    assert scan() == {"mother": 3, "Grace & Co": 1}  # a tag outweighs recognition


def test_a_reference_names_someone_who_has_no_name_yet(family, photo):
    assert [person.name for person in family.scan(match=photo).people] == ["portrait", "person-2"]


def test_a_date_gives_the_age_only_where_it_agrees_with_the_face(tmp_path, portrait, models):
    (folder := tmp_path / "in").mkdir()
    for name, year in (("taken.jpg", 1996), ("scanned.jpg", 2024)):
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"{year}:07:01 12:00:00"
        Image.fromarray(portrait).save(folder / name, exif=exif)
    agetool.scan(folder, sheet := tmp_path / "cast.toml", models=models)
    sheet.write_text(sheet.read_text() + "to = 80\nborn = 1960\n")
    scanned, taken = agetool.age(folder, tmp_path / "out", cast=sheet, models=models).files
    assert taken.people[0].source_age == 36 and not taken.remarks
    assert scanned.people[0].source_age < 50 and "64 by the file's date" in scanned.remarks[0]


def test_only_adults_leaves_a_child_alone(photo, tmp_path, models):
    def edited(**change):
        options = {"only": "adults", "models": models, "overwrite": True}
        (file,) = agetool.age(photo, tmp_path / "a.png", Change(to=70, **change), **options).files
        return file.people[0].edited, file.people[0].note

    assert edited() == (True, "")
    assert edited(source_age=12) == (False, "left alone: may be a child")


def test_a_damaged_file_does_not_stop_a_scan_and_a_stopped_one_resumes(family, tmp_path):
    (family.scans / "bad.jpg").write_text("words")
    sheet = tmp_path / "new.toml"

    def stop(stage, done, total):
        if stage == "Grouping":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        agetool.scan(family.scans, sheet, models=family.models, progress=stop)
    assert not sheet.exists()
    for path in family.scans.glob("1952/*"):  # it must not need to read them again
        seen = path.stat()
        path.write_bytes(bytes(seen.st_size))
        os.utime(path, ns=(seen.st_atime_ns, seen.st_mtime_ns))
    found = agetool.scan(family.scans, sheet, models=family.models)
    assert [len(person.tracks) for person in found.people] == [4, 3]
    assert len(found.notes) == 1 and "bad.jpg is damaged" in found.notes[0]


@pytest.mark.parametrize(
    ("new", "words"),
    [
        ('to = 70\nstrength = { "1f" = 1 }', "setting with times"),
        ("to = 70\nborn = 31", "1700"),
        ("to = 70\n[people.twin]\ngroups = [2]\n[people.x]", "listed twice"),
        (
            'to = 70\n[faces]\n"abc-1a" = { person = "persn-2" }\n[people.x]\nsame_as = "person-1"',
            "Did you mean person-2",
        ),
    ],
)
def test_a_mistake_in_a_folders_sheet_is_named(family, new, words):
    family.write("[people.person-1]", f"[people.person-1]\n{new}")
    with pytest.raises(AgetoolError, match=words):
        family.run()


def test_a_sheet_of_the_wrong_kind_is_refused(cli, family, photo):
    cli("age", photo, "--cast", family.sheet, "-o", photo.with_name("a.png")).refused("of a folder")
    agetool.scan(photo, sheet := photo.with_name("one.toml"), models=family.models)
    cli("age", family.scans, "--cast", sheet, "-o", family.out).refused("of one file")
    cli("scan", family.scans, "-o", sheet).refused("exists")
    family.sheet.with_suffix(".analysis").unlink()
    cli("scan", family.scans, "-o", family.sheet).refused("Keep it beside")


def test_a_film_takes_decisions_about_single_tracks(tmp_path, portrait, other, models):
    shots = [portrait] * 4 + [other] * 4 + [moved(portrait, 150)] * 4 + [moved(other, 150)] * 4
    film, sheet = write_clip(tmp_path / "film.mp4", shots), tmp_path / "cast.toml"
    agetool.scan(film, sheet, models=models)
    text = sheet.read_text().replace("[people.person-1]", "[people.person-1]\nto = 75")
    decisions = '2a = { person = "person-1", leave = true }\n3a = { to = 55 }\n4a.not_a_face = true'
    sheet.write_text(f"{text}\n[faces]\n{decisions}\n")
    (file,) = agetool.age(film, tmp_path / "out.mp4", cast=sheet, models=models).files
    faces = [(p.track, p.name, p.edited and p.target_age) for p in file.people]
    assert faces == [("1a", "person-1", 75), ("2a", "person-1", False), ("3a", "person-1", 55)]
    assert file.people[0].source_age == file.people[2].source_age


@given(
    st.text(st.characters(codec="utf-8"), min_size=1, max_size=12), st.sampled_from(["\n", "\r\n"])
)
def test_any_name_can_be_given_and_the_rest_of_the_sheet_stays(typed, ending):
    lines = ["version = 1", 'analysis = "a"', "archive = true", "[People.person-1]  # mine"]
    lines += ["To = 70  # her idea", "[People.person-1.regions]", "Eyes = 0", "[People.twin]"]
    lines += ['same_as = "PERSON-1"', "[faces]", 'abc-1a = { person = "person-1" }', ""]
    sheet = ArchiveSheet(Path("cast.toml"), ending.join(lines))
    try:
        name = checked_name(typed)
    except AgetoolError:
        reject()
    assume(name.lower() != "twin")
    (editor := SheetEditor(sheet)).rename("person-1", name)
    editor.set(name, {"to": 60, "regions": {"eyes": 2, "jaw": 0}})
    new = ArchiveSheet(sheet.path, editor.text)
    assert new.name_of_group(1) == new.decided_person("abc-1a") == new.owner_of("twin") == name
    assert new.roles[0].change == Change(to=60, regions={"eyes": 2, "jaw": 0})
    assert "# mine" in new.text and "# her idea" in new.text


def test_many_people_are_told_apart():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(300, 1, 128)) + 0.5 * rng.normal(size=(300, 3, 128))
    groups = []
    for person, vector in zip(np.arange(300).repeat(3), vectors.reshape(-1, 1, 128), strict=True):
        embeddings = Embeddings.plain(vector)
        moment = {(str(len(groups)), 0)}
        groups.append(
            FaceGroup(
                MeanEmbedding.of(embeddings, 1), moment, *directions(embeddings), 0.5, new=[person]
            )
        )
    assert sorted(group.new for group in clustered(groups, 0.58)) == [[n] * 3 for n in range(300)]
