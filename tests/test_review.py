"""The review page, in a real browser, from each correction to the rendered files."""

import io
import json
import queue
import re
import shlex
import signal
import subprocess
import sys
import threading
import tomllib
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest
from clips import moved, read_clip, write_clip
from PIL import ExifTags, Image
from playwright.sync_api import expect

import agetool

expect.set_options(timeout=20_000)


@contextmanager
def serving(sheet, models):
    addresses, stop = queue.Queue(), threading.Event()
    options = {"models": models, "on_ready": addresses.put, "stop": stop}
    (thread := threading.Thread(target=agetool.serve_review, args=[sheet], kwargs=options)).start()
    try:
        yield addresses.get(timeout=30)
    finally:
        stop.set()
        thread.join()


@pytest.fixture
def address(family):
    with serving(family.sheet, family.models) as address:
        yield address


@contextmanager
def saving(page):
    with page.expect_response("**/api/edit"):
        yield
    expect(page.locator("#status")).to_have_text(re.compile("Saved|Undone"))


def press(page, *keys, name=None):
    with saving(page):
        for key in keys:
            page.keyboard.press(key)
        if name:
            page.locator("#answer").fill(name)
            page.keyboard.press("Enter")


def slide(page, label, value):
    with saving(page):
        page.get_by_label(label, exact=True).fill(str(value))
        page.get_by_label(label, exact=True).blur()
    expect(page.locator("#stage")).to_have_attribute("aria-busy", "false")


def ask(address, path, method="GET", body=None, **headers):
    parts = urlsplit(address)
    connection = HTTPConnection(parts.netloc)
    connection.request(method, path if path[0] == "/" else parts.path + path, body, headers)
    response = connection.getresponse()
    answer = response.status, response.read()
    connection.close()
    return answer


def test_people_are_renamed_split_merged_and_struck_out(page, family, address):
    family.write("[people.person-2]", "# Ask Sam about her.\n[people.person-2]  # the admiral")
    page.goto(address)
    own, name = page.locator("#own [role=option]"), '<img src=x> "Anna"'
    expect(own).to_have_count(4)
    press(page, "r", name=name)
    expect(page.locator("#name")).to_have_text(name)
    own.filter(has_text="anna0").click()
    own.filter(has_text="anna1").click()
    press(page, "m", name="twin")
    expect(own).to_have_count(2)
    own.filter(has_text="anna2").click()
    press(page, "n")
    expect(own).to_have_count(1)
    press(page, "Control+z")
    expect(own).to_have_count(2)
    press(page, "a", "l")
    press(page, "a", "l")
    own.filter(has_text="anna2").click()
    press(page, "n")
    page.get_by_role("button", name="twin").click()
    expect(page.locator("#name")).to_have_text("twin")
    expect(page.locator("#similar [role=option]").first).to_be_visible()
    press(page, "g", name="PERSON-2")
    expect(own).to_have_count(5)
    page.keyboard.press("2")
    expect(page.locator("#look-name")).to_have_text("person-2")
    slide(page, "Age", 90)
    assert "# Ask Sam about her.\n[people.person-2]  # the admiral" in family.sheet.read_text()
    files = ("anna0.png", "anna1.png", "both.png", "grace.png", "grace.mp4")
    assert family.edits() == {file: [("person-2", 90)] for file in files}


def test_the_look_is_the_renderers_and_the_command_renders_it(page, cli, family, address):
    page.goto(address)
    page.locator("#own [role=option]").filter(has_text="anna0").dblclick()
    expect(page.locator("#look-notes")).to_contain_text("Left alone")
    slide(page, "Age", 80)
    slide(page, "Eyes", 0.2)
    page.get_by_label("This face only").check()
    slide(page, "Grey", 1)
    expect(page.locator("#look-notes")).to_contain_text("to 80")
    page.keyboard.press("z")
    page.get_by_label("Wipe").fill("0")
    shown = np.array(Image.open(io.BytesIO(page.locator("#stage").screenshot())).convert("RGB"))
    assert cli(*shlex.split(page.locator("#command").inner_text())[1:], "--jobs", 1).code == 0
    result = np.array(Image.open(family.scans.with_name("scans-aged") / "1952/anna0.png"))
    gaps = cv2.matchTemplate(result, shown[20:-20, 20:-20], cv2.TM_SQDIFF)
    assert (gaps.min() / shown[20:-20, 20:-20].size) ** 0.5 < 6
    sheet = tomllib.loads(family.sheet.read_text())
    assert sheet["people"]["person-1"] == {"groups": [1], "to": 80, "regions": {"eyes": 0.2}}
    assert list(sheet["faces"].values()) == [{"hair": 1}]


