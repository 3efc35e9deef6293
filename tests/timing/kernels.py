"""Small kernels that each show one effect, and a chip whose constants are round numbers."""

import numpy as np

import npusim
import npusim.asc as asc
from benchmarks.workloads.tensors import in_gm
from npusim.chip import load_chip

KIB, MIB = 2**10, 2**20
CYCLES_PER_NS = 1.85

# Its launch is free, and in cycles: HBM gives 800 B, L2 3,200 B, and a core that misses 50 B or 100 B.
ROUND = load_chip("910B1").with_timing(
    **dict.fromkeys(("launch", "launch_per_block", "block_start", "cube_start"), 0),
    **dict.fromkeys(("queue_latency", "store_queue", "hbm_run"), 0),
    hbm_rate=800 * CYCLES_PER_NS,
    l2_rate=3200 * CYCLES_PER_NS,
    vector_miss_rate=50 * CYCLES_PER_NS,
    cube_miss_rate=100 * CYCLES_PER_NS,
    miss_latency=400 / CYCLES_PER_NS,
    hit_latency=200,
    store_latency=100,
    vector_hit_rate=100,
    cube_hit_rate=200,
    nd2nz_rate=125,
    hit_burst=2,
    copy_interval=20,
    hbm_write_cost=2,
    l2_write_cost=2,
    misaligned_burst=512,
    vector_same_address=0.5,
    same_address_in_l2=1,
    vector_startup=20,
    barrier=4,
    bank_read_write=1,
    local_latency=40,
    cube_latency=60,
)


@asc.jit
def _kernel(x, body: asc.ConstExpr, bypass):
    body(in_gm(x, bypass))


def run(body, *, chip=ROUND, nbytes=64 * MIB, cube=False, warm=False, bypass=False, data=False, **launch):
    """Estimates `body(gm)`, where `gm` is a float16 tensor; with `data`, a small one of zeros."""
    launch.setdefault("kernel_type", asc.KernelType.AIC_ONLY if cube else asc.KernelType.AIV_ONLY)
    x, options = npusim.empty((nbytes // 2,), "float16"), npusim.Options(warm_l2=warm)
    x = np.zeros(MIB, np.float16) if data else x
    result = npusim.estimate(_kernel, x, body, bypass, chip=chip, options=options, **launch)
    assert result.ok, result.errors
    return result


def busy(result, pipe):
    """In cycles."""
    return result.pipe_us[pipe] * result.chip.clock_mhz


def local(position="VECCALC", address=0, nbytes=64 * KIB, dtype=asc.float16):
    return asc.LocalTensor(dtype, asc.TPosition[position], address, nbytes // dtype.sizeof())


def loads(count, nbytes=32 * KIB, *, passes=1, shared=False, store=False):
    """A body that moves `count` tiles in a row: each core its own, unless they are `shared`."""

    def body(gm):
        ub, first = local(), 0 if shared else asc.get_block_idx() * count
        for tile in list(range(first, first + count)) * passes:
            ends = ub, gm[tile * nbytes // 2 :]
            asc.data_copy(*(ends[::-1] if store else ends), nbytes // 2)

    return body


def rows(length, pitch, *, tiles=1, offset=0, height=64):
    """A body that loads `tiles` tiles side by side, each of rows of `length` bytes."""

    def body(gm):
        start = asc.get_block_idx() * height * pitch + offset
        for tile in range(tiles):
            bursts = asc.DataCopyExtParams(height, length, pitch - length, 0, 0)
            asc.data_copy_pad(local(), gm[(start + tile * length) // 2 :], bursts, asc.DataCopyPadParams())

    return body


def then(event):
    asc.set_flag(asc.HardEvent[event], 0)
    asc.wait_flag(asc.HardEvent[event], 0)


def mmad(m, n, k, dtype=asc.float16, unit_flag=0):
    c = local("CO1", 0, 128 * KIB, asc.int32 if dtype is asc.int8 else asc.float32)
    params = asc.MmadParams(m, n, k, unit_flag=unit_flag, cmatrix_source=False, cmatrix_init_val=True)
    asc.mmad(c, local("A2", dtype=dtype), local("B2", dtype=dtype), params)
    return c


def small_l2(folder, mib, chip=ROUND):
    path = folder / "small.toml"
    path.write_text(f"l2_mib = {mib}\n{chip.to_toml()}", encoding="utf-8")
    return load_chip(path)
