import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import npusim
import npusim.asc as asc
from npusim import DataType
from tests.isa.copies.bench import Tensor, execute, ramp, zeros
from tests.isa.copies.reference import up


def lay_out(position, matrix, c0, column_major, filler=0, depth=None):
    """Fractals of 16 rows by `c0` columns, placed an element at a time. Also gives each element's index."""
    rows, columns = up(matrix.shape[0], 16) // 16, up(depth or matrix.shape[1], c0) // c0
    flat, index = np.full(rows * columns * 16 * c0, filler).astype(matrix.dtype), np.zeros(matrix.shape, int)
    for i, j in np.ndindex(matrix.shape):
        fractal = j // c0 * rows + i // 16 if column_major else i // 16 * columns + j // c0
        index[i, j] = (fractal * 16 + i % 16) * c0 + j % c0
    flat[index] = matrix
    return Tensor(position, flat), index


def multiply(a, b, result, arch=2201, old=None, bias=None, before=None, depth=None, **fields):
    """Padding holds values that would show in the product."""
    (m, k), n = a.shape, b.shape[1]
    c0 = 256 // DataType.of(a.dtype).bits
    filler = np.nan if a.dtype.kind == "f" and a.itemsize > 1 else 1
    fm = lay_out("A2", a, c0, arch in (3510, 5102), filler, depth)[0]
    if m == 1 and not fields.get("disable_gemv"):
        fm = Tensor("A2", np.append(a, np.ones(k % 2, a.dtype)) if c0 == 64 else a[0])
    dst, index = lay_out("CO1", np.full((m, n), 9, result) if old is None else old, 16, True)
    tensors = [
        dst,
        fm,
        lay_out("B2", b.T, c0, True, filler)[0],
        *([] if bias is None else [Tensor("C2", bias)]),
    ]

    def instruction(*operands):
        if before:
            before()
        asc.mmad(*operands[: 3 if fields.get("cmatrix_source") else 4], asc.MmadParams(m, n, k, **fields))

    outcome = execute(instruction, *tensors, arch=arch)
    return outcome, outcome.dst[index]


def small(shape, dtype, seed):
    """Whole numbers that every type holds, so that any order of summation is exact."""
    low, high = (0, 3) if dtype.startswith("u") else (-1, 2) if dtype == "float4_e1m2" else (-3, 4)
    if dtype.startswith(("hi", "float4")):
        pytest.importorskip("en_dtypes")
    return (
        np.random.default_rng(seed).integers(low, high, shape).astype("f4").astype(DataType.of(dtype).numpy)
    )


def exact(a, b):
    return a.astype("f4").astype("f8") @ b.astype("f4").astype("f8")


TYPES = [
    *[(arch, "float16", "float16", "float32") for arch in (1001, 2002, 2201, 3002, 3102, 3510, 5102)],
    (2201, "int8", "int8", "int32"),
    (3510, "int8", "int8", "int32"),
    (2201, "float32", "float32", "float32"),
    (3510, "float32", "float32", "float32"),
    (3002, "bfloat16", "bfloat16", "float32"),
    (2201, "int4", "int4", "int32"),
    (3510, "float8_e4m3fn", "float8_e5m2", "float32"),
    (3510, "hifloat8", "hifloat8", "float32"),
    (2002, "float16", "float16", "float16"),
    (2002, "uint8", "int8", "int32"),
    (1001, "uint8", "uint8", "uint32"),
]


@pytest.mark.parametrize(("arch", "left", "right", "result"), TYPES)
@pytest.mark.parametrize("m", [1, 19])
def test_every_type_equals_numpy(arch, left, right, result, m):
    a, b = small((m, 70), left, 1), small((70, 21), right, 2)
    outcome, c = multiply(a, b, result, arch)
    assert c.tolist() == exact(a, b).tolist()
    assert not outcome.rules


@given(
    st.sampled_from(TYPES[2:12]), st.integers(1, 34), st.integers(1, 34), st.integers(1, 40), st.booleans()
)
@example(TYPES[2], 32, 32, 32, True)
def test_any_shape_touches_just_its_fractals(types, m, n, k, accumulates):
    arch, left, right, result = types
    a, b, old = small((m, k), left, 1), small((k, n), right, 2), small((m, n), result, 3)
    outcome, c = multiply(a, b, result, arch, old, cmatrix_init_val=not accumulates)
    assert c.tolist() == (exact(a, b) + old * accumulates).tolist()
    assert not outcome.rules
    for operand, tensor in enumerate(outcome.tensors):
        assert outcome.touched(operand, writes=operand == 0) == set(range(tensor.nbytes))
    assert bool(outcome.touched(0, writes=False)) == accumulates


