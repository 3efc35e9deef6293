"""The control register's bits, by the manual's table for SetCtrlSpr."""

import ml_dtypes
import numpy as np
import pytest

import npusim.asc as asc
from npusim.errors import Unsupported
from tests.isa.copies.bench import Tensor, execute, zeros

NAN, INF = float("nan"), float("inf")


def under(bits, call, *tensors, arch=3510):
    def instruction(*operands):
        for bit, value in bits.items():
            asc.set_ctrl_spr(value, *(bit if isinstance(bit, tuple) else (bit, bit)))
        call(*operands)

    return execute(instruction, *tensors, arch=arch)


@pytest.mark.parametrize(
    ("bits", "dtype", "expected"),
    [
        ({48: 1}, "float16", [INF, NAN]),
        ({48: 0}, "float16", [65504, 0]),
        ({48: 1, 60: 0}, "float16", [65504, NAN]),
        ({48: 1}, "float8_e5m2", [INF, NAN]),
        ({48: 1}, "float8_e4m3fn", [NAN, NAN]),
        ({48: 0}, "float8_e4m3fn", [448, 0]),
        ({48: 0, 50: 1}, "float8_e4m3fn", [448, NAN]),
        ({60: 0}, "float8_e5m2", [ml_dtypes.finfo("float8_e5m2").max, 0]),
        ({59: 0}, "int16", [32767, 0]),
        ({59: 1}, "int16", [70000 - 65536, 0]),
        ({59: 1, 60: 0}, "int16", [32767, 0]),
    ],
)
def test_a_conversion_that_overflows(bits, dtype, expected):
    def cast(dst, src):
        asc.cast(dst, src, asc.RoundMode.CAST_RINT, 2)

    outcome = under(bits, cast, zeros("VECOUT", 32, dtype), Tensor("VECIN", np.array([70000, NAN] * 4, "f4")))
    assert not outcome.text
    np.testing.assert_array_equal(outcome.dst[:2].astype("f8"), np.array(expected, "f8"))


@pytest.mark.parametrize(("bit", "expected"), [(0, 60000 - 65536), (1, 32767)])
def test_integer_sums(bit, expected):
    outcome = under({53: bit}, lambda x: asc.add(x, x, x, 16), Tensor("VECIN", np.full(16, 30000, "i2")))
    assert outcome.dst[0] == expected


def test_atomic_mode_by_its_bits():
    def store(dst, src):
        asc.data_copy(dst, src, 8)
        assert asc.get_ctrl_spr(6, 10) == 0b01_100
        asc.reset_ctrl_spr(6, 8)
        asc.data_copy(dst[8:], src, 8)

    tensors = Tensor("GM", np.full(16, 4, "i4")), Tensor("VECOUT", np.arange(8, dtype="i4"))
    outcome = under({(9, 10): 1, (6, 8): 4}, store, *tensors)
    assert not outcome.text
    assert outcome.dst.tolist() == [4, 4, 4, 4, 4, 5, 6, 7, *range(8)]


def test_reset_gives_the_manuals_defaults():
    def read(_):
        assert (asc.get_ctrl_spr(48, 48), asc.get_ctrl_spr(59, 60)) == (1, 0b01)
        asc.reset_ctrl_spr(48, 48)
        asc.reset_ctrl_spr(59, 60)
        assert (asc.get_ctrl_spr(48, 48), asc.get_ctrl_spr(59, 60)) == (0, 0b10)

    assert not under({48: 1, (59, 60): 1}, read, zeros("VECIN", 8, "int32")).text


@pytest.mark.parametrize(
    ("bits", "arch", "rules"),
    [
        ({48: 1}, 2201, set()),
        ({60: 0}, 2201, {"field-range"}),
        ({48: 1}, 2002, {"no-path"}),
        ({(48, 50): 0}, 3510, {"field-range"}),
        ({48: 3}, 3510, {"field-range"}),
        ({(6, 8): 7}, 3510, {"field-range"}),
    ],
)
def test_rules(bits, arch, rules):
    assert under(bits, lambda _: None, zeros("VECIN", 8, "int32"), arch=arch).rules == rules


def test_float8_as_hifloat8_is_refused():
    with pytest.raises(Unsupported, match="bit 45"):
        under({45: 1}, lambda _: None, zeros("VECIN", 8, "int32"))
