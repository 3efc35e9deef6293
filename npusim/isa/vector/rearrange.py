"""Instructions that move elements to fixed places: broadcast to blocks, and the transposes."""

import numpy as np

from npusim.errors import Unsupported
from npusim.isa.draft import BLOCK, FIELD_RANGE, ceil_div
from npusim.isa.issuer import Issuer
from npusim.isa.vector import overlap
from npusim.isa.vector.checks import REPEAT, VectorDraft
from npusim.isa.vector.lanes import Span, Track, Walk, check_block_stride, lanes_of
from npusim.isa.vector.overlap import Gap
from npusim.isa.vector.params import BrcbRepeatParams, TransDataTo5HDParams, TransposeParamsExt, TransposeType
from npusim.isa.vector.scratch import spoil
from npusim.program.findings import Location, rule
from npusim.program.footprint import Footprint
from npusim.program.operands import Operand
from npusim.program.plan import Plan, Port, Target
from npusim.program.steps import Compute, Move, Step

MISALIGNED_OFFSET = rule(
    "misaligned-offset",
    "alignment",
    "error",
    "An entry of an offset table or address list is not on the element or block boundary that it needs.",
)

SIDE = 16  # rows of a transposed tile
_TILE = SIDE * BLOCK
_MAX_EXTENT = 4095


def brcb(
    core: Issuer, where: Location, dst: Operand, src: Operand, repeats: int, params: BrcbRepeatParams
) -> None:
    """Each repeat spreads eight elements over eight blocks."""
    values = (repeats, params.dst_blk_stride, params.dst_rep_stride, overlap.tensor_gap(dst, src))
    core.issue(where, _plan_brcb, values, dst, src)


def _plan_brcb(
    target: Target,
    ports: tuple[Port, ...],
    repeats: int,
    block_stride: int,
    repeat_stride: int,
    distance: Gap,
) -> Plan:
    draft = VectorDraft("brcb", target, ports, ("dst", "src0"))
    repeats = draft.repeats("repeat_times", repeats)
    widths = (1, 2, 4, 8) if target.features.more_vector_types else (2, 4)
    if not (
        draft.in_ub()
        and draft.same_dtype(0, 1)
        and draft.has_width(0, *widths)
        and draft.has_work(repeat_times=repeats)
    ):
        return draft.nothing()
    dtype = draft.dtype(0)
    track = Track(
        0, dtype, draft.stride("dst_blk_stride", block_stride), draft.stride("dst_rep_stride", repeat_stride)
    )
    walk = Walk(lanes_of(dtype), (Span(0, repeats, (1 << lanes_of(dtype)) - 1),))
    check_block_stride(draft, walk, track, "dst_blk_stride")
    size, shape = dtype.bits // 8, (repeats, 8, track.per_block)
    dst = Footprint(0, 0, shape, (track.repeat_stride * BLOCK, track.block_stride * BLOCK, size), f"u{size}")
    src = Footprint(1, 0, shape, (8 * size, size, 0), f"u{size}")
    if overlap.reaches_unread(
        dst, src, distance
    ):  # production kernels write over what earlier repeats have read
        overlap.forbid(draft, dst, src, distance)
    return draft.one_pass([Move(dst, src)], "simple", repeats, [walk.stream(track, writes=True)])


def transpose(core: Issuer, where: Location, dst: Operand, src: Operand) -> None:
    """One 16 x 16 tile of 2-byte elements; it may be in place."""
    core.issue(where, _plan_tile, (overlap.gap(dst, _TILE, src, _TILE),), dst, src)


