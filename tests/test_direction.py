"""A director's notes: regions, painted maps, retouched frames, holdouts, keyframes and hair."""

import cv2
import numpy as np
import pytest
from clips import ffmpeg, moved, read_clip, write_clip
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import agetool
from agetool import AgetoolError, Change, Encoding
from agetool.ageing.direction import directed
from agetool.ageing.edit import Edit
from agetool.ageing.plan import ADULT, REGIONS
from agetool.cast.age_floor import plan_without_floor, with_floor
from agetool.cast.keyframes import Keyframes
from agetool.faces.attributes import Attributes
from agetool.faces.landmarks import LEFT_BROW, filled
from agetool.imaging.picture import Picture
from agetool.pipeline.analyse import analyse_pictures
from agetool.pipeline.person_plan import with_keyed

HAIR = np.s_[60:85, 140:190]
MIDDLES = {"forehead": 9, "eyes": 230, "cheeks": 50, "mouth": 164, "jaw": 171}  # mesh points
LOSSLESS = Encoding(lossless=True)


def mesh_in(rgb, models):
    (track,) = analyse_pictures([Picture.of_rgb(rgb.astype("u1"))], models).tracks
    return next(track.observations()).mesh


def around(point, reach=4):
    x, y = np.round(point[:2]).astype(int)
    return np.s_[y - reach : y + reach + 1, x - reach : x + reach + 1]


@pytest.fixture(scope="module")
def mesh(portrait, models):
    return mesh_in(portrait, models)


class Film:
    """Two shots of one person, the second darker and elsewhere, with a cast sheet."""

    def __init__(self, folder, portrait, models):
        self.folder, self.models, self.sheet = folder, models, folder / "cast.toml"
        shots = [moved(portrait, 2 * n) for n in range(8)]
        shots += [(moved(portrait, 150 - n) * 0.6).astype("u1") for n in range(6)]
        self.path = write_clip(folder / "film.mkv", shots, codec="ffv1", pixels="bgr0")
        self.source = read_clip(self.path)
        agetool.scan(self.path, self.sheet, models=models)
        self._text = self.sheet.read_text()
        self.usual = self.render()

    def ask(self, *lines):
        self.sheet.write_text(self._text.replace("# to = 70", "\n".join(lines)))
        return self.sheet

    def render(self, *lines, **options):
        output, sheet = self.folder / "out.mkv", self.ask("to = 75", *lines)
        options |= {"encoding": LOSSLESS, "models": self.models, "overwrite": True}
        agetool.age(self.path, output, cast=sheet, **options)
        return read_clip(output)


@pytest.fixture(scope="module")
def film(tmp_path_factory, portrait, models):
    return Film(tmp_path_factory.mktemp("film"), portrait, models)


def test_a_region_at_zero_is_left_alone_and_the_others_keep_their_edit(aged, portrait, mesh):
    masks = {name: np.zeros(portrait.shape[:2], bool) for name in MIDDLES}
    for name, point in MIDDLES.items():
        masks[name][around(mesh[point], 3)] = True
    masks["brows"] = filled((480, 360), mesh[LEFT_BROW]) > 0.99

    def changes(**regions):
        gaps = np.abs(aged(portrait, to=80, regions=regions | {"beard": 0}) - portrait)
        return {name: gaps[mask].mean() for name, mask in masks.items()}

    usual = changes()
    for name in masks:
        shares = {other: left / usual[other] for other, left in changes(**{name: 0}).items()}
        assert shares.pop(name) < 0.1, name
        assert min(shares.values()) > 0.9, (name, shares)
    assert changes(forehead=2)["forehead"] > 1.5 * usual["forehead"]
    rows = (aged(portrait, to=80, regions={"neck": 0}) != aged(portrait, to=80)).any((1, 2))
    assert rows.sum() > 20 and not rows[: int(mesh[4, 1]) - 15].any()


