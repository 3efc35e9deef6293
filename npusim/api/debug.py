"""Printing from a kernel. It costs no time and is no hazard; ASCENDC_DUMP=false turns it off."""

import os
import re
from collections.abc import Sequence
from math import prod
from typing import Any

from npusim.api.declarations import cpp
from npusim.api.dtypes import dtype_of
from npusim.api.shapes import ShapeInfo
from npusim.chip import Buffer
from npusim.errors import InputError
from npusim.program.operands import GM_OFFSET_MASK, Operand, Region
from npusim.program.unknown import NotComputed, Unknown
from npusim.runtime.machine import current_core
from npusim.runtime.memory import peek_poke

__all__ = [
    "dump_acc_chk_point",
    "dump_tensor",
    "metrics_prof_start",
    "metrics_prof_stop",
    "print_time_stamp",
    "printf",
]

_POSITIONS = {Buffer.BT: "BIAS", Buffer.FB: "FIXBUF"}
_KEPT_OF_A_SCALE = 0x7FE0_FFFF_E0FF  # by the 950's Fixpipe buffer, as measured in the sample cube_buffer_dump
_CONVERSION = re.compile(r"%%|%([-+ #0]*\d*(?:\.\d*)?)(hh|h|ll|l|z)?([diuxXoeEfFgGcsp])")


def printf(desc: str, *params: Any) -> None:
    """C's printf, on each core. It adds no newline."""
    conversions = [match for match in _CONVERSION.finditer(desc) if match[3]]
    if len(conversions) > len(params):
        raise InputError(
            f"printf's format {desc!r} has {len(conversions)} conversions, but {len(params)} values follow"
        )
    if _enabled():
        values = iter(params)
        print(
            _CONVERSION.sub(lambda match: _formatted(match, next(values)) if match[3] else "%", desc), end=""
        )


@cpp("""
    template <typename T> void DumpTensor(Tensor<T> tensor, uint32_t desc, uint32_t dump_size {|, const ShapeInfo&
        shape_info});
""")
def dump_tensor(tensor: Operand, desc: int, dump_size: int, shape_info: ShapeInfo | None = None) -> None:
    """Print the first `dump_size` elements of a tensor in any buffer, under a line that bears the number `desc`."""
    if _enabled():
        position = _POSITIONS.get(tensor.port.buffer, tensor.port.buffer.name)
        print(
            f"DumpTensor: desc={desc}, addr={tensor.address & GM_OFFSET_MASK:x}, "
            f"data_type={dtype_of(tensor.port.dtype)}, position={position}, dump_size={dump_size}\n"
            + listed(tensor, dump_size, shape_info.shape if shape_info else ())
        )


@cpp("""
    template <typename T> void DumpAccChkPoint(Tensor<T> tensor, uint32_t index, uint32_t count_off, uint32_t
        dump_size);
""")
def dump_acc_chk_point(tensor: Any, index: int, count_off: int, dump_size: int) -> None:
    """`dump_tensor` from element `count_off` on."""
    dump_tensor(tensor[count_off], index, dump_size)


def dump_register(elements: Any, desc: int, dump_size: int) -> None:
    """`asc_dump_reg`, of an array that holds a register's elements."""
    if _enabled():
        print(
            f"DumpTensor: desc={desc}, data_type={elements.dtype}, position=REG, dump_size={dump_size}\n"
            f"[{', '.join(map(str, elements[:dump_size]))}]"
        )


@cpp("void PrintTimeStamp(uint32_t desc_id)")
def print_time_stamp(desc_id: int) -> None:
    """Print the mark alone, since the kernel runs before it is timed. Not in pyasc."""
    printf("descId is %u; for its time, see this run's trace\n", desc_id)


@cpp("void MetricsProfStart()")
def metrics_prof_start() -> None:
    """Accepted; a run's figures always cover the whole kernel."""


@cpp("void MetricsProfStop()")
def metrics_prof_stop() -> None:
    """Accepted; a run's figures always cover the whole kernel."""


def listed(tensor: Operand, count: int, shape: Sequence[int] = ()) -> str:
    """The first `count` elements as a list, nested by `shape`. A dash stands for each that the shape has more."""
    if count < 0:
        raise InputError(f"cannot print {count} elements")
    core = current_core()
    region, end = tensor.region, tensor.address - (-count * tensor.port.bits >> 3)
    window = Operand(tensor.port, tensor.address, Region(region.buffer, region.start, end, end, region.where))
    try:
        values = peek_poke.peek(core, window)[:count]
    except NotComputed:
        return "(not computed: it depends on a tensor with no data)"
    if tensor.port.buffer is Buffer.FB and values.dtype == "u8" and core.target.features.extended_fixpipe:
        values &= _KEPT_OF_A_SCALE
    cells = [str(value) for value in values]
    if shape:
        cells = (cells + ["-"] * prod(shape))[: prod(shape)]
    for depth, length in enumerate(reversed(shape[1:])):
        rows = (cells[at : at + length] for at in range(0, len(cells), max(length, 1)))
        cells = ["[" + (",\n" if depth else ", ").join(row) + "]" for row in rows]
    return "[" + (",\n" if len(shape) > 1 else ", ").join(cells) + "]"


def _enabled() -> bool:
    return os.environ.get("ASCENDC_DUMP", "true").lower() == "true"


def _formatted(match: re.Match[str], value: Any) -> str:
    flags, length, kind = match.groups()
    if isinstance(value, Unknown):
        return repr(value)
    if isinstance(value, Operand) and kind in "pdiuxX":
        value = value.address
    try:
        if kind == "p":
            return f"{value:#x}"
        if kind in "uxXo":
            value = int(value)
            if value < 0:
                value %= 1 << (64 if length in ("l", "ll", "z") or value < -(1 << 31) else 32)
        return f"%{flags}{kind}" % (value,)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"printf cannot print {value!r} as {match[0]}") from None
