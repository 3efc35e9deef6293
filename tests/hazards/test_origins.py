import numpy as np
import pytest

from npusim.errors import InputError
from npusim.hazards import provenance
from npusim.program.footprint import Footprint
from npusim.program.operands import GM_SHIFT
from npusim.program.steps import Compute, Move
from tests.hazards.script import GM, L1, MTE2, MTE3, UB, V, Work, move, record, write

# x has rows of 256 B. Four rows of 32 B, from row 2 and column 64, lie end to end in L1.
WINDOW = Work(
    MTE2,
    (Move(Footprint.bursts(0, 0, 32, (4, 32)), Footprint.bursts(1, 0, 32, (4, 256))),),
    ((L1, 0), (GM, 2 * 256 + 64)),
)


def trail(script, buffer, start, nbytes, before=None, **settings):
    program = record(script, **settings).program
    return provenance(program, program.traces[-1], buffer, start, nbytes, before)


def test_the_chain_of_transfers_ends_at_a_slice_of_the_argument():
    found = trail([WINDOW, move(V, (UB, 512), (L1, 32), 96), move(V, (UB, 0), (L1, 0), 32)], UB, 512, 64)
    assert str(found) == (
        "UB bytes 512-575 came from:\n"
        "  UB bytes 512-575: from L1 bytes 32-95 by work (line 2)\n"
        "  L1 bytes 32-95: from x bytes 832-863, 1,088-1,119 by work (line 1)\n"
        "  origin: x[3:5, 64:96]"
    )
    assert found.sources[0].elements == ((832, 864), (1088, 1120))


def test_each_byte_goes_to_its_last_writer():
    found = trail([WINDOW, move(MTE2, (L1, 16), (GM, 0), 8), write(MTE2, L1, 24, 8)], L1, 0, 32)
    assert [(hop.location.line, hop.target.ranges) for hop in found.hops] == [
        (3, ((24, 32),)),
        (2, ((16, 24),)),
        (1, ((0, 16),)),
    ]
    assert [str(source) for source in found.sources] == ["elements 0-7, 576-591 of x"]


def test_of_rows_that_overlap_the_last_wins():
    step = Move(Footprint.bursts(0, 0, 32, (3, 0)), Footprint.bursts(1, 0, 32, (3, 256)))
    assert str(trail([Work(MTE2, (step,), ((UB, 0), (GM, 0)))], UB, 0, 32).sources[0]) == "x[2:3, 0:32]"


def test_before_a_line_leaves_out_that_line_and_what_follows():
    script = [move(MTE2, (UB, 0), (GM, 256 * row), 32) for row in range(3)]
    assert str(trail(script, UB, 0, 32).sources[0]) == "x[2:3, 0:32]"
    assert str(trail(script, UB, 0, 32, before=2).sources[0]) == "x[0:1, 0:32]"
    assert str(trail(script, UB, 0, 32, before=(1, 1))).endswith("UB bytes 0-31, which nothing wrote")


def test_the_trail_passes_through_gm_and_other_cores():
    script = [WINDOW, move(MTE3, (GM, 8192), (L1, 0), 32), move(MTE2, (UB, 0), (GM, 8192), 32, core=1)]
    found = trail(script, UB, 0, 32, blocks=2)
    assert [hop.core for hop in found.hops] == ["vector core 1", "vector core 0", "vector core 0"]
    assert str(found.sources[0]) == "x[2:3, 64:96]"
    assert str(trail(script, GM, (1 << GM_SHIFT) + 8192, 4, blocks=2).sources[0]) == "x[2:3, 64:68]"


def test_a_conversion_is_followed_and_other_arithmetic_ends_the_trail():
    halves, wide = Footprint(1, 0, (8,), (2,), np.float16), Footprint(0, 0, (8,), (4,), np.float32)
    cast = Work(V, (Compute(wide, (halves,), np.float32),), ((UB, 0), (L1, 0)))
    assert str(trail([WINDOW, cast], UB, 4, 1).sources[0]) == "x[2:3, 66:68]"
    add = Work(V, (Compute(wide, (halves, halves), np.add),), ((UB, 0), (L1, 0)))
    found = trail([WINDOW, add], UB, 4, 4)
    assert ([str(hop) for hop in found.hops], found.sources) == (
        ["UB bytes 4-7: computed from L1 bytes 0-15 by work (line 2)"],
        (),
    )


@pytest.mark.parametrize(
    ("start", "nbytes", "before", "cause"),
    [
        (-1, 4, None, "do not lie inside"),
        (0, 1 << 40, None, "do not lie inside"),
        (0, 4, 9, "0 instructions on line 9"),
        (0, 4, (1, 2), "no number 2"),
    ],
)
def test_bad_questions_are_refused(start, nbytes, before, cause):
    with pytest.raises(InputError, match=cause):
        trail([WINDOW], L1, start, nbytes, before)
