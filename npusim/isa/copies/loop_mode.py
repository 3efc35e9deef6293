"""The 950's loop mode: two more loops around every copy of one direction between GM and UB."""

from collections.abc import Hashable
from dataclasses import replace
from enum import IntEnum
from typing import Any

import numpy as np
from msgspec import Struct, structs

from npusim.chip.hardware import Buffer
from npusim.isa.copies.draft import OVERLAPPING_OUTPUT, CopyDraft
from npusim.isa.copies.nddma import plan_register
from npusim.isa.copies.paths import Form
from npusim.isa.draft import BLOCK, FIELD_RANGE, Draft
from npusim.isa.issuer import Issuer, Planner
from npusim.program.findings import Location
from npusim.program.footprint import Footprint
from npusim.program.operands import Operand
from npusim.program.plan import Cause, Plan, Port, Target
from npusim.program.steps import Compute, Fill, Move, Step
from npusim.program.work import TransferWork

LOOP_MODE = "loop_mode"  # the register: Loops by DataCopyMVType, or absent while both directions are plain
Loops = tuple[tuple[int, int, int], ...]  # outermost first: (size, dst stride, src stride)
_ADVICE = "correct the loops of {line}, or call reset_loop_mode_para after their last use"


class DataCopyMVType(IntEnum):
    UB_TO_OUT = 0
    OUT_TO_UB = 1


class LoopModeParams(Struct):
    """Loop 1 is the inner one. Strides count bytes from start to start; in UB they are multiples of 32."""

    loop1_size: int = 0
    loop2_size: int = 0
    loop1_src_stride: int = 0
    loop1_dst_stride: int = 0
    loop2_src_stride: int = 0
    loop2_dst_stride: int = 0


_DIRECTIONS = {
    (Buffer.UB, Buffer.GM): DataCopyMVType.UB_TO_OUT,
    (Buffer.GM, Buffer.UB): DataCopyMVType.OUT_TO_UB,
}


def set_loop_mode(core: Issuer, where: Location, params: LoopModeParams, direction: DataCopyMVType) -> None:
    fields = structs.astuple(params)
    core.issue(where, _plan_setting, (fields, direction))
    loops = _checked(Draft("", core.target, ()), LoopModeParams(*map(int, fields)), direction)
    core.registers.set(LOOP_MODE, {**core.registers.get(LOOP_MODE, {}), direction: loops}, where)


def reset_loop_mode(core: Issuer, where: Location, direction: DataCopyMVType) -> None:
    core.issue(where, plan_register, ("reset_loop_mode_para", Form.LOOPED))
    line = core.registers.line_of(LOOP_MODE) or where
    rest = {other: loops for other, loops in core.registers.pop(LOOP_MODE, {}).items() if other != direction}
    if rest:
        core.registers.set(LOOP_MODE, rest, line)


class Looping:
    """A core in loop mode. The planners of the copies know nothing of it: their plans are repeated."""

    def __init__(self, core: Issuer) -> None:
        self._core = core

    def __getattr__(self, name: str) -> Any:
        return getattr(self._core, name)

    def issue(
        self, where: Location, planner: Planner, values: tuple[Hashable, ...], *operands: Operand
    ) -> None:
        direction = _DIRECTIONS.get((operands[1].port.buffer, operands[0].port.buffer))
        loops = self._core.registers[LOOP_MODE].get(direction)
        if loops is None:
            self._core.issue(where, planner, values, *operands)
        else:
            self._core.issue(where, _plan_looped, (planner, values, loops), *operands)


def _plan_setting(target: Target, ports: tuple[Port, ...], fields: tuple[int, ...], direction: int) -> Plan:
    draft = Draft("set_loop_mode_para", target, ports)
    _checked(draft, LoopModeParams(*fields), DataCopyMVType(direction))
    plan = plan_register(target, ports, draft.name, Form.LOOPED)
    return replace(plan, problems=(*plan.problems, *draft.problems))


def _checked(draft: Draft, p: LoopModeParams, direction: DataCopyMVType) -> Loops:
    def stride(name: str, in_ub: bool) -> int:
        value = draft.field(name, getattr(p, name), bits=21 if in_ub else 40, unit="B")
        if in_ub and value % BLOCK:
            draft.report(
                FIELD_RANGE, f"{name} is {value:,} B, but in UB must be a multiple of {BLOCK} B; round it up"
            )
        return value

    inbound = direction == DataCopyMVType.OUT_TO_UB
    return tuple(
        (
            draft.field(f"{loop}_size", getattr(p, f"{loop}_size"), bits=21),
            stride(f"{loop}_dst_stride", inbound),
            stride(f"{loop}_src_stride", not inbound),
        )
        for loop in ("loop2", "loop1")
    )


def _plan_looped(
    target: Target, ports: tuple[Port, ...], planner: Planner, values: tuple[Any, ...], loops: Loops
) -> Plan:
    once = planner(target, ports, *values)
    draft, (outer, inner) = CopyDraft(once.name, target, ports), (size for size, _, _ in loops)
    if not isinstance(once.work, TransferWork) or not once.steps:
        return once
    if draft.is_empty(loop1_size=inner, loop2_size=outer):
        return draft.nothing()
    times, work = outer * inner, once.work
    steps = tuple(_repeated(step, loops) for step in once.steps)
    cause = f"loop mode repeats it {outer:,} x {inner:,} times until reset_loop_mode_para"
    if steps[0].dst is not None and times > 1:
        draft.warn_of_overlap(steps[0].dst, f"{cause}, so its dst strides must step over one copy")
    return replace(
        once,
        steps=steps,
        work=structs.replace(
            work, nbytes=times * work.nbytes, padding=times * work.padding, bursts=times * work.bursts
        ),
        problems=(*once.problems, *draft.problems),
        bounds_hints=((0, cause), (1, cause)),
        causes=(Cause(LOOP_MODE, ("bounds", OVERLAPPING_OUTPUT.name), _ADVICE), *once.causes),
    )


def _repeated(step: Step, loops: Loops) -> Step:
    def looped(cells: Footprint) -> Footprint:
        sizes, strides = zip(*((loop[0], loop[1 + cells.operand]) for loop in loops), strict=True)
        if cells.table is not None:
            starts = Footprint(cells.operand, 0, sizes, strides).offsets()
            return Footprint.scattered(
                cells.operand, np.add.outer(starts, cells.table), cells.dtype, cells.mask
            )
        return Footprint(
            cells.operand, cells.offset, sizes + cells.shape, strides + cells.strides, cells.dtype, cells.mask
        )

    match step:
        case Move():
            return Move(looped(step.dst), looped(step.src))
        case Compute():
            return replace(step, dst=looped(step.dst), sources=tuple(map(looped, step.sources)))
        case Fill():
            return Fill(looped(step.dst), step.value)
    return step
