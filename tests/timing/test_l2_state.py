"""Launches that start from a given state of L2. Expected figures follow from the constants of `ROUND`."""

import pytest

from npusim.runtime.run import program_of
from npusim.timing import L2Start, Place, schedule
from tests.timing.kernels import MIB, ROUND, loads, run, small_l2


@pytest.fixture(scope="module")
def chip(tmp_path_factory):
    return small_l2(tmp_path_factory.mktemp("chip"), 8)


def timed(chip, mib, *, store=False, **start):
    """32 cores read or write a whole tensor of this size."""
    program = program_of(run(loads(mib, store=store), blocks=32, nbytes=mib * MIB, chip=chip))
    return schedule(program, chip, l2=L2Start(**start))


def test_only_the_chosen_arguments_start_warm():
    assert timed(ROUND, 2, warm=(0,)).l2_hit_bytes == 2 * MIB
    assert timed(ROUND, 2, warm=()).l2_hit_bytes == 0


def test_a_dirty_l2_writes_back_a_line_for_each_that_comes_in(chip):
    clean, dirty = timed(chip, 4), timed(chip, 4, dirty=True)
    assert (clean.hbm_write_bytes, dirty.hbm_write_bytes) == (0, 4 * MIB)
    assert dirty.cycles - clean.cycles == pytest.approx(4 * MIB * 2 / 800, rel=0.03)
    assert timed(chip, 16, dirty=True).hbm_write_bytes == 8 * MIB


def test_warm_arguments_stay_in_a_dirty_l2(chip):
    result = timed(chip, 4, warm=True, dirty=True)
    assert (result.l2_hit_bytes, result.hbm_write_bytes) == (4 * MIB, 0)


def test_a_launch_finds_what_an_earlier_one_left_under_the_same_key(chip):
    left = timed(chip, 4, store=True, places=(Place("y"),)).l2_end
    for place, hits in ((Place("y"), 4), (Place("z"), 0), (Place("y", 3 * MIB), 1), (Place("y"), 4)):
        assert timed(chip, 4, contents=left, places=(place,)).l2_hit_bytes == hits * MIB
    assert timed(chip, 4).l2_end is None


def test_lines_outlast_a_launch_that_does_not_name_them_and_are_written_back_once(chip):
    left, hits, written = None, [], []
    for key, mib, store in (
        ("y", 4, True),
        ("a", 2, False),
        ("y", 4, False),
        ("b", 16, False),
        ("y", 4, False),
    ):
        result = timed(chip, mib, store=store, contents=left, places=(Place(key),))
        left = result.l2_end
        hits.append(result.l2_hit_bytes / MIB)
        written.append(result.hbm_write_bytes / MIB)
    assert (hits, written) == ([0, 0, 4, 0, 0], [0, 0, 0, 4, 0])


def test_the_dirty_fill_is_carried_over(chip):
    left = timed(chip, 2, dirty=True, places=(Place("a"),)).l2_end
    assert timed(chip, 16, contents=left, places=(Place("b"),)).hbm_write_bytes == 6 * MIB