def test_the_command_the_table_and_python_take_the_same_regions(cli, aged, photo, portrait):
    wanted = aged(portrait, to=75, regions={"forehead": 0, "eyes": 1.5})
    assert np.abs(wanted - aged(portrait, to=75)).max() > 10
    options = "--to", 75, "--region", "Forehead=0", "--region", "eyes = 1.5"
    assert cli("age", photo, "-o", output := photo.with_name("a.png"), *options).code == 0
    assert (np.array(Image.open(output)) == wanted).all()
    (table := photo.with_name("t.csv")).write_text("File;To;Forehead;Eyes\nportrait.png;75;0;1,5\n")
    assert cli("age", photo, "-o", folder := photo.parent / "out", "--table", table).code == 0
    assert (np.array(Image.open(folder / photo.name)) == wanted).all()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--region", "forhead=0"], "Did you mean forehead"),
        (["--region", "eyes=3"], "Choose from 0 to 2"),
        (["--region", "eyes"], "eyes=0.5"),
        (["--region", "eyes=0,eyes=1"], "two amounts"),
        (["--hair-colour", "green"], "auburn"),
        (["--map", "missing.png"], "missing.png"),
        (["--retouch", "frame.png"], "10f=frame.png"),
    ],
)
def test_a_bad_note_is_refused(cli, photo, options, words):
    cli("age", photo, "-o", photo.with_name("a.png"), "--to", 70, *options).refused(words)


@given(
    st.integers(19, 90),
    st.floats(0, 2),
    st.dictionaries(st.sampled_from(REGIONS), st.floats(0, 2)),
    st.floats(0, 2),
    st.floats(0, 2),
)
def test_nothing_that_scales_an_edit_takes_a_face_under_the_floor(
    models, real, strength, regions, paint, keyed
):
    reading = Attributes(np.eye(101)[real], np.ones(2) / 2, np.ones(4) / 4)
    plan = plan_without_floor(Change(to=20, strength=2, regions=regions), reading)
    plan = with_floor(
        type(plan)(**vars(plan) | {"painted": np.full((768, 576), paint, "f4")}), reading
    )
    plan = with_keyed(plan, {"strength": strength, "eyes": keyed})
    ones = (np.ones(shape, "f4") for shape in ((192, 144, 3), (768, 576), (192, 144), (468, 3)))
    edit = directed(Edit.of(plan, *ones), plan, models.ageing_model.editor.layout)
    most = max(part.max() for part in (edit.tone, edit.lines, edit.own_lines, edit.shape))
    years = plan.source_age - plan.target_age
    assert real - most * years >= ADULT - 1e-3


def test_the_summary_says_when_the_floor_limits_a_region(senior, tmp_path, models):
    Image.fromarray(senior).save(source := tmp_path / "senior.png")
    change = Change(to=25, regions={"eyes": 2})
    (file,) = agetool.age(source, tmp_path / "out.png", change, models=models).files
    assert "no region goes over" in file.held_back[0]


def test_an_unpainted_map_changes_nothing_and_black_paint_protects_the_skin(
    cli, aged, photo, portrait, mesh
):
    assert cli("unwrap", photo, "-o", path := photo.with_name("face.png")).code == 0
    usual = aged(portrait, to=80)
    assert np.abs(aged(portrait, to=80, map=path) - usual).max() <= 1
    canvas = np.array(Image.open(path))
    assert canvas[..., 0].std() > 30  # the face can be seen on it
    canvas[:, :288] = 0
    layer = np.zeros((384, 288, 4), "u1")  # the same paint alone, at another size
    layer[:, :144, 3] = 255
    for name, pixels in (("painted.jpg", canvas), ("layer.png", layer)):
        Image.fromarray(pixels).save(painted := photo.with_name(name), quality=95)
        result = aged(portrait, to=80, map=painted)
        for point in (230, 105):  # an eye bag, and a brow
            assert np.abs(result - portrait)[around(mesh[point])].mean() < 0.5
        assert np.abs(result - usual)[around(mesh[450])].mean() < 1
    Image.open(path).convert("L").save(grey := photo.with_name("grey.png"))
    with pytest.raises(AgetoolError, match="converted to grey"):
        aged(portrait, to=80, map=grey)
    with pytest.raises(AgetoolError, match="not the shape of a map"):
        aged(portrait, to=80, map=photo)


def test_a_map_from_a_cast_sheet_follows_the_face(film, mesh):
    path = film.folder / "face.png"
    sheet = film.ask("to = 75", 'map = "face.png"')
    agetool.unwrap(film.path, path, cast=sheet, person="person-1", models=film.models)
    canvas = np.array(Image.open(path))
    canvas[240:330, 100:270] = 0
    Image.fromarray(canvas).save(path)
    result = film.render('map = "face.png"')
    for frame, shift in ((6, 12), (10, 148)):
        bag = around(mesh[119] + (shift, 0, 0), 3)
        left, whole = (
            np.abs(each[frame] - film.source[frame])[bag] for each in (result, film.usual)
        )
        assert left.mean() < 0.2 * whole.mean()


