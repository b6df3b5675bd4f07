"""The report, in a real browser."""

import io
import re
import shutil
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import expect

import agetool
from agetool.jobs.archive.report import write_report
from agetool.pipeline.pools import InlinePool
from agetool.pipeline.summary import FileSummary
from agetool.progress import silent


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
    expect(page.locator("article")).to_have_count(2)  # it opens on what was edited
    expect(page.locator("h2").first).to_have_text(str(tree / name))
    expect(page.locator("code")).to_contain_text(f"--to 80 --match {photo}")
    expect(page.locator("figcaption").nth(1)).to_contain_text(re.compile(r"portrait: \d+ to 80"))
    shot = page.get_by_alt_text("Before and after").first.screenshot()
    before, after = np.split(np.array(Image.open(io.BytesIO(shot)).convert("L"))[:, :480], 2, 1)
    assert 3 < np.abs(before - after.astype(int)).mean() < 40
    page.get_by_role("link", name="all (4)").click()
    page.get_by_label("Search").fill("TWINS person")
    expect(page.locator("article")).to_have_count(1)
    expect(page.get_by_alt_text("Unedited")).to_have_count(2)  # every face of a group
    page.get_by_label("Search").fill("")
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
    page.get_by_role("spinbutton").fill("200")
    page.get_by_role("spinbutton").press("Enter")
    expect(page.locator("h2").first).to_have_text("/scans/19900.jpg")
    page.get_by_role("button", name="Next").click()
    expect(page.locator("article")).to_have_count(50)
    assert len(page.asked) == 4 and report.stat().st_size < 10_000
    page.get_by_label("Search").fill("/1234")
    expect(page.locator("article")).to_have_count(11)


def test_a_replaced_result_leaves_no_picture_behind(tmp_path, photo, models):
    for age in (50, 80):
        job = photo, tmp_path / "out", agetool.Change(to=age)
        agetool.age(*job, report=tmp_path / "report.html", models=models, overwrite=True)
    assert len(list(tmp_path.glob("report-files/.pictures/*/*"))) == 1
