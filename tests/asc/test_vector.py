"""Vector kernels as a pyasc user writes them, against numpy."""

import numpy as np
import pytest

import npusim
from npusim import asc
from npusim.errors import InputError
from tests.isa.vector.bench import noise, zeros


def load(pipe, address, count, room=None):
    """A UB tensor of `room` elements whose first `count` come from GM."""
    source, queue = asc.GlobalTensor(), asc.TQue(asc.TPosition.VECIN, 1)
    source.set_global_buffer(address)
    pipe.init_buffer(queue, 1, (room or count) * source.dtype.sizeof())
    tensor = queue.alloc_tensor(source.dtype)
    asc.data_copy(tensor, source, count)
    queue.enque(tensor)
    return queue.deque(source.dtype)


def buffer(pipe, dtype, count):
    space = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(space, count * dtype.sizeof())
    return space.get(dtype)


@asc.jit
def through_ub(
    body: asc.ConstExpr,
    sizes: asc.ConstExpr,
    z: asc.GlobalAddress,
    x: asc.GlobalAddress,
    y: asc.GlobalAddress,
):
    pipe, out_queue, z_gm = asc.TPipe(), asc.TQue(asc.TPosition.VECOUT, 1), asc.GlobalTensor()
    z_gm.set_global_buffer(z)
    x_local, y_local = load(pipe, x, sizes[1], sizes[3]), load(pipe, y, sizes[2], sizes[3])
    pipe.init_buffer(out_queue, 1, sizes[0] * z_gm.dtype.sizeof())
    z_local = out_queue.alloc_tensor(z_gm.dtype)
    body(z_local, x_local, y_local)
    out_queue.enque(z_local)
    z_local = out_queue.deque(z_gm.dtype)
    asc.data_copy(z_gm, z_local, sizes[0])
    out_queue.free_tensor(z_local)


def launch(body, z, x, y, room=None, runner=npusim.simulate):
    """Run `body(z, x, y)` in UB. With `room`, x and y are followed by undefined elements up to that size."""
    return runner(through_ub, body, (*(int(np.prod(each.shape)) for each in (z, x, y)), room), z, x, y)


def computed(body, like, x, y=None, room=None):
    z = np.zeros_like(like)
    run = launch(body, z, x, x if y is None else y, room)
    assert run.ok, run.errors
    assert not [finding for finding in run.findings if finding.kind != "queue"]
    return z


def spare(dtype, count):
    return buffer(asc.get_tpipe_ptr(), dtype, count)


def relu(x):
    return np.maximum(x, 0)


def to_int8(x):
    return np.rint(x).clip(-128, 127).astype("i1")


@pytest.mark.parametrize(
    ("name", "dtype", "reference"),
    [
        *[("add", dtype, np.add) for dtype in ("f2", "f4", "i2", "i4")],
        ("sub", "f2", np.subtract),
        ("mul", "f2", np.multiply),
        ("div", "f4", np.divide),
        ("max", "i4", np.maximum),
        ("min", "f2", np.minimum),
        ("bitwise_and", "i2", np.bitwise_and),
        ("bitwise_or", "i2", np.bitwise_or),
        ("add_relu", "f2", lambda x, y: relu(x + y)),
        ("sub_relu", "i2", lambda x, y: relu(x - y)),
        ("mul_cast", "f2", lambda x, y: to_int8(x.astype("f4") * y)),
        ("add_relu_cast", "f4", lambda x, y: relu(x.astype("f8") + y).astype("f2")),
        ("sub_relu_cast", "i2", lambda x, y: to_int8(relu(x - y))),
    ],
)
def test_two_tensors(name, dtype, reference):
    x, y = noise(512, dtype, 0, -99, 99), noise(512, dtype, 1, -99, 99)
    expected = reference(x, y)
    result = computed(lambda z, a, b: getattr(asc, name)(z, a, b, count=512), expected, x, y)
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize(
    ("call", "reference"),
    [
        (lambda *t: asc.mul_add_dst(*t, 256), lambda z, x, y: x * y + z),
        (lambda *t: asc.fused_mul_add(*t, 256), lambda z, x, y: x * z + y),
        (lambda *t: asc.fused_mul_add_relu(*t, 256), lambda z, x, y: relu(x * z + y)),
        (lambda z, x, y: asc.axpy(z, x, 0.3, 256), lambda z, x, y: x * np.float16(0.3) + z),
        (
            lambda z, x, y: asc.adv.axpy(z, x, 0.3),
            lambda z, x, y: (x.astype("f4") * np.float16(0.3) + z).astype("f2"),
        ),
    ],
)
def test_calls_that_read_dst(call, reference):
    x, y = noise(256, "f2"), noise(256, "f2", 1)
    result = computed(lambda z, a, b: (asc.duplicate(z, 1.5, count=256), call(z, a, b)), x, x, y)
    np.testing.assert_array_equal(result, reference(np.float16(1.5), x, y))


