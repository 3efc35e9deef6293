"""The shared memory system. Expected cycles follow from the constants of `ROUND`."""

import random
from collections import OrderedDict

import pytest
import simpy

import npusim.asc as asc
from npusim.program.operands import GM_SHIFT
from npusim.program.records import Argument
from npusim.timing.cache import LINE, Cache, Lines
from npusim.timing.channel import Channel
from tests.timing.kernels import KIB, MIB, ROUND, busy, loads, local, rows, run, small_l2

TILE = 32 * KIB


def about(cycles):
    return pytest.approx(cycles, rel=0.02)


@pytest.mark.parametrize(
    ("blocks", "warm", "rate"),
    [(1, False, 50), (8, False, 50), (32, False, 25), (1, True, 100), (48, True, 3200 / 48)],
)
def test_a_core_gets_its_own_rate_or_its_share(blocks, warm, rate):
    result = run(loads(16), blocks=blocks, warm=warm)
    assert busy(result, "mte2") == about(16 * TILE / rate + 200)
    assert (result.l2_hit_bytes, result.l2_miss_bytes)[not warm] == blocks * 16 * TILE


def test_bandwidth_goes_to_the_cores_that_use_it_at_the_time():
    def body(gm):
        if asc.get_block_idx() < 4:
            loads(16)(gm[8 * MIB :])
        loads(4)(gm)

    assert run(body, blocks=32).cycles == about(4 * TILE / 25 + 16 * TILE / 50 + 200)


def test_a_miss_waits_longer_than_a_hit():
    cold, warm = (busy(run(loads(1, 2 * KIB), warm=warm), "mte2") for warm in (False, True))
    assert (cold, warm) == (about(22 + 400), about(22 + 200))


def test_queued_copies_overlap_their_latency_and_a_barrier_exposes_it():
    def one_by_one(gm):
        for _ in range(100):
            loads(1, 128)(gm)
            asc.pipe_barrier(asc.PipeID.PIPE_MTE2)

    assert run(loads(100, 128), warm=True).cycles == about(100 * 20 + 200)
    assert run(one_by_one, warm=True).cycles == about(100 * (20 + 200 + 4))


def test_what_one_core_fetches_serves_the_others():
    result = run(loads(16, shared=True), blocks=8)
    assert (result.l2_miss_bytes, result.l2_hit_bytes) == (16 * TILE, 7 * 16 * TILE)


@pytest.mark.parametrize(("tiles", "hit_share"), [(30, 0.75), (36, 0)])
def test_l2_holds_what_fits_and_thrashes_on_more(tmp_path, tiles, hit_share):
    result = run(loads(tiles, passes=4), chip=small_l2(tmp_path, 1))
    assert result.l2_hit_bytes == hit_share * 4 * tiles * TILE


def test_bypassed_reads_gain_nothing_from_reuse():
    result = run(loads(4, passes=4), bypass=True, warm=True)
    assert (result.l2_hit_bytes, result.l2_miss_bytes) == (0, 16 * TILE)


def test_stores_cost_hbm_time_only_when_evicted(tmp_path):
    kept, evicted = (
        run(loads(16, store=True), blocks=32, chip=chip) for chip in (ROUND, small_l2(tmp_path, 1))
    )
    assert (kept._timing.hbm_write_bytes, evicted._timing.hbm_write_bytes) == (0, 15 * MIB)
    assert kept.cycles == about(16 * MIB * 2 / 3200 + 100)
    assert evicted.cycles == about(15 * MIB * 2 / 800 + 16 * MIB * 2 / 3200)


def test_bypassed_stores_go_straight_to_hbm():
    result = run(loads(16, store=True), blocks=32, bypass=True)
    assert result.cycles == about(16 * MIB * 2 / 800)


def test_each_burst_costs_time_besides_its_bytes():
    assert busy(run(rows(64, 4096, height=256), warm=True), "mte2") == about(256 * (2 + 0.64) + 200)
    assert busy(run(rows(4096, 8192, height=4), warm=True), "mte2") == about(4 * (2 + 40.96) + 200)


def test_a_short_row_fetches_its_whole_line_which_then_serves_its_neighbours():
    for tiles in (1, 4):
        assert run(rows(128, 4096, tiles=tiles))._timing.hbm_read_bytes == 64 * 512
    assert run(rows(128, 4096), bypass=True)._timing.hbm_read_bytes == 64 * 128


@pytest.mark.parametrize(
    ("length", "offset", "lines"), [(512, 0, 1), (512, 2, 2), (512, 128, 2), (640, 0, 2), (2048, 32, 5)]
)
def test_a_row_that_straddles_lines_costs_all_of_them(length, offset, lines):
    tiles = 2**15 // length // 4 * 4
    result = run(
        rows(length, 2**16, tiles=tiles, offset=offset, height=8),
        blocks=48,
        chip=ROUND.with_timing(l2_rate=1e9),
    )
    assert result.cycles == pytest.approx(48 * 8 * tiles * lines * 512 / 800, rel=0.06)


