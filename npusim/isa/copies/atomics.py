"""Atomic mode: while it is on, a core's transfers to GM combine with what is there."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from npusim.chip.hardware import Buffer
from npusim.isa.copies.draft import CopyDraft
from npusim.isa.copies.paths import table_arch
from npusim.isa.draft import NO_PATH, UNSUPPORTED_DTYPE
from npusim.isa.issuer import Issuer
from npusim.program.findings import Location, rule
from npusim.program.footprint import Array, Footprint
from npusim.program.plan import Cause
from npusim.program.steps import Compute, Move
from npusim.tensors.dtypes import DataType

ATOMIC_DTYPE = rule(
    "atomic-dtype",
    "dtype",
    "warning",
    "Atomic mode is set for another type than the one written, so the bits combine as that other type.",
)

ATOMIC = "atomic"  # the register: an Atomic, or absent while the mode is off
Operation = Literal["add", "max", "min"]
Atomic = tuple[Operation, DataType]


class Support(NamedTuple):
    operations: tuple[Operation, ...]
    dtypes: tuple[DataType, ...]
    sources: tuple[Buffer, ...]


_ALL_TYPES = (DataType.INT8, DataType.INT16, DataType.INT32, DataType.FP16, DataType.BF16, DataType.FP32)
SUPPORT = {
    1001: Support(("add",), (DataType.FP32,), (Buffer.UB,)),
    2002: Support(("add",), (DataType.INT16, DataType.FP16, DataType.FP32), (Buffer.UB,)),
    2201: Support(("add", "max", "min"), _ALL_TYPES, (Buffer.UB, Buffer.L0C, Buffer.L1)),
    3002: Support(
        ("add",),
        (DataType.INT16, DataType.INT32, DataType.FP16, DataType.FP32),
        (Buffer.UB, Buffer.L0C, Buffer.L1),
    ),
    3510: Support(("add", "max", "min"), _ALL_TYPES, (Buffer.UB, Buffer.L0C)),
}
_COMBINE: dict[Operation, np.ufunc] = {"add": np.add, "max": np.maximum, "min": np.minimum}


def set_atomic(core: Issuer, where: Location, operation: Operation, dtype: DataType) -> None:
    """Make the core's later transfers to GM store `operation(old, new)`."""
    name, arch = f"set_atomic_{operation}", core.target.arch
    if operation not in SUPPORT[table_arch(arch)].operations:
        message = f"{name}: architecture {arch} has atomic add only; reduce in UB instead"
        core.report(NO_PATH, where, message)
    if _takes(core, where, name, dtype):
        core.registers.set(ATOMIC, (operation, dtype), where)


def set_atomic_type(core: Issuer, where: Location, dtype: DataType) -> None:
    """Change the type, and keep the operation; that does not switch the mode on."""
    if _takes(core, where, "set_atomic_type", dtype) and ATOMIC in core.registers:
        core.registers.set(ATOMIC, (core.registers[ATOMIC][0], dtype), where)


def set_atomic_none(core: Issuer) -> None:
    core.registers.pop(ATOMIC, None)


def _takes(core: Issuer, where: Location, name: str, dtype: DataType) -> bool:
    """Report a type that this architecture lacks. True if any has it, so that its effect is known."""
    dtypes = SUPPORT[table_arch(core.target.arch)].dtypes
    if dtype not in dtypes:
        core.report(
            UNSUPPORTED_DTYPE,
            where,
            f"{name}: architecture {core.target.arch} has no atomics on {dtype}; use {', '.join(map(str, dtypes))}",
        )
    return dtype in _ALL_TYPES


def under_atomic_mode(
    draft: CopyDraft, steps: Sequence[Move | Compute], atomic: Atomic | None
) -> Sequence[Move | Compute]:
    """The steps as the mode makes them. The last axis of each destination must be contiguous."""
    if atomic is None or draft.dst.buffer is not Buffer.GM:
        return steps
    operation, dtype = atomic
    advice = (
        "the mode comes from {line}; give it dst's type there, or call set_atomic_none after its last use"
    )
    draft.causes.append(Cause(ATOMIC, (NO_PATH.name, ATOMIC_DTYPE.name), advice))
    draft.sums_floats = operation == "add" and dtype.is_float
    if draft.src.buffer not in SUPPORT[draft.arch].sources:
        draft.report(
            NO_PATH,
            f"architecture {draft.target.arch} has no atomic write from {draft.src.buffer.name}; "
            "call set_atomic_none first",
        )
    if dtype is not draft.dst.dtype:
        draft.report(
            ATOMIC_DTYPE,
            f"atomic {operation} is set for {dtype} but dst is {draft.dst.dtype}, so its bits combine as {dtype}; "
            "call set_atomic_type, or set_atomic_none if the mode was left on",
        )
    return [_combining(step, _COMBINE[operation], dtype) for step in steps]


def _combining(step: Move | Compute, combine: np.ufunc, dtype: DataType) -> Compute:
    if isinstance(step, Move):
        dst = _retyped(step.dst, dtype)
        return Compute(dst, (dst, _retyped(step.src, dtype)), combine)
    produce, cells = step.function, step.dst
    if cells.shape[-1] * cells.width % dtype.numpy.itemsize:
        return step

    def update(old: Array, *sources: Array) -> Array:
        new = np.ascontiguousarray(produce(*sources))
        result: Array = combine(old.view(dtype.numpy), new.view(dtype.numpy))
        return np.ascontiguousarray(result).view(cells.dtype)

    return replace(step, sources=(cells, *step.sources), function=update)


def _retyped(cells: Footprint, dtype: DataType) -> Footprint:
    width = dtype.numpy.itemsize
    shape = (*cells.shape[:-1], cells.shape[-1] * cells.width // width)
    strides = cells.strides if cells.width == width else (*cells.strides[:-1], width)
    return Footprint(cells.operand, cells.offset, shape, strides, dtype.numpy)
