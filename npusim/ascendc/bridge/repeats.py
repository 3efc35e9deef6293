"""Finds the calls that `Core.repeat` may issue again without the API.

A call is tried on stand-ins: a core with no register set and no other state, and tensors with a port but no
address. If it issues one instruction even so, then only the ports and the registers that it asked for can change that.
"""

from collections.abc import Callable, Hashable
from typing import Any

from greenlet import getcurrent

from npusim.api.tensor import BaseTensor
from npusim.runtime.core import Core


class _UnsetRegisters:
    def __init__(self) -> None:
        self.asked: list[str] = []

    def get(self, name: str, default: object = None) -> object:
        self.asked.append(name)
        return default

    def __contains__(self, name: str) -> bool:
        return bool(self.get(name))


class _StandInCore:
    __slots__ = ("issued", "registers", "target", "where")

    def __init__(self, core: Core) -> None:
        self.where, self.target, self.registers = core.where, core.target, _UnsetRegisters()
        self.issued: list[tuple[Any, ...]] = []

    def issue(self, *instruction: Any) -> None:
        self.issued.append(instruction)


def _stand_in(tensor: BaseTensor) -> Any:
    blank: Any = object.__new__(type(tensor))
    blank.port, blank.shape_info = tensor.port, NotImplemented  # with none, it would pass for having no shape
    return blank


def call_and_learn(
    core: Core, key: Hashable, call: Callable[..., None], dst: Any, src: Any, /, *more: Any, **named: Any
) -> None:
    """Make a call for which `key` stands, as `Core.repeat` takes it."""
    call(dst, src, *more, **named)
    if key in core.repeats:
        return
    core.repeats[key] = None
    runner, stand_in, blanks = getcurrent(), _StandInCore(core), [_stand_in(dst), _stand_in(src)]
    runner.core = stand_in
    try:
        call(*blanks, *more, **named)
        ((where, planner, values, *operands),) = stand_in.issued
    except Exception:  # it wanted what the stand-ins lack, or is not one instruction
        return
    finally:
        runner.core = core
    if operands == blanks:
        core.allow_repeats(key, stand_in.registers.asked, (where, planner, values, dst.port, src.port))
