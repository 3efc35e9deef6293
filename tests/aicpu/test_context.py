import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npusim.aicpu import AttrValue, Context, Device, NodeDef, Status, Tensor, TensorShape, shards
from npusim.errors import InputError
from npusim.tensors import DataType


@pytest.mark.parametrize(("dims", "count"), [([], 1), ([2, 3], 6), ([0, -1], -1), ([2**32, 2**31], -1)])
def test_element_count(dims, count):
    assert TensorShape(dims).element_count == count
    assert Tensor("int16", dims).size_by_shape == (2 * count if count > 0 else -1)


def test_a_tensor_borrows_its_data_and_copies_its_shape():
    array, shape = np.zeros((2, 3), np.int32), TensorShape([3, 2], "NCHW")
    tensor = Tensor.of(array, "x")
    tensor.to_numpy()[1, 2] = 7
    tensor.shape = shape
    shape.dims.clear()
    tensor.shape.dims.append(5)
    assert (array[1, 2], tensor.name, tensor.data_size, tensor.size_by_shape) == (7, "x", 24, 120)
    assert (tensor.shape, tensor.shape.dim(2), tensor.shape.dim(3)) == (TensorShape([3, 2, 5], "NCHW"), 5, 0)
    with pytest.raises(InputError, match="takes 120 bytes"):
        tensor.to_numpy()


def test_an_attribute_holds_one_kind():
    assert (AttrValue(3).get(int), AttrValue(3).get(str), AttrValue(3).get_list(int)) == (3, "", [])
    assert (AttrValue(True).get(int), AttrValue(DataType.FP16).get(int), AttrValue().get(Tensor)) == (
        0,
        0,
        None,
    )
    assert AttrValue(DataType.FP16).get(DataType) is DataType.FP16
    assert AttrValue(0.1).get(float) == float(np.float32(0.1))
    assert AttrValue(np.array([[1, 2], [3, 4]])).get_list(list) == [[1, 2], [3, 4]]
    for bad in ([1, "a"], [[1.5]], {}, 2**63):
        with pytest.raises(InputError):
            AttrValue(bad)


def test_a_node_copies_attributes_and_refuses_duplicates():
    axes = [1, 2]
    node = NodeDef("Op", attrs={"axes": axes})
    axes.clear()
    with pytest.raises(InputError, match="already has"):
        node.add_attr("axes", 0)
    node.add_input().name = "x"
    context = Context(node)
    assert (context.op_type, context.attr("axes").get_list(int), context.input(0).name) == ("Op", [1, 2], "x")
    assert {context.input(1), context.input(-1), context.output(0), context.attr("other")} == {None}


def test_an_output_that_would_be_copied_is_refused():
    with pytest.raises(InputError, match="C-contiguous"):
        NodeDef(outputs=[np.zeros((2, 3)).T])


@pytest.mark.parametrize(("block", "zeroed"), [(0, [0, 1, 2]), (1, [3, 4, 5]), (2, [6, 7, 8, 9, 10])])
def test_each_block_gets_a_zeroed_share_of_the_workspace(block, zeroed):
    region, context = np.ones(11, np.uint8), Context(NodeDef())
    assert context.workspace.size == 0
    context.set_workspace(region, block, 3)
    assert (np.flatnonzero(region == 0).tolist(), context.workspace.size) == (zeroed, len(zeroed))


def test_cpu_counts(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 96)
    assert [Context(NodeDef(), device).cpu_count for device in (None, Device.DEVICE, Device.HOST)] == [
        0,
        1,
        48,
    ]
    with pytest.raises(InputError, match="at most 48"):
        Context(NodeDef(), Device.HOST, 49)


@pytest.mark.parametrize(
    ("total", "per_unit", "cpus", "device", "size", "count"),
    [
        (118, 2, 13, Device.DEVICE, 5, 24),
        (100, 30, 8, Device.DEVICE, 25, 4),
        (100, 30, 8, Device.HOST, 13, 8),
        (100, 100, 8, Device.HOST, 100, 1),
        (100, 1, 1, Device.DEVICE, 100, 1),
        (100, 0, 2, Device.DEVICE, 25, 4),
    ],
)
def test_the_sharding_rules(total, per_unit, cpus, device, size, count):
    ranges = shards(total, per_unit, cpus, device)
    assert (ranges[0], len(ranges)) == ((0, size), count)


@settings(max_examples=200)
@given(st.integers(-2, 3000), st.integers(1, 400), st.integers(1, 48), st.sampled_from(Device))
def test_parallel_for_covers_its_range_exactly_once(total, per_unit, cpus, device):
    seen = []
    status = Context(NodeDef(), device, cpus).parallel_for(
        total, per_unit, lambda *span: seen.extend(range(*span))
    )
    assert (status, sorted(seen)) == (Status.OK, list(range(total)))


def test_when_parallel_for_does_not_finish():
    def work(begin, end):
        raise KeyError(begin)

    assert Context(NodeDef(), None).parallel_for(4, 1, work) is Status.INNER_ERROR
    assert Context(NodeDef(), Device.HOST).parallel_for(4, 0, work) is Status.OK
    with pytest.raises(KeyError):
        Context(NodeDef(), cpu_count=4).parallel_for(4, 1, work)
