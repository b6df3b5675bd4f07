"""`FrameClock` counts timecodes as the `timecode` package does, wherever that package can."""

import random
from fractions import Fraction

import pytest
from timecode import Timecode

from agetool.media.timeline import FrameClock

NON_DROP = ["24000/1001", "24", "25", "30000/1001", "50", "60000/1001", "120", "25/2", "1"]
DROP = ["30000/1001", "60000/1001", "120000/1001"]


def clock_at(rate, drops=False):
    return FrameClock(Fraction(rate), 1 / Fraction(rate), "00:00:00;00" if drops else None)


@pytest.mark.parametrize(
    ("rate", "drops"), [(rate, False) for rate in NON_DROP] + [(rate, True) for rate in DROP]
)
def test_labels_and_counts_agree_with_the_reference(rate, drops):
    def reference(**start):  # it numbers frames from 1
        return Timecode(Fraction(rate), force_non_drop_frame=not drops, **start)

    def count_at(label):
        return reference(start_timecode=label).frames - 1

    clock, day = clock_at(rate, drops), count_at("24:00:00:00")
    # Drop-frame skips labels at the first two minutes but not the tenth. Midnight wraps.
    edges = map(count_at, ("00:01:00:00", "00:02:00:00", "00:10:00:00", "24:00:00:00"))
    counts = [0, *(edge + step for edge in edges for step in range(-20, 20))]
    for count in counts + random.Random(0).sample(range(day), 2000):
        label = str(reference(frames=count + 1))
        assert clock.label(count) == label
        assert clock.count_of(label) == count % day
    assert clock.count_of("24:00:00:00") == day


@pytest.mark.parametrize(
    ("rate", "drops", "count", "label"),
    [
        ("2499/100", False, 90_000, "01:00:00:00"),  # the nearest whole rate, not the one below
        ("50/3", False, 17, "00:00:01:00"),
        ("1/2", False, 61, "00:01:01:00"),
        ("30", True, 1800, "00:01:00;02"),  # the file's timecode decides on drop-frame
    ],
)
def test_rates_that_the_reference_cannot_count(rate, drops, count, label):
    clock = clock_at(rate, drops)
    assert (clock.label(count), clock.count_of(label)) == (label, count)
