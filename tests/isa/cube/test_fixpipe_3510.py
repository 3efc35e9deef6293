"""The 950's Fixpipe against its formulas, taken an element at a time."""

from itertools import product

import numpy as np
import pytest
from msgspec.structs import astuple

import npusim
import npusim.asc as asc
from npusim import DataType
from tests.isa.copies.bench import Tensor, execute, ramp, zeros
from tests.isa.cube.test_fixpipe import parameter

Q, P = asc.QuantModes, asc.FixpipeParamsArch3510
NZ, ND, DN = asc.CO2Layout
SOURCE = (np.arange(8192) - 999).astype("f4")


def places(p, layout):
    """(vector core, dst index, src index, column) of each element."""
    count, from_next, to_next, row, *_ = (
        (*(getattr(p.params, name) for name in p.params.__struct_fields__), 1) if p.params else (1, 0, 0, 1)
    )
    for t, i, j in product(range(count), range(p.m_size), range(p.n_size)):
        origin = 16 * (t * from_next + j // 16 * p.src_stride + i * row) + j % 16
        core, y = divmod(i, p.m_size // 2) if p.dual_dst_ctl == 1 else (p.sub_block_id, i)
        core, x = divmod(j, p.n_size // 2) if p.dual_dst_ctl == 2 else (core, j)
        to = {
            NZ: x // 16 * p.dst_stride + 16 * y + x % 16,
            ND: y * p.dst_stride + x,
            DN: x * p.dst_stride + y,
        }
        yield core, t * to_next + to[layout], origin, j


def drain(p, layout, to="GM", dtype="float32", source=SOURCE, words=None, arch=3510, is_to_ub=None):
    table = [] if words is None else [Tensor("A1", np.array(words, "u8"))]

    def instruction(*operands):
        asc.fixpipe(*operands, p, asc.FixpipeConfig(layout, is_to_ub))

    return execute(instruction, zeros(to, 8192, dtype), Tensor("CO1", source), *table, arch=arch)


CASES = [
    (NZ, P(48, 21, 32, 400)),
    (ND, P(24, 21, 32, 40)),
    (ND, P(40, 5, 16, 48, params=asc.Nz2NdParams(3, 50, 1000))),
    (DN, P(21, 24, 32, 40, params=asc.Nz2DnParams(1, 0, 0, 1))),
    (DN, P(37, 8, 24, 16, params=asc.Nz2DnParams(2, 100, 800, 2))),
]


@pytest.mark.parametrize("to", ["GM", "A1", "VECIN"])
@pytest.mark.parametrize(("layout", "p"), CASES)
def test_each_layout_follows_its_formula(layout, p, to):
    outcome, expected = drain(p, layout, to), np.zeros(8192)
    for _, index, origin, _ in places(p, layout):
        expected[index] = SOURCE[origin]
    assert not outcome.text
    assert outcome.dst.tolist() == expected.tolist()


@pytest.mark.parametrize(("layout", "p"), [case for case in CASES if case[0] is not DN])
def test_the_older_struct_has_the_same_units(layout, p):
    matrices = astuple(p.params or asc.Nz2NdParams())
    older = drain(asc.FixpipeParamsV220(*astuple(p)[:6], *matrices), layout)
    assert not older.text
    for _, index, origin, _ in places(p, layout):
        assert older.dst[index] == SOURCE[origin]


def test_scales_may_wait_in_the_fixpipe_buffer(capsys):
    scales = 2.0 ** -np.arange(16, dtype="f4")
    words = scales.view("u4").astype("u8")

    def instruction(dst, src, table):
        asc.set_fix_pipe_config(table)
        asc.fixpipe(dst, src, P(16, 16, 16, 16, Q.VQF322F32_PRE))
        asc.dump_tensor(table, 0, 1)

    table = Tensor("C2PIPE2GM", words | np.uint64(1 << 63))
    outcome = execute(instruction, zeros("GM", 256, "float32"), Tensor("CO1", SOURCE), table, arch=3510)
    assert not outcome.text
    assert (outcome.dst.reshape(16, 16) == SOURCE[:256].reshape(16, 16) * scales).all()
    assert f"position=FIXBUF, dump_size=1\n[{words[0]}]" in capsys.readouterr().out


def test_dn_output_adds_atomically():
    layout, p = CASES[3]
    dst = ramp("GM", 900, "float32")

    def instruction(to, origin):
        asc.set_atomic_add(asc.float32)
        asc.fixpipe(to, origin, p, asc.FixpipeConfig(layout))
        asc.set_atomic_none()

    expected = dst.values.copy()
    for _, index, origin, _ in places(p, layout):
        expected[index] += SOURCE[origin]
    assert execute(instruction, dst, Tensor("CO1", SOURCE), arch=3510).dst.tolist() == expected.tolist()


@pytest.mark.parametrize("prefix", ["", "V"])
@pytest.mark.parametrize(
    ("mode", "source", "result"),
    [
        ("QF322FP8_PRE", "f4", "float8_e4m3fn"),
        ("QF322HIF8_PRE", "f4", "hifloat8"),
        ("QS322BF16_PRE", "i4", "bfloat16"),
        ("QF322F16_PRE", "f4", "float16"),
        ("QF322BF16_PRE", "f4", "bfloat16"),
        ("QF322F32_PRE", "f4", "float32"),
    ],
)
def test_the_950s_own_conversions(prefix, mode, source, result):
    scales = [0.75 + j / 32 * bool(prefix) for j in range(21)]
    p = P(21, 24, 32, 40, Q[prefix + mode], parameter(0.75), params=asc.Nz2DnParams(src_nz_c0_stride=1))
    words = [parameter(scale) for scale in scales] if prefix else None
    outcome, expected = drain(p, DN, "GM", result, SOURCE.astype(source), words), np.zeros(8192, "f4")
    for _, index, origin, j in places(p, DN):
        expected[index] = SOURCE[origin] * scales[j]
    if result == "float8_e4m3fn":
        expected = expected.clip(-448, 448)
    assert not outcome.text
    assert outcome.dst.tobytes() == expected.astype(DataType.of(result).numpy).tobytes()
    assert "unsupported-dtype" in drain(p, DN, "GM", result, SOURCE.astype(source), words, arch=2201).rules


@asc.jit
def to_both(out: asc.GlobalAddress, write: asc.ConstExpr, ordered: asc.ConstExpr, filled: asc.ConstExpr):
    ub, gm = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 64, 2048), asc.GlobalTensor()
    gm.set_global_buffer(out)
    if asc.ascend_is_aic():
        asc.cross_core_wait_flag(1, 2, asc.PipeID.PIPE_S)
        pipe = write(ub)
        asc.cross_core_set_flag(0, 2, pipe)
    else:
        if filled:
            asc.duplicate(ub, 0, 2048)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.cross_core_set_flag(1, 2, asc.PipeID.PIPE_V)
        if asc.get_sub_block_idx() in ordered:
            asc.cross_core_wait_flag(0, 2, asc.PipeID.PIPE_S)
        asc.data_copy(gm[asc.get_sub_block_idx() * 2048], ub, 2048)


def both_ubs(write, ordered=(0, 1), filled=True):
    out = np.ones((2, 2048), "f4")
    kind = asc.KernelType.MIX_AIC_1_2
    return npusim.simulate(to_both, out, write, ordered, filled, chip="950PR_9589", kernel_type=kind), out


def fixpipe_of(p, layout):
    def write(ub):
        c = asc.LocalTensor(asc.float32, asc.TPosition.CO1, 0, 8192)
        npusim.poke(c, SOURCE)
        asc.fixpipe(ub, c, p, asc.FixpipeConfig(layout, True))
        return asc.PipeID.PIPE_FIX

    return write


@pytest.mark.parametrize(
    "choice", [{"sub_block_id": 0}, {"sub_block_id": 1}, {"dual_dst_ctl": 1}, {"dual_dst_ctl": 2}]
)
@pytest.mark.parametrize(
    ("layout", "stride", "matrices"), [(NZ, 400, None), (ND, 72, asc.Nz2NdParams(2, 70, 900))]
)
def test_either_ub_or_both(choice, layout, stride, matrices):
    p, expected = P(64, 10, 16, stride, params=matrices, **choice), np.zeros((2, 2048))
    run, out = both_ubs(fixpipe_of(p, layout))
    for core, index, origin, _ in places(p, layout):
        expected[core, index] = SOURCE[origin]
    assert not run.findings
    assert out.tolist() == expected.tolist()


@pytest.mark.parametrize("core", [0, 1])
def test_only_the_ub_that_is_written_has_races_and_data(core):
    write = fixpipe_of(P(64, 32, 32, 64, sub_block_id=core), ND)
    assert not both_ubs(write, ordered=(core,))[0].errors
    assert {finding.rule for finding in both_ubs(write, ordered=(1 - core,))[0].errors} == {"core-race"}
    run, _ = both_ubs(write, filled=False)
    [finding] = run.errors
    assert f"bytes {8192 * (1 - core):,}-" in finding.message
    assert run.origin("out", 8192 * core, 4).hops[1].instruction == "fixpipe"


@pytest.mark.parametrize("core", [0, 1])
def test_l1_to_either_ub(core):
    def write(ub):
        l1 = asc.LocalTensor(asc.float32, asc.TPosition.A1, 0, 64)
        npusim.poke(l1, SOURCE[:64])
        asc.data_copy_l1_to_ub(ub, l1, asc.DataCopyParams(2, 1, 2, 0), core)
        return asc.PipeID.PIPE_MTE1

    run, out = both_ubs(write)
    assert not run.findings
    assert out[core, :17].tolist() == [*SOURCE[:8], *SOURCE[24:32], 0]
    assert not out[1 - core].any()


@pytest.mark.parametrize(
    ("rule", "p", "layout", "options"),
    [
        ("field-range", P(20, 16, 16, 24), ND, {"to": "VECIN"}),
        (None, P(20, 16, 16, 24), ND, {}),
        ("field-range", P(16, 20, 32, 24, params=asc.Nz2DnParams(1, 0, 0, 1)), DN, {"to": "A1"}),
        ("field-range", P(16, 16, 16, 16), DN, {}),
        ("field-range", P(32, 15, 16, 32, dual_dst_ctl=1), ND, {"to": "VECIN"}),
        ("field-range", P(48, 16, 16, 48, dual_dst_ctl=2), ND, {"to": "VECIN"}),
        ("field-range", P(32, 16, 16, 32, dual_dst_ctl=3), ND, {"to": "VECIN"}),
        (None, P(48, 15, 16, 48, dual_dst_ctl=2), ND, {}),
        ("fixpipe-options", P(32, 16, 16, 32, relu_en=True, dual_dst_ctl=1), ND, {"to": "VECIN"}),
        ("fixpipe-options", P(32, 16, 16, 32), ND, {"to": "VECIN", "is_to_ub": False}),
        ("fixpipe-options", P(32, 16, 16, 32), ND, {"to": "A1", "is_to_ub": True}),
        ("overlapping-output", P(32, 16, 16, 32), NZ, {}),
        ("no-op", P(32, 16, 16, 32, params=asc.Nz2NdParams(0)), ND, {}),
        ("no-path", P(32, 16, 16, 32), ND, {"arch": 2201}),
    ],
)
def test_rules(rule, p, layout, options):
    assert drain(p, layout, **options).rules == ({rule} if rule else set())


def test_a_session_shows_both_halves():
    session, a = npusim.Session("950PR_9589"), np.arange(256, dtype="f2").reshape(16, 16)
    c, ub = session.alloc("L0C", (16, 16), "float32"), session.alloc("UB", (8, 16), "float32")
    identity = session.move(session.put(np.eye(16, dtype="f2")), "L0B")
    session.mmad(c, session.move(session.put(a), "L0A"), identity, asc.MmadParams(16, 16, 16))
    assert session.fixpipe(ub, c, P(16, 16, 16, 16, dual_dst_ctl=1)).ok
    assert np.vstack([ub.to_numpy(), ub.in_second_ub().to_numpy()]).tolist() == a.tolist()
