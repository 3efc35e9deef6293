"""The registers in which a reduction leaves its result. npusim reads that result from the reduction's dst."""

from typing import Any

import numpy as np

from npusim.api.declarations import cpp
from npusim.api.site import here
from npusim.chip import Pipe
from npusim.errors import InputError, Unsupported
from npusim.isa.vector.lanes import lanes_of
from npusim.isa.vector.params import ReduceOrder
from npusim.program.footprint import Array
from npusim.program.operands import Operand
from npusim.program.records import OpKind
from npusim.runtime.core import Core
from npusim.runtime.memory.peek_poke import read_bytes
from npusim.runtime.memory.scalar import await_result

__all__ = ["get_reduce_repeat_max_min_spr", "get_reduce_repeat_sum_spr"]


def note_reduction(
    core: Core,
    kind: str,
    dst: Operand,
    repeats: int = 1,
    pitch: int = 1,
    order: int = ReduceOrder.ORDER_ONLY_VALUE,
) -> None:
    core.registers["sum" if kind == "sum" else "extreme"] = (
        kind,
        dst,
        repeats,
        pitch,
        order,
        len(core.trace.ops),
    )


@cpp("template <typename T> T {GetReduceRepeatSumSpr|GetAccVal}()")
def get_reduce_repeat_sum_spr() -> float:
    """The result of the last `reduce_sum`. Not in pyasc."""
    return float(_results("sum", "get_reduce_repeat_sum_spr")[0][0, 0])


@cpp("template <typename T> void {GetReduceRepeatMaxMinSpr|GetReduceMaxMinCount}(T& value {|, T& index})")
def get_reduce_repeat_max_min_spr() -> tuple[float, float]:
    """The last reduction's extreme over all repeats, and a float with the bits of its index. Not in pyasc."""
    rows, kind, dst, order = _results("extreme", "get_reduce_repeat_max_min_spr")
    place = int(order == ReduceOrder.ORDER_INDEX_VALUE)
    best = int(rows[:, place].argmax() if kind == "max" else rows[:, place].argmin())
    words = rows.view(f"u{rows.itemsize}")
    index = best * lanes_of(dst.port.dtype) + (int(words[best, 1 - place]) if rows.shape[1] > 1 else 0)
    return float(rows[best, place]), float(np.array(index, words.dtype).view(rows.dtype))


def _results(register: str, call: str) -> tuple[Array, str, Operand, Any]:
    """A row for each repeat, with the reduction's kind, dst and order."""
    core, where = here()
    if register not in core.registers:
        raise InputError(f"{call} has nothing to give; this core has made no such reduction")
    kind, dst, repeats, pitch, order, since = core.registers[register]
    later = (core.machine.program.ops[number] for number in core.trace.ops[since:])
    if order == ReduceOrder.ORDER_ONLY_INDEX or any(
        op.kind is OpKind.WORK and op.pipe is Pipe.V for op in later
    ):
        raise Unsupported(
            f"{call} after a reduction that keeps only indices, or after a further vector call,"
        )
    await_result(core, where, Pipe.V)
    width = 1 if order == ReduceOrder.ORDER_ONLY_VALUE else 2
    cells = read_bytes(core, dst, ((repeats - 1) * pitch + 1) * width * dst.port.bits >> 3)
    return cells.view(dst.port.dtype.numpy).reshape(-1, width)[:: pitch or 1], kind, dst, order
