"""Products with a 4:2 sparse B: of each four elements along k, B keeps two, and an index says which."""

from dataclasses import replace
from typing import Any

import numpy as np
from msgspec.structs import astuple

from npusim.chip.hardware import INDEX_RATIO, Buffer, Pipe
from npusim.isa.cube.mmad import HF32_OFF, MmadParams, add_initial, mmad_operands, plan_mmad
from npusim.isa.cube.shared import LINE
from npusim.isa.draft import BLOCK, FRACTAL, NO_OP, NO_PATH, UNSUPPORTED_DTYPE, Draft, ceil_div
from npusim.isa.issuer import Issuer
from npusim.isa.load.matrix import LoadData2DParams
from npusim.isa.load.support import IGNORED_FIELD
from npusim.program.findings import Location
from npusim.program.footprint import Array, Footprint
from npusim.program.operands import Operand, Region
from npusim.program.plan import Plan, Port, Target, Violation, port
from npusim.program.steps import Compute, Move
from npusim.program.work import CubeWork, TransferWork
from npusim.tensors.dtypes import DataType

_INDEX_FRACTAL = FRACTAL // INDEX_RATIO
_LOAD_PORTS = [(Buffer.L0B, DataType.INT8), (Buffer.L1, DataType.INT8), (Buffer.L1, DataType.UINT8)]
_UNBOUNDED = 1 << 20  # the index overflows only where its matrix does


def load_data_with_sparse(
    core: Issuer, where: Location, dst: Operand, src: Operand, idx: Operand, params: LoadData2DParams
) -> None:
    core.issue(where, _plan_load, astuple(params), dst, src, idx, _index_of(dst))


def mmad_with_sparse(
    core: Issuer,
    where: Location,
    dst: Operand,
    fm: Operand,
    weights: Operand,
    params: MmadParams,
    bias: Operand | None = None,
) -> None:
    """`params.k` counts the columns of A, which are twice the rows that B keeps."""
    fields, operands = mmad_operands(where, dst, fm, weights, params, bias)
    core.issue(where, _plan_product, (fields,), *operands, _index_of(weights))


