"""C = A @ B on the cube cores, for any shape; and a variant in which the vector cores finish the result.

A tensor that a product does not have is passed as 0, like a null pointer.
"""

from collections.abc import Callable, Iterator

import npusim.asc as asc
from npusim.asc import PipeID, TPosition
from npusim.errors import InputError
from npusim.kernels.basics import WITHIN_BLOCK, in_gm
from npusim.kernels.cube.columns import BIAS_BYTES, BiasedFeed, Scales
from npusim.kernels.cube.loads import lanes_of
from npusim.kernels.cube.pipeline import Cube, Matrix, MatrixFeed, Panel, prime, ring
from npusim.kernels.matmul.finish import PIECE, Factors, Finisher, all_pieces, pieces
from npusim.kernels.matmul.tiling import Scaler, Shape, Tile, Tiling
from npusim.tensors.shapes import round_up

TILE_FULL, TILE_FREE = range(2)  # cross-core flags
HANDED_SLOTS = 2  # tiles of a block in the workspace
SECTOR_SUMS = 32  # their rows start on 128 B, which is the fastest

Optional = asc.GlobalAddress | int
Place = Callable[[int, Tile], tuple[asc.GlobalTensor, int]]
"""Where a core's tile of this number is stored, and the pitch of its rows."""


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
    group_rows: Optional = 0,
    bias: Optional = 0,
    scales: Optional = 0,
    **keywords: int,
) -> None:
    """The keywords are the fields of Tiling."""
    tiling, factors = Tiling.of(keywords), Factors(*map(_given, (scales, bias, 0)))
    if tiling.split_k != 1:
        raise InputError("split_k needs the kernel matmul_mixed, which is used for a small C and a long K")
    shape = _completed(Shape(m, n, k, batch, transpose_a, transpose_b, nz_b), group_rows, factors)
    tiling.check(shape, lanes_of(a.dtype), asc.get_block_num())
    multiply(in_gm(a), in_gm(b), shape, tiling, factors, _in_whole(in_gm(c), shape))


@asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2)
def matmul_mixed(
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
    group_rows: Optional = 0,
    bias: Optional = 0,
    scales: Optional = 0,
    token_scales: Optional = 0,
    **keywords: int,
) -> None:
    """32-bit sums reach the vector cores through `workspace`: tile by tile, or as a whole C for each part of K."""
    tiling, factors = Tiling.of(keywords), Factors(*map(_given, (scales, bias, token_scales)))
    shape = _completed(Shape(m, n, k, batch, transpose_a, transpose_b, nz_b), group_rows, factors)
    tiling.check(shape, lanes_of(a.dtype), asc.get_block_num())
    parts, outputs, sums = len(tiling.parts_of_k(k)), batch * m * n, in_gm(workspace)
    hand_over = HandOver(sums, shape, tiling) if parts == 1 and shape.scaled_by == "vector" else None
    on_cube = shape._replace(cube_bias=False) if parts > 1 and shape.scaled_by else shape
    if asc.ascend_is_aic():
        place = hand_over.place if hand_over else _in_whole(sums if parts > 1 else in_gm(c), shape)
        multiply(in_gm(a), in_gm(b), on_cube, tiling, factors, place, hand_over)
    if parts > 1:
        asc.sync_all(is_aiv_only=False)
    if asc.ascend_is_aiv() and (parts > 1 or hand_over):
        if shape.cube_bias:
            factors = factors._replace(bias=None, bias_of_sums=None if on_cube.cube_bias else factors.bias)
        finisher = Finisher(sums, in_gm(c), n, factors)
        if hand_over:
            hand_over.finish(finisher)
            return
        cores = 2 * asc.get_block_num()
        for piece in all_pieces(shape, cores)[asc.get_block_idx() :: cores]:
            finisher.finish(piece, range(piece.top * n + piece.left, parts * outputs, outputs), n)


class HandOver:
    """Passes each tile from a cube core to its two vector cores, which take half of its rows each."""

    def __init__(self, sums: asc.GlobalTensor, shape: Shape, tiling: Tiling) -> None:
        self._sums, self._block = sums, asc.get_block_idx() // asc.get_task_ratio()
        self._tiles = tiling.tiles(shape, self._block, asc.get_block_num())
        self._pitch = min(tiling.tile_n, round_up(shape.n, SECTOR_SUMS))
        self._slot_size = min(tiling.tile_m, shape.m) * self._pitch

    def place(self, number: int, tile: Tile) -> tuple[asc.GlobalTensor, int]:
        if number >= HANDED_SLOTS:
            asc.cross_core_wait_flag(TILE_FREE, WITHIN_BLOCK)
        return self._sums[self._start(number)], self._pitch

    def announce(self) -> None:
        asc.cross_core_set_flag(TILE_FULL, WITHIN_BLOCK, PipeID.PIPE_FIX)

    def finish(self, finisher: Finisher) -> None:
        for number, tile in enumerate(self._tiles):
            asc.cross_core_wait_flag(TILE_FULL, WITHIN_BLOCK)
            half = asc.ceildiv(tile.m, 2)
            first, rows = (half, tile.m - half) if asc.get_sub_block_idx() else (0, half)
            for piece in pieces(tile._replace(top=tile.top + first, m=rows), PIECE):
                start = self._start(number) + (piece.top - tile.top) * self._pitch + piece.left - tile.left
                finisher.finish(piece, range(start, start + 1), self._pitch)
            if number + HANDED_SLOTS < len(self._tiles):
                asc.cross_core_set_flag(TILE_FREE, WITHIN_BLOCK, PipeID.PIPE_MTE2)

    def _start(self, number: int) -> int:
        return (self._block * HANDED_SLOTS + number % HANDED_SLOTS) * self._slot_size