def test_a_long_int8_sum_is_exact():
    a, b = np.full((2, 2047), -127, "i1"), np.full((2047, 1), 127, "i1")
    assert multiply(a, b, "int32")[1].tolist() == [[-127 * 127 * 2047]] * 2


def test_float16_keeps_subnormals_and_infinities():
    a, b = np.array([[6e-8], [np.inf], [-65504]], "f2"), np.array([[2, -1]], "f2")
    assert multiply(a, b, "float32")[1].tolist() == (a.astype("f4") * b.astype("f4")).tolist()


@pytest.mark.parametrize("fields", [{}, {"cmatrix_source": True}])
@pytest.mark.parametrize(("dtype", "result"), [("float16", "float32"), ("int8", "int32")])
def test_bias_is_added_to_each_row(dtype, result, fields):
    a, b, bias = small((5, 8), dtype, 1), small((8, 20), dtype, 2), np.arange(20, dtype=result)
    outcome, c = multiply(a, b, result, bias=bias, cmatrix_init_val=False, **fields)
    assert c.tolist() == (exact(a, b) + bias).tolist()
    assert not outcome.rules


def test_bias_needs_the_initial_value_switched_off():
    a = small((2, 2), "float16", 1)
    outcome, c = multiply(a, a, "float32", bias=np.ones(2, "f4"))
    assert c.tolist() == exact(a, a).tolist()
    assert outcome.rules == {"bias-ignored"}


def test_is_bias_accumulates():
    a = small((2, 2), "float16", 1)
    assert multiply(a, a, "float32", is_bias=True)[1].tolist() == (exact(a, a) + 9).tolist()


def test_the_cpp_options():
    a, b = small((20, 8), "float32", 1), small((8, 3), "float32", 2)
    assert multiply(a, b, "float32", depth=16, k_direction_align=True)[1].tolist() == exact(a, b).tolist()
    a, b = small((1, 40), "float16", 1), small((40, 3), "float16", 2)
    assert multiply(a, b, "float32", 3510, disable_gemv=True)[1].tolist() == exact(a, b).tolist()
    assert multiply(a, b, "float32", 2201, disable_gemv=True)[0].rules == {"mmad-option-ignored"}


@pytest.mark.parametrize(("ties_to_zero", "steps"), [(False, [0, 2, 1]), (True, [0, 1, 1])])
def test_hf32_rounds_the_inputs(ties_to_zero, steps):
    def switch_on():
        asc.set_hf32_trans_mode(ties_to_zero)
        asc.set_hf32_mode(True)

    a, one = (1 + np.array([[0.5], [1.5], [0.75]]) / 1024).astype("f4"), np.ones((1, 1), "f4")
    outcome, c = multiply(a, one, "float32", before=switch_on)
    assert c.ravel().tolist() == [1 + step / 1024 for step in steps]
    assert outcome.plan.work.hf32
    assert multiply(a, one, "float32")[1].tolist() == a.tolist()


def attempt(
    *sizes, dtype="float16", result="float32", at=("CO1", "A2", "B2"), room=256, offset=0, arch=2201, **fields
):
    def instruction(*operands):
        asc.mmad(*operands, params=asc.MmadParams(*sizes, **fields))

    tensors = zeros(at[0], 256, result, offset), zeros(at[1], room, dtype), zeros(at[2], room, dtype)
    return execute(instruction, *tensors, arch=arch)


FROM_TABLE = {"cmatrix_source": True, "cmatrix_init_val": False}


@pytest.mark.parametrize(
    ("rule", "inside", "outside"),
    [
        ("no-op", {"k": 1}, {"k": 0}),
        ("field-range", {"k": 4095}, {"k": 4096}),
        ("out-of-bounds", {"k": 16}, {"k": 17}),
        ("out-of-bounds", {"n": 16}, {"n": 17}),
        ("misaligned", {"offset": 256}, {"offset": 128}),
        ("no-path", {}, {"at": ("CO1", "B2", "A2")}),
        ("field-range", {"unit_flag": 2}, {"unit_flag": 1}),
        ("field-range", {"unit_flag": 2, "arch": 3510}, {"unit_flag": 2, "arch": 2002}),
        ("unsupported-dtype", {"dtype": "bfloat16"}, {"dtype": "bfloat16", "arch": 2002}),
        ("unsupported-dtype", {"result": "float16", "arch": 1001}, {"result": "float16"}),
        ("field-range", {"dtype": "int4", "result": "int32"}, {"dtype": "int4", "result": "int32", "k": 15}),
        ("no-path", FROM_TABLE, FROM_TABLE | {"arch": 2002}),
    ],
)  # fmt: skip
def test_limits(rule, inside, outside):
    sizes = {"m": 16, "n": 16, "k": 16}
    assert rule not in attempt(**sizes | inside).rules
    assert rule in attempt(**sizes | outside).rules


