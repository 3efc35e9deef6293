"""A function that was written for the real pyasc computes what pyasc's C++ does. numpy's types stand for C's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npusim
import npusim.asc as asc

MIXED, OVERFLOW = "pyasc-mixed-types", "pyasc-int32-overflow"
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]


def for_pyasc(fn):
    """As if this file had `import asc`, which would last for the whole process."""
    function = asc.jit(fn)
    function.is_for_pyasc = True
    return function


def outcome(kernel, *args, **keywords):
    out = []
    run = npusim.estimate(kernel, out, *args, **keywords)
    return out, [finding.rule for finding in run.findings]


@for_pyasc
def arithmetic(out: asc.ConstExpr, a, b):
    out += [a + b, a - b, a * b, a & b, a ^ b, a < b]


@given(st.sampled_from(INTEGERS), st.sampled_from(INTEGERS), st.binary(min_size=16, max_size=16))
def test_the_left_operand_gives_the_type_and_a_changed_result_is_reported(left, right, data):
    a, b = np.frombuffer(data, left)[:1], np.frombuffer(data, right)[-1:]
    c, x, y = b.astype(left), a.item(), b.item()
    expected = [each.item() for each in (a + c, a - c, a * c, a & c, a ^ c, a < c)]
    values, rules = outcome(arithmetic, a[0], b[0])
    assert values == expected
    assert bool(rules) == (expected != [x + y, x - y, x * y, x & y, x ^ y, x < y])


@for_pyasc
def case(out: asc.ConstExpr, which: asc.ConstExpr, n, f):
    if which == "reciprocal":
        out.append(1.0 / n)
    if which == "scale":
        out.append(n * 1.5)
    if which == "integer first":
        out.append(n * f)
    if which == "float first":
        out.append(f * n)
    if which == "comparison":
        out.append(n >= 4.5)
    if which == "truth first":
        out.append((n > 0) * 7)
    if which == "or":
        out.append(n or 9)
    if which == "or as a test":
        out.append(1 if n or f else 2)
    if which == "shift":
        out.append(n << 29)
    if which == "sum":
        n += 2**31 - 2
        out.append(n)
    if which == "ceildiv":
        out.append((n + (2**31 - 8)).ceildiv(8))
    if which == "widened":
        out.append(n.cast(asc.int64) * 2**30 * 4)
    if which == "widened second":
        out.append(n * asc.number(2**30, asc.int64))
    if which == "remainder":
        out.append((3 - n) % 2)
    if which == "plain division":
        out += [(n + 3) / 2, -n / 3, n * (8 / 2)]
    if which == "float32":
        out += [f + 2.0**24, f / 0, f.cast(asc.half) / 3]
    if which == "helper":
        out += [reciprocal(n), reciprocal(4), mean_step(n)]


def reciprocal(value):
    return 1.0 / value


def mean_step(value, steps=3):
    return [value + 2 * (step / 2) for step in range(steps)]


@pytest.mark.parametrize(
    ("which", "values", "rules"),
    [
        ("reciprocal", [0], [MIXED]),
        ("scale", [4], [MIXED]),
        ("integer first", [8], [MIXED]),
        ("float first", [10.0], []),
        ("comparison", [True], [MIXED]),
        ("truth first", [1], [MIXED]),
        ("or", [1], [MIXED]),
        ("or as a test", [1], []),
        ("shift", [-(2**31)], [OVERFLOW]),
        ("sum", [2 - 2**31], [OVERFLOW]),
        ("ceildiv", [1 - 2**28], [OVERFLOW]),
        ("widened", [2**34], []),
        ("widened second", [0], [OVERFLOW]),
        ("remainder", [-1], ["pyasc-negative-division"]),
        ("plain division", [3, -1, 16], []),
        ("float32", [float(np.float32(2**24 + 2.5)), np.inf, float(np.float16(2.5) / np.float16(3))], []),
        ("helper", [0, 0.25, [4, 5, 6]], [MIXED]),
    ],
)
def test_each_difference_from_python(which, values, rules):
    assert outcome(case, which, 4, 2.5) == (values, rules)


def test_fields_elements_and_arguments_have_their_types():
    class Tiling(asc.Struct):
        count = asc.Field(asc.uint32, 0)
        rows = asc.Field(asc.int64, 2**20)

    @for_pyasc
    def kernel(out: asc.ConstExpr, tiling, x, wide):
        gm = asc.GlobalTensor()
        gm.set_global_buffer(x)
        out += [tiling.count - 1, tiling.rows * 2**20, gm.get_value(0) * 2, wide, tiling.rows.dtype]

    expected = [2**32 - 1, 2**40, -56, 5, asc.int64]
    assert outcome(kernel, Tiling(), np.array([100], np.int8), 2**32 + 5) == (expected, [OVERFLOW] * 2)


@pytest.mark.parametrize(
    ("bounds", "values", "rules"),
    [
        ((0, 6, 2), [0, 2, 4], []),
        ((6, 0, -2), [], ["pyasc-descending-range"]),
        ((0, np.uint32(2**32 - 1), 1), [], [OVERFLOW]),
        ((0, 6, -1), [0, -1, -2], ["pyasc-descending-range", "runaway"]),
    ],
)
def test_a_loop_counts_an_int32_upward(bounds, values, rules):
    @for_pyasc
    def kernel(out: asc.ConstExpr, start, stop, step):
        for i in range(start, stop, step):
            out.append(i)

    assert outcome(kernel, *bounds, options=npusim.Options(instruction_limit=3)) == (values, rules)


def test_both_sides_of_and_run_and_an_address_takes_an_int32():
    @for_pyasc
    def kernel(out: asc.ConstExpr, x, i):
        gm = asc.GlobalTensor()
        gm.set_global_buffer(x + (i.cast(asc.int64) << 32))
        out.append(gm.get_value(0))
        if i < 2 and gm.get_value(i) > 0:
            pass
        if i != 2 and 8 / (i - 2) > 0:
            pass

    assert outcome(kernel, np.array([7, 8], np.int32), 2) == ([7], [OVERFLOW, "gm-out-of-bounds"])


def test_a_device_function_keeps_the_constants_of_its_first_call():
    @for_pyasc
    def scaled(value, factor: asc.ConstExpr):
        return value * factor

    @for_pyasc
    def kernel(out: asc.ConstExpr, n):
        out += [scaled(n, 2), scaled(n + 1, factor=3)]

    assert outcome(kernel, 5) == ([10, 12], ["pyasc-compiled-once"])


def test_the_import_of_each_file_decides(cli, tmp_path):
    kernel = "@asc.jit\ndef {}(n):\n    print('got', 1.0 / n)\n"
    (tmp_path / "own_kernels.py").write_text("import npusim.asc as asc\n" + kernel.format("own"))
    script = "import asc, own_kernels\n" + kernel.format("real") + "real[1](4)\nown_kernels.own[1](4)"
    (tmp_path / "script.py").write_text(script)
    status, out, _ = cli("run", tmp_path / "script.py", "-q")
    assert [line for line in out.splitlines() if line.startswith("got")] == ["got 0", "got 0.25"]
    assert (status, out.count(f"warning[{MIXED}]")) == (0, 1)
