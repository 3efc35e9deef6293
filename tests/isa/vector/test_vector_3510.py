"""The 950's further vector calls, forms and types, against Python's own arithmetic."""

import math
import operator
from fractions import Fraction

import numpy as np
import pytest

from npusim import DataType, asc
from npusim.isa.narrow_floats import to_narrow
from npusim.isa.vector.rounding import convert
from tests.isa.vector import bench
from tests.isa.vector.bench import noise, zeros

R, N = asc.RoundMode, 70


def output(body, *arrays):
    return bench.output(body, *arrays, chip="950PR_9589").tolist()


def rules(body, *arrays):
    return bench.rules(body, *arrays, chip="950PR_9589")


def whole(dtype, seed=0, high=11):
    """No zeros, and small enough that every type holds sums and products."""
    rng = np.random.default_rng(seed)
    signs = 1 if dtype.startswith("u") else rng.choice([-1, 1], N)
    return (rng.integers(1, high, N) * signs).astype(DataType.of(dtype).numpy)


def divided(a, b):
    return math.trunc(Fraction(a, b)) if isinstance(a, int) else float(np.float32(a / b))


@pytest.mark.parametrize(
    ("name", "dtype", "reference"),
    [
        ("add", "uint8", operator.add),
        ("mul", "bfloat16", operator.mul),
        ("max", "int64", max),
        ("div", "int32", divided),
        ("div", "int64", divided),
        ("bitwise_and", "uint64", operator.and_),
        ("prelu", "float16", lambda a, b: a if a >= 0 else a * b),
        ("abs_sub", "float32", lambda a, b: abs(a - b)),
        ("exp_sub", "float32", lambda a, b: float(np.float32(math.exp(a - b)))),
        ("shift_left", "uint32", operator.lshift),
        ("shift_right", "uint16", operator.rshift),
    ],
)
def test_two_tensors(name, dtype, reference):
    a, b = whole(dtype, high=1 << 62 if dtype == "int64" else 11), whole(dtype, 1)
    second = b.astype(dtype[1:]) if "shift" in name else b
    result = output(lambda *tensors: getattr(asc, name)(*tensors, N), np.zeros_like(a), a, second)
    assert result == list(map(reference, a.tolist(), b.tolist()))


def test_one_tensor():
    x, halves = whole("int64"), (np.arange(N, dtype="f2") - 30) / 2
    assert output(lambda z, a: asc.neg(z, a, N), 0 * x, x) == [-value for value in x.tolist()]
    assert output(lambda z, a: asc.copy(z, a, 3), 0 * x, x) == x.tolist()[:3] + [0] * (N - 3)
    assert output(lambda z, a: asc.duplicate(z, a[5], N), 0 * x, x) == [x[5]] * N
    assert output(lambda z, a: asc.reduce_sum(z, a, z, N), x[:1], x) == [sum(x.tolist())]
    for mode, reference in ((R.CAST_FLOOR, math.floor), (R.CAST_RINT, round), (R.CAST_TRUNC, math.trunc)):
        result = output(lambda z, a, mode=mode: asc.truncate(z, a, N, mode), 0 * halves, halves)
        assert result == list(map(reference, halves.tolist()))


@pytest.mark.parametrize("held", [False, True])
@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize(
    ("name", "dtype", "reference"),
    [("subs", "int32", operator.sub), ("divs", "float32", divided), ("ors", "int16", operator.or_)],
)
def test_a_scalar_on_either_side_and_in_a_tensor(name, dtype, reference, first, held):
    x, scalars = whole(dtype), whole(dtype, 1)
    value = scalars[3].item()

    def body(z, a, s):
        sources = (a, s[3] if held else value)[:: -1 if first else 1]
        getattr(asc, name)(z, *sources, N, config=asc.BinaryConfig(int(not first)))

    assert output(body, 0 * x, x, scalars) == [
        reference(value, a) if first else reference(a, value) for a in x.tolist()
    ]


def test_compare_and_select_with_the_scalar_first():
    x, scalars = whole("int16"), np.array([9, 2], "i2")

    def body(z, bits, a, s):
        asc.compare_scalar(bits, s[1], a, asc.CMPMODE.LT, N, config=asc.BinaryConfig(0))
        asc.select(z, bits, 100, a, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, N)

    assert output(body, 0 * x, zeros(16, "u1"), x, scalars) == [100 if a > 2 else a for a in x.tolist()]


def test_compare_heeds_its_mask():
    def body(bits, a):
        asc.compare(bits, a, a, asc.CMPMODE.EQ, [0xF0F, 0], 2, asc.BinaryRepeatParams())

    assert output(body, np.full(16, 9, "u1"), noise(128)) == [15, 15, 0, 0, 0, 0, 0, 0] * 2


def test_muls_cast_takes_ties_away_from_zero():
    x = np.array([1024.5, -1024.5], "f4")
    assert output(lambda z, a: asc.muls_cast(z, a, 2, 2), zeros(2, "f2"), x) == [2050, -2050]


