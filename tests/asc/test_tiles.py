import inspect
import math

import numpy as np
import pytest

import npusim
import npusim.asc as asc
from npusim import DataType, InputError, LogicalTensorData, ProgramData

CHIPS = ("910B1", "950PR_9589")


def simulate(body, *tensors, **launch):
    @asc.jit
    def kernel(*addresses: asc.GlobalAddress):
        body(*addresses)

    return npusim.simulate(kernel, *tensors, **launch)


def finish_loading():
    asc.set_flag(asc.HardEvent.MTE2_MTE3, 0)
    asc.wait_flag(asc.HardEvent.MTE2_MTE3, 0)


def through_ub(x, y, shape, source=(), target=(), **launch):
    """Moves a window of x to one of y; each is (offset, valid). Gives the run and the tile's contents."""
    seen = []

    def body(src, dst):
        tile = asc.alloc_tile(src.dtype, shape)
        asc.load_tile(tile, src, x.shape, *source)
        finish_loading()
        if isinstance(x, np.ndarray):
            seen.append(npusim.peek(tile).reshape(tile.raw_shape))
        asc.store_tile(dst, tile, y.shape, *target)

    return simulate(body, x, y, **launch), seen[0] if seen else None


def counting(*shape, dtype=np.int32):
    return np.arange(1, math.prod(shape) + 1).astype(dtype).reshape(shape)


def box(offset, shape):
    return tuple(slice(at, at + dim) for at, dim in zip(offset, shape, strict=True))


@pytest.mark.parametrize(
    ("dtype", "shape", "raw_shape", "nbytes"),
    [
        (asc.float16, (17, 33), (17, 48), 1632),
        (asc.float32, (2, 3, 8), (2, 3, 8), 192),
        (asc.int8, 33, (64,), 64),
        ("int64", [3, 5], (3, 8), 192),
        (asc.int4, (2, 66), (2, 128), 128),
    ],
)
def test_the_last_dim_is_padded_to_32_bytes(dtype, shape, raw_shape, nbytes):
    def body():
        first, second = asc.alloc_tile(dtype, shape), asc.alloc_tile(dtype, shape)
        assert first.shape == tuple(np.atleast_1d(shape))
        assert (first.raw_shape, first.pitch) == (raw_shape, raw_shape[-1])
        assert first.get_length() == second.get_phy_addr() == asc.tile_bytes(dtype, shape) == nbytes

    assert simulate(body).peak_bytes == {"UB": 2 * nbytes}


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("seed", range(40))
def test_random_windows_go_in_and_out(seed, chip):
    rng = np.random.default_rng(seed)
    rank, dtype = seed % 4 + 1, rng.choice(["int8", "float16", "int32", "int64"])
    valid = np.array([*rng.integers(1, 5, rank - 1), rng.choice([1, 7, 32, 33])])

    def slack():
        return rng.integers(1, [3] * (rank - 1) + [40]) * (rng.random(rank) < 0.4)

    start, end = slack(), slack()
    x = rng.integers(1, 100, start + valid + slack()).astype(dtype)
    y = np.zeros(end + valid + slack(), dtype)
    expected = y.copy()
    expected[box(end, valid)] = x[box(start, valid)]
    run, tile = through_ub(x, y, valid + slack(), (start, valid), (end, valid), chip=chip)
    assert not run.findings
    np.testing.assert_array_equal(tile[box([0] * rank, valid)], x[box(start, valid)])
    np.testing.assert_array_equal(y, expected)


def test_a_run_counts_the_padding():
    x = counting(17, 33, dtype=np.float16)
    run, _ = through_ub(x, np.zeros_like(x), (17, 33))
    assert run.traffic == {"GM->UB": 17 * 66, "UB->GM": 17 * 66}
    assert run.padding == {"GM->UB": 17 * 30}


def test_the_last_tile_is_cut_short():
    def body(x):
        assert asc.load_tile(asc.alloc_tile(x.dtype, (4, 8)), x, (10, 11), (8, 8)) == (2, 3)
        assert asc.load_tile(asc.alloc_tile(x.dtype, (4, 8)), x, (10, 11), (10, 0)) == (0, 8)

    run = simulate(body, counting(10, 11))
    assert (run.findings, run.traffic) == ([], {"GM->UB": 24})


