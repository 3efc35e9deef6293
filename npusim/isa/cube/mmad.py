"""Mmad: C = init + A x B, on fractals whose layout follows from m, n and k alone."""

from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from npusim.chip.architectures import Architecture
from npusim.chip.hardware import Buffer, Pipe
from npusim.isa.copies.paths import table_arch
from npusim.isa.cube.products import PRODUCTS, SYNONYMS, cell_type, decoder
from npusim.isa.cube.shared import LINE, checked_unit_flag, start_of
from npusim.isa.draft import (
    BLOCK,
    DTYPE_MISMATCH,
    FIELD_RANGE,
    FRACTAL,
    NO_OP,
    NO_PATH,
    UNSUPPORTED_DTYPE,
    Draft,
    ceil_div,
)
from npusim.isa.issuer import Issuer
from npusim.program.findings import Location, rule
from npusim.program.footprint import Array, Footprint
from npusim.program.operands import Operand
from npusim.program.plan import Matrix, Plan, Port, Target
from npusim.program.steps import Compute, Fill, Step
from npusim.program.work import CubeWork
from npusim.tensors.dtypes import DataType

BIAS_IGNORED = rule(
    "bias-ignored",
    "range",
    "warning",
    "Mmad is given a bias, but `cmatrix_init_val` makes it start from zero.",
)
IGNORED_OPTION = rule("mmad-option-ignored", "range", "warning", "An Mmad option has no effect on this chip.")

HF32 = "hf32"  # the register: (on, ties go towards zero)
HF32_OFF = (False, False)
_MAX_SIZE = 4095
SELF_ORDERED_FRACTALS = 10
_C, _A, _B, _BIAS = range(4)
_BUFFERS = (Buffer.L0C, Buffer.L0A, Buffer.L0B, Buffer.BT)


class MmadParams(Struct):
    """A is m x k and B is k x n. A field left at None is off, except `cmatrix_init_val`, which is on.

    C starts from zero if `cmatrix_init_val` and not `is_bias`; else from the bias table if `cmatrix_source`
    or a bias is given; else from its old value. The last two fields are those of the C++ API.
    """

    m: int = 0
    n: int = 0
    k: int = 0
    is_bias: bool | None = None
    fm_offset: int | None = None
    en_ssparse: bool | None = None
    en_winograd_a: bool | None = None
    en_winograd_b: bool | None = None
    unit_flag: int | None = None
    cmatrix_source: bool | None = None
    cmatrix_init_val: bool | None = None
    k_direction_align: bool = False
    disable_gemv: bool = False

    @property
    def starts_from_zero(self) -> bool:
        return (self.cmatrix_init_val is None or bool(self.cmatrix_init_val)) and not self.is_bias


def mmad(
    core: Issuer,
    where: Location,
    dst: Operand,
    fm: Operand,
    weights: Operand,
    params: MmadParams,
    bias: Operand | None = None,
) -> None:
    fields, operands = mmad_operands(where, dst, fm, weights, params, bias)
    core.issue(where, plan_mmad, (fields, core.registers.get(HF32, HF32_OFF)), *operands)


def mmad_operands(
    where: Location, dst: Operand, fm: Operand, weights: Operand, params: MmadParams, bias: Operand | None
) -> tuple[tuple[Any, ...], tuple[Operand, ...]]:
    """The fields and the operands. With `cmatrix_source` and no `bias`, the bias starts the bias table."""
    if bias is None and params.cmatrix_source and not params.starts_from_zero:
        bias = start_of(Buffer.BT, dst.port.dtype, where)
    return astuple(params), (dst, fm, weights) if bias is None else (dst, fm, weights, bias)


def set_hf32(
    core: Issuer, where: Location, *, on: bool | None = None, ties_to_zero: bool | None = None
) -> None:
    """Set whether float32 inputs are cut to HF32, or how they are rounded to it."""
    was_on, tied = core.registers.get(HF32, HF32_OFF)
    line = where if on is not None else core.registers.line_of(HF32) or where
    value = (was_on if on is None else on, tied if ties_to_zero is None else ties_to_zero)
    core.registers.set(HF32, value, line)


