"""The compiler's built-in functions, as calls of the API."""

from npusim.api import sync
from npusim.api.dtypes import DataType
from npusim.api.site import here
from npusim.api.sync import HardEvent, PipeID
from npusim.api.tensor import LocalTensor
from npusim.errors import InputError
from npusim.runtime.memory.positions import TPosition, position_buffers


def set_flag(source: PipeID, destination: PipeID, event_id: int) -> None:
    sync.set_flag(_event(source, destination), event_id)


def wait_flag(source: PipeID, destination: PipeID, event_id: int) -> None:
    sync.wait_flag(_event(source, destination), event_id)


def tensor_at(dtype: DataType, position: TPosition, address: int) -> LocalTensor:
    """What a pointer into L1, L0A or L0B stands for."""
    core, where = here()
    region = core.region_at(where, position_buffers(core.target.arch)[position], address)
    tensor = LocalTensor.over(region, dtype, position)
    tensor.address = address
    return tensor


def _event(source: PipeID, destination: PipeID) -> HardEvent:
    name = f"{source.name}_{destination.name}".replace("PIPE_", "")
    if name not in HardEvent.__members__:
        raise InputError(f"no flag leads from {source.name} to {destination.name}")
    return HardEvent[name]