def _index_of(weights: Operand) -> Operand:
    whole = Region(Buffer.L0B_INDEX, 0, _UNBOUNDED, _UNBOUNDED, weights.region.where)
    return Operand(port(Buffer.L0B_INDEX, DataType.UINT8), weights.address // INDEX_RATIO, whole)


def _lacking(target: Target) -> str:
    return f"architecture {target.arch} has no sparse products; load the whole B and use mmad"


def _plan_load(target: Target, ports: tuple[Port, ...], *fields: Any) -> Plan:
    draft, p = (
        Draft("load_data_with_sparse", target, ports, ("dst", "src", "idx", "its index")),
        LoadData2DParams(*fields),
    )
    if not target.features.sparse_products:
        draft.report(NO_PATH, _lacking(target))
    for role, given, (buffer, dtype) in zip(draft.roles, ports, _LOAD_PORTS, strict=False):
        if given.buffer is not buffer:
            draft.report(
                NO_PATH, f"{role} is in {given.buffer.name}, but must be in {buffer.name}; move it there"
            )
        elif given.dtype is not dtype:
            draft.report(UNSUPPORTED_DTYPE, f"{role} is {given.dtype}; make it {dtype}")
    if draft.problems:
        return draft.finish(Pipe.MTE1)
    start = draft.field("start_index", p.start_index, unit="fractals", fix="offset src and idx instead")
    repeats = draft.field("repeat_times", p.repeat_times, bits=8)
    if not repeats:
        draft.report(NO_OP, "repeat_times is 0, so nothing is loaded")
        return draft.finish(Pipe.MTE1)
    if p.src_stride > 1 or p.dst_gap or p.if_transpose or p.addr_mode:
        draft.report(
            IGNORED_FIELD, "only start_index and repeat_times count; use a call for each run of fractals"
        )
    steps = [
        Move(Footprint.bursts(to, 0, repeats * size), Footprint.bursts(origin, start * size, repeats * size))
        for to, origin, size in ((0, 1, FRACTAL), (3, 2, _INDEX_FRACTAL))
    ]
    draft.bounds_hints[2] = f"each fractal has an index of {_INDEX_FRACTAL} B"
    work = TransferWork(Buffer.L1, Buffer.L0B, repeats * (FRACTAL + _INDEX_FRACTAL), bursts=repeats)
    return draft.finish(Pipe.MTE1, steps, work)


def _plan_product(target: Target, ports: tuple[Port, ...], fields: tuple[Any, ...]) -> Plan:
    """The plan of the dense product, with its inputs replaced."""
    name = "mmad_with_sparse"
    dense = plan_mmad(target, ports[:-1], fields, HF32_OFF, name)
    plan = replace(
        dense, ports=ports, roles=(*dense.roles, "its index"), alignments=(*dense.alignments, 1), matrices=()
    )
    if not target.features.sparse_products:
        fault = Violation(NO_PATH, f"{name}: {_lacking(target)}")
    elif [each.dtype for each in ports[:3]] != [DataType.INT32, DataType.INT8, DataType.INT8]:
        fault = Violation(
            UNSUPPORTED_DTYPE, f"{name}: it multiplies int8 by int8 into int32; use those types"
        )
    elif not isinstance(dense.work, CubeWork):
        return plan
    else:
        first, *padding = dense.steps
        assert isinstance(first, Compute)
        m, n, k = dense.work.m, dense.work.n, dense.work.k
        hints = (
            (1, f"m x k, {m:,} x {k:,}, takes whole fractals of 16 x {2 * BLOCK}"),
            (2, f"it keeps k / 2 x n, {ceil_div(k, 2):,} x {n:,}, in whole fractals"),
            *(hint for hint in dense.bounds_hints if hint[0] == 0),
        )
        steps = (_product(first, m, n, k, len(ports) - 1), *padding)
        return replace(
            plan, steps=steps, work=CubeWork(m, n, ceil_div(k, 2), DataType.INT8), bounds_hints=hints
        )
    return replace(plan, steps=(), work=None, problems=(fault,))


def _product(dense: Compute, m: int, n: int, k: int, index_operand: int) -> Compute:
    m1, n1, k1 = ceil_div(m, LINE), ceil_div(n, LINE), ceil_div(k, 2 * BLOCK)
    a = Footprint(1, 0, (m1, LINE, 2 * k1, BLOCK), (2 * k1 * FRACTAL, BLOCK, FRACTAL, 1), np.int8)
    b = Footprint(2, 0, (n1, LINE, k1, BLOCK), (FRACTAL, BLOCK, n1 * FRACTAL, 1), np.int8)
    row = BLOCK // INDEX_RATIO
    index = Footprint(index_operand, 0, (n1, LINE, k1, row), (_INDEX_FRACTAL, row, n1 * _INDEX_FRACTAL, 1))
    lines, groups = n1 * LINE, ceil_div(k, 4)

    def multiply(left: Array, right: Array, packed: Array, init: Array | None = None) -> Array:
        # The first of a pair counts from its group's first element, and the second from its second.
        places = (packed[..., None] >> np.arange(0, 8, 2) & 3).reshape(lines, -1, 2) + np.arange(2)
        chosen = places[..., None] == np.arange(4)
        whole = (chosen * right.reshape(lines, -1, 2, 1)).sum(axis=2, dtype=np.float64).reshape(lines, -1)
        product = (left.reshape(m1 * LINE, -1)[:m, :k].astype(np.float64) @ whole[:, :k].T).astype(np.int32)
        return (product if init is None else add_initial(product, init)).reshape(dense.dst.shape)

    def spread(left: Array, right: Array, packed: Array, init: Array | None = None) -> Array:
        kept = right.reshape(lines, -1)[:, : 2 * groups].max(axis=1)
        columns = np.maximum(kept, packed.reshape(lines, -1)[:, : ceil_div(groups, 2)].max(axis=1))
        tags: Array = np.maximum.outer(left.reshape(m1 * LINE, -1)[:m, :k].max(axis=1), columns)
        if init is not None:
            tags[:, :n] = np.maximum(tags[:, :n], init.reshape(len(init), -1)[:, :n])
        return tags.reshape(dense.dst.shape)

    return Compute(dense.dst, (a, b, index, *dense.sources[2:]), multiply, spread)
