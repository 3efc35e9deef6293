"""The scalar unit's accesses from C++: GetValue, SetValue, and loads and stores through raw pointers."""

from collections.abc import Iterator
from typing import Any

from npusim.api.tensor import BaseTensor
from npusim.ascendc.bridge import ssbuffer
from npusim.ascendc.bridge.fibers import Fiber
from npusim.program.operands import Operand
from npusim.program.plan import port
from npusim.runtime.memory import scalar
from npusim.tensors import DataType

_UNSIGNED = {8: DataType.UINT64, 4: DataType.UINT32, 2: DataType.UINT16, 1: DataType.UINT8}
_ELEMENTS_KEPT = 8


def get_value(fiber: Fiber, tensor: BaseTensor, index: int) -> Any:
    return scalar.get_value(fiber.core, fiber.core.where, tensor, index)


def set_value(fiber: Fiber, tensor: BaseTensor, index: int, value: float) -> None:
    scalar.set_value(fiber.core, fiber.core.where, tensor, index, value)


def element(fiber: Fiber, tensor: BaseTensor) -> Operand:
    """`operator()`: an access through the reference that it gives counts as one through the tensor."""
    fiber.elements[fiber.pointers.address_of(tensor)] = tensor
    if len(fiber.elements) > _ELEMENTS_KEPT:
        del fiber.elements[next(iter(fiber.elements))]
    return tensor


def read(fiber: Fiber, address: int, nbytes: int) -> bytes:
    core = fiber.core
    return b"".join(
        int(scalar.get_value(core, core.where, piece, 0, raw=raw)).to_bytes(size, "little")
        for piece, _, size, raw in _pieces(fiber, address, nbytes)
    )


def write(fiber: Fiber, address: int, data: memoryview) -> None:
    core = fiber.core
    for piece, at, size, raw in _pieces(fiber, address, len(data)):
        scalar.set_value(core, core.where, piece, 0, int.from_bytes(data[at : at + size], "little"), raw=raw)


def _pieces(fiber: Fiber, address: int, nbytes: int) -> Iterator[tuple[Operand, int, int, bool]]:
    """The scalar unit moves up to 8 B at a time. Each piece comes with its offset, its size and whether it is raw."""
    tensor = fiber.elements.get(address)
    whole = (
        tensor
        or ssbuffer.operand_at(fiber.core, address - fiber.pointers.window.base)
        or fiber.pointers.operand(address, DataType.UINT8)
    )
    at = 0
    while at < nbytes:
        size = next(
            size for size in _UNSIGNED if size <= nbytes - at and (at == 0 or (address + at) % size == 0)
        )
        yield (
            Operand(port(whole.port.buffer, _UNSIGNED[size]), whole.address + at, whole.region),
            at,
            size,
            not tensor,
        )
        at += size
