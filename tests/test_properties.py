from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agetool import AgetoolError, Change
from agetool.ageing.plan import ADULT
from agetool.ageing.raster import TriangleRaster
from agetool.cast.age_floor import plan_without_floor, with_floor
from agetool.cli.options import parse_ages
from agetool.faces.attributes import Attributes
from agetool.faces.landmarks import Placement
from agetool.imaging.geometry import grid, transform, warp
from agetool.imaging.picture import EXIF_TRANSFORMS, orient
from agetool.media.timeline import FrameClock, Moment, Timeline, seconds_in
from agetool.networks.specs import Framing
from agetool.tracking.smoothing import smoothed


def plan_for(change, reading):
    return with_floor(plan_without_floor(change, reading), reading)


ages, seeds = st.floats(0, 100), st.integers(0, 2**32)


@given(st.integers(0, 100), st.none() | ages, ages, st.floats(0, 2), st.booleans())
def test_no_plan_goes_below_the_floor(real, claimed, number, strength, relative):
    reading = Attributes(np.eye(101)[real], np.ones(2) / 2, np.ones(4) / 4)
    aim = {"by": -number} if relative else {"to": number}
    plan = plan_for(Change(**aim, source_age=claimed, strength=strength), reading)
    removed = (plan.source_age - plan.target_age) * plan.strength
    if removed > 0:
        assert min(real - removed, plan.source_age - removed, plan.target_age) >= ADULT - 1e-9


def test_a_face_that_may_be_a_minors_is_not_de_aged():
    reading = Attributes(
        0.3 * np.eye(101)[16] + 0.7 * np.eye(101)[26], np.ones(2) / 2, np.ones(4) / 4
    )
    assert not plan_for(Change(by=-2, source_age=60), reading).changes_anything
    assert plan_for(Change(by=20), reading).changes_anything


@given(st.floats(200, 400), st.floats(200, 400), st.floats(10, 200), st.floats(-3.2, 3.2))
def test_a_crop_holds_the_pixels_that_its_matrix_names(x, y, size, roll):
    matrix = Placement(x, y, size, roll).crop_to_frame(Framing(24, 1.2))
    crop = warp(grid((600, 600)), matrix, (24, 24))
    assert np.allclose(crop, transform(matrix, grid((24, 24))), atol=0.2)
    assert np.allclose(crop.mean((0, 1)), (x, y), atol=0.2)


@given(
    st.integers(1, 99),
    st.integers(1, 99),
    st.sampled_from([*EXIF_TRANSFORMS.values()]),
    st.floats(0.5, 2),
)
def test_a_frames_corners_are_its_stored_corners(width, height, turn, aspect):
    to_stored, size = orient(width, height, np.array(turn), aspect)
    corners = transform(to_stored, np.array([(0, 0), size]) - 0.5)
    assert np.allclose(np.sort(corners, axis=0) + 0.5, [(0, 0), (width, height)], atol=1e-3)


@given(seeds)
def test_triangles_leave_no_gap_and_interpolate_exactly(seed):
    middle = np.random.default_rng(seed).integers(1, 38, 2) / 2
    points = np.array([(-1, -1), (20, -1), (20, 20), (-1, 20), middle])
    fan = np.array([(n, (n + 1) % 4, 4) for n in range(4)])
    painted = np.dstack([TriangleRaster(points, fan, (20, 20)).paint(axis) for axis in points.T])
    assert np.allclose(painted, grid((20, 20)), atol=1e-3)
    assert not TriangleRaster(points, fan[:, ::-1], (20, 20)).paint(points[:, 0]).any()


@given(seeds)
def test_smoothing_removes_jitter_and_keeps_fast_motion(seed):
    rng = np.random.default_rng(seed)
    path = np.cumsum(rng.normal(0, 20, (60, 5, 3)) * (1, 1, 0), 0)
    meshes = path + rng.normal(0, 1, path.shape)
    slips = -np.diff(meshes - path, axis=0, prepend=0)[..., :2]
    assert np.std(smoothed(meshes, slips, np.ones(60)) - path) < 0.4
    assert np.allclose(smoothed(meshes, slips, np.zeros(60)), meshes, atol=1e-3)


@given(st.integers(0, 99), st.integers(0, 59), st.integers(0, 59_999))
def test_times_read_as_written(hours, minutes, milliseconds):
    seconds = seconds_in(f"{hours}:{minutes:02}:{milliseconds / 1000:06.3f}")
    assert seconds == pytest.approx(3600 * hours + 60 * minutes + milliseconds / 1000)


@given(st.text("0123456789:.,; -e", max_size=8))
def test_typed_text_is_read_or_refused(text):
    for parse in (seconds_in, parse_ages):
        try:
            assert np.all(np.array(parse(text)) >= 0)
        except AgetoolError as error:
            assert text in str(error)


RATES = st.sampled_from(
    [Fraction(25), Fraction(24000, 1001), Fraction(30000, 1001), Fraction(60000, 1001)]
)


@given(RATES, st.sampled_from(":;"), st.integers(0, 2_000_000))
def test_a_timecode_names_one_frame(rate, mark, count):
    clock = FrameClock(rate, 1 / rate, f"00:00:00{mark}00")
    assert clock.count_of(clock.label(count)) == count


def test_drop_frame_timecode_skips_the_right_labels():
    clock = FrameClock(Fraction(30000, 1001), Fraction(1), "00:00:00;00")
    assert [clock.label(count) for count in (1799, 1800, 17981, 17982, 107892)] == [
        "00:00:59;29", "00:01:00;02", "00:09:59;29", "00:10:00;00", "01:00:00;00",
    ]  # fmt: skip


@given(
    RATES, st.integers(0, 2999), st.integers(-5000, 5000), st.sampled_from([None, "23:59:30:00"])
)
def test_every_way_of_naming_a_frame_finds_it(rate, frame, offset, timecode):
    stamps = np.round(np.arange(3001) * 1000 / float(rate)).astype(int) + offset
    timeline = Timeline(FrameClock(rate, Fraction(1, 1000), timecode), stamps)
    for typed in (f"{frame}f", timeline.timecode(frame), float(frame / rate)):
        assert timeline.frame_at(Moment.of(typed, "--start")) == frame
