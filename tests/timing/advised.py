"""For each kind of advice, a launch that draws it. With `followed`, the kernel does as it was told."""

import npusim
import npusim.asc as asc
from benchmarks.workloads.tensors import in_gm
from tests.timing.kernels import KIB, MIB, ROUND, loads, local, mmad, rows, run, then

TILE = 8 * KIB  # elements of float16
ALL = asc.PipeID.PIPE_ALL


def queue_of(position, buffers, pipe):
    queue = asc.TQue(asc.TPosition[position], 2)
    pipe.init_buffer(queue, buffers, 2 * TILE)
    return queue


def fetch(queue, gm, turn):
    tile = queue.alloc_tensor(asc.float16)
    asc.data_copy(tile, gm[turn * TILE :], TILE)
    queue.enque(tile)


def row_sums(buffers=2, ahead=False, reads=True, scales=False, sum_=None, turns=16):
    """Each turn reads a sum on the scalar pipe. With `scales`, the row is still needed after that."""

    def body(gm):
        queue, sums = queue_of("VECIN", buffers, asc.TPipe()), local(address=128 * KIB + 256, nbytes=2 * TILE)
        for turn in range(turns):
            if not (ahead and turn):
                fetch(queue, gm, turn)
            row = queue.deque(asc.float16)
            asc.exp(sums, row, TILE)
            if not scales:
                queue.free_tensor(row)
            if ahead and turn + 1 < turns:
                fetch(queue, gm, turn + 1)
            if sum_ == "reduce_sum":
                asc.reduce_sum(sums, sums, sums, TILE)
            elif sum_:
                asc.whole_reduce_sum(sums, sums, 128, TILE // 128, 1, 1, 8)
                asc.whole_reduce_sum(sums, sums, TILE // 128, 1, 1, 1, 8)
            if reads:
                sums.get_value(0)
            if scales:
                asc.muls(sums, row, 2.0, TILE)
                queue.free_tensor(row)

    return run(body, data=True)


def staged(buffers=1, barriers=False, frees_late=False, turns=16):
    """Load, two vector calls of which only the first reads the tile, and store."""

    def body(gm):
        pipe = asc.TPipe()
        inputs, outputs = queue_of("VECIN", buffers, pipe), queue_of("VECOUT", buffers, pipe)
        for turn in range(turns):
            fetch(inputs, gm, turn)
            x, y = inputs.deque(asc.float16), outputs.alloc_tensor(asc.float16)
            asc.exp(y, x, TILE)
            if not frees_late:
                inputs.free_tensor(x)
            asc.exp(y, y, TILE)
            if frees_late:
                inputs.free_tensor(x)
            outputs.enque(y)
            y = outputs.deque(asc.float16)
            asc.data_copy(gm[(turns + turn) * TILE :], y, TILE)
            outputs.free_tensor(y)
            if barriers:
                asc.pipe_barrier(ALL)

    return run(body)


def serial(tile, total=256 * KIB):
    """A single buffer, with flags all round."""

    def body(gm):
        ub = local(nbytes=2 * tile)
        for start in range(0, total, tile):
            asc.data_copy(ub, gm[start:], tile)
            then("MTE2_V")
            asc.muls(ub, ub, 2.0, tile)
            then("V_MTE3")
            asc.data_copy(gm[total + start :], ub, tile)
            then("MTE3_MTE2")

    return run(body)


def by_rows(count):
    def body(gm):
        x, y = local(), local(address=64 * KIB + 256)
        for start in range(0, 16 * KIB, count):
            asc.muls(y[start:], x[start:], 2.0, count)

    return run(body)


def adds(y_address):
    def body(gm):
        for _ in range(20):
            asc.add(local(address=128 * KIB), local(), local(address=y_address, nbytes=32 * KIB), 16 * KIB)

    return run(body)


def columns(stride):
    def body(gm):
        params = asc.UnaryRepeatParams(1, stride, 8, 1)
        for _ in range(20):
            asc.muls(local(address=128 * KIB), local(), 2.0, mask=128, repeat_times=16, repeat_params=params)

    return run(body)


def shared_tiles(staggered):
    def body(gm):
        for turn in range(48):
            asc.data_copy(local(), gm[(turn + staggered * asc.get_block_idx()) % 48 * TILE :], TILE)

    return run(body, blocks=48, warm=True)


def with_weights(once):
    def body(gm):
        for turn in range(16):
            if not (once and turn):
                asc.data_copy(local(address=64 * KIB), gm[MIB:], 2 * TILE)
            asc.data_copy(local(), gm[turn * TILE :], TILE)

    return run(body)


def elements(place, in_bulk):
    def body(gm):
        ub = local()
        if in_bulk and place == "GM":
            asc.data_copy(ub, gm, 64 * 32)
        if in_bulk and place == "UB":
            asc.duplicate(ub, 1.0, 64)
        for at in range(64):
            if place == "GM":
                (ub if in_bulk else gm).get_value(32 * at)
            elif not in_bulk:
                ub.set_value(at, 1.0)

    return run(body, data=True)


def sliced(chip, slices):
    def body(gm):
        for part in range(slices):
            for tile in list(range(part, 8, slices)) * 3:
                asc.data_copy(local(), gm[(asc.get_block_idx() * 8 + tile) * 16 * KIB :], 16 * KIB)

    return run(body, blocks=48, chip=chip, nbytes=12 * MIB)


@asc.jit
def _copy(x, y, bypass):
    source, target, ub = in_gm(x, bypass), in_gm(y, False), local()
    for start in range(asc.get_block_idx() * 2 * TILE, 4 * MIB, asc.get_block_num() * 2 * TILE):
        asc.data_copy(ub, source[start:], 2 * TILE)
        asc.data_copy(target[start:], local(address=64 * KIB), 2 * TILE)


def streamed(chip, bypass):
    x, y = (npusim.empty((4 * MIB,), "float16") for _ in range(2))
    return npusim.estimate(_copy, x, y, bypass, chip=chip, blocks=48, kernel_type=asc.KernelType.AIV_ONLY)


def stores(shares, nbytes=16 * KIB, chip=ROUND):
    """Block k works out and stores `shares[k]` tiles."""

    def body(gm):
        block, ub = asc.get_block_idx(), local()
        for tile in range(sum(shares[:block]), sum(shares[: block + 1])):
            for _ in range(4):
                asc.exp(ub, ub, nbytes // 2)
            then("V_MTE3")
            asc.data_copy(gm[tile * nbytes // 2 :], ub, nbytes // 2)
            then("MTE3_V")

    return run(body, blocks=len(shares), chip=chip)


@asc.jit
def _handed_over(x, workspace, slots):
    ws, fix, mte2, scalar = (
        in_gm(workspace, False),
        asc.PipeID.PIPE_FIX,
        asc.PipeID.PIPE_MTE2,
        asc.PipeID.PIPE_S,
    )
    for turn in range(12):
        slot = ws[turn % slots * 128 * 128 :]
        if asc.ascend_is_aic():
            if turn >= slots:
                asc.cross_core_wait_flag(1, 2, scalar)
            asc.fixpipe(slot, local("CO1", dtype=asc.float32), asc.FixpipeParamsV220(128, 128, 128, 128))
            asc.cross_core_set_flag(0, 2, fix)
        else:
            asc.cross_core_wait_flag(0, 2, scalar)
            asc.data_copy(local(dtype=asc.float32), slot, 128 * 128)
            if turn + slots < 12:
                asc.cross_core_set_flag(1, 2, mte2)


def handed_over(slots):
    arrays = npusim.empty((16,), "float32"), npusim.empty((2 * 128 * 128,), "float32")
    return npusim.estimate(_handed_over, *arrays, slots, chip=ROUND, kernel_type=asc.KernelType.MIX_AIC_1_2)


SLOW_TO_START = ROUND.with_timing(launch=1000, launch_per_block=40)

LAUNCHES = {
    "early-load": lambda followed, _: row_sums(ahead=followed),
    "scalar-wait": lambda followed, _: row_sums(reads=not followed),
    "buffers": lambda followed, _: staged(1 + followed),
    "barrier": lambda followed, _: staged(2, barriers=not followed),
    "barrier+buffers": lambda followed, _: staged(1 + followed, barriers=not followed),
    "flag": lambda followed, _: staged(frees_late=not followed),
    "workspace": lambda followed, _: handed_over(1 + followed),
    "alignment": lambda followed, _: run(rows(512, 16384, tiles=16, offset=0 if followed else 2), blocks=48),
    "short-rows": lambda followed, _: run(
        rows(512, 8192, tiles=32, height=32) if followed else rows(128, 8192, tiles=64), warm=True
    ),
    "same-address": lambda followed, _: shared_tiles(followed),
    "reload": lambda followed, _: with_weights(followed),
    "small-tiles": lambda followed, _: serial(16 * KIB if followed else KIB),
    "short-calls": lambda followed, _: by_rows(2048 if followed else 128),
    "thin-products": lambda followed, _: run(
        lambda gm: [mmad(16 if followed else 1, 256, 64) for _ in range(4 if followed else 64)], cube=True
    ),
    "bank-shift": lambda followed, _: adds(64 * KIB + 256 * followed),
    "bank-stride": lambda followed, _: columns(16 + followed),
    "scalar-gm": lambda followed, _: elements("GM", followed),
    "scalar-loop": lambda followed, _: elements("UB", followed),
    "bypass-l2": lambda followed, small_l2: streamed(small_l2, followed),
    "use-l2": lambda followed, _: run(loads(2, passes=4), blocks=48, nbytes=3 * MIB, bypass=not followed),
    "l2-slices": lambda followed, small_l2: sliced(small_l2, 2 if followed else 1),
    "more-blocks": lambda followed, _: stores([1] * 16 if followed else [4] * 4),
    "waves": lambda followed, _: stores([5] * 40 if followed else [4] * 50),
    "balance": lambda followed, _: stores([3] * 48 if followed else [2] * 47 + [50]),
    "fewer-blocks": lambda followed, _: stores(
        [4] * 9 + [3] * 4 if followed else [1] * 48, 256, SLOW_TO_START
    ),
}