@pytest.mark.parametrize("base", ["source", "usual"])
def test_a_painted_mole_is_carried_into_another_shot_under_its_light(film, mesh, base):
    frame = getattr(film, base)[3].astype("u1")
    cheek = mesh[50, :2]
    cv2.circle(frame, np.round(np.add(cheek, (6, 0))).astype(int).tolist(), 3, (70, 45, 35), -1)
    # As another program might save it: at other levels, and compressed.
    Image.fromarray((frame * 0.92 + 9).astype("u1")).save(film.folder / "f3.jpg", quality=95)
    result = film.render('retouch = { "3f" = "f3.jpg" }')
    ratios = []
    for number, shift in ((7, 14), (11, 147)):
        gaps = cv2.blur(np.abs(result[number] - film.usual[number]).mean(2), (3, 3))
        y, x = np.unravel_index(gaps.argmax(), gaps.shape)
        assert np.hypot(*(np.add(cheek, (shift, 0)) - (x, y))) < 4
        ratios.append(result[number, y, x].sum() / film.usual[number, y, x].sum())
        gaps[around((x, y), 9)] = 0
        assert gaps.max() < 8
    assert max(ratios) < 0.5 and abs(ratios[0] - ratios[1]) < 0.15


def test_a_retouched_frame_that_does_not_fit_is_refused(film):
    Image.fromarray(frame := film.source[3].astype("u1")).save(film.folder / "plain.png")
    Image.fromarray(frame[:200]).save(film.folder / "cropped.png")
    for time, name, words in (
        ("4f", "plain", "more like frame 3f"),
        ("3f", "plain", "no paint"),
        ("12f", "plain", "does not show frame 12f"),
        ("3f", "cropped", "uncropped"),
    ):
        with pytest.raises(AgetoolError, match=words):
            film.render(f'retouch = {{ "{time}" = "{name}.png" }}')


@pytest.mark.parametrize("name", ["h.mp4", "h.####.png", "alpha.mov"])
def test_a_holdout_protects_its_part_of_each_frame(film, tmp_path, name):
    mattes = np.zeros((14, 360, 480, 4), "u1")
    mattes[:5, :200] = mattes[5:, 200:] = 255
    for number, matte in enumerate(mattes):
        Image.fromarray(matte[..., 0]).save(tmp_path / f"h.{number + 1:04}.png")
        Image.fromarray(matte * np.uint8([0, 0, 0, 1])).save(tmp_path / f"a{number}.png")
    ffmpeg("-i", tmp_path / "h.%04d.png", "-pix_fmt", "yuv420p", tmp_path / "h.mp4")
    ffmpeg("-i", tmp_path / "a%d.png", "-c:v", "qtrle", tmp_path / "alpha.mov")
    result = film.render(holdout=tmp_path / name, start="3f")
    assert (result[:2, :196] == film.source[3:5, :196]).all()
    assert (result[:2, 204:] == film.usual[3:5, 204:]).all()
    assert (result[2:, 204:] == film.source[5:, 204:]).all()
    assert (result[2:, :196] == film.usual[5:, :196]).all()


def test_a_holdout_that_does_not_fit_is_refused(film, clip, tmp_path):
    with pytest.raises(AgetoolError, match="has 6 frames, and 14 are needed"):
        film.render(holdout=clip)
    Image.new("L", (100, 100)).save(square := tmp_path / "square.png")
    with pytest.raises(AgetoolError, match="Export it at 480x360"):
        film.render(holdout=square)


@pytest.mark.parametrize(
    ("timed", "plain"),
    [
        ('strength = { "4f-9f" = 0.5 }', "strength = 0.5"),
        ('regions.eyes = { "4f to 9f" = 0 }', "regions = { eyes = 0 }"),
        ('hair = { "4f-9f" = "white" }', "hair = 1"),
    ],
)
def test_a_note_on_some_frames_changes_those_frames_and_no_others(film, timed, plain):
    result = film.render(timed)
    assert (result != film.usual).any((1, 2, 3)).nonzero()[0].tolist() == list(range(4, 10))
    assert (result[4:10] == film.render(plain)[4:10]).all()


