"""Poses that no shipped portrait shows, on real clips that are not part of the project."""

from pathlib import Path

import pytest

import agetool
from agetool import Change

MEDIA = Path(__file__).parents[2] / "shared/media"
pytestmark = pytest.mark.skipif(not MEDIA.exists(), reason="the real clips are not at hand")


def aged(tmp_path, name, models, **options):
    change, output = Change(to=75, hair="keep"), tmp_path / "out.mp4"
    return agetool.age(MEDIA / name, output, change, models=models, **options).files[0]


def test_a_head_that_is_thrown_back_stays_one_person(tmp_path, models):
    file = aged(tmp_path, "wild/clips/dance_cuts.mp4", models, only="largest", end="40f")
    (lead,) = (person for person in file.people if person.edited)
    assert lead.first_frame == 0 and lead.source_age > 20
    assert "jump" not in [each.kind for each in file.ranges]


def test_only_a_profile_is_reported_as_one(tmp_path, models):
    file = aged(tmp_path, "clips/stage_cuts_profile.mp4", models, end="60f")
    assert [each.first_frame for each in file.ranges if each.kind == "profile"] == [20]
    assert file.frames_edited > 50
