import numpy as np
import pytest

import npusim
import npusim.asc as asc

VECIN = asc.TPosition.VECIN


def run(body, *arrays):
    """Run a plain function as a kernel, with a GlobalTensor for each array."""

    @asc.jit
    def kernel(*addresses):
        tensors = [asc.GlobalTensor() for _ in addresses]
        for tensor, address in zip(tensors, addresses, strict=True):
            tensor.set_global_buffer(address)
        body(*tensors)

    return npusim.simulate(kernel, *arrays)


def rules(body, *arrays):
    return [finding.rule for finding in run(body, *arrays).findings]


def test_views_sizes_and_addresses():
    def body():
        tensor = asc.LocalTensor(asc.float32, asc.TPosition.VECOUT, 64, 40)
        for view in (tensor[8], tensor[8:], tensor(8), tensor[np.int64(4)][8 / 2]):
            assert (view.get_size(), view.get_length(), view.get_phy_addr()) == (32, 128, 96)
        assert (tensor.get_phy_addr(2), tensor[1:].get_position()) == (72, asc.TPosition.VECOUT)
        halves = tensor[8].reinterpret_cast(asc.half)
        assert (halves.dtype, halves.get_size(), halves.get_phy_addr()) == (asc.float16, 64, 96)

    assert rules(body) == []


def test_values_are_converted_and_shared_between_views():
    def body(gm):
        tensor, handle = asc.LocalTensor(asc.int32, VECIN, 0, 16), asc.LocalTensor(asc.uint8)
        tensor[8].set_value(index=1, value=258.7)
        handle.set_addr_with_offset(tensor, 9)
        gm.set_value(offset=1, value=gm.get_value(0) + tensor.get_value(9) + handle.get_value(1))

    data = np.array([1000, 0], np.int32)
    assert rules(body, data) == []
    assert data.tolist() == [1000, 1259]


def test_a_global_address_reaches_past_a_declared_size():
    def body(gm):
        part, rest = asc.GlobalTensor(), asc.GlobalTensor()
        part.set_global_buffer(gm.get_phy_addr(2), 3)
        rest.set_global_buffer(buffer=part.get_phy_addr() + 4)
        assert (part.get_size(), part[1].get_size(), rest.get_value(3)) == (3, 2, 9)

    assert rules(body, np.arange(10)) == []


@pytest.mark.parametrize(
    ("length", "expected"), [(64, []), (32, ["out-of-bounds"]), (2**20, ["buffer-overflow"])]
)
def test_resizing_moves_the_bounds(length, expected):
    def body():
        tensor = asc.LocalTensor(asc.half, VECIN, 0, 8)
        earlier = tensor[0]
        tensor.set_buffer_len(length)
        assert (tensor.get_size(), earlier.get_size()) == (length // 2, 8)
        asc.duplicate(tensor, 1.0, 32)

    assert rules(body) == expected


def test_a_resized_tensor_still_belongs_to_its_queue():
    def body(uses_after_free):
        pipe, queue = asc.TPipe(), asc.TQue(VECIN, 1)
        pipe.init_buffer(queue, 1, 128)
        tensor = queue.alloc_tensor(asc.half)
        tensor.set_size(16)
        tensor.set_user_tag(5)
        queue.enque(tensor)
        assert queue.deque(asc.half).get_user_tag() == 5
        queue.free_tensor(tensor)
        if uses_after_free:
            asc.duplicate(tensor, 1.0, 16)

    assert rules(lambda: body(False)) == []
    assert rules(lambda: body(True)) == ["use-after-free"]


def test_shape_info():
    def body(gm):
        assert asc.get_shape_size(gm.get_shape_info()) == 0
        gm.set_shape_info(asc.ShapeInfo(asc.array(asc.int32, (2, 8))))
        info = gm[0:].get_shape_info()
        assert (info.shape(1), info.original_shape(0), asc.get_shape_size(info)) == (8, 2, 16)
        padded = asc.ShapeInfo(asc.array(asc.int32, [2, 8]), asc.array(asc.int32, [2, 5]), asc.DataFormat.NZ)
        assert (padded.shape, padded.original_shape) == ((2, 8), (2, 5))

    assert rules(body, np.zeros(16)) == []


def test_an_empty_handle_is_an_error_at_its_use():
    findings = run(lambda: asc.duplicate(asc.LocalTensor(asc.half), 1.0, 16)).errors
    assert findings[0].rule == "empty-handle"


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda ub: ub[0:4], "sliced by its start alone"),
        (lambda ub: ub[::2], "sliced by its start alone"),
        (lambda ub: ub["1"], "is a number, not '1'"),
        (lambda ub: ub.__setitem__(0, 1), "set_value"),
        (lambda ub: asc.GlobalTensor()[4], "set_global_buffer"),
        (lambda ub: asc.GlobalTensor().dtype, "set_global_buffer"),
        (lambda ub: asc.data_copy(ub, asc.GlobalTensor(), 16), "set_global_buffer"),
        (lambda ub: asc.GlobalTensor().set_global_buffer(ub), "tensor argument"),
        (lambda ub: asc.LocalTensor(asc.half, asc.TPosition.MAX, 0, 16), "position"),
    ],
)
def test_misuse_is_explained(misuse, message):
    with pytest.raises(npusim.InputError, match=message):
        run(lambda: misuse(asc.LocalTensor(asc.half, VECIN, 0, 16)))


def test_a_tensor_cannot_be_made_on_the_host():
    with pytest.raises(npusim.InputError, match="inside a running kernel"):
        asc.LocalTensor(asc.half, VECIN, 0, 16)


def test_dtypes():
    assert asc.DataType("int32") == asc.int_ == asc.KnownTypes.int32 != asc.uint32
    assert [dtype.sizeof() for dtype in (asc.int8, asc.half, asc.float_, asc.double)] == [1, 2, 4, 8]
    assert (str(asc.half), asc.half.is_float(), asc.uint8.is_int(), asc.void.is_numeric()) == (
        "float16",
        True,
        True,
        False,
    )
