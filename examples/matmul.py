"""C = A @ B in float16 on the cube cores of a 910B: tiled, double-buffered, for any shape."""

import numpy as np

import npusim
import npusim.asc as asc
from npusim.asc import HardEvent, TPosition

FRACTAL = 16 * 16  # elements


@asc.jit
def load_l1(dst, src, rows, columns, pitch):
    """A row-major window of GM becomes NZ: bands 16 columns wide, each of whole fractals."""
    asc.data_copy(dst, src, asc.Nd2NzParams(1, rows, columns, 0, pitch, asc.ceildiv(rows, 16) * 16, 1, 0))


@asc.jit
def load_l0(dst, src, rows, columns, transpose):
    """L0A and L0B both want the fractals row by row; L0B wants each one transposed."""
    down, across = asc.ceildiv(rows, 16), asc.ceildiv(columns, 16)
    params = asc.LoadData2DParams(repeat_times=across, src_stride=down, if_transpose=transpose)
    for row in range(down):
        asc.load_data(dst[row * across * FRACTAL :], src[row * FRACTAL :], params)


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def matmul(a, b, c, m: int, n: int, k: int, tile_m: int = 128, tile_n: int = 256, tile_k: int = 64):
    a_gm, b_gm, c_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    a_gm.set_global_buffer(a)
    b_gm.set_global_buffer(b)
    c_gm.set_global_buffer(c)
    a_size, b_size = tile_m * tile_k, tile_k * tile_n
    a_l1 = asc.LocalTensor(asc.float16, TPosition.A1, 0, 2 * a_size)
    b_l1 = asc.LocalTensor(asc.float16, TPosition.B1, 4 * a_size, 2 * b_size)
    a_l0 = asc.LocalTensor(asc.float16, TPosition.A2, 0, 2 * a_size)
    b_l0 = asc.LocalTensor(asc.float16, TPosition.B2, 0, 2 * b_size)
    c_l0 = asc.LocalTensor(asc.float32, TPosition.CO1, 0, tile_m * tile_n)

    for slot in range(2):  # every slot starts free
        asc.set_flag(HardEvent.MTE1_MTE2, slot)
        asc.set_flag(HardEvent.M_MTE1, slot)

    slot = 0
    tiles_across = asc.ceildiv(n, tile_n)
    for tile in range(asc.get_block_idx(), asc.ceildiv(m, tile_m) * tiles_across, asc.get_block_num()):
        top, left = tile // tiles_across * tile_m, tile % tiles_across * tile_n
        height, width = min(tile_m, m - top), min(tile_n, n - left)
        for start in range(0, k, tile_k):
            depth = min(tile_k, k - start)
            a_at, b_at = slot * a_size, slot * b_size

            asc.wait_flag(HardEvent.MTE1_MTE2, slot)
            load_l1(a_l1[a_at:], a_gm[top * k + start :], height, depth, k)
            load_l1(b_l1[b_at:], b_gm[start * n + left :], depth, width, n)
            asc.set_flag(HardEvent.MTE2_MTE1, slot)

            asc.wait_flag(HardEvent.MTE2_MTE1, slot)
            asc.wait_flag(HardEvent.M_MTE1, slot)
            load_l0(a_l0[a_at:], a_l1[a_at:], height, depth, False)
            load_l0(b_l0[b_at:], b_l1[b_at:], depth, width, True)
            asc.set_flag(HardEvent.MTE1_MTE2, slot)
            asc.set_flag(HardEvent.MTE1_M, slot)

            asc.wait_flag(HardEvent.MTE1_M, slot)
            params = asc.MmadParams(
                m=max(height, 2),  # one row would switch A to the matrix-vector layout
                n=width,
                k=depth,
                unit_flag=3 if start + tile_k >= k else 2,  # the last step hands L0C to Fixpipe
                cmatrix_source=False,
                cmatrix_init_val=start == 0,
            )
            asc.mmad(c_l0, a_l0[a_at:], b_l0[b_at:], params)
            if (height // 16) * (width // 16) < 10:  # a product this small may be overtaken by the next
                asc.pipe_barrier(asc.PipeID.PIPE_M)
            asc.set_flag(HardEvent.M_MTE1, slot)
            slot = 1 - slot

        out = asc.FixpipeParamsV220(
            n_size=width,
            m_size=height,
            src_stride=asc.ceildiv(height, 16) * 16,
            dst_stride=n,
            quant_pre=asc.QuantModes.F322F16,
            unit_flag=3,
        )
        asc.fixpipe(c_gm[top * n + left :], c_l0, out)

    for slot in range(2):
        asc.wait_flag(HardEvent.MTE1_MTE2, slot)
        asc.wait_flag(HardEvent.M_MTE1, slot)


def main(m=1000, n=1500, k=900, blocks=24):
    # Small whole numbers make every sum exact, so the order of summation cannot matter.
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, shape).astype(np.float16) for shape in ((m, k), (k, n)))
    c = np.zeros((m, n), np.float16)
    run = npusim.simulate(matmul, a, b, c, m, n, k, blocks=blocks)
    np.testing.assert_array_equal(c, (a.astype(np.float32) @ b.astype(np.float32)).astype(np.float16))
    print(f"{m} x {n} x {k} matmul verified: it equals numpy's. Estimated time: {run.time_us:.1f} us")


if __name__ == "__main__":
    main()
