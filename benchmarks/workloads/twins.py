"""The kernels of examples/cpp in Python."""

import npusim.asc as asc

TILE = 4096
TILE_M, TILE_N, TILE_K = 128, 256, 64


@asc.jit
def add(x, y, z, length: int):
    """examples/cpp/add.asc, call for call."""
    x_gm, y_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    z_gm.set_global_buffer(z)
    pipe, no_padding = asc.TPipe(), asc.DataCopyPadExtParams(asc.half)
    xs, ys, zs = (asc.TQue(asc.TPosition[at], 2) for at in ("VECIN", "VECIN", "VECOUT"))
    for queue in (xs, ys, zs):
        pipe.init_buffer(queue, 2, 2 * TILE)
    for start in range(asc.get_block_idx() * TILE, length, asc.get_block_num() * TILE):
        count = min(length - start, TILE)
        burst = asc.DataCopyExtParams(1, 2 * count, 0, 0)
        x_ub, y_ub = xs.alloc_tensor(asc.half), ys.alloc_tensor(asc.half)
        asc.data_copy_pad(x_ub, x_gm[start:], burst, no_padding)
        asc.data_copy_pad(y_ub, y_gm[start:], burst, no_padding)
        xs.enque(x_ub)
        ys.enque(y_ub)
        x_ub, y_ub, z_ub = xs.deque(asc.half), ys.deque(asc.half), zs.alloc_tensor(asc.half)
        asc.add(z_ub, x_ub, y_ub, count)
        zs.enque(z_ub)
        xs.free_tensor(x_ub)
        ys.free_tensor(y_ub)
        z_ub = zs.deque(asc.half)
        asc.data_copy_pad(z_gm[start:], z_ub, burst)
        zs.free_tensor(z_ub)


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def matmul(a, b, c, m: int, n: int, k: int):
    """examples/cpp/matmul.asc, call for call."""
    a_gm, b_gm, c_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    a_gm.set_global_buffer(a)
    b_gm.set_global_buffer(b)
    c_gm.set_global_buffer(c)
    pipe = asc.TPipe()
    a1s, b1s, a2s, b2s, sums = (asc.TQue(asc.TPosition[at], 1) for at in ("A1", "B1", "A2", "B2", "CO1"))
    for a_queue, b_queue in ((a1s, b1s), (a2s, b2s)):
        pipe.init_buffer(a_queue, 2, 2 * TILE_M * TILE_K)
        pipe.init_buffer(b_queue, 2, 2 * TILE_K * TILE_N)
    pipe.init_buffer(sums, 1, 4 * TILE_M * TILE_N)
    # A Python kernel does well to build its structs outside its loops.
    a_in = asc.Nd2NzParams(1, TILE_M, TILE_K, 0, k, TILE_M, 1, 0)
    b_in = asc.Nd2NzParams(1, TILE_K, TILE_N, 0, n, TILE_K, 1, 0)
    a_row = asc.LoadData2DParams(repeat_times=TILE_K // 16, src_stride=TILE_M // 16)
    b_row = asc.LoadData2DParams(repeat_times=TILE_N // 16, src_stride=TILE_K // 16, if_transpose=True)
    first, later = (
        asc.MmadParams(TILE_M, TILE_N, TILE_K, cmatrix_source=False, cmatrix_init_val=it)
        for it in (True, False)
    )
    out = asc.FixpipeParamsV220(n_size=TILE_N, m_size=TILE_M, src_stride=TILE_M, dst_stride=n)
    for tile in range(asc.get_block_idx(), m // TILE_M * (n // TILE_N), asc.get_block_num()):
        row, column = tile // (n // TILE_N) * TILE_M, tile % (n // TILE_N) * TILE_N
        total = sums.alloc_tensor(asc.float32)
        for depth in range(0, k, TILE_K):
            a1, b1 = a1s.alloc_tensor(asc.half), b1s.alloc_tensor(asc.half)
            asc.data_copy(a1, a_gm[row * k + depth :], a_in)
            asc.data_copy(b1, b_gm[depth * n + column :], b_in)
            a1s.enque(a1)
            b1s.enque(b1)
            a1, b1 = a1s.deque(asc.half), b1s.deque(asc.half)
            a2, b2 = a2s.alloc_tensor(asc.half), b2s.alloc_tensor(asc.half)
            for at in range(0, TILE_M, 16):
                asc.load_data(a2[at * TILE_K :], a1[at * 16 :], a_row)
            for at in range(0, TILE_K, 16):
                asc.load_data(b2[at * TILE_N :], b1[at * 16 :], b_row)
            a2s.enque(a2)
            b2s.enque(b2)
            a1s.free_tensor(a1)
            b1s.free_tensor(b1)
            a2, b2 = a2s.deque(asc.half), b2s.deque(asc.half)
            asc.mmad(total, a2, b2, later if depth else first)
            a2s.free_tensor(a2)
            b2s.free_tensor(b2)
        sums.enque(total)
        total = sums.deque(asc.float32)
        asc.fixpipe(c_gm[row * n + column :], total, out)
        sums.free_tensor(total)