def test_keyframes_change_evenly_and_words_hold():
    keys = Keyframes([(2, 1.0), (6, 0.0), (8, "auto"), (10, 1.0)], [(range(3, 4), 2.0)])
    values = [keys.at(frame, np.arange(12) / 24) for frame in range(12)]
    assert values == pytest.approx([1, 1, 1, 2, 0.5, 0.25, 0, 0, "auto", "auto", 1, 1])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('strength = { "2f-6f" = 0.5, "6f-8f" = 0 }', "ranges that overlap"),
        ('strength = { "6f-2f" = 0.5 }', "too early"),
        ("strength = { 0.1 = 0.5 }", "in quotes"),
        ("regions = { eye = 0 }", "Did you mean eyes"),
        ('hair = "whit"', "Did you mean white"),
        ('hair_color = "green"', "hair_colour"),
    ],
)
def test_a_mistake_in_a_sheets_notes_is_named(film, line, words):
    with pytest.raises(AgetoolError, match=words):
        film.render(line)


def test_hair_goes_from_salt_and_pepper_to_white(aged, portrait):
    shades = [aged(portrait, by=0, hair=h)[HAIR] for h in ("salt and pepper", "gray", "white")]
    levels, colours = [hair.mean() for hair in shades], [np.ptp(hair, 2).mean() for hair in shades]
    assert portrait[HAIR].mean() < levels[0] < levels[1] - 10 < levels[2] - 30
    assert levels[2] > 195 and colours[0] > 1.5 * colours[2]


def test_hair_is_de_aged_toward_a_named_colour_or_a_photos(aged, portrait, tmp_path):
    grey = aged(portrait, by=0, hair=0.8).astype("u1")

    def colour(name):
        return aged(grey, by=0, hair=0, hair_colour=name)[HAIR].mean((0, 1))

    black, red, blond = map(colour, ("black", "red", "Blonde"))
    assert black.mean() < 0.6 * red.mean() and red.mean() < blond.mean()
    assert red[0] / red[1] > 1.3 > blond[0] / blond[1] and blond[1] / blond[2] > 1.1
    sample = aged(grey, by=0, hair=0, hair_colour="red").astype("u1")
    Image.fromarray(sample).save(path := tmp_path / "sample.png")
    assert np.abs(colour(path) - red).max() < 0.5 * np.abs(black - red).max()
    old = aged(portrait, to=85, strength=1.5).astype("u1")
    usual, black = (aged(old, source_age=75, to=30, hair_colour=c)[HAIR] for c in (None, "black"))
    assert black.mean() < 0.9 * usual.mean()


def test_a_borrowed_look_lends_its_wrinkles_but_not_its_age(film, senior, tmp_path, models):
    Image.fromarray(senior).save(source := tmp_path / "mother.png")
    agetool.scan(source, sheet := tmp_path / "mother.toml", models=models)
    sheet.write_text(sheet.read_text().replace("# to = 70", "from = 71"))
    agetool.save_person(sheet, "person-1", saved := film.folder / "mother.person")

    def age_in(path, **options):
        output = tmp_path / f"out{path.suffix}"
        summary = agetool.age(path, output, models=models, overwrite=True, **options)
        return summary.files[0].people[0].source_age

    own = age_in(film.path, cast=film.ask("to = 75"), end="0f")
    assert age_in(film.path, cast=film.ask("to = 75", 'look = "mother.person"'), end="0f") == own
    assert age_in(source, change=Change(to=90), match=saved) == 71
    borrowed = film.render('look = "mother.person"')
    assert np.abs(borrowed - film.usual).max() > 20
    assert np.abs(borrowed - film.source).mean() > 0.8 * np.abs(film.usual - film.source).mean()


def test_a_preview_shows_what_the_sheet_asks_at_that_frame(cli, film, tmp_path):
    sheet = film.ask("to = 75", 'strength = { "4f-9f" = 0 }')

    def tiles(*options):
        output = tmp_path / "preview.png"
        assert (
            cli("preview", film.path, "--cast", sheet, "-o", output, "--overwrite", *options).code
            == 0
        )
        pixels = np.array(Image.open(output))[30:].astype(int)
        return np.split(pixels, pixels.shape[1] // 640, 1)

    before, after = tiles("--at", "5f")
    assert np.abs(after - before).max() <= 1
    before, middle, old = tiles("--at", "2f", "--ages", "55,85")
    assert 0.2 < np.abs(middle - before).mean() < np.abs(old - before).mean()
    cli("preview", film.path, "--cast", sheet, "-o", tmp_path / "p.png", "--hair", 1).refused(
        "go in"
    )
