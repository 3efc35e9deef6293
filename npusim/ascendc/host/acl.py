"""ACL's device memory. runtime/acl.cpp has the calls that need nothing of Python."""

from functools import partial
from pathlib import Path

import numpy as np

from npusim.ascendc.bridge.forms import Frames
from npusim.ascendc.bridge.memory import Allocation
from npusim.ascendc.program import Program
from npusim.errors import InputError, Unsupported
from npusim.program.footprint import Array
from npusim.runtime.host import current_host
from npusim.runtime.kernel_type import KernelType
from npusim.runtime.memory.arguments import Unwritten
from npusim.tensors import DataType


def allocate(fiber: Program, nbytes: int) -> int:
    """The address, or 0 if the chip has too little GM left."""
    if nbytes > free_bytes(fiber)[0]:
        return 0
    fiber.allocations += 1
    allocation = fiber.window.allocate(nbytes, partial(_name, fiber, fiber.allocations, fiber.where))
    allocation.tensor = Unwritten(np.zeros(nbytes, np.uint8), np.zeros(nbytes, np.bool_))
    fiber.allocated += nbytes
    return allocation.address


def _name(fiber: Program, number: int, frames: Frames) -> str:
    where = fiber.child.symbols.locate(frames)
    return f"allocation {number}" + f" ({Path(where.file).name}:{where.line})" * bool(where.line)


def free(fiber: Program, address: int) -> bool:
    allocation = fiber.window.near(address)
    if allocation is None or allocation.address != address:
        return False
    fiber.window.free(allocation)
    fiber.allocated -= allocation.nbytes
    return True


def free_bytes(fiber: Program) -> tuple[int, int]:
    """And the total."""
    total = current_host().chip.gm_bytes
    return total - fiber.allocated, total


def check(fiber: Program, address: int, nbytes: int) -> None:
    """Before a copy that goes in pieces."""
    _span(fiber, "aclrtMemcpy", address, nbytes)


def store(fiber: Program, address: int, data: memoryview) -> None:
    memory, span = _span(fiber, "aclrtMemcpy", address, len(data))
    memory.tensor[span] = np.frombuffer(data, np.uint8)
    _written(memory)[span] = True


def load(fiber: Program, address: int, nbytes: int) -> bytes:
    memory, span = _span(fiber, "aclrtMemcpy", address, nbytes)
    return bytes(memory.tensor[span].data)


def copy(fiber: Program, to: int, origin: int, nbytes: int) -> None:
    source, there = _span(fiber, "aclrtMemcpy", origin, nbytes)
    target, here = _span(fiber, "aclrtMemcpy", to, nbytes)
    target.tensor[here] = source.tensor[there]
    _written(target)[here] = _written(source)[there]


def fill(fiber: Program, address: int, value: int, nbytes: int) -> None:
    memory, span = _span(fiber, "aclrtMemset", address, nbytes)
    memory.tensor[span] = value & 0xFF
    _written(memory)[span] = True


def clock(fiber: Program) -> float:
    """The simulated microseconds of all launches so far, which is what an event records."""
    return fiber.clock_us


def element_size(cann_id: int) -> int:
    return next((-(-dtype.bits // 8) for dtype in DataType if dtype.cann_id == cann_id), 0)


def device_attribute(attribute: int) -> int:
    """By the numbers of aclrtDevAttr."""
    chip = current_host().chip
    cores = {101: chip.cube_cores, 102: chip.cube_cores, 201: chip.vector_cores}
    known = cores | {301: chip.gm_bytes, 302: chip.l2_bytes, 601: chip.arch}
    if attribute not in known:
        raise Unsupported(f"the device attribute {attribute}")
    return known[attribute]


def soc_name() -> str:
    return f"Ascend{current_host().chip.name}"


def set_kernel_mode(fiber: Program, name: str) -> None:
    fiber.kernel_mode = KernelType[name]


def device_bytes(fiber: Program, name: str, address: int, nbytes: int) -> tuple[Array, Array]:
    """Views of these bytes, and of the flags that say which are written."""
    if fiber.window.near(address) is None:
        raise InputError(f"{name} is not in live device memory; give it memory from aclrtMalloc")
    memory, span = _span(fiber, name, address, nbytes)
    return memory.tensor[span], _written(memory)[span]


def _written(memory: Unwritten) -> Array:
    assert memory.written is not None
    return memory.written


def _span(fiber: Program, call: str, address: int, nbytes: int) -> tuple[Unwritten, slice]:
    allocation: Allocation | None = fiber.window.near(address)
    if allocation is None:
        raise InputError(f"{call} is given device memory that has been freed")
    start = address - allocation.address
    if start < 0 or start + nbytes > allocation.nbytes:
        raise InputError(
            f"{call} covers bytes {start:,} to {start + nbytes - 1:,} of device memory that has {allocation.nbytes:,} B"
        )
    return allocation.tensor, slice(start, start + nbytes)