def _plan_tile(target: Target, ports: tuple[Port, ...], distance: Gap) -> Plan:
    draft = VectorDraft("transpose", target, ports)
    if not (draft.in_ub() and draft.same_dtype(0, 1) and draft.has_width(0, 2)):
        return draft.nothing()
    if distance:
        overlap.report(draft, {overlap.Clash.PARTIAL}, 1, distance)
    step = Move(
        Footprint(0, 0, (SIDE, SIDE), (BLOCK, 2), "u2"), Footprint(1, 0, (SIDE, SIDE), (2, BLOCK), "u2")
    )
    return draft.one_pass([step], "transpose", _TILE // REPEAT)


def permute(
    core: Issuer, where: Location, dst: Operand, src: Operand, scratch: Operand, params: TransposeParamsExt
) -> None:
    """`transpose` with parameters: one tile, or a dense array between NCHW and NHWC."""
    kind = TransposeType(params.transpose_type)
    if kind is TransposeType.TRANSPOSE_ND2ND_B16:
        transpose(core, where, dst, src)
    elif kind in (TransposeType.TRANSPOSE_NCHW2NHWC, TransposeType.TRANSPOSE_NHWC2NCHW):
        sizes = (params.n_size, params.c_size, params.h_size * params.w_size)
        core.issue(where, _plan_permute, (kind, *sizes, overlap.tensor_gap(dst, src)), dst, src, scratch)
    else:
        raise Unsupported(f"asc.transpose with {kind.name}")


def _plan_permute(
    target: Target, ports: tuple[Port, ...], kind: TransposeType, n: int, c: int, area: int, distance: Gap
) -> Plan:
    draft = VectorDraft("transpose", target, ports, ("dst", "src", "shared_tmp_buffer"))
    n, c = draft.field("n_size", int(n)), draft.field("c_size", int(c), _MAX_EXTENT)
    area = draft.field("h_size * w_size", int(area), _MAX_EXTENT)
    if not (
        draft.in_ub()
        and draft.same_dtype(0, 1)
        and draft.has_width(0, 1, 2, 4)
        and draft.has_work(n_size=n, c_size=c, **{"h_size * w_size": area})
    ):
        return draft.nothing()
    size = ports[0].bits // 8
    if area * size % BLOCK:
        draft.report(
            FIELD_RANGE, f"a channel has {area * size:,} B, not a multiple of 32; pad h_size or w_size"
        )
    planar, interleaved = (c * area * size, area * size, size), (c * area * size, size, c * size)
    to_nhwc = kind is TransposeType.TRANSPOSE_NCHW2NHWC
    dst = Footprint(0, 0, (n, c, area), interleaved if to_nhwc else planar, f"u{size}")
    src = Footprint(1, 0, (n, c, area), planar if to_nhwc else interleaved, f"u{size}")
    overlap.forbid(draft, dst, src, distance)
    units, unit = c + 2 if to_nhwc else 2 * c + 1, 2 * _TILE if size == 1 else _TILE
    draft.bounds_hints[2] = f"{c:,} channels need {units:,} units of {unit:,} B"
    # The data goes through the scratch tensor, and so is transposed twice.
    return draft.one_pass(
        [Move(dst, src), *spoil(2, units * unit)], "transpose", 2 * ceil_div(dst.high, REPEAT), sized_by=0
    )


def transpose_blocks(
    core: Issuer,
    where: Location,
    dst: Operand,
    dst_blocks: tuple[int, ...],
    src: Operand,
    src_blocks: tuple[int, ...],
    params: TransDataTo5HDParams,
    *tables: Operand,
) -> None:
    """`trans_data_to_5hd`, given each side's 16 blocks as byte offsets, and any tensors that listed them."""
    halves = (bool(params.dst_high_half), bool(params.src_high_half))
    strides = (params.dst_rep_stride, params.src_rep_stride)
    reach = [
        max(blocks, default=0) + BLOCK * (stride * params.repeat_times + 1)
        for blocks, stride in zip((dst_blocks, src_blocks), strides, strict=True)
    ]
    distance = overlap.gap(dst, reach[0], src, reach[1])
    values = (dst_blocks, src_blocks, halves, params.repeat_times, strides, distance)
    core.issue(where, _plan_blocks, values, dst, src, *tables)


def _plan_blocks(
    target: Target,
    ports: tuple[Port, ...],
    dst_blocks: tuple[int, ...],
    src_blocks: tuple[int, ...],
    high_halves: tuple[bool, bool],
    repeats: int,
    strides: tuple[int, int],
    distance: Gap,
) -> Plan:
    draft = VectorDraft(
        "trans_data_to_5hd", target, ports, ("dst", "src", "dst's address list", "src's address list")
    )
    repeats = draft.repeats("repeat_times", repeats)
    if not (
        draft.in_ub()
        and draft.same_dtype(0, 1)
        and draft.has_width(0, 1, 2, 4)
        and draft.has_work(repeat_times=repeats)
    ):
        return draft.nothing()
    size = ports[0].bits // 8
    i, j = np.ogrid[:SIDE, : min(SIDE, BLOCK // size)]
    dst_half, src_half = (SIDE * half if size == 1 else 0 for half in high_halves)
    to, origin = np.array(dst_blocks), np.array(src_blocks)
    places = (
        to[2 * j + i // 8] + i % 8 * size if size == 4 else to[j] + i * size + dst_half,
        origin[i] + j * size + src_half,
    )
    moves = np.arange(repeats)[:, None, None] + (repeats == 1)  # a lone repeat is moved on by one stride
    sides = []
    for side, blocks in enumerate((to, origin)):
        role = draft.roles[side]
        if (blocks % BLOCK).any():
            entry = int(np.argmax(blocks % BLOCK != 0))
            draft.report(MISALIGNED_OFFSET, f"entry {entry} of {role} does not start on a 32 B block")
        stride = draft.stride(f"{role}_rep_stride", strides[side])
        if repeats == 1 and stride:
            draft.bounds_hints[side] = f"a single repeat is moved on by {role}_rep_stride, so pass 0"
        sides.append(Footprint.scattered(side, places[side] + moves * stride * BLOCK, f"u{size}"))
    dst, src = sides
    overlap.check_listed(draft, dst, src, distance)
    step: Step = Move(dst, src)
    if len(ports) > 2:
        tables = [Footprint.bursts(operand, 0, 8 * SIDE) for operand in (2, 3)]
        step = Compute(dst, (src, *tables), lambda values, *_: values, lambda tags, *_: tags)
    return draft.one_pass([step], "transpose", repeats * _TILE // REPEAT, sized_by=0)
