"""The report, in a real browser."""

import shutil
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import agetool
from agetool.jobs.archive.report import write_report
from agetool.pipeline.pools import InlinePool
from agetool.pipeline.summary import FileSummary
from agetool.progress import silent

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
pytestmark = pytest.mark.skipif(not BROWSER, reason="needs Chromium")


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=BROWSER, args=OFFLINE).new_page()
        page.asked, errors = [], []
        page.on("request", lambda request: page.asked.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert not errors and all(url.startswith("file:") for url in page.asked)


def test_the_report_shows_and_filters_the_files(tmp_path, photo, portrait, clip, models, page):
    (tree := tmp_path / "in").mkdir()
    name = '<img src=x onerror=alert(1)> & "50%" #1.png'
    shutil.copy(photo, tree / name), shutil.copy(clip, tree)
    (tree / "broken.jpg").write_text("words")
    twins = Image.new("RGB", (960, 360))
    twins.paste(Image.fromarray(portrait)), twins.paste(Image.fromarray(portrait), (480, 0))
    twins.save(tree / "twins.png")
    job, report = (tree, tmp_path / "out", agetool.Change(to=80)), tmp_path / "the #1 report.html"
    agetool.age(*job, match=photo, models=models)
    for _ in range(2):  # it can be added to a finished run, and made again
        agetool.age(*job, match=photo, report=report, models=models)
    page.goto(report.as_uri())
    expect(page.locator("article")).to_have_count(4)
    expect(page.locator("h2").first).to_have_text(str(tree / name))
    expect(page.locator("img")).to_have_count(3)
    page.wait_for_function("[...document.images].every((image) => image.complete)")
    assert page.evaluate("[...document.images].map((i) => i.naturalWidth)") == [640, 640, 320]
    for link, text in (("failed (1)", "broken.jpg is damaged"), ("doubtful (1)", "twins.png")):
        page.get_by_role("link", name=link).click()
        expect(page.locator("article")).to_have_count(1)
        expect(page.locator("article")).to_contain_text(text)
    page.get_by_role("link", name="edited (2)").click()
    expect(page.locator("article")).to_have_count(2)
    page.get_by_role("link", name="after").first.click()
    page.wait_for_function("document.images[0]?.naturalWidth === 480")


def test_a_large_report_loads_one_page_at_a_time(tmp_path, page):
    files = [FileSummary.failure(Path(f"/scans/{n}.jpg"), "It is damaged.") for n in range(20_050)]
    write_report(files, report := tmp_path / "report.html", InlinePool(), silent)
    page.goto(report.as_uri())
    expect(page.locator("article")).to_have_count(100)
    page.locator("input").fill("200")
    page.locator("input").press("Enter")
    expect(page.locator("h2").first).to_have_text("/scans/19900.jpg")
    page.get_by_role("button", name="Next").click()
    expect(page.locator("article")).to_have_count(50)
    assert len(page.asked) == 4 and report.stat().st_size < 10_000


def test_a_replaced_result_leaves_no_picture_behind(tmp_path, photo, models):
    for age in (50, 80):
        job = photo, tmp_path / "out", agetool.Change(to=age)
        agetool.age(*job, report=tmp_path / "report.html", models=models, overwrite=True)
    assert len(list(tmp_path.glob("report-files/.pictures/*/*"))) == 1
