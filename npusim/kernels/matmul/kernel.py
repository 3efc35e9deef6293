"""C = A @ B on the cube cores, for any shape; and a variant that shares out K as well."""

from collections.abc import Iterator

import npusim.asc as asc
from npusim.asc import TPosition
from npusim.errors import InputError
from npusim.isa.draft import round_up
from npusim.kernels.basics import in_gm
from npusim.kernels.cube.loads import lanes_of
from npusim.kernels.cube.pipeline import Cube, Matrix, MatrixFeed, Panel, prime, ring
from npusim.kernels.matmul.tiling import Shape, Tiling
from npusim.tensors.shapes import ceil_div

SUM_CHUNK = 4096  # elements that a vector core adds up at a time


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def matmul(
    a: asc.GlobalAddress,
    b: asc.GlobalAddress,
    c: asc.GlobalAddress,
    m: int,
    n: int,
    k: int,
    batch: int = 1,
    transpose_a: bool = False,
    transpose_b: bool = False,
    nz_b: bool = False,
    **keywords: int,
) -> None:
    """The keywords are the fields of Tiling."""
    tiling = Tiling.of(keywords)
    if tiling.split_k != 1:
        raise InputError("split_k needs the kernel matmul_split_k, which is used for a small C and a long K")
    multiply(in_gm(a), in_gm(b), in_gm(c), Shape(m, n, k, batch, transpose_a, transpose_b, nz_b), tiling)


@asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2)
def matmul_split_k(
    a: asc.GlobalAddress,
    b: asc.GlobalAddress,
    c: asc.GlobalAddress,
    workspace: asc.GlobalAddress,
    m: int,
    n: int,
    k: int,
    batch: int = 1,
    transpose_a: bool = False,
    transpose_b: bool = False,
    nz_b: bool = False,
    **keywords: int,
) -> None:
    """Each part of K gives its own C in `workspace`, in 32 bits, and the vector cores add those up."""
    shape, tiling = Shape(m, n, k, batch, transpose_a, transpose_b, nz_b), Tiling.of(keywords)
    tiling.check(shape, lanes_of(a.dtype), asc.get_block_num())
    parts = len(tiling.parts_of_k(k))
    if asc.ascend_is_aic():
        multiply(in_gm(a), in_gm(b), in_gm(workspace if parts > 1 else c), shape, tiling)
    if parts > 1:
        asc.sync_all(is_aiv_only=False)
        if asc.ascend_is_aiv():
            add_up(in_gm(workspace), in_gm(c), parts, batch * m * n)


def multiply(
    a: asc.GlobalTensor, b: asc.GlobalTensor, c: asc.GlobalTensor, shape: Shape, tiling: Tiling
) -> None:
    """This core's tiles. `c` holds the whole batch once for each part of K."""
    (m, n, k, batch, *_), dtype, lanes = shape, a.dtype, lanes_of(a.dtype)
    tiling.check(shape, lanes, asc.get_block_num())
    tile_m, tile_n, parts = tiling.tile_m, tiling.tile_n, tiling.parts_of_k(k)
    tiles = [
        (layer, row * tile_m, column * tile_n)
        for layer, row, column in tiling.order(shape, asc.get_block_num()).tiles(asc.get_block_idx())
    ]

    (turns_a, turns_b), (pitch_a, pitch_b) = shape.turns, shape.pitches
    a_matrix = Matrix(a, pitch_a, is_left=True, turned=turns_a)
    b_matrix = Matrix(b, pitch_b, is_left=False, turned=turns_b, is_nz=shape.nz_b)

    def a_panels() -> Iterator[Panel]:
        for layer, top, _ in tiles:
            base, ks = layer % batch * m * k, parts[layer // batch]
            yield from a_matrix.panels(base, top, min(tile_m, m - top), ks, tiling.l1_ka)

    def b_panels() -> Iterator[Panel]:
        for layer, _, left in tiles:
            base, ks = layer % batch * shape.size_of_b(lanes), parts[layer // batch]
            yield from b_matrix.panels(base, left, min(tile_n, n - left), ks, tiling.l1_kb)

    slots, a_size, b_size = tiling.l1_slots, tile_m * tiling.l1_ka, tile_n * tiling.l1_kb
    a_l1 = ring(dtype, TPosition.A1, 0, a_size, slots)
    b_l1 = ring(dtype, TPosition.B1, slots * a_size * dtype.sizeof(), b_size, slots)
    a_feed = MatrixFeed(a_matrix, tiling.l0_k, a_l1, 0, a_panels())
    b_feed = MatrixFeed(b_matrix, tiling.l0_k, b_l1, slots, b_panels())
    cube = Cube(dtype, tile_m, tile_n, tiling.l0_k)

    prime(a_feed, b_feed)
    for layer, top, left in tiles:
        cube.multiply(a_feed, b_feed, min(tile_m, m - top), min(tile_n, n - left), len(parts[layer // batch]))
        cube.store(c[(layer * m + top) * n + left], n)
    for stage in (a_feed, b_feed, cube):
        stage.close()


def sum_chunk(size: int, cores: int) -> int:
    """Elements to a chunk, so that a small C still keeps many vector cores busy."""
    return min(SUM_CHUNK, round_up(ceil_div(size, cores), 256))


def add_up(partials: asc.GlobalTensor, c: asc.GlobalTensor, parts: int, size: int) -> None:
    """c = the sum of `parts` arrays of `size` elements. The vector cores take chunks in turn."""
    wide, cores = partials.dtype, 2 * asc.get_block_num()
    chunk = sum_chunk(size, cores)
    pipe, inward, outward = asc.TPipe(), asc.TQue(TPosition.VECIN, 1), asc.TQue(TPosition.VECOUT, 1)
    sums = asc.TBuf(TPosition.VECCALC)
    pipe.init_buffer(inward, 4, chunk * wide.sizeof())
    pipe.init_buffer(outward, 2, chunk * c.dtype.sizeof())
    pipe.init_buffer(sums, chunk * wide.sizeof())

    for start in range(asc.get_block_idx() * chunk, size, cores * chunk):
        count = min(chunk, size - start)
        result = outward.alloc_tensor(c.dtype)
        total = result if c.dtype == wide else sums.get(wide)
        asc.duplicate(total, 0, count)
        burst = asc.DataCopyExtParams(1, count * wide.sizeof(), 0, 0, 0)
        for part in range(parts):
            term = inward.alloc_tensor(wide)
            asc.data_copy_pad(term, partials[part * size + start], burst, asc.DataCopyPadParams())
            inward.enque(term)
            term = inward.deque(wide)
            asc.add(total, total, term, count)
            inward.free_tensor(term)
        if total is not result:
            asc.cast(result, total, asc.RoundMode.CAST_RINT, count)
        outward.enque(result)
        result = outward.deque(c.dtype)
        asc.data_copy_pad(c[start], result, asc.DataCopyExtParams(1, count * c.dtype.sizeof(), 0, 0, 0))
        outward.free_tensor(result)