@pytest.mark.parametrize(
    ("raw", "tile", "instructions"),
    [
        ((3, 4, 8), (3, 4, 8), 1),  # one burst
        ((3, 4, 9), (3, 4, 5), 1),  # evenly spaced rows
        ((30, 4, 9), (30, 2, 5), 2),  # the longer axis is the instruction's
        ((4095, 3), (4095, 2), 1),
        ((4096, 3), (4096, 2), 2),  # more bursts than the field holds
        ((3, 4, 9), (4, 5), 1),  # a matrix out of a batch
    ],
)
def test_it_takes_the_fewest_instructions(raw, tile, instructions):
    x = counting(*raw)
    y, expected = np.zeros_like(x), np.zeros_like(x)
    run, _ = through_ub(x, y, tile)
    window = box([0] * len(raw), (1,) * (len(raw) - len(tile)) + tile)
    expected[window] = x[window]
    assert (run.findings, run.instructions) == ([], 2 * instructions + 2)
    np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize(("gap", "instructions"), [(2**32 - 1, 1), (2**32, 3)])
def test_a_gap_beyond_32_bits_takes_an_instruction_per_row(gap, instructions):
    x = npusim.empty((3, 5 + gap), "int8")
    run = simulate(lambda src: asc.load_tile(asc.alloc_tile(src.dtype, (3, 5)), src, x.shape), x)
    assert (run.findings, run.instructions, run.traffic) == ([], instructions, {"GM->UB": 15})


@pytest.mark.parametrize("chip", CHIPS)
def test_pad_value_fills_the_rows(chip):
    x = counting(3, 11, dtype=np.float32)

    def body(src):
        tile = asc.alloc_tile(src.dtype, x.shape)
        asc.load_tile(tile, src, x.shape, pad_value=-math.inf)
        expected = np.pad(x, [(0, 0), (0, 5)], constant_values=-np.inf)
        np.testing.assert_array_equal(npusim.peek(tile), expected.ravel())

    assert not simulate(body, x, chip=chip).findings


def test_a_tile_lies_in_a_queue_a_tbuf_or_a_tensor():
    def body(x, y):
        pipe, queue, scratch = (
            asc.TPipe(),
            asc.TQueBind(asc.TPosition.VECIN, asc.TPosition.VECOUT, 1),
            asc.TBuf(),
        )
        pipe.init_buffer(queue, 2, asc.tile_bytes(x.dtype, (2, 5)))
        pipe.init_buffer(scratch, 256)
        gm = asc.GlobalTensor()
        gm.set_global_buffer(x)
        for row in range(0, 7, 2):
            tile = asc.alloc_tile(x.dtype, (2, 5), queue)
            asc.load_tile(tile, gm, (7, 5), (row, 0))
            queue.enque(tile)
            asc.store_tile(y, queue.deque(tile), (7, 5), (row, 0))
            queue.free_tensor(tile)
        assert asc.alloc_tile(asc.half, (2, 5), scratch).get_phy_addr() == 128
        inner = asc.alloc_tile(asc.half, (2, 5), scratch.get(asc.int8)[64:])
        assert (inner.get_phy_addr(), inner.dtype) == (192, asc.half)
        assert type(inner.reinterpret_cast(asc.int8)) is asc.LocalTensor

    x, y = counting(7, 5), np.zeros((7, 5), np.int32)
    assert not simulate(body, x, y).findings
    np.testing.assert_array_equal(y, x)


@pytest.mark.parametrize(
    ("source", "words", "moved"),
    [
        (((0, 3), (2, 8)), "on axis 1 the window ends at 11, past the raw shape 6x10", 56),
        (((7, 0),), "on axis 0 the offset is 7, outside the raw shape 6x10", 0),
        (((0, -1), (1, 1)), "on axis 1 the offset is -1", 0),
        (((0, 0), (5, 8)), "on axis 0 the valid shape has 5 elements, outside the tile's 0 to 4", 128),
        (((0, 0), (2, -1)), "on axis 1 the valid shape has -1 elements", 0),
    ],
)
def test_a_faulty_window_is_a_finding_and_what_fits_is_moved(source, words, moved):
    run = simulate(
        lambda x: asc.load_tile(asc.alloc_tile(x.dtype, (4, 8)), x, (6, 10), *source), counting(6, 10)
    )
    (finding,) = run.errors
    assert (finding.rule, finding.kind) == ("tile-window", "bounds")
    assert words in finding.message
    assert run.traffic.get("GM->UB", 0) == moved


