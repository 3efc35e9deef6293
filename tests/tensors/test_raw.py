import copy
import pickle

import ml_dtypes
import numpy as np
import pytest

from npusim.errors import InputError
from npusim.tensors import DataType, RawTensorData
from tests.tensors.samples import every_dtype, random_codes, reference_bytes, tensor_of


@pytest.mark.parametrize(
    ("dtype", "nbytes", "element_size", "packed"),
    [("FP4_E2M1", 6, -1, (3, 2)), ("INT4", 5, -1, (3, 3)), ("HF4", 5, -1, (3, 3)), ("FP16", 18, 2, (3, 3))],
)
def test_sizes(dtype, nbytes, element_size, packed):
    tensor = RawTensorData(dtype, [3, 3])
    assert (tensor.nbytes, tensor.element_size, tensor.packed_shape) == (nbytes, element_size, packed)
    assert (tensor.size, tensor.strides, bytes(tensor.data)) == (9, (3, 1), bytes(nbytes))


def test_the_default_tensor_is_empty():
    tensor = RawTensorData()
    assert (tensor.dtype, tensor.shape, tensor.strides, tensor.size) == (DataType.UINT8, (), (), 0)
    assert tensor.to_numpy().size == tensor.nbytes == 0


def test_new_storage_starts_on_64_bytes():
    tensors = [RawTensorData("int8", length) for length in range(1, 40)]
    tensors += [tensor.copy() for tensor in tensors]
    assert {tensor.data.ctypes.data % 64 for tensor in tensors} == {0}


@pytest.mark.parametrize(
    ("shape", "message"), [((2, -1), "negative"), ((2.5,), "whole numbers"), ((2**40, 2**40), "do not fit")]
)
def test_bad_shapes(shape, message):
    with pytest.raises(InputError, match=message):
        RawTensorData("float16", shape)


def test_resizing_changes_the_storage_only():
    tensor = RawTensorData.from_values("uint8", 4, [1, 2, 3, 4])
    sharer = RawTensorData("uint16", 2, tensor.storage)
    tensor.storage.resize(2)
    with pytest.raises(InputError, match="takes 4 bytes, but its storage holds 2"):
        tensor.to_numpy()
    tensor.storage.reserve(100)
    tensor.storage.resize(6)
    assert (tensor.data.tolist(), tensor.storage.capacity, tensor.nbytes) == ([1, 2, 0, 0, 0, 0], 100, 4)
    sharer.set(1, 0x0807)
    assert tensor.to_numpy().tolist() == [1, 2, 7, 8]


@pytest.mark.parametrize("duplicate", [RawTensorData.copy, copy.copy, copy.deepcopy])
def test_a_copy_keeps_shm_and_drops_the_device_pointer(duplicate):
    tensor = RawTensorData.constant("int32", 2, 5)
    tensor.device_ptr = 0x1000
    tensor.mark_shm(128)
    other = duplicate(tensor)
    tensor.set(0, 9)
    assert other.to_numpy().tolist() == [5, 5]
    assert (other.is_shm, other.shm_offset, other.device_ptr) == (True, 128, None)


def test_a_pickled_tensor_can_still_grow():
    tensor = pickle.loads(pickle.dumps(RawTensorData("uint8", 2)))
    tensor.set(0, 7)
    tensor.storage.resize(1)
    assert tensor.data.tolist() == [7]


def test_numpy_memory_is_shared_both_ways():
    array = np.zeros((2, 3), ml_dtypes.bfloat16)
    tensor = RawTensorData.from_numpy(array)
    tensor.set((1, 2), 1.5)
    np.asarray(tensor)[0, 0] = 2
    np.array(tensor)[0, 1] = 3
    assert array.tolist() == [[2, 0, 0], [0, 0, 1.5]]


def test_other_arrays_keep_their_values():
    matrix = np.arange(6, dtype=np.int16).reshape(2, 3)
    for array in (
        matrix.T,
        matrix[:, ::-2],
        matrix.astype(">i2"),
        matrix[:0],
        np.broadcast_to(matrix, (2, 2, 3)),
    ):
        np.testing.assert_array_equal(RawTensorData.from_numpy(array).to_numpy(), array)
    scalar = np.array(7, np.int16)
    RawTensorData.from_numpy(scalar).set(0, 8)
    assert scalar == 8