@pytest.mark.parametrize("dtype", ["int8", "bfloat16", "int64"])
def test_interleave_and_back(dtype):
    a, b = whole(dtype), whole(dtype, 1)
    mixed = [value for pair in zip(a.tolist(), b.tolist(), strict=True) for value in pair]
    both = a.tolist() + b.tolist()

    def results(call, *sources):
        run, first, second, *_ = bench.run(lambda *t: call(*t, N), a, a, *sources, chip="950PR_9589")
        assert not run.findings
        return first.tolist(), second.tolist()

    assert results(asc.interleave, a, b) == (mixed[:N], mixed[N:])
    assert results(asc.de_interleave, a, b) == (both[::2], both[1::2])
    assert results(asc.de_interleave, b) == (
        both[N::2] + both[N // 2 : N],
        both[N + 1 :: 2] + both[N // 2 : N],
    )


@pytest.mark.parametrize("dtype", ["int32", "uint32"])
def test_mull_in_place(dtype):
    a, b = whole(dtype, high=1 << 31), whole(dtype, 1, 1 << 31)
    run, low, high = bench.run(lambda x, y: asc.mull(x, y, x, y, N), a, b, chip="950PR_9589")
    assert not run.findings
    joined = [
        (top << 32) + bottom % (1 << 32) for bottom, top in zip(low.tolist(), high.tolist(), strict=True)
    ]
    assert joined == list(map(operator.mul, a.tolist(), b.tolist()))


@pytest.mark.parametrize(
    ("source", "result", "mode", "values", "expected"),
    [
        (
            "float32",
            "float8_e4m3fn",
            R.CAST_RINT,
            [17, 19, 1e9, -np.inf, np.nan, 0],
            [16, 20, 448, -448, 0, 0],
        ),
        ("bfloat16", "float4_e2m1", R.CAST_RINT, [2.5, 3.5, -0.25, 99], [2, 4, 0, 6]),
        ("bfloat16", "float4_e2m1", R.CAST_FLOOR, [2.5, -2.5, 0.75, 3], [2, -3, 0.5, 3]),
        ("bfloat16", "float4_e1m2", R.CAST_CEIL, [0.3, -0.3], [0.5, -0.25]),
        ("float4_e2m1", "bfloat16", R.CAST_NONE, [6, -0.5], [6, -0.5]),
        ("float32", "hifloat8", R.CAST_ROUND, [1.0625, 18, -1e6, 2**-23], [1.125, 20, -32768, 2**-22]),
        ("int16", "uint8", R.CAST_NONE, [-5, 300, 7], [0, 255, 7]),
        ("int4", "int16", R.CAST_NONE, [-8, 7], [-8, 7]),
    ],
)
def test_casts(source, result, mode, values, expected):
    x = np.array(values, "f4").astype(DataType.of(source).numpy)
    z = np.zeros(len(x), DataType.of(result).numpy)

    def saturating_cast(to, origin):
        asc.set_ctrl_spr(0, 60, 60)
        asc.cast(to, origin, mode, len(x))

    assert output(saturating_cast, z, x) == expected


@pytest.mark.parametrize(
    ("dtype", "rounding"), [("float8_e4m3fn", "rint"), ("float8_e5m2", "rint"), ("hifloat8", "round")]
)
def test_narrow_floats_agree_with_their_libraries_on_every_float16(dtype, rounding):
    values = np.arange(1 << 16, dtype="u2").view("f2").astype("f4")
    with np.errstate(all="ignore"):
        ours = to_narrow(values, DataType.of(dtype), rounding, saturates=False).astype("f4")
        np.testing.assert_array_equal(ours, values.astype(DataType.of(dtype).numpy).astype("f4"))


def test_hybrid_rounding_takes_its_threshold_from_the_low_bits():
    # 17 is a quarter of the way from 16 to 20, so 0x1000 in 14 bits.
    bits = np.array([17, 17, 1.0625], "f4").view("u4") | np.array([0x1000, 0x1100, 0x3FFF], "u4")
    assert convert(bits.view("f4"), DataType.HF8, R.CAST_HYBRID).astype("f4").tolist() == [20, 16, 1.125]


def test_int64_to_double_in_each_direction():
    values = [
        sign * ((1 << top) + low)
        for top in (20, 53, 62)
        for low in (-1, 0, 1, 3, 512, 1536)
        for sign in (1, -1)
    ]
    results = {mode: convert(np.array(values), DataType.DOUBLE, mode).tolist() for mode in tuple(R)[1:6]}
    for place, value in enumerate(values):
        nearest = float(value)
        other = (
            nearest
            if nearest == value
            else math.nextafter(nearest, math.inf if value > nearest else -math.inf)
        )
        below, above = sorted((nearest, other))
        away = max(below, above, key=abs) if int(below) + int(above) == 2 * value else nearest
        assert [each[place] for each in results.values()] == [
            nearest,
            below,
            above,
            away,
            min(below, above, key=abs),
        ]


def test_rules():
    x, wide = noise(64), whole("uint32")
    assert bench.rules(lambda z, a: asc.neg(z, a, 8), x, x) == ["no-path"]
    assert bench.rules(lambda z, a: asc.adds(z, a, a[8], 8), x, x) == ["no-path"]
    assert bench.rules(lambda z, a: asc.adds(z, 1, a, 8), x, x) == ["no-path"]
    assert rules(lambda z, a: asc.adds(z, a, 1, 8), wide, wide) == ["unlisted-dtype"]
    assert rules(lambda z, a, s: asc.adds(z, a, s, 8), x, x, wide) == ["dtype-mismatch"]
    assert rules(lambda z, a: asc.cast(z, a, R.CAST_HYBRID, 8), zeros(8, "f2"), x) == ["unsupported-dtype"]
    assert rules(lambda z, a: asc.cast(z, a, R.CAST_RINT, 8), zeros(8, "i1"), x) == ["unlisted-dtype"]
    assert rules(lambda y, z, a: asc.interleave(y, z, a, a, 7), x, x, x) == ["field-range"]
    assert rules(lambda z, a: asc.de_interleave(a, z, a, 8), x, x) == ["operand-overlap"]
