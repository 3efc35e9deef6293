"""LeakyReLU(A x B + bias) with the Matmul library, as a pyasc script would do it.

The host library chooses the tiling. The vector cores ask their cube core for one tile at a time, and finish it.
"""

import numpy as np

import npusim
import npusim.asc as asc
from npusim.asc.lib import host

SLOPE = 0.01


@asc.jit
def matmul_leaky_relu(
    a: asc.GlobalAddress,
    b: asc.GlobalAddress,
    bias: asc.GlobalAddress,
    c: asc.GlobalAddress,
    tiling: asc.adv.TCubeTiling,
    workspace: asc.GlobalAddress,
):
    callers_down = tiling.m.ceildiv(tiling.single_core_m)
    row = asc.get_block_idx() % callers_down * tiling.single_core_m
    column = asc.get_block_idx() // callers_down * tiling.single_core_n
    a_gm, b_gm, bias_gm, c_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    a_gm.set_global_buffer(a + row * tiling.k_a)
    b_gm.set_global_buffer(b + column)
    bias_gm.set_global_buffer(bias + column)
    c_gm.set_global_buffer(c + row * tiling.n + column)

    pipe = asc.TPipe()
    mm = asc.adv.Matmul(
        a=asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, a.dtype),
        b=asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, b.dtype),
        c=asc.adv.MatmulType(asc.TPosition.VECCALC, asc.CubeFormat.ND, c.dtype),
        bias=asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, bias.dtype),
    )
    asc.adv.register_matmul(pipe, workspace, mm, tiling)  # the cube cores stay in here
    results = asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(results, 1, tiling.base_m * tiling.base_n * c.dtype.sizeof())
    per_block = 32 // c.dtype.sizeof()
    rows = asc.DataCopyParams(
        tiling.base_m, tiling.base_n // per_block, 0, (tiling.n - tiling.base_n) // per_block
    )
    tiles_down = tiling.single_core_m // tiling.base_m

    mm.set_tensor_a(a_gm)
    mm.set_tensor_b(b_gm)
    mm.set_bias(bias_gm)
    with mm.iterate() as i:  # a loop over the tiles
        tile = results.alloc_tensor(c.dtype)
        mm.get_tensor_c(tile, en_sequential_write=True)
        asc.leaky_relu(tile, tile, SLOPE, count=tiling.base_m * tiling.base_n)
        results.enque(tile)
        tile = results.deque(c.dtype)
        corner = i % tiles_down * tiling.base_m * tiling.n + i // tiles_down * tiling.base_n
        asc.data_copy(c_gm[corner:], tile, rows)
        results.free_tensor(tile)
    mm.end()


def choose_tiling(m, n, k, callers):
    tiler = host.MultiCoreMatmulTiling(host.get_ascendc_platform())
    tiler.set_a_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT16, False)
    tiler.set_b_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT16, False)
    tiler.set_c_type(host.TPosition.VECCALC, host.CubeFormat.ND, host.DataType.DT_FLOAT)
    tiler.set_bias_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT)
    tiler.enable_bias(True)
    tiler.set_org_shape(m, n, k)
    tiler.set_traverse(host.MatrixTraverse.FIRSTM)
    tiler.set_dim(callers)
    tiling = asc.adv.TCubeTiling()
    tiler.get_tiling(tiling)
    return tiling


def main(m=1024, n=640, k=256):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-4, 5, shape).astype(np.float16) for shape in ((m, k), (k, n)))
    bias = rng.integers(-4, 5, n).astype(np.float32)
    product = a.astype(np.float32) @ b.astype(np.float32) + bias
    for callers in (2, 16):
        tiling = choose_tiling(m, n, k, callers)
        c, workspace = np.zeros((m, n), np.float32), np.zeros(16 << 20, np.uint8)
        run = npusim.simulate(
            matmul_leaky_relu, a, b, bias, c, tiling, workspace, blocks=tiling.used_core_num // 2
        )
        np.testing.assert_allclose(c, np.where(product > 0, product, SLOPE * product), rtol=1e-6)
        print(
            f"{tiling.used_core_num} callers with tiles of {tiling.base_m} x {tiling.base_n} x {tiling.base_k} "
            f"equal numpy; estimated {run.time_us:.1f} us, {len(run.findings)} findings"
        )


if __name__ == "__main__":
    main()
