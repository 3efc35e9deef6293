"""The instructions that take a whole tensor from one buffer to the next, on each architecture."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from npusim import asc
from npusim.chip import Buffer
from npusim.isa.copies.paths import PATHS, Form
from npusim.isa.draft import BLOCK, ceil_div, round_up
from npusim.session.layout import COLUMN_MAJOR_L0A, LINES, Layout

_MAX_BURSTS = 4095
_2DV2_ARCHS = (3102, *COLUMN_MAJOR_L0A)


class Call(NamedTuple):
    """An instruction; offsets, and how much of the tensor it carries, are in elements."""

    function: Callable[..., None]
    dst: int
    src: int
    parameters: tuple[Any, ...]
    elements: int


def has_path(form: Form, source: Buffer, target: Buffer, arch: int) -> bool:
    path = PATHS.get((form, source, target))
    return path is not None and path.exists_on(arch)


def calls_for(source: Buffer, target: Buffer, arch: int, src: Layout, dst: Layout) -> Iterator[Call]:
    if target is Buffer.L0A:
        return _to_l0a(arch, src)
    if target is Buffer.L0B:
        return _to_l0b(arch, src, dst)
    if source is Buffer.L0C:
        params = asc.FixpipeParamsV220(src.columns, src.rows, src.down * LINES, dst.width)
        return iter([Call(asc.fixpipe, 0, 0, (params,), src.rows * src.columns)])
    if src.order == "ND" and dst.order == "NZ":
        return _to_fractals(source, arch, src, dst)
    if src.order == "ND" and Buffer.GM in (source, target):
        return _rows(source, target, arch, src, dst)
    whole = asc.DataCopyParams(1, src.stored_bytes // BLOCK)
    return iter([Call(asc.data_copy, 0, 0, (whole,), src.rows * src.columns)])


def _rows(source: Buffer, target: Buffer, arch: int, src: Layout, dst: Layout) -> Iterator[Call]:
    """Between GM and UB, where rows are padded to whole blocks."""
    inbound = source is Buffer.GM
    gm, ub = (src, dst) if inbound else (dst, src)
    length, gap = gm.bytes_of(gm.columns), gm.bytes_of(gm.width - gm.columns)
    in_blocks = length % BLOCK == 0 and gap % BLOCK == 0 and gap // BLOCK < 1 << 16
    if not (in_blocks or has_path(Form.PADDED, source, target, arch)):
        # Whole blocks, row by row: the next row overwrites what a store spills.
        for row in range(src.rows):
            yield Call(asc.data_copy, row * dst.width, row * src.width, (ub.width,), src.columns)
        return
    for row in range(0, src.rows, _MAX_BURSTS):
        count = min(_MAX_BURSTS, src.rows - row)
        gaps = (gap, 0) if inbound else (0, gap)
        parameters: tuple[Any, ...]
        if in_blocks and not gap:
            function, parameters = asc.data_copy, (count * src.columns,)
        elif in_blocks:
            function, parameters = (
                asc.data_copy,
                (asc.DataCopyParams(count, *(n // BLOCK for n in (length, *gaps))),),
            )
        else:
            zeros = asc.DataCopyPadExtParams(asc.DataType(ub.dtype.label), True, 0, ub.width - ub.columns, 0)
            function, parameters = (
                asc.data_copy_pad,
                (asc.DataCopyExtParams(count, length, *gaps), zeros)[: 1 + inbound],
            )
        yield Call(function, row * dst.width, row * src.width, parameters, count * src.columns)


def _to_fractals(source: Buffer, arch: int, src: Layout, dst: Layout) -> Iterator[Call]:
    height = dst.down * LINES
    if source is Buffer.GM and has_path(Form.ND2NZ, source, Buffer.L1, arch):
        params = asc.Nd2NzParams(1, src.rows, src.columns, 0, src.width, height, 1, 0)
        yield Call(asc.data_copy, 0, 0, (params,), src.rows * src.columns)
    elif source is Buffer.UB and src.rows <= _MAX_BURSTS:
        band = asc.DataCopyParams(src.rows, 1, dst.across - 1, 0)
        for left in range(0, src.columns, dst.width):
            yield Call(
                asc.data_copy, left * height, left, (band,), src.rows * min(dst.width, src.columns - left)
            )
    else:
        line = asc.DataCopyParams(dst.across, 1, 0, height - 1)
        for row in range(src.rows):
            yield Call(asc.data_copy, row * dst.width, row * src.width, (line,), src.columns)


def _to_l0a(arch: int, src: Layout) -> Iterator[Call]:
    if arch in COLUMN_MAJOR_L0A:
        params = asc.LoadData2DParamsV2(0, 0, src.down, src.across, src.down, src.down)
        yield Call(asc.load_data, 0, 0, (params,), src.rows * src.columns)
        return
    strip = asc.LoadData2DParams(repeat_times=src.across, src_stride=src.down)
    for top in range(0, src.rows, LINES):
        carried = min(LINES, src.rows - top) * src.columns
        yield Call(asc.load_data, top * src.across * src.width, top * src.width, (strip,), carried)


def _to_l0b(arch: int, src: Layout, dst: Layout) -> Iterator[Call]:
    """L0B holds the transpose. Where a strip ends in part of a square, the next overwrites what it spills."""
    bits, side = src.dtype.bits, max(LINES, src.width)
    if bits == 32 and arch not in _2DV2_ARCHS:
        height, channels = src.down * LINES, src.across * src.width
        window = asc.LoadData3DParamsV2((0, 0, 0, 0), 1, height, channels, channels, height)
        yield Call(asc.load_data, 0, 0, (window,), src.rows * src.columns)
        return
    for top in range(0, src.rows, side):
        to, origin, rows = top * dst.across * LINES, top * src.width, min(side, src.rows - top)
        params: Any
        if arch in _2DV2_ARCHS:
            steps = round_up(src.across, side // src.width)
            params = asc.LoadData2DParamsV2(0, 0, side // LINES, steps, src.down, dst.across, True)
        elif bits == 16:
            params = asc.LoadData2DParams(repeat_times=src.across, src_stride=src.down, if_transpose=True)
        else:
            square = (asc.LoadData2dTransposeParams(repeat_times=1),)
            for left in range(0, src.columns, side):
                offsets = (to + left * side, origin + left * src.down * LINES)
                yield Call(
                    asc.load_data_with_transpose, *offsets, square, rows * min(side, src.columns - left)
                )
            continue
        yield Call(asc.load_data, to, origin, (params,), rows * src.columns)


def spare_bytes(buffer: Buffer, arch: int, layout: Layout) -> int:
    """Room after a tensor for instructions that work in larger units than its layout."""
    if buffer is Buffer.GM:
        return (
            0
            if has_path(Form.PADDED, buffer, Buffer.UB, arch)
            and has_path(Form.ND2NZ, buffer, Buffer.L1, arch)
            else BLOCK
        )
    if buffer not in (Buffer.L1, Buffer.L0B) or layout.order == "ND":
        return 0
    side, fractal = max(LINES, layout.width), LINES * BLOCK
    if layout.width < LINES:  # a square is two fractals side by side
        return (
            layout.across % 2 * layout.down if buffer is Buffer.L1 else layout.down % 2 * layout.across
        ) * fractal
    count = layout.down if buffer is Buffer.L1 else layout.across
    return (ceil_div(count * LINES, side) * side // LINES - count) * fractal
