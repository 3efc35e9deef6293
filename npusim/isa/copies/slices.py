"""DataCopy of a slice of an N-dimensional tensor. Dimension 0 is the innermost."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

from npusim.chip.hardware import Buffer
from npusim.isa.copies.atomics import ATOMIC, Atomic, under_atomic_mode
from npusim.isa.copies.draft import CopyDraft
from npusim.isa.copies.paths import Form
from npusim.isa.draft import BLOCK, FIELD_RANGE
from npusim.isa.issuer import Issuer
from npusim.program.findings import Location, rule
from npusim.program.footprint import Footprint
from npusim.program.operands import Operand
from npusim.program.plan import Plan, Port, Target
from npusim.program.steps import Move

SLICE_SHAPE = rule(
    "slice-shape",
    "range",
    "error",
    "A slice leaves its shape, or its two sides do not select the same bursts.",
)
SLICE_ALIGNMENT = rule(
    "slice-alignment", "alignment", "error", "A burst of a slice starts off a block in UB."
)
PYASC_SLICE_DEFAULT = rule(
    "pyasc-slice-default",
    "portability",
    "warning",
    "pyasc replaces a slice's `end_index` or `burst_len` of 0 with 31 or 32.",
)

_MAX_DIMENSIONS = 8
_MAX_ROWS = 1536


class SliceInfo(Struct):
    """One dimension. `end_index` is inclusive, `stride` is a gap, and `burst_len` counts 32 B blocks."""

    start_index: int = 0
    end_index: int = 31
    stride: int = 0
    burst_len: int = 32
    shape_value: int = 0


Shape = tuple[int, ...]
_Fields = tuple[tuple[int, ...], ...]


class _Side(NamedTuple):
    """What one side selects, in elements."""

    first: int
    rows: list[tuple[int, int]]  # (count, stride), outermost first
    burst_pitch: int

    @property
    def row_count(self) -> int:
        return prod(count for count, _ in self.rows)


def copy_slice(
    core: Issuer,
    where: Location,
    dst: Operand,
    src: Operand,
    dst_slices: Sequence[SliceInfo],
    src_slices: Sequence[SliceInfo],
    dim_value: int,
    shapes: tuple[Shape, Shape] = ((), ()),
) -> None:
    """`shapes`, of dst and src and innermost first, apply if the source's first `shape_value` is 0."""
    sides = (tuple(map(astuple, dst_slices)), tuple(map(astuple, src_slices)))
    core.issue(where, _plan, (sides, dim_value, shapes, core.registers.get(ATOMIC)), dst, src)


def _plan(
    target: Target,
    ports: tuple[Port, ...],
    sides: tuple[_Fields, _Fields],
    dimensions: int,
    shapes: tuple[Shape, Shape],
    atomic: Atomic | None,
) -> Plan:
    draft = CopyDraft("data_copy", target, ports)
    if not draft.route(Form.SLICE):
        return draft.nothing()
    most = min(_MAX_DIMENSIONS, *map(len, sides))
    if not 1 <= dimensions <= most:
        draft.report(
            FIELD_RANGE,
            f"dim_value is {dimensions}, outside 1 to {most}; give a SliceInfo per dimension on each side, for at "
            f"most {_MAX_DIMENSIONS} dimensions",
        )
        return draft.nothing()
    draft.require_one_dtype()
    uses_shapes = SliceInfo(*sides[1][0]).shape_value == 0
    dst, src = (
        _checked_slices(draft, role, fields[:dimensions], shape if uses_shapes else None)
        for role, fields, shape in zip(draft.roles, sides, shapes, strict=True)
    )
    width = src[0].burst_len * 8 * BLOCK // draft.src.bits
    to, origin = _selection(dst, width), _selection(src, width)
    bursts = _check_agreement(draft, dst, src, to, origin, width)
    local = 0 if draft.dst.buffer is Buffer.UB else 1
    _check_alignment(draft, (to, origin)[local], width)
    draft.vendor_extent(local, draft.nbytes(prod(dimension.shape_value for dimension in dst)))
    rows = origin.row_count
    if not (bursts and 0 < rows == to.row_count <= _MAX_ROWS):
        return draft.nothing()
    steps = under_atomic_mode(draft, _moves(draft, to, origin, bursts, width), atomic)
    return draft.transfer(steps, draft.nbytes(rows * bursts * width), bursts=rows * bursts, commands=rows)


