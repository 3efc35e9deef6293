import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from npusim.errors import InputError
from npusim.tensors import LogicalTensorData, ProgramData, RawTensorData, compare


def off_by(error, count, size):
    golden = np.ones(size)
    output = golden.copy()
    output[:count] += error
    return output, golden


@pytest.mark.parametrize(("size", "allowed"), [(3, 0), (100, 5), (999, 15), (1000, 1), (200_000, 200)])
def test_the_allowance(size, allowed):
    assert compare(*off_by(0.01, allowed, size))
    assert not compare(*off_by(0.01, allowed + 1, size))


def test_the_two_thresholds():
    limits = {"rtol": 0, "atol": 0.25}
    assert compare(*off_by(0.25, 1, 100), **limits).mismatched == 0
    assert compare(*off_by(0.26, 1, 100), **limits).mismatched == 1
    assert compare(*off_by(32, 1, 100), **limits)
    assert not compare(*off_by(32.1, 1, 100), **limits)


def test_zeros_earn_no_allowance():
    output, golden = np.zeros(100), np.zeros(100)
    output[0] = 0.01
    result = compare(output, golden)
    assert (result.compared, result.allowed, result.ok) == (1, 0, False)


@given(st.lists(st.tuples(*[st.sampled_from([0, 1, 1.001, 1.01, -1, 2, 1e-3, 300])] * 2), min_size=1))
def test_counts_follow_the_formula(pairs):
    kept = [(abs(a - b), abs(a) + abs(b)) for a, b in pairs if a or b]
    result = compare(*np.array(pairs, float).T)
    assert result.compared == len(kept)
    assert result.mismatched == sum(d > 1e-3 + 1e-3 * s / 2 for d, s in kept)
    assert result.failed == sum(d > 128 * (1e-3 + 1e-3 * s / 2) for d, s in kept)
    assert result.max_abs_error == max((d for d, _ in kept), default=0)
    assert result.mean_rel_error == pytest.approx(sum(2 * d / s for d, s in kept) / max(1, len(kept)))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2])
def test_non_finite_values_must_match(dtype):
    values = [np.nan, np.inf, -np.inf, 0, 1]
    for i, output in enumerate(values):
        for j, golden in enumerate(values):
            assert compare(np.array([output, *[1] * 99], dtype), np.array([golden, *[1] * 99], dtype)).ok == (
                i == j
            )


def test_huge_doubles_do_not_overflow_into_a_pass():
    assert not compare(np.array([1.7e308]), np.array([1e308]))


@pytest.mark.parametrize(
    ("dtype", "output", "golden"),
    [
        ("int64", 2**62, 2**62 + 1),
        ("uint64", 2**64 - 1, 2**64 - 2),
        ("int8", -128, 127),
        ("int4", -8, 7),
        ("bool", 0, 1),
    ],
)
def test_integers_are_exact(dtype, output, golden):
    result = compare(
        *(RawTensorData.from_values(dtype, 100, [n, *[1] * 99]) for n in (output, golden)), atol=999
    )
    assert not result
    assert (result.first, result.max_abs_error) == ([((0,), output, golden, True)], abs(output - golden))


def test_the_report_gives_the_first_coordinates():
    golden = np.ones((300, 300), np.float32)
    output = golden.copy()
    output[0, 1], output[250, 7], output[299, 0] = 3, np.nan, 1.5
    assert str(compare(output, golden, first=2)).splitlines() == [
        "FAIL: 300x300 float32, 3 of 90,000 elements differ beyond rtol 0.001, atol 0.001 (90 allowed); "
        "3 over 128 times the tolerance or not finite (none allowed)",
        "  absolute error: largest 2, mean 2.778e-05",
        "  relative error: largest 1, mean 1.556e-05",
        "  at [0, 1]: output 3, golden 1",
        "  at [250, 7]: output nan, golden 1",
        "  and 1 more",
    ]


def test_only_the_valid_part_counts_and_a_golden_is_reread():
    golden = np.arange(12, dtype=np.int32)
    buffer = golden.reshape(3, 4).copy()
    buffer[:, 3] = -1
    output = LogicalTensorData(RawTensorData.from_numpy(buffer), valid=(3, 3))
    assert compare(output, golden.reshape(3, 4)[:, :3])
    assert compare(output, golden)
    assert "the golden's shape is 12" in str(compare(output, golden))
    assert not compare(buffer, golden)
    with pytest.raises(InputError, match=r"shape is \(3, 3\) but the golden's is \(5,\)"):
        compare(output, golden[:5])


def test_what_cannot_be_compared():
    with pytest.raises(InputError, match="output is float16 but the golden is float64"):
        compare(np.zeros(2, np.float16), np.zeros(2))
    for rtol in (-1, np.nan, np.inf):
        with pytest.raises(InputError, match="finite and not negative"):
            compare(np.zeros(2), np.zeros(2), rtol=rtol)


def test_program_data_sees_later_writes():
    output = np.zeros((2, 2), np.int32).T
    data = ProgramData([np.zeros(1)], [None, output], [None, np.ones((2, 2), np.int32)])
    assert not data.compare()
    output[:] = 1
    assert data.compare()
    assert (
        str(data.compare())
        == "output 0: skipped, no golden\noutput 1: PASS: 2x2 int32, 0 of 4 elements differ"
    )


def test_program_data_lists():
    tensor = RawTensorData.constant("int8", 2, 1)
    data = ProgramData(inputs=tensor, goldens=np.ones(2, np.int8))
    assert str(data.compare()).startswith("input 0: PASS")
    data.prepare(inputs=[None])
    view, missing = data.views(data.inputs)
    assert (view.raw, missing) == (tensor, None)
    with pytest.raises(InputError, match="inputs number 2 and the goldens 1"):
        data.compare()
    data.goldens.append(tensor)
    with pytest.raises(InputError, match="input 1 is None"):
        data.compare()
    data.reset()
    with pytest.raises(InputError, match="no golden"):
        data.compare()