def plan_mmad(
    target: Target,
    ports: tuple[Port, ...],
    fields: tuple[Any, ...],
    hf32: tuple[bool, bool],
    name: str = "mmad",
) -> Plan:
    draft, p = Draft(name, target, ports, ("dst", "fm", "filter", "bias")), MmadParams(*fields)
    cube = target.features
    if not _check_buffers(draft, cube):
        return draft.finish(Pipe.M)
    p.m, p.n, p.k = (draft.whole(name, getattr(p, name)) for name in "mnk")
    if not (p.m and p.n and p.k):
        draft.report(
            NO_OP, f"m, n and k are {p.m:,}, {p.n:,} and {p.k:,}, so nothing is computed; skip the call"
        )
        return draft.finish(Pipe.M)
    p.m, p.n, p.k = (draft.field(name, getattr(p, name), _MAX_SIZE, unit="elements") for name in "mnk")
    unit_flag = checked_unit_flag(draft, p.unit_flag or 0)
    _check_options(draft, cube, p)
    if not (_check_types(draft, p) and p.m and p.n and p.k):
        return draft.finish(Pipe.M)
    draft.alignments[_C] = LINE * LINE * ports[_C].bits // 8
    dtype = ports[_A].dtype
    return draft.finish(
        Pipe.M,
        _steps(draft, cube, p, hf32),
        CubeWork(p.m, p.n, p.k, dtype, hf32=hf32[0] and dtype is DataType.FP32),
        unit_flag=unit_flag,
        self_ordered=(p.m // LINE) * (p.n // LINE) >= SELF_ORDERED_FRACTALS,
    )


def _steps(draft: Draft, cube: Architecture, p: MmadParams, hf32: tuple[bool, bool]) -> list[Step]:
    """Operands are whole fractals, as (fractal row, line, fractal column, cell); padding feeds no result."""
    m, n, k = p.m, p.n, p.k
    a, b = _inputs(draft, cube, p)
    size, result = draft.ports[_C].bits // 8, draft.ports[_C].dtype
    m1, n1 = ceil_div(m, LINE), ceil_div(n, LINE)
    line, band = LINE * size, m1 * LINE * LINE * size
    c = Footprint(_C, 0, (m, n1, LINE), (line, band, size), result.numpy)
    sources = [a, b]
    if not p.starts_from_zero:
        has_bias = len(draft.ports) > _BIAS
        sources.append(Footprint(_BIAS, 0, (1, n), (0, size), result.numpy) if has_bias else c)
    decode_a, decode_b = (decoder(draft.ports[operand].dtype, k, *hf32) for operand in (_A, _B))
    a_lines = a.shape[0] * a.shape[1]
    live_cells = ceil_div(k * draft.ports[_A].bits, 8 * a.width)
    total = np.float32 if result.is_float else np.int32

    def multiply(left: Array, right: Array, init: Array | None = None) -> Array:
        rows = decode_a(left).reshape(a_lines, -1)[:m, :k]
        columns = decode_b(right).reshape(n1 * LINE, -1)[:, :k]
        product: Array = (rows @ columns.T).astype(total, copy=False)
        if init is not None:
            product = add_initial(product, init)
        return product.reshape(c.shape).astype(c.dtype, copy=False)

    def spread(left: Array, right: Array, init: Array | None = None) -> Array:
        rows = left.reshape(a_lines, -1)[:m, :live_cells].max(axis=1)
        columns = right.reshape(n1 * LINE, -1)[:, :live_cells].max(axis=1)
        tags: Array = np.maximum.outer(rows, columns)
        if init is not None:
            init = init.reshape(len(init), -1)[:, :n]
            tags[:, :n] = np.maximum(tags[:, :n], init)
        return tags.reshape(c.shape)

    steps: list[Step] = [Compute(c, tuple(sources), multiply, spread)]
    if m % LINE:
        steps.append(Fill(Footprint.bursts(_C, m * line, -m % LINE * line, (n1, band)), None))
    if n % LINE:
        first = (n1 - 1) * band + n % LINE * size
        steps.append(Fill(Footprint.bursts(_C, first, -n % LINE * size, (m, line)), None))
    draft.bounds_hints[_C] = f"m x n, {m:,} x {n:,}, takes {m1 * LINE:,} x {n1 * LINE:,} in whole fractals"
    return steps


def add_initial(product: Array, init: Array) -> Array:
    """Add the old C, in fractals, or a bias row that stops at column n. Integers saturate."""
    product = product if init.ndim == 2 else product.reshape(init.shape)
    part = product[:, : init.shape[1]] if init.ndim == 2 else product
    if init.dtype == np.int32:
        part[...] = np.add(part, init, dtype=np.int64).clip(-(1 << 31), (1 << 31) - 1)
    else:
        np.add(part, init, out=part, casting="unsafe")
    return product


def _inputs(draft: Draft, cube: Architecture, p: MmadParams) -> tuple[Footprint, Footprint]:
    """The rows of A and the columns of B."""
    bits, cell = draft.ports[_A].bits, np.dtype(cell_type(draft.ports[_A].dtype))
    size, per_line = cell.itemsize, 8 * BLOCK // bits
    m1, n1, k1 = ceil_div(p.m, LINE), ceil_div(p.n, LINE), ceil_div(p.k, per_line)
    cells = BLOCK // size
    b = Footprint(_B, 0, (n1, LINE, k1, cells), (FRACTAL, BLOCK, n1 * FRACTAL, size), cell)
    draft.matrices.append(Matrix(_B, n1, k1, FRACTAL, n1 * FRACTAL))
    depth = k1 * per_line
    draft.bounds_hints[_B] = f"k x n, {p.k:,} x {p.n:,}, takes {depth:,} x {n1 * LINE:,} in whole fractals"
    if p.m == 1 and not (p.disable_gemv and cube.can_disable_gemv):
        if k1 > 1:
            draft.matrices.append(Matrix(_A, 1, k1, 0, BLOCK))
        return Footprint(_A, 0, (1, 1, ceil_div(p.k * bits, 8 * size)), (0, 0, size), cell), b
    if cube.a_is_nz:
        down, across = FRACTAL, m1 * FRACTAL
    else:
        aligns = p.k_direction_align and cube.can_align_k and bits == 32
        down, across = (2 * ceil_div(p.k, LINE) if aligns else k1) * FRACTAL, FRACTAL
    draft.bounds_hints[_A] = f"m x k, {p.m:,} x {p.k:,}, takes {m1 * LINE:,} x {depth:,} in whole fractals"
    draft.matrices.append(Matrix(_A, m1, k1, down, across))
    return Footprint(_A, 0, (m1, LINE, k1, cells), (down, BLOCK, across, size), cell), b


def _check_buffers(draft: Draft, cube: Architecture) -> bool:
    if len(draft.ports) > _BIAS and not cube.has_bias_table:
        draft.report(
            NO_PATH,
            f"architecture {draft.target.arch} has no bias table; add the bias on the vector unit afterwards",
        )
        return False
    for role, operand, buffer in zip(draft.roles, draft.ports, _BUFFERS, strict=False):
        if operand.buffer is not buffer:
            draft.report(
                NO_PATH, f"{role} is in {operand.buffer.name}, but must be in {buffer.name}; move it there"
            )
            return False
    return True


def _check_options(draft: Draft, cube: Architecture, p: MmadParams) -> None:
    if len(draft.ports) > _BIAS:
        draft.advised_alignments[_BIAS] = 128  # the manual asks for 64 B, the vendor's checker for 128 B
        if p.starts_from_zero:
            draft.report(
                BIAS_IGNORED, "the bias is not added while cmatrix_init_val is True; set it to False"
            )
    if p.m == 1 and p.disable_gemv and not cube.can_disable_gemv:
        draft.report(
            IGNORED_OPTION,
            f"architecture {draft.target.arch} has no disable_gemv, so with m = 1 it reads fm as k elements in a "
            "row; pass m = 16 to keep the fractal layout",
        )
    for name in ("fm_offset", "en_ssparse", "en_winograd_a", "en_winograd_b"):
        if getattr(p, name):
            draft.report(
                IGNORED_OPTION, f"{name} does nothing from architecture 2201 on, nor in npusim; drop it"
            )


def _check_types(draft: Draft, p: MmadParams) -> bool:
    """Report types that this chip lacks. True if any chip has them, so that the product is known."""
    c, a, b = (SYNONYMS.get(operand.dtype, operand.dtype) for operand in draft.ports[:_BIAS])
    arch, has_bias = table_arch(draft.target.arch), len(draft.ports) > _BIAS
    if arch not in PRODUCTS.get((a, b, c), ()):
        here = [types for types, archs in PRODUCTS.items() if arch in archs]
        results = " or ".join(str(types[2]) for types in here if types[:2] == (a, b))
        inputs = ", ".join(dict.fromkeys(str(types[0]) for types in here))
        draft.report(
            UNSUPPORTED_DTYPE,
            f"architecture {draft.target.arch} does not multiply {a} by {b} into {c}; "
            f"{f'make dst {results}' if results else f'it takes pairs of {inputs}'}",
        )
    if a is DataType.INT4 and p.k % 2:
        draft.report(FIELD_RANGE, f"k is {p.k:,}, but must be even for int4; pad it with a zero")
    if has_bias and draft.ports[_BIAS].dtype is not c:
        draft.report(DTYPE_MISMATCH, f"bias is {draft.ports[_BIAS].dtype} but dst is {c}; make the bias {c}")
    return (a, b, c) in PRODUCTS
