"""The manual's commands run, its links lead somewhere, and its reference is the real help."""

import re
import runpy
import shlex
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
from clips import ffmpeg, moved, read_clip, write_clip
from PIL import Image

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMAND = re.compile(r"(?m)^    (?:torchrun .* -m )?agetool (?!.*INPUT)(.*)")
HAS_TIMELINES = bool(find_spec("opentimelineio"))
ELSEWHERE = "--ray", "caae-gpu", "review"  # these are only parsed, and have tests of their own
BRIEFLY = {  # added to a training command that has the word
    "train": "--steps 1 --set batch_size=2",
    "photos/ caae": "--steps 0 --set options.donors=2",
    "actor/ caae": "--steps 0 --set options.donors=2",
    "dssae": "--set options.labelled=30 --set options.unlabelled=10",
    "evaluate": "--faces 1",
}


@pytest.fixture
def desk(tmp_path, monkeypatch, portrait, other, photo_dataset, packs, vgg, shared_cache):
    """A folder with every file that the manual names."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    Path("scans/1952").mkdir(parents=True)
    Path("tapes").mkdir()
    for name in ("photo", "lead", "lead-profile", "mother", "scans/1952/wedding"):
        Image.fromarray(portrait).save(f"{name}.jpg")
    for name in ("aunt.jpg", "scans/portrait.tif"):
        Image.fromarray(other).save(name)
    for name in ("edit", "reel2", "plate"):
        write_clip(f"{name}.mov", [moved(portrait, n) for n in range(8)])
    ffmpeg("-i", "edit.mov", "-q:v", 2, "tapes/1.mpg")
    for name in ("plate.%04d.exr", "plate.%04d.dpx"):
        ffmpeg("-i", "edit.mov", "-frames:v", 2, name)
    mole = read_clip("edit.mov")[3].astype("u1")
    mole[176:182, 128:134] = 60, 40, 30
    Image.fromarray(mole).save("painted.png")
    Image.new("L", (480, 360)).save("roto.png")
    Path("media").mkdir()
    shutil.copy("edit.mov", "media/take.mov")
    Path("cut.edl").write_text("001 take V C 00:00:00:02 00:00:00:04 01:00:00:00 01:00:00:02\n")
    if HAS_TIMELINES:
        from opentimelineio import adapters

        adapters.write_to_file(adapters.read_from_file("cut.edl", rate=25), "cut.otio")
    Path("ages.csv").write_text(re.findall(r"(?s)```csv\n(.*?)```", read("docs/archives.md"))[0])
    for name in ("photos", "actor/anna"):
        shutil.copytree(photo_dataset, name)
    for number, path in enumerate(sorted(photo_dataset.glob("*/*"))):
        Path(f"people/{number % 10}").mkdir(parents=True, exist_ok=True)
        shutil.copy(path, f"people/{number % 10}/{number}.jpg")
    shutil.copytree(packs, "packs")
    for name in ("utkface", "fairface", "all-age-faces", "celebamask", "masked"):
        shutil.copy("packs/faces.npz", f"packs/{name}.npz")


def read(page):
    return (ROOT / page).read_text("utf-8")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if COMMAND.search(read(p))], ids=lambda p: p.stem
)
def test_the_commands_on_a_page_run(page, desk, cli):
    for command in COMMAND.findall(read(page)):
        words = shlex.split(command)
        for needed, more in BRIEFLY.items():
            words += more.split() * (set(needed.split()) <= set(words))
        if words[0] in ("age", "scan"):  # starting workers takes longer than these small jobs
            words += ["--jobs", "1"]
        if set(ELSEWHERE) & set(words) or ("--timeline" in words and not HAS_TIMELINES):
            words.append("--help")
        elif "-o" in words and not re.search("--weights|--judge|--cast", command):
            shutil.rmtree(words[words.index("-o") + 1], ignore_errors=True)
        result = cli(*words, *["--overwrite"] * ("-o" in words))
        assert result.code == 0, (command, result.err)
        if words[0] == "scan":  # as the reader is told to
            sheet = Path(words[words.index("-o") + 1])
            text = sheet.read_text("utf-8")
            text = re.sub(r"(?m)^# (to = 70).*", r"\1", text)
            sheet.write_text(text.replace("person-1", "mother"), "utf-8")


def test_the_python_example_runs(tmp_path, clip, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    clip.rename("interview.mp4")
    exec(re.findall(r"(?s)```python\n(.*?)```", read("docs/python.md"))[0])
    assert capsys.readouterr().out == "6\n"


def test_the_command_reference_is_up_to_date():
    page = runpy.run_path(str(ROOT / "docs/make_commands.py"))["page"]()
    assert read("docs/commands.md").split() == page.split(), "Run python docs/make_commands.py"


@pytest.mark.parametrize(
    "page", [*PAGES, *ROOT.glob("weights/*.md"), ROOT / "CHANGELOG.md"], ids=lambda p: p.stem
)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read(page)):
        assert (target := page.parent / name if name else page).exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", read(target))
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_shell_is_given_completions(cli, monkeypatch):
    monkeypatch.setenv("_AGETOOL_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", "agetool age --stre")
    monkeypatch.setenv("COMP_CWORD", "2")
    assert cli().out.split() == ["--strength"]
