import numpy as np

from npusim.isa.draft import NO_PATH
from npusim.program.footprint import Footprint
from npusim.program.plan import Violation
from npusim.program.records import OpKind
from npusim.program.steps import Compute, Fill, Move
from tests.hazards.script import GM, GM_BYTES, UB, S, V, Work, findings, move, read, verdicts, write


def load(at, length):
    return move(V, (UB, at), (GM, 4096), length)


def store(at, length):
    return move(V, (GM, 0), (UB, at), length)


def floats(operand, *shape, mask=None):
    return Footprint(operand, 0, shape, np.empty(shape, np.float32).strides, np.float32, mask)


def compute(dst, src, **more):
    return Work(V, (Compute(dst, (src,), np.negative, **more),), ((UB, 1024), (UB, 0)))


def test_a_store_names_the_bytes_on_both_sides():
    assert verdicts([load(64, 32), store(64, 32)]) == []
    (finding,) = findings([load(64, 32), store(64, 33)])
    assert (finding.kind, finding.location.line, finding.related) == ("uninitialised", 2, None)
    assert finding.message == (
        "work reads UB byte 96, which nothing wrote, and that data reaches byte 32 of x in GM; "
        "write it first, or leave it out"
    )


def test_undefined_bytes_are_silent_until_they_reach_gm():
    script = [load(0, 32), move(V, (UB, 256), (UB, 0), 64), move(V, (UB, 512), (UB, 256), 64)]
    assert verdicts([*script, store(512, 32)]) == []
    (finding,) = findings([*script, store(512, 64)])
    assert (finding.location.line, finding.related.line) == (2, 4)
    assert "UB bytes 32-63" in finding.message


def test_one_undefined_byte_spoils_its_element_alone():
    script = [load(0, 31), compute(floats(0, 8), floats(1, 8))]
    assert verdicts([*script, store(1024, 28)]) == []
    assert verdicts([*script, store(1024, 29)]) == [("undefined-output", 2, 3)]


def test_a_reduction_is_spoilt_by_any_cell_that_is_switched_on():
    for live, expected in ((6, []), (7, [("undefined-output", 2, 3)])):
        total = compute(floats(0, 1), floats(1, 8, mask=np.arange(8) < live))
        assert verdicts([load(0, 24), total, store(1024, 4)]) == expected


def test_a_step_may_say_how_its_cells_depend():
    script = [load(0, 4), compute(floats(0, 2), floats(1, 2), spread=lambda tags: tags[::-1])]
    assert verdicts([*script, store(1028, 4)]) == []
    assert verdicts([*script, store(1024, 4)]) == [("undefined-output", 2, 3)]


def test_padding_undoes_earlier_writes_and_is_named():
    padding = Work(V, (Fill(Footprint.bursts(0, 18, 14), None),), ((UB, 0),))
    (finding,) = findings([load(0, 32), store(0, 32), padding, store(0, 18), store(0, 32)])
    assert finding.location.line == 5
    assert "UB bytes 18-31, which work (line 3) left undefined" in finding.message
    assert verdicts([padding, load(0, 32), store(0, 32)]) == []


def test_a_scalar_read_is_reported_at_the_line_that_read_unwritten_memory():
    assert verdicts([read(S, UB, 0, 4)]) == [("undefined-scalar", 1, None)]
    assert verdicts([move(S, (UB, 64), (UB, 0), 4), read(S, UB, 64, 4)]) == [("undefined-scalar", 1, 2)]
    assert verdicts([read(S, GM, 0, 4)]) == []


def test_poked_bytes_count_as_written():
    assert verdicts([write(S, UB, 0, 32)._replace(kind=OpKind.POKE), store(0, 32)]) == []


def test_each_block_starts_with_fresh_buffers():
    assert verdicts([load(0, 32), store(0, 32)._replace(core=1)], blocks=2) == [("undefined-output", 2, None)]


def test_faults_that_have_their_own_finding_do_not_cascade():
    assert verdicts([move(V, (UB, 0), (GM, GM_BYTES), 32), store(0, 32)]) == []
    assert verdicts([store(1 << 20, 32)]) == []
    assert verdicts([load(0, 32), move(V, (GM, GM_BYTES - 32), (UB, 0), 64)]) == []
    refused = Work(V, (), ((UB, 0),), traits=(("problems", (Violation(NO_PATH, "refused"),)),))
    huge = Move(Footprint.bursts(0, 0, 1 << 30), Footprint.bursts(1, 0, 1 << 30))
    for faulty in (refused, Work(V, (huge,), ((UB, 0), (GM, 0)))):
        assert verdicts([faulty, store(0, 32)]) == []