def test_each_run_costs_hbm_some_time():
    chip = ROUND.with_timing(hbm_run=128)
    short, long = (
        run(rows(length, 16384, tiles=8192 // length, height=32), blocks=48, chip=chip)
        for length in (512, 2048)
    )
    assert (short.cycles, long.cycles) == (
        about(48 * 32 * 16 * 640 / 800 + 200),
        about(48 * 32 * 4 * 2176 / 800 + 200),
    )


def test_hits_wait_while_l2_fetches_for_other_cores():
    def body(gm):
        # Half of the cores miss throughout, and the others read one tile of their own again and again.
        (loads(32) if asc.get_block_idx() < 24 else lambda gm: loads(1, passes=97)(gm[24 * MIB :]))(gm)

    assert run(body, blocks=48).cycles == about(24 * TILE * (33 / 800 + 96 / 3200) + 200)


def test_a_miss_waits_longer_when_hbm_is_busy():
    def one_by_one(gm):
        for tile in range(100):
            loads(1, 4 * KIB)(gm[tile * 128 * KIB :])
            asc.pipe_barrier(asc.PipeID.PIPE_MTE2)

    def period(blocks):
        return run(one_by_one, blocks=blocks, chip=ROUND.with_timing(queue_latency=200 / 1.85)).cycles / 100

    # Each core takes 43 + 400 + 4 cycles for 5.12 of HBM's, and 200 x load / (1 - load) more.
    assert period(1) == about(447)
    load = 48 * 5.12 / period(48)
    assert period(48) == pytest.approx(447 + 200 * load / (1 - load), rel=0.04)


def test_stores_move_at_the_pace_of_reads_that_wait_for_hbm():
    def body(gm):
        loads(4, store=True)(gm[24 * MIB :]) if asc.get_block_idx() == 32 else loads(16)(gm)

    result = run(body, blocks=33, chip=ROUND.with_timing(store_queue=2))
    assert 33 * busy(result, "mte3") == about(4 * 2 * 32 * TILE / 800 + 100)


def test_rows_that_end_inside_a_block_slow_fixpipe_down_but_not_a_store_from_ub():
    def from_l0c(width):
        def body(gm):
            sums = asc.LocalTensor(asc.float32, asc.TPosition.CO1, 0, 64 * 256)
            asc.fixpipe(gm, sums, asc.FixpipeParamsV220(width, 64, 64, 512, asc.QuantModes.F322F16))

        return run(body, cube=True, chip=ROUND.with_timing(ragged_store=10, cube_store_rate=64)).cycles

    def from_ub(width):
        bursts = asc.DataCopyExtParams(64, 2 * width, 0, 1024 - 2 * width, 0)
        return run(lambda gm: asc.data_copy_pad(gm, local(), bursts)).cycles

    assert from_l0c(255) - from_l0c(256) == about(64 * 10)
    assert from_ub(255) == about(from_ub(256))


def test_a_core_waits_for_the_whole_of_each_line_that_it_fetches():
    chip = ROUND.with_timing(miss_latency=0)
    result = run(rows(128, 4096, height=256), chip=chip)
    assert busy(result, "mte2") == about(256 * (2 + 512 / 50) + 200)


def test_a_core_moves_the_whole_of_the_lines_that_a_row_straddles():
    assert busy(run(rows(512, 4096, offset=128), warm=True), "mte2") == about(64 * (2 + 1024 / 100) + 200)


def test_converting_to_nz_gains_nothing_from_long_rows():
    def cycles(params):
        def body(gm):
            for tile in range(8):
                asc.data_copy(local("A1"), gm[(8 * asc.get_block_idx() + tile) * 64 * KIB :], params)

        return run(body, cube=True, blocks=24, chip=ROUND.with_timing(hbm_run=128)).cycles

    assert cycles(asc.DataCopyParams(32, 64, 64, 0)) == about(24 * 8 * 32 * (2048 + 128) / 800 + 200)
    assert cycles(asc.Nd2NzParams(1, 32, 1024, 0, 2048, 32, 1, 0)) == about(24 * 8 * 128 * 640 / 800 + 200)


def test_cores_that_the_launch_left_apart_are_still_in_step():
    chip = ROUND.with_timing(launch_per_block=100)
    together, apart = (run(loads(64, shared=True), blocks=48, warm=True, chip=it) for it in (ROUND, chip))
    assert apart.cycles == pytest.approx(together.cycles, rel=0.1)


def test_cores_that_read_one_address_take_turns():
    result = run(loads(16, shared=True), blocks=48, warm=True)
    assert result.cycles == about(16 * TILE / 512 * 48 * 0.5 + 200)
    assert result.bottleneck == "cores reading one address"


def test_converting_to_nz_is_slower_than_a_plain_copy():
    def copy(params):
        return busy(run(lambda gm: asc.data_copy(local("A1"), gm, params), cube=True, warm=True), "mte2")

    assert copy(128 * 256) == about(64 * KIB / 200 + 200)
    assert copy(asc.Nd2NzParams(1, 128, 256, 0, 256, 128, 1, 0)) == about(64 * KIB / 125 + 128 * 2 + 200)


@pytest.mark.parametrize("seed", range(4))
def test_l2_misses_and_writes_back_like_an_exact_lru(seed):
    choice, capacity = random.Random(seed), 4096
    cache = Cache([Argument("x", 2 * capacity * LINE, None, ())], capacity * LINE)
    held, found, expected = OrderedDict(), [0, 0], [0, 0]
    for _ in range(1500):
        first, count, writes = (
            choice.randrange(2 * capacity - 32),
            choice.randint(1, 32),
            choice.random() < 0.3,
        )
        missed, written = cache.touch((1 << GM_SHIFT) + first * LINE, Lines(count, count), writes)
        found = [found[0] + missed, found[1] + written]
        for line in range(first, first + count):
            expected[0] += line not in held
            held[line] = held.pop(line, False) or writes
        while len(held) > capacity:
            expected[1] += held.popitem(last=False)[1]
    assert found == pytest.approx(expected, rel=0.02)


def test_a_channel_shares_itself_equally():
    env, ends = simpy.Environment(), {}
    channel = Channel(env)

    def user(name, start, cycles):
        yield env.timeout(start)
        yield channel.when_served(channel.submit(env.now, cycles), env.now)
        ends[name] = env.now

    for job in (("long", 0, 100), ("short", 40, 10), ("late", 80, 50)):
        env.process(user(*job))
    env.run()
    assert ends == pytest.approx({"short": 60, "long": 140, "late": 160})
