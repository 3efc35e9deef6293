"""The vector cores' part of a matmul: they add up the parts of K, apply scales and a bias, and round."""

from collections.abc import Iterator
from typing import NamedTuple

import npusim.asc as asc
from npusim.asc import TPosition
from npusim.kernels.basics import BLOCK_BYTES, BLOCK_FLOATS
from npusim.kernels.cube.loads import LINES
from npusim.kernels.matmul.tiling import Shape, Tile
from npusim.kernels.rows import Rows, spread
from npusim.tensors.shapes import ceil_div, round_up

PIECE = 4096  # elements that a vector core finishes at a time
INWARD_BUFFERS = 4
WIDEST, HIGHEST = 512, 128  # of a piece with scales
_BIAS_OF_SUMS = 2 * WIDEST + HIGHEST  # its place in the buffer of factors


class Factors(NamedTuple):
    """What is applied to the sums, if there is anything. All but the tokens' have a row for each matrix B."""

    scales: asc.GlobalTensor | None
    bias: asc.GlobalTensor | None
    token_scales: asc.GlobalTensor | None
    bias_of_sums: asc.GlobalTensor | None = None  # of their type, and added before the scales


def piece_size(outputs: int, cores: int) -> int:
    """Elements to a piece, so that a small C still keeps many vector cores busy."""
    return min(PIECE, round_up(ceil_div(outputs, cores), 256))


