import pickle
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from npusim.errors import InputError
from npusim.tensors import DataType
from npusim.tensors.dtypes import pack_nibbles, unpack_nibbles
from tests.tensors.samples import every_dtype


def test_values_follow_pypto():
    names = """INT4 INT8 INT16 INT32 INT64 FP8 FP16 FP32 BF16 HF4 HF8 UINT8 UINT16 UINT32 UINT64 BOOL DOUBLE
        FP8E4M3 FP8E5M2 FP8E8M0 FP4_E2M1X2 FP4_E1M2X2 FP4_E2M1 FP4_E1M2"""
    members = [DataType[name] for name in names.split()]
    assert members == list(range(24)) == list(DataType)
    cann_ids = "29 2 6 3 9 28 1 0 27 28 34 4 7 8 10 12 11 36 35 37 40 41 40 41"
    assert " ".join(str(dtype.cann_id) for dtype in members) == cann_ids
    bits = "4 8 16 32 64 8 16 32 16 4 8 8 16 32 64 8 64 8 8 8 8 8 4 4"
    assert " ".join(str(dtype.bits) for dtype in members) == bits


@every_dtype
def test_every_spelling_of_a_member_finds_it(dtype):
    for spelling in (dtype, dtype.value, dtype.name, f"DT_{dtype.name}", f" {dtype.label.upper()} "):
        assert DataType.of(spelling) is dtype
    assert pickle.loads(pickle.dumps(dtype)) is dtype
    assert (dtype or None) is dtype


@pytest.mark.parametrize(
    ("given_as", "name"),
    [
        ("float", "FP32"),
        ("int", "INT32"),
        ("half", "FP16"),
        ("float8", "FP8"),
        (float, "DOUBLE"),
        (np.bool_, "BOOL"),
        (np.dtype(">i2"), "INT16"),
        (ml_dtypes.bfloat16, "BF16"),
        (ml_dtypes.float8_e4m3fn, "FP8E4M3"),
        (np.dtype(ml_dtypes.int4), "INT4"),
    ],
)
def test_other_spellings(given_as, name):
    assert DataType.of(given_as).name == name


@pytest.mark.parametrize("bad", [24, -1, None, True, np.complex64, np.dtype("U3"), ""])
def test_what_is_no_dtype_is_refused(bad):
    with pytest.raises(InputError, match="not a data type"):
        DataType.of(bad)


def test_a_misspelt_name_gets_a_hint():
    with pytest.raises(InputError, match="Did you mean 'float16'"):
        DataType.of("flaot16")


def test_hf4_has_no_array_type():
    with pytest.raises(InputError, match="hifloat4 has no numpy type"):
        DataType.HF4.numpy  # noqa: B018


def test_without_en_dtypes_only_its_values_are_missing():
    script = """
import sys
sys.modules["en_dtypes"] = None
from npusim.tensors import RawTensorData
tensor = RawTensorData("hf8", 3)
print(tensor.codes(), "torch" in sys.modules)
tensor.to_numpy()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.stdout == "[0 0 0] False\n"
    assert "hifloat8 values need en_dtypes: pip install en_dtypes" in done.stderr


def test_the_even_element_takes_the_low_nibble():
    values = np.array([1, -2, 7], ml_dtypes.int4)
    assert pack_nibbles(values).tolist() == [0xE1, 0x07]
    assert pack_nibbles(values, high_first=True).tolist() == [0x1E, 0x70]


def test_fp4_codes_decode_as_the_library_defines_them():
    pytest.importorskip("en_dtypes")
    assert unpack_nibbles(np.array([0x21, 0x03], np.uint8), "FP4_E1M2").tolist() == [0.25, 0.5, 0.75, 0]


@given(st.lists(st.integers(-8, 7), max_size=21), st.booleans())
def test_unpacking_undoes_packing(values, high_first):
    packed = pack_nibbles(np.array([values, values[::-1]], np.int32), high_first=high_first)
    unpacked = unpack_nibbles(packed, DataType.INT4, high_first=high_first)
    assert unpacked[:, : len(values)].tolist() == [values, values[::-1]]
