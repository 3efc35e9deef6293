"""Parameters that are not integers: a float is truncated, as in pyasc, and anything else is refused."""

import numpy as np
import pytest

import npusim.asc as asc
from npusim import InputError, Session

RAMP = np.arange(2048, dtype=np.float16).reshape(64, 32)


def nd2nz(s, value):
    dst = s.alloc("L1", (16, 16), "float16")
    s.data_copy(dst, s.put(RAMP), asc.Nd2NzParams(1, 16, 16, 0, value, 16, 1, 0))
    return dst


def padded(s, value):
    dst = s.alloc("UB", (2, 16), "float16")
    s.data_copy_pad(dst, s.put(RAMP), asc.DataCopyExtParams(2, 32, value), asc.DataCopyPadParams())
    return dst


def load(chip_params):
    def call(s, value):
        dst = s.alloc("L0A", (16, 32), "float16")
        s.load_data(dst, s.move(s.put(RAMP), "L1"), chip_params(value))
        return dst

    return call


def repeated(s, value):
    s.set_load_data_repeat(asc.LoadDataRepeatParam(value, 1))
    return load(lambda _: asc.LoadData3DParamsV2((0, 0, 0, 0), 1, 64, 16, 16, 16))(s, value)


def product(s, value):
    ones, dst = s.put(np.ones((16, 16), np.float16)), s.alloc("L0C", (16, 16), "float32")
    s.mmad(dst, s.move(ones, "L0A"), s.move(ones, "L0B"), asc.MmadParams(16, 16, value))
    return dst


CALLS = [
    ("950", nd2nz),
    ("950", padded),
    ("950", load(lambda value: asc.LoadData2DParamsV2(0, 0, 1, 2, value, 1))),
    ("310P3", load(lambda value: asc.LoadData3DParamsV1(l1_h=8, l1_w=8, left_top_w=value))),
    ("910B1", load(lambda value: asc.LoadData3DParamsV2((0, 0, 0, 0), 1, 16, value, 16, 16))),
    ("910B1", repeated),
    ("910B1", product),
]


@pytest.mark.parametrize(("chip", "call"), CALLS)
def test_a_float_is_truncated(chip, call):
    assert call(Session(chip), 2.5).raw.data.tobytes() == call(Session(chip), 2).raw.data.tobytes()


@pytest.mark.parametrize("value", [None, "2", float("nan"), float("inf")])
@pytest.mark.parametrize(("chip", "call"), CALLS)
def test_anything_else_is_refused(chip, call, value):
    with pytest.raises(InputError, match="is a number"):
        call(Session(chip), value)


def test_fill_and_padding_values_are_numbers():
    s = Session()
    with pytest.raises(InputError, match="is a number"):
        s.init_const_value(s.alloc("L1", (16, 16), "float16"), asc.InitConstValueParams(1, 1, 0, None))
    with pytest.raises(InputError, match="is a number"):
        s.set_pad_value(None)
