"""Arguments that share memory, cannot be written, or are vast."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest

import npusim
import npusim.asc as asc
from npusim import LogicalTensorData, RawTensorData


@asc.jit
def in_gm(pointer):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(pointer)
    return tensor


@asc.jit
def scale(x, y, count: int, factor: float = 2.0, source: int = 0, target: int = 0):
    ub = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, count)
    asc.data_copy(ub, in_gm(x)[source:], count)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.muls(ub, ub, factor, count)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(in_gm(y)[target:], ub, count)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


@asc.jit
def twice(x, y, z, w, count: int, at: int = 0):
    """y = 2x, and then w = 3z."""
    scale(x, y, count, 2.0, 0, at)
    scale(z, w, count, 3.0, at, 0)


def square():
    return np.arange(1, 65, dtype=np.float32).reshape(8, 8)


def read_only(array):
    view = array.view()
    view.flags.writeable = False
    return view


def rules(run):
    return [finding.rule for finding in run.findings]


@pytest.mark.parametrize("view", [np.transpose, np.flipud, lambda a: np.broadcast_to(a[0], (8, 8))])
def test_an_input_may_be_any_view_of_the_output(view):
    a = square()
    assert npusim.simulate(scale, view(a), a, 64).ok
    assert np.array_equal(a, 2 * view(square()))


def test_a_strided_output_may_view_the_input():
    a = square()
    assert npusim.simulate(scale, a, a.T, 64).ok
    assert np.array_equal(a.T, 2 * square())


def test_only_what_was_written_goes_back_to_a_strided_output():
    a, ones, expected = square(), np.ones(8, np.float32), square()
    assert npusim.simulate(twice, ones, a[:, ::-1], ones, a[7], 8).ok
    expected[0], expected[7] = 2, 3
    assert np.array_equal(a, expected)


def test_views_with_one_layout_are_one_tensor():
    a, w = square(), np.zeros(64, np.float32)
    assert npusim.simulate(twice, square(), a.T, a.T, w, 64).ok
    assert np.array_equal(w, 6 * square().ravel())


def test_a_read_only_view_sees_what_the_kernel_wrote():
    a, w = np.zeros(64, np.float32), np.zeros(64, np.float32)
    assert npusim.simulate(twice, square(), a, read_only(a), w, 64).ok
    assert np.array_equal(w, 6 * square().ravel())


def test_windows_on_one_raw_tensor_keep_each_others_results():
    raw, ones = RawTensorData.from_numpy(square()), np.ones(32, np.float32)
    left, right = (LogicalTensorData(raw, (8, 4), None, (0, column)) for column in (0, 4))
    assert npusim.simulate(twice, ones, left, LogicalTensorData(raw, (8, 4), None, (0, 4)), right, 32).ok
    assert np.array_equal(raw.to_numpy(), np.hstack([np.full((8, 4), 2), 3 * square()[:, 4:]]))


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (np.frombuffer(bytes(256), np.float32), "read-only"),
        (read_only(square().T), "read-only"),
        (RawTensorData.from_numpy(read_only(square())), "read-only"),
        (LogicalTensorData.of(read_only(square())), "read-only"),
        (np.broadcast_to(np.zeros(8, np.float32), (8, 8)), "read-only"),
        (np.lib.stride_tricks.as_strided(square(), (8, 8), (0, 4)), "expanded"),
        (np.lib.stride_tricks.as_strided(square(), (8, 8), (4, 4)), "share memory"),
    ],
)
def test_a_write_that_cannot_land_is_an_error_at_its_line(output, cause):
    (error,) = npusim.simulate(scale, square(), output, 64).errors
    assert (error.rule, error.location.file) == ("lost-write", __file__)
    assert "writes y" in error.message and cause in error.message
    assert npusim.estimate(scale, square(), output, 64).ok


def test_two_views_that_write_one_element_are_an_error():
    a, x = square(), square()
    assert rules(npusim.simulate(twice, x, a.T, x, a, 8)) == ["lost-write"]
    assert npusim.simulate(twice, x, a[:, ::2], x, a[:, 1::2], 32).ok
    assert np.array_equal(a[:, ::2].ravel(), 2 * x[:4].ravel())
    assert np.array_equal(a[:, 1::2].ravel(), 3 * x[:4].ravel())


def test_torch_views_behave_as_numpys():
    torch = pytest.importorskip("torch")
    a = torch.from_numpy(square())
    assert npusim.simulate(scale, a.T, a, 64).ok
    assert np.array_equal(a.numpy(), 2 * square().T)
    assert rules(npusim.simulate(scale, square(), torch.zeros(8).expand(8, 8), 64)) == ["lost-write"]


def test_an_output_in_the_other_byte_order_gets_its_results():
    y = np.zeros((8, 8), ">f4")
    assert npusim.simulate(scale, square(), y, 64).ok
    assert np.array_equal(y, 2 * square())


def test_an_output_of_four_bits_gets_its_results():
    @asc.jit
    def third(y):
        in_gm(y).set_value(3, -5)

    y = np.arange(8).astype(ml_dtypes.int4)
    raw = RawTensorData.from_numpy(y)
    for output in (y, LogicalTensorData(raw, (4,), None, (2,))):
        npusim.simulate(third, output)
    assert y.tolist() == [0, 1, 2, -5, 4, 5, 6, 7]
    assert raw.to_numpy().tolist() == [0, 1, 2, 3, 4, -5, 6, 7]


def test_an_estimate_sees_its_own_writes_through_another_view_and_changes_neither():
    seen = []

    @asc.jit
    def relay(x, y, z):
        scale(x, y, 8)
        seen.append(in_gm(z).get_value(0))

    a = np.zeros(16, np.float32)
    npusim.estimate(relay, square(), a, a[4:])
    assert seen == [10] and not a.any()


def test_a_broadcast_array_larger_than_gm_is_refused():
    with pytest.raises(npusim.InputError, match="1,099,511,627,776 B"):
        npusim.simulate(scale, np.broadcast_to(np.float32(1), (1 << 38,)), square(), 64)


@pytest.mark.parametrize("offset", [1 << 38, -(1 << 38), 1 << 62, -(1 << 62), 1 << 90])
def test_a_vast_offset_is_out_of_bounds_and_reaches_no_other_argument(offset):
    @asc.jit
    def stray(before, y, after, offset: asc.ConstExpr):
        ub = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 64)
        asc.duplicate(ub, 7.0, 64)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(in_gm(y)[offset:], ub, 64)
        in_gm(y).set_value(offset, in_gm(y).get_value(offset))
        asc.duplicate(ub[offset:], 7.0, 64)
        ub.set_value(offset, ub.get_value(offset))

    arrays = [np.zeros(64, np.float32) for _ in range(3)]
    for run in (npusim.simulate(stray, *arrays, offset), npusim.estimate(stray, *arrays, offset)):
        assert {"gm-out-of-bounds", "out-of-bounds"} <= set(rules(run))
    assert not np.any(arrays)


def test_a_vast_tensor_with_no_data_takes_memory_only_where_it_is_given_some():
    workspace, w = npusim.empty(12 << 30, "float32"), np.zeros(8192, np.float32)
    x = np.arange(8192, dtype=np.float32)
    npusim.simulate(twice, x, x.copy(), x, w, 8192)  # so that imports are not counted
    tracemalloc.start()
    run = npusim.simulate(twice, x, workspace, workspace, w, 8192, (11 << 30) + 8)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert run.ok and np.array_equal(w, 6 * x)
    assert peak < workspace.nbytes // 100  # the model of L2 reserves 4 B for each 512


@pytest.mark.parametrize("gap", [0, 50_000, 2_000_000_000])
def test_rows_far_apart_in_a_tensor_with_no_data_come_back_whole(gap):
    @asc.jit
    def there_and_back(x, space, y):
        out, back = (asc.LocalTensor(asc.float32, asc.TPosition.VECIN, at, 64) for at in (0, 256))
        asc.data_copy(out, in_gm(x), 64)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy_pad(in_gm(space)[4093:], out, asc.DataCopyExtParams(8, 32, 0, gap))
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        rows = asc.DataCopyExtParams(8, 32, gap, 0)
        asc.data_copy_pad(back, in_gm(space)[4093:], rows, asc.DataCopyPadExtParams(asc.float32))
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(in_gm(y), back, 64)

    y = np.zeros((8, 8), np.float32)
    assert npusim.simulate(there_and_back, square(), npusim.empty(4 << 30, "float32"), y).ok
    assert np.array_equal(y, square())
