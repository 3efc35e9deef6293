import pytest

from npusim import alignment
from npusim.errors import InputError
from tests.shared import shared_cases
from tests.tensors.samples import every_dtype


def test_vendor_vectors():
    for case in shared_cases("alignment.json"):
        dtype, shape, raw = map((case.get("tensor") or {}).get, ("dtype", "shape", "raw_shape"))
        dims = case.get("dim"), case.get("pad_value")
        function, *arguments = {
            "GetLastDimAlignBase": (alignment.last_dim_align_base, dtype),
            "IsLastDim32BAligned": (alignment.is_last_dim_aligned, dtype, shape),
            "GetLastDimBytes": (alignment.last_dim_bytes, dtype, raw),
            "ProcessLastDim32BAlignedOnUB": (alignment.pad_for_ub, dtype, shape, raw),
            "Pad": (alignment.pad, *dims),
            "PadRowDim": (alignment.pad_row_dim, *dims),
        }[case["function"]]
        result = function(*arguments)
        assert ({"raw_shape": list(result)} if isinstance(result, tuple) else result) == case["expect"], case


@every_dtype
def test_a_padded_row_is_the_fewest_whole_blocks(dtype):
    for columns in range(1, 130):
        padded = alignment.pad_for_ub(dtype, (3, columns))
        blocks = -(-columns * dtype.bits // 256)
        assert (padded[0], alignment.last_dim_bytes(dtype, padded)) == (3, 32 * blocks)
        assert alignment.is_last_dim_aligned(dtype, (3, columns)) == (padded[1] == columns)


def test_the_edges():
    assert [alignment.pad(dim, 8) for dim in (-16, -9, -1, 0, 1, 8, 9)] == [-8, 0, 0, 0, 8, 8, 16]
    assert (alignment.pad(5, 0), alignment.pad_row_dim(3, 8)) == (5, 10)
    assert not any(alignment.is_last_dim_aligned("fp32", shape) for shape in ((), (0,), (-8,), None))
    assert (alignment.last_dim_bytes("int4", (3,)), alignment.last_dim_bytes("int4", ())) == (2, 0)
    assert alignment.pad_for_ub("fp32", (4, 8), (4, 9)) == (4, 9)
    assert alignment.pad_for_ub("fp32", (4, 3), (4, 9)) == (4, 16)
    assert alignment.pad_for_ub("fp32", (4, -1)) == (4, -1)
    with pytest.raises(InputError, match="rank 0"):
        alignment.pad_for_ub("fp32", ())