def multiply(
    a: asc.GlobalTensor,
    b: asc.GlobalTensor,
    shape: Shape,
    tiling: Tiling,
    factors: Factors,
    place: Place,
    hand_over: HandOver | None = None,
) -> None:
    """This cube core's tiles."""
    (m, n, k, *_), dtype, size = shape, a.dtype, a.dtype.sizeof()
    tile_m, tile_n, parts = tiling.tile_m, tiling.tile_n, tiling.parts_of_k(k)
    tiles = tiling.tiles(shape, asc.get_block_idx(), asc.get_block_num())
    walks = [tiling.walk(ks, asc.get_block_idx()) for ks in parts]
    (turns_a, turns_b), (pitch_a, pitch_b) = shape.turns, shape.pitches
    a_matrix = Matrix(a, pitch_a, is_left=True, turned=turns_a)
    b_matrix = Matrix(b, pitch_b, is_left=False, turned=turns_b, is_nz=shape.nz_b)
    bias = factors.bias if shape.cube_bias else None

    def a_panels() -> Iterator[Panel]:
        for tile in tiles:
            layer, top = divmod(tile.top, m)
            yield from a_matrix.panels(layer * m * k, top, tile.m, walks[tile.part], tiling.l1_ka)

    def b_panels() -> Iterator[Panel]:
        for tile in tiles:
            base = tile.matrix * shape.size_of_b(lanes_of(dtype))
            panels = b_matrix.panels(base, tile.left, tile.n, walks[tile.part], tiling.l1_kb)
            if bias is not None and tile.part == 0:
                yield next(panels)._replace(bias=tile.matrix * n + tile.left)
            yield from panels

    slots, a_size = tiling.l1_slots, tile_m * tiling.l1_ka
    b_size = tile_n * (tiling.l1_kb + shape.cube_bias * BIAS_BYTES // size)
    a_l1 = ring(dtype, TPosition.A1, 0, a_size, slots)
    b_l1 = ring(dtype, TPosition.B1, slots * a_size * size, b_size, slots)
    a_feed = MatrixFeed(a_matrix, tiling.l0_k, a_l1, 0, a_panels())
    b_feed: MatrixFeed
    if bias is None:
        b_feed, table = MatrixFeed(b_matrix, tiling.l0_k, b_l1, slots, b_panels()), None
    else:
        b_feed = biased = BiasedFeed(b_matrix, tiling.l0_k, b_l1, slots, b_panels(), bias, tile_n)
        table = biased.table
    cube, scales = Cube(dtype, tile_m, tile_n, tiling.l0_k), None
    if factors.scales is not None and shape.scaled_by == "fixpipe" and len(parts) == 1:
        scales = Scales(factors.scales, slots * (a_size + b_size) * size, tile_n)

    prime(a_feed, b_feed)
    for number, tile in enumerate(tiles):
        if scales:
            scales.fetch(tile.matrix * n + tile.left, tile.n)
        cube.multiply(a_feed, b_feed, tile.m, tile.n, len(parts[tile.part]), None if tile.part else table)
        if scales:
            scales.store(cube, *place(number, tile))
        else:
            cube.store(*place(number, tile))
        if hand_over:
            hand_over.announce()
    for stage in (a_feed, b_feed, cube, scales):
        if stage:
            stage.close()


def _in_whole(c: asc.GlobalTensor, shape: Shape) -> Place:
    """`c` holds the whole batch once for each part of K."""
    rows, n = shape.batch * shape.m, shape.n
    return lambda _, tile: (c[(tile.part * rows + tile.top) * n + tile.left], n)


def _given(address: Optional) -> asc.GlobalTensor | None:
    return None if isinstance(address, int) else in_gm(address)


def _completed(shape: Shape, group_rows: Optional, factors: Factors) -> Shape:
    """The shape with what the optional tensors add. Routing decides the groups on the device, so they are read."""
    groups: tuple[int, ...] = ()
    if (counts := _given(group_rows)) is not None:
        groups = tuple(
            int(counts.get_value(group)) for group in range(counts.nbytes // counts.dtype.sizeof())
        )
        if min(groups) < 0 or sum(groups) != shape.m:
            raise InputError(f"group_rows must share out the {shape.m:,} rows, and none may be negative")
    scaled_by: Scaler = None
    if factors.scales is not None:
        scaled_by = "fixpipe" if factors.scales.dtype.is_int() else "vector"
    cube_bias = factors.bias is not None and factors.token_scales is None
    return shape._replace(groups=groups, cube_bias=cube_bias, scaled_by=scaled_by)