@every_dtype
def test_packing_matches_the_reference(dtype):
    codes = random_codes(dtype, (3, 5))
    np.testing.assert_array_equal(tensor_of(dtype, codes).codes(), codes)
    assert bytes(RawTensorData.from_values(dtype, (3, 5), codes).data) == reference_bytes(dtype, codes)


def test_int4_arrays_are_packed():
    array = np.array([[1, -2, 3], [-8, 7, 0]], ml_dtypes.int4)
    tensor = RawTensorData.from_numpy(array)
    assert (bytes(tensor.data), tensor.to_numpy().tolist()) == (b"\xe1\x83\x07", array.tolist())


def test_torch_memory_is_shared():
    torch = pytest.importorskip("torch")
    source = torch.zeros(3, 2, dtype=torch.bfloat16, requires_grad=True)
    tensor = RawTensorData.from_torch(source[1:])
    tensor.set((0, 1), 1.5)
    assert (tensor.dtype, source[1, 1].item()) == (DataType.BF16, 1.5)
    matrix = torch.arange(6, dtype=torch.int32).reshape(2, 3)
    for view in (matrix.T, matrix[:1, 1], matrix[:0], matrix > 2, matrix.to(torch.float8_e5m2)):
        assert RawTensorData.from_torch(view).to_numpy().tolist() == view.tolist()
    assert RawTensorData.from_torch(torch.tensor(4)).to_numpy().tolist() == [4]
    with pytest.raises(InputError, match="on the CPU"):
        RawTensorData.from_torch(torch.zeros(2, device="meta"))


def test_factories():
    assert RawTensorData.constant("float16", (2, 2), 0.5).to_numpy().tolist() == [[0.5, 0.5]] * 2
    assert RawTensorData.constant("bfloat16", 1, np.uint16(0x3F80)).get(0) == 1.0
    assert bytes(RawTensorData.constant("int4", 3, -1).data) == b"\xff\x0f"
    assert RawTensorData.from_values("int32", (2, 2), [1, 2, 3]).to_numpy().tolist() == [[1, 2], [3, 0]]
    assert RawTensorData.from_bytes("int4", 4, [0x21]).to_numpy().tolist() == [1, 2, 0, 0]
    assert RawTensorData.from_buffer("uint16", 1, b"\x01\x02\x03").data.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("factory", "dtype", "values", "message"),
    [
        ("constant", "float16", np.float32(1), "32 bits wide"),
        ("constant", "int8", 128, "do not fit int8"),
        ("constant", "int4", 8, "do not fit int4"),
        ("constant", "int8", 1.5, "fraction"),
        ("constant", "int8", [1, 2], "one value"),
        ("from_values", "int8", [1, 2, 3], "3 values do not fit in 2 int8"),
        ("from_bytes", "int4", b"ab", "2 bytes do not fit in 2 int4"),
        ("from_buffer", "int16", b"abc", "takes 4 bytes"),
    ],
)
def test_factories_refuse(factory, dtype, values, message):
    with pytest.raises(InputError, match=message):
        getattr(RawTensorData, factory)(dtype, 2, values)


def test_element_access():
    tensor = RawTensorData.from_values("uint64", (2, 2), [0, 1, 2**64 - 1, 3])
    assert tensor.get(2) == tensor.get((1, 0)) == 2**64 - 1
    for index in (4, -1, (2, 0), (0,), (0, 0, 0), ()):
        with pytest.raises(IndexError):
            tensor.get(index)
    with pytest.raises(InputError, match="no byte of its own"):
        RawTensorData("int4", 2).get(0)
    assert RawTensorData.constant("bool", 1, True).dump_element(0) == "1"


@pytest.mark.parametrize(
    ("value", "plain", "compact"),
    [
        (0.0, "0.000000", "0.00000e+00"),
        (1e-4, "0.000100", "0.000100000"),
        (-9e-5, "-0.000090", "-9.00000e-05"),
        (1.0, "1.000000", "1.00000"),
        (-1e6, "-1000000.000000", "-1000000.00000"),
        (2e6, "2000000.000000", "2.00000e+06"),
    ],
)
def test_element_texts(value, plain, compact):
    tensor = RawTensorData.constant("double", 1, value)
    assert (tensor.dump_element(0), tensor.dump_element(0, compact=True)) == (plain, compact)