@pytest.mark.parametrize(("offset", "rules"), [(32, set()), (16, {"advised-alignment"}), (8, {"misaligned"})])
def test_bias_alignment(offset, rules):
    def instruction(*operands):
        asc.mmad(*operands, asc.MmadParams(16, 16, 16, cmatrix_init_val=False))

    tensors = (
        zeros("CO1", 256, "float32"),
        zeros("A2", 256),
        zeros("B2", 256),
        zeros("C2", 16, "float32", offset),
    )
    assert execute(instruction, *tensors).rules == rules


@pytest.mark.parametrize(("n", "races"), [(144, True), (160, False)])
def test_short_products_into_one_c_need_a_barrier(n, races):
    def instruction(*operands):
        asc.mmad(*operands, asc.MmadParams(16, n, 16))
        asc.mmad(*operands, asc.MmadParams(16, n, 16, cmatrix_init_val=False))

    outcome = execute(instruction, zeros("CO1", 16 * n, "float32"), ramp("A2", 256), ramp("B2", 16 * n))
    assert {finding.kind for finding in outcome.run.findings} == ({"race"} if races else set())


@pytest.mark.parametrize(("rows", "columns", "clean"), [(3, 5, True), (4, 5, False), (3, 6, False)])
def test_an_undefined_input_spoils_only_its_own_results(rows, columns, clean):
    def instruction(out, c):
        a, b = (asc.LocalTensor(asc.half, at, 0, 256) for at in (asc.TPosition.A2, asc.TPosition.B2))
        npusim.poke(a, np.ones(3 * 16))
        npusim.poke(b, np.ones(5 * 16))
        asc.mmad(c, a, b, asc.MmadParams(16, 16, 16, unit_flag=0))
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.fixpipe(out, c, asc.FixpipeParamsV220(columns, rows, 16, 16))

    outcome = execute(instruction, zeros("GM", 256, "float32"), zeros("CO1", 256, "float32"))
    assert {finding.kind for finding in outcome.run.findings} == (set() if clean else {"uninitialised"})


def test_unit_flags_order_a_k_loop_and_its_fixpipe():
    def run(flags):
        def instruction(out, c, a, b):
            for step, flag in enumerate(flags[:2]):
                asc.mmad(c, a, b, asc.MmadParams(16, 16, 16, unit_flag=flag, cmatrix_init_val=step == 0))
                asc.pipe_barrier(asc.PipeID.PIPE_M)
            params = asc.FixpipeParamsV220(16, 16, 16, 16, asc.QuantModes.F322F16, unit_flag=flags[2])
            asc.fixpipe(out, c, params)

        ones = np.ones(256, "f2")
        return execute(
            instruction,
            zeros("GM", 256),
            zeros("CO1", 256, "float32"),
            Tensor("A2", ones),
            Tensor("B2", ones),
        )

    assert run((2, 3, 3)).dst.tolist() == [32] * 256
    assert not run((2, 3, 3)).rules
    assert {finding.kind for finding in run((0, 0, 0)).run.findings} == {"race"}
    assert "deadlock" in {finding.kind for finding in run((2, 2, 3)).run.findings}


@pytest.mark.parametrize(
    ("fields", "says"),
    [
        ({}, "drops every argument"),
        ({"unit_flag": 2, "cmatrix_source": False, "cmatrix_init_val": True}, "one bit of unit_flag"),
        ({"unit_flag": 0, "cmatrix_source": False, "cmatrix_init_val": True}, None),
    ],
)
def test_defects_of_pyasc_are_reported_on_request(fields, says):
    def instruction(*operands):
        asc.mmad(*operands, asc.MmadParams(16, 16, 16, **fields))

    outcome = execute(
        instruction, zeros("CO1", 256, "float32"), ramp("A2", 256), ramp("B2", 256), portability=True
    )
    assert says in outcome.text if says else not outcome.text


def test_a_result_that_is_drained_in_part_blocks_the_next_product():
    def run(columns):
        def instruction(out, c, a, b):
            for _ in range(2):
                asc.mmad(c, a, b, asc.MmadParams(16, 32, 16, unit_flag=3))
                asc.fixpipe(out, c, asc.FixpipeParamsV220(columns, 16, 16, 32, unit_flag=3))

        tensors = zeros("GM", 512, "float32"), zeros("CO1", 512, "float32"), ramp("A2", 256), ramp("B2", 512)
        return {finding.kind for finding in execute(instruction, *tensors).run.findings}

    assert "deadlock" in run(16)
    assert "deadlock" not in run(32)


def test_an_integer_sum_saturates():
    a, old = np.full((2, 1), 100, "i1"), np.array([[2**31 - 5], [7]], "i4")
    assert multiply(a, a[:1], "int32", old=old, cmatrix_init_val=False)[1].tolist() == [[2**31 - 1], [10007]]
