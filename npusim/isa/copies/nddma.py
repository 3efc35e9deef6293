"""NDDMA: the 950's copy from GM to UB by up to five nested loops over elements, with padding on each side."""

from collections.abc import Sequence
from itertools import pairwise
from math import prod
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

from npusim.chip.hardware import Buffer, Pipe
from npusim.errors import InputError
from npusim.isa.copies.draft import CopyDraft
from npusim.isa.copies.pad_register import Number, is_zero, number_key, pad_element
from npusim.isa.copies.padded import PADDING_LIMIT
from npusim.isa.copies.paths import Form, has_path
from npusim.isa.draft import FIELD_RANGE, NO_PATH, Draft
from npusim.isa.issuer import Issuer
from npusim.program.findings import Location
from npusim.program.footprint import Footprint
from npusim.program.operands import Operand
from npusim.program.plan import Plan, Port, Target
from npusim.program.steps import Fill, Move, Step
from npusim.program.work import ScalarWork

UNSET_PAD = 0xFFFF
_MOST_LOOPS = 5


class NdDmaLoopInfo(Struct):
    """An entry for each loop, innermost first, all in elements. Strides run from start to start."""

    loop_src_stride: Sequence[int] = ()
    loop_dst_stride: Sequence[int] = ()
    loop_size: Sequence[int] = ()
    loop_lp_size: Sequence[int] = ()
    loop_rp_size: Sequence[int] = ()


class NdDmaParams(Struct):
    """The loops, and the value that pads them."""

    loop_info: NdDmaLoopInfo
    constant_value: float = 0


class NdDmaConfig(Struct, frozen=True):
    """Whether padding repeats the nearest element; and, if set, one left or right padding for every loop."""

    is_nearest_value_mode: bool = False
    loop_lp_size: int = UNSET_PAD
    loop_rp_size: int = UNSET_PAD
    asc_optimize: bool = False


class _Loop(NamedTuple):
    src_stride: int
    dst_stride: int
    size: int
    left: int
    right: int

    @property
    def padded(self) -> int:
        return self.left + self.size + self.right


_PLAIN = NdDmaConfig()


def copy_nddma(
    core: Issuer,
    where: Location,
    dst: Operand,
    src: Operand,
    params: NdDmaParams,
    config: NdDmaConfig = _PLAIN,
) -> None:
    info = tuple(map(tuple, astuple(params.loop_info)))
    core.issue(where, _plan, (info, number_key(params.constant_value), config), dst, src)


def invalidate_cache(core: Issuer, where: Location) -> None:
    core.issue(where, plan_register, ("nd_dma_dci", Form.NDDMA))


def plan_register(target: Target, ports: tuple[Port, ...], name: str, form: Form) -> Plan:
    """The plan of a call that only prepares the copies of one form."""
    draft = Draft(name, target, ports)
    if not has_path(form, Buffer.GM, Buffer.UB, target.arch):
        draft.report(NO_PATH, f"architecture {target.arch} has no {form.value}; remove the call")
    return draft.finish(Pipe.S, (), ScalarWork("register"))


