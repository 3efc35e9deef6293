"""What the hand-written tensors and queues of the headers need beyond the API's own methods."""

import numpy as np

from npusim.api.dtypes import DataType
from npusim.api.numeric import number
from npusim.api.queues import TQueBind
from npusim.api.tensor import BaseTensor, GlobalAddress, GlobalTensor, LocalTensor, TPosition
from npusim.errors import InputError
from npusim.program.operands import Operand, Region
from npusim.runtime.machine import current_core
from npusim.runtime.memory.positions import position_buffers

# Those that messages mention. They have no declaration to take the spelling from.
METHOD_NAMES = {
    name: name.title().replace("_", "")
    for name in ("get_size", "get_value", "set_global_buffer", "set_l2_cache_hint", "set_value")
}


class QueueBuffers(dict[tuple[Region, str, TPosition], LocalTensor]):
    """C++ changes only copies of a tensor, so a queue may hand it the same one for a buffer again and again."""

    def __missing__(self, key: tuple[Region, str, TPosition]) -> LocalTensor:
        region, dtype, position = key
        tensor = self[key] = LocalTensor.over(region, DataType(dtype), position)
        return tensor


def global_tensor(buffer: Operand, size: int | None = None) -> GlobalTensor:
    if not isinstance(buffer, GlobalAddress):
        raise InputError("set_global_buffer is given a pointer into UB, not into GM")
    tensor = GlobalTensor()
    tensor.set_global_buffer(buffer, None if buffer.region.fault else size)
    return tensor


def local_address(tensor: LocalTensor) -> Operand:
    tensor.get_phy_addr()  # calls that take addresses look them up among those that were asked for
    return tensor


def local_tensor_at(dtype: DataType, position: TPosition, address: int, nbytes: int) -> LocalTensor:
    """With no length, it reaches to the end of its buffer."""
    core = current_core()
    if not nbytes and (buffer := position_buffers(core.target.arch).get(position)):
        nbytes = max(core.machine.chip.usable(buffer) - address, 0)
    return LocalTensor(dtype, position, address, nbytes * 8 // dtype.bitwidth)


def to_file(tensor: LocalTensor, name: str) -> int:
    """0 if the file was written."""
    try:
        tensor.to_file(name)
    except OSError:
        return -1
    return 0


def deque_in_place(queue: TQueBind, tensor: LocalTensor) -> LocalTensor:
    return queue.deque(tensor=tensor[0])


def shape_of(tensor: BaseTensor) -> tuple[object, ...]:
    """The fields of a ShapeInfo."""
    info = tensor.get_shape_info()
    return (
        len(info.shape),
        len(info.original_shape),
        list(info.shape),
        list(info.original_shape),
        info.data_format,
    )


def narrow_bits(dtype: DataType, value: float) -> int:
    held = np.array([value if dtype.is_float() else number(value, dtype)]).astype(dtype.element.numpy)
    return int(held.view(np.uint8)[0]) & (1 << dtype.bitwidth) - 1


def narrow_value(dtype: DataType, bits: int) -> float:
    return float(np.array([bits & (1 << dtype.bitwidth) - 1], np.uint8).view(dtype.element.numpy)[0])
