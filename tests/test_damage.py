"""Whatever is done to a file that agetool reads back, the answer is a result or a clear error."""

import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

import agetool
from agetool.cast.sheet import CastSheet
from agetool.training.data.photo_labels import by_folders, by_name, label_table
from agetool.training.engine.recipe import Recipe
from agetool.training.run import TASKS

reusing = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
EDITS = st.lists(
    st.tuples(
        st.floats(0, 1),
        st.integers(0, 6),
        st.binary(max_size=3) | st.text('"[]{}=,.:;-+\n0 9e', max_size=6).map(str.encode),
    ),
    min_size=1,
    max_size=3,
)


def mangled(data, edits):
    for share, length, insert in edits:
        at = int(share * len(data))
        data = data[:at] + insert + data[at + length :]
    return data


@pytest.fixture(scope="module")
def scanned(tmp_path_factory, portrait, models):
    folder = tmp_path_factory.mktemp("scanned")
    Image.fromarray(portrait).save(folder / "photo.png")
    agetool.scan(folder / "photo.png", sheet := folder / "cast.toml", models=models)
    lines = sheet.read_text("utf-8").replace("\n# to = ", "\nto = ").splitlines(True)
    return sheet, "".join(line for line in lines if not line.startswith("#")).encode()


@given(EDITS)
def test_a_cast_sheet(scanned, edits):
    path, text = scanned
    path.write_bytes(mangled(text, edits))
    with suppress(agetool.AgetoolError), closing((sheet := CastSheet(path)).analysis.store):
        assert all(0 <= (role.change.to or 0) <= 100 for role in sheet.roles if role.change)


@reusing
@given(EDITS)
def test_a_table_of_labels(tmp_path, edits):
    text = b'file,age,sex,race,person\na.jpg,30-39,F,White,Anna\n"b, c.jpg",70+,male,,7\n'
    (path := tmp_path / "labels.csv").write_bytes(mangled(text, edits))
    with suppress(agetool.AgetoolError):
        assert all(row.value.sex in ("", "male", "female") for row in label_table(path).unused())


@given(st.text("0123456789_-+aA./ ", max_size=30))
def test_a_photos_name(name):
    for label in (by_name(Path(f"{name}.jpg")), by_folders(Path(f"{name}.jpg"), False)):
        assert label.ages is None or np.isfinite(label.ages).all()


@reusing
@given(st.sampled_from(sorted(TASKS)), EDITS)
def test_a_recipe(tmp_path, model, edits):
    (path := tmp_path / "recipe.toml").write_bytes(
        mangled(Recipe.read(model).text().encode(), edits)
    )
    with pytest.raises(agetool.AgetoolError, match=r"recipe|does not exist"):
        agetool.train(model, tmp_path / "absent", tmp_path / "run", path)


@pytest.fixture
def archive(tmp_path, wall, models):
    (source := tmp_path / "in").mkdir()
    Image.fromarray(wall[:40, :40]).save(source / "wall.png")

    def run():
        return agetool.age(source, tmp_path / "out", agetool.Change(to=70), models=models).files

    run()
    shutil.copy(manifest := tmp_path / "out/.agetool/manifest.db", tmp_path / "whole.db")
    return run, manifest, tmp_path / "whole.db"


@reusing
@given(
    st.sampled_from(["source", "source_mark", "digest", "settings", "output_mark", "summary"]),
    EDITS | st.none() | st.integers(0, 9),
)
def test_a_manifests_row(archive, column, edits):
    run, manifest, whole = archive
    shutil.copy(whole, manifest)
    with closing(sqlite3.connect(manifest)) as base, base:
        if isinstance(value := edits, list):
            (old,) = base.execute(f"SELECT CAST({column} AS BLOB) FROM files").fetchone()
            value = mangled(old, edits).decode(errors="replace")
        base.execute(f"UPDATE files SET {column} = ?", [value])
    with suppress(agetool.AgetoolError):
        assert [file.outcome for file in run()] in (["no face"], ["failed"])


@reusing
@given(st.integers(0, 2**14), st.binary(min_size=1, max_size=40))
def test_a_manifests_bytes(archive, place, junk):
    run, manifest, whole = archive
    data = bytearray(whole.read_bytes())
    data[(at := place % len(data)) : at + len(junk)] = junk
    manifest.write_bytes(data)
    with suppress(agetool.AgetoolError):
        assert [file.outcome for file in run()] in (["no face"], ["failed"])
