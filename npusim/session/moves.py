"""The instructions that take a whole tensor from one buffer to the next, on each architecture."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from npusim.api.copies import (
    BlockMode,
    DataCopyEnhancedParams,
    DataCopyExtParams,
    DataCopyPadExtParams,
    DataCopyParams,
    Nd2NzParams,
    data_copy,
    data_copy_pad,
)
from npusim.api.cube import CO2Layout, FixpipeConfig, FixpipeParamsV220, fixpipe
from npusim.api.dtypes import DataType
from npusim.api.loads import (
    LoadData2DParams,
    LoadData2DParamsV2,
    LoadData2dTransposeParams,
    LoadData3DParamsV2,
    load_data,
    load_data_with_transpose,
)
from npusim.chip import Buffer
from npusim.chip.architectures import ARCHITECTURES
from npusim.isa.copies.blocks import MAX_BURSTS
from npusim.isa.copies.fractals import MAX_NZ_ROWS, field_bits
from npusim.isa.copies.paths import Form, has_path
from npusim.isa.draft import BLOCK, FRACTAL, ceil_div, round_up
from npusim.isa.load.fractals import LINES
from npusim.isa.load.support import LOADS
from npusim.session.layout import Layout


class Call(NamedTuple):
    """An instruction; offsets, and how much of the tensor it carries, are in elements."""

    function: Callable[..., None]
    dst: int
    src: int
    parameters: tuple[Any, ...]
    elements: int


def calls_for(
    source: Buffer, target: Buffer, arch: int, src: Layout, dst: Layout, transpose: bool
) -> Iterator[Call]:
    if target is Buffer.L0A:
        return _turned_to_l0a(arch, src, dst) if transpose else _to_l0a(arch, src, dst)
    if target is Buffer.L0B:
        # L0B holds the transpose of its matrix, so that of a transpose is what L1 holds.
        return _unchanged(arch, target, src) if transpose else _turned(arch, target, src, dst)
    if has_path(Form.ENHANCED, source, target, arch):
        drain = (
            DataCopyParams(1, src.down * src.across),
            DataCopyEnhancedParams(BlockMode.BLOCK_MODE_MATRIX),
        )
        return iter([Call(data_copy, 0, 0, drain, src.rows * src.columns)])
    if source is Buffer.L0C and dst.order == "NZ":
        height = src.down * LINES
        group = height * LINES
        stride = group if ARCHITECTURES[arch].extended_fixpipe else dst.bytes_of(group) // BLOCK
        params = FixpipeParamsV220(src.across * LINES, src.rows, height, stride)
        return iter([Call(fixpipe, 0, 0, (params, FixpipeConfig(CO2Layout.NZ)), src.rows * src.columns)])
    if source is Buffer.L0C:
        params = FixpipeParamsV220(src.columns, src.rows, src.down * LINES, dst.width)
        return iter([Call(fixpipe, 0, 0, (params,), src.rows * src.columns)])
    if src.order == "ND" and dst.order == "NZ":
        return _to_fractals(source, arch, src, dst)
    if src.order == "ND" and Buffer.GM in (source, target):
        return _rows(source, target, arch, src, dst)
    whole = DataCopyParams(1, src.stored_bytes // BLOCK)
    return iter([Call(data_copy, 0, 0, (whole,), src.rows * src.columns)])


def _rows(source: Buffer, target: Buffer, arch: int, src: Layout, dst: Layout) -> Iterator[Call]:
    """Between GM and UB, where rows are padded to whole blocks."""
    inbound = source is Buffer.GM
    gm, ub = (src, dst) if inbound else (dst, src)
    length, gap = gm.bytes_of(gm.columns), gm.bytes_of(gm.width - gm.columns)
    in_blocks = length % BLOCK == 0 and gap % BLOCK == 0 and gap // BLOCK < 1 << 16
    if not (in_blocks or has_path(Form.PADDED, source, target, arch)):
        # Whole blocks, row by row: the next row overwrites what a store spills.
        for row in range(src.rows):
            yield Call(data_copy, row * dst.width, row * src.width, (ub.width,), src.columns)
        return
    for row in range(0, src.rows, MAX_BURSTS):
        count = min(MAX_BURSTS, src.rows - row)
        gaps = (gap, 0) if inbound else (0, gap)
        function: Callable[..., None]
        parameters: tuple[Any, ...]
        if in_blocks and not gap:
            function, parameters = data_copy, (count * src.columns,)
        elif in_blocks:
            function, parameters = (
                data_copy,
                (DataCopyParams(count, *(n // BLOCK for n in (length, *gaps))),),
            )
        else:
            zeros = DataCopyPadExtParams(DataType(ub.dtype.label), True, 0, ub.width - ub.columns, 0)
            function, parameters = (
                data_copy_pad,
                (DataCopyExtParams(count, length, *gaps), zeros)[: 1 + inbound],
            )
        yield Call(function, row * dst.width, row * src.width, parameters, count * src.columns)


def _to_fractals(source: Buffer, arch: int, src: Layout, dst: Layout) -> Iterator[Call]:
    height = dst.down * LINES
    if source is Buffer.GM and has_path(Form.ND2NZ, source, Buffer.L1, arch):
        # A stride that is too wide for its field is one that the call has no use for.
        fits = src.width < 1 << field_bits(arch, "src_d_value")
        step, pitch = (MAX_NZ_ROWS, src.width) if fits else (1, src.columns)
        for row in range(0, src.rows, step):
            count = min(step, src.rows - row)
            params = Nd2NzParams(1, count, src.columns, 0, pitch, min(height, MAX_NZ_ROWS), 1, 0)
            yield Call(data_copy, row * dst.width, row * src.width, (params,), count * src.columns)
    elif (pitch := src.bytes_of(src.width)) % BLOCK == 0 and pitch <= BLOCK << 16 and dst.across <= src.rows:
        for row, left in product(range(0, src.rows, MAX_BURSTS), range(0, src.columns, dst.width)):
            count = min(MAX_BURSTS, src.rows - row)
            band = (DataCopyParams(count, 1, pitch // BLOCK - 1, 0),)
            offsets = (left * height + row * dst.width, row * src.width + left)
            yield Call(data_copy, *offsets, band, count * min(dst.width, src.columns - left))
    else:
        line = DataCopyParams(dst.across, 1, 0, height - 1)
        for row in range(src.rows):
            yield Call(data_copy, row * dst.width, row * src.width, (line,), src.columns)


def _has_2dv2(arch: int, target: Buffer, layout: Layout) -> bool:
    return layout.dtype in LOADS[arch].forms.get("2Dv2", {}).get((Buffer.L1, target), ())


def _unchanged(arch: int, target: Buffer, src: Layout) -> Iterator[Call]:
    params = (
        LoadData2DParamsV2(0, 0, src.down, src.across, src.down, src.down)
        if _has_2dv2(arch, target, src)
        else LoadData2DParams(repeat_times=src.down * src.across, src_stride=1)
    )
    yield Call(load_data, 0, 0, (params,), src.rows * src.columns)


def _to_l0a(arch: int, src: Layout, dst: Layout) -> Iterator[Call]:
    if dst.order == "NZ":
        yield from _unchanged(arch, Buffer.L0A, src)
        return
    strip = LoadData2DParams(repeat_times=src.across, src_stride=src.down)
    for top in range(0, src.rows, LINES):
        carried = min(LINES, src.rows - top) * src.columns
        yield Call(load_data, top * src.across * src.width, top * src.width, (strip,), carried)


def _turned_to_l0a(arch: int, src: Layout, dst: Layout) -> Iterator[Call]:
    side, whole = max(LINES, src.width), src.rows * src.columns
    if dst.order == "NZ":  # which has the bytes of the source's ZN
        yield from _turned(arch, Buffer.L0A, src, replace(src, order="ZN"))
    elif src.dtype.bits == 16:
        params = LoadData2DParams(repeat_times=src.down * src.across, src_stride=1, if_transpose=True)
        yield Call(load_data, 0, 0, (params,), whole)
    elif src.dtype.bits == 32:
        height, channels = src.down * LINES, src.across * src.width
        # The instruction pads K to 16. Where L0A's rows are shorter, each strip overwrites what the last spills.
        step = LINES if dst.across % 2 else channels
        for left in range(0, channels, step):
            part = min(step, channels - left)
            window = LoadData3DParamsV2((0, 0, 0, 0), 1, height, part, part, height, en_transpose=True)
            carried = src.rows * min(step, src.columns - left)
            yield Call(load_data, left * dst.across * dst.width, left * height, (window,), carried)
    else:
        band = LoadData2dTransposeParams(repeat_times=dst.across, src_stride=1, dst_frac_gap=dst.across - 1)
        for left in range(0, src.columns, side):
            offsets = (left * dst.across * side, left * src.down * LINES)
            yield Call(load_data_with_transpose, *offsets, (band,), src.rows * min(side, src.columns - left))


def _turned(arch: int, target: Buffer, src: Layout, dst: Layout) -> Iterator[Call]:
    """From NZ to ZN. Where a strip ends in part of a square, the next overwrites what it spills."""
    bits, side = src.dtype.bits, max(LINES, src.width)
    has_2dv2 = _has_2dv2(arch, target, src)
    if bits == 32 and not has_2dv2:
        height, channels = src.down * LINES, src.across * src.width
        window = LoadData3DParamsV2(
            (0, 0, 0, 0), 1, height, channels, channels, height, en_transpose=target is Buffer.L0A
        )
        yield Call(load_data, 0, 0, (window,), src.rows * src.columns)
        return
    for top in range(0, src.rows, side):
        to, origin, rows = top * dst.across * LINES, top * src.width, min(side, src.rows - top)
        params: Any
        if has_2dv2:
            steps = round_up(src.across, side // src.width)
            params = LoadData2DParamsV2(0, 0, side // LINES, steps, src.down, dst.across, True)
        elif bits == 16:
            params = LoadData2DParams(repeat_times=src.across, src_stride=src.down, if_transpose=True)
        else:
            function, square = _square_load(arch, src)
            for left in range(0, src.columns, side):
                offsets = (to + left * side, origin + left * src.down * LINES)
                yield Call(function, *offsets, (square,), rows * min(side, src.columns - left))
            continue
        yield Call(load_data, to, origin, (params,), rows * src.columns)


def _square_load(arch: int, src: Layout) -> tuple[Callable[..., None], Any]:
    """The instruction that transposes one square of 4-bit or 8-bit elements into L0B, and its parameters."""
    forms, side = LOADS[arch].forms, src.width
    if "Transpose" not in forms and "3Dv2" in forms and src.dtype.bits == 8:
        return load_data, LoadData3DParamsV2((0, 0, 0, 0), 1, side, side, side, side)
    return load_data_with_transpose, LoadData2dTransposeParams(repeat_times=1)


def spare_bytes(buffer: Buffer, arch: int, layout: Layout, transposed: bool = False) -> int:
    """Room after a tensor for instructions that work in larger units than its layout."""
    if buffer is Buffer.GM:
        return (
            0
            if has_path(Form.PADDED, buffer, Buffer.UB, arch)
            and has_path(Form.ND2NZ, buffer, Buffer.L1, arch)
            else BLOCK
        )
    if transposed and buffer is Buffer.L0A:  # whole squares are written
        side = max(LINES, layout.width)
        squares = layout.bytes_of(round_up(layout.rows, side) * round_up(layout.columns, side))
        return squares - layout.stored_bytes
    if buffer not in (Buffer.L1, Buffer.L0B) or layout.order == "ND":
        return 0
    side = max(LINES, layout.width)
    if layout.width < LINES:  # a square is two fractals side by side
        return (
            layout.across % 2 * layout.down if buffer is Buffer.L1 else layout.down % 2 * layout.across
        ) * FRACTAL
    count = layout.down if buffer is Buffer.L1 else layout.across
    return (ceil_div(count * LINES, side) * side // LINES - count) * FRACTAL
