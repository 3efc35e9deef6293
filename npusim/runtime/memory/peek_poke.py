"""peek and poke: reaching any buffer at no cost and with no hazard."""

from typing import Any

import numpy as np

from npusim.chip import Pipe
from npusim.errors import InputError
from npusim.program.findings import Location
from npusim.program.footprint import Array, Footprint
from npusim.program.operands import Operand
from npusim.program.plan import Plan
from npusim.program.records import OpKind
from npusim.program.steps import Write
from npusim.runtime.core import Core
from npusim.tensors import RawTensorData


def read_bytes(core: Core, operand: Operand, nbytes: int) -> Array:
    """A uint8 copy of the bytes at an operand's address, as the effects so far left them."""
    machine, buffer = core.machine, operand.port.buffer
    if machine.contents.is_stale(buffer, operand.confined):
        machine.catch_up()
    return machine.contents.read(core.trace, buffer, operand.confined, nbytes, operand.port.memory)


def write_bytes(core: Core, operand: Operand, data: Array) -> None:
    """Store uint8 `data` and leave no record."""
    core.machine.catch_up()
    core.machine.contents.write(core.trace, operand.port.buffer, operand.confined, data)


def peek(core: Core, operand: Operand) -> Array:
    """A flat copy of a tensor, in its dtype."""
    raw = RawTensorData(operand.port.dtype, (operand.nbytes * 8 // operand.port.bits,))
    raw.data[: raw.nbytes] = read_bytes(core, operand, raw.nbytes)
    return raw.to_numpy()


def poke(core: Core, where: Location, operand: Operand, values: Any) -> None:
    """Write values, converted to the tensor's dtype, from its start. The bytes count as written."""
    if not isinstance(values, RawTensorData):
        values = RawTensorData.from_numpy(np.asarray(values).astype(operand.port.dtype.numpy).ravel())
    if values.nbytes > operand.nbytes:
        raise InputError(f"poke was given {values.nbytes:,} B for a tensor of {operand.nbytes:,} B")
    write_bytes(core, operand, values.data[: values.nbytes])
    plan = Plan(
        "poke", Pipe.S, (operand.port,), ("dst",), (1,), (Write(Footprint.bursts(0, 0, values.nbytes)),)
    )
    op = core.machine.new_op(OpKind.POKE, Pipe.S, where, "poke", 1, plan)
    op.implied = True
    core.record(op, (operand.confined,))
