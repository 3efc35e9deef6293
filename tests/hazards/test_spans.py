import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from npusim.chip import Buffer
from npusim.hazards.spans import Span, SpanIndex
from npusim.program.footprint import Footprint
from npusim.program.ranges import Ranges

byte_sets = st.sets(st.integers(0, 40))


def ranges(members):
    return Ranges.of(np.array(sorted(members)))


def members(ranges):
    return {byte for start, end in ranges.pairs() for byte in range(start, end)}


@given(byte_sets, byte_sets)
def test_ranges_behave_like_sets(first, second):
    assert ranges(first).common(ranges(second)).pairs() == ranges(first & second).pairs()
    assert ranges(first).without(ranges(second)).pairs() == ranges(first - second).pairs()
    assert ranges(first).meets(ranges(second)) == bool(first & second)
    assert members(ranges(first)) == first


def test_ranges_print_with_both_ends_included():
    assert str(ranges({3, *range(1000, 1024)})) == "3, 1,000-1,023"
    assert str(ranges(range(0, 20, 2))) == "0, 2 and 8 more ranges up to 18"


def test_the_index_finds_exactly_the_spans_that_share_a_byte():
    rng = np.random.default_rng(5)
    index, held = SpanIndex(), {}
    for _ in range(600):
        dims = [
            (int(rng.integers(1, 5)), int(rng.choice([7, 32, 100, 256, 300]))) for _ in range(rng.integers(3))
        ]
        footprint = Footprint.bursts(0, 0, int(rng.choice([1, 3, 8, 30])), *dims)
        span = Span(Buffer.GM, footprint, int(rng.integers(-50, 4000)))
        touched = set((footprint.offsets() + span.address).ravel().tolist())
        found = list(index.overlapping(span))
        assert len(found) == len(set(found))
        assert set(found) == {other for other, its in held.items() if its & touched}
        assert all(held[other] <= touched for other in found if span.covers(other))
        index.add(span)
        held[span] = touched
        if found and rng.random() < 0.3:
            index.remove(found[0])
            del held[found[0]]