def test_quick_steps_and_a_change_of_face_each_reach_the_right_place(page, family, address):
    page.goto(address)
    page.locator("#own [role=option]").filter(has_text="anna0").dblclick()
    slide(page, "Age", 60)
    for _ in range(20):
        page.get_by_label("Age", exact=True).press("ArrowRight")
    page.get_by_role("button", name="anna2.png").click()
    expect(page.locator("#look-label")).to_contain_text("anna2")
    page.get_by_label("This face only").check()
    slide(page, "Real age", 12)
    page.get_by_label("Leave children alone").check()
    expect(page.locator("#look-notes")).to_contain_text("may be a child")
    expect(page.locator("#command")).to_contain_text("--only adults")
    assert "anna2.png" in family.edits()
    files = ("anna0.png", "anna1.png", "both.png")
    assert family.edits(only="adults") == {file: [("person-1", 80)] for file in files}


def test_flags_are_listed_worst_first_and_are_accepted_or_corrected(
    page, family, address, portrait
):
    (family.scans / "bad.jpg").write_text("words")
    for number in range(2):
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2024:07:01 12:00:00"
        Image.fromarray(moved(portrait, number)).save(family.scans / f"{number}.jpg", exif=exif)
    family.write("[people.person-1]", "[people.person-1]\nto = 75\nborn = 1950\nhair = 'keep'")
    page.goto(address)
    page.get_by_role("button", name="Check").click()
    expect(page.locator("#check-note")).to_contain_text("Run the command")
    family.scan(), family.run()
    flags = page.locator("#flags [role=option]")
    expect(flags).to_contain_text(
        ["bad.jpg is damaged", "by the file's date", "by the file's date"]
    )
    press(page, "ArrowDown", "ArrowDown", "y")
    press(page, "l")
    expect(flags.filter(has_text="date")).to_have_count(0)
    edits = family.edits()
    assert "0.jpg" in edits and "1.jpg" not in edits


def test_a_film_is_reviewed_on_any_frame(page, tmp_path, portrait, other, models):
    shots = [moved(portrait, 8 * n) for n in range(5)] + [other] * 4
    film, sheet = write_clip(tmp_path / "film.mp4", shots), tmp_path / "sheets/cast.toml"
    agetool.scan(film, sheet, models=models)
    with serving(sheet, models) as address:
        page.goto(address)
        expect(page.locator("#name")).to_have_text("person-1")
        press(page, "r", name="lead")
        page.get_by_label("Merge person-2").check()
        press(page, "g", name="lead")
        page.locator("#own [role=option]").filter(has_text="1a").dblclick()
        slide(page, "Age", 85)
        with page.expect_response(
            lambda response: "after" in response.url and "frame=3" in response.url
        ):
            page.locator("#frame").fill("3")
    assert "[people.lead]\n# to = 70\n" in sheet.read_text()
    (file,) = agetool.age(film, tmp_path / "out.mp4", cast=sheet, models=models).files
    assert [(p.name, p.target_age) for p in file.people] == [("lead", 85)] * 2
    assert np.abs(read_clip(file.output) - read_clip(film)).max((1, 2, 3)).min() > 20


def test_a_change_made_in_an_editor_is_never_overwritten(page, family, address):
    state = json.loads(ask(address, "api/state")[1])
    origin = {"Origin": address.rsplit("/", 2)[0]}

    def edit(action, **details):
        body = json.dumps({"action": action, "revision": state["revision"], **details})
        return ask(address, "api/edit", "POST", body, **origin)[0]

    assert edit("set", person="person-1", settings={"to": 60}) == 200
    state = json.loads(ask(address, "api/state")[1])
    family.write("to = 60", "to = 61")
    assert edit("set", person="person-1", settings={"to": 90}) == edit("undo") == 409
    state = json.loads(ask(address, "api/state")[1])
    assert not state["canUndo"] and edit("undo") == 200
    assert edit("set", person="person-1", settings={"to": 900}) == 422
    assert edit("set", person="person-1", settings={"map": "/etc/hostname"}) == 422
    assert "to = 61" in family.sheet.read_text()
    page.goto(address)
    expect(page.locator("#people-list")).to_contain_text("to 61")
    family.write("to = 61", "to = ")
    expect(page.locator("#status")).to_contain_text("not valid TOML")
    family.write("to = \n", "to = 62\n")
    expect(page.locator("#people-list")).to_contain_text("to 62")


def test_the_command_serves_only_its_own_page_to_its_own_user(family):
    command = sys.executable, "-m", "agetool", "review", family.sheet, "--no-browser"
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        address = process.stdout.readline().strip()
        parts = urlsplit(address)
        try:
            assert parts.hostname == "127.0.0.1" and ask(address, "api/state")[0] == 200
            refused = (
                ask(address, "/api/state"),
                ask(address, "/wrong/api/state"),
                ask(address, "api/state", Host=f"example.com:{parts.port}"),
                ask(address, "api/state", Origin="http://example.com"),
                ask(address, "api/edit", "POST", "{}"),
            )
            assert {status for status, _ in refused} == {403}
            for path in ("../server.py", "%2e%2e/server.py", "api/thumbnail?face=../cast.toml"):
                assert ask(address, path)[0] in (404, 422)
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