@pytest.mark.parametrize(
    ("name", "dtype", "scalar", "reference"),
    [
        ("abs", "f2", (), np.abs),
        ("relu", "f4", (), relu),
        ("bitwise_not", "i2", (), np.invert),
        ("exp", "f4", (), np.exp),
        ("ln", "f4", (), np.log),
        ("sqrt", "f2", (), np.sqrt),
        ("rsqrt", "f4", (), lambda x: x**-0.5),
        ("reciprocal", "f4", (), np.reciprocal),
        ("adds", "f2", (1.7,), lambda x: x + 1.7),
        ("muls", "i4", (-3,), lambda x: x * -3),
        ("maxs", "f4", (0.5,), lambda x: x.clip(0.5)),
        ("mins", "i2", (2,), lambda x: x.clip(None, 2)),
        ("leaky_relu", "f2", (0.1,), lambda x: np.maximum(x, x * 0.1)),
        ("shift_left", "i4", (3,), lambda x: x * 8),
        ("shift_right", "i2", (2,), lambda x: x // 4),
    ],
)
def test_one_tensor(name, dtype, scalar, reference):
    x = noise(256, dtype, low=-40, high=40)
    with np.errstate(invalid="ignore"):
        expected = reference(x)

    def body(z, a, _):
        keywords = {
            "mask": 256 // x.itemsize,
            "repeat_times": x.itemsize,
            "repeat_params": asc.UnaryRepeatParams(),
        }
        getattr(asc, name)(z, a, *scalar, **keywords)

    np.testing.assert_allclose(computed(body, x, x), expected, rtol=1e-6)


def test_softmax_from_reductions_and_broadcasts():
    def body(z, x, _):
        peaks, blocks = spare(asc.float32, 16), spare(asc.float32, 128)
        by_row = asc.BinaryRepeatParams(1, 1, 0, 8, 8, 1)
        asc.whole_reduce_max(peaks, x, 64, 16, 1, 1, 8, asc.ReduceOrder.ORDER_ONLY_VALUE)
        asc.brcb(blocks, peaks, 2, asc.BrcbRepeatParams())
        asc.sub(z, x, blocks, 64, 16, by_row)
        asc.exp(z, z, 1024)
        asc.whole_reduce_sum(peaks, z, 64, 16, 1, 1, 8)
        asc.brcb(blocks, peaks, 2, asc.BrcbRepeatParams())
        asc.div(z, z, blocks, 64, 16, by_row)

    x = noise((16, 64))
    np.testing.assert_allclose(computed(body, x, x), np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)


def test_undefined_lanes_spoil_only_their_own_results():
    def minimum(z, x, y):
        bits = spare(asc.uint8, 32)
        asc.compare(bits, x, y, asc.CMPMODE.LT, 64)
        asc.select(z, bits, x, y, asc.SelMode.VSEL_TENSOR_TENSOR_MODE, 8)

    def block_maxima(z, x, _):
        asc.block_reduce_max(z, x, 1, 64, 1, 1, 8)
        asc.duplicate(z, 0, [0xFE, 0], 1, 1, 8)

    x, y = noise(8), noise(8, seed=1)
    np.testing.assert_array_equal(computed(minimum, x, x, y, room=64), np.minimum(x, y))
    assert computed(block_maxima, x, x, room=64)[0] == x.max()


def test_a_sum_over_undefined_lanes_is_reported():
    def body(z, x, _):
        asc.duplicate(z, 0, 8)
        asc.whole_reduce_sum(z, x, 9, 1, 1, 1, 8)

    assert "uninitialised" in [
        finding.kind for finding in launch(body, zeros(8), noise(8), noise(8), 64).findings
    ]


def test_a_finding_names_the_users_line():
    def body(z, x, y):
        asc.add(z, x, y, 72)

    finding = launch(body, zeros(64), noise(64), noise(64)).errors[0]
    assert (finding.location.file, finding.location.line) == (__file__, body.__code__.co_firstlineno + 1)


def test_more_repeats_take_longer():
    def time_of(count):
        arrays = [npusim.empty((8192,), "float32") for _ in range(3)]
        return launch(lambda z, x, _: asc.exp(z, x, count), *arrays, runner=npusim.estimate).pipe_us["vec"]

    assert time_of(8192) - time_of(4096) == pytest.approx(2 * (time_of(4096) - time_of(2048)))
    assert time_of(8192) > time_of(4096)


@pytest.mark.parametrize("runner", [npusim.simulate, npusim.estimate])
def test_tables_with_no_data_raise_no_alarm(runner):
    def body(z, x, offsets):
        asc.gather(z, x, offsets, 0, 64)
        asc.gather_mask(z, x, offsets, False, 0, asc.GatherMaskParams())

    arrays = [npusim.empty((64,), dtype) for dtype in ("float32", "float32", "uint32")]
    assert launch(body, *arrays, runner=runner).ok


def test_a_count_with_no_data_cannot_be_used():
    def body(z, x, pattern):
        asc.abs(z, z, asc.gather_mask(z, x, pattern, False, 0, asc.GatherMaskParams()))

    with pytest.raises(InputError, match="not computed"):
        launch(body, zeros(64), noise(64), npusim.empty((8,), "uint32"))


def test_estimate_checks_real_offsets():
    offsets = np.arange(64, dtype="u4") * 8
    run = launch(
        lambda *t: asc.gather(*t, 0, 64),
        zeros(64),
        npusim.empty((64,), "float32"),
        offsets,
        runner=npusim.estimate,
    )
    assert [finding.rule for finding in run.errors] == ["out-of-bounds"]