def _plan(
    target: Target,
    ports: tuple[Port, ...],
    info: tuple[tuple[int, ...], ...],
    value: Number,
    config: NdDmaConfig,
) -> Plan:
    draft = CopyDraft("data_copy", target, ports)
    draft.has_vendor_ids = False
    if not draft.route(Form.NDDMA):
        return draft.nothing()
    loops = _checked_loops(draft, info, config)
    if draft.is_empty(loop_size=min(loop.size for loop in loops)):
        return draft.nothing()
    draft.require_one_dtype()
    draft.require_widths((1, 2, 4, 8))
    width = draft.alignments[0] = max(draft.src.bits // 8, 1)
    if width == 8 and (config.is_nearest_value_mode or not is_zero(value)):
        draft.report(PADDING_LIMIT, f"{draft.src.dtype} can be padded with a constant_value of 0 only")

    def cells(
        operand: int, starts: Sequence[int], counts: Sequence[int], strides: Sequence[int]
    ) -> Footprint:
        offset = sum(start * loop.dst_stride for start, loop in zip(starts, loops, strict=False))
        in_bytes = tuple(stride * width for stride in reversed(strides))
        return Footprint(operand, offset * width, tuple(reversed(counts)), in_bytes, f"u{width}")

    src_strides, strides, sizes, lefts, _ = (list(column) for column in zip(*loops, strict=True))
    whole = cells(0, (), [loop.padded for loop in loops], strides)
    _check_order(draft, loops, whole)
    steps: list[Step] = [Move(cells(0, lefts, sizes, strides), cells(1, (), sizes, src_strides))]
    moved = prod(sizes)
    if config.is_nearest_value_mode:
        for axis, loop in enumerate(loops):
            still = [stride * (other != axis) for other, stride in enumerate(strides)]
            end = loop.left + loop.size
            for start, edge, sizes[axis] in ((0, loop.left, loop.left), (end, end - 1, loop.right)):
                to, origin = ([*[0] * axis, at, *lefts[axis + 1 :]] for at in (start, edge))
                steps.append(Move(cells(0, to, sizes, strides), cells(0, origin, sizes, still)))
            sizes[axis] = loop.padded
    elif whole.cells > moved:
        steps.insert(0, Fill(whole, pad_element((None, value), draft.src.dtype).view(whole.dtype)))
    draft.bounds_hints[0] = f"with its padding, the loops write {' x '.join(map(str, whole.shape))} elements"
    return draft.transfer(
        steps, moved * width, padding=(whole.cells - moved) * width, bursts=moved // _run_length(loops)
    )


def _checked_loops(draft: CopyDraft, info: tuple[tuple[int, ...], ...], config: NdDmaConfig) -> list[_Loop]:
    count = len(info[2])
    if not 1 <= count <= _MOST_LOOPS or any(len(entries) > count for entries in info):
        raise InputError(
            f"NdDmaLoopInfo takes 1 to {_MOST_LOOPS} loops, and no more entries in a list than loop_size"
        )
    loops = []
    for axis in range(count):
        src_stride, dst_stride, size, left, right = (
            entries[axis] if axis < len(entries) else 0 for entries in info
        )
        left = left if config.loop_lp_size == UNSET_PAD else config.loop_lp_size
        right = right if config.loop_rp_size == UNSET_PAD else config.loop_rp_size
        steps = size + left + right > 1  # a stride that is never taken may hold anything
        loops.append(
            _Loop(
                draft.wide_stride(f"loop_src_stride[{axis}]", src_stride * steps, 0, "elements"),
                draft.field(f"loop_dst_stride[{axis}]", dst_stride * steps, bits=20, unit="elements"),
                draft.field(f"loop_size[{axis}]", size, bits=20, unit="elements"),
                draft.field(f"loop_lp_size[{axis}]", left, bits=8, unit="elements", fix="fill dst first"),
                draft.field(f"loop_rp_size[{axis}]", right, bits=8, unit="elements", fix="fill dst first"),
            )
        )
    return loops


def _check_order(draft: CopyDraft, loops: list[_Loop], whole: Footprint) -> None:
    moving = [(axis, loop) for axis, loop in enumerate(loops) if loop.padded > 1]
    span = 1
    if all(inner.dst_stride < outer.dst_stride for (_, inner), (_, outer) in pairwise(moving)):
        for axis, loop in moving:
            if 0 < loop.dst_stride < span:
                message = f"loop_dst_stride[{axis}] is {loop.dst_stride:,} elements, inside the {span:,} of"
                draft.report(
                    FIELD_RANGE, f"{message} the loops within it; rising strides must not interleave"
                )
                return
            span += (loop.padded - 1) * loop.dst_stride
    draft.warn_of_overlap(whole, "a loop_dst_stride must step over the other loops and their padding")


def _run_length(loops: list[_Loop]) -> int:
    """How many elements lie end to end on both sides."""
    run = 1
    for loop in sorted(loops):
        if loop.src_stride == loop.dst_stride == run:
            run *= loop.size
    return run
