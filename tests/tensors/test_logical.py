import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from npusim.errors import InputError
from npusim.tensors import DataType, LogicalTensorData, RawTensorData
from tests.tensors.samples import random_codes, shapes, tensor_of


def counting(*shape):
    return RawTensorData.from_numpy(np.arange(np.prod(shape), dtype=np.int32).reshape(shape))


@given(st.sampled_from(DataType), shapes, st.data())
def test_views_of_views_are_numpy_slices(dtype, shape, data):
    expected, positions = random_codes(dtype, shape), np.arange(np.prod(shape)).reshape(shape)
    view = LogicalTensorData(tensor_of(dtype, expected))
    for _ in range(3):
        offset = [data.draw(st.integers(0, dim - 1)) for dim in view.shape]
        dims = [data.draw(st.integers(1, dim - at)) for dim, at in zip(view.shape, offset, strict=True)]
        window = tuple(slice(at, at + dim) for at, dim in zip(offset, dims, strict=True))
        view, expected, positions = view.view(dims, offset), expected[window], positions[window]
        np.testing.assert_array_equal(view.codes(), expected)
        assert view.storage_offset == positions.flat[0]


def test_access_is_relative_to_the_window_and_ignores_valid():
    raw = counting(4, 5)
    view = LogicalTensorData(raw, (2, 3), (1, 9), (1, 2))
    assert (view.valid, view.strides, view.size) == ((1, 3), (3, 1), 6)
    assert (view.get(0), view.get(4), view.dump_element((1, 2))) == (7, 13, "14")
    view.set(3, -1)
    assert raw.get((2, 2)) == -1


def test_the_valid_shape():
    view = LogicalTensorData(counting(4, 5), (2, 2), ())
    assert view.valid == (2, 2)
    view.update_valid_shape((3, 5))
    assert view.valid_view().to_numpy().shape == (3, 5)
    with pytest.raises(InputError, match="axis 1 ends at 6, past 5"):
        view.update_valid_shape((3, 6))


@pytest.mark.parametrize("shape", [(4, 5), (-1, 5)], ids=["tail tile", "dynamic"])
def test_only_the_valid_part_has_to_exist(shape):
    view = LogicalTensorData(counting(4, 5), shape, (1, 2), (3, 0))
    assert view.valid_view().to_numpy().tolist() == [[15, 16]]
    with pytest.raises(InputError, match="valid_view"):
        view.to_numpy()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: LogicalTensorData(counting(4, 5), (2, 2)).view((2, 2), (0, 1)), "leaves its parent"),
        (lambda: LogicalTensorData(counting(4, 5), offset=(1, 0)), "leaves the raw tensor"),
        (lambda: LogicalTensorData(counting(4, 5), (1, 1), offset=(-1, 0)), "negative"),
        (lambda: LogicalTensorData(counting(4, 5), (20,)), "one entry for each dim"),
        (lambda: LogicalTensorData(counting(*[1] * 9)), "1 to 8 dims, not 9"),
        (lambda: LogicalTensorData(RawTensorData()), "1 to 8 dims, not 0"),
        (lambda: LogicalTensorData(np.zeros(3)), "needs a RawTensorData"),
    ],
)
def test_bad_windows(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_copies_keep_the_flags_and_views_clear_them():
    raw = counting(4, 5)
    raw.mark_shm(64)
    view = LogicalTensorData(raw, (2, 3), (2, 2), (1, 1))
    view.spilled = view.axis_combine = True
    deep, inner, created = view.deep_copy(), view.view((1, 1)), LogicalTensorData.create(raw)
    view.set(0, -1)
    assert (deep.get(0), created.get(6), inner.get(0)) == (6, 6, -1)
    assert (deep.shape, deep.valid, deep.offset, deep.raw.shape) == ((2, 3), (2, 2), (1, 1), (4, 5))
    assert (deep.spilled, deep.axis_combine, inner.spilled, inner.axis_combine) == (True, True, False, False)
    assert (deep.is_shm, deep.shm_offset) == (True, 64)


def test_dump_type():
    view = LogicalTensorData.empty("float32", (4, 8), (4, 5), (4, 16))
    assert (view.dump_type(), view.raw.shape) == ("<4x8xFP32/4x5xFP32>", (4, 16))


def test_dump_folds_cells_and_rows():
    rows = np.array([[[1, 1, 2, 3]] * 2, [[4, 4, 5, 6]] * 2], np.int32)
    assert LogicalTensorData.of(rows).dump().splitlines() == [
        "<2x2x4xINT32/2x2x4xINT32> {",
        "  [0,0...0,1]={[0...1]=1,[2]=2,[3]=3}",
        "  [1,0...1,1]={[0...1]=4,[2]=5,[3]=6}",
        "}",
    ]


def test_dump_of_one_row():
    view = LogicalTensorData.of(np.array([0.5, 2], np.float16))
    assert view.dump() == "<2xFP16/2xFP16> {\n  []={[0]=0.500000,[1]=2.000000}\n}"
    assert "[]={[0]=0.500000000,[1]=2.00000}" in view.dump(compact=True)
    assert "[]={[0...1]=x}" in view.dump(["x", "x"])
    with pytest.raises(InputError, match="1 texts were given for 2"):
        view.dump(["x"])
    with pytest.raises(InputError, match="no rows"):
        LogicalTensorData.empty("int8", (0, 2)).dump()


@pytest.mark.parametrize(
    ("shape", "options", "text"),
    [
        ((5, 5), {"edge_items": 1, "threshold": 10}, "[[0 ... 4]\n ...\n [20 ... 24]]"),
        ((3,), {"edge_items": 1, "threshold": 3}, "[0 ... 2]"),
        ((3,), {"edge_items": 1, "threshold": 4}, "[0 1 2]"),
        ((2, 2, 2), {}, "[[[0 1]\n  [2 3]]\n\n [[4 5]\n  [6 7]]]"),
        ((3, 1, 1), {"edge_items": 1, "threshold": 0}, "[[[0]]\n ...\n\n [[2]]]"),
        ((1, 6), {"line_width": 7}, "[[0 1 2\n  3 4 5]]"),
        ((0, 3), {}, "[]"),
    ],
)
def test_to_string(shape, options, text):
    assert LogicalTensorData(counting(*shape)).to_string(**options).split("\n", 1)[1] == text


def test_printing_shows_the_valid_part_of_the_window():
    raw = RawTensorData.from_values("float32", (2, 3), [0, 0, 0, 0, 3.14159, 1e9])
    assert str(LogicalTensorData(raw, (1, 2), (1, 1), (1, 1))) == "<1x2xFP32/1x1xFP32>\n[[3.142]]"
    assert str(LogicalTensorData(RawTensorData.from_bytes("hf4", 2, b"\xa1"))).endswith("[1 10]")
