"""The compiler's built-in functions, as calls of the API."""

from npusim.api import sync
from npusim.api.debug import dump_tensor
from npusim.api.dtypes import DataType
from npusim.api.site import here
from npusim.api.sync import HardEvent, PipeID
from npusim.api.tensor import LocalTensor
from npusim.ascendc.bridge.fibers import Fiber
from npusim.errors import InputError, Unsupported
from npusim.program.operands import Operand
from npusim.runtime.memory.positions import TPosition, position_buffers
from npusim.runtime.sync import workspace_sync


def set_flag(source: PipeID, destination: PipeID, event_id: int) -> None:
    sync.set_flag(_event(source, destination), event_id)


def wait_flag(source: PipeID, destination: PipeID, event_id: int) -> None:
    sync.wait_flag(_event(source, destination), event_id)


def tensor_at(dtype: DataType, position: TPosition, address: int) -> LocalTensor:
    """What a pointer into an on-chip buffer stands for."""
    core, where = here()
    region = core.region_at(where, position_buffers(core.target.arch)[position], address)
    tensor = LocalTensor.over(region, dtype, position)
    tensor.address = address
    return tensor


def dump(fiber: Fiber, address: int, dtype: DataType, label: int, count: int) -> None:
    if address not in fiber.pointers.window:
        raise Unsupported("asc_dump of a pointer outside GM and UB (use asc_dump_l1buf or asc_dump_cbuf)")
    dump_tensor(fiber.pointers.operand(address, dtype.element), label, count)


def meet_group(workspace: Operand, arrivers: int, waiters: int, index: int, arrives: bool) -> None:
    size = arrivers if arrives else waiters
    if not index < size:
        raise InputError(f"this GroupBarrier has {size} cores on that side, so none has the index {index}")
    workspace_sync.meet_group(*here(), workspace, arrivers, arrives)


def _event(source: PipeID, destination: PipeID) -> HardEvent:
    name = f"{source.name}_{destination.name}".replace("PIPE_", "")
    if name not in HardEvent.__members__:
        raise InputError(f"no flag leads from {source.name} to {destination.name}")
    return HardEvent[name]


def note_missing_key() -> None:
    here()[0].machine.notes.add(
        "The kernel tests its tiling key, but the launch has none, so it is 0. Give it as the macro TILING_KEY_VAR."
    )


def refuse(name: str) -> None:
    raise Unsupported(name)