def _checked_slices(draft: CopyDraft, role: str, fields: _Fields, shape: Shape | None) -> list[SliceInfo]:
    slices = []
    for axis, values in enumerate(fields):
        named = zip(SliceInfo.__struct_fields__, values, strict=True)
        info = SliceInfo(*(draft.field(f"{role} {name}", value, bits=32) for name, value in named))
        if not (info.end_index and info.burst_len):
            message = f"dimension {axis} of {role} has an end_index or burst_len of 0, which pyasc replaces"
            draft.report(PYASC_SLICE_DEFAULT, f"{message} with 31 or 32; avoid 0")
        if shape is not None:
            info.shape_value = shape[axis] if axis < len(shape) else 0
        if not info.start_index < info.end_index < info.shape_value:
            fix = "end_index is inclusive, and a dimension of one row must be left out"
            draft.report(
                SLICE_SHAPE,
                f"dimension {axis} of {role} needs start_index < end_index < shape, but has {info.start_index:,}, "
                f"{info.end_index:,} and {info.shape_value:,}; "
                f"{fix if info.shape_value else 'give a shape_value, or the tensor a shape info'}",
                "slice",
            )
        if axis and info.burst_len != 1:
            message = f"dimension {axis} of {role} has burst_len {info.burst_len:,}; above dimension 0, use 1"
            draft.report(SLICE_SHAPE, message, "slice")
        slices.append(info)
    return slices


def _selection(slices: list[SliceInfo], width: int) -> _Side:
    first, pitch = slices[0].start_index, slices[0].shape_value
    rows: list[tuple[int, int]] = []
    for info in slices[1:]:
        first += info.start_index * pitch
        count = len(range(info.start_index, info.end_index + 1, info.stride + 1))
        rows.insert(0, (count, (info.stride + 1) * pitch))
        pitch *= info.shape_value
    return _Side(first, rows, width + slices[0].stride)


def _check_agreement(
    draft: CopyDraft, dst: list[SliceInfo], src: list[SliceInfo], to: _Side, origin: _Side, width: int
) -> int:
    """Check that both sides select the same, and give the bursts per row."""
    span = max(src[0].end_index - src[0].start_index + 1 + src[0].stride, 0)
    bursts, rest = divmod(span, origin.burst_pitch) if width else (0, span)
    faults = {
        f"src selects {origin.row_count:,} rows and dst {to.row_count:,}; make them equal": (
            origin.row_count != to.row_count
        ),
        f"{origin.row_count:,} rows are selected, above the limit of {_MAX_ROWS:,}; split the call": (
            origin.row_count > _MAX_ROWS
        ),
        f"burst_len is {src[0].burst_len:,} blocks in src and {dst[0].burst_len:,} in dst; make them equal": (
            src[0].burst_len != dst[0].burst_len
        ),
        f"elements {src[0].start_index:,} to {src[0].end_index:,} of a src row are not whole bursts of {width:,} "
        f"with gaps of {src[0].stride:,}; put end_index on the last element of a burst": rest,
    }
    for message, applies in faults.items():
        if applies:
            draft.report(SLICE_SHAPE, message, "slice")
    return bursts


def _check_alignment(draft: CopyDraft, local: _Side, width: int) -> None:
    starts = [local.first, *(local.first + stride for count, stride in local.rows if count > 1)]
    stray = next((start for start in starts if draft.nbytes(start) % BLOCK), None)
    if stray is not None:
        well_formed = not any(check.id == "slice" for check in draft.vendor)  # else the vendor reaches no row
        draft.report(
            SLICE_ALIGNMENT,
            f"a row starts at element {stray:,} of the UB tensor, byte {draft.nbytes(stray):,}, which is not a "
            f"multiple of {BLOCK} B; make start_index and the shape of dimension 0 whole blocks",
            "align" if well_formed else None,
        )
    gap = draft.nbytes(local.burst_pitch - width)
    if gap % BLOCK:
        message = (
            f"the gap between bursts in UB is {gap:,} B, not a multiple of {BLOCK} B; round the stride up"
        )
        draft.report(SLICE_ALIGNMENT, message, "slice")


def _moves(draft: CopyDraft, to: _Side, origin: _Side, bursts: int, width: int) -> list[Move]:
    def cells(operand: int, side: _Side, first: int, rows: list[tuple[int, int]]) -> Footprint:
        dims = [(count, draft.nbytes(stride)) for count, stride in (*rows, (bursts, side.burst_pitch))]
        return Footprint.bursts(operand, draft.nbytes(first), draft.nbytes(width), *dims)

    if [count for count, _ in to.rows] == [count for count, _ in origin.rows]:
        return [Move(cells(0, to, to.first, to.rows), cells(1, origin, origin.first, origin.rows))]
    return [
        Move(cells(0, to, target, []), cells(1, origin, source, []))
        for target, source in zip(_row_starts(to), _row_starts(origin), strict=True)
    ]


def _row_starts(side: _Side) -> list[int]:
    starts = [side.first]
    for count, stride in side.rows:
        starts = [start + index * stride for start in starts for index in range(count)]
    return starts
