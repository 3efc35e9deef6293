"""Work within one core. Rates are the vendor's documented ones; start-up and latency are those of `ROUND`."""

import pytest

import npusim.asc as asc
from npusim.chip import load_chip
from npusim.timing import instruction_cost
from tests.timing.kernels import KIB, ROUND, busy, loads, local, mmad, rows, run, then


@pytest.mark.parametrize(
    ("dtype", "macs_per_cycle"), [(asc.float16, 4096), (asc.int8, 8192), (asc.float32, 1024)], ids=str
)
def test_the_cube_runs_at_its_documented_rate(dtype, macs_per_cycle):
    result = run(lambda gm: mmad(128, 128, 128, dtype), cube=True)
    assert busy(result, "mac") == pytest.approx(128**3 / macs_per_cycle + 2 + 60)


def test_the_cube_pays_for_whole_blocks_and_a_queue_hides_its_latency():
    result = run(lambda gm: [mmad(65, 64, 49) for _ in range(10)], cube=True)
    assert busy(result, "mac") == pytest.approx(10 * (5 * 4 * 4 + 2) + 60)


@pytest.mark.parametrize(("target", "rate"), [("A2", 256), ("B2", 128)])
def test_loads_into_l0_run_at_their_documented_rates(target, rate):
    result = run(
        lambda gm: asc.load_data(local(target), local("A1"), asc.LoadData2DParams(0, 64, 1)), cube=True
    )
    assert busy(result, "mte1") == pytest.approx(32 * KIB / rate + 2 + 40)


@pytest.mark.parametrize(("stride", "rate"), [(1, 256), (2, 128), (8, 32), (16, 32)])
def test_img2col_slows_with_its_stride(stride, rate):
    params = asc.LoadData3DParamsV2(
        l1_h=1, l1_w=64 * stride, channel_size=32, k_extension=32, m_extension=64, stride_w=stride
    )
    result = run(lambda gm: asc.load_data(local("A2"), local("A1"), params), cube=True)
    assert busy(result, "mte1") == pytest.approx(64 * 32 * 2 / rate + 2 + 40)


def test_the_unit_flag_lets_fixpipe_overlap_the_cube():
    def cycles(unit_flag):
        def body(gm):
            c = mmad(128, 128, 128, unit_flag=unit_flag)
            if not unit_flag:
                then("M_FIX")
            asc.fixpipe(
                gm, c, asc.FixpipeParamsV220(128, 128, 128, 128, asc.QuantModes.F322F16, unit_flag=unit_flag)
            )

        return run(body, cube=True, chip=ROUND.with_timing(cube_store_rate=32)).cycles

    assert cycles(0) - cycles(3) == pytest.approx(128**3 / 4096, abs=15)


@pytest.mark.parametrize(
    ("name", "dtype", "per_repeat"),
    [("abs", asc.float16, 1), ("exp", asc.float32, 2), ("exp", asc.float16, 4), ("sqrt", asc.float16, 4)],
    ids=str,
)
def test_vector_instructions_cost_their_start_up_and_their_repeats(name, dtype, per_repeat):
    def body(gm):
        getattr(asc, name)(
            local(address=64 * KIB, dtype=dtype), local(dtype=dtype), 100 * 256 // dtype.sizeof()
        )

    assert busy(run(body), "vec") == pytest.approx(20 + 100 * per_repeat)


@pytest.mark.parametrize(
    ("src1", "dst", "dst_block_stride", "per_repeat"),
    [
        (0x10100, 0x20000, 1, 1),
        (0x4000, 0x10000, 1, 2),  # the sources share their groups
        (0x10100, 0x4000, 1, 1),  # exactly on a source's banks
        (0x10100, 0x4020, 1, 2),  # one block off them
        (0x10100, 0x20000, 8, 4),
        (0x10100, 0x20000, 16, 8),
        (0x10100, 0x20000, 17, 1),
    ],
)
def test_bank_conflicts(src1, dst, dst_block_stride, per_repeat):
    def body(gm):
        z, x, y = (local(address=address, nbytes=48 * KIB) for address in (dst, 0, src1))
        asc.add(z, x, y, 128, 8, asc.BinaryRepeatParams(dst_block_stride, 1, 1, 8 * dst_block_stride, 8, 8))

    assert busy(run(body), "vec") == pytest.approx(20 + 8 * per_repeat)


def test_the_scalar_pipe_waits_once_for_each_line_of_gm():
    def cycles(stride):
        return run(
            lambda gm: [asc.duplicate(local(), 1.0, 1) or gm.set_value(i * stride, 1.0) for i in range(16)]
        ).cycles

    assert cycles(32) - cycles(1) == pytest.approx(15 * 200, rel=0.01)


@pytest.mark.parametrize("chip", ["910B1", "950PR_9589"])
@pytest.mark.parametrize("body", [loads(1), loads(1, store=True), rows(2048, 8192, height=8)])
@pytest.mark.parametrize(("cores", "warm"), [(1, False), (1, True), (48, False), (48, True)])
def test_the_cost_of_one_instruction_is_what_a_kernel_pays(chip, body, cores, warm):
    result = run(body, chip=load_chip(chip).with_timing(launch_per_block=0), blocks=cores, warm=warm)
    [(op, addresses)] = result._program.records(result._program.order[0])
    cost = instruction_cost(op.plan, addresses, result.chip, cores=cores, warm_l2=warm)
    assert cost.cycles == pytest.approx(busy(result, "mte2") + busy(result, "mte3"))
    assert sum(cost.parts.values()) == pytest.approx(cost.cycles)
