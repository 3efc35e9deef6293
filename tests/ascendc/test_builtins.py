"""The compiler's built-in functions, against the calls of the API that wrap them and against numpy."""

import numpy as np
import pytest

import npusim
from npusim.errors import Unsupported
from tests.ascendc.kit import kernel, line_of, rules


def both_ways(name, *arrays):
    """The last array holds the built-ins' result afterwards."""
    copies = [array.copy() for array in arrays]
    twin = npusim.simulate(kernel("builtins.asc", name), *copies, False)
    run = npusim.simulate(kernel("builtins.asc", name), *arrays, True)
    assert arrays[-1].tobytes() == copies[-1].tobytes()
    assert rules(run) == rules(twin) == [], [*map(str, run.findings)]
    assert run.time_us == twin.time_us


def test_vector_builtins_equal_their_calls():
    x, y = both = np.random.default_rng(0).standard_normal((2, 256), np.float32)
    out = np.zeros((23, 512), np.float32)
    out[22] = 1
    both_ways("lanes", both, out)
    assert all(row.any() for row in out)
    assert np.array_equal(out[0, :64], [*(x[:16] - y[np.r_[:8, 16:24]]), *[0] * 48])
    assert np.array_equal(out[3].view(np.int32)[:8], np.floor(x[:8]))
    assert np.array_equal(out[6, :4], x.reshape(4, 64).max(1))
    assert np.array_equal(out[12, :64], np.minimum(x, y)[:64])
    assert np.array_equal(out[22, :8], 1 + np.array([*x[:3], 0, *x[16:19], 0], np.float32))


def test_cube_builtins_equal_their_calls():
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-4, 5, shape).astype(np.float16) for shape in ((32, 48), (48, 16)))
    bias, c = np.arange(16, dtype=np.float32), np.zeros((32, 16), np.float16)
    both_ways("product", a, b, bias, c)
    assert np.array_equal(c, np.maximum(a @ b + bias, 0))


def test_a_quantised_product_of_nibbles_equals_its_calls():
    a, b = nibbles = np.random.default_rng(0).integers(-4, 4, (2, 16, 64))
    packed = (nibbles[..., ::2] & 15 | (nibbles[..., 1::2] & 15) << 4).astype(np.uint8)
    scales, c = 2 ** np.arange(-8, 8, dtype=np.float32) / 64, np.zeros((16, 16), np.float16)
    both_ways("quantised", *packed, scales.view(np.uint32).astype(np.uint64), c)
    assert np.array_equal(c, (a @ b.T * scales).astype(np.float16))


def test_builtins_need_no_tensor_and_get_findings():
    x = np.zeros(128, np.float32)
    (finding,) = npusim.simulate(kernel("builtins.asc", "bare"), x, 100, False).findings
    assert (finding.rule, finding.location.line) == (
        "read-after-write",
        line_of("builtins.asc", "@unordered"),
    )
    assert x.tolist() == [1] * 100 + [0] * 28
    with pytest.raises(Unsupported, match="vcadd into the accumulator"):
        npusim.simulate(kernel("builtins.asc", "bare"), x, 100, True)


def test_the_registers_of_reductions_hold_bits():
    x, words = np.random.default_rng(1).permutation(128).astype(np.float32), np.zeros(4, np.int32)
    assert npusim.simulate(kernel("builtins.asc", "results"), x, words.view(np.int64)).ok
    assert words.view(np.float32)[[0, 2]].tolist() == [x.sum(), 127]
    assert words[3] == x.argmax()