def test_findings_point_at_the_callers_line():
    first = inspect.currentframe().f_lineno

    def body(x, y):
        tile = asc.alloc_tile(x.dtype, (4, 8))
        asc.load_tile(tile, x, (5, 8), (1, 0))  # x has four rows
        asc.store_tile(y, tile, (4, 8), (0, 0), (5, 8))  # and no flag came before
        asc.alloc_tile(x.dtype, (1000, 1000))

    run = simulate(body, counting(4, 8), counting(4, 8))
    assert {finding.location.file for finding in run.findings} == {__file__}
    lines = {(finding.kind, finding.location.line - first) for finding in run.findings}
    assert lines >= {("bounds", 4), ("bounds", 5), ("race", 5), ("capacity", 6)}


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x, tile: asc.alloc_tile(asc.half, (0, 4)), "each at least 1"),
        (lambda x, tile: asc.alloc_tile(asc.half, (2.5, 4)), "whole numbers"),
        (lambda x, tile: asc.alloc_tile(asc.half, 4, asc.TPosition.VECIN), "source is a queue"),
        (
            lambda x, tile: asc.alloc_tile(asc.half, 4, asc.LocalTensor(asc.half, asc.TPosition.A1, 0, 16)),
            "in L1",
        ),
        (lambda x, tile: asc.store_tile(tile, x, (4, 8)), "the destination first"),
        (lambda x, tile: asc.load_tile(tile, x, 32), "at least the tile's 2 dims"),
        (lambda x, tile: asc.load_tile(tile, x, (4, 8), 0), "one entry for each"),
        (lambda x, tile: asc.load_tile(tile, asc.GlobalTensor(), (4, 8)), "points nowhere"),
    ],
)
def test_misuse_is_refused(call, words):
    with pytest.raises(InputError, match=words):
        simulate(lambda x: call(x, asc.alloc_tile(x.dtype, (4, 8))), counting(4, 8))


def test_four_bit_windows_move_in_whole_bytes():
    x = (counting(3, 10) % 7).astype(DataType.INT4.numpy)
    y = np.zeros((3, 4), x.dtype)
    run, _ = through_ub(x, y, (3, 4), ((0, 2),))
    assert run.ok
    np.testing.assert_array_equal(y, x[:, 2:6])
    with pytest.raises(InputError, match="must be even"):
        through_ub(x, y, (3, 4), ((0, 1),))


def test_views_are_kernel_arguments():
    x, y = counting(6, 10), np.zeros((5, 9), np.int32)
    source = LogicalTensorData.of(x).view((3, 5), (2, 4))
    target = LogicalTensorData.of(y).view((4, 7), (1, 1)).view((3, 5), (1, 2))
    expected = y.copy()
    expected[2:5, 3:8] = x[2:5, 4:9]
    run, _ = through_ub(source, target, (3, 5))
    assert not run.findings
    np.testing.assert_array_equal(y, expected)


def test_a_run_is_checked_against_program_data():
    x, y = counting(3, 5), np.zeros((3, 5), np.int32)
    run, _ = through_ub(x, y, (3, 5))
    assert run.check(ProgramData(inputs=[x], outputs=[y], goldens=[x.copy()]))
    wrong = x.copy()
    wrong[2, 1] = 0
    report = run.check(ProgramData(outputs=[y], goldens=[wrong]))
    assert not report
    assert "at [2, 1]: output 12, golden 0" in str(report)


def test_a_run_with_no_data_cannot_be_checked():
    y = np.zeros((3, 5), np.int32)
    run, _ = through_ub(npusim.empty((3, 5), "int32"), y, (3, 5))
    with pytest.raises(InputError, match="computed no outputs"):
        run.check(ProgramData(outputs=[y], goldens=[y]))
