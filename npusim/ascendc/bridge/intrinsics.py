"""The compiler's built-in functions, as calls of the API."""

from npusim.api import sync
from npusim.api.sync import HardEvent, PipeID
from npusim.errors import InputError


def set_flag(source: PipeID, destination: PipeID, event_id: int) -> None:
    sync.set_flag(_event(source, destination), event_id)


def wait_flag(source: PipeID, destination: PipeID, event_id: int) -> None:
    sync.wait_flag(_event(source, destination), event_id)


def _event(source: PipeID, destination: PipeID) -> HardEvent:
    name = f"{source.name}_{destination.name}".replace("PIPE_", "")
    if name not in HardEvent.__members__:
        raise InputError(f"no flag leads from {source.name} to {destination.name}")
    return HardEvent[name]
