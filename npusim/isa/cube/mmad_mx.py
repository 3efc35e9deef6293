"""MmadMx: an Mmad in which each 32 elements along k share a scale, which is a power of two."""

from dataclasses import replace
from typing import Any

import numpy as np

from npusim.isa.cube.mmad import HF32_OFF, MmadParams, add_initial, mmad_operands, plan_mmad
from npusim.isa.cube.products import FP4, FP8, SYNONYMS, decoder
from npusim.isa.cube.shared import LINE
from npusim.isa.draft import BLOCK, FIELD_RANGE, FRACTAL, UNSUPPORTED_DTYPE, Draft, ceil_div, round_up
from npusim.isa.issuer import Issuer
from npusim.isa.load.scales import scales_of
from npusim.program.findings import Location
from npusim.program.footprint import Array, Footprint
from npusim.program.operands import Operand
from npusim.program.plan import Plan, Port, Target
from npusim.program.steps import Compute
from npusim.program.work import CubeWork

_GROUP = 32  # elements that share a scale
_DEPTH = 2 * _GROUP  # along k, of one fractal of scales
_POWERS = np.append(np.ldexp(1.0, np.arange(255) - 127), np.nan)  # by the bits of an e8m0
_A, _B = 1, 2


def mmad_mx(
    core: Issuer,
    where: Location,
    capacities: tuple[int, ...],
    dst: Operand,
    fm: Operand,
    weights: Operand,
    params: MmadParams,
    bias: Operand | None = None,
) -> None:
    fields, operands = mmad_operands(where, dst, fm, weights, params, bias)
    core.issue(where, _plan, (fields,), *operands, scales_of(fm, capacities), scales_of(weights, capacities))


def _plan(target: Target, ports: tuple[Port, ...], fields: tuple[Any, ...]) -> Plan:
    """The plan of the plain product, with the scales as two more operands."""
    plain = plan_mmad(target, ports[:-2], fields, HF32_OFF, "mmad_mx")
    draft = Draft("mmad_mx", target, ports, (*plain.roles, "the scales of fm", "the scales of filter"))
    alignments, steps = [*plain.alignments, 1, 1], plain.steps
    if isinstance(plain.work, CubeWork) and isinstance(steps[0], Compute) and _check(draft, plain.work.k):
        alignments[_A] = alignments[_B] = FRACTAL * ports[_A].bits // 4
        steps = (_scaled(draft, steps[0], plain.work), *steps[1:])
    problems = (*plain.problems, *draft.problems)
    return replace(
        plain, ports=ports, roles=draft.roles, alignments=tuple(alignments), steps=steps, problems=problems
    )


def _check(draft: Draft, k: int) -> bool:
    dtype = draft.ports[_A].dtype
    if SYNONYMS.get(dtype, dtype) not in FP4 + FP8:
        draft.report(UNSUPPORTED_DTYPE, f"only float8 and float4 take block scales, not {dtype}; use mmad")
        return False
    if k % _DEPTH:
        fix = f"pad both matrices with zeros to {round_up(k, _DEPTH):,}"
        draft.report(FIELD_RANGE, f"k is {k:,}, but must be a multiple of {_DEPTH}; {fix}")
    return True


def _scaled(draft: Draft, plain: Compute, work: CubeWork) -> Compute:
    (a, b, *initial), c = plain.sources, plain.dst
    k, groups = work.k, ceil_div(work.k, _GROUP)
    lines = (work.m, b.shape[0] * LINE)
    scales = [_scales(len(draft.ports) - 2 + side, matrix, k) for side, matrix in enumerate((a, b))]
    decoders = [decoder(draft.ports[operand].dtype, k, *HF32_OFF) for operand in (_A, _B)]

    def by_line(cells: Array, side: int, length: int) -> Array:
        return cells.reshape(cells.shape[0] * cells.shape[1], -1)[: lines[side], :length]

    def values(side: int, cells: Array, exponents: Array) -> Array:
        # In float64, since one side's scale may overflow a float32 and the other's make up for it.
        factors = np.repeat(_POWERS[by_line(exponents, side, groups)], _GROUP, axis=1)[:, :k]
        scaled: Array = by_line(decoders[side](cells), side, k) * factors
        return scaled

    def multiply(a_scales: Array, b_scales: Array, left: Array, right: Array, *init: Array) -> Array:
        product = (values(0, left, a_scales) @ values(1, right, b_scales).T).astype(np.float32)
        return (add_initial(product, *init) if init else product).reshape(c.shape)

    def spread(a_scales: Array, b_scales: Array, *others: Array) -> Array:
        rows, columns = (
            by_line(tags, side, groups).max(axis=1) for side, tags in enumerate((a_scales, b_scales))
        )
        tags: Array = np.maximum(np.maximum.outer(rows, columns).reshape(c.shape), plain.flow(others))
        return tags

    return Compute(c, (*scales, a, b, *initial), multiply, spread)


def _scales(operand: int, matrix: Footprint, k: int) -> Footprint:
    """As (fractal row, line, fractal column, scale). Those of a vector lie in one run."""
    depth = ceil_div(k, _DEPTH)
    if matrix.shape[1] == 1:
        return Footprint(operand, 0, (1, 1, 2 * depth), (0, 0, 1))
    return Footprint(operand, 0, (matrix.shape[0], LINE, depth, 2), (depth * BLOCK, 2, BLOCK, 1))