def pieces(tile: Tile, size: int, widest: int = WIDEST) -> Iterator[Tile]:
    """A window of C, cut into pieces of at most `size` elements."""
    width = min(tile.n, size, widest)
    height = min(size // round_up(width, LINES), HIGHEST)
    for down in range(0, tile.m, height):
        for across in range(0, tile.n, width):
            m, n = min(height, tile.m - down), min(width, tile.n - across)
            yield tile._replace(top=tile.top + down, left=tile.left + across, m=m, n=n)


def all_pieces(shape: Shape, cores: int) -> list[Tile]:
    """Those of the whole of C. With no scales its rows do not matter, so it counts as one."""
    outputs = shape.batch * shape.m * shape.n
    size = piece_size(outputs, cores)
    if not shape.scaled_by:
        return list(pieces(Tile(0, 0, 0, 0, 1, outputs), size, size))
    wholes = [
        Tile(0, layer + group, layer * shape.m + top, 0, m, shape.n)
        for layer in range(shape.batch)
        for group, top, m in shape.row_tiles(shape.m)
    ]
    return [piece for whole in wholes for piece in pieces(whole, size)]


class Finisher:
    """Turns pieces of 32-bit sums in GM into pieces of C, whose rows are `n` long."""

    def __init__(self, sums: asc.GlobalTensor, c: asc.GlobalTensor, n: int, factors: Factors) -> None:
        self._sums, self._c, self._n, self._factors = sums, c, n, factors
        self._inward, self._beside = asc.TQue(TPosition.VECIN, 1), asc.TQue(TPosition.VECIN, 1)
        pipe, self._outward = asc.TPipe(), asc.TQue(TPosition.VECOUT, 1)
        pipe.init_buffer(self._inward, INWARD_BUFFERS, 4 * PIECE)
        pipe.init_buffer(self._outward, 2, PIECE * c.dtype.sizeof())
        self._total = asc.alloc_tile(sums.dtype, PIECE)
        if factors.scales is not None:
            pipe.init_buffer(self._beside, 2, 4 * (3 * WIDEST + HIGHEST))
            self._blocks = asc.alloc_tile(asc.float32, HIGHEST * BLOCK_FLOATS)

    def finish(self, piece: Tile, starts: range, pitch: int) -> None:
        """`starts` has the piece's first element in each part of the sums, whose rows are `pitch` apart."""
        c, in_ub = self._c, round_up(piece.n, LINES)
        size, factors = (piece.m - 1) * in_ub + piece.n, self._fetch_factors(piece)
        result = self._outward.alloc_tensor(c.dtype)
        is_wide = c.dtype.sizeof() == 4
        total = result.reinterpret_cast(self._sums.dtype) if is_wide else self._total
        # Small pieces share a buffer, so that all their parts are on their way at once.
        apart = piece.m * in_ub
        count = min(PIECE // apart, ceil_div(len(starts), INWARD_BUFFERS))
        for first in range(0, len(starts), count):
            terms, some = self._inward.alloc_tensor(total.dtype), starts[first : first + count]
            for at, start in enumerate(some):
                _load(terms[at * apart], self._sums[start], piece.m, piece.n, pitch)
            self._inward.enque(terms)
            terms = self._inward.deque(total.dtype)
            for at, start in enumerate(some):
                if start == starts[0]:
                    asc.adds(total, terms, 0, size)
                else:
                    asc.add(total, total, terms[at * apart], size)
            self._inward.free_tensor(terms)
        if factors is not None:
            factors, sums, total = self._beside.deque(asc.float32), total, total.reinterpret_cast(asc.float32)
            if self._factors.bias_of_sums is not None:
                bias = factors[_BIAS_OF_SUMS].reinterpret_cast(sums.dtype)
                Rows(sums, piece.m, piece.n, in_ub).by_column(asc.add, bias)
            if sums.dtype.is_int():
                asc.cast(total, sums, asc.RoundMode.CAST_RINT, size)
            self._apply(Rows(total, piece.m, piece.n, in_ub), factors)
        if not is_wide:
            asc.cast(result, total, asc.RoundMode.CAST_RINT, size)
        self._outward.enque(result)
        result, item = self._outward.deque(c.dtype), c.dtype.sizeof()
        gaps = item * (in_ub - piece.n) // BLOCK_BYTES, item * (self._n - piece.n) * (piece.m > 1)
        asc.data_copy_pad(
            c[piece.top * self._n + piece.left], result, asc.DataCopyExtParams(piece.m, item * piece.n, *gaps)
        )
        self._outward.free_tensor(result)

    def _fetch_factors(self, piece: Tile) -> asc.LocalTensor | None:
        """Into one buffer, in the order of their fields. Fixpipe's scales also fill the place of `bias`."""
        (scales, bias, token_scales, bias_of_sums), column = (
            self._factors,
            piece.matrix * self._n + piece.left,
        )
        if scales is None:
            return None
        factors, words = self._beside.alloc_tensor(asc.float32), 2 if scales.dtype.is_int() else 1
        _load(factors.reinterpret_cast(scales.dtype), scales[words * column], 1, words * piece.n)
        if bias is not None:
            _load(factors[WIDEST], bias[column], 1, piece.n)
        if token_scales is not None:
            _load(factors[2 * WIDEST], token_scales[piece.top], 1, piece.m)
        if bias_of_sums is not None:
            _load(
                factors[_BIAS_OF_SUMS].reinterpret_cast(bias_of_sums.dtype), bias_of_sums[column], 1, piece.n
            )
        self._beside.enque(factors)
        return factors

    def _apply(self, rows: Rows, factors: asc.LocalTensor) -> None:
        scales, bias, token_scales, _ = self._factors
        if scales is not None and scales.dtype.is_int():  # the float is the first of each two words
            every_other = asc.GatherMaskParams(1, 1, 8, 0)
            asc.gather_mask(self._blocks, factors, 1, True, 2 * rows.cols, every_other)
            rows.by_column(asc.mul, self._blocks)
        else:
            rows.by_column(asc.mul, factors)
        if token_scales is not None:
            spread(self._blocks, factors[2 * WIDEST], rows.rows)
            rows.by_row(asc.mul, self._blocks)
        if bias is not None:
            rows.by_column(asc.add, factors[WIDEST])
        self._beside.free_tensor(factors)


def _load(dst: asc.LocalTensor, src: asc.GlobalTensor, rows: int, cols: int, pitch: int = 0) -> None:
    """Rows of 32-bit elements, each padded to 16 of them."""
    gaps = 4 * (pitch - cols) * (rows > 1), 4 * (-cols % LINES) // BLOCK_BYTES
    asc.data_copy_pad(dst, src, asc.DataCopyExtParams(rows, 4 * cols, *gaps), asc.DataCopyPadParams())
